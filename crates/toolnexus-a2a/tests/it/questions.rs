use serde_json::{Value, json};
use toolnexus_core::{Answer, Context, ErrorKind, Request, RequestKind};

use crate::{agent, call, call_with, card, methods, reply, requests, task};

fn answering(data: Value) -> Context {
    Context::new().with_wait_for(move |request: Request| {
        std::future::ready(Answer::accept(request.id()).with_data(data.clone()))
    })
}

#[tokio::test]
async fn an_answer_goes_to_the_same_task_and_a_stale_question_is_not_asked_again() {
    let asks = |text| reply(task("INPUT_REQUIRED", text));
    for (data, part) in [
        (json!({"answer": "Oslo"}), json!({"text": "Oslo"})),
        (json!("Oslo"), json!({"text": "Oslo"})),
        (
            json!({"from": "A", "to": "B"}),
            json!({"data": {"from": "A", "to": "B"}}),
        ),
    ] {
        let agent = agent(
            card(false),
            [
                asks("Where?"),
                asks("Where?"),
                asks(""),
                asks("When?"),
                reply(task("COMPLETED", "Booked.")),
            ],
        );
        assert!(
            call_with(&agent, answering(data))
                .await
                .unwrap()
                .output()
                .starts_with("Booked.")
        );
        assert_eq!(
            methods(&agent),
            [
                "SendMessage",
                "SendMessage",
                "GetTask",
                "GetTask",
                "SendMessage"
            ]
        );
        let message = &requests(&agent)[1]["params"]["message"];
        assert_eq!(
            json!([message["taskId"], message["contextId"], message["parts"]]),
            json!(["t1", "c1", [part]])
        );
    }
}

#[tokio::test]
async fn a_sign_in_shows_its_link_and_the_agent_is_told_only_if_it_still_waits() {
    let (asks, done) = (
        reply(task(
            "AUTH_REQUIRED",
            "Sign in at https://example.com/in?a=1.",
        )),
        reply(task("COMPLETED", "In.")),
    );
    let cx = Context::new().with_wait_for(async |request: Request| {
        assert_eq!(
            (request.kind(), request.url()),
            (
                RequestKind::Authorization,
                Some("https://example.com/in?a=1")
            )
        );
        Answer::accept(request.id())
    });
    for (replies, expected) in [
        (
            vec![asks.clone(), done.clone()],
            &["SendMessage", "GetTask"][..],
        ),
        (
            vec![asks.clone(), asks, done],
            &["SendMessage", "GetTask", "SendMessage"],
        ),
    ] {
        let agent = agent(card(false), replies);
        assert!(
            call_with(&agent, cx.clone())
                .await
                .unwrap()
                .output()
                .starts_with("In.")
        );
        assert_eq!(methods(&agent), expected);
    }
}

#[tokio::test]
async fn a_question_with_no_answer_cancels_the_task_and_reaches_the_model() {
    let asker = || {
        agent(
            card(false),
            [
                reply(task("INPUT_REQUIRED", "Where?")),
                reply(task("CANCELED", "")),
            ],
        )
    };
    let (alone, declined) = (asker(), asker());
    let error = call(&alone).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::CannotAsk
            && error.to_string().ends_with("Where?\n[contextId: c1]"),
        "{error}"
    );
    let cx = Context::new().with_wait_for(async |request: Request| Answer::decline(request.id()));
    let result = call_with(&declined, cx).await.unwrap();
    assert!(
        result.is_error() && result.output().contains("(declined)"),
        "{result:?}"
    );
    for agent in [alone, declined] {
        assert_eq!(methods(&agent), ["SendMessage", "CancelTask"]);
    }
}
