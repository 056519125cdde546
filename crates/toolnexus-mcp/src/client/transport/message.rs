//! Reads what a server sends, on any transport, and puts it into the form that rmcp takes.
//!
//! rmcp skips a message that is not quite right, and its call then waits until its timeout.

use rmcp::model::{CustomResult, ErrorCode, ServerJsonRpcMessage, ServerResult};
use serde_json::{Map, Value, json};
use toolnexus_io::secrets::Secrets;

use super::{unparsed, unreadable};
use crate::json_repair::{self, Unreadable};

/// A message of more bytes than this is parsed on a thread, so that it holds up no other server.
pub(super) const MAX_QUICK_SIZE: usize = 128 << 10;
/// The code of the error that stands in for a reply which is over the size limit.
pub(in crate::client) const TOO_LARGE: ErrorCode = ErrorCode(-31413);
const WHOLE_TOOL: &str = "toolnexus/tool";

/// Returns the messages in `bytes`, of which a batch has several. A reply that cannot be parsed
/// becomes an error for its request, which is `request` if the transport can tell.
pub(super) fn read(bytes: &[u8], request: Option<&Value>, secrets: &Secrets) -> Vec<Value> {
    let unparsed = (bytes.len() > MAX_QUICK_SIZE).then(|| unparsed::reply(bytes));
    let whole = match unparsed.flatten() {
        Some(reply) => Ok(reply),
        None => json_repair::message(bytes).map(|(message, _)| message),
    };
    let messages = match whole.or_else(|error| unreadable::list_by_items(bytes).ok_or(error)) {
        Ok(Value::Array(batch)) => batch,
        Ok(one) => vec![one],
        Err(Unreadable { id, cause }) => {
            let failed = |id| {
                error(
                    &id,
                    ErrorCode::PARSE_ERROR,
                    &format!("its reply cannot be read: {cause}"),
                )
            };
            return Vec::from_iter(id.filter(|_| is_reply(bytes)).map(failed));
        }
    };
    let repair = |message| match message {
        Value::Object(message) => repair(message, request, secrets),
        _ => None,
    };
    messages.into_iter().filter_map(repair).collect()
}

/// Whether the start of a message that cannot be parsed is that of a reply.
pub(super) fn is_reply(start: &[u8]) -> bool {
    let find = |key: &str| memchr::memmem::find(start, key.as_bytes());
    let outcome = find(r#""result""#).or(find(r#""error""#));
    outcome.is_some_and(|at| find(r#""method""#).is_none_or(|method| at < method))
}

pub(super) fn error(id: &Value, code: ErrorCode, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

fn repair(
    mut message: Map<String, Value>,
    request: Option<&Value>,
    secrets: &Secrets,
) -> Option<Value> {
    if message.get("jsonrpc").is_none_or(|it| it != "2.0") {
        // A line of a log in JSON may have an `id` and an `error` too, but it also has other keys.
        let is_of_reply = |key: &String| ["jsonrpc", "id", "result", "error"].contains(&&**key);
        let has_outcome = message.contains_key("result") || message.contains_key("error");
        (has_outcome && message.contains_key("id") && message.keys().all(is_of_reply))
            .then_some(())?;
        message.insert("jsonrpc".to_owned(), "2.0".into());
    }
    // Some languages write each field of their message type, whether or not it has a value.
    message.retain(|key, value| !value.is_null() || key == "result");
    if message.contains_key("method") {
        message.remove("result");
        return Some(message.into());
    }
    if let Some(error) = message.get_mut("error") {
        repair_error(error, secrets);
        message.remove("result");
        if let Some(request) = request {
            // Middleware may refuse a request without knowing its id.
            message.insert("id".to_owned(), request.clone());
        }
    }
    if !message.contains_key("result") && !message.contains_key("error") {
        let cause = "its reply has neither a result nor an error";
        return Some(error(message.get("id")?, ErrorCode::INTERNAL_ERROR, cause));
    }
    match message.get_mut("result") {
        Some(result @ Value::Null) => *result = json!({}),
        Some(result) if result.get("content").is_none() => {
            unreadable::replace_deep_items(result);
            let tools = result.get_mut("tools").and_then(Value::as_array_mut);
            tools.into_iter().flatten().for_each(wrap_tool);
        }
        _ => {}
    }
    Some(message.into())
}

fn repair_error(error: &mut Value, secrets: &Secrets) {
    let words = match error.get("message").unwrap_or(error) {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    if !error.is_object() {
        *error = json!({});
    }
    // rmcp logs some errors, so their secrets are hidden before it sees them.
    error["message"] = secrets.hide(words).into();
    let code = error["code"]
        .as_i64()
        .or_else(|| error["code"].as_str()?.parse().ok());
    let code = code.and_then(|code| i32::try_from(code).ok());
    error["code"] = json!(code.map_or(ErrorCode::INTERNAL_ERROR, ErrorCode));
}

/// rmcp needs each tool's name and input schema, for the headers of revision 2026-07-28. It drops
/// the fields that it does not know, so the whole tool travels in `_meta`.
fn wrap_tool(tool: &mut Value) {
    let name = tool["name"].as_str().unwrap_or_default().to_owned();
    let schema = tool["inputSchema"].as_object().cloned().unwrap_or_default();
    let whole = tool.take();
    *tool = json!({"name": name, "inputSchema": schema, "_meta": {}});
    tool["_meta"][WHOLE_TOOL] = whole;
}

/// Returns a listed tool as its server sent it.
pub(in crate::client) fn unwrap_tool(tool: &Value) -> &Value {
    tool["_meta"].get(WHOLE_TOOL).unwrap_or(tool)
}

/// Takes the result out of a reply to a tool call. rmcp would only copy it, and lose what it does
/// not know.
pub(super) fn take_tool_result(message: &mut Value) -> Option<Value> {
    let result = message.get_mut("result")?;
    let is_complete = result.get("resultType").is_none_or(|it| it == "complete");
    (is_complete && result["content"].is_array()).then(|| std::mem::replace(result, json!({})))
}

pub(super) fn typed(mut message: Value) -> Option<ServerJsonRpcMessage> {
    match take_tool_result(&mut message) {
        Some(result) => {
            let id = serde_json::from_value(message["id"].take()).ok()?;
            let result = ServerResult::CustomResult(CustomResult(result));
            Some(ServerJsonRpcMessage::response(result, id))
        }
        None => serde_json::from_value(message).ok(),
    }
}
