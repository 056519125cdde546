//! A real model under `llama-server`. It is tiny, so only the form of what it says counts.

use std::process::Command;

use fixture_servers::Listening;
use serde_json::json;
use toolnexus::llm::{
    Compaction, Conversation, Event, Events, LlmClient, Message, Outcome, Reply, Style, ToolChoice,
};
use toolnexus::{Content, ErrorKind, FnTool, ToolFilter, ToolList};

use crate::connect;

pub(crate) fn llama_server() -> Listening {
    let port = crate::free_port().to_string();
    let mut command = Command::new("sh");
    command
        .args([
            "-c",
            r#"echo "$0"; exec llama-server --port "$0" "$@" >/dev/null 2>&1"#,
            &port,
        ])
        .args([
            "--host",
            "127.0.0.1",
            "--jinja",
            "--no-webui",
            "--ctx-size",
            "2048",
            "--parallel",
            "1",
            "--threads",
            "1",
            "--model",
        ])
        .arg(xtask::peer("model/model.gguf"))
        .arg("--chat-template-file")
        .arg(xtask::root().join("xtask/peers/tools.jinja"));
    Listening::start(&mut command)
}

/// The outcome, and the text of the last turn as it was streamed.
async fn streamed(mut events: Events) -> (Outcome, String) {
    let mut text = String::new();
    loop {
        match events.next().await.unwrap().unwrap() {
            Event::Text(more) => text += &more,
            Event::ToolResult { .. } => text.clear(),
            Event::Done(outcome) => return (outcome, text),
            _ => {}
        }
    }
}

#[tokio::test]
#[ignore = "its peer is slow to set up, so it needs `cargo xtask interop --all`"]
async fn a_real_model_calls_a_real_server_and_gets_the_result() {
    let server = llama_server();
    let toolkit = connect(&json!({"command": "mcp-server-everything"})).await;
    let echo = toolkit.view(ToolFilter::default().include(["s_echo"]).unwrap());
    for style in [Style::OpenAi, Style::OpenAiResponses, Style::Anthropic] {
        // The retries also wait for the server, which refuses while it loads.
        let client = LlmClient::new(style, "smol")
            .base_url(server.url("/v1"))
            .api_key("")
            .max_retries(8)
            .extra_body(json!({"temperature": 0, "parallel_tool_calls": false}))
            .tool_choice(ToolChoice::Required)
            .max_result_bytes(None)
            .max_tokens(60)
            .max_turns(2);
        let prompt = "Echo the message Paris.";
        let (live, text) = streamed(client.stream(prompt, echo.clone())).await;
        assert_eq!(text, live.text(), "{style}");

        for outcome in [live, client.run(prompt, echo.clone()).await.unwrap()] {
            let (call, result) = outcome
                .calls()
                .next()
                .unwrap_or_else(|| panic!("{style}: {outcome:?}"));
            assert_eq!(
                result.output(),
                format!("Echo: {}", call.arguments()["message"].as_str().unwrap()),
                "{style}"
            );
            let [
                _,
                Message::Assistant(first),
                _,
                Message::Assistant(second),
                ..,
            ] = outcome.messages()
            else {
                panic!("{style}: {outcome:?}");
            };
            // The server's own count shows that the result went in.
            let before = first.usage().input_tokens() + first.usage().output_tokens();
            assert!(
                before > 0 && second.usage().input_tokens() > before + 10,
                "{style}: {outcome:?}"
            );
            assert!(second.usage().cached_tokens() > 0, "{style}: {outcome:?}");
        }
    }
}

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Capital {
    city: String,
    is_large: bool,
}

fn patient_client(server: &Listening, style: Style) -> LlmClient {
    let client = LlmClient::new(style, "smol").base_url(server.url("/v1"));
    client
        .api_key("")
        .max_retries(8)
        .extra_body(json!({"temperature": 0}))
}

#[tokio::test]
#[ignore = "its peer is slow to set up, so it needs `cargo xtask interop --all`"]
async fn a_real_model_is_held_to_a_type() {
    let server = llama_server();
    let client = patient_client(&server, Style::OpenAi)
        .max_tokens(60)
        .answer_type::<Capital>();
    let outcome = client
        .run("What is the capital of France?", no_tools())
        .await
        .unwrap();
    let Capital { city, is_large } = outcome.answer().unwrap();
    assert!(!city.is_empty() && outcome.text().contains(&is_large.to_string()));
    assert_eq!(outcome.messages().len(), 2, "the first answer is valid");
}

#[tokio::test]
#[ignore = "its peer is slow to set up, so it needs `cargo xtask interop --all`"]
async fn a_real_server_says_that_its_context_is_full_and_the_chat_goes_on() {
    let server = llama_server();
    let turn = |n| {
        let answer = Reply::new(format!(
            "Report {n}. {}",
            "The build is green today. ".repeat(20)
        ));
        [
            Message::User(vec![Content::text("Any news?")]),
            Message::Assistant(answer),
        ]
    };
    let long = Conversation::try_from(Vec::from_iter((0..17).flat_map(turn))).unwrap();
    for style in [Style::OpenAi, Style::OpenAiResponses, Style::Anthropic] {
        let client = patient_client(&server, style).max_tokens(20);
        let refused = client
            .chat_from(long.clone(), no_tools())
            .run("Well?")
            .await;
        assert_eq!(
            refused.unwrap_err().kind(),
            ErrorKind::LimitExceeded,
            "{style}"
        );
    }
    let client = patient_client(&server, Style::OpenAi)
        .max_tokens(20)
        .compaction(Compaction::new());
    let outcome = client
        .chat_from(long, no_tools())
        .run("Well?")
        .await
        .unwrap();
    let [_, Message::Assistant(reply)] = outcome.messages() else {
        panic!("{outcome:?}")
    };
    let (last, all) = (reply.usage().input_tokens(), outcome.usage());
    assert!(
        last < 1024 && all.input_tokens() > last + 1024 && !all.is_estimate(),
        "{all:?}"
    );
}

fn no_tools() -> ToolList {
    ToolList::new("none", Vec::<FnTool>::new())
}
