//! The text of a `SKILL.md`, parsed. Nothing here touches a file.

use gray_matter::engine::Engine;
use gray_matter::{Matter, Pod};
use serde::Deserialize;

/// The two fields that are read. Any scalar is taken as its text, so `1.10` stays `1.10`.
#[derive(Debug, Default, Deserialize)]
pub(crate) struct Fields {
    #[serde(alias = "Name", alias = "NAME")]
    pub(crate) name: Option<String>,
    #[serde(alias = "Description", alias = "DESCRIPTION")]
    pub(crate) description: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Document {
    pub(crate) fields: Fields,
    pub(crate) body: String,
    /// What is wrong with the YAML, if the fields had to be read without the rest of it.
    pub(crate) flaw: Option<Flaw>,
}

#[derive(Debug)]
pub(crate) struct Flaw {
    pub(crate) line: usize,
    pub(crate) message: String,
}

#[derive(Debug)]
pub(crate) enum Problem {
    Absent,
    Unclosed { line: usize },
    Malformed(Flaw),
}

/// Leaves the YAML as text. gray_matter's own engine has no limit on aliases, and gives no lines.
struct Unparsed;

impl Engine for Unparsed {
    fn parse(yaml: &str) -> gray_matter::Result<Pod> {
        Ok(Pod::String(yaml.to_owned()))
    }
}

pub(crate) fn parse(text: &str) -> Result<Document, Problem> {
    // gray_matter is silent about a fence that is missing or never closed.
    let fenced = text.trim_start();
    let fence_line = line_breaks(&text[..text.len() - fenced.len()]) + 1;
    let mut lines = fenced.lines().map(str::trim_end);
    if lines.next() != Some("---") {
        return Err(Problem::Absent);
    }
    let first_line = fence_line + 1 + lines.clone().take_while(|line| line.is_empty()).count();
    if !lines.any(|line| line == "---") {
        return Err(Problem::Unclosed { line: fence_line });
    }

    let flaw = |line: usize, message: String| Flaw {
        line: first_line + line - 1,
        message,
    };
    let split = Matter::<Unparsed>::new().parse::<String>(fenced);
    let split = split.map_err(|error| Problem::Malformed(flaw(1, error.to_string())))?;
    let (fields, flaw) = match fields(&split.matter) {
        Ok(fields) => (fields, None),
        Err((line, message)) => match fields(&as_meant(&split.matter)) {
            Ok(fields) if fields.name.is_some() => (fields, Some(flaw(line, message))),
            _ => return Err(Problem::Malformed(flaw(line, message))),
        },
    };
    let body = split.content;
    Ok(Document { fields, body, flaw })
}

fn fields(yaml: &str) -> Result<Fields, (usize, String)> {
    let options = serde_saphyr::options! { with_snippet: false };
    match serde_saphyr::from_str_with_options::<Option<Fields>>(yaml, options) {
        Ok(fields) => Ok(fields.unwrap_or_default()),
        Err(error) => {
            let line = error.location().map_or(1, |at| at.line().max(1) as usize);
            // The parser counts lines from the fence, so its own location would mislead.
            let message = error.to_string();
            let message = message.split(" at line ").next().unwrap_or_default();
            Err((line, message.to_owned()))
        }
    }
}

/// People write `description: Use when: it fails`, and other clients accept it. This keeps only the
/// fields that are read, and puts such prose where YAML takes it as text.
fn as_meant(yaml: &str) -> String {
    let mut kept = String::new();
    let mut is_keeping = false;
    for line in yaml.lines() {
        if line.is_empty() || line.starts_with([' ', '\t']) {
            if is_keeping {
                kept += &format!("  {}\n", line.trim());
            }
            continue;
        }
        let (key, value) = line.split_once(':').unwrap_or_default();
        is_keeping = ["name", "description"].contains(&&*key.trim().to_lowercase());
        match value.trim() {
            value if is_keeping && is_prose(value) => kept += &format!("{key}: >-\n  {value}\n"),
            _ if is_keeping => kept += &format!("{line}\n"),
            _ => {}
        }
    }
    kept
}

/// Whether a value is bare text, rather than a block, or a quote or bracket that spans all of it.
fn is_prose(value: &str) -> bool {
    let goes_on_after = |close| value[1..].contains(close) && !value.ends_with(close);
    match value.chars().next() {
        Some('|' | '>') => false,
        Some(quote @ ('"' | '\'')) => goes_on_after(quote),
        Some('[') => goes_on_after(']'),
        Some('{') => goes_on_after('}'),
        _ => true,
    }
}

fn line_breaks(text: &str) -> usize {
    text.matches('\n').count()
}
