mod agents;
mod answers;
mod any_conversation;
mod compaction;
mod content;
mod conversations;
mod durable;
mod faults;
mod files;
mod profiles;
mod questions;
mod recovery;
mod requests;
mod samples;
mod steering;
mod streamed_calls;
mod streams;
mod turns;
mod usage;

use fixture_providers::{EveryProvider, ScriptedProvider, Service, Turn};
use fixture_servers::Sent;
use serde_json::{Value, json};
use toolnexus_core::testing::MockSource;
use toolnexus_core::{Error, FnTool, Hints, ToolResult};
use toolnexus_llm::testing::ScriptedModel;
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

fn provider(style: Style, responses: impl IntoIterator<Item = Sent>) -> ScriptedProvider {
    ScriptedProvider::queue(Service::of_style(style.as_str()), responses)
}

/// A provider that will say these turns, and a client for its newest model.
fn scripted(
    service: Service,
    turns: impl IntoIterator<Item = Turn>,
) -> (ScriptedProvider, LlmClient) {
    let provider = ScriptedProvider::start(service);
    let client = provider.say(turns).client(service.models()[0]);
    (provider, client)
}

fn notices(events: &[String]) -> Vec<String> {
    let notices = events.iter().filter_map(|it| it.strip_prefix("notice "));
    notices.map(str::to_owned).collect()
}

/// The model's client, whose every request each provider must accept too.
fn checked(model: &ScriptedModel) -> LlmClient {
    model.client().hook(EveryProvider::default())
}

fn client(style: Style, server: &ScriptedProvider) -> LlmClient {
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
            Ok(Event::Notice(notice)) => format!("notice {}", notice.message()),
            Ok(Event::Usage(_)) => "usage".to_owned(),
            Ok(Event::Pending(request)) => format!("pending {}", request.prompt()),
            Ok(Event::Retry { wait, .. }) => format!("retry {wait:?}"),
            Ok(Event::Done(outcome)) => {
                assert!(events.next().await.is_none());
                return (seen, Ok(outcome));
            }
            Ok(Event::Agent { call, .. }) => format!("agent {}", call.name()),
            Ok(other) => panic!("{other:?}"),
            Err(error) => return (seen, Err(error)),
        });
    }
}
