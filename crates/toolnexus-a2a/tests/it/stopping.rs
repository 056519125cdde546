use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use fixture_servers::{ScriptedHttp, Sent, wait_until};
use serde_json::json;
use toolnexus_a2a::{AgentConfig, AgentSource};
use toolnexus_core::{CancellationToken, Context, ErrorKind, ToolSource, ToolSourceExt};

use crate::{TOOL, agent, call_with, card, chunk, methods, reply, requests, stream, task};

fn endless() -> ScriptedHttp {
    agent(
        card(true),
        [
            stream([task("WORKING", "")]).stalled(),
            reply(task("CANCELED", "")),
        ],
    )
}

async fn sent(agent: &ScriptedHttp, count: usize) {
    wait_until("the agent gets a request", || methods(agent).len() >= count).await;
}

#[tokio::test]
async fn a_timeout_cancels_the_remote_task() {
    let agent = agent(card(false), [reply(task("WORKING", "the same as before"))]);
    let source = AgentSource::new(AgentConfig::new(agent.url("")).timeout(Duration::from_secs(1)));
    assert_eq!(
        source
            .execute(TOOL, json!({"task": "go"}))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::TimedOut
    );
    source.close().await.unwrap();
    let cancels = requests(&agent)
        .into_iter()
        .filter(|request| request["method"] == "CancelTask");
    assert_eq!(
        Vec::from_iter(cancels.map(|cancel| cancel["params"].clone())),
        [json!({"id": "t1"})]
    );
}

#[tokio::test]
async fn dropping_a_call_cancels_the_remote_task() {
    let agent = endless();
    tokio::select! {
        outcome = call_with(&agent, Context::new()) => unreachable!("{outcome:?}"),
        () = sent(&agent, 1) => {}
    }
    sent(&agent, 2).await;
    assert_eq!(methods(&agent), ["SendStreamingMessage", "CancelTask"]);
}

#[tokio::test]
async fn closing_waits_until_the_remote_tasks_are_cancelled() {
    let agent = endless();
    let source = AgentSource::new(agent.url(""));
    let (outcome, ()) = tokio::join!(source.execute(TOOL, json!({"task": "go"})), async {
        sent(&agent, 1).await;
        source.close().await.unwrap();
        assert_eq!(methods(&agent), ["SendStreamingMessage", "CancelTask"]);
    });
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Closed);
}

#[tokio::test]
async fn a_call_that_is_cancelled_before_its_task_has_an_id_still_cancels_it() {
    let (release, held) = mpsc::channel();
    let held = Arc::new(Mutex::new(held));
    let agent = ScriptedHttp::start(move |request| match request.json()["method"].as_str() {
        None => Sent::json(&card(false)),
        Some("SendMessage") => held.lock().unwrap().recv().unwrap(),
        Some(_) => reply(task("CANCELED", "")),
    });
    let token = CancellationToken::new();
    let (outcome, ()) = tokio::join!(
        call_with(&agent, Context::new().with_cancellation(token.clone())),
        async {
            sent(&agent, 1).await;
            token.cancel();
        }
    );
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
    release.send(reply(task("WORKING", ""))).unwrap();
    sent(&agent, 2).await;
    assert_eq!(methods(&agent), ["SendMessage", "CancelTask"]);
}

#[tokio::test]
async fn a_call_that_is_stopped_gives_what_the_agent_has_made() {
    let events = stream([chunk(json!([{"text": "Oslo"}]), false)]).stalled();
    let agent = agent(card(true), [events, reply(task("CANCELED", ""))]);
    let token = CancellationToken::new();
    let cx = Context::new()
        .with_cancellation(token.clone())
        .with_progress(move |_| token.cancel());
    let result = call_with(&agent, cx).await.unwrap();
    assert_eq!(
        (result.is_error(), &*result.output()),
        (
            true,
            "Planner had not finished when the call was stopped.\nOslo"
        )
    );
    assert_eq!(methods(&agent), ["SendStreamingMessage", "CancelTask"]);
}
