//! The structured content of a result, which stays JSON text until somebody looks into it.
//!
//! A tree of values takes tens of times the memory of its text, and a gateway only passes it on.

use std::fmt;
use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

#[derive(Clone)]
pub(crate) enum Structured {
    Parsed(Value),
    Unparsed(Box<(String, OnceLock<Value>)>),
}

impl Structured {
    pub(crate) fn unparsed(json: String) -> Self {
        Self::Unparsed(Box::new((json, OnceLock::new())))
    }

    pub(crate) fn value(&self) -> &Value {
        match self {
            Self::Parsed(value) => value,
            Self::Unparsed(both) => both.1.get_or_init(|| parse(&both.0)),
        }
    }

    pub(crate) fn into_value(self) -> Value {
        match self {
            Self::Parsed(value) => value,
            Self::Unparsed(mut both) => both.1.take().unwrap_or_else(|| parse(&both.0)),
        }
    }
}

/// Whoever made the text has checked that it parses.
fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

impl PartialEq for Structured {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value()
    }
}

impl fmt::Debug for Structured {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value().fmt(f)
    }
}

impl Serialize for Structured {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(serializer)
    }
}

/// Reads a field that is there, so that `null` stays apart from a missing one.
pub(crate) fn keep_null<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Structured>, D::Error> {
    Value::deserialize(deserializer).map(|value| Some(Structured::Parsed(value)))
}
