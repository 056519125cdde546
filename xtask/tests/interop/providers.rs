//! Our envelopes, against the types of the providers' own Python SDKs.

use std::io::Write;
use std::process::{Command, Stdio};

use fixture_providers::{PIXEL, ScriptedProvider, Service, Turn};
use fixture_servers::{Received, ScriptedHttp, Sent};
use futures_util::StreamExt;
use serde_json::{Value, json};
use toolnexus::llm::{LlmClient, Style, ToolChoice, ToolSchemas};
use toolnexus::{Content, FnTool, Preset, ToolFilter, ToolList, ToolResult, Toolkit};

use crate::python;

/// One service for each API that has an official SDK.
const WITH_SDKS: [Service; 4] = [
    Service::Anthropic,
    Service::Gemini,
    Service::OpenAiResponses,
    Service::OpenAiChat,
];

fn sdks_take(envelopes: &[Value]) -> Result<(), String> {
    let mut command = python("provider_types.py");
    let mut check = command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = String::from_iter(envelopes.iter().map(|envelope| format!("{envelope}\n")));
    check
        .stdin
        .take()
        .unwrap()
        .write_all(lines.as_bytes())
        .unwrap();
    let output = check.wait_with_output().unwrap();
    output
        .status
        .success()
        .then_some(())
        .ok_or(String::from_utf8(output.stderr).unwrap())
}

/// The tests of `toolnexus-llm` show that these files are what we read and write.
#[test]
fn the_sdks_take_the_fixtures() {
    let fixture = |style: &Style| {
        let file = xtask::root().join(format!("fixtures/providers/{}.json", style.as_str()));
        let mut envelopes: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        envelopes["style"] = style.as_str().into();
        envelopes
    };
    sdks_take(&Vec::from_iter(Style::ALL.iter().map(fixture))).unwrap();
}

#[tokio::test]
async fn the_sdks_take_the_tools_of_real_servers_and_our_own() {
    let servers = json!({"everything": {"command": "mcp-server-everything"}, "git": {"command": "mcp-server-git"}});
    let tools = Toolkit::builder()
        .mcp_config(servers)
        .build()
        .await
        .unwrap()
        .tools();
    assert!(tools.len() > 30);
    let envelopes = |style: &Style| json!({"style": style.as_str(), "tools": ToolSchemas::new(*style, &tools).unwrap().tools()});
    sdks_take(&Vec::from_iter(Style::ALL.iter().map(envelopes))).unwrap();
}

#[tokio::test]
async fn the_sdks_take_every_form_of_request_and_the_scripted_streams() {
    let choices = [
        ToolChoice::Auto,
        ToolChoice::None,
        ToolChoice::Required,
        ToolChoice::Tool("echo".into()),
    ];
    let image = || Content::image(PIXEL, "image/png");
    let tools = ToolList::new(
        "t",
        [FnTool::new("echo", "Repeats.", move |_: Value| image())],
    );
    let foreign = std::fs::read(xtask::root().join("fixtures/conversation-v1.json")).unwrap();
    let mut envelopes = Vec::new();
    for &style in Style::ALL {
        let fixture =
            std::fs::read_to_string(xtask::root().join(format!("fixtures/streams/{style}.json")))
                .unwrap();
        // This field is not OpenAI's. It goes back only to a server that sent it.
        let fixture: Value =
            serde_json::from_str(&fixture.replace("reasoning_content", "content")).unwrap();
        let turns = ["calling", "answering"].map(|turn| fixture[turn].as_array().unwrap());
        let server = ScriptedHttp::queue(
            turns
                .iter()
                .cycle()
                .take(16)
                .map(|turn| Sent::events(*turn)),
        );
        for choice in &choices {
            let client = LlmClient::new(style, "m")
                .base_url(server.url(""))
                .api_key("")
                .tool_choice(choice.clone());
            client.run("Go.", tools.clone()).await.unwrap();
            let chat = client
                .system("Be brief.")
                .max_tokens(100)
                .chat_from(serde_json::from_slice(&foreign).unwrap(), tools.clone());
            chat.stream(vec![Content::text("Look."), image()])
                .for_each(async |event| drop(event.unwrap()))
                .await;
        }
        let requests = Vec::from_iter(server.received().iter().map(Received::json));
        let events = Vec::from_iter(
            turns
                .into_iter()
                .flatten()
                .filter(|event| **event != "[DONE]"),
        );
        assert_eq!(requests.len(), 16);
        envelopes.push(json!({"style": style.as_str(), "requests": requests, "events": events}));
    }
    sdks_take(&envelopes).unwrap();
}

#[test]
fn the_check_refuses_a_wrong_envelope() {
    let unknown_key = json!({"style": "anthropic", "tools": [{"name": "t", "input_schema": {"type": "object"}, "parameters": {}}]});
    assert!(
        sdks_take(&[unknown_key])
            .unwrap_err()
            .contains("does not know")
    );
    for style in Style::ALL {
        let request = json!({"model": "m", "max_tokens": 1, "messages": [], "contents": [], "input": [], "nonsense": 1});
        assert!(sdks_take(&[json!({"style": style.as_str(), "requests": [request]})]).is_err());
    }
    let deep = json!({"style": "anthropic", "messages": [{"role": "user", "content": [{"type": "tool_result"}]}]});
    assert!(sdks_take(&[deep]).unwrap_err().contains("ValidationError"));
}

/// The names among these that no pinned SDK lists as a current model.
fn outdated(names: &[&str]) -> String {
    let output = python("model_names.py").args(names).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_model_that_the_docs_name_is_current() {
    // The pages of rules name old models on purpose, to say where a rule begins.
    let files = [
        "*.md",
        "crates/*/src/*",
        "crates/*/examples/*",
        ":!docs/provider-rules",
        ":!*/profile/*",
    ];
    let name =
        r"\b(claude-([0-9]|opus|sonnet|haiku|fable|mythos)|gpt-[0-9]|gemini-[0-9])([-.]?[a-z0-9])*";
    let mut grep = Command::new("git");
    grep.args(["grep", "-hoE", name, "--"]).args(files);
    let found =
        String::from_utf8(grep.current_dir(xtask::root()).output().unwrap().stdout).unwrap();
    let names = Vec::from_iter(found.lines());
    assert!(names.len() >= 3, "{names:?}");
    assert_eq!(outdated(&names), "");
    let old = ["claude-sonnet-4-5", "gpt-0", "gemini-1.0-pro"];
    assert_eq!(Vec::from_iter(outdated(&old).lines()), old);
}

#[tokio::test]
async fn the_sdks_take_deferred_tools_and_documents() {
    let pdf = || Content::file("a.pdf", "application/pdf", b"%PDF-\xFF");
    let media = move || vec![Content::image(PIXEL, "image/png"), pdf()];
    let look = FnTool::new("look", "Looks.", move |_: Value| ToolResult::new(media()));
    let builder = Toolkit::builder().builtins(false).extra_tools([look]);
    let toolkit = builder.preset(Preset::Discover).build().await.unwrap();
    let mut envelopes = Vec::new();
    for service in WITH_SDKS {
        let turns = [
            Turn::call("discover_tools", json!({"load": ["look"]})).thinking("Hm."),
            Turn::call("look", json!({})),
            Turn::say("Done."),
        ];
        let provider = ScriptedProvider::start(service);
        let client = provider
            .say(turns)
            .client(service.models()[0])
            .system("Be brief.");
        client
            .run(media(), toolkit.view(ToolFilter::default()))
            .await
            .unwrap();
        let requests = Vec::from_iter(provider.received().iter().map(Received::json));
        envelopes.push(json!({"style": service.style(), "requests": requests}));
    }
    sdks_take(&envelopes).unwrap();
}

#[tokio::test]
async fn the_sdks_take_the_schema_of_an_answer() {
    let tools = ToolList::new("t", [FnTool::new("look", "Looks.", |_: Value| "")]);
    let mut envelopes = Vec::new();
    for service in WITH_SDKS {
        let provider = ScriptedProvider::start(service);
        let client = provider.say([Turn::say("[1]")]).client(service.models()[0]);
        client
            .answer_type::<Vec<u8>>()
            .run("Go.", tools.clone())
            .await
            .unwrap();
        let request = provider.received()[0].json();
        assert!(
            request
                .to_string()
                .contains(r#""additionalProperties":false"#)
        );
        envelopes.push(json!({"style": service.style(), "requests": [request]}));
    }
    sdks_take(&envelopes).unwrap();
}
