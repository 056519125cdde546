use fixture_servers::{ScriptedHttp, Sent};
use serde_json::json;
use toolnexus_a2a::{AgentConfig, AgentSource};
use toolnexus_core::{ErrorKind, ToolSource, ToolSourceExt};

use crate::{TOOL, agent, card, message, reply, task};

fn with_key(url: String) -> AgentConfig {
    AgentConfig::new(url).header("X-Key", "hunter22")
}

fn saw_key(server: &ScriptedHttp) -> Vec<bool> {
    server
        .received()
        .iter()
        .map(|request| request.headers.contains_key("x-key"))
        .collect()
}

#[tokio::test]
async fn headers_go_to_another_origin_on_the_card_only_if_it_is_allowed() {
    let elsewhere = agent(card(false), [reply(json!({"message": message("hi")}))]);
    let home = agent(
        json!({"name": "Planner", "url": elsewhere.url("/"), "skills": [{"id": "trip"}]}),
        [],
    );
    for (config, warnings) in [
        (with_key(home.url("")), 1),
        (with_key(home.url("")).allow_origin(elsewhere.url("")), 0),
    ] {
        let source = AgentSource::new(config);
        source.execute(TOOL, json!({"task": "go"})).await.unwrap();
        assert_eq!(source.report().notices().len(), warnings);
    }
    assert_eq!(
        (saw_key(&home), saw_key(&elsewhere)),
        (vec![true, true], vec![false, true])
    );
}

#[tokio::test]
async fn headers_do_not_follow_a_redirect_to_another_origin() {
    let elsewhere = agent(card(false), [reply(json!({"message": message("hi")}))]);
    let away = Sent::new(307, "text/plain", "").header("location", &elsewhere.url("/"));
    for home in [
        ScriptedHttp::queue([away.clone()]),
        agent(card(false), [away]),
    ] {
        AgentSource::new(with_key(home.url("")))
            .execute(TOOL, json!({"task": "go"}))
            .await
            .unwrap();
        assert!(saw_key(&home).iter().all(|&saw| saw));
    }
    assert_eq!(saw_key(&elsewhere), [false; 3]);
}

#[tokio::test]
async fn a_secret_shows_in_no_error_and_no_debug_text() {
    let agent = agent(
        card(false),
        [Sent::new(401, "text/plain", "hunter22 is wrong")],
    );
    let config = with_key(agent.url("").replace("//", "//ada:sesame@"));
    let source = AgentSource::new(config.clone());
    let error = source
        .execute(TOOL, json!({"task": "go"}))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unauthorized);
    let shown = format!("{error} {config:?} {source:?} {:?}", source.report());
    assert!(
        shown.contains("${X-Key} is wrong")
            && !shown.contains("hunter22")
            && !shown.contains("sesame"),
        "{shown}"
    );
    assert_eq!(
        agent.received()[0].headers["authorization"],
        "Basic YWRhOnNlc2FtZQ=="
    );
}

#[tokio::test]
async fn a_task_that_fails_does_not_pass_a_secret_on() {
    let agent = agent(card(false), [reply(task("FAILED", "hunter22 is wrong"))]);
    let source = AgentSource::new(with_key(agent.url("")));
    let result = source.execute(TOOL, json!({"task": "go"})).await.unwrap();
    assert!(
        result.output().contains("\n${X-Key} is wrong"),
        "{result:?}"
    );
}
