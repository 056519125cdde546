//! An input is the text of `a.txt`, the line `====`, and then a patch or the file's next text.
//!
//! A patch that fails changes nothing. The diff of any change, applied to the old files, makes the
//! same change.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;
use toolnexus_builtins::{BuiltinsConfig, BuiltinsSource, ToolSourceExt};

use super::{block_on, write};

/// The text of each file, and whether it is executable.
type Files = BTreeMap<PathBuf, (String, bool)>;

pub(super) fn check(input: &[u8]) {
    let input = String::from_utf8_lossy(input);
    let (old, change) = input.split_once("====\n").unwrap_or(("one\n", &input));
    if may_lead_out(change) {
        return;
    }
    let project = Project::new(old);
    let before = project.files();
    let is_patch = ["*** ", "@@", "diff "].iter().any(|it| change.contains(it));
    let outcome = match is_patch {
        true => project.run("apply_patch", json!({"patchText": change})),
        false => project.run("write", json!({"path": "a.txt", "content": change})),
    };
    let after = project.files();
    match outcome {
        Err(error) => {
            assert!(is_patch, "{error}");
            assert_eq!(after, before, "{error}");
        }
        Ok(diff) if diff.is_empty() => assert_eq!(after, before),
        // The diff of a binary file only says that it differs.
        Ok(_) if input.contains('\0') => {}
        Ok(diff) => {
            let copy = Project::new(old);
            let outcome = copy.run("apply_patch", json!({"patchText": diff}));
            assert!(outcome.is_ok(), "{outcome:?} for {diff:?} on {old:?}");
            assert_eq!(copy.files(), after, "{diff:?} on {old:?}");
        }
    }
}

/// Whether a path in a patch could be absolute or go up, also by git's escapes. The tools' root
/// would refuse it too.
fn may_lead_out(patch: &str) -> bool {
    let patch = patch.replace("--- /dev/null", "");
    let patch = patch.replace("+++ /dev/null", "");
    let starts_path = |(at, _)| !patch[..at].ends_with(|it: char| it.is_ascii_alphanumeric());
    let marks = ["..", "~", "\\.", "\\05", "\\176"];
    marks.iter().any(|it| patch.contains(it)) || patch.match_indices('/').any(starts_path)
}

struct Project(TempDir);

impl Project {
    fn new(text: &str) -> Self {
        let folder = TempDir::new().unwrap();
        write(&folder.path().join("a.txt"), text);
        write(&folder.path().join("b.txt"), "one\ntwo\n");
        Self(folder)
    }

    /// Returns the diff that the tool reports, or its error.
    fn run(&self, tool: &str, args: Value) -> Result<String, String> {
        let tools = BuiltinsSource::new(BuiltinsConfig::new().root(self.0.path()));
        let result = block_on(tools.execute(tool, args)).map_err(|it| it.to_string())?;
        match result.is_error() {
            true => Err(result.output()),
            false => Ok(result.metadata()["diff"].as_str().unwrap().to_owned()),
        }
    }

    fn files(&self) -> Files {
        let (mut files, mut folders) = (Files::new(), vec![self.0.path().to_owned()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                    continue;
                }
                let name = path.strip_prefix(self.0.path()).unwrap().to_owned();
                let text = fs::read_to_string(&path).unwrap();
                files.insert(name, (text, is_executable(&path)));
            }
        }
        files
    }
}

fn is_executable(file: &Path) -> bool {
    file.metadata().unwrap().permissions().mode() & 0o100 != 0
}
