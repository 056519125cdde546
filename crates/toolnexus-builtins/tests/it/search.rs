use serde_json::json;
use toolnexus_core::{CancellationToken, Context, ErrorKind, ToolSource};

use crate::{Project, assert_has};

fn project() -> Project {
    let project = Project::new();
    project
        .write("b.md", "x\nneedle\r\n")
        .write("a/z.rs", "Needle\nneedle(1)\n")
        .write("a/deep/c.md", "needle");
    project
        .write(".hidden/h.md", "needle")
        .write(".git/config.md", "needle");
    project
        .write(".gitignore", "built/\n")
        .write("built/out.md", "needle")
        .write("blob.bin", b"needle\n\0");
    project
}

#[tokio::test]
async fn grep_gives_lines_in_path_order_and_skips_what_is_not_source() {
    let found = project().ok("grep", json!({"pattern": "ne+dle"})).await;
    assert_eq!(
        found,
        ".hidden/h.md:1:needle\na/deep/c.md:1:needle\na/z.rs:2:needle(1)\nb.md:2:needle"
    );
}

#[tokio::test]
async fn grep_can_be_narrowed_and_loosened() {
    let project = project();
    for (args, expected) in [
        (
            json!({"pattern": "needle", "include": "*.{rs,go}"}),
            "a/z.rs:2:needle(1)",
        ),
        (
            json!({"pattern": "needle", "path": "a/deep"}),
            "a/deep/c.md:1:needle",
        ),
        (
            json!({"pattern": "^needle$", "path": "b.md"}),
            "b.md:2:needle",
        ),
        (
            json!({"pattern": "e(", "literal": true}),
            "a/z.rs:2:needle(1)",
        ),
        (
            json!({"pattern": "NEEDLE$", "ignoreCase": true, "include": "a/*"}),
            "a/z.rs:1:Needle",
        ),
        (
            json!({"pattern": "Needle", "context": 1}),
            "a/z.rs:1:Needle\na/z.rs-2-needle(1)",
        ),
        (json!({"pattern": "haystack"}), "No matches."),
    ] {
        assert_eq!(project.ok("grep", args.clone()).await, expected, "{args}");
    }
    assert_has(
        &project.fails("grep", json!({"pattern": "e("})).await,
        "set `literal`",
    );
    assert_has(
        &project
            .fails("grep", json!({"pattern": "e", "path": "nowhere"}))
            .await,
        "does not exist",
    );
}

#[tokio::test]
async fn glob_gives_sorted_relative_paths() {
    let project = project();
    let absolute = format!("{}/a/*.rs", project.dir.display());
    for (args, expected) in [
        (
            json!({"pattern": "*.md"}),
            ".hidden/h.md\na/deep/c.md\nb.md",
        ),
        (json!({"pattern": "./*.md"}), "b.md"),
        (json!({"pattern": "a/**/*.md"}), "a/deep/c.md"),
        (json!({"pattern": "deep/*", "path": "a"}), "a/deep/c.md"),
        (json!({"pattern": absolute}), "a/z.rs"),
        (json!({"pattern": "*.bin"}), "blob.bin"),
    ] {
        assert_eq!(project.ok("glob", args.clone()).await, expected, "{args}");
    }
    let from_outside = Project::new()
        .ok("glob", json!({"pattern": "*.rs", "path": project.dir}))
        .await;
    assert_eq!(from_outside, "a/z.rs");
    assert_has(
        &project.fails("glob", json!({"pattern": "a[" })).await,
        "not a valid glob",
    );
}

#[tokio::test]
async fn a_cut_search_gives_the_first_results_every_time_and_says_so() {
    let project = Project::new();
    let files: Vec<String> = (0..300).map(|n| format!("{:02}/{n:03}", n / 10)).collect();
    for file in &files {
        project.write(file, "hit\nhit\nhit\n");
    }
    let cut = "[Cut at 100 results. Narrow the search, or raise `limit`.]";
    let lines = files
        .iter()
        .flat_map(|file| (1..=3).map(move |line| format!("{file}:{line}:hit\n")));
    let lines: String = lines.take(100).collect();
    for _ in 0..10 {
        assert_eq!(
            project.ok("grep", json!({"pattern": "hit"})).await,
            format!("{lines}{cut}")
        );
        assert_eq!(
            project.ok("glob", json!({"pattern": "*"})).await,
            format!("{}\n{cut}", files[..100].join("\n"))
        );
    }
    assert_eq!(
        project
            .ok("glob", json!({"pattern": "*", "limit": 300}))
            .await,
        files.join("\n")
    );
}

#[tokio::test]
async fn a_search_stops_on_cancellation() {
    let (project, token) = (project(), CancellationToken::new());
    token.cancel();
    let cx = Context::new().with_cancellation(token);
    for name in ["grep", "glob"] {
        // Called bare, since the guards would refuse before the tool is reached.
        let args = json!({"pattern": "a"}).as_object().unwrap().clone();
        let outcome = project
            .tools
            .resolve(name)
            .await
            .unwrap()
            .call(args, &cx)
            .await;
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Cancelled);
    }
}

#[tokio::test]
async fn a_match_far_into_a_long_line_is_shown() {
    let project = Project::new();
    project.write("min.js", "x".repeat(5000) + "NEEDLE;");
    let found = project.ok("grep", json!({"pattern": "NEEDLE"})).await;
    assert_eq!(found, format!("min.js:1:…{}NEEDLE;", "x".repeat(200)));
}
