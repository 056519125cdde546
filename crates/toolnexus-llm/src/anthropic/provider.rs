use serde_json::{Value, json};
use toolnexus_core::Error;

use crate::client::json::{append, count, field, overlay, push, text, without_nulls};
use crate::parts::Parts;
use crate::style::list;
use crate::{Event, Finish, Message, ModelRequest, Provider, Reply, Style, ToolChoice, Usage};

const NAME: &str = super::DIALECT.name;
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
        let mut messages: Vec<Value> = request.messages().iter().flat_map(messages).collect();
        if let Some(last) = messages.last_mut().filter(|last| last["role"] == "user") {
            set_cache_breakpoint(field(last, "content"));
        }
        let mut system = match request.system() {
            "" => Value::Null,
            system => json!([{"type": "text", "text": system}]),
        };
        set_cache_breakpoint(&mut system);
        let mut body = without_nulls(json!({
            "model": request.model(),
            "max_tokens": request.max_tokens().unwrap_or(DEFAULT_MAX_TOKENS),
            "stream": request.is_streamed().then_some(true),
            "tool_choice": match request.tool_choice() {
                ToolChoice::Auto => Value::Null,
                ToolChoice::None => json!({"type": "none"}),
                ToolChoice::Required => json!({"type": "any"}),
                ToolChoice::Tool(name) => json!({"type": "tool", "name": name}),
            },
            "system": system,
        }));
        body["messages"] = messages.into();
        Ok(("v1/messages".to_owned(), body))
    }

    fn fold(&self, response: &mut Value, event: Value, show: &mut dyn FnMut(Event)) {
        match text(&event["type"]) {
            "message_start" => *response = event["message"].clone(),
            "content_block_start" => {
                show(Event::Text(
                    text(&event["content_block"]["text"]).to_owned(),
                ));
                push(field(response, "content"), event["content_block"].clone());
            }
            "content_block_delta" => {
                let index = usize::try_from(count(&event["index"])).unwrap_or(usize::MAX);
                if let Some(block) = field(response, "content").get_mut(index) {
                    extend(block, &event["delta"], show);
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
        let mut calls = Vec::new();
        for block in &mut blocks {
            if let Some(json) = block.as_object_mut()?.shift_remove("partial_json") {
                block["input"] = crate::call::parse_arguments(&json);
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
            "" | "end_turn" | "stop_sequence" | "tool_use" => Finish::Complete,
            "pause_turn" => Finish::Paused,
            "max_tokens" | "model_context_window_exceeded" => Finish::MaxTokens,
            other => Finish::Stopped(other.to_owned()),
        };
        Some(
            reply
                .with_finish(finish)
                .with_usage(usage(&response["usage"]))
                .with_native(NAME, blocks.into()),
        )
    }
}

fn messages(message: &Message) -> Vec<Value> {
    let (role, content) = match message {
        Message::User(content) => ("user", super::blocks(Parts::of_prompt(content))),
        Message::Assistant(reply) => ("assistant", blocks(reply)),
        Message::Tool(results) => return super::messages(results),
    };
    Vec::from_iter((!content.is_empty()).then(|| json!({"role": role, "content": content})))
}

fn blocks(reply: &Reply) -> Vec<Value> {
    if let Some(native) = reply.native(NAME) {
        return list(native).to_vec();
    }
    let text =
        (!reply.text().trim().is_empty()).then(|| json!({"type": "text", "text": reply.text()}));
    let calls = reply.calls().iter().map(|call| json!({"type": "tool_use", "id": call.id(), "name": call.name(), "input": call.arguments_object()}));
    text.into_iter().chain(calls).collect()
}

/// Sets a prompt-cache breakpoint on the last block. The tools, the system prompt and the messages
/// each get one, which stays within Anthropic's limit of four per request.
fn set_cache_breakpoint(blocks: &mut Value) {
    if let Some(last) = blocks.as_array_mut().and_then(|blocks| blocks.last_mut()) {
        *field(last, "cache_control") = json!({"type": "ephemeral"});
    }
}

fn extend(block: &mut Value, delta: &Value, show: &mut dyn FnMut(Event)) {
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
