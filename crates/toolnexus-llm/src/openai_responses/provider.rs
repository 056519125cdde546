use serde_json::{Value, json};
use toolnexus_core::Error;

use crate::client::json::{append, count, extend, field, push, text, without_nulls};
use crate::openai::OpenAi;
use crate::style::list;
use crate::{Event, Finish, ModelRequest, Provider, Reply, Style, ToolChoice, Usage};

const NAME: &str = super::DIALECT.name;
/// The key of a response under which the streamed arguments are collected, by their item's id.
const DELTAS: &str = "argument_deltas";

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
        let fitted = request.fit(self.style())?;
        let mut body = without_nulls(json!({
            "model": request.model(),
            // We keep the conversation, so the server need not store it. The reasoning then arrives
            // encrypted, and we send it back with the next request.
            "store": false,
            "max_output_tokens": request.max_tokens(),
            "stream": request.is_streamed().then_some(true),
            "text": fitted.answer_schema.map(|schema| {
                json!({"format": {"type": "json_schema", "name": "answer", "strict": true, "schema": schema}})
            }),
            "tool_choice": match fitted.choice {
                ToolChoice::Auto => Value::Null,
                ToolChoice::None => "none".into(),
                ToolChoice::Required => "required".into(),
                ToolChoice::Tool(name) => json!({"type": "function", "name": name}),
            },
        }));
        extend(&mut body, fitted.encoded.fields);
        Ok(("responses".to_owned(), body))
    }

    fn fold(&self, response: &mut Value, mut event: Value, show: &mut dyn FnMut(Event)) {
        let more = || text(&event["delta"]).to_owned();
        match text(&event["type"]).trim_start_matches("response.") {
            "output_text.delta" | "refusal.delta" => show(Event::Text(more())),
            "reasoning_text.delta" | "reasoning_summary_text.delta" => {
                show(Event::Reasoning(more()))
            }
            "function_call_arguments.delta" => {
                let key = text(&event["item_id"]);
                append(field(field(response, DELTAS), key), text(&event["delta"]));
            }
            "output_item.done" => {
                let item = event["item"].take();
                // A repeated event must not make a tool run twice.
                let is_same = |it: &&mut Value| {
                    !item["id"].is_null()
                        && ["id", "call_id", "type"]
                            .iter()
                            .all(|key| it[key] == item[key])
                };
                let output = field(response, "output");
                match output.as_array_mut().into_iter().flatten().find(is_same) {
                    Some(earlier) => *earlier = item,
                    None => push(output, item),
                }
            }
            status @ ("completed" | "incomplete" | "failed") => {
                let (status, items) = (Value::from(status), field(response, "output").take());
                let deltas = response[DELTAS].take();
                *response = event["response"].take();
                *field(response, "status") = status;
                // Prefer the items collected from `output_item.done` events. The copies in the
                // final event may not have the complete encrypted reasoning.
                if list(&items).len() >= list(&response["output"]).len() {
                    response["output"] = list(&items).into();
                }
                response[DELTAS] = deltas;
            }
            _ => {}
        }
    }

    fn is_whole(&self, response: &Value) -> bool {
        response["status"].is_string()
    }

    fn decode(&self, mut response: Value) -> Option<Reply> {
        let mut items = std::mem::take(response.get_mut("output")?.as_array_mut()?);
        let is_malformed = !add_streamed_arguments(&mut items, &mut response[DELTAS]);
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
            ("" | "completed", _) if is_malformed => Finish::malformed_call(),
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

/// Gives a call whose item has no arguments those that were streamed for it, since some servers
/// send them only that way. Returns `false` if one is left with none while some belong to no item.
fn add_streamed_arguments(items: &mut [Value], deltas: &mut Value) -> bool {
    let mut has_empty_call = false;
    for item in items.iter_mut().filter(|it| it["type"] == "function_call") {
        let streamed = deltas
            .as_object_mut()
            .and_then(|it| it.shift_remove(text(&item["id"])));
        if !item["arguments"].is_object() && text(&item["arguments"]).trim().is_empty() {
            has_empty_call |= streamed.is_none();
            item["arguments"] = streamed.unwrap_or_default();
        }
    }
    !has_empty_call || deltas.as_object().is_none_or(|left| left.is_empty())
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
