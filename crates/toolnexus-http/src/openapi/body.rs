//! Turns an operation's request body into tool arguments.

use std::collections::HashSet;

use serde_json::{Value, json};
use toolnexus_io::fields::Problem;

use super::document::Document;
use super::inputs::{Input, Inputs};
use super::style::read_style;
use crate::request::{Encoding, Field, Payload, Shape, Style, file_schema};

/// The most subschemas that are examined to find the properties of one object.
const MAX_PARTS: usize = 64;

/// Reads a request body. A plain object gives one argument for each property, and any other schema
/// becomes the single argument `body`.
pub(super) fn read<'a>(
    document: &'a Document,
    body: &'a Value,
    inputs: &mut Inputs<'a>,
) -> Result<Option<Payload>, Problem> {
    let body = document.resolve(body)?;
    let offers = body["content"].as_object().into_iter().flatten();
    let Some((encoding, media_type, media)) = offers
        .map(|(media_type, media)| (encoding(document, media_type, media), media_type, media))
        .min_by_key(|offer| offer.0)
    else {
        return Ok(None);
    };
    let (schema, is_required) = (&media["schema"], body["required"] == true);
    let media_type = match encoding {
        Encoding::Json if media_type.contains('*') => mime::APPLICATION_JSON.to_string(),
        Encoding::Raw if media_type.starts_with("multipart/") => {
            return Err(format!("its body is {media_type}, which cannot be made"));
        }
        _ => media_type.clone(),
    };

    let parts = parts(document, schema, &["allOf"]);
    let mut seen = HashSet::new();
    let properties = parts
        .iter()
        .rev()
        .filter_map(|part| part["properties"].as_object())
        .flatten();
    let properties: Vec<_> = properties
        .filter(|(name, _)| seen.insert(*name))
        .filter(|(_, schema)| !inputs.converter.is_read_only(schema))
        .collect();
    let is_plain = |part: &&Value| {
        let is_open = !matches!(
            part["additionalProperties"],
            Value::Null | Value::Bool(false)
        );
        !is_open
            && ["$ref", "oneOf", "anyOf", "patternProperties"]
                .iter()
                .all(|key| part.get(key).is_none())
    };
    let is_known = !seen.is_empty()
        || parts
            .iter()
            .any(|part| part["additionalProperties"] == false);
    let is_flat = encoding != Encoding::Raw
        && is_known
        && parts.len() < MAX_PARTS
        && parts.iter().all(is_plain);
    let required: HashSet<&str> = parts
        .iter()
        .filter_map(|part| part["required"].as_array())
        .flatten()
        .filter_map(Value::as_str)
        .collect();

    let (mut fields, mut files) = (Vec::new(), Vec::new());
    for (name, schema) in properties {
        let mut field = field(name, &media["encoding"][name], encoding)?;
        let file = file(document, schema).filter(|_| encoding == Encoding::Multipart);
        field.is_file = file.is_some();
        if is_flat {
            let schema = file.unwrap_or_else(|| inputs.converter.convert(schema));
            let is_required = is_required && required.contains(name.as_str());
            field.argument = inputs.add(Input {
                name,
                place: "body",
                schema,
                description: &Value::Null,
                is_required,
            });
        } else {
            files.extend(file.map(|file| (name.clone(), file)));
        }
        fields.push(field);
    }
    let shape = match is_flat {
        true => Shape::Fields,
        false => {
            let schema = match encoding {
                Encoding::Raw if is_text(&media_type) => {
                    json!({"type": "string", "contentMediaType": media_type})
                }
                Encoding::Raw => file_schema(),
                _ if !files.is_empty() => {
                    let others = fields
                        .iter()
                        .filter(|field| !field.is_file)
                        .map(|field| (field.name.clone(), json!({})));
                    json!({"type": "object", "properties": Value::from_iter(files.into_iter().chain(others))})
                }
                _ => inputs.converter.convert(schema),
            };
            let description = if encoding == Encoding::Raw && !is_text(&media_type) {
                &Value::Null
            } else {
                &body["description"]
            };
            Shape::Whole(inputs.add(Input {
                name: "body",
                place: "request",
                schema,
                description,
                is_required,
            }))
        }
    };
    Ok(Some(Payload {
        media_type,
        encoding,
        shape,
        fields,
        is_required,
    }))
}

pub(super) fn is_json(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.ends_with("/json") || essence.ends_with("+json")
}

fn is_text(media_type: &str) -> bool {
    let essence = essence(media_type);
    essence.starts_with("text/")
        || ["xml", "yaml", "ndjson", "graphql"]
            .iter()
            .any(|end| essence.ends_with(end))
}

fn essence(media_type: &str) -> String {
    media_type
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase()
}

fn encoding(document: &Document, media_type: &str, media: &Value) -> Encoding {
    match essence(media_type).as_str() {
        essence if is_json(essence) => Encoding::Json,
        "*/*"
            if media
                .get("schema")
                .is_some_and(|schema| file(document, schema).is_none()) =>
        {
            Encoding::Json
        }
        "application/x-www-form-urlencoded" => Encoding::Form,
        "multipart/form-data" => Encoding::Multipart,
        _ => Encoding::Raw,
    }
}

fn field(name: &str, rules: &Value, encoding: Encoding) -> Result<Field, Problem> {
    let has_style = ["style", "explode", "allowReserved"]
        .iter()
        .any(|key| rules.get(key).is_some());
    // `contentType` may be a list or a wildcard, and then the caller chooses the type.
    let media_type = rules["contentType"]
        .as_str()
        .filter(|media_type| !media_type.contains([',', '*']));
    let mut field = match media_type {
        _ if has_style => read_style(name, rules, Style::Form)?,
        Some(media_type) if is_json(media_type) && encoding == Encoding::Form => {
            Field::new(name, Style::Json(true))
        }
        _ => Field::new(name, Style::Items),
    };
    field.media_type = media_type.map(str::to_owned);
    Ok(field)
}

/// If `schema` describes a file or a list of files, returns the schema that a model gets in its
/// place.
fn file(document: &Document, schema: &Value) -> Option<Value> {
    let parts = parts(document, schema, &["allOf", "anyOf", "oneOf", "items"]);
    let is_bytes = |part: &&Value| {
        part["format"] == "binary"
            || part.get("contentMediaType").is_some() && part.get("contentEncoding").is_none()
    };
    let is_list = parts.iter().any(|part| part.get("items").is_some());
    parts.iter().any(is_bytes).then(|| {
        if is_list {
            json!({"type": "array", "items": file_schema()})
        } else {
            file_schema()
        }
    })
}

/// Returns `schema` and the subschemas that `keywords` lead to. A reference that cannot be resolved
/// is returned unchanged.
fn parts<'a>(document: &'a Document, schema: &'a Value, keywords: &[&str]) -> Vec<&'a Value> {
    let (mut parts, mut pending) = (Vec::new(), vec![schema]);
    while parts.len() < MAX_PARTS
        && let Some(part) = pending.pop()
    {
        let part = document.resolve(part).unwrap_or(part);
        for inner in keywords.iter().filter_map(|keyword| part.get(keyword)) {
            pending.extend(
                inner
                    .as_array()
                    .map_or(std::slice::from_ref(inner), Vec::as_slice),
            );
        }
        parts.push(part);
    }
    parts
}
