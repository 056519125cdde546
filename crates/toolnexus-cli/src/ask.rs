//! Asks the user a tool call's questions at the terminal.

use std::sync::Arc;

use rustyline::error::ReadlineError;
use serde_json::{Map, Value, json};
use toolnexus::{Answer, CancellationToken, Context, FnTool, Handler, Request, RequestKind};

use crate::input::{self, Editor};
use crate::output::{self, note, printable, visible};

/// Shows `request` and returns the user's answer. If the user presses Ctrl-C, this cancels `stop`.
pub(crate) async fn at_terminal(request: Request, stop: CancellationToken) -> Answer {
    on_thread(request, stop, prompt_user).await
}

/// Like [`at_terminal`], for the approval of a call. If the user allows its tool for good, this
/// calls `always`.
pub(crate) async fn about_call(
    request: Request,
    stop: CancellationToken,
    always: impl FnOnce() + Send + 'static,
) -> Answer {
    on_thread(request, stop, |request| approve(request, always)).await
}

async fn on_thread(
    request: Request,
    stop: CancellationToken,
    prompt: impl FnOnce(&Request) -> rustyline::Result<Answer> + Send + 'static,
) -> Answer {
    let id = request.id().to_owned();
    let answer = tokio::task::spawn_blocking(move || {
        input::drop_typed_ahead();
        prompt(&request)
    });
    match answer.await {
        Ok(Ok(answer)) => answer,
        // While the line editor is reading, Ctrl-C arrives as a key press and raises no signal.
        Ok(Err(ReadlineError::Interrupted)) => {
            stop.cancel();
            Answer::cancel(id, "the user stopped the call")
        }
        _ => Answer::cancel(id, "the input ended"),
    }
}

fn prompt_user(request: &Request) -> rustyline::Result<Answer> {
    let (accept, decline) = (Answer::accept(request.id()), Answer::decline(request.id()));
    let data = request.data().unwrap_or(&Value::Null);
    if request.kind() == RequestKind::Question {
        let questions = data["questions"].as_array().into_iter().flatten();
        let answers: Vec<Value> = questions.map(question).collect::<rustyline::Result<_>>()?;
        return Ok(accept.with_data(json!({"answers": answers})));
    }
    match data["server"].as_str().or(data["agent"].as_str()) {
        Some(server) => note(format_args!("{server}: {}", request.prompt())),
        None => note(visible(request.prompt())),
    }
    preview(request).inspect(|diff| note(diff));
    if let Some(url) = request.url() {
        note(format_args!("\n  {url}\n"));
        let reply = line(
            "Open the link, then press Enter (or paste the address that it leads to; `no` declines)",
        )?;
        return Ok(match reply.to_lowercase().as_str() {
            word if is_no(word) => decline,
            link if link.starts_with("http") => accept.with_data(json!({"url": reply})),
            _ => accept,
        });
    }
    let reply = line("Go on? [y/N]")?;
    Ok(match request.kind() {
        RequestKind::Input if is_yes(&reply) => accept.with_data(form(&data["schema"])?),
        _ => yes_or_no(request, reply),
    })
}

/// A call with a diff is cut to the screen, so that its start stays in view. Any other call is
/// shown whole, since the dangerous part of a command could be anywhere in it.
fn approve(request: &Request, always: impl FnOnce()) -> rustyline::Result<Answer> {
    let (data, arguments) = (
        request.data().unwrap_or(&Value::Null),
        visible(request.prompt()),
    );
    let tool = printable(data["tool"].as_str().unwrap_or_default());
    let diff = preview(request);
    let whole = Vec::from_iter([arguments].into_iter().chain(diff.clone())).join("\n");
    // The heading, the line that says what is left out, and the question need room too.
    let rows = output::screen_size().0.saturating_sub(5).max(3);
    let diff = diff.filter(|_| output::cut_to_rows(&whole, rows).1 > 0);
    match diff.as_ref().map(|diff| output::cut_to_rows(diff, rows)) {
        None => note(&whole),
        Some((diff, 0)) => note(format_args!("Allow `{tool}` to make this change?\n{diff}")),
        Some((start, more)) => note(format_args!(
            "Allow `{tool}` to make this change?\n{start}\n[{more} more lines; `v` shows all]"
        )),
    }
    loop {
        let reply = line(&format!("Go on? [y/N], or `a` to always allow `{tool}`"))?;
        match reply.to_lowercase().as_str() {
            "v" | "view" => note(&whole),
            "a" | "always" => {
                always();
                return Ok(Answer::accept(request.id()));
            }
            _ => return Ok(yes_or_no(request, reply)),
        }
    }
}

fn preview(request: &Request) -> Option<String> {
    let preview = request.data()?["preview"].as_str();
    let preview = preview.filter(|_| request.kind() == RequestKind::Approval)?;
    Some(visible(&preview.trim_end().replace("\r\n", "\n")))
}

/// Any words but yes and no go to the model, as the reason for a no.
fn yes_or_no(request: &Request, reply: String) -> Answer {
    match reply {
        _ if is_yes(&reply) => Answer::accept(request.id()),
        _ if reply.is_empty() || is_no(&reply) => Answer::decline(request.id()),
        words => Answer::decline(request.id()).with_data(words.into()),
    }
}

/// Asks one question. A number selects that option, and any other text is itself the answer.
fn question(question: &Value) -> rustyline::Result<Value> {
    note(question["question"].as_str().unwrap_or_default());
    let options = question["options"].as_array().into_iter().flatten();
    let options: Vec<&str> = options.filter_map(Value::as_str).collect();
    for (index, option) in options.iter().enumerate() {
        note(format_args!("  {}. {option}", index + 1));
    }
    let pick = |word: &str| {
        let picked = word
            .trim()
            .parse::<usize>()
            .ok()
            .and_then(|number| options.get(number.checked_sub(1)?));
        json!(picked.copied().unwrap_or(word.trim()))
    };
    Ok(match question["multiple"] == true {
        true => line("Answers, with commas between")?
            .split(',')
            .map(pick)
            .collect(),
        false => pick(&line("Answer")?),
    })
}

fn form(schema: &Value) -> rustyline::Result<Value> {
    let mut filled = Map::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required = schema["required"]
            .as_array()
            .is_some_and(|required| required.contains(&json!(name)));
        let hints = ["description", "enum", "oneOf", "default"]
            .map(|key| field.get(key).map(|hint| format!(" ({key}: {hint})")));
        let label = name.clone() + &hints.into_iter().flatten().collect::<String>();
        let value = loop {
            let text = line(&label)?;
            if text.is_empty() && (!is_required || field.get("default").is_some()) {
                break None;
            }
            match parse_field(&text, field)
                .filter(|value| !text.is_empty() && matches_schema(value, field))
            {
                Some(value) => break Some(value),
                None => note(format_args!("That does not fit {field}.")),
            }
        };
        filled.extend(value.map(|value| (name.clone(), value)));
    }
    Ok(filled.into())
}

fn parse_field(text: &str, field: &Value) -> Option<Value> {
    match field["type"].as_str() {
        Some("integer") => text.parse::<i64>().ok().map(Value::from),
        Some("number") => text.parse().ok().map(Value::Number),
        Some("boolean") if is_yes(text) => Some(true.into()),
        Some("boolean") => is_no(text).then_some(false.into()),
        Some("array") => Some(text.split(',').map(str::trim).collect()),
        _ => Some(text.into()),
    }
}

/// Checks `value` against the field's schema. It does so by calling a dummy tool with that schema,
/// which reuses the library's validation of arguments.
fn matches_schema(value: &Value, field: &Value) -> bool {
    let schema = json!({"type": "object", "properties": {"value": field}});
    let validator = FnTool::new("field", "", |_: Value| async { "" }).with_input_schema(schema);
    let call = Handler::new(Arc::new(validator), Context::new()).run(json!({"value": value}));
    tokio::runtime::Handle::current().block_on(call).is_ok()
}

fn is_yes(text: &str) -> bool {
    ["y", "yes", "true"].contains(&text.to_lowercase().as_str())
}

fn is_no(text: &str) -> bool {
    ["n", "no", "false"].contains(&text.to_lowercase().as_str())
}

fn line(label: &str) -> rustyline::Result<String> {
    let line = Editor::new()?.line(&format!("{}: ", printable(label)))?;
    Ok(line.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_typed_answer_must_fit_its_field() {
        let check = || {
            let accepted = |text, field| {
                parse_field(text, &field).filter(|value| matches_schema(value, &field))
            };
            assert_eq!(
                accepted("5", json!({"type": "integer", "maximum": 5})),
                Some(json!(5))
            );
            assert_eq!(
                accepted("6", json!({"type": "integer", "maximum": 5})),
                None
            );
            assert_eq!(
                accepted("z", json!({"type": "string", "enum": ["x"]})),
                None
            );
            assert_eq!(
                accepted("No", json!({"type": "boolean"})),
                Some(json!(false))
            );
            assert_eq!(accepted("3", json!({"type": "boolean"})), None);
        };
        tokio::task::spawn_blocking(check).await.unwrap();
    }
}
