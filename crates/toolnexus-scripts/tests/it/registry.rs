use std::io::{Read, Seek};
use std::sync::Arc;

use serde_json::json;
use toolnexus_core::{ErrorKind, NoticeKind, Status, ToolSource, ToolSourceExt};
use toolnexus_scripts::{Language, ScriptRegistry, ScriptsConfig};
use tracing::instrument::WithSubscriber;

use crate::{folder, names, r_tools, registry};

#[tokio::test]
async fn a_folder_without_tools_says_how_a_file_must_be_named() {
    let folder = folder(&[("stats.R", r_tools(&["mean"]))]);
    let config = ScriptsConfig::new().dir(folder.path());
    for (config, advice) in [
        (config.clone(), "must be like `tool_weather.py`"),
        (config.pattern("^own"), "must match `^own`"),
    ] {
        let registry = ScriptRegistry::new(config);
        assert!(names(&registry).await.is_empty());
        let report = registry.report();
        assert!(report.notices()[0].message().contains(advice), "{report:?}");
    }
}

#[tokio::test]
async fn the_pattern_and_recursion_choose_the_files() {
    let files = [
        "tool-b.R",
        "TOOL_a.r",
        "other.R",
        "sub/tool-c.R",
        "._tool-d.R",
        ".git/tool-e.R",
        "renv/tool-f.R",
        "tool-g.R.bak",
    ];
    let folder = folder(&Vec::from_iter(files.into_iter().zip(
        ["b", "a", "other", "c", "d", "e", "f", "g"].map(|name| r_tools(&[name])),
    )));
    let config = ScriptsConfig::new().dir(folder.path());
    assert_eq!(
        names(&ScriptRegistry::new(config.clone())).await,
        ["a", "b"]
    );
    assert_eq!(
        names(&ScriptRegistry::new(config.clone().recursive(true))).await,
        ["a", "c", "b"]
    );
    assert_eq!(
        names(&ScriptRegistry::new(config.clone().pattern("^other"))).await,
        ["other"]
    );

    let broken = ScriptRegistry::new(config.pattern("("));
    assert_eq!(
        broken.tools().await.unwrap_err().kind(),
        ErrorKind::InvalidConfig
    );
    assert!(
        broken
            .report()
            .status()
            .cause()
            .unwrap()
            .contains("unclosed group")
    );
}

#[tokio::test]
async fn with_no_folder_it_looks_in_inst_and_a_missing_one_warns() {
    let registry = ScriptRegistry::default();
    assert_eq!(names(&registry).await, [""; 0]);
    let report = registry.report();
    assert_eq!(
        (report.status(), report.notices()[0].kind()),
        (&Status::Ready, NoticeKind::Warning)
    );
    assert!(
        report.notices()[0]
            .to_string()
            .starts_with("inst: cannot read the folder")
    );
}

#[tokio::test]
async fn a_conflict_names_both_places_and_keeps_what_would_run() {
    let folder = folder(&[
        ("one/tool-a.R", r_tools(&["twice", "twice"])),
        ("two/tool-b.R", r_tools(&["other", "twice"])),
    ]);
    let [one, two] = ["one", "two"].map(|name| folder.path().canonicalize().unwrap().join(name));
    let registry = ScriptRegistry::new(ScriptsConfig::new().dir(&one).dir(&two).dir(&one));
    assert_eq!(names(&registry).await, ["twice", "other"]);

    let (winner, other) = (one.join("tool-a.R"), two.join("tool-b.R"));
    let message = format!("`twice` is left out for the one at {}:6", winner.display());
    assert_eq!(
        Vec::from_iter(registry.report().notices().iter().map(ToString::to_string)),
        [
            format!("{}:3: {message}", winner.display()),
            format!("{}:6: {message}", other.display())
        ]
    );
    assert_eq!(
        json!(registry.summary().await[0]),
        json!({"name": "twice", "description": "Does twice.", "parameters": ["x", "y"], "folder": one, "file": winner, "line": 6})
    );
}

#[tokio::test]
async fn a_scan_is_kept_until_a_refresh_or_a_new_configuration() {
    let (first, second) = (
        folder(&[("tool-a.R", r_tools(&["a"]))]),
        folder(&[("tool-c.R", r_tools(&["c"]))]),
    );
    let registry = registry(first.path());
    let mut changes = registry.changes().unwrap();
    assert!(registry.has("a").await);

    std::fs::write(first.path().join("tool-b.R"), r_tools(&["b"])).unwrap();
    assert!(!registry.has("b").await);
    registry.refresh();
    assert!(changes.changed().await);
    assert_eq!(registry.get("b").await.unwrap().summary().line(), 3);

    registry.configure(ScriptsConfig::new().dir(second.path()));
    assert_eq!(names(&registry).await, ["c"]);
}

#[tokio::test]
async fn filters_apply_at_once_outlast_scans_and_belong_to_one_clone() {
    let folder = folder(&[("tool-a.R", r_tools(&["get_a", "get_b", "put"]))]);
    let registry = registry(folder.path());
    registry.include(["get_*"]).unwrap();
    let clone = registry.clone();
    registry.exclude(["get_b"]).unwrap();
    assert_eq!(
        registry.exclude(["get_*"]).unwrap_err().to_string(),
        "`get_*` is both included and excluded"
    );
    assert!(registry.include(["get_b"]).is_err());

    registry.refresh();
    registry.configure(ScriptsConfig::new().dir(folder.path()).recursive(true));
    assert_eq!(names(&registry).await, ["get_a"]);
    assert_eq!(
        registry
            .execute("put", json!({"x": 1}))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::UnknownTool
    );
    assert_eq!(names(&clone).await, ["get_a", "get_b"]);

    registry.clear_filters();
    assert_eq!(
        (registry.summary().await.len(), clone.summary().await.len()),
        (3, 2)
    );
}

#[tokio::test]
async fn it_displays_its_tools() {
    let folder = folder(&[("tool-a.R", r_tools(&["a", "b"]))]);
    let (registry, title) = (
        registry(folder.path()),
        format!("Scripts in {}:", folder.path().display()),
    );
    assert_eq!(registry.to_string(), format!("{title} not scanned yet"));
    registry.tools().await.unwrap();
    assert_eq!(
        registry.to_string(),
        format!("{title}\n  a(x, y): Does a.\n  b(x, y): Does b.")
    );
}

#[tokio::test]
async fn a_scan_tells_what_it_does() {
    let (folder, log) = (
        folder(&[("tool-a.R", r_tools(&["a", "a"]))]),
        Arc::new(tempfile::tempfile().unwrap()),
    );
    let subscriber = || {
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::DEBUG)
            .with_writer(Arc::clone(&log))
            .finish()
    };
    // Keep a second subscriber alive. With only one, tracing caches whether each event is enabled
    // from whichever thread reaches it first, which may be another test's.
    let _second = tracing::Dispatch::new(subscriber());
    names(&registry(folder.path()))
        .with_subscriber(subscriber())
        .await;
    let mut text = String::new();
    (&*log)
        .rewind()
        .and_then(|()| (&*log).read_to_string(&mut text))
        .unwrap();
    assert!(
        [
            "looking for scripts",
            "tool-a.R functions=2",
            "is left out",
            "tools=1"
        ]
        .iter()
        .all(|words| text.contains(words)),
        "{text}"
    );
}

#[tokio::test]
async fn a_scan_needs_no_interpreter_and_a_call_says_which_is_missing() {
    let folder = folder(&[("tool-a.R", r_tools(&["a"]))]);
    let registry = ScriptRegistry::new(
        ScriptsConfig::new()
            .dir(folder.path())
            .interpreter(Language::R, ["no-such-Rscript"]),
    );
    let error = registry.execute("a", json!({"x": 1})).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unreachable);
    assert!(
        error
            .to_string()
            .starts_with("`a` needs R, and `no-such-Rscript` does not start"),
        "{error}"
    );
}
