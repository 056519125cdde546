use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use toolnexus_core::{Error, ErrorKind, Tool, ToolResult, ToolSpec};

use crate::schema::{self, RenamedKeys};
use crate::{Style, ToolCall};

/// A list of tools as one provider wants it, and the way back from that provider's calls.
///
/// One schema that a provider dislikes fails the whole request, so each is rewritten as far as the
/// provider needs. A call is still validated against the tool's own schema.
#[derive(Clone, Debug)]
pub struct ToolSchemas {
    style: Style,
    tools: Value,
    renamed: HashMap<String, RenamedKeys>,
}

impl ToolSchemas {
    /// Translates `tools`, in their order.
    ///
    /// # Errors
    ///
    /// [`LimitExceeded`](ErrorKind::LimitExceeded) past 128 tools for OpenAI chat, or 512 for
    /// Gemini. No tool is ever dropped silently.
    pub fn new(style: Style, tools: &[Arc<dyn Tool>]) -> Result<Self, Error> {
        Self::of_specs(style, tools.iter().map(|tool| tool.spec()))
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
        let mut declared = Vec::new();
        for spec in tools {
            let mut schema = schema::portable(spec.input_schema());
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
        })
    }

    /// The value of the request's `tools`: a JSON array.
    pub fn tools(&self) -> &Value {
        &self.tools
    }

    /// The calls in a whole response, in the model's message from it, or in one call on its own.
    ///
    /// # Errors
    ///
    /// If `reply` is none of those in this style, as an error response is not.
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

    /// Gives the arguments of a call the names of the tool's own schema.
    pub(crate) fn restore(&self, call: &mut ToolCall) {
        if let Some(keys) = self.renamed.get(call.name()) {
            keys.restore(call.arguments_mut());
        }
    }

    /// The messages that answer the calls of one turn. Append them after the model's own message.
    ///
    /// Images go where the provider takes them. Any other part that is not text is described.
    pub fn messages(&self, results: &[(ToolCall, ToolResult)]) -> Vec<Value> {
        match results {
            [] => Vec::new(),
            _ => (self.style.dialect().messages)(results),
        }
    }
}
