//! Turns the result of a call into the plain value that a script gets.

use std::io;

use serde_json::{Value, json};
use toolnexus_core::{Content, ToolResult};

use crate::protocol::{Form, Outcome};

/// JavaScript rounds an integer that is larger.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;
/// Parsing or writing this many bytes takes about a millisecond.
pub(crate) const LARGE: usize = 256 << 10;

pub(crate) fn outcome(call: usize, mut result: ToolResult, wants_text: bool) -> Outcome {
    let outcome = |form, text| Outcome {
        call,
        form,
        text,
        media: None,
    };
    if result.is_error() {
        return outcome(Form::Error, result.output());
    } else if wants_text {
        return outcome(Form::Text, result.output());
    }
    let structured = result.take_structured_content();
    let others = Vec::from_iter(result.content().iter().filter(|it| it.as_text().is_none()));
    let (value, media) = match (structured, result.content()) {
        (Some(value), _) => {
            let beside = Vec::from_iter(others.into_iter().filter(|it| !holds(&value, it)));
            let media = (!beside.is_empty()).then(|| json!(beside).to_string());
            (value, media)
        }
        (None, _) if others.is_empty() => {
            let text = result.output();
            match serde_json::from_str(&text) {
                // Such as the version 1.10, or a hash that has only digits.
                Ok(Value::Number(it)) if it.to_string() != text.trim() => {
                    return outcome(Form::Text, text);
                }
                Ok(value) => (value, None),
                Err(_) => return outcome(Form::Text, text),
            }
        }
        (None, [only]) => (json!(only), None),
        (None, parts) => (parts.iter().map(part).collect(), None),
    };
    Outcome {
        media,
        ..outcome(Form::Json, exact(value).to_string())
    }
}

/// Does `work` on a thread if it is about many bytes, so that it holds up no other call.
pub(crate) async fn off_runtime_if_large<T: Send + 'static>(
    is_large: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    match is_large {
        true => Ok(tokio::task::spawn_blocking(work).await?),
        false => Ok(work()),
    }
}

fn part(content: &Content) -> Value {
    match content.as_text() {
        Some(text) => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
        None => json!(content),
    }
}

/// Whether structured content has this image in it too, so that it is not to be passed on twice.
fn holds(value: &Value, part: &Content) -> bool {
    let (Content::Image { data, .. } | Content::Audio { data, .. }) = part else {
        return false;
    };
    match value {
        Value::Object(fields) if fields.contains_key("mimeType") && value["data"] == **data => true,
        Value::Object(fields) => fields.values().any(|it| holds(it, part)),
        Value::Array(items) => items.iter().any(|it| holds(it, part)),
        _ => false,
    }
}

/// Makes a string of each integer that JavaScript would round. Those are ids, and a rounded one
/// names something else.
fn exact(mut value: Value) -> Value {
    let mut left = vec![&mut value];
    while let Some(value) = left.pop() {
        let magnitude = value.as_u64().or(value.as_i64().map(i64::unsigned_abs));
        match value {
            Value::Number(_) if magnitude > Some(MAX_SAFE_INTEGER) => {
                *value = value.to_string().into()
            }
            Value::Array(items) => left.extend(items),
            Value::Object(fields) => left.extend(fields.values_mut()),
            _ => {}
        }
    }
    value
}
