//! Parses the text of a patch into operations. It does not touch the file system.

use anyhow::{Context, Result, bail, ensure};

use super::Operation;
use crate::text::{Change, Hunk, shown};

pub(crate) fn parse(patch: &str) -> Result<Vec<Operation<'_>>> {
    // Ignore any text outside the markers, such as a code fence or a heredoc.
    let is_begin = |line: &str| line.trim_start_matches('\u{FEFF}').trim() == "*** Begin Patch";
    let mut lines = (1..)
        .zip(patch.lines())
        .skip_while(|(_, line)| !is_begin(line));
    ensure!(
        lines.next().is_some(),
        "the patch must start with the line `*** Begin Patch`"
    );

    let mut operations = Vec::new();
    // An empty line with no prefix may be part of the file, or only spacing in the patch. Count
    // such lines, and keep them only if more lines of the same hunk or new file follow.
    let mut blanks = 0;
    while let Some((number, line)) = lines.next() {
        if line.trim_end() == "*** End Patch" {
            ensure!(
                !lines.any(|(_, line)| is_begin(line)),
                "put all files into one patch"
            );
            ensure!(!operations.is_empty(), "the patch names no file");
            return operations.into_iter().map(validate).collect();
        }
        if line.is_empty() {
            blanks += 1;
            continue;
        }
        let blanks = std::mem::take(&mut blanks);
        let taken = match line.strip_prefix("*** ") {
            Some(marker) => parse_marker(&mut operations, marker.trim_end()),
            None => parse_line(operations.last_mut(), line, blanks),
        };
        taken
            .with_context(|| format!("line {number} of the patch, `{}`", shown(line.as_bytes())))?;
    }
    bail!("the patch must end with the line `*** End Patch`")
}

fn parse_marker<'a>(operations: &mut Vec<Operation<'a>>, marker: &'a str) -> Result<()> {
    let (marker, path) = marker.split_once(':').unwrap_or((marker, ""));
    let path = path.trim();
    match (marker, operations.last_mut()) {
        ("Add File", _) => operations.push(Operation::Add {
            path,
            content: String::new(),
        }),
        ("Delete File", _) => operations.push(Operation::Delete { path }),
        ("Update File", _) => operations.push(Operation::Update {
            path,
            move_to: None,
            hunks: Vec::new(),
        }),
        (
            "Move to",
            Some(Operation::Update {
                move_to: to @ None, ..
            }),
        ) => *to = Some(path),
        ("End of File", Some(Operation::Update { hunks, .. })) => {
            current_hunk(hunks).ends_file = true
        }
        ("End of File", Some(Operation::Add { .. })) => {}
        _ => bail!("{EXPECTED_FILE}"),
    }
    Ok(())
}

const EXPECTED_FILE: &str =
    "expected `*** Add File: PATH`, `*** Update File: PATH` or `*** Delete File: PATH`";

fn parse_line<'a>(
    operation: Option<&mut Operation<'a>>,
    line: &'a str,
    blanks: usize,
) -> Result<()> {
    let hunks = match operation {
        Some(Operation::Update { hunks, .. }) => hunks,
        Some(Operation::Add { content, .. }) => {
            let text = line
                .strip_prefix('+')
                .context("each line of a new file starts with `+`")?;
            content.extend([&"\n".repeat(blanks), text, "\n"]);
            return Ok(());
        }
        _ => bail!("{EXPECTED_FILE}"),
    };
    if let Some(header) = line.strip_prefix("@@") {
        if hunks.last().is_none_or(|hunk| !hunk.changes.is_empty()) {
            hunks.push(Hunk::default());
        }
        current_hunk(hunks).anchors.extend(anchor(header));
        return Ok(());
    }
    let change = match line.split_at_checked(1) {
        Some((" ", text)) => Change::Keep(text),
        Some(("-", text)) => Change::Remove(text),
        Some(("+", text)) => Change::Add(text),
        _ if line == "\\ No newline at end of file" => return Ok(()),
        _ => bail!("each line of a hunk starts with a space, `-` or `+`"),
    };
    let changes = &mut current_hunk(hunks).changes;
    if !changes.is_empty() {
        changes.extend(std::iter::repeat_n(Change::Keep(""), blanks));
    }
    changes.push(change);
    Ok(())
}

/// Returns the text after `@@` that locates a hunk. A unified diff's header, such as
/// `@@ -1,3 +1,4 @@`, is ignored: its line numbers are not needed, and models often get them wrong.
fn anchor(header: &str) -> Option<&str> {
    let is_numbers = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_digit() || "-+, ".contains(c))
    };
    match header.split_once("@@") {
        Some((numbers, _)) if is_numbers(numbers) => None,
        _ => Some(header.trim().trim_end_matches("@@").trim_end()).filter(|text| !text.is_empty()),
    }
}

/// Returns the hunk that is being parsed. It creates the first one if needed, because a file's
/// first hunk may omit its `@@` line.
fn current_hunk<'h, 'a>(hunks: &'h mut Vec<Hunk<'a>>) -> &'h mut Hunk<'a> {
    if hunks.is_empty() {
        hunks.push(Hunk::default());
    }
    let last = hunks.len() - 1;
    &mut hunks[last]
}

fn validate(operation: Operation<'_>) -> Result<Operation<'_>> {
    if let Operation::Update {
        path,
        move_to: None,
        hunks,
    } = &operation
    {
        let mut changes = hunks.iter().flat_map(|hunk| &hunk.changes);
        let changes_a_line = changes.any(|change| !matches!(change, Change::Keep(_)));
        ensure!(
            changes_a_line,
            "the patch updates `{path}`, but has no `-` or `+` line for it"
        );
    }
    Ok(operation)
}
