//! A real model under `llama-server`. It is tiny, so only the form of what it says counts.

use std::process::Command;

use fixture_servers::Listening;
use serde_json::json;
use toolnexus::ToolFilter;
use toolnexus::llm::{Event, Events, LlmClient, Message, Outcome, Style, ToolChoice};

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
