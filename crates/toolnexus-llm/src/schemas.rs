use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use toolnexus_core::{Error, ErrorKind, Notice, NoticeKind, Tool, ToolResult, ToolSpec};

use crate::schema::{self, RenamedKeys};
use crate::{Style, ToolCall};

/// Translates a list of tools into one provider's format, and translates that provider's tool calls
/// back.
///
/// Use this when you send requests to the model yourself. Put [`tools`](Self::tools) in the
/// request, read the model's calls with [`calls`](Self::calls), run them, and send the results back
/// with [`messages`](Self::messages).
///
/// A provider rejects the whole request if it cannot accept one tool's schema, so each schema is
/// rewritten as far as the provider requires. The rewritten schema may be looser than the original.
/// When a call is executed, it is still validated against the tool's own schema.
///
/// # Examples
///
/// ```
/// use serde_json::{Value, json};
/// use toolnexus_core::{FnTool, ToolList, ToolResult, ToolSource};
/// use toolnexus_llm::{Style, ToolSchemas};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let source = ToolList::new("demo", [FnTool::new("ping", "Answers.", |_: Value| "pong")]);
/// let schemas = ToolSchemas::new(Style::OpenAi, &source.tools().await?)?;
/// assert_eq!(schemas.tools()[0]["function"]["name"], "ping");
///
/// let reply = json!({
///     "role": "assistant",
///     "tool_calls": [{"id": "1", "function": {"name": "ping", "arguments": "{}"}}],
/// });
/// let call = schemas.calls(&reply)?.remove(0);
///
/// let messages = schemas.messages(&[(call, ToolResult::text("pong"))]);
/// assert_eq!(messages, [json!({"role": "tool", "tool_call_id": "1", "content": "pong"})]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct ToolSchemas {
    style: Style,
    tools: Value,
    renamed: HashMap<String, RenamedKeys>,
    notices: Vec<Notice>,
}

impl ToolSchemas {
    /// Translates `tools` into the format of `style`, keeping their order.
    ///
    /// # Errors
    ///
    /// Returns [`LimitExceeded`](ErrorKind::LimitExceeded) if there are more tools than the
    /// provider accepts: 128 for OpenAI chat and 512 for Gemini. A tool is never dropped to make
    /// the list fit.
    pub fn new(style: Style, tools: &[Arc<dyn Tool>]) -> Result<Self, Error> {
        let specs = tools.iter().map(|tool| tool.spec());
        Self::of_specs(
            style,
            Vec::from_iter(specs.filter(|it| it.is_for_models())).into_iter(),
        )
    }

    pub(crate) fn of_specs<'a>(
        style: Style,
        tools: impl ExactSizeIterator<Item = &'a ToolSpec>,
    ) -> Result<Self, Error> {
        let dialect = style.dialect();
        if tools.len() > dialect.max_tools {
            let message = format!(
                "{style} takes at most {} tools, and there are {}. Switch some off, \
                 or let the model discover them, as the preset `discover` does",
                dialect.max_tools,
                tools.len(),
            );
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let mut renamed = HashMap::new();
        let (mut declared, mut notices) = (Vec::new(), Vec::new());
        for spec in tools {
            let mut schema = schema::portable(spec.input_schema(), |change| {
                let message = format!("in the schema of `{}`, {change}", spec.name());
                notices.push(Notice::new(NoticeKind::Warning, message));
            });
            if dialect.restricts_keys
                && let Some(keys) = RenamedKeys::rename(&mut schema)
            {
                renamed.insert(spec.name().to_owned(), keys);
            }
            declared.push((spec, schema));
        }
        let tools = (dialect.tools)(declared);
        Ok(Self {
            style,
            tools,
            renamed,
            notices,
        })
    }

    /// Returns what had to be repaired in schemas that were not valid.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// Returns the JSON array to send as the `tools` field of a request.
    pub fn tools(&self) -> &Value {
        &self.tools
    }

    /// Extracts the tool calls from a model's reply. The list is empty if the model made none.
    ///
    /// `reply` may be the whole response body, the model's message from that body, or a single
    /// call. Arguments that were renamed for the provider get their original names back.
    ///
    /// # Errors
    ///
    /// Returns an error if `reply` has none of those shapes in this style. That includes an error
    /// response from the provider, whose message is then quoted.
    pub fn calls(&self, reply: &Value) -> Result<Vec<ToolCall>, Error> {
        let dialect = self.style.dialect();
        let mut calls: Vec<ToolCall> = match ((dialect.call)(reply), (dialect.items)(reply)) {
            (Some(call), _) => vec![call],
            (None, Some(items)) => items.iter().filter_map(dialect.call).collect(),
            (None, None) => {
                let said = reply["error"]["message"]
                    .as_str()
                    .unwrap_or("it has no message from the model");
                let message = format!("this is not a reply in the style {}: {said}", self.style);
                return Err(Error::new(ErrorKind::Other, message));
            }
        };
        calls.iter_mut().for_each(|call| self.restore(call));
        Ok(calls)
    }

    /// Undoes the renaming of properties in a call's arguments, so that they match the tool's own
    /// schema.
    pub(crate) fn restore(&self, call: &mut ToolCall) {
        if let Some(keys) = self.renamed.get(call.name()) {
            keys.restore(call.arguments_mut());
        }
    }

    /// Builds the messages that give the model the results of one turn's calls. Append them to the
    /// conversation after the model's own message.
    ///
    /// PNG, JPEG, GIF and WebP images are placed where the provider accepts them. Other content
    /// that is not text, such as audio, is replaced by a short description.
    pub fn messages(&self, results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        match results {
            [] => Vec::new(),
            _ => (self.style.dialect().messages)(results),
        }
    }
}
