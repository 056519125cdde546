use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use toolnexus_core::Error;

use crate::client::json::{
    append, count, extend, field, fields, overlay, push, text, without_nulls,
};
use crate::style::list;
use crate::{Event, Finish, ModelRequest, Provider, Reply, Style, ToolChoice, Usage};

const NAME: &str = super::DIALECT.name;
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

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
        let fitted = request.fit(self.style())?;
        let calling = match fitted.choice {
            ToolChoice::Auto => None,
            ToolChoice::None => Some(json!({"mode": "NONE"})),
            ToolChoice::Required => Some(json!({"mode": "ANY"})),
            ToolChoice::Tool(name) => Some(json!({"mode": "ANY", "allowedFunctionNames": [name]})),
        };
        let config = without_nulls(json!({
            "maxOutputTokens": request.max_tokens(),
            "responseMimeType": fitted.answer_schema.as_ref().map(|_| "application/json"),
            "responseJsonSchema": fitted.answer_schema,
        }));
        let mut body = without_nulls(json!({
            "generationConfig": Some(config).filter(|it| fields(it).next().is_some()),
            "toolConfig": calling.map(|calling| json!({"functionCallingConfig": calling})),
        }));
        extend(&mut body, fitted.encoded.fields);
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
            &json!({"finishReason": new["finishReason"], "continuationToken": new["continuationToken"]}),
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
            "" | "STOP" if parts.iter().any(is_partial_call) => Finish::malformed_call(),
            "" | "STOP" => Finish::Complete,
            "MAX_TOKENS" => Finish::MaxTokens,
            other => Finish::Stopped(other.to_owned()),
        };
        // A reply that has reached the user's own limit of tokens has a token too.
        let token = response["candidates"][0]["continuationToken"].as_str();
        let token = token.filter(|_| finish.is_continuation());
        let kept = parts
            .iter()
            .filter(|part| !is_plain_text(part) || part["text"] != "");
        Some(
            Reply::new(joined(false))
                .with_reasoning(joined(true))
                .with_calls(parts.iter().filter_map(super::call))
                .with_finish(finish)
                .with_continuation(token.map(|token| json!({"continuationToken": token})))
                .with_usage(usage(&response["usageMetadata"]))
                .with_native(NAME, kept.cloned().collect()),
        )
    }

    fn is_transient(&self, status: u16, _: &Value) -> bool {
        matches!(status, 408 | 429 | 500 | 502..=504 | 529)
    }
}

/// Whether a part holds nothing but text, and so may be merged or dropped. A part that carries a
/// signature must be sent back unchanged.
fn is_plain_text(part: &Value) -> bool {
    fields(part).all(|(key, _)| key == "text" || key == "thought")
}

/// Vertex can stream a call's arguments as paths and values, if a request asks for that. We do not
/// read those, and the call must not run without them.
fn is_partial_call(part: &Value) -> bool {
    let call = &part["functionCall"];
    call["willContinue"] == true || call.get("partialArgs").is_some()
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
