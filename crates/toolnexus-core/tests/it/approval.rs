use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use toolnexus_core::*;

fn guarded(guards: Guards) -> ToolList {
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let tool = |name| {
        FnTool::new(name, "", |args: Value| args.to_string()).with_input_schema(schema.clone())
    };
    let tools = [
        tool("look").with_hints(Hints::new().read_only(true)),
        tool("change"),
    ];
    ToolList::new("test", tools.map(|tool| guards.wrap(Arc::new(tool))))
}

#[tokio::test]
async fn each_ready_policy_goes_by_the_hints() {
    for (approval, refusal) in [
        (Approval::allow_all(), None),
        (Approval::read_only(), Some("only read-only tools may run")),
        (
            Approval::ask_unless_read_only(),
            Some("it needs a person's approval, and nobody is there"),
        ),
    ] {
        let source = guarded(Guards::new().approval(approval));
        assert!(source.execute("look", json!({})).await.is_ok());
        let error = source.execute("change", json!({})).await.err();
        let expected = refusal.map(|reason| {
            (
                ErrorKind::Denied,
                format!("the call to `change` was denied: {reason}"),
            )
        });
        assert_eq!(
            error.map(|error| (error.kind(), error.to_string())),
            expected
        );
    }
}

#[tokio::test]
async fn a_person_sees_what_the_tool_would_get_after_hooks_and_repair() {
    let guards = Guards::new()
        .approval(Approval::ask_unless_read_only())
        .around(|mut call| {
            call.arguments_mut().insert("added".into(), true.into());
            call.proceed()
        });
    let source = guarded(guards);
    let mut handler = source.handler("change").await.unwrap();
    let Step::Ask(request) = handler.start(json!({"n": "3"})).await.unwrap() else {
        panic!()
    };
    assert_eq!(
        (request.kind(), &request.data().unwrap()["arguments"]),
        (RequestKind::Approval, &json!({"n": 3, "added": true}))
    );
    assert!(
        request.prompt().starts_with("Allow `change` with {")
            && request.prompt().contains("\"n\": 3")
    );
    let Step::Done(result) = handler.answer(Answer::accept(request.id())).await.unwrap() else {
        panic!()
    };
    assert_eq!(result.output(), r#"{"n":3,"added":true}"#);

    let invalid = source
        .handler("change")
        .await
        .unwrap()
        .start(json!({"n": "x"}))
        .await;
    assert_eq!(
        invalid.unwrap_err().kind(),
        ErrorKind::InvalidArguments,
        "nobody is asked about a call that cannot run"
    );
}

#[tokio::test(start_paused = true)]
async fn a_no_carries_its_reason_and_a_slow_yes_does_not_time_out() {
    let guards = Guards::new()
        .approval(Approval::ask_unless_read_only())
        .timeout(Duration::from_secs(1));
    let source = guarded(guards.wait_for(async |request: Request| {
        tokio::time::sleep(Duration::from_secs(600)).await;
        match request.data().unwrap()["arguments"]["n"].as_i64() {
            Some(1) => Answer::accept(request.id()),
            Some(2) => Answer::decline(request.id()),
            Some(4) => Answer::decline(request.id()).with_data("not today".into()),
            _ => Answer::cancel(request.id(), "use the staging one"),
        }
    }));
    assert!(source.execute("change", json!({"n": 1})).await.is_ok());
    for (n, reason) in [
        (2, "the user declined it"),
        (3, "use the staging one"),
        (4, "and said: not today"),
    ] {
        assert!(
            source
                .execute("change", json!({"n": n}))
                .await
                .unwrap_err()
                .to_string()
                .ends_with(reason)
        );
    }
}

#[tokio::test]
async fn a_policy_sees_the_caller_and_one_that_panics_lets_nothing_run() {
    let source = guarded(
        Guards::new().approval(Approval::new(|_, args, cx| match cx.caller() {
            Some("admin") => Decision::Allow,
            _ => Decision::Deny(format!("{} is too much", args["n"])),
        })),
    );
    assert!(
        source
            .execute_with("change", json!({}), Context::new().with_caller("admin"))
            .await
            .is_ok()
    );
    assert!(
        source
            .execute("change", json!({"n": 9}))
            .await
            .unwrap_err()
            .to_string()
            .ends_with("9 is too much")
    );
    let panicked = source.execute("change", json!({})).await.unwrap();
    assert!(panicked.is_error() && panicked.output().contains("panicked"));
}

#[tokio::test]
async fn an_async_policy_decides_and_is_dropped_when_the_call_is_cancelled() {
    let token = CancellationToken::new();
    let cancel = token.clone();
    let policy = Approval::new_async(move |_, args, _| {
        let cancel = cancel.clone();
        async move {
            tokio::task::yield_now().await;
            match args["answer"].as_str() {
                Some("yes") => Decision::Allow,
                Some(reason) => Decision::Deny(reason.to_owned()),
                None => (cancel.cancel(), std::future::pending().await).1,
            }
        }
    });
    let source = crate::guarded(
        Guards::new().approval(policy),
        FnTool::new("t", "", |_: Value| "ran"),
    );
    let cx = Context::new().with_cancellation(token);
    let call = |answer: Value| source.execute_with("t", json!({"answer": answer}), cx.clone());

    assert_eq!(call("yes".into()).await.unwrap().output(), "ran");
    assert!(
        call("not today".into())
            .await
            .unwrap_err()
            .to_string()
            .ends_with("denied: not today")
    );
    assert_eq!(
        call(Value::Null).await.unwrap_err().kind(),
        ErrorKind::Cancelled
    );
}
