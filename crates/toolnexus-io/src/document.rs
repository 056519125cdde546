//! Parses the text of a config, in JSON or TOML, into a JSON value.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

use jsonc_parser::{ParseOptions, ast};
use serde_json::Value;

use crate::text::is_odd_space;

/// Where and why a text does not parse. It never quotes the text, which may hold secrets.
#[derive(Debug)]
pub struct SyntaxError {
    line: usize,
    column: usize,
    message: String,
}

impl SyntaxError {
    fn after(before: &str, message: String) -> Self {
        Self {
            line: before.matches('\n').count() + 1,
            column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
            message,
        }
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.line, self.column, self.message)
    }
}

/// Parses JSON that may have comments and trailing commas. An empty text is `null`.
pub fn parse_json(text: &str) -> Result<Value, SyntaxError> {
    // A missing comma is usually a mistake, and guessing where it belongs could join two arguments.
    let options = ParseOptions {
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    jsonc_parser::parse_to_serde_value(text, &options).map_err(|error| {
        match error.kind().to_string() {
            // The parser gives no position for this error.
            message if message.contains("end of input") => SyntaxError::after(text, message),
            message => SyntaxError {
                line: error.line_display(),
                column: error.column_display(),
                message,
            },
        }
    })
}

/// Parses TOML.
pub fn parse_toml(text: &str) -> Result<Value, SyntaxError> {
    toml_edit::de::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let message = odd_space(text, error.span()).unwrap_or_else(|| error.message().to_owned());
        SyntaxError::after(before.unwrap_or_default(), message)
    })
}

/// Names an [odd space](is_odd_space) at the `place` of a syntax error. A parser's own message would
/// be about something that looks right.
pub fn odd_space(text: &str, place: Option<Range<usize>>) -> Option<String> {
    let Range { start, end } = place?;
    let after = text.get(end..)?.chars().take(1);
    let odd = text
        .get(start..end)?
        .chars()
        .chain(after)
        .find(|&c| is_odd_space(c))?;
    let code = u32::from(odd);
    Some(format!(
        "there is the unusual space U+{code:04X} here; replace it with a plain one"
    ))
}

/// Returns each key that is repeated within a JSON object, with the line of the repetition.
pub fn repeated_keys(text: &str) -> Vec<(String, usize)> {
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default());
    let root = parsed.ok().and_then(|parsed| parsed.value);
    let mut pending: Vec<&ast::Value<'_>> = root.iter().collect();
    let mut repeated = Vec::new();
    while let Some(value) = pending.pop() {
        let mut seen = HashSet::new();
        for property in value
            .as_object()
            .iter()
            .flat_map(|object| &object.properties)
        {
            let key = property.name.as_str();
            // `"//": "…"` is a comment, and may come any number of times.
            if !seen.insert(key) && !key.starts_with("//") {
                repeated.push((property.range.start, key));
            }
            pending.push(&property.value);
        }
    }
    repeated.sort_unstable();
    let (mut counted, mut line) = (0, 1);
    let locate = |(offset, key): (usize, &str)| {
        line += text[counted..offset].matches('\n').count();
        counted = offset;
        (key.to_owned(), line)
    };
    repeated.into_iter().map(locate).collect()
}
