use std::fs;
use std::path::Path;

use fixture_servers::FaultServer;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;
use toolnexus::{Scope, Toolkit};

use crate::{builder, names, two_sources};

async fn open(file: &Path) -> Toolkit {
    two_sources()
        .scope_file(Scope::Project, file)
        .build()
        .await
        .unwrap()
}

#[tokio::test]
async fn a_switch_creates_the_file_and_the_next_toolkit_reads_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("new/tools.toml");
    open(&file)
        .await
        .switch("fake:a", false, Scope::Project)
        .await
        .unwrap();
    assert_eq!(
        fs::read_to_string(&file).unwrap(),
        "version = 1\n\n[tools]\n\"fake:a\" = false\n"
    );
    assert_eq!(names(&open(&file).await), "b1");
    assert_eq!(fs::read_dir(file.parent().unwrap()).unwrap().count(), 1);

    fs::write(&file, "# Mine").unwrap();
    open(&file)
        .await
        .switch("a1", true, Scope::Project)
        .await
        .unwrap();
    assert_eq!(
        fs::read_to_string(&file).unwrap(),
        "# Mine\nversion = 1\n\n[tools]\na1 = true\n"
    );
}

#[tokio::test]
async fn a_write_keeps_comments_and_line_endings() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tools.toml");
    let before = "# Ours\nversion = 1\n\n[tools]\n# Risky\na1  = true # for now\n# Slow\na2 = false\n# Last\nb1 = true\n";
    let after = "# Ours\nversion = 1\n\n[tools]\n# Risky\na1  = false # for now\n# Slow\n# Last\n";
    for ending in ["\n", "\r\n"] {
        fs::write(&file, format!("\u{FEFF}{}", before.replace('\n', ending))).unwrap();
        let toolkit = open(&file).await;
        assert_eq!(names(&toolkit), "a1 b1");
        for (id, on) in [("a1", Some(false)), ("a2", None), ("b1", None)] {
            toolkit.switch(id, on, Scope::Project).await.unwrap();
        }
        assert_eq!(
            fs::read_to_string(&file).unwrap(),
            after.replace('\n', ending)
        );
    }
}

#[tokio::test]
async fn a_broken_file_keeps_its_last_good_state_names_the_line_and_is_not_written_over() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tools.toml");
    fs::write(&file, "[tools]\na1 = false\n").unwrap();
    let toolkit = open(&file).await;
    for (text, problem) in [
        (
            "[tools]\na2 = false\nmcp:x = false\n",
            "tools.toml:3: an id with a colon needs quotes",
        ),
        (
            "[tools]\n\na2 = \"off\"\n",
            "tools.toml:3: `a2` must be true or false",
        ),
        ("version = 1\n[Tool]\n", "tools.toml:2: `Tool` is not known"),
        (
            "# Newer\nversion = 2\n",
            "tools.toml:2: format version 2 needs a newer",
        ),
    ] {
        fs::write(&file, text).unwrap();
        toolkit.reload().await.unwrap();
        assert!(
            toolkit.report().notices()[0].to_string().contains(problem),
            "{:?}",
            toolkit.report()
        );
        let error = toolkit
            .switch("b1", false, Scope::Project)
            .await
            .unwrap_err()
            .to_string();
        assert!(error.starts_with("nothing was changed") && error.contains(problem));
        assert_eq!(
            (
                names(&toolkit).as_str(),
                fs::read_to_string(&file).unwrap().as_str()
            ),
            ("a2 b1", text)
        );
    }
    fs::remove_file(&file).unwrap();
    toolkit.reload().await.unwrap();
    assert_eq!(
        (names(&toolkit).as_str(), toolkit.report().notices().len()),
        ("a1 a2 b1", 0)
    );
}

#[tokio::test]
async fn a_write_that_fails_changes_nothing() {
    let in_the_way = tempfile::NamedTempFile::new().unwrap();
    let toolkit = open(&in_the_way.path().join("tools.toml")).await;
    toolkit
        .switch("a1", false, Scope::Project)
        .await
        .unwrap_err();
    assert_eq!(names(&toolkit), "a1 a2 b1");
}

#[cfg(unix)]
#[tokio::test]
async fn a_link_stays_a_link_and_one_to_a_device_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let [real, link, device] = ["real", "link", "device"].map(|name| folder.path().join(name));
    fs::write(&real, "").unwrap();
    std::os::unix::fs::symlink(&real, &link).unwrap();
    std::os::unix::fs::symlink("/dev/zero", &device).unwrap();

    open(&link)
        .await
        .switch("a1", false, Scope::Project)
        .await
        .unwrap();
    assert!(link.is_symlink() && fs::read_to_string(real).unwrap().contains("a1 = false"));
    assert!(
        open(&device).await.report().notices()[0]
            .to_string()
            .contains("it is not a file")
    );
    fs::remove_file(link.canonicalize().unwrap()).unwrap();
    open(&link)
        .await
        .switch("a1", false, Scope::Project)
        .await
        .unwrap_err();
    assert!(link.is_symlink());
}

#[tokio::test]
async fn a_project_file_starts_no_program() {
    let server = FaultServer::new(json!({}));
    let file = server.folder().join("tools.toml");
    let entry = format!(
        "[mcp_servers.new]\ncommand = {}\n",
        server.entry()["command"]
    );
    for text in [
        "[tools]\n\"mcp:s\" = true\ns_echo = true\nbash = true\n",
        &entry,
    ] {
        fs::write(&file, text).unwrap();
        let config = json!({"s": server.entry_with(json!({"enabled": false}))});
        let toolkit = builder()
            .mcp_config(config)
            .scope_file(Scope::Project, &file)
            .build()
            .await
            .unwrap();
        toolkit.execute("s_echo", json!({})).await.unwrap_err();
        assert_eq!((names(&toolkit).as_str(), server.pids().len()), ("", 0));
    }
}

#[tokio::test]
async fn deep_nesting_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for text in [
        format!("tools = {}", "[".repeat(100_000)),
        format!("tools = {}", "{a = ".repeat(100_000)),
        format!("[tools]\n{}a = true", "a.".repeat(100_000)),
    ] {
        fs::write(&file, text).unwrap();
        assert_eq!(open(file.path()).await.report().notices().len(), 1);
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(300) })]

    #[test]
    fn a_switch_in_any_file_changes_that_id_alone_or_nothing(
        start in r"(\u{FEFF})?(# é\n)?(version = 1\n)?(\[tools\]\n|\[tools\]\n|tools = \{ a1 = true \}\n|tools.a2 = false\n|)",
        lines in prop::collection::vec(
            prop_oneof![5 => r#"(a1|a2|'b1'|"fake:a") = (true|false)( # é)?"#, 2 => "(# é)?", 1 => r#"[\[\]{}="'.a1é ]{1,5}"#],
            0..4,
        ),
        ending in "\r?\n",
        on in any::<Option<bool>>(),
    ) {
        let (file, text) = (tempfile::NamedTempFile::new().unwrap(), start + &lines.join(&ending));
        fs::write(&file, &text).unwrap();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let toolkit = open(file.path()).await;
            let (mut expected, is_broken) = (toolkit.scope(Scope::Project), !toolkit.report().notices().is_empty());
            match toolkit.switch("a1", on, Scope::Project).await {
                Ok(()) => expected.set("a1", on),
                Err(_) => assert!(is_broken && fs::read_to_string(&file).unwrap() == text),
            }
            assert_eq!(open(file.path()).await.scope(Scope::Project), expected);
        });
    }
}
