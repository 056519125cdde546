use std::time::Duration;

use fixture_servers::FaultServer;
use serde_json::{Value, json};
use toolnexus_core::{Answer, Context, Request, RequestKind, Step, ToolSourceExt};
use toolnexus_mcp::{McpOptions, McpServer};

use super::{NEW, OLD, Stage, Wire, client, http, text};
use crate::{assert_has, source_with};

fn approval() -> Value {
    json!({"requests": [{"kind": "approval"}]})
}

#[tokio::test]
async fn each_kind_of_request_reaches_old_and_new_clients_and_the_tool_runs_once() {
    let form = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    let questions = json!([{"question": "Tea?", "options": ["yes", "no"], "multiple": true}, {"question": "Why?"}]);
    let questionnaire = json!({"type": "object", "required": ["answer_1", "answer_2"], "properties": {
        "answer_1": {"type": "array", "title": "Tea?", "items": {"type": "string", "enum": ["yes", "no"]}},
        "answer_2": {"type": "string", "title": "Why?"},
    }});
    for (revision, stateless) in [(OLD, false), (NEW, true)] {
        let stage = Stage::new();
        let server = McpServer::start(stage.source(), http().stateless(stateless))
            .await
            .unwrap();
        let client = client(&server, revision).await;
        let mut handler = client.handler("ask").await.unwrap();
        let asked = |step| match step {
            Ok(Step::Ask(request)) => request,
            other => panic!("{other:?}"),
        };

        let request = asked(
            handler
                .start(json!({"requests": [
                    {"kind": "input", "data": {"schema": form}},
                    {"kind": "question", "data": {"questions": questions}},
                    {"kind": "authorization", "url": "https://sign-in.invalid/"},
                    {"kind": "approval"},
                ]}))
                .await,
        );
        assert_eq!(
            (request.prompt(), &request.data().unwrap()["schema"]),
            ("Well?", &form)
        );
        let request = asked(
            handler
                .answer(Answer::accept(request.id()).with_data(json!({"name": "Ada"})))
                .await,
        );
        assert_eq!(request.data().unwrap()["schema"], questionnaire);
        let request = asked(handler.answer(Answer::cancel(request.id(), "closed")).await);
        assert_eq!(
            (request.kind(), request.url()),
            (RequestKind::Authorization, Some("https://sign-in.invalid/"))
        );
        let request = asked(handler.answer(Answer::accept(request.id())).await);
        let Ok(Step::Done(result)) = handler.answer(Answer::decline(request.id())).await else {
            panic!()
        };

        let answers = json!([[true, {"name": "Ada"}, null], [false, null, "cancelled"], [true, null, null], [false, null, "declined"]]);
        assert_eq!(result.output(), answers.to_string());
        stage.reaches((1, 0)).await;
    }
}

#[tokio::test]
async fn a_client_that_cannot_be_asked_is_not() {
    let (_server, mut wire) = Wire::open(Stage::new().source(), |config| config).await;
    assert_has(
        text(&wire.call("ask", approval()).await),
        "nobody is there to answer",
    );
}

#[tokio::test]
async fn a_call_whose_client_does_not_come_back_expires_and_is_not_run_again() {
    let stage = Stage::new();
    let server = McpServer::start(
        stage.source(),
        http().idle_timeout(Duration::from_millis(200)),
    )
    .await
    .unwrap();
    let client = client(&server, NEW).await;
    let mut handler = client.handler("ask").await.unwrap();
    let Step::Ask(request) = handler.start(approval()).await.unwrap() else {
        panic!()
    };

    stage.reaches((1, 1)).await;
    let Step::Done(result) = handler.answer(Answer::accept(request.id())).await.unwrap() else {
        panic!()
    };
    assert!(result.is_error() && result.output().contains("has expired"));
    stage.reaches((1, 1)).await;
}

#[tokio::test]
async fn an_old_upstream_s_question_goes_to_the_one_caller_or_to_nobody() {
    for revision in [OLD, NEW] {
        let upstream = FaultServer::new(json!({}));
        let source = source_with(upstream.entry(), McpOptions::new().elicitation(true)).await;
        let server = McpServer::start(source, http()).await.unwrap();
        let (ada, bob) = (
            client(&server, revision).await,
            client(&server, revision).await,
        );
        let question = json!({"method": "elicitation/create", "params": {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}}});
        let agrees =
            || Context::new().with_wait_for(async |request: Request| Answer::accept(request.id()));
        let action = async || {
            ada.execute_with("s_request", question.clone(), agrees())
                .await
                .unwrap()
                .output()
        };

        assert_has(action().await, "accept");
        tokio::select! {
            outcome = bob.execute_with("s_hang", json!({}), agrees()) => panic!("{outcome:?}"),
            () = async {
                upstream.wait_for("tools/call", 2).await;
                assert_has(action().await, "decline");
            } => {}
        }
    }
}
