//! A task that waits for a person, as a request, and the answer as a message.

use serde_json::{Value, json};
use toolnexus_core::{Answer, Request, RequestKind};
use toolnexus_io::http;

use crate::protocol::State;

pub(crate) fn request(agent: &str, state: State, words: &str) -> Request {
    let prompt = |otherwise: &str| {
        if words.is_empty() {
            otherwise.to_owned()
        } else {
            words.to_owned()
        }
    };
    if state == State::InputRequired {
        let schema = json!({"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]});
        return Request::new(RequestKind::Input, prompt("It needs more input."))
            .with_data(json!({"agent": agent, "schema": schema}));
    }
    // The protocol has no field for the page, so agents put it into their message.
    let mut links = words.split(|c: char| c.is_whitespace() || "\"<>()".contains(c));
    let link = links.find_map(|word| http::parse_url(word.trim_end_matches(['.', ','])));
    let request = Request::new(
        RequestKind::Authorization,
        prompt("It needs you to sign in."),
    )
    .with_data(json!({"agent": agent}));
    link.into_iter().fold(request, Request::with_url)
}

/// What the model is told when nobody is there to ask.
pub(crate) fn unasked(agent: &str, state: State, words: &str, context_id: Option<&str>) -> String {
    let need = match state {
        State::InputRequired => {
            "an answer, and nobody is there to give it. Put it into a new `task`"
        }
        _ => "a person to sign in, and nobody is there. Tell the user",
    };
    let context = context_id.map(|id| format!("\n[contextId: {id}]"));
    format!(
        "{agent} needs {need}. It said: {words}{}",
        context.unwrap_or_default()
    )
}

/// A text, or the one text in a form, goes as that text. Any other object goes as data.
pub(crate) fn reply(answer: &Answer) -> Value {
    match answer.data().unwrap_or(&Value::Null) {
        Value::Object(form) if form.len() > 1 => form.clone().into(),
        Value::Object(form) => form.values().next().map_or_else(go_on, as_text),
        Value::Null => go_on(),
        other => as_text(other),
    }
}

pub(crate) fn go_on() -> Value {
    "Yes, go on.".into()
}

fn as_text(value: &Value) -> Value {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
        .into()
}
