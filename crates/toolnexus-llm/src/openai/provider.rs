use serde_json::{Value, json};
use toolnexus_core::Error;

use super::stream;
use crate::client::json::{count, field, text, without_nulls};
use crate::parts::{Image, Parts};
use crate::style::list;
use crate::{
    Event, Finish, Message, ModelRequest, Provider, Reply, Style, ToolCall, ToolChoice, Usage,
};

const NAME: &str = super::DIALECT.name;

pub(crate) struct OpenAi;

impl Provider for OpenAi {
    fn name(&self) -> &str {
        NAME
    }

    fn style(&self) -> Style {
        Style::OpenAi
    }

    fn base_url(&self) -> &str {
        "https://api.openai.com/v1"
    }

    fn base_url_variable(&self) -> Option<&str> {
        Some("OPENAI_BASE_URL")
    }

    fn key_variables(&self) -> &[&str] {
        &["OPENAI_API_KEY"]
    }

    fn encode(&self, request: &ModelRequest) -> Result<(String, Value), Error> {
        let mut body = without_nulls(json!({
            "model": request.model(),
            "max_completion_tokens": request.max_tokens(),
            "stream": request.is_streamed().then_some(true),
            "stream_options": request.is_streamed().then(|| json!({"include_usage": true})),
            "tool_choice": match request.tool_choice() {
                ToolChoice::Auto => Value::Null,
                ToolChoice::None => "none".into(),
                ToolChoice::Required => "required".into(),
                ToolChoice::Tool(name) => json!({"type": "function", "function": {"name": name}}),
            },
        }));
        let system = (!request.system().is_empty())
            .then(|| json!({"role": "system", "content": request.system()}));
        body["messages"] = system
            .into_iter()
            .chain(request.messages().iter().flat_map(messages))
            .collect();
        Ok(("chat/completions".to_owned(), body))
    }

    fn fold(&self, response: &mut Value, event: Value, show: &mut dyn FnMut(Event)) {
        stream::fold(response, &event, show);
    }

    /// Some servers never send `[DONE]`, so a finish reason has to count as the end. Others put a
    /// finish reason on every chunk, so the arguments of each call must be complete JSON as well.
    fn is_whole(&self, response: &Value) -> bool {
        let choice = &response["choices"][0];
        let has_arguments = |call: &Value| {
            serde_json::from_str::<Value>(text(&call["function"]["arguments"])).is_ok()
        };
        choice["finish_reason"].is_string()
            && list(&choice["message"]["tool_calls"])
                .iter()
                .all(has_arguments)
    }

    fn decode(&self, mut response: Value) -> Option<Reply> {
        let mut message = response
            .pointer_mut("/choices/0/message")
            .filter(|it| it.is_object())?
            .take();
        let said = match &message["content"] {
            Value::Array(parts) => parts.iter().map(|part| text(&part["text"])).collect(),
            other => text(other).to_owned(),
        };
        let reasoning = message["reasoning_content"]
            .as_str()
            .unwrap_or(text(&message["reasoning"]));
        let refusal = text(&message["refusal"]);
        let finish = match text(&response["choices"][0]["finish_reason"]) {
            _ if !refusal.is_empty() => Finish::Stopped("refusal".to_owned()),
            "length" | "model_length" => Finish::MaxTokens,
            reason @ ("content_filter" | "error" | "abort" | "insufficient_system_resource") => {
                Finish::Stopped(reason.to_owned())
            }
            _ => Finish::Complete,
        };
        let reply = Reply::new(said + refusal)
            .with_reasoning(reasoning)
            .with_calls(list(&message["tool_calls"]).iter().filter_map(super::call))
            .with_finish(finish)
            .with_usage(usage(&response["usage"]));
        make_sendable(&mut message, &reply);
        Some(reply.with_native(NAME, message))
    }
}

fn messages(message: &Message) -> Vec<Value> {
    match message {
        Message::User(content) => {
            let Parts { text, images } = Parts::of_prompt(content);
            let image = |image: &Image<'_>| json!({"type": "image_url", "image_url": {"url": image.data_url()}});
            let content: Value = match images[..] {
                [] => text.into(),
                _ => [json!({"type": "text", "text": text})]
                    .into_iter()
                    .chain(images.iter().map(image))
                    .collect(),
            };
            vec![json!({"role": "user", "content": content})]
        }
        Message::Assistant(reply) => vec![reply.native(NAME).cloned().unwrap_or_else(|| {
            let mut message = json!({"content": reply.text()});
            make_sendable(&mut message, reply);
            message
        })],
        Message::Tool(results) => super::messages(results),
    }
}

/// Prepares an assistant message to be sent back as history.
///
/// Fields that the server added, such as its reasoning or a call's signature, are kept. What the
/// server would reject is repaired: empty fields, a missing call id, and arguments that do not
/// parse.
fn make_sendable(message: &mut Value, reply: &Reply) {
    let sent = field(message, "tool_calls").take();
    let mut sent = list(&sent)
        .iter()
        .filter(|item| super::call(item).is_some());
    let item = |call: &ToolCall| {
        let mut item = sent.next().cloned().unwrap_or_default();
        let arguments = match &item["function"]["arguments"] {
            Value::String(text) if call.arguments().is_object() && !text.trim().is_empty() => {
                text.clone()
            }
            _ => call.arguments_object().to_string(),
        };
        item["id"] = call.id().into();
        item["type"] = "function".into();
        item["function"] = json!({"name": call.name(), "arguments": arguments});
        item["index"] = Value::Null;
        without_nulls(item)
    };
    message["tool_calls"] = reply.calls().iter().map(item).collect();
    message["role"] = "assistant".into();
    if message["content"].is_null() && reply.calls().is_empty() {
        message["content"] = "".into();
    }
    if let Value::Object(fields) = message {
        let is_empty =
            |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        fields.retain(|key, value| !is_empty(value) && key != "annotations");
    }
}

fn usage(usage: &Value) -> Usage {
    let details = &usage["prompt_tokens_details"];
    Usage::new(
        count(&usage["prompt_tokens"]),
        count(&usage["completion_tokens"]),
    )
    .with_cache(
        count(&details["cached_tokens"]),
        count(&details["cache_write_tokens"]),
    )
    .with_reasoning(count(
        &usage["completion_tokens_details"]["reasoning_tokens"],
    ))
}
