//! Renames properties for Anthropic, which accepts only names that match `[a-zA-Z0-9_.-]{1,64}`.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use toolnexus_core::name;

use super::{Object, walk};

/// The properties that were renamed in one tool's schema, kept so that a call's arguments can be
/// renamed back.
#[derive(Clone, Debug)]
pub(crate) struct RenamedKeys {
    /// The schema as the model saw it.
    schema: Value,
    /// Maps each new name to the original one.
    original: HashMap<String, String>,
}

impl RenamedKeys {
    /// Renames the properties that Anthropic would reject, at any depth. Returns `None` if there
    /// are none.
    pub(crate) fn rename(schema: &mut Value) -> Option<Self> {
        let mut keys = BTreeSet::new();
        walk::each_subschema(schema, &mut |schema| {
            keys.extend(
                schema
                    .get("properties")
                    .and_then(Value::as_object)
                    .into_iter()
                    .flat_map(Object::keys)
                    .cloned(),
            );
        });
        if keys.iter().all(|key| is_accepted(key)) {
            return None;
        }
        // Every valid tool name is also a valid property name, so the sanitizer for tool names
        // works here. It gets all the keys, so that a new name collides with none of them.
        let keys = Vec::from_iter(keys);
        let exposed = name::expose(&keys);
        let renamed: HashMap<_, _> = keys
            .into_iter()
            .zip(exposed)
            .filter(|(key, _)| !is_accepted(key))
            .collect();
        walk::each_subschema(schema, &mut |schema| rename_in(schema, &renamed));
        let root = schema.clone();
        walk::each_subschema(schema, &mut |schema| {
            if let Some(reference) = schema.get_mut("$ref")
                && let Some(new) = renamed_reference(reference, &root, &renamed)
            {
                *reference = new.into();
            }
        });
        let original = renamed.into_iter().map(|(old, new)| (new, old)).collect();
        Some(Self {
            schema: schema.clone(),
            original,
        })
    }

    /// Restores the original property names in `arguments`. Keys that the schema does not declare,
    /// such as those of a free-form map, are left alone.
    pub(crate) fn restore(&self, arguments: &mut Value) {
        self.restore_in(arguments, &[&self.schema]);
    }

    fn restore_in(&self, value: &mut Value, schemas: &[&Value]) {
        let mut schemas: Vec<&Value> = schemas
            .iter()
            .flat_map(|s| walk::alternatives(s, &self.schema))
            .collect();
        schemas.sort_unstable_by_key(|&schema| std::ptr::from_ref(schema));
        schemas.dedup_by_key(|schema| std::ptr::from_ref(*schema));
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let of_item = schemas
                        .iter()
                        .filter_map(|s| s["prefixItems"].get(index).or(s.get("items")));
                    self.restore_in(item, &of_item.collect::<Vec<_>>());
                }
            }
            Value::Object(object) => {
                *object = std::mem::take(object)
                    .into_iter()
                    .map(|entry| self.restore_entry(entry, &schemas))
                    .collect();
            }
            _ => {}
        }
    }

    fn restore_entry(
        &self,
        (key, mut value): (String, Value),
        schemas: &[&Value],
    ) -> (String, Value) {
        let declared: Vec<&Value> = schemas
            .iter()
            .filter_map(|s| s["properties"].get(&key))
            .collect();
        if declared.is_empty() {
            let patterns = schemas
                .iter()
                .filter_map(|s| s["patternProperties"].as_object())
                .flat_map(Object::values);
            let others = schemas.iter().filter_map(|s| s.get("additionalProperties"));
            self.restore_in(&mut value, &others.chain(patterns).collect::<Vec<_>>());
            return (key, value);
        }
        self.restore_in(&mut value, &declared);
        (self.original.get(&key).cloned().unwrap_or(key), value)
    }
}

fn is_accepted(key: &str) -> bool {
    (1..=64).contains(&key.len())
        && key
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

fn rename_in(schema: &mut Object, renamed: &HashMap<String, String>) {
    let new_name = |key: String| renamed.get(&key).cloned().unwrap_or(key);
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        *properties = std::mem::take(properties)
            .into_iter()
            .map(|(key, value)| (new_name(key), value))
            .collect();
    }
    for key in schema
        .get_mut("required")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        if let Value::String(key) = key {
            *key = new_name(std::mem::take(key));
        }
    }
}

/// Returns a `$ref` with the new names of the properties that it leads through. `root` has those
/// already. A property under a keyword that we do not know has kept its name.
fn renamed_reference(
    reference: &Value,
    root: &Value,
    renamed: &HashMap<String, String>,
) -> Option<String> {
    let pointer = walk::pointer(reference)?;
    let written = reference.as_str()?.replace("%2F", "/").replace("%2f", "/");
    let (mut reached, mut new) = (root, "#".to_owned());
    for (segment, decoded) in written.split('/').zip(pointer.split('/')).skip(1) {
        let (segment, next) = match reached.pointer(&format!("/{decoded}")) {
            Some(next) => (segment, next),
            None => {
                let name = renamed.get(&decoded.replace("~1", "/").replace("~0", "~"))?;
                (name.as_str(), reached.get(name)?)
            }
        };
        new.extend(["/", segment]);
        reached = next;
    }
    pointer.starts_with('/').then_some(new)
}
