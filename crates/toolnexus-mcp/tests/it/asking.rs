use fixture_servers::FaultServer;
use serde_json::{Value, json};
use toolnexus_core::{
    Answer, Context, ErrorKind, Request, RequestKind, Step, ToolSource, ToolSourceExt,
};
use toolnexus_mcp::{McpOptions, McpSource};

use crate::{call, source, source_with};

fn schema() -> Value {
    json!({"type": "object", "properties": {"name": {"type": "string"}, "size": {"type": "integer", "default": 3}}})
}

fn form() -> Value {
    json!({"method": "elicitation/create", "params": {"mode": "form", "message": "Who?", "requestedSchema": schema()}})
}

fn link(url: &str) -> Value {
    json!({"mode": "url", "message": "Pay here.", "url": url, "elicitationId": "1"})
}

fn answering(answer: fn(&Request) -> Answer) -> Context {
    Context::new().with_wait_for(move |request| async move { answer(&request) })
}

async fn asking(server: &FaultServer) -> McpSource {
    source_with(
        server.entry_with(json!({"toolTimeout": 1})),
        McpOptions::new().elicitation(true),
    )
    .await
}

async fn reply(source: &McpSource, question: Value, cx: Context) -> Value {
    serde_json::from_str(
        &source
            .execute_with("s_request", question, cx)
            .await
            .unwrap()
            .output(),
    )
    .unwrap()
}

#[tokio::test]
async fn nothing_is_offered_that_the_host_did_not_set() {
    let server = FaultServer::new(json!({}));
    source(server.entry()).await.tools().await.unwrap();
    asking(&server).await.tools().await.unwrap();
    let offered = Vec::from_iter(
        server
            .received("initialize")
            .iter()
            .map(|message| message["params"]["capabilities"].clone()),
    );
    assert_eq!(
        offered,
        [json!({}), json!({"elicitation": {"form": {}, "url": {}}})]
    );
}

#[tokio::test]
async fn roots_come_from_the_entry_or_else_from_the_host() {
    let server = FaultServer::new(json!({}));
    for (fields, uri) in [
        (json!({}), "file:///host"),
        (json!({"roots": ["/my project"]}), "file:///my%20project"),
    ] {
        let source = source_with(
            server.entry_with(fields),
            McpOptions::new().roots(["/host"]),
        )
        .await;
        assert_eq!(
            call(
                &source,
                "s_request",
                json!({"method": "roots/list", "params": {}})
            )
            .await,
            json!({"roots": [{"uri": uri}]})
        );
    }
    assert_eq!(
        server.received("initialize")[0]["params"]["capabilities"],
        json!({"roots": {}})
    );
}

#[tokio::test]
async fn a_form_is_a_step_and_the_timeout_waits_for_the_person() {
    let server = FaultServer::new(json!({}));
    let source = asking(&server).await;
    let mut handler = source.handler("s_request").await.unwrap();
    let Step::Ask(request) = handler.start(form()).await.unwrap() else {
        panic!()
    };
    assert_eq!(
        (request.kind(), request.prompt()),
        (RequestKind::Input, "Who?")
    );
    assert_eq!(request.data().unwrap()["schema"], schema());

    // A call that starts later runs into the same timeout.
    assert_eq!(
        source
            .execute("s_hang", json!({}))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::TimedOut
    );

    let answer = Answer::accept(request.id()).with_data(json!({"name": "Ada"}));
    let Step::Done(result) = handler.answer(answer).await.unwrap() else {
        panic!()
    };
    assert_eq!(
        result.output(),
        r#"{"action":"accept","content":{"name":"Ada","size":3}}"#
    );
}

#[tokio::test]
async fn a_no_is_a_decline_and_no_answer_is_a_cancel() {
    let server = FaultServer::new(json!({}));
    let source = asking(&server).await;
    for (cx, action) in [
        (
            answering(|request| Answer::decline(request.id())),
            "decline",
        ),
        (
            answering(|request| Answer::cancel(request.id(), "closed")),
            "cancel",
        ),
        (Context::new(), "decline"),
    ] {
        assert_eq!(reply(&source, form(), cx).await, json!({"action": action}));
    }
}

#[tokio::test]
async fn a_web_link_is_an_authorization_and_any_other_is_declined() {
    let server = FaultServer::new(json!({}));
    let source = asking(&server).await;
    let cx = answering(|request| {
        assert_eq!(
            (request.kind(), request.url()),
            (RequestKind::Authorization, Some("https://pay.invalid/1"))
        );
        Answer::accept(request.id())
    });
    for (url, action) in [
        ("https://pay.invalid/1", "accept"),
        ("file:///bin/sh", "decline"),
    ] {
        let question = json!({"method": "elicitation/create", "params": link(url)});
        assert_eq!(
            reply(&source, question, cx.clone()).await,
            json!({"action": action})
        );
    }
}

#[tokio::test]
async fn an_error_that_lists_links_is_tried_again_once_they_are_visited() {
    let server = FaultServer::new(json!({}));
    let source = asking(&server).await;
    let error = json!({"code": -32042, "message": "Pay first", "data": {"elicitations": [link("https://pay.invalid")]}});

    let declined = source.execute_with(
        "s_refuse",
        json!({"error": error}),
        answering(|request| Answer::decline(request.id())),
    );
    assert_eq!(declined.await.unwrap_err().kind(), ErrorKind::Denied);
    let once = json!({"error": error, "unless": server.folder().join("marker")});
    let accepted = source.execute_with(
        "s_refuse",
        once,
        answering(|request| Answer::accept(request.id())),
    );
    assert_eq!(accepted.await.unwrap().output(), "allowed");
}

#[tokio::test]
async fn a_question_that_may_be_another_caller_s_is_declined() {
    let server = FaultServer::new(json!({}));
    let source = source_with(server.entry(), McpOptions::new().elicitation(true)).await;
    let as_caller = |name| answering(|request| Answer::accept(request.id())).with_caller(name);
    tokio::select! {
        outcome = source.execute_with("s_hang", json!({}), as_caller("ada")) => panic!("{outcome:?}"),
        () = async {
            server.wait_for("tools/call", 1).await;
            assert_eq!(reply(&source, form(), as_caller("ada")).await["action"], "accept");
            assert_eq!(reply(&source, form(), as_caller("bob")).await["action"], "decline");
        } => {}
    }
    // The server may not have stopped Ada's call yet.
    assert_eq!(
        reply(&source, form(), as_caller("bob")).await["action"],
        "decline"
    );
}

#[tokio::test]
async fn a_server_that_never_stops_asking_is_given_up_on() {
    let wanted = json!({"resultType": "input_required", "requestState": "x", "inputRequests": {"q": form()}});
    let server = FaultServer::new(json!({"replies": {"tools/call": {"result": wanted}}}));
    let source = asking(&server).await;
    let outcome = source
        .execute_with(
            "s_echo",
            json!({}),
            answering(|request| Answer::decline(request.id())),
        )
        .await;
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::LimitExceeded);
    let second = &server.received("tools/call")[1]["params"];
    assert_eq!(
        (&second["requestState"], &second["inputResponses"]),
        (&json!("x"), &json!({"q": {"action": "decline"}}))
    );
}
