mod conversations;
mod faults;
mod questions;
mod requests;
mod streams;
mod turns;

use fixture_servers::{ScriptedHttp, Sent};
use serde_json::{Value, json};
use toolnexus_core::testing::MockSource;
use toolnexus_core::{Error, FnTool, Hints, ToolResult};
use toolnexus_llm::{Event, Events, LlmClient, Outcome, Reply, Style, ToolCall};

/// The interop tests show that these events are what the providers' SDKs take.
fn fixture(style: Style) -> Value {
    let file = format!(
        "{}/../../fixtures/streams/{style}.json",
        env!("CARGO_MANIFEST_DIR")
    );
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

fn stream(style: Style, turn: &str) -> Sent {
    Sent::events(fixture(style)[turn].as_array().unwrap())
}

fn client(style: Style, server: &ScriptedHttp) -> LlmClient {
    LlmClient::new(style, "m")
        .base_url(server.url("/v1"))
        .api_key("sk-secret")
}

/// The conversation in a request's body.
fn messages(body: &Value) -> Vec<Value> {
    let list = ["messages", "input", "contents"]
        .iter()
        .find_map(|key| body[key].as_array());
    list.unwrap().clone()
}

fn echo() -> MockSource {
    let source = MockSource::from_json(r#"[{"name": "echo"}]"#).unwrap();
    source
        .queue("echo", ToolResult::text("one"))
        .queue("echo", ToolResult::text("two"));
    source
}

fn read_only(tool: FnTool) -> FnTool {
    tool.with_hints(Hints::new().read_only(true))
}

fn calling(tools: &[&str]) -> Reply {
    let call = |(index, name): (usize, &&str)| ToolCall::new(*name, json!({"n": index}));
    Reply::default().with_calls(tools.iter().enumerate().map(call))
}

fn outputs(outcome: &Outcome) -> Vec<String> {
    outcome.calls().map(|(_, result)| result.output()).collect()
}

/// Each event in a word or two, and the end.
async fn watch(mut events: Events) -> (Vec<String>, Result<Outcome, Error>) {
    let mut seen = Vec::new();
    loop {
        seen.push(match events.next().await.unwrap() {
            Ok(Event::Text(text)) => format!("text {text}"),
            Ok(Event::Reasoning(text)) => format!("reasoning {text}"),
            Ok(Event::ToolCall(call)) => format!("call {}", call.name()),
            Ok(Event::Progress { call, progress, .. }) => {
                format!("progress {} {}", call.name(), progress.done())
            }
            Ok(Event::ToolResult { result, .. }) => format!("result {}", result.output()),
            Ok(Event::Usage(_)) => "usage".to_owned(),
            Ok(Event::Pending(request)) => format!("pending {}", request.prompt()),
            Ok(Event::Retry { wait, .. }) => format!("retry {wait:?}"),
            Ok(Event::Done(outcome)) => {
                assert!(events.next().await.is_none());
                return (seen, Ok(outcome));
            }
            Ok(other) => panic!("{other:?}"),
            Err(error) => return (seen, Err(error)),
        });
    }
}
