use std::path::PathBuf;
use std::time::Duration;

use fixture_servers::{FaultServer, wait_until_gone};
use serde_json::json;
use toolnexus_core::{ErrorKind, Status, ToolSource, ToolSourceExt};
use toolnexus_mcp::{McpOptions, McpSource};

use crate::{call, names, source_with, tools};

fn options(server: &FaultServer) -> McpOptions {
    McpOptions::new().lazy(server.folder().join("cache"))
}

async fn lazy(server: &FaultServer) -> McpSource {
    source_with(server.entry(), options(server)).await
}

fn files(server: &FaultServer) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(server.folder().join("cache"))
        .into_iter()
        .flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[tokio::test]
async fn with_a_cached_list_a_server_starts_on_its_first_call() {
    let server = FaultServer::new(json!({"instructions": "Be brief."}));
    let first = names(&lazy(&server).await).await;

    let source = lazy(&server).await;
    assert_eq!(names(&source).await, first);
    assert!(source.instructions().unwrap().ends_with("Be brief."));
    assert_eq!(
        (source.report().status(), server.pids().len()),
        (&Status::Ready, 1)
    );
    assert_eq!(
        call(&source, "s_self", json!({})).await["pid"],
        server.pids()[1]
    );
}

#[tokio::test]
async fn an_idle_server_stops_but_not_during_a_call_and_comes_back() {
    let server = FaultServer::new(json!({}));
    let source = source_with(
        server.entry(),
        options(&server).idle_timeout(Duration::from_millis(300)),
    )
    .await;
    assert_eq!(
        call(&source, "s_progress", json!({"steps": 1, "pause": 900})).await,
        "finished"
    );

    wait_until_gone(*server.pids().last().unwrap()).await;
    assert_eq!(source.report().status(), &Status::Ready);
    assert_eq!(
        call(&source, "s_self", json!({})).await["pid"],
        *server.pids().last().unwrap()
    );
}

#[tokio::test]
async fn a_broken_or_old_cache_is_replaced() {
    let server = FaultServer::new(json!({"tools": tools(&["a"])}));
    names(&lazy(&server).await).await;
    std::fs::write(&files(&server)[0], "{\"tools\": [").unwrap();
    assert_eq!(names(&lazy(&server).await).await, ["s_a"]);

    let file = std::fs::File::options()
        .append(true)
        .open(&files(&server)[0])
        .unwrap();
    file.set_modified(std::time::SystemTime::now() - Duration::from_secs(25 * 3600))
        .unwrap();
    names(&lazy(&server).await).await;
    names(&lazy(&server).await).await;
    assert_eq!(server.pids().len(), 3);
}

#[tokio::test]
async fn a_stale_cache_heals_on_a_call_to_a_tool_that_is_gone_or_is_new() {
    let server = FaultServer::new(json!({"tools": tools(&["new"])}));
    names(&lazy(&server).await).await;
    let file = &files(&server)[0];
    let stale = std::fs::read_to_string(file).unwrap().replace("new", "old");
    for (tool, error) in [("s_old", Some(ErrorKind::UnknownTool)), ("s_new", None)] {
        std::fs::write(file, &stale).unwrap();
        let source = lazy(&server).await;
        assert_eq!(names(&source).await, ["s_old"]);
        assert_eq!(
            source
                .execute(tool, json!({}))
                .await
                .err()
                .map(|error| error.kind()),
            error
        );
        assert_eq!(names(&lazy(&server).await).await, ["s_new"]);
    }
}

#[tokio::test]
async fn the_cache_is_keyed_by_the_entry_and_holds_no_secret() {
    let server = FaultServer::new(
        json!({"tools": [{"name": "a", "description": "Reads postgres://hun\"ter2@db"}]}),
    );
    for (token, cached) in [
        ("hun\"ter2", 1),
        ("first-token", 2),
        ("second-token", 3),
        ("first-token", 3),
        ("hun\"ter2", 3),
    ] {
        let entry = server.entry_with(json!({"env": {"DB": "${TOKEN}"}}));
        names(&source_with(entry, options(&server).variable("TOKEN", token)).await).await;
        assert_eq!(files(&server).len(), cached);
    }
    assert_eq!(server.pids().len(), 3);
    let count = |word: &str| {
        let holds = |file: &&_| std::fs::read_to_string(file).unwrap().contains(word);
        files(&server).iter().filter(holds).count()
    };
    assert_eq!(count("-token"), 0);
    // The password is a secret only for the entry that was given it.
    assert_eq!(count("ter2"), 2);
}

/// Users have these files on their disks, so every later release must read them.
#[tokio::test]
async fn a_list_with_prompts_and_resources_and_the_record_that_leads_to_it_open_whole() {
    let server = FaultServer::new(json!({}));
    let cache = server.folder().join("cache");
    let warm = || source_with(server.entry(), McpOptions::new().warm_start(&cache));
    let first = warm().await;
    names(&first).await;
    first.close().await.unwrap();
    let mut written = files(&server);
    written.sort();
    let [record, list] = &written[..] else {
        panic!("{written:?}");
    };
    let hash = std::fs::read_to_string(record).unwrap();
    assert_eq!(*list, cache.join(format!("tools-v1-{hash}.json")));

    // The list is that of an earlier version of the program, and so has another hash.
    let stored = include_str!("../../../../fixtures/cached-list-v1.json");
    std::fs::remove_file(list).unwrap();
    std::fs::write(cache.join("tools-v1-0123abcd.json"), stored).unwrap();
    std::fs::write(record, "0123abcd").unwrap();
    server.change(json!({"startDelay": 600_000}));

    let source = warm().await;
    assert_eq!(names(&source).await, ["s_a"]);
    assert!(source.instructions().unwrap().ends_with("Hi."));
    let library = source.library().unwrap();
    assert_eq!(library.prompts().await.unwrap()[0].name(), "s_p");
    assert_eq!(library.resources().await.unwrap()[0].uri(), "a://r");
    let templates = library.resource_templates().await.unwrap();
    assert_eq!(templates[0].uri_template(), "a://{t}");
}
