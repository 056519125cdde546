//! Agents on the official A2A SDK, at both releases, streamed and polled.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fixture_servers::Listening;
use serde_json::json;
use toolnexus::a2a::{AgentConfig, AgentSource};
use toolnexus::{
    Answer, CancellationToken, Context, ErrorKind, Request, RequestKind, ToolResult, ToolSource,
    ToolSourceExt,
};

use crate::{clients, python, serve_command};

const TOOL: &str = "Test_Agent_do";

async fn run(agent: &AgentSource, task: &str, cx: Context) -> ToolResult {
    agent
        .execute_with(TOOL, json!({"task": task}), cx)
        .await
        .unwrap()
}

/// Without its last line, which is the context id.
fn words(result: &ToolResult) -> String {
    result
        .output()
        .rsplit_once("\n[contextId: ")
        .unwrap()
        .0
        .to_owned()
}

async fn check(protocol: &str, mode: &str) {
    let server = Listening::start(&mut xtask::agent(protocol, mode));
    let agent = AgentSource::new(server.url(""));
    let plain = async |task| run(&agent, task, Context::new()).await;

    let hello = plain("say hello").await;
    assert_eq!(words(&hello), "hello");
    assert!(
        agent
            .report()
            .details()
            .any(|detail| detail == ("protocol", protocol))
    );
    let context = &hello.metadata()["contextId"];
    let next = agent
        .execute(TOOL, json!({"task": "work 0", "contextId": context}))
        .await
        .unwrap();
    assert_eq!(&next.metadata()["contextId"], context);

    let seen = Arc::new(Mutex::new(Vec::new()));
    let note = Arc::clone(&seen);
    let cx = Context::new().with_progress(move |progress| {
        note.lock()
            .unwrap()
            .extend(progress.message().map(str::to_owned))
    });
    assert_eq!(words(&run(&agent, "work 2", cx).await), "done");
    assert_eq!(*seen.lock().unwrap(), ["working"]);

    assert_eq!(
        json!(plain("make").await.content()[..4]),
        json!([
            {"type": "text", "text": "Blåbær"},
            {"type": "text", "text": r#"{"city":"Oslo"}"#},
            {"type": "image", "data": "iVBORw==", "mimeType": "image/png"},
            {"type": "resource_link", "uri": "https://example.com/a.pdf", "name": "a.pdf"},
        ])
    );

    for (task, text) in [
        ("fail", "Test Agent failed at the task.\nNo."),
        ("reject", "Test Agent rejected the task.\nNot my field."),
    ] {
        let result = plain(task).await;
        assert_eq!((result.is_error(), &*words(&result)), (true, text));
    }

    check_questions(&agent).await;
    check_cancellation(&agent, server.url("")).await;
}

async fn check_questions(agent: &AgentSource) {
    for (task, expected, text) in [
        ("ask", (RequestKind::Input, "Who?", None), "3 letters: Ada"),
        (
            "login",
            (
                RequestKind::Authorization,
                "Visit https://example.com/in",
                Some("https://example.com/in"),
            ),
            "11 letters: Yes, go on.",
        ),
    ] {
        let asked = Arc::new(Mutex::new(Vec::new()));
        let note = Arc::clone(&asked);
        let cx = Context::new().with_wait_for(move |request: Request| {
            note.lock().unwrap().push(request.clone());
            std::future::ready(Answer::accept(request.id()).with_data(json!({"answer": "Ada"})))
        });
        assert_eq!(words(&run(agent, task, cx).await), text);
        let asked = asked.lock().unwrap();
        assert_eq!(
            Vec::from_iter(asked.iter().map(|request| (
                request.kind(),
                request.prompt(),
                request.url()
            ))),
            [expected]
        );
    }
}

async fn check_cancellation(agent: &AgentSource, url: String) {
    let (task, token) = (json!({"task": "work 600"}), CancellationToken::new());
    let cx = Context::new()
        .with_cancellation(token.clone())
        .with_progress(move |_| token.cancel());
    let caller = AgentSource::new(&url);
    assert_eq!(
        caller
            .execute_with(TOOL, task.clone(), cx)
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Cancelled
    );
    let impatient = AgentSource::new(AgentConfig::new(url).timeout(Duration::from_secs(2)));
    assert_eq!(
        impatient.execute(TOOL, task).await.unwrap_err().kind(),
        ErrorKind::TimedOut
    );
    tokio::try_join!(caller.close(), impatient.close()).unwrap();
    assert_eq!(words(&run(agent, "cancelled", Context::new()).await), "2");
}

#[tokio::test]
async fn a_new_agent_that_streams() {
    check("1.0", "stream").await;
}

#[tokio::test]
async fn a_new_agent_that_is_polled() {
    check("1.0", "poll").await;
}

#[tokio::test]
async fn an_old_agent_that_streams() {
    check("0.3", "stream").await;
}

#[tokio::test]
async fn an_old_agent_that_is_polled() {
    check("0.3", "poll").await;
}

#[test]
fn an_mcp_client_reaches_an_agent_through_serve_and_answers_its_question() {
    let (folder, agent) = (
        tempfile::tempdir().unwrap(),
        Listening::start(&mut xtask::agent("1.0", "stream")),
    );
    let mut by_flag = serve_command(folder.path(), &json!({}));
    by_flag.extend(["--agent".to_owned(), agent.url("")]);
    for mode in ["legacy", "auto"] {
        let plan = json!({"command": by_flag, "mode": mode, "calls": [[TOOL, {"task": "ask"}], [TOOL, {"task": "work 0"}]]});
        let seen = clients::run(&mut python("client.py"), &plan);
        assert_eq!(
            json!([seen[1], seen[2], seen[3]]),
            json!([[TOOL], ["3 letters: Ada", "done"], [1.0]])
        );
    }
}
