use serde_json::{Value, json};
use toolnexus_core::Error;

use super::request::make_sendable;
use super::{calls, stream};
use crate::client::json::{count, extend, text, without_nulls};
use crate::profile::TokenField;
use crate::style::list;
use crate::{Event, Finish, ModelRequest, Provider, Reply, Style, ToolChoice, Usage};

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
        let fitted = request.fit(self.style())?;
        let tokens_field = match fitted.max_tokens_field {
            TokenField::MaxTokens => "max_tokens",
            TokenField::MaxCompletionTokens => "max_completion_tokens",
        };
        let asks_for_usage = request.is_streamed() && fitted.stream_options;
        let mut body = without_nulls(json!({
            "model": request.model(),
            tokens_field: request.max_tokens(),
            "stream": request.is_streamed().then_some(true),
            "stream_options": asks_for_usage.then(|| json!({"include_usage": true})),
            "response_format": fitted.answer_schema.map(|schema| {
                json!({"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": schema}})
            }),
            "tool_choice": match fitted.choice {
                ToolChoice::Auto => Value::Null,
                ToolChoice::None => "none".into(),
                ToolChoice::Required => "required".into(),
                ToolChoice::Tool(name) => json!({"type": "function", "function": {"name": name}}),
            },
        }));
        extend(&mut body, fitted.encoded.fields);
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
        let calls = calls::assemble(list(&choice["message"][stream::FRAGMENTS]));
        choice["finish_reason"].is_string() && calls.iter().flatten().all(has_arguments)
    }

    fn decode(&self, mut response: Value) -> Option<Reply> {
        let mut message = response
            .pointer_mut("/choices/0/message")
            .filter(|it| it.is_object())?
            .take();
        let fragments = message.as_object_mut()?.shift_remove(stream::FRAGMENTS);
        let assembled = fragments.map(|it| calls::assemble(list(&it)));
        // Without a reason for its end, a stream may have been cut before a call's arguments.
        let may_be_cut = |call: &Value| {
            response["choices"][0]["finish_reason"].is_null()
                && text(&call["function"]["arguments"]).trim().is_empty()
        };
        let is_malformed = assembled
            .as_ref()
            .is_some_and(|calls| calls.as_ref().is_none_or(|it| it.iter().any(may_be_cut)));
        if let Some(calls) = assembled {
            message["tool_calls"] = calls.into();
        }
        let said = match &message["content"] {
            Value::Array(parts) => parts.iter().map(|part| text(&part["text"])).collect(),
            other => text(other).to_owned(),
        };
        let refusal = text(&message["refusal"]);
        let finish = match text(&response["choices"][0]["finish_reason"]) {
            _ if !refusal.is_empty() => Finish::Stopped("refusal".to_owned()),
            "length" | "model_length" => Finish::MaxTokens,
            reason @ ("content_filter" | "error" | "abort" | "insufficient_system_resource") => {
                Finish::Stopped(reason.to_owned())
            }
            _ if is_malformed => Finish::malformed_call(),
            _ => Finish::Complete,
        };
        let reply = Reply::new(said + refusal)
            .with_reasoning(stream::reasoning(&message))
            .with_calls(list(&message["tool_calls"]).iter().filter_map(super::call))
            .with_finish(finish)
            .with_usage(usage(&response["usage"]));
        make_sendable(&mut message, &reply);
        Some(reply.with_native(NAME, message))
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
