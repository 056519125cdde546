//! Rewrites a JSON Schema into one that providers accept. The result may allow more values than the
//! original, but never fewer.

mod gemini;
mod keys;
mod root;
#[cfg(feature = "client")]
mod strict;
mod walk;

use serde_json::{Map, Value, json};
use toolnexus_io::schema::{is_portable_pattern, repair};

pub(crate) use self::gemini::rewrite as for_gemini;
pub(crate) use self::keys::RenamedKeys;
#[cfg(feature = "client")]
pub(crate) use self::strict::rewrite as strict;

type Object = Map<String, Value>;

/// Applies the rewrites that every provider needs: the root becomes a plain object, and every array
/// gets an `items` schema. An invalid schema is repaired first. `note` is told of each change that
/// gives a schema another meaning.
pub(crate) fn portable(schema: &Value, mut note: impl FnMut(String)) -> Value {
    let mut repaired = schema.clone();
    // Providers read a schema as draft 2020-12 whatever it says, and draft 4 is not valid as that.
    if let Value::Object(root) = &mut repaired {
        let is_old = |draft: &str| draft.contains("draft-04") || draft.contains("draft-03");
        root.retain(|key, value| key != "$schema" || !value.as_str().is_some_and(is_old));
    }
    repair(&mut repaired).into_iter().for_each(&mut note);
    let mut schema = root::plain_object(&repaired);
    let mut pointers = Vec::new();
    walk::each_subschema(&mut schema, &mut |schema| {
        ensure_items(schema);
        spell_out_booleans(schema);
        remove_what_is_not_portable(schema, &mut note);
        pointers.extend(schema.get("$ref").and_then(walk::pointer));
    });
    // A reference may have led into a keyword that is now gone.
    if pointers.iter().any(|it| schema.pointer(it).is_none()) {
        repair(&mut schema).into_iter().for_each(note);
    }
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

/// Ollama takes only an object as the schema of a property or of a branch.
fn spell_out_booleans(schema: &mut Object) {
    for (key, value) in schema {
        let inner: Vec<&mut Value> = match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().collect(),
            ("anyOf", Value::Array(branches)) => branches.iter_mut().collect(),
            _ => continue,
        };
        for schema in inner.into_iter().filter(|it| it.is_boolean()) {
            *schema = if *schema == true {
                json!({})
            } else {
                json!({"not": {}})
            };
        }
    }
}

/// Removes the keywords that a provider would fail on. OpenAI compiles each pattern with Python,
/// which lacks `\p{…}` and much else.
fn remove_what_is_not_portable(schema: &mut Object, note: &mut impl FnMut(String)) {
    let is_taken = |key: &str, value: &Value| match (key, value) {
        ("pattern", Value::String(pattern)) => is_portable_pattern(pattern),
        ("patternProperties", Value::Object(it)) => it.keys().all(|it| is_portable_pattern(it)),
        ("$ref", Value::String(reference)) => reference.starts_with('#'),
        ("$id", Value::String(id)) => !id.trim_end_matches('#').contains('#'),
        _ => true,
    };
    for key in ["pattern", "patternProperties", "$ref", "$id"] {
        if schema.get(key).is_none_or(|value| is_taken(key, value)) {
            continue;
        }
        note(format!(
            "not every provider takes its `{key}`, which is left out"
        ));
        match (key, schema.shift_remove(key)) {
            // The model can still read it there, and a call is still checked against it.
            ("pattern", Some(Value::String(pattern))) => {
                let said = schema.get("description").and_then(Value::as_str);
                let said = format!("{} It must match {pattern}", said.unwrap_or_default());
                schema.insert("description".to_owned(), said.trim_start().into());
            }
            // The properties that it allowed would now be forbidden.
            ("patternProperties", _) => schema
                .retain(|key, _| key != "additionalProperties" && key != "unevaluatedProperties"),
            _ => {}
        }
    }
}
