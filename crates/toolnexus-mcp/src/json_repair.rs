//! Repairs JSON that other languages write and `serde_json` rejects. If such a message were skipped
//! silently, the other side would wait until its timeout.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::Value;

/// How much of each end of a broken message is searched for its id.
pub(crate) const ID_SEARCH_LEN: usize = 96;

/// A message that cannot be read, with its id if that can be told.
pub(crate) struct Unreadable {
    pub(crate) id: Option<Value>,
    pub(crate) cause: String,
}

/// Parses a message, with U+FFFD in place of each invalid byte and each unpaired surrogate. It also
/// returns the repaired text.
pub(crate) fn message(line: &[u8]) -> Result<(Value, Cow<'_, str>), Unreadable> {
    let text = text(line);
    let cause = match serde_json::from_str(&text) {
        Ok(value) => return Ok((value, text)),
        Err(error) if error.to_string().starts_with("recursion") => {
            "it nests deeper than 128 levels".to_owned()
        }
        Err(error) => format!("it is not JSON: {error}"),
    };
    let id = id(&text);
    Err(Unreadable { id, cause })
}

/// Returns the repaired text of a message, without parsing it.
pub(crate) fn text(line: &[u8]) -> Cow<'_, str> {
    let line = line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line);
    surrogates(String::from_utf8_lossy(line))
}

/// Replaces each unpaired surrogate escape with U+FFFD. JavaScript produces one when it cuts a
/// string inside an emoji.
fn surrogates(mut text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.contains(r"\ud") && !text.contains(r"\uD") {
        return text;
    }
    let unit = |text: &str, at: usize| {
        u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok()
    };
    let mut at = 0;
    while let Some(found) = (text.as_bytes().get(at..)).and_then(|it| memchr::memchr(b'\\', it)) {
        at += found;
        at += match (unit(&text, at), unit(&text, at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
            (Some(0xD800..=0xDFFF), _) => {
                text.to_mut().replace_range(at..at + 6, r"\ufffd");
                6
            }
            _ => 2,
        };
    }
    text
}

/// Finds the id of a message that cannot be parsed. SDKs write the id first or last, with at most
/// `jsonrpc` between it and the brace.
pub(crate) fn id(text: &str) -> Option<Value> {
    #[derive(Deserialize)]
    struct Head {
        id: Value,
    }
    // This works for a message that nests too deeply, because the parser skips unwanted values at
    // any depth.
    if let Ok(Head { id }) = serde_json::from_str(text) {
        return Some(id);
    }
    let compact = |end: String| {
        end.replace(char::is_whitespace, "")
            .replace(r#""jsonrpc":"2.0","#, "")
            .replace(r#","jsonrpc":"2.0""#, "")
    };
    let head = compact(text.chars().take(ID_SEARCH_LEN).collect());
    let tail = compact(
        text.chars()
            .rev()
            .take(ID_SEARCH_LEN)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .collect(),
    );
    let first = head
        .strip_prefix(r#"{"id":"#)
        .and_then(|rest| rest.split(',').next());
    let last = tail
        .strip_suffix('}')
        .and_then(|rest| Some(rest.rsplit_once(r#","id":"#)?.1));
    [first, last]
        .into_iter()
        .flatten()
        .find_map(|id| serde_json::from_str(id).ok())
}
