use std::sync::Arc;
use std::time::Duration;

use tokio::time::{advance, timeout};
use toolnexus_core::{Arguments, Context, Error, ErrorKind, FnTool, Guards, Tool};

use crate::{Access, File};

/// A tool under the guard. With any argument, it never ends.
fn guarded(access: &Access, name: &str) -> Arc<dyn Tool> {
    let tool = FnTool::new(name, "", |args: Arguments, _: Context| async move {
        if !args.is_empty() {
            std::future::pending::<()>().await;
        }
        Ok("done")
    });
    let access = access.clone();
    Guards::new()
        .around(move |call| access.guard(call))
        .wrap(Arc::new(tool))
}

async fn refusal(tool: &Arc<dyn Tool>, cx: &Context) -> Option<Error> {
    tool.call(Arguments::new(), cx).await.err()
}

async fn passed(tool: &Arc<dyn Tool>, cx: &Context, calls: usize) -> usize {
    let mut passed = 0;
    for _ in 0..calls {
        passed += usize::from(refusal(tool, cx).await.is_none());
    }
    passed
}

#[tokio::test(start_paused = true)]
async fn no_minute_has_more_calls_than_the_limit_and_a_refusal_says_when_there_is_room() {
    let file = File::new("version = 1\n[roles.r]\ntools = ['*']\ncalls_per_minute = 3");
    let access = file.open().await;
    let (tool, ada) = (guarded(&access, "t"), access.context("ada", ["r"]));
    assert_eq!(passed(&tool, &ada, 1).await, 1);
    advance(Duration::from_secs(45)).await;
    assert_eq!(passed(&tool, &ada, 10).await, 2);

    let refused = refusal(&tool, &ada).await.unwrap();
    assert_eq!(refused.kind(), ErrorKind::RateLimited);
    assert!(
        refused
            .to_string()
            .ends_with("3 calls a minute. Try again in 15 s."),
        "{refused}"
    );
    assert_eq!(passed(&tool, &access.context("bob", ["r"]), 10).await, 3);
    advance(Duration::from_secs(15)).await;
    assert_eq!(passed(&tool, &ada, 10).await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_in_flight_until_it_ends_or_is_dropped() {
    let file = File::new("version = 1\n[roles.r]\ntools = ['*']\ncalls_in_flight = 1");
    let access = file.open().await;
    let (tool, ada) = (guarded(&access, "t"), access.context("ada", ["r"]));
    assert_eq!(passed(&tool, &ada, 5).await, 5);

    let mut endless = tool.call(Arguments::from_iter([("hang".into(), 1.into())]), &ada);
    assert!(
        timeout(Duration::from_secs(20), &mut endless)
            .await
            .is_err()
    );
    let refused = refusal(&tool, &ada).await.unwrap().to_string();
    assert!(refused.contains("1 call in flight. Try again"), "{refused}");
    drop(endless);
    assert_eq!(passed(&tool, &ada, 1).await, 1);
}

#[tokio::test]
async fn a_call_counts_under_the_most_generous_role_that_allows_its_tool() {
    let file = File::new(
        "version = 1
        roles.few = { tools = ['a', 'b'], calls_per_minute = 2 }
        roles.free = { tools = ['b'] }
        roles.watch = { tools = ['a', 'c'], calls_per_minute = 0 }",
    );
    let access = file.open().await;
    let ada = access.context("ada", ["few", "free", "watch"]);
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| guarded(&access, name));
    assert_eq!(
        (passed(&b, &ada, 9).await, passed(&a, &ada, 9).await),
        (9, 2)
    );
    assert!(access.allows(&ada, c.spec()));
    for tool in [c, d] {
        assert_eq!(
            refusal(&tool, &ada).await.unwrap().kind(),
            ErrorKind::Denied
        );
    }
}

#[tokio::test]
async fn a_running_call_ends_when_its_role_is_revoked_and_not_at_another_change() {
    let file = File::new("version = 1\n[roles.r]\ntools = ['t', 'other']");
    let access = file.open().await;
    let (tool, ada) = (guarded(&access, "t"), access.context("ada", ["r"]));
    let mut endless = tool.call(Arguments::from_iter([("hang".into(), 1.into())]), &ada);
    assert!(timeout(Duration::ZERO, &mut endless).await.is_err());
    file.change(&access, "'other'", "").await;
    assert!(timeout(Duration::ZERO, &mut endless).await.is_err());
    file.change(&access, "'t',", "").await;
    assert_eq!(endless.await.unwrap_err().kind(), ErrorKind::Denied);
}

#[tokio::test]
async fn a_change_of_the_file_keeps_the_count() {
    let file = File::new("version = 1\n[roles.r]\ntools = ['*']\ncalls_per_minute = 3");
    let access = file.open().await;
    let (tool, ada) = (guarded(&access, "t"), access.context("ada", ["r"]));
    assert_eq!(passed(&tool, &ada, 9).await, 3);
    file.change(&access, "= 3", "= 2").await;
    assert_eq!(passed(&tool, &ada, 9).await, 0);
    file.change(&access, "= 2", "= 5").await;
    assert_eq!(passed(&tool, &ada, 9).await, 2);
}

#[cfg(feature = "redis")]
#[tokio::test]
async fn a_value_over_the_limit_is_refused_before_the_store_is_asked() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", server.local_addr().unwrap());
    let store = toolnexus_access::RedisStore::new(&url, &"k".repeat(32)).unwrap();
    let refusal = store.set("big", &vec![0; (1 << 20) + 1], None).await;
    let refusal = refusal.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::LimitExceeded);
    assert_eq!(refusal.to_string(), "a value for the store is over 1 MiB");
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}
