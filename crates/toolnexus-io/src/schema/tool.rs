//! Repairs an MCP tool object, so that the official SDKs' clients take it.
//!
//! They check the type of each field, and the TypeScript client compiles every output schema with
//! Ajv as soon as it has the list.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use super::keywords::{exclusive_bounds, shown};
use super::{Object, each_reachable, has_names, pattern};

const MAX_SUMMARIZED: usize = 3;
const HINTS: [&str; 4] = [
    "readOnlyHint",
    "destructiveHint",
    "idempotentHint",
    "openWorldHint",
];

/// Repairs the fields and the schemas of a tool. A field that is `null` is removed in silence, since
/// that is how some languages write a field that is left out.
pub fn repair(tool: &mut Object) -> Vec<String> {
    let mut changes = Vec::new();
    let mut keep_valid = |object: &mut Object, is_valid: fn(&str, &Value) -> bool| {
        object.retain(|key, value| {
            let is_kept = is_valid(key, value);
            if !is_kept && !value.is_null() {
                changes.push(format!(
                    "`{key}` cannot be {}, and is left out",
                    shown(value)
                ));
            }
            is_kept
        });
    };
    keep_valid(tool, |key, value| match key {
        "title" | "description" => value.is_string(),
        "_meta" | "annotations" | "execution" | "outputSchema" => value.is_object(),
        "icons" => value.as_array().is_some_and(|it| it.iter().all(is_icon)),
        _ => true,
    });
    for key in ["annotations", "execution"] {
        if let Some(Value::Object(inner)) = tool.get_mut(key) {
            keep_valid(inner, |key, value| match key {
                "title" => value.is_string(),
                "taskSupport" => ["required", "optional", "forbidden"]
                    .iter()
                    .any(|it| value == it),
                _ => !HINTS.contains(&key) || value.is_boolean(),
            });
        }
    }

    if let Some(schema @ Value::Object(_)) = tool.get_mut("inputSchema") {
        let mut own = super::repair(schema);
        if schema.get("type").is_some_and(|it| it != "object") {
            own.push(format!(
                "`type` is {}, and is read as \"object\"",
                schema["type"]
            ));
        }
        schema["type"] = "object".into();
        own.extend(properties_as_objects(schema));
        changes.extend(own.iter().map(|it| format!("in its input schema, {it}")));
    }
    if let Some(schema) = tool.get_mut("outputSchema") {
        match output(schema) {
            Ok(own) => changes.extend(own.iter().map(|it| format!("in its output schema, {it}"))),
            Err(why) => {
                tool.shift_remove("outputSchema");
                changes.push(format!("its output schema is left out: {why}"));
            }
        }
    }
    changes.dedup();
    changes
}

/// One sentence about the repairs of a tool, with the first few of them.
pub fn summary(tool: &str, repairs: &[String]) -> String {
    let (shown, more) = repairs.split_at(repairs.len().min(MAX_SUMMARIZED));
    let more = (!more.is_empty()).then(|| format!("; and {} more", more.len()));
    format!(
        "the tool `{tool}` is repaired: {}{}",
        shown.join("; "),
        more.unwrap_or_default()
    )
}

fn is_icon(icon: &Value) -> bool {
    let is_texts = |it: &Value| {
        it.as_array()
            .is_some_and(|it| it.iter().all(Value::is_string))
    };
    icon["src"].is_string()
        && icon.get("mimeType").is_none_or(Value::is_string)
        && icon.get("sizes").is_none_or(is_texts)
        && icon
            .get("theme")
            .is_none_or(|it| it == "light" || it == "dark")
}

/// Spells out `true` and `false` as the schema of a property, since MCP allows only objects there.
fn properties_as_objects(schema: &mut Value) -> Vec<String> {
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut);
    let spell_out = |(name, property): (&String, &mut Value)| {
        let allows = property.as_bool()?;
        *property = if allows {
            json!({})
        } else {
            json!({"not": {}})
        };
        Some(format!(
            "the schema of `{name}` is {allows}, and is written as {property}"
        ))
    };
    properties
        .into_iter()
        .flatten()
        .filter_map(spell_out)
        .collect()
}

/// Repairs an output schema, or says why it cannot be kept.
fn output(schema: &mut Value) -> Result<Vec<String>, String> {
    if has_names(schema) {
        return Err("clients do not agree on its anchors and inner ids".to_owned());
    }
    let mut changes = super::repair(schema);
    let mut has_negation = false;
    each_reachable(schema, |schema| {
        has_negation |= ["not", "oneOf", "if", "patternProperties"]
            .iter()
            .any(|key| schema.contains_key(*key));
        changes.extend(exclusive_bounds(schema));
        let kind = schema.get("type").cloned().unwrap_or_default();
        let allows_null = kind == "null"
            || kind
                .as_array()
                .is_some_and(|it| it.contains(&"null".into()));
        schema.retain(|key, value| {
            let is_kept = match key.as_str() {
                "pattern" => value.as_str().is_some_and(pattern::is_portable),
                "patternProperties" => {
                    let mut patterns = value.as_object().into_iter().flatten();
                    patterns.all(|(it, _)| pattern::is_portable(it))
                }
                "nullable" => {
                    !kind.is_null() && (*value == true || *value == false && !allows_null)
                }
                "$id" => value.as_str().is_some_and(is_plain_id),
                "$async" | "$dynamicRef" | "$recursiveAnchor" | "$recursiveRef" | "id" => false,
                "formatExclusiveMaximum"
                | "formatExclusiveMinimum"
                | "formatMaximum"
                | "formatMinimum" => false,
                _ => true,
            };
            if !is_kept {
                changes.push(format!(
                    "not every client takes `{key}` as {}, and it is left out",
                    shown(value)
                ));
            }
            is_kept
        });
    });
    if !changes.is_empty() {
        // A reference may have led into a keyword that is now gone.
        changes.extend(super::repair(schema));
    }
    // A client refuses a result that does not fit. Under these keywords, or under a draft that the
    // repairs do not follow, removing a rule can make the whole schema stricter.
    let is_draft_4 = schema["$schema"]
        .as_str()
        .is_some_and(|it| it.contains("draft-04"));
    if let Some(change) = changes.first().filter(|_| has_negation || is_draft_4) {
        return Err(change.clone());
    }
    changes.extend(properties_as_objects(schema));
    each_reachable(schema, |schema| changes.extend(encode_reference(schema)));
    Ok(changes)
}

/// Writes a `$ref` as a well-formed URI, if it has a character that Ajv would read otherwise than we do.
fn encode_reference(schema: &mut Object) -> Option<String> {
    const ENCODED: &AsciiSet = &CONTROLS.add(b' ').add(b'#').add(b'%');
    let reference = schema.get_mut("$ref")?;
    let (document, fragment) = reference.as_str()?.split_once('#')?;
    let meant = percent_decode_str(fragment).decode_utf8_lossy();
    let is_escape = |after: &str| {
        let digits = after.get(..2).unwrap_or("?");
        digits.bytes().all(|it| it.is_ascii_hexdigit()) && !digits.eq_ignore_ascii_case("2f")
    };
    let is_clear = fragment.split('%').skip(1).all(is_escape)
        && !meant.contains(char::REPLACEMENT_CHARACTER)
        && !fragment.contains(|it: char| it == '#' || it.is_control());
    let right = Value::from(format!(
        "{document}#{}",
        utf8_percent_encode(&meant, ENCODED)
    ));
    (!is_clear && right != *reference).then(|| {
        let wrong = std::mem::replace(reference, right);
        format!(
            "the `$ref` {} is written as {}",
            shown(&wrong),
            shown(reference)
        )
    })
}

/// Whether an id is a URI without a fragment, and not that of a metaschema, which Ajv has already.
fn is_plain_id(id: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:/".contains(&byte);
    !id.is_empty()
        && id.bytes().all(is_plain)
        && !id.starts_with("urn:")
        && !id.contains("json-schema.org")
}
