//! Writes into JSON that a provider sent, where indexing would panic on a value of another type.

use serde_json::{Map, Value};

/// The field of an object. Anything else becomes an object first.
pub(crate) fn field<'a>(object: &'a mut Value, key: &str) -> &'a mut Value {
    if !object.is_object() {
        *object = Map::new().into();
    }
    &mut object[key]
}

/// Adds an item to an array. Anything else becomes an array first.
pub(crate) fn push(array: &mut Value, item: Value) {
    match array {
        Value::Array(items) => items.push(item),
        other => *other = vec![item].into(),
    }
}

/// The last item of an array that `is_it` accepts.
pub(crate) fn last_where(array: &mut Value, is_it: impl Fn(&Value) -> bool) -> Option<&mut Value> {
    array.as_array_mut()?.iter_mut().rfind(|item| is_it(item))
}

pub(crate) fn append(text: &mut Value, more: &str) {
    match text {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

/// Copies each field of `from` that is not null.
pub(crate) fn overlay(onto: &mut Value, from: &Value) {
    for (key, value) in fields(from).filter(|(_, value)| !value.is_null()) {
        *field(onto, key) = value.clone();
    }
}

/// Objects merge, arrays join, and `null` removes a field.
pub(crate) fn merge(onto: &mut Value, from: &Value) {
    match (onto, from) {
        (Value::Object(onto), Value::Object(from)) => {
            for (key, value) in from {
                match value {
                    Value::Null => drop(onto.shift_remove(key)),
                    _ => merge(onto.entry(key).or_insert(Value::Null), value),
                }
            }
        }
        (Value::Array(onto), Value::Array(from)) => onto.extend_from_slice(from),
        (onto, _) => *onto = from.clone(),
    }
}

pub(crate) fn fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// The text, or an empty one.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The count, or zero.
pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// An object of the fields that are not null.
pub(crate) fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
