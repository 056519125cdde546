//! JSON that other languages write and ours cannot read. Skipped in silence, it would leave the
//! other side waiting for its timeout.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

/// Deeper than this, a message may pass the 128 levels that the parser takes.
const MAY_BE_DEEP: usize = 126;
/// How much of each end of a broken message is searched for its id.
const END: usize = 96;

/// A message that cannot be read, with its id if that can be told.
pub(crate) struct Unreadable {
    pub(crate) id: Option<Value>,
    pub(crate) cause: String,
}

/// The message, with U+FFFD for each invalid byte and each half of a surrogate pair.
pub(crate) fn message(line: &[u8]) -> Result<Cow<'_, str>, Unreadable> {
    let line = line.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(line);
    let text = surrogates(String::from_utf8_lossy(line));
    let parsed = match text
        .bytes()
        .filter(|byte| b"[{".contains(byte))
        .nth(MAY_BE_DEEP)
    {
        Some(_) => serde_json::from_str::<Value>(&text).map(drop),
        None => serde_json::from_str::<IgnoredAny>(&text).map(drop),
    };
    match parsed {
        Ok(()) => Ok(text),
        Err(error) if error.to_string().starts_with("recursion") => Err(Unreadable {
            id: id(&text),
            cause: "it nests deeper than 128 levels".to_owned(),
        }),
        Err(error) => Err(Unreadable {
            id: id(&text),
            cause: format!("it is not JSON: {error}"),
        }),
    }
}

/// JavaScript leaves half a pair where it cuts a string inside an emoji.
pub(crate) fn surrogates(text: Cow<'_, str>) -> Cow<'_, str> {
    if !text.contains(r"\ud") && !text.contains(r"\uD") {
        return text;
    }
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok();
    let (mut mended, mut at) = (text.to_string(), 0);
    while let Some(found) = text
        .as_bytes()
        .get(at..)
        .and_then(|rest| rest.iter().position(|&byte| byte == b'\\'))
    {
        at += found;
        at += match (unit(at), unit(at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => 12,
            (Some(0xD800..=0xDFFF), _) => {
                mended.replace_range(at..at + 6, r"\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended.into()
}

/// SDKs write the id first or last, with at most `jsonrpc` beside it.
fn id(text: &str) -> Option<Value> {
    #[derive(Deserialize)]
    struct Head {
        id: Value,
    }
    // Skipping a value has no limit of depth.
    if let Ok(Head { id }) = serde_json::from_str(text) {
        return Some(id);
    }
    let tight = |end: String| {
        end.replace(char::is_whitespace, "")
            .replace(r#""jsonrpc":"2.0","#, "")
            .replace(r#","jsonrpc":"2.0""#, "")
    };
    let head = tight(text.chars().take(END).collect());
    let tail = tight(
        text.chars()
            .rev()
            .take(END)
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
