use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use toolnexus_core::*;

use crate::{guarded, source};

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test]
async fn hooks_nest_in_order_and_run_before_validation() {
    let wrap = |name: &'static str| {
        move |mut call: Call| async move {
            call.arguments_mut().entry("by").or_insert(name.into());
            let inner = call.proceed().await?.output();
            Ok(ToolResult::text(format!("{name}({inner})")))
        }
    };
    let tool = FnTool::new("t", "", |args: Value| args["by"].clone())
        .with_input_schema(json!({"required": ["by"]}));
    let source = guarded(Guards::new().around(wrap("a")).around(wrap("b")), tool);
    assert_eq!(source.execute("t", ()).await.unwrap().output(), "a(b(a))");
}

#[tokio::test]
async fn a_hook_can_refuse_or_repeat_a_call() {
    let runs = Arc::new(Mutex::new(0));
    let counter = Arc::clone(&runs);
    let tool = FnTool::new("t", "", move |_: Value| *counter.lock().unwrap() += 1);
    let guards = Guards::new().around(|call| async move {
        if call.context().caller().is_none() {
            return Err(Error::new(ErrorKind::Denied, "who are you?"));
        }
        call.clone().proceed().await?;
        call.proceed().await
    });
    let source = guarded(guards, tool);

    assert_eq!(
        source.execute("t", ()).await.unwrap_err().kind(),
        ErrorKind::Denied
    );
    assert_eq!(*runs.lock().unwrap(), 0);
    source
        .execute_with("t", (), Context::new().with_caller("ada"))
        .await
        .unwrap();
    assert_eq!(*runs.lock().unwrap(), 2);
}

#[tokio::test]
async fn a_panic_in_a_tool_or_a_hook_is_a_failed_result() {
    fn boom() {
        panic!("boom {}", 7)
    }
    let hook = Guards::new().around(|call| async move {
        boom();
        call.proceed().await
    });
    for source in [
        source(FnTool::new("t", "", |_: Value| boom())),
        source(FnTool::new("t", "", |_: Value| async { boom() })),
        guarded(hook, FnTool::new("t", "", |_: Value| ())),
    ] {
        let result = source.execute("t", ()).await.unwrap();
        assert_eq!(result, ToolResult::error("`t` panicked: boom 7"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_ignores_its_timeout_is_dropped_after_the_grace() {
    let tool =
        FnTool::new("t", "", |_: Value| std::future::pending::<()>()).with_timeout(5 * SECOND);
    let start = Instant::now();
    let error = source(tool).execute("t", ()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert_eq!(error.to_string(), "`t` timed out after 5s");
    assert_eq!(start.elapsed(), 6 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_tool_can_return_what_it_has_when_its_time_is_up() {
    let tool = FnTool::new("t", "", |_: Value, cx: Context| async move {
        cx.cancelled().await;
        ToolResult::error("half done")
    });
    let source = guarded(Guards::new().timeout(SECOND), tool);
    assert_eq!(source.execute("t", ()).await.unwrap().output(), "half done");
}

fn reports_progress(seconds: u32) -> FnTool {
    let work = move |_: Value, cx: Context| async move {
        for done in 0..seconds {
            sleep(SECOND).await;
            cx.progress(Progress::new(done.into()));
        }
    };
    FnTool::new("t", "", work).with_timeout(2 * SECOND)
}

#[tokio::test(start_paused = true)]
async fn progress_reaches_the_host_and_extends_the_timeout_up_to_the_ceiling() {
    let guards = Guards::new().timeout_ceiling(20 * SECOND);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&seen);
    let cx = Context::new().with_progress(move |p| log.lock().unwrap().push(p.done()));
    let within = guarded(guards.clone(), reports_progress(5));
    assert!(!within.execute_with("t", (), cx).await.unwrap().is_error());
    assert_eq!(*seen.lock().unwrap(), [0.0, 1.0, 2.0, 3.0, 4.0]);

    let beyond = guarded(guards, reports_progress(100));
    let error = beyond.execute("t", ()).await.unwrap_err();
    assert_eq!(error.to_string(), "`t` timed out after 20s");
}

#[tokio::test(start_paused = true)]
async fn progress_extends_the_timeouts_of_outer_guards_too() {
    let inner = Guards::new().wrap(Arc::new(reports_progress(10)));
    let source = ToolList::new("test", [Guards::new().wrap(inner)]);
    assert!(!source.execute("t", ()).await.unwrap().is_error());
}

#[tokio::test(start_paused = true)]
async fn asking_stops_the_timeout_and_the_ceiling_until_the_answer() {
    let tool = FnTool::new("t", "", |_: Value, cx: Context| async move {
        cx.ask(Request::new(RequestKind::Approval, "?")).await?;
        Ok(std::future::pending::<&str>().await)
    });
    let guards = Guards::new()
        .timeout(3 * SECOND)
        .timeout_ceiling(10 * SECOND);
    let guards = guards.wait_for(|request| async move {
        sleep(100 * SECOND).await;
        Answer::accept(request.id())
    });
    let start = Instant::now();
    let error = guarded(guards, tool).execute("t", ()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert_eq!(start.elapsed(), (100 + 3 + 1) * SECOND);
}

#[tokio::test(start_paused = true)]
async fn the_longest_timeout_does_not_overflow() {
    let tool = FnTool::new("t", "", |_: Value| sleep(SECOND)).with_timeout(Duration::MAX);
    assert!(!source(tool).execute("t", ()).await.unwrap().is_error());
}

#[tokio::test(start_paused = true)]
async fn the_caller_can_cancel_and_a_timeout_does_not_cancel_the_caller() {
    let token = CancellationToken::new();
    let cx = Context::new().with_cancellation(token.clone());
    let hang = FnTool::new("t", "", |_: Value| std::future::pending::<()>());
    let source = source(hang);

    let timed_out = source.execute_with("t", (), cx.clone()).await.unwrap_err();
    assert_eq!(timed_out.kind(), ErrorKind::TimedOut);
    assert!(!token.is_cancelled());

    let (cancelled, ()) = tokio::join!(source.execute_with("t", (), cx), async { token.cancel() });
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[tokio::test]
async fn a_call_that_is_cancelled_already_does_not_run() {
    let token = CancellationToken::new();
    token.cancel();
    let cx = Context::new().with_cancellation(token);
    let source = source(FnTool::new("t", "", |_: Value| "ran"));
    let error = source.execute_with("t", (), cx).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cancelled);
}
