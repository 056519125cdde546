use serde_json::{Value, json};
use toolnexus_core::Error;

use super::request::set_cache_breakpoint;
use crate::client::json::{append, count, extend, field, overlay, push, text, without_nulls};
use crate::style::list;
use crate::{Event, Finish, ModelRequest, Provider, Reply, Style, ToolChoice, Usage};

const NAME: &str = super::DIALECT.name;
/// The key of a response that is set if input was streamed for a block which had not started.
const STRAY_INPUT: &str = "has_stray_input";
const DEFAULT_MAX_TOKENS: u32 = 16_384;

pub(crate) struct Anthropic;

impl Provider for Anthropic {
    fn name(&self) -> &str {
        NAME
    }

    fn style(&self) -> Style {
        Style::Anthropic
    }

    fn base_url(&self) -> &str {
        "https://api.anthropic.com"
    }

    fn base_url_variable(&self) -> Option<&str> {
        Some("ANTHROPIC_BASE_URL")
    }

    fn key_variables(&self) -> &[&str] {
        &["ANTHROPIC_API_KEY"]
    }

    fn token_variable(&self) -> Option<&str> {
        Some("ANTHROPIC_AUTH_TOKEN")
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let key = key.map(|key| ("x-api-key", key.to_owned()));
        key.into_iter()
            .chain([("anthropic-version", "2023-06-01".to_owned())])
            .collect()
    }

    fn declare(&self, mut tools: Value) -> Value {
        set_cache_breakpoint(&mut tools);
        json!({"tools": tools})
    }

    fn encode(&self, request: &ModelRequest) -> Result<(String, Value), Error> {
        let fitted = request.fit(self.style())?;
        let mut body = without_nulls(json!({
            "model": request.model(),
            "max_tokens": request.max_tokens().unwrap_or(DEFAULT_MAX_TOKENS),
            "stream": request.is_streamed().then_some(true),
            "output_config": fitted.answer_schema.map(|it| json!({"format": {"type": "json_schema", "schema": it}})),
            "tool_choice": match fitted.choice {
                ToolChoice::Auto => Value::Null,
                ToolChoice::None => json!({"type": "none"}),
                ToolChoice::Required => json!({"type": "any"}),
                ToolChoice::Tool(name) => json!({"type": "tool", "name": name}),
            },
        }));
        extend(&mut body, fitted.encoded.fields);
        Ok(("v1/messages".to_owned(), body))
    }

    fn fold(&self, response: &mut Value, event: Value, show: &mut dyn FnMut(Event)) {
        match text(&event["type"]) {
            "message_start" => *response = event["message"].clone(),
            "content_block_start" => {
                show(Event::Text(
                    text(&event["content_block"]["text"]).to_owned(),
                ));
                let mut block = event["content_block"].clone();
                *field(&mut block, "index") = event["index"].clone();
                let content = field(response, "content");
                // A repeated start must not make a tool run twice.
                let is_same =
                    |it: &Value| (&it["id"], &it["index"]) == (&block["id"], &block["index"]);
                if block["id"].is_null() || !list(content).iter().any(is_same) {
                    push(content, block);
                }
            }
            "content_block_delta" => {
                // A block's index need not be its position: a gateway may skip or repeat numbers.
                let mut blocks = field(response, "content")
                    .as_array_mut()
                    .into_iter()
                    .flatten();
                let has_input = !text(&event["delta"]["partial_json"]).is_empty();
                let is_its =
                    |it: &&mut Value| it["index"] == event["index"] || event["index"].is_null();
                match blocks.rfind(is_its) {
                    Some(block) => add_delta(block, &event["delta"], show),
                    None if has_input => response[STRAY_INPUT] = true.into(),
                    None => {}
                }
            }
            "message_delta" => {
                overlay(response, &event["delta"]);
                overlay(field(response, "usage"), &event["usage"]);
            }
            _ => {}
        }
    }

    fn is_whole(&self, response: &Value) -> bool {
        response["stop_reason"].is_string()
    }

    fn decode(&self, mut response: Value) -> Option<Reply> {
        let mut blocks = std::mem::take(response.get_mut("content")?.as_array_mut()?);
        let (mut calls, mut is_in_doubt) = (Vec::new(), response[STRAY_INPUT] == true);
        for block in &mut blocks {
            let fields = block.as_object_mut()?;
            // Without a reason for its end, a stream may have been cut before a call's input.
            let may_be_cut =
                fields.shift_remove("index").is_some() && response["stop_reason"].is_null();
            let json = fields.shift_remove("partial_json");
            if let Some(json) = json.filter(|it| !text(it).trim().is_empty()) {
                match text(&block["type"]).ends_with("tool_use") {
                    true => block["input"] = crate::call::parse_arguments(&json),
                    false => is_in_doubt = true,
                }
            } else if may_be_cut && block["type"] == "tool_use" {
                is_in_doubt = true;
            }
            calls.extend(super::call(block));
            if block
                .get("input")
                .map_or(block["type"] == "tool_use", |input| !input.is_object())
            {
                block["input"] = json!({});
            }
        }
        // Anthropic can send empty text blocks, but rejects them when they are sent back.
        blocks.retain(|block| block["type"] != "text" || !text(&block["text"]).trim().is_empty());

        let joined = |key| String::from_iter(blocks.iter().map(|block| text(&block[key])));
        let reply = Reply::new(joined("text"))
            .with_reasoning(joined("thinking"))
            .with_calls(calls);
        let uses = blocks
            .iter_mut()
            .filter(|block| super::call(block).is_some());
        uses.zip(reply.calls())
            .for_each(|(block, call)| block["id"] = call.id().into());
        let finish = match text(&response["stop_reason"]) {
            "max_tokens" | "model_context_window_exceeded" => Finish::MaxTokens,
            _ if is_in_doubt => Finish::malformed_call(),
            "" | "end_turn" | "stop_sequence" | "tool_use" => Finish::Complete,
            "pause_turn" => Finish::Paused,
            other => Finish::Stopped(other.to_owned()),
        };
        Some(
            reply
                .with_finish(finish)
                .with_context_full(response["stop_reason"] == "model_context_window_exceeded")
                .with_usage(usage(&response["usage"]))
                .with_native(NAME, blocks.into()),
        )
    }
}

fn add_delta(block: &mut Value, delta: &Value, show: &mut dyn FnMut(Event)) {
    for key in ["text", "thinking", "partial_json"] {
        if let Some(more) = delta[key].as_str() {
            append(field(block, key), more);
        }
    }
    match text(&delta["type"]) {
        "text_delta" => show(Event::Text(text(&delta["text"]).to_owned())),
        "thinking_delta" => show(Event::Reasoning(text(&delta["thinking"]).to_owned())),
        "signature_delta" => *field(block, "signature") = delta["signature"].clone(),
        "citations_delta" => push(field(block, "citations"), delta["citation"].clone()),
        _ => {}
    }
}

/// Anthropic reports cached tokens separately, while [`Usage`] includes them in the input.
fn usage(usage: &Value) -> Usage {
    let (read, written) = (
        count(&usage["cache_read_input_tokens"]),
        count(&usage["cache_creation_input_tokens"]),
    );
    let input = count(&usage["input_tokens"])
        .saturating_add(read)
        .saturating_add(written);
    Usage::new(input, count(&usage["output_tokens"]))
        .with_cache(read, written)
        .with_reasoning(count(&usage["output_tokens_details"]["thinking_tokens"]))
}
