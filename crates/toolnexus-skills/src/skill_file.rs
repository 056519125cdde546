//! Reads one `SKILL.md`: the front matter during a scan, and the body when the skill is loaded.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use toolnexus_core::{Notice, NoticeKind};
use toolnexus_io::text;

use crate::front_matter::{self, ParseError, YamlError};
use crate::skill::Body;
use crate::{Skill, SkipReason, Skipped};

/// The largest `SKILL.md`, and the largest file of a skill that the model can read.
pub(crate) const MAX_FILE: u64 = 4 << 20;
/// How many bytes a scan reads at first. Nearly all front matter fits, which saves reading the
/// body.
const HEAD_BYTES: usize = 4096;

/// The result of reading one skill: the skill and any warning about its file, or why it was
/// skipped.
pub(crate) type LoadResult = Result<(Skill, Option<Notice>), Skipped>;

pub(crate) fn read(path: &Path) -> LoadResult {
    let mut head = [0; HEAD_BYTES];
    let length = File::open(path).and_then(|mut file| file.read(&mut head));
    let length = length.map_err(|error| Skipped::unreadable(path, &error))?;
    // An error or a warning may only mean that the front matter was cut off, so in either case
    // parse again from the whole file.
    match from_bytes(path, &head[..length]) {
        Ok((skill, None)) => Ok((skill, None)),
        _ => from_bytes(
            path,
            &read_whole(path).map_err(|error| Skipped::unreadable(path, &error))?,
        ),
    }
}

pub(crate) fn body(path: &Path) -> io::Result<String> {
    match front_matter::parse(&text::decode(&read_whole(path)?).text) {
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

fn from_bytes(path: &Path, bytes: &[u8]) -> LoadResult {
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

    let name = document.fields.name.unwrap_or_default();
    let description = document.fields.description.unwrap_or_default();
    let warn =
        |line, message: String| Notice::new(NoticeKind::Warning, message).at(path, Some(line));
    let warning = match (document.yaml_error, decoded.invalid_line) {
        (Some(YamlError { line, message }), _) => Some(warn(
            line,
            format!("the front matter is not valid YAML, and was read as text: {message}"),
        )),
        (None, Some(line)) if name.contains('\u{FFFD}') || description.contains('\u{FFFD}') => {
            Some(warn(
                line,
                "a character was lost; save the file as UTF-8".to_owned(),
            ))
        }
        _ => None,
    };
    Ok((
        Skill::at(Body::File(path.to_owned()), &name, &description),
        warning,
    ))
}
