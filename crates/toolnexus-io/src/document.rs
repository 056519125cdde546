//! The text of a config, as JSON.

use std::fmt;

use jsonc_parser::ParseOptions;
use serde_json::Value;

/// Where and why a text does not parse. It never quotes the text, which may hold secrets.
#[derive(Debug)]
pub struct SyntaxError {
    line: usize,
    column: usize,
    message: String,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.line, self.column, self.message)
    }
}

/// Parses JSON that may have comments and trailing commas. An empty text is `null`.
pub fn parse_json(text: &str) -> Result<Value, SyntaxError> {
    // A missing comma is more often a slip than a style, and guessing could join two arguments.
    let options = ParseOptions {
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    jsonc_parser::parse_to_serde_value(text, &options).map_err(|error| SyntaxError {
        line: error.line_display(),
        column: error.column_display(),
        message: error.kind().to_string(),
    })
}

/// Parses TOML.
pub fn parse_toml(text: &str) -> Result<Value, SyntaxError> {
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let before = before.unwrap_or_default();
        SyntaxError {
            line: before.matches('\n').count() + 1,
            column: before.chars().rev().take_while(|&c| c != '\n').count() + 1,
            message: error.message().to_owned(),
        }
    })
}
