//! Rewrites a JSON Schema into one that providers accept. It may get looser, never stricter.

mod keys;
mod root;
mod walk;

use serde_json::{Map, Value, json};

pub(crate) use self::keys::RenamedKeys;

type Object = Map<String, Value>;

/// What every provider needs: a plain object at the root, and `items` in each array.
pub(crate) fn portable(schema: &Value) -> Value {
    let mut schema = root::plain_object(schema);
    walk::each_subschema(&mut schema, &mut give_items);
    schema
}

fn give_items(schema: &mut Object) {
    // Draft 7 wrote a tuple as a list under `items`, which no provider takes.
    if let Some(tuple @ Value::Array(_)) = schema.get("items") {
        schema.insert("prefixItems".to_owned(), tuple.clone());
    }
    let is_array = match schema.get("type") {
        Some(Value::Array(types)) => types.iter().any(|kind| kind == "array"),
        kind => kind.is_some_and(|kind| kind == "array"),
    };
    if !schema.get("items").map_or(!is_array, Value::is_object) {
        schema.insert("items".to_owned(), json!({}));
    }
}
