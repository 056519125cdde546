//! Each inner call is an ordinary one.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Barrier, mpsc};
use toolnexus_code::CodeConfig;
use toolnexus_core::{
    Answer, Approval, CancellationToken, Context, FnTool, Guards, Progress, Step, ToolResult,
    ToolSourceExt,
};

use crate::{echo_and_fail, fails, output, plain, read_only, source};

type Log = Arc<Mutex<Vec<String>>>;

/// Notes its start and its end, and lets others run between the two.
fn noting(name: &'static str, log: &Log) -> FnTool {
    let log = Arc::clone(log);
    FnTool::new(name, "", move |args: Value| {
        let log = Arc::clone(&log);
        async move {
            log.lock().push(format!("+{}", args["n"]));
            for _ in 0..10 {
                tokio::task::yield_now().await;
            }
            log.lock().push(format!("-{}", args["n"]));
            ToolResult::text("").with_error(args["fails"] == true)
        }
    })
}

#[tokio::test]
async fn calls_that_change_something_run_alone_and_in_order() {
    let log = Log::default();
    let tools = plain([noting("write", &log), read_only(noting("read", &log))]);
    output(&tools, "await Promise.all(['write', 'write', 'read', 'read', 'write', 'read'].map((it, n) => tools[it]({n})))").await;
    assert_eq!(log.lock().join(""), "+0-0+1-1+2+3-2-3+4-4+5-5");
}

#[tokio::test]
async fn a_change_does_not_begin_once_the_script_has_failed() {
    let log = Log::default();
    let code = "await Promise.all([0, 1, 2].map(n => tools.write({n, fails: n == 1})))";
    let said = fails(&plain([noting("write", &log)]), code, &[]).await;
    assert_eq!(log.lock().join(""), "+0-0+1-1");
    assert!(!said.contains(r#""n":2"#), "{said}");
}

#[tokio::test]
async fn eight_read_only_calls_run_together() {
    let (barrier, log) = (Arc::new(Barrier::new(8)), Log::default());
    let meet = FnTool::new("meet", "", move |_: Value| {
        let barrier = Arc::clone(&barrier);
        async move { barrier.wait().await.is_leader() }
    });
    let tools = plain([read_only(meet), read_only(noting("read", &log))]);
    output(
        &tools,
        "await Promise.all(Array.from({length: 16}, () => tools.meet()))",
    )
    .await;
    output(
        &tools,
        "await Promise.all(Array.from({length: 9}, (_, n) => tools.read({n})))",
    )
    .await;
    assert!(log.lock()[8].starts_with('-'));
}

#[tokio::test]
async fn hooks_and_validation_see_each_inner_call_once_and_not_the_script() {
    let log = Log::default();
    let seen = Arc::clone(&log);
    let guards = Guards::new().around(move |call| {
        let (cx, name) = (call.context(), call.spec().name());
        seen.lock()
            .push(format!("{name} {:?} {:?}", cx.caller(), cx.outer_tool()));
        call.proceed()
    });
    let schema = json!({"properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let [echo, _] = echo_and_fail();
    let tools = source(CodeConfig::new(), &guards, [echo.with_input_schema(schema)]);
    let code = json!({"code": "await tools.echo({n: 1}); await tools.echo({})"});
    let result = tools
        .execute_with("run_code", code, Context::new().with_caller("ada"))
        .await;
    assert!(
        result
            .unwrap()
            .output()
            .contains("invalid arguments for `echo`")
    );
    assert_eq!(*log.lock(), [r#"echo Some("ada") Some("run_code")"#; 2]);
}

#[tokio::test]
async fn an_approval_pauses_the_script_and_its_clock() {
    let limit = Duration::from_millis(500);
    let guards = Guards::new()
        .approval(Approval::ask_unless_read_only())
        .timeout(limit);
    let tools = source(
        CodeConfig::new().max_compute_time(limit),
        &guards,
        echo_and_fail(),
    );
    let code = "const a = await tools.echo({n: 1}); return [a, await tools.echo({n: 2}).catch(e => e.message)]";
    let mut handler = tools.handler("run_code").await.unwrap();
    assert!(
        !handler.spec().unwrap().hints().is_read_only()
            && handler.spec().unwrap().hints().is_destructive()
    );

    let Step::Ask(first) = handler.start(json!({"code": code})).await.unwrap() else {
        panic!()
    };
    assert_eq!(first.data().unwrap()["arguments"], json!({"n": 1}));
    assert!(!handler.is_resumable());
    tokio::time::sleep(2 * limit).await;
    let Step::Ask(second) = handler.answer(Answer::accept(first.id())).await.unwrap() else {
        panic!()
    };
    let Step::Done(result) = handler.answer(Answer::decline(second.id())).await.unwrap() else {
        panic!()
    };
    assert_eq!(
        result.output(),
        r#"[{"n":1},"the call to `echo` was denied: the user declined it"]"#
    );
}

#[tokio::test]
async fn the_progress_of_inner_calls_arrives_as_one_rising_count() {
    let work = FnTool::new("work", "", async |_: Value, cx: Context| {
        cx.progress(Progress::new(5.0).with_total(9.0));
        cx.progress(Progress::new(9.0).with_message("Nearly."));
    });
    let log = Log::default();
    let seen = Arc::clone(&log);
    let cx = Context::new().with_progress(move |it| {
        seen.lock()
            .push(format!("{} {}", it.done(), it.message().unwrap()))
    });
    let code = json!({"code": "await tools.work(); await tools.work()"});
    plain([work])
        .execute_with("run_code", code, cx)
        .await
        .unwrap();
    assert_eq!(
        *log.lock(),
        ["1 5 of 9", "2 Nearly.", "3 5 of 9", "4 Nearly."]
    );
}

#[tokio::test]
async fn cancelling_stops_the_inner_call_and_says_what_had_run() {
    let (started, mut contexts) = mpsc::unbounded_channel();
    let hang = FnTool::new("hang", "", move |_: Value, cx: Context| {
        started.send(cx).unwrap();
        std::future::pending::<()>()
    });
    let (tools, stop) = (
        plain(echo_and_fail().into_iter().chain([hang])),
        CancellationToken::new(),
    );
    let code = json!({"code": "await tools.echo(); await tools.hang().catch(() => {}); await tools.fail()"});
    let call = tools.execute_with(
        "run_code",
        code,
        Context::new().with_cancellation(stop.clone()),
    );
    let (result, inner) = tokio::join!(call, async {
        contexts.recv().await.inspect(|_| stop.cancel())
    });
    assert!(inner.unwrap().is_cancelled());
    assert!(
        result
            .unwrap()
            .output()
            .ends_with("- echo {}: done\n- hang {}: interrupted, and may have had its effect")
    );
}
