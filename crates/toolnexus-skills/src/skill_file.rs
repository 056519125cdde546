//! Reads one `SKILL.md`: the front matter during a scan, and the body when the skill is loaded.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;
use toolnexus_core::{Notice, NoticeKind};
use toolnexus_io::text;

use crate::front_matter::{self, DISABLE_KEY, ParseError, YamlError};
use crate::skill::Body;
use crate::{Skill, SkipReason, Skipped, markup};

/// The largest `SKILL.md`, and the largest file of a skill that the model can read.
pub(crate) const MAX_FILE: u64 = 4 << 20;
/// How many bytes a scan reads at first. Nearly all front matter fits, which saves reading the
/// body.
const HEAD_BYTES: usize = 4096;

/// The result of reading one skill: the skill and the warnings about its file, or why it was
/// skipped.
pub(crate) type LoadResult = Result<(Skill, Vec<Notice>), Skipped>;

/// Reads the front matter. A skill that has no name takes `folder_name`.
pub(crate) fn read(path: &Path, folder_name: &str) -> LoadResult {
    let mut head = [0; HEAD_BYTES];
    let length = File::open(path).and_then(|mut file| file.read(&mut head));
    let length = length.map_err(|error| Skipped::unreadable(path, &error))?;
    // An error or a warning may only mean that the front matter was cut off, so in either case
    // parse again from the whole file.
    match from_bytes(path, folder_name, without_body(&head[..length])) {
        Ok((skill, warnings)) if warnings.is_empty() => Ok((skill, warnings)),
        _ => from_bytes(
            path,
            folder_name,
            &read_whole(path).map_err(|error| Skipped::unreadable(path, &error))?,
        ),
    }
}

/// Cuts a file after what looks like the line that closes its front matter.
fn without_body(head: &[u8]) -> &[u8] {
    let ends = |at: &usize| head[..*at].ends_with(b"\n---") && matches!(head[*at], b'\r' | b'\n');
    &head[..(0..head.len()).find(ends).unwrap_or(head.len())]
}

/// Returns the skill's instructions, with its folder in place of `${CLAUDE_SKILL_DIR}`.
pub(crate) fn instructions(skill: &Skill) -> anyhow::Result<String> {
    let body = match &skill.body {
        Body::Inline(body) => body,
        Body::File(path) => &body(path, skill.is_for_models)
            .with_context(|| format!("cannot read {}", path.display()))?,
    };
    Ok(body.replace("${CLAUDE_SKILL_DIR}", &markup::directory(skill)))
}

fn body(path: &Path, is_for_model: bool) -> io::Result<String> {
    match front_matter::parse(&text::decode(&read_whole(path)?).text) {
        // The file may have been edited since the scan.
        Ok(document) if is_for_model && document.fields.is_for_models() != Some(true) => {
            Err(io::Error::other("only a person can start this skill"))
        }
        Ok(document) => Ok(document.body),
        Err(_) => Err(io::Error::other("its front matter is no longer valid")),
    }
}

fn read_whole(path: &Path) -> io::Result<Vec<u8>> {
    // Check before opening, because opening a named pipe blocks until it has a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    text::read_limited(File::open(path)?, MAX_FILE)
}

fn from_bytes(path: &Path, folder_name: &str, bytes: &[u8]) -> LoadResult {
    let decoded = text::decode(bytes);
    let skip = |reason, line, message: String| Skipped::new(reason, message).at(path, line);
    let document = front_matter::parse(&decoded.text).map_err(|problem| match problem {
        ParseError::Absent => {
            let message = "the file does not start with front matter between `---` lines";
            skip(SkipReason::MissingName, Some(1), message.to_owned())
        }
        ParseError::Unclosed { line } => {
            let message = "the `---` that opens it is never closed".to_owned();
            skip(SkipReason::MalformedFrontMatter, Some(line), message)
        }
        ParseError::Malformed(YamlError { line, message }) => {
            skip(SkipReason::MalformedFrontMatter, Some(line), message)
        }
    })?;

    let (is_for_models, fields) = (document.fields.is_for_models(), document.fields);
    let written_name = fields.name.filter(|name| !name.trim().is_empty());
    let name = written_name.as_deref().unwrap_or(folder_name);
    let description = fields.description.unwrap_or_default();

    let mut warnings = Vec::new();
    let mut warn = |line, message: String| {
        warnings.push(Notice::new(NoticeKind::Warning, message).at(path, line));
    };
    match (document.yaml_error, decoded.invalid_line) {
        (Some(YamlError { line, message }), _) => warn(
            Some(line),
            format!("the front matter is not valid YAML, and was read as text: {message}"),
        ),
        (None, line @ Some(_)) if name.contains('\u{FFFD}') || description.contains('\u{FFFD}') => {
            warn(
                line,
                "a character was lost; save the file as UTF-8".to_owned(),
            );
        }
        _ => {}
    }
    if written_name.is_none() {
        warn(
            None,
            format!("the skill has no `name`, so it takes its folder's, `{name}`"),
        );
    }
    if is_for_models.is_none() {
        warn(
            None,
            format!("`{DISABLE_KEY}` must be true or false, and is taken for true"),
        );
    }
    if let Some(key) = fields.misspelled {
        warn(
            None,
            format!("`{key}` is ignored. Did you mean `{DISABLE_KEY}`?"),
        );
    }
    let mut skill = Skill::at(Body::File(path.to_owned()), name, &description);
    skill.is_for_models = is_for_models == Some(true);
    Ok((skill, warnings))
}
