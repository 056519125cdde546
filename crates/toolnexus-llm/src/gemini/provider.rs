use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use toolnexus_core::Error;

use crate::client::json::{append, count, field, fields, overlay, push, text, without_nulls};
use crate::parts::Parts;
use crate::style::list;
use crate::{Event, Finish, Message, ModelRequest, Provider, Reply, Style, ToolChoice, Usage};

const NAME: &str = super::DIALECT.name;
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
/// The placeholder signature that Google documents for a call that no Gemini model made, such as
/// one from a conversation that began with another provider.
const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

pub(crate) struct Gemini;

impl Provider for Gemini {
    fn name(&self) -> &str {
        NAME
    }

    fn style(&self) -> Style {
        Style::Gemini
    }

    fn base_url(&self) -> &str {
        "https://generativelanguage.googleapis.com"
    }

    fn base_url_variable(&self) -> Option<&str> {
        Some("GOOGLE_GEMINI_BASE_URL")
    }

    fn key_variables(&self) -> &[&str] {
        &["GOOGLE_API_KEY", "GEMINI_API_KEY"]
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| ("x-goog-api-key", key.to_owned())))
    }

    fn encode(&self, request: &ModelRequest) -> Result<(String, Value), Error> {
        let calling = match request.tool_choice() {
            ToolChoice::Auto => None,
            ToolChoice::None => Some(json!({"mode": "NONE"})),
            ToolChoice::Required => Some(json!({"mode": "ANY"})),
            ToolChoice::Tool(name) => Some(json!({"mode": "ANY", "allowedFunctionNames": [name]})),
        };
        let mut body = without_nulls(json!({
            "generationConfig": request.max_tokens().map(|tokens| json!({"maxOutputTokens": tokens})),
            "toolConfig": calling.map(|calling| json!({"functionCallingConfig": calling})),
            "systemInstruction": (!request.system().is_empty()).then(|| json!({"parts": [{"text": request.system()}]})),
        }));
        body["contents"] = request.messages().iter().flat_map(contents).collect();
        let model =
            utf8_percent_encode(request.model().trim_start_matches("models/"), PATH_SEGMENT);
        let method = if request.is_streamed() {
            "streamGenerateContent?alt=sse"
        } else {
            "generateContent"
        };
        Ok((format!("v1beta/models/{model}:{method}"), body))
    }

    fn fold(&self, response: &mut Value, event: Value, show: &mut dyn FnMut(Event)) {
        let new = &event["candidates"][0];
        overlay(
            response,
            &json!({"usageMetadata": event["usageMetadata"], "promptFeedback": event["promptFeedback"]}),
        );
        let candidates = field(response, "candidates");
        if candidates.is_null() {
            *candidates = json!([{}]);
        }
        overlay(
            &mut candidates[0],
            &json!({"finishReason": new["finishReason"]}),
        );
        let parts = field(field(&mut candidates[0], "content"), "parts");
        for part in list(&new["content"]["parts"]) {
            let more = text(&part["text"]);
            show(if part["thought"] == true {
                Event::Reasoning(more.to_owned())
            } else {
                Event::Text(more.to_owned())
            });
            match parts.as_array_mut().and_then(|parts| parts.last_mut()) {
                Some(last)
                    if is_plain_text(last)
                        && is_plain_text(part)
                        && last["thought"] == part["thought"] =>
                {
                    append(field(last, "text"), more)
                }
                _ => push(parts, part.clone()),
            }
        }
    }

    fn is_whole(&self, response: &Value) -> bool {
        !reason(response).is_empty()
    }

    fn decode(&self, response: Value) -> Option<Reply> {
        response
            .get("candidates")
            .or(response.get("promptFeedback"))?;
        let parts = list(&response["candidates"][0]["content"]["parts"]);
        let joined = |is_thought| {
            let parts = parts
                .iter()
                .filter(|part| (part["thought"] == true) == is_thought);
            String::from_iter(parts.map(|part| text(&part["text"])))
        };
        let finish = match reason(&response) {
            "" | "STOP" => Finish::Complete,
            "MAX_TOKENS" => Finish::MaxTokens,
            other => Finish::Stopped(other.to_owned()),
        };
        let kept = parts
            .iter()
            .filter(|part| !is_plain_text(part) || part["text"] != "");
        Some(
            Reply::new(joined(false))
                .with_reasoning(joined(true))
                .with_calls(parts.iter().filter_map(super::call))
                .with_finish(finish)
                .with_usage(usage(&response["usageMetadata"]))
                .with_native(NAME, kept.cloned().collect()),
        )
    }

    fn is_transient(&self, status: u16, _: &Value) -> bool {
        matches!(status, 408 | 429 | 500 | 502..=504 | 529)
    }
}

fn contents(message: &Message) -> Vec<Value> {
    let (role, parts) = match message {
        Message::User(content) => {
            let Parts { text, images } = Parts::of_prompt(content);
            (
                "user",
                [json!({"text": text})]
                    .into_iter()
                    .chain(images.iter().map(super::image))
                    .collect(),
            )
        }
        Message::Assistant(reply) => ("model", parts(reply)),
        Message::Tool(results) => return super::messages(results),
    };
    Vec::from_iter((!parts.is_empty()).then(|| json!({"role": role, "parts": parts})))
}

fn parts(reply: &Reply) -> Vec<Value> {
    if let Some(native) = reply.native(NAME) {
        return list(native).to_vec();
    }
    let text = (!reply.text().is_empty()).then(|| json!({"text": reply.text()}));
    let calls = reply.calls().iter().map(|call| {
        let call = without_nulls(
            json!({"id": call.provider_id(), "name": call.name(), "args": call.arguments_object()}),
        );
        json!({"functionCall": call, "thoughtSignature": PLACEHOLDER_SIGNATURE})
    });
    text.into_iter().chain(calls).collect()
}

/// Whether a part holds nothing but text, and so may be merged or dropped. A part that carries a
/// signature must be sent back unchanged.
fn is_plain_text(part: &Value) -> bool {
    fields(part).all(|(key, _)| key == "text" || key == "thought")
}

fn reason(response: &Value) -> &str {
    let blocked = response["promptFeedback"]["blockReason"].as_str();
    blocked.unwrap_or(text(&response["candidates"][0]["finishReason"]))
}

/// Gemini reports thinking tokens separately, while [`Usage`] includes them in the output.
fn usage(usage: &Value) -> Usage {
    let thoughts = count(&usage["thoughtsTokenCount"]);
    Usage::new(
        count(&usage["promptTokenCount"]),
        count(&usage["candidatesTokenCount"]).saturating_add(thoughts),
    )
    .with_cache(count(&usage["cachedContentTokenCount"]), 0)
    .with_reasoning(thoughts)
}
