//! Leaves the structured content of a large result as text, since it may only be passing through.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::json_repair;

const STRUCTURED: &str = "structuredContent";
/// The key of a result under which the text travels, as a string.
const UNPARSED: &str = "toolnexus/unparsed";

/// Reads a reply whose result has structured content, and leaves that unparsed. It returns `None`
/// for any other message.
pub(super) fn reply(message: &[u8]) -> Option<Value> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Reply<'a> {
        jsonrpc: Value,
        id: Value,
        #[serde(borrow)]
        result: BTreeMap<String, &'a RawValue>,
    }
    memchr::memmem::find(message, STRUCTURED.as_bytes())?;
    let text = json_repair::text(message);
    let mut reply: Reply<'_> = serde_json::from_str(&text).ok()?;
    // Older clients must be sent any other kind of value as text, so that needs a look inside.
    let structured = reply.result.remove(STRUCTURED)?.get();
    structured.starts_with('{').then_some(())?;
    let mut whole = json!({"jsonrpc": reply.jsonrpc, "id": reply.id, "result": {"content": []}});
    for (key, raw) in reply.result.iter().filter(|(_, it)| it.get() != "null") {
        whole["result"][key] = serde_json::from_str(raw.get()).ok()?;
    }
    whole["result"][UNPARSED] = structured.into();
    Some(whole)
}

/// Takes the text that [`reply`] has left in a result.
pub(in crate::client) fn take(result: &mut Value) -> Option<String> {
    match result.as_object_mut()?.swap_remove(UNPARSED)? {
        // A server could have set the key itself, so nothing is taken for granted.
        Value::String(json) if json.starts_with('{') => Some(json),
        _ => None,
    }
}

/// Checks that the text could be parsed, and puts it on one line, as stdio and event streams need.
pub(in crate::client) fn checked(json: String) -> serde_json::Result<String> {
    serde_json::from_str::<Parsable>(&json)?;
    // In valid JSON, a line can break only between two tokens.
    Ok(match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
        Some(_) => json.replace(['\n', '\r'], ""),
        None => json,
    })
}

/// Reads a value and keeps none of it. `IgnoredAny` would not do, since it accepts nesting and
/// numbers that a `Value` refuses.
struct Parsable;

impl<'de> Deserialize<'de> for Parsable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($kind:ty)?))*) => {$(
        fn $method<E>(self $(, _: $kind)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Parsable {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    accept!(visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        while fields.next_entry::<IgnoredAny, Self>()?.is_some() {}
        Ok(self)
    }
}
