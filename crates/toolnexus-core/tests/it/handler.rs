use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use toolnexus_core::*;

use crate::{guarded, source};

fn asks_twice() -> FnTool {
    FnTool::new("t", "", |_: Value, cx: Context| async move {
        let first = cx.ask(Request::new(RequestKind::Input, "first")).await?;
        let second = cx.ask(Request::new(RequestKind::Input, "second")).await?;
        Ok(json!([first.data(), second.data()]))
    })
}

fn echo(request: &Request) -> Answer {
    Answer::accept(request.id()).with_data(request.prompt().into())
}

fn asked(step: Result<Step, Error>) -> Request {
    match step.unwrap() {
        Step::Ask(request) => request,
        Step::Done(result) => panic!("ended early with {result:?}"),
    }
}

fn invalid(step: Result<Step, Error>) -> String {
    let error = step.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidStep);
    error.to_string()
}

#[tokio::test]
async fn each_step_answers_the_request_of_the_one_before() {
    let source: Arc<dyn ToolSource> = Arc::new(source(asks_twice()));
    let mut handler = source.handler("t").await.unwrap();
    let first = asked(handler.start(()).await);
    let second = asked(handler.answer(echo(&first)).await);
    let end = handler.answer(echo(&second)).await.unwrap();
    assert_eq!(end, Step::Done(ToolResult::text(r#"["first","second"]"#)));
}

#[tokio::test]
async fn a_wrong_answer_id_is_an_error_and_the_request_stays_open() {
    let mut handler = source(asks_twice()).handler("t").await.unwrap();
    let first = asked(handler.start(()).await);
    assert!(invalid(handler.answer(Answer::accept("other")).await).contains(first.id()));
    assert_eq!(handler.request(), Some(&first));
    assert_eq!(asked(handler.answer(echo(&first)).await).prompt(), "second");
}

#[tokio::test]
async fn a_step_out_of_turn_is_an_error() {
    let mut handler = source(asks_twice()).handler("t").await.unwrap();
    assert!(invalid(handler.answer(Answer::accept("x")).await).contains("not started"));
    let first = asked(handler.start(()).await);
    assert!(invalid(handler.start(()).await).contains("started already"));
    let second = asked(handler.answer(echo(&first)).await);
    handler.answer(echo(&second)).await.unwrap();
    assert!(invalid(handler.answer(echo(&second)).await).contains("ended"));
    assert!(invalid(handler.start(()).await).contains("ended"));
}

#[tokio::test]
async fn dropping_the_handler_cancels_the_call() {
    let seen = Arc::new(Mutex::new(None));
    let slot = Arc::clone(&seen);
    let tool = FnTool::new("t", "", move |_: Value, cx: Context| {
        *slot.lock().unwrap() = Some(cx.clone());
        async move {
            Ok(cx
                .ask(Request::new(RequestKind::Input, "?"))
                .await?
                .is_accepted())
        }
    });
    let mut handler = source(tool).handler("t").await.unwrap();
    asked(handler.start(()).await);
    let cx = seen.lock().unwrap().take().unwrap();
    assert!(!cx.is_cancelled());
    drop(handler);
    assert!(cx.is_cancelled());
}

#[tokio::test]
async fn questions_asked_together_come_one_step_at_a_time() {
    let tool = FnTool::new("t", "", |_: Value, cx: Context| async move {
        let ask = |prompt| cx.ask(Request::new(RequestKind::Input, prompt));
        let (a, b) = tokio::try_join!(ask("a"), ask("b"))?;
        Ok(json!([a.data(), b.data()]))
    });
    let mut handler = source(tool).handler("t").await.unwrap();
    let one = asked(handler.start(()).await);
    let other = asked(handler.answer(echo(&one)).await);
    let end = handler.answer(echo(&other)).await.unwrap();
    assert_eq!(end, Step::Done(ToolResult::text(r#"["a","b"]"#)));
}

#[tokio::test]
async fn execute_is_driven_by_the_contexts_wait_for_or_else_the_guards() {
    let guards = Guards::new().wait_for(|request| async move { echo(&request) });
    let source = guarded(guards, asks_twice());
    assert_eq!(
        source.execute("t", ()).await.unwrap().output(),
        r#"["first","second"]"#
    );

    let cx = Context::new().with_wait_for(|request| async move { Answer::decline(request.id()) });
    assert_eq!(
        source.execute_with("t", (), cx).await.unwrap().output(),
        "[null,null]"
    );

    let tool = source.resolve("t").await.unwrap();
    let direct = tool.call(Arguments::new(), &Context::new()).await.unwrap();
    assert_eq!(direct.output(), r#"["first","second"]"#);
}

#[tokio::test]
async fn execute_refuses_an_answer_to_another_request() {
    let cx = Context::new().with_wait_for(|_| async { Answer::accept("other") });
    let error = source(asks_twice())
        .execute_with("t", (), cx)
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidStep);
}

#[tokio::test]
async fn with_nobody_to_answer_asking_fails_at_once() {
    let error = source(asks_twice()).execute("t", ()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CannotAsk);
}

#[tokio::test(start_paused = true)]
async fn a_call_ends_when_its_request_expires_though_the_person_never_answers() {
    let tool = FnTool::new("t", "", |_: Value, cx: Context| async move {
        let soon = SystemTime::now() + Duration::from_secs(60);
        Ok(cx
            .ask(Request::new(RequestKind::Input, "?").with_expiry(soon))
            .await?
            .is_accepted())
    });
    let cx = Context::new().with_wait_for(|_| std::future::pending());
    let error = source(tool).execute_with("t", (), cx).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
}

#[tokio::test]
async fn a_call_can_be_cancelled_while_the_person_thinks() {
    let token = CancellationToken::new();
    let cx = Context::new()
        .with_cancellation(token.clone())
        .with_wait_for(move |_| {
            token.cancel();
            std::future::pending()
        });
    let error = source(asks_twice())
        .execute_with("t", (), cx)
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
}
