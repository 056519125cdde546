use serde_json::{Value, json};
use toolnexus_core::Error;

use crate::client::json::{count, field, push, text, without_nulls};
use crate::openai::OpenAi;
use crate::parts::Parts;
use crate::style::list;
use crate::{Event, Finish, Message, ModelRequest, Provider, Reply, Style, ToolChoice, Usage};

const NAME: &str = super::DIALECT.name;

pub(crate) struct OpenAiResponses;

impl Provider for OpenAiResponses {
    fn name(&self) -> &str {
        NAME
    }

    fn style(&self) -> Style {
        Style::OpenAiResponses
    }

    fn base_url(&self) -> &str {
        OpenAi.base_url()
    }

    fn base_url_variable(&self) -> Option<&str> {
        OpenAi.base_url_variable()
    }

    fn key_variables(&self) -> &[&str] {
        OpenAi.key_variables()
    }

    fn encode(&self, request: &ModelRequest) -> Result<(String, Value), Error> {
        let mut body = without_nulls(json!({
            "model": request.model(),
            // We keep the conversation, so the server need not store it. The reasoning then arrives
            // encrypted, and we send it back with the next request.
            "store": false,
            "max_output_tokens": request.max_tokens(),
            "stream": request.is_streamed().then_some(true),
            "tool_choice": match request.tool_choice() {
                ToolChoice::Auto => Value::Null,
                ToolChoice::None => "none".into(),
                ToolChoice::Required => "required".into(),
                ToolChoice::Tool(name) => json!({"type": "function", "name": name}),
            },
            "instructions": Some(request.system()).filter(|system| !system.is_empty()),
        }));
        body["input"] = request.messages().iter().flat_map(items).collect();
        Ok(("responses".to_owned(), body))
    }

    fn fold(&self, response: &mut Value, mut event: Value, show: &mut dyn FnMut(Event)) {
        let more = || text(&event["delta"]).to_owned();
        match text(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => show(Event::Text(more())),
            "reasoning_text.delta" | "reasoning_summary_text.delta" => {
                show(Event::Reasoning(more()))
            }
            "output_item.done" => push(field(response, "output"), event["item"].take()),
            status @ ("completed" | "incomplete" | "failed") => {
                let (status, items) = (Value::from(status), field(response, "output").take());
                *response = event["response"].take();
                *field(response, "status") = status;
                // Prefer the items collected from `output_item.done` events. The copies in the
                // final event may not have the complete encrypted reasoning.
                if list(&items).len() >= list(&response["output"]).len() {
                    response["output"] = list(&items).into();
                }
            }
            _ => {}
        }
    }

    fn is_whole(&self, response: &Value) -> bool {
        response["status"].is_string()
    }

    fn decode(&self, mut response: Value) -> Option<Reply> {
        let mut items = std::mem::take(response.get_mut("output")?.as_array_mut()?);
        let joined = |kind: &str, list_key: &str, key: &str| {
            let parts = items
                .iter()
                .filter(|item| item["type"] == kind)
                .flat_map(|item| list(&item[list_key]));
            String::from_iter(parts.map(|part| text(&part[key])))
        };
        let refusal = joined("message", "content", "refusal");
        let finish = match (
            text(&response["status"]),
            text(&response["incomplete_details"]["reason"]),
        ) {
            (_, "max_output_tokens") => Finish::MaxTokens,
            ("" | "completed", _) if refusal.is_empty() => Finish::Complete,
            ("" | "completed", _) => Finish::Stopped("refusal".to_owned()),
            (reason, "") | (_, reason) => Finish::Stopped(reason.to_owned()),
        };
        let reply = Reply::new(joined("message", "content", "text") + &refusal)
            .with_reasoning(
                joined("reasoning", "summary", "text") + &joined("reasoning", "content", "text"),
            )
            .with_calls(items.iter().filter_map(super::call))
            .with_finish(finish)
            .with_usage(usage(&response["usage"]));

        for (item, call) in items
            .iter_mut()
            .filter(|item| super::call(item).is_some())
            .zip(reply.calls())
        {
            item["call_id"] = call.id().into();
            if !call.arguments().is_object() || text(&item["arguments"]).trim().is_empty() {
                item["arguments"] = call.arguments_object().to_string().into();
            }
        }
        // The API rejects a reasoning item that no other item follows, which is what a reply leaves
        // when it is cut off while reasoning.
        while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
        Some(reply.with_native(NAME, items.into()))
    }
}

fn items(message: &Message) -> Vec<Value> {
    match message {
        Message::User(content) => {
            vec![json!({"role": "user", "content": super::content(Parts::of_prompt(content))})]
        }
        Message::Assistant(reply) => reply
            .native(NAME)
            .map_or_else(|| rebuild_items(reply), |native| list(native).to_vec()),
        Message::Tool(results) => super::messages(results),
    }
}

/// Builds the input items for a reply that did not come from this API.
fn rebuild_items(reply: &Reply) -> Vec<Value> {
    let text =
        (!reply.text().is_empty()).then(|| json!({"role": "assistant", "content": reply.text()}));
    let calls = reply.calls().iter().map(|call| {
        json!({"type": "function_call", "call_id": call.id(), "name": call.name(), "arguments": call.arguments_object().to_string()})
    });
    text.into_iter().chain(calls).collect()
}

fn usage(usage: &Value) -> Usage {
    let details = &usage["input_tokens_details"];
    Usage::new(
        count(&usage["input_tokens"]),
        count(&usage["output_tokens"]),
    )
    .with_cache(
        count(&details["cached_tokens"]),
        count(&details["cache_write_tokens"]),
    )
    .with_reasoning(count(&usage["output_tokens_details"]["reasoning_tokens"]))
}
