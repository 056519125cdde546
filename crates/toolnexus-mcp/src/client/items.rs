//! Reads the prompts, resources and templates that a server has listed, and repairs what it can.

use rmcp::model;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use toolnexus_core::{Notice, NoticeKind};
use toolnexus_io::secrets::Secrets;

use super::catalog::Kind;
use super::transport::why_unreadable;

/// The most notices about one list. One more counts the rest.
const MAX_NOTICES: usize = 20;

/// Returns the items that can be used, and a notice for each that was repaired or left out.
pub(super) fn read<T: DeserializeOwned>(
    kind: Kind,
    listed: &[Value],
    secrets: &Secrets,
) -> (Vec<T>, Vec<Notice>) {
    let (what, key) = match kind {
        Kind::Prompts => ("prompt", "name"),
        Kind::Resources => ("resource", "uri"),
        Kind::Templates => ("resource template", "uriTemplate"),
    };
    let (mut items, mut notices) = (Vec::new(), Vec::new());
    for (index, item) in listed.iter().enumerate() {
        let which = || match item[key].as_str().or(item["name"].as_str()) {
            Some(name) => format!("the {what} `{name}`"),
            None => format!("the {what} number {}", index + 1),
        };
        let mut repairs = Vec::new();
        match read_one(kind, key, item.clone(), &mut repairs) {
            Ok(item) => {
                items.push(item);
                if !repairs.is_empty() {
                    let message = format!("{} is repaired: {}", which(), repairs.join("; "));
                    notices.push(Notice::new(NoticeKind::Warning, secrets.hide(message)));
                }
            }
            Err(problem) => {
                let message = format!("{} is malformed: {problem}", which());
                notices.push(Notice::new(NoticeKind::Skipped, secrets.hide(message)));
            }
        }
    }
    if notices.len() > MAX_NOTICES {
        let more = notices.drain(MAX_NOTICES..).len();
        let message = format!("{more} more {what}s are repaired or left out");
        notices.push(Notice::new(NoticeKind::Warning, message));
    }
    (items, notices)
}

fn read_one<T: DeserializeOwned>(
    kind: Kind,
    key: &str,
    mut item: Value,
    repairs: &mut Vec<String>,
) -> Result<T, String> {
    if let Some(cause) = why_unreadable(&item) {
        return Err(cause.to_owned());
    } else if !item[key].is_string() {
        return Err(format!("it has no `{key}`"));
    } else if !item["name"].is_string() {
        item["name"] = item[key].clone();
        repairs.push(format!("it has no `name`, and gets its `{key}` as one"));
    }
    match kind {
        Kind::Prompts => {
            let arguments = item.get_mut("arguments").and_then(Value::as_array_mut);
            for argument in arguments.into_iter().flatten() {
                remove_invalid::<model::PromptArgument>(argument, key, repairs);
            }
            remove_invalid::<model::Prompt>(&mut item, key, repairs);
        }
        Kind::Resources => remove_invalid::<model::Resource>(&mut item, key, repairs),
        Kind::Templates => remove_invalid::<model::ResourceTemplate>(&mut item, key, repairs),
    }
    serde_json::from_value(item).map_err(|error| error.to_string())
}

/// Removes each optional field that MCP's type `T` does not take. `name` and `key` are required.
fn remove_invalid<T: DeserializeOwned>(item: &mut Value, key: &str, repairs: &mut Vec<String>) {
    let required = Map::from_iter(["name", key].map(|it| (it.to_owned(), item[it].clone())));
    if T::deserialize(&*item).is_ok() || T::deserialize(&required).is_err() {
        return;
    }
    if let Value::Object(fields) = item {
        fields.retain(|field, value| {
            let mut alone = required.clone();
            alone.insert(field.clone(), value.clone());
            let is_valid = T::deserialize(&alone).is_ok();
            repairs.extend((!is_valid).then(|| format!("`{field}` is not valid, and is left out")));
            is_valid
        });
    }
}
