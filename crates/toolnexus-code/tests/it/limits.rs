//! A script that passes a limit gets a failed result that names it, and the next one runs.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use toolnexus_code::CodeConfig;
use toolnexus_core::{FnTool, Guards, ToolList, ToolSourceExt};

use crate::{echo_and_fail, fails, output, plain, run, source};

fn with(config: CodeConfig) -> ToolList {
    source(config, &Guards::new(), echo_and_fail())
}

#[tokio::test]
async fn endless_computing_is_interrupted_whatever_it_catches() {
    // With room for one script, the next runs only if the thread has ended.
    let tools = with(
        CodeConfig::new()
            .max_compute_time(Duration::from_millis(200))
            .max_scripts(1),
    );
    for code in [
        "while (true) {}",
        "while (true) try { while (true) {} } catch {} finally { continue }",
        "while (true) await null",
        "const again = () => Promise.resolve().then(again); again(); return 1",
        "await tools.echo(); /^(a+)+$/.test('a'.repeat(60) + 'b')",
        "return {toJSON() { for (;;); }}",
        "for (;;) { const end = Date.now() + 30; while (Date.now() < end); await tools.echo() }",
    ] {
        fails(&tools, code, &["limit of 200ms of computing time"]).await;
    }
    fails(
        &tools,
        "console.log('So far.');\nfor (;;) {}",
        &["So far.\nThe script failed at or after line 1"],
    )
    .await;
    assert_eq!(output(&tools, "return 1").await, "1");
}

#[tokio::test]
async fn a_thread_that_cannot_be_stopped_is_given_up_and_still_counts() {
    let tools = with(
        CodeConfig::new()
            .max_compute_time(Duration::from_millis(50))
            .max_scripts(1),
    );
    fails(
        &tools,
        "for (;;) new Promise(() => { for (;;); })",
        &["computing time"],
    )
    .await;
    fails(&tools, "return 1", &["limit of 1 scripts at once"]).await;
}

#[tokio::test]
async fn memory_has_a_limit() {
    let large = FnTool::new("large", "", |_: Value| "x".repeat(9 << 20));
    let config = CodeConfig::new()
        .max_memory(8 << 20)
        .max_compute_time(Duration::from_secs(60));
    let tools = source(
        config,
        &Guards::new(),
        echo_and_fail().into_iter().chain([large]),
    );
    for code in [
        "'x'.repeat(100e6)",
        "'x'.repeat(2 ** 31)",
        "let s = 'x'; for (;;) s += s",
        "const all = []; for (;;) all.push({n: all.length})",
        "new ArrayBuffer(1e9)",
        "await tools.large()",
        "const text = 'x'.repeat(1e6); for (;;) tools.echo({text})",
        "const [text, all] = ['x'.repeat(1e6), []]; for (;;) { all.push(tools.echo({text}), tools.echo({text})); await all.shift() }",
    ] {
        fails(&tools, code, &["limit of 8 MiB of memory"]).await;
    }
}

#[tokio::test]
async fn deep_recursion_is_an_error() {
    let nested = "let it = []; for (let n = 0; n < 100000; n++) it = [it];";
    for code in [
        "const f = () => f() + 1; f()".to_owned(),
        "const f = async () => await f(); await f()".to_owned(),
        format!("{nested} return it"),
        format!("{nested} it.toString()"),
        "JSON.parse('['.repeat(1e6))".to_owned(),
        "(".repeat(200_000),
        "new RegExp('('.repeat(200000))".to_owned(),
        "let it = {}; for (let n = 0; n < 200; n++) it = {it}; await tools.echo(it)".to_owned(),
    ] {
        fails(&plain(echo_and_fail()), &code, &["The script failed"]).await;
    }
    assert_eq!(
        output(
            &plain([]),
            "const f = n => n && 1 + f(n - 1); return f(500)"
        )
        .await,
        "500"
    );
}

#[tokio::test]
async fn calls_have_a_limit_and_none_of_too_many_begins() {
    let tools = plain(echo_and_fail());
    output(&tools, "for (let n = 0; n < 1000; n++) await tools.echo()").await;
    fails(
        &tools,
        "for (;;) try { await tools.echo() } catch {}",
        &["limit of 1000 calls", "998 more"],
    )
    .await;
    fails(
        &tools,
        "await Promise.all(Array(1001).fill().map(() => tools.echo()))",
        &["1000 calls", "No call has run."],
    )
    .await;
}

#[tokio::test]
async fn output_images_and_code_have_a_limit() {
    let tools = plain([]);
    assert_eq!(
        output(&tools, "console.log('a'); return 'é'.repeat(32767)")
            .await
            .len(),
        64 << 10
    );
    for code in [
        "console.log('ab'); return 'é'.repeat(32767)",
        "for (;;) try { console.log() } catch {}",
        "return 'x'.repeat(2e7)",
    ] {
        assert!(
            fails(&tools, code, &["limit of 64 KiB of output"])
                .await
                .len()
                < 5000
        );
    }
    let images = "const data = 'A'.repeat(1e6); for (;;) console.log({type: 'image', mimeType: 'image/png', data})";
    let tools = with(CodeConfig::new().max_compute_time(Duration::from_secs(60)));
    fails(&tools, images, &["limit of 32 MiB of images"]).await;
    fails(&tools, &" ".repeat((1 << 20) + 1), &["limit of 1 MiB"]).await;
}

#[tokio::test]
async fn a_promise_that_never_settles_ends_the_script_at_once() {
    let tools = with(CodeConfig::new().max_compute_time(Duration::MAX));
    fails(
        &tools,
        "await tools.echo(); await new Promise(() => {})",
        &["can never settle", "- echo {}: done"],
    )
    .await;
    fails(
        &tools,
        "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)",
        &["cannot block"],
    )
    .await;
}

#[tokio::test]
async fn scripts_at_once_have_a_limit_and_one_that_is_dropped_makes_room() {
    let (started, mut starts) = mpsc::unbounded_channel();
    let hang = FnTool::new("hang", "", move |_: Value| {
        started.send(()).unwrap();
        std::future::pending::<()>()
    });
    let tools = source(CodeConfig::new().max_scripts(1), &Guards::new(), [hang]);
    tokio::select! {
        result = tools.execute("run_code", json!({"code": "await tools.hang()"})) => panic!("{result:?}"),
        _ = async { starts.recv().await; fails(&tools, "return 1", &["scripts at once"]).await } => {}
    }
    let room = async {
        while run(&tools, "return 1").await.is_error() {
            tokio::task::yield_now().await
        }
    };
    tokio::time::timeout(Duration::from_secs(30), room)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_program_that_is_no_engine_is_named() {
    fails(
        &with(CodeConfig::new().process("no-such-program")),
        "return 1",
        &["no-such-program did not start"],
    )
    .await;
    let other = CodeConfig::new().process(std::env::current_exe().unwrap());
    fails(&with(other), "return 1", &["lacks `serve_engine`"]).await;
}
