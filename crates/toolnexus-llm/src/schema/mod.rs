//! Rewrites a JSON Schema into one that providers accept. The result may allow more values than the
//! original, but never fewer.

mod keys;
mod root;
mod walk;

use serde_json::{Map, Value, json};

pub(crate) use self::keys::RenamedKeys;

type Object = Map<String, Value>;

/// Applies the rewrites that every provider needs: the root becomes a plain object, and every array
/// gets an `items` schema. An invalid schema is repaired first, and `note` is told of each repair.
pub(crate) fn portable(schema: &Value, mut note: impl FnMut(String)) -> Value {
    let mut repaired = schema.clone();
    for change in toolnexus_io::schema::repair(&mut repaired) {
        note(change);
    }
    let mut schema = root::plain_object(&repaired);
    walk::each_subschema(&mut schema, &mut ensure_items);
    schema
}

fn ensure_items(schema: &mut Object) {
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
