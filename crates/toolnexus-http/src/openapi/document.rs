//! Parses an OpenAPI document, and resolves the references inside it.

use percent_encoding::percent_decode_str;
use serde_json::Value;
use toolnexus_io::document::parse_json;
use toolnexus_io::fields::{Problem, as_text};
use toolnexus_io::text;

pub(super) const MAX_SIZE: usize = 64 << 20;
/// The longest chain of references that is followed.
pub(super) const MAX_HOPS: usize = 16;

pub(super) struct Document {
    pub(super) root: Value,
}

impl Document {
    /// Parses a document in JSON or YAML. `title` names it in errors.
    pub(super) fn parse(bytes: &[u8], title: &str) -> Result<Self, Problem> {
        let text::Decoded { text, invalid_line } = text::decode(bytes);
        if let Some(line) = invalid_line {
            return Err(format!(
                "{title}:{line}: it is not UTF-8; save the file as UTF-8"
            ));
        }
        let root = match text.trim_start().chars().next() {
            Some('<') => {
                return Err(format!(
                    "{title} is a web page; name the document that it shows, such as /openapi.json"
                ));
            }
            Some('{' | '/') => parse_json(&text).map_err(|error| format!("{title}:{error}"))?,
            _ => parse_yaml(&text).map_err(|problem| format!("{title}:{problem}"))?,
        };
        match as_text(&root["openapi"]) {
            Some(version) if version.starts_with('3') => Ok(Self { root }),
            Some(version) => Err(format!(
                "{title} is OpenAPI {version}, and toolnexus reads 3.0 and 3.1"
            )),
            None if root.get("swagger").is_some() => Err(format!(
                "{title} is Swagger 2, and toolnexus reads OpenAPI 3.0 and 3.1; convert it, with swagger2openapi for one"
            )),
            None => Err(format!(
                "{title} is not an OpenAPI document: it has no `openapi` field"
            )),
        }
    }

    /// Returns what a reference points to. A reference to another file or URL is an error, and is
    /// never fetched.
    pub(super) fn target(&self, reference: &str) -> Result<&Value, Problem> {
        let pointer = reference
            .strip_prefix('#')
            .ok_or_else(|| format!("`{reference}` is in another document, which is not fetched"))?;
        let target = self
            .root
            .pointer(&percent_decode_str(pointer).decode_utf8_lossy());
        target.ok_or_else(|| format!("`{reference}` leads nowhere"))
    }

    /// The value itself, or the one at the end of its references.
    pub(super) fn resolve<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value, Problem> {
        for _ in 0..MAX_HOPS {
            let Some(reference) = value["$ref"].as_str() else {
                return Ok(value);
            };
            value = self.target(reference)?;
        }
        Err("its references go round in a circle".to_owned())
    }
}

/// Parses YAML. An error message starts with its line number.
fn parse_yaml(text: &str) -> Result<Value, Problem> {
    // The budget for expanding aliases grows with the size of the text, so that a small "billion
    // laughs" document is refused at once.
    let nodes = text.len() + 250_000;
    let options = serde_saphyr::options! {
        with_snippet: false,
        // Only `true` and `false` are booleans, so that `NO` in a list of countries stays a string.
        strict_booleans: true,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        budget: serde_saphyr::budget! {
            max_nodes: nodes,
            max_events: 2 * nodes,
            max_aliases: nodes,
            max_anchors: nodes,
            max_merge_keys: nodes,
            max_total_scalar_bytes: 2 * MAX_SIZE,
            max_depth: 64,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let (line, message) = (
            error.location().map_or(1, |at| at.line().max(1)),
            error.to_string(),
        );
        format!(
            "{line}: {}",
            message.split(" at line ").next().unwrap_or_default()
        )
    })
}
