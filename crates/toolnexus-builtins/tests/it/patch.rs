use std::fs;
use std::path::Path;

use proptest::prelude::*;
use serde_json::{Value, json};
use similar::{Algorithm, ChangeTag};
use toolnexus_core::ToolSourceExt;

use crate::{Project, assert_has, block_on, escaped, seeded, snapshot};

fn patch(body: &str) -> Value {
    json!({"patchText": format!("*** Begin Patch\n{body}\n*** End Patch")})
}

async fn patched(file: &[u8], hunks: &str) -> String {
    let project = Project::new();
    project
        .write("f", file)
        .ok(
            "apply_patch",
            patch(&format!("*** Update File: f\n{hunks}")),
        )
        .await;
    project.read("f")
}

/// Each case is a folder: `before/`, `patch.txt`, and either `after/` or `error.txt`.
#[tokio::test]
async fn the_cases_in_fixtures_give_their_files_or_their_error() {
    let cases = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/patches");
    let cases: Vec<_> = fs::read_dir(cases)
        .unwrap()
        .map(|case| case.unwrap().path())
        .collect();
    assert!(!cases.is_empty());
    for case in cases {
        let project = Project::new();
        for file in snapshot(&case.join("before"))
            .into_iter()
            .filter_map(|(path, text)| text.and(Some(path)))
        {
            project.write(
                file.to_str().unwrap(),
                fs::read(case.join("before").join(&file)).unwrap(),
            );
        }
        let args = json!({"patchText": fs::read_to_string(case.join("patch.txt")).unwrap()});
        if let Ok(error) = fs::read_to_string(case.join("error.txt")) {
            assert_eq!(project.fails("apply_patch", args).await, error.trim_end());
        } else {
            project.ok("apply_patch", args).await;
            assert_eq!(
                snapshot(&project.dir),
                snapshot(&case.join("after")),
                "{}",
                case.display()
            );
        }
    }
}

#[tokio::test]
async fn a_patch_changes_only_its_lines() {
    let cases: [(&str, &[u8], &str, &[u8]); 11] = [
        (
            "LF on CRLF",
            b"a\r\nb\r\n",
            " a\n-b\n+x\n+y",
            b"a\r\nx\r\ny\r\n",
        ),
        ("a CRLF patch", b"a\nb\n", " a\r\n-b\r\n+x\r", b"a\nx\n"),
        (
            "mixed",
            b"a\r\nb\nc\r\n",
            " a\n-b\n+x\n c",
            b"a\r\nx\nc\r\n",
        ),
        (
            "a BOM and Latin-1",
            b"\xEF\xBB\xBFa\n\xE9\n",
            "-a\n+x",
            b"\xEF\xBB\xBFx\n\xE9\n",
        ),
        ("no last newline", b"a\r\nb", " b\n+c", b"a\r\nb\r\nc"),
        ("an empty file", b"", "+a", b"a\n"),
        (
            "loose context",
            b"  a \n  b\n",
            " a\n-b\n+x",
            b"  a \n  x\n",
        ),
        (
            "the end of the file",
            b"a\nb\na\n",
            "-a\n+x\n*** End of File",
            b"a\nb\nx\n",
        ),
        (
            "unified numbers",
            b"a\nb\n",
            "@@ -9,2 +9,2 @@\n a\n-b\n+x",
            b"a\nx\n",
        ),
        (
            "a bare empty line",
            b"a\n\nb\n",
            " a\n\n-b\n+x\n",
            b"a\n\nx\n",
        ),
        ("only an anchor", b"a\nb\n", "@@ a\n+x", b"a\nx\nb\n"),
    ];
    for (name, file, hunks, expected) in cases {
        assert_eq!(patched(file, hunks).await, escaped(expected), "{name}");
    }
}

#[tokio::test]
async fn a_malformed_patch_says_which_line_is_wrong() {
    let project = Project::new();
    project.write("f", "a\n");
    for (args, expected) in [
        (
            json!({"patchText": "-a\n+b"}),
            "must start with the line `*** Begin Patch`",
        ),
        (
            json!({"patchText": "*** Begin Patch\n*** Delete File: f"}),
            "must end with the line `*** End Patch`",
        ),
        (patch(""), "names no file"),
        (
            patch("*** Rename File: f"),
            "line 2 of the patch, `*** Rename File: f`: expected",
        ),
        (
            patch("*** Update File: f\n-a\né"),
            "line 4 of the patch, `é`: each line of a hunk",
        ),
        (patch("*** Add File: g\ntext"), "starts with `+`"),
        (patch("*** Update File: f\n a"), "no `-` or `+` line"),
    ] {
        assert_has(&project.fails("apply_patch", args).await, expected);
    }
}

#[tokio::test]
async fn a_patch_that_fails_while_it_writes_leaves_every_file_as_it_was() {
    let project = Project::new();
    project.write("a", "1\n").write("b", "2\n");
    // Neither `x` nor `x/y` exists when the patch is planned. The conflict appears only during the
    // write, once `x` has been created as a folder.
    let body = "*** Update File: a\n-1\n+one\n*** Delete File: b\n*** Add File: c/new\n+3\n\
        *** Add File: x\n+file\n*** Add File: x/y\n+under it";
    assert_has(
        &project.fails("apply_patch", patch(body)).await,
        "cannot change `x`",
    );
}

#[cfg(unix)]
#[tokio::test]
async fn deleting_a_link_keeps_its_target_and_a_move_keeps_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let project = Project::new();
    fs::set_permissions(
        project.write("a", "1\n").dir.join("a"),
        fs::Permissions::from_mode(0o751),
    )
    .unwrap();
    symlink("a", project.dir.join("link")).unwrap();
    let said = project
        .ok(
            "apply_patch",
            patch("*** Delete File: link\n*** Update File: a\n*** Move to: b"),
        )
        .await;
    assert_eq!(said, "D link\nR a -> b");
    assert_eq!(snapshot(&project.dir).len(), 1);
    assert_eq!(
        project
            .dir
            .join("b")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o751
    );
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_lines_are_applied_or_change_nothing(
        lines in prop::collection::vec(
            prop_oneof![
                1 => r"\*\*\* (Update File: f|Add File: g|Delete File: f|Move to: g|End of File|Begin Patch|Add File:)",
                1 => "@@( a| é| -1,2 @@|@@)?",
                6 => "[ +-](a| a|é|b|)",
                1 => r"[ +é\\\r]{0,2}",
            ],
            0..8,
        ),
        file in r"(\u{FEFF})?((a| a|é|b|)\r?\n){0,4}b?",
    ) {
        let project = Project::new();
        let before = snapshot(&project.write("f", file).dir);
        let args = patch(&format!("*** Update File: f\n{}", lines.join("\n")));
        let result = block_on(project.tools.execute("apply_patch", args)).unwrap();
        prop_assert!(!result.output().contains("panicked"), "{result:?}");
        prop_assert!(!result.is_error() || snapshot(&project.dir) == before);
    }

    #[test]
    fn a_patch_made_from_two_texts_turns_one_into_the_other(
        edits in prop::collection::vec((0..6u8, "[ @*+é-]{0,3}"), 1..25),
        ending in "\r?\n",
    ) {
        // Numbered, since the format has no line numbers to tell equal lines apart.
        let side = |absent: u8| -> Vec<String> {
            let kept = edits.iter().enumerate().filter(|(_, (fate, _))| *fate != absent);
            kept.map(|(n, (_, text))| format!("{text}{n}")).collect()
        };
        let (old, new) = (side(0), side(1));
        prop_assume!(old != new && !old.is_empty());
        let mut hunks = String::new();
        for group in similar::group_diff_ops(similar::capture_diff_slices(Algorithm::Myers, &old, &new), 1) {
            hunks += "@@\n";
            for change in group.iter().flat_map(|op| op.iter_changes(&old, &new)) {
                let mark = match change.tag() { ChangeTag::Equal => ' ', ChangeTag::Delete => '-', ChangeTag::Insert => '+' };
                hunks += &format!("{mark}{}\n", change.value());
            }
        }
        let file = |lines: &[String]| lines.iter().map(|line| format!("{line}{ending}")).collect::<String>();
        prop_assert_eq!(block_on(patched(file(&old).as_bytes(), &hunks)), escaped(file(&new)));
    }
}
