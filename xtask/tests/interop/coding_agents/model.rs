//! A scripted model in the four dialects of the coding agents. It makes its calls in order, one in
//! each turn, and then says that it is done.

use std::sync::Mutex;

use fixture_servers::{ScriptedHttp, Sent};
use serde_json::{Value, json};

/// The name of one of our tools, without the client's prefix, and its arguments.
pub(super) type Call = (&'static str, Value);
pub(super) type Dialect = fn(id: &str, call: Option<&Call>) -> Sent;

pub(super) struct Model(ScriptedHttp);

impl Model {
    pub(super) fn start(dialect: Dialect, calls: Vec<Call>) -> Self {
        let calls = Mutex::new(calls.into_iter().enumerate());
        Self(ScriptedHttp::start(move |request| {
            let next = is_turn(&request.json()).then(|| calls.lock().unwrap().next());
            match next.flatten() {
                _ if request.method != "POST" => Sent::new(404, "text/plain", ""),
                Some((number, call)) => dialect(&format!("call_{number}"), Some(&call)),
                None => dialect("last", None),
            }
        }))
    }

    pub(super) fn url(&self, path: &str) -> String {
        self.0.url(path)
    }

    /// The request of each turn.
    pub(super) fn turns(&self) -> Vec<Value> {
        let requests = self.0.received().into_iter();
        requests.map(|it| it.json()).filter(is_turn).collect()
    }
}

/// A client also asks for other things, such as a title, and offers no tools then.
fn is_turn(request: &Value) -> bool {
    request["tools"].as_array().is_some_and(|it| !it.is_empty())
}

/// A stream in which each event is named by its `type`.
fn named_events(events: &[Value]) -> Sent {
    let event = |it: &Value| format!("event: {}\ndata: {it}\n\n", it["type"].as_str().unwrap());
    Sent::new(
        200,
        "text/event-stream",
        String::from_iter(events.iter().map(event)),
    )
}

pub(super) fn anthropic(id: &str, call: Option<&Call>) -> Sent {
    let (block, delta, reason) = match call {
        Some((name, args)) => (
            json!({"type": "tool_use", "id": id, "name": format!("mcp__toolnexus__{name}"), "input": {}}),
            json!({"type": "input_json_delta", "partial_json": args.to_string()}),
            "tool_use",
        ),
        None => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": "Done."}),
            "end_turn",
        ),
    };
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    named_events(&[
        json!({"type": "message_start", "message": {"id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ])
}

pub(super) fn responses(id: &str, call: Option<&Call>) -> Sent {
    let item = match call {
        Some((name, args)) => {
            json!({"type": "function_call", "call_id": id, "namespace": "mcp__toolnexus", "name": name.replace('-', "_"), "arguments": args.to_string()})
        }
        None => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]})
        }
    };
    named_events(&[
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id}}),
    ])
}

pub(super) fn gemini(_: &str, call: Option<&Call>) -> Sent {
    let part = match call {
        Some((name, args)) => {
            json!({"functionCall": {"name": format!("mcp_toolnexus_{name}"), "args": args}})
        }
        None => json!({"text": "Done."}),
    };
    Sent::events([
        &json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}),
    ])
}

pub(super) fn chat(id: &str, call: Option<&Call>) -> Sent {
    let (delta, reason) = match call {
        Some((name, args)) => {
            let function =
                json!({"name": format!("toolnexus_{name}"), "arguments": args.to_string()});
            (
                json!({"tool_calls": [{"index": 0, "id": id, "type": "function", "function": function}]}),
                "tool_calls",
            )
        }
        None => (json!({"content": "Done."}), "stop"),
    };
    Sent::events(&[
        json!({"id": id, "choices": [{"index": 0, "delta": delta}]}),
        json!({"id": id, "choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}),
        json!("[DONE]"),
    ])
}
