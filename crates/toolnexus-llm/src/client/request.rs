use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use toolnexus_core::{Error, ToolSpec};

use super::Message;
use super::answer::AnswerType;
use super::tool_cache::ToolSnapshot;
use crate::fit::{Fitted, Refused, Stamp, fit};
use crate::profile::AnswerSchema;
use crate::{Profile, Style, ToolSchemas};

/// The request for one turn, before it is translated into a provider's format.
///
/// A [`Hook`](super::Hook) can edit it, and a [`Provider`](super::Provider) encodes it.
#[derive(Clone)]
pub struct ModelRequest {
    pub(super) model: String,
    pub(super) system: String,
    pub(super) messages: Vec<Message>,
    pub(super) snapshot: Arc<ToolSnapshot>,
    pub(super) tool_choice: ToolChoice,
    pub(super) max_tokens: Option<u32>,
    pub(super) is_streamed: bool,
    pub(super) answer: Option<Arc<AnswerType>>,
    pub(super) fitting: Option<Arc<Fitting>>,
}

/// What the client and a built-in provider's `encode` tell each other about a request.
///
/// It travels in the request, so a provider of the user's own that delegates to a built-in one gets
/// the same fit, and one that does not gets the conversation as it is.
pub(super) struct Fitting {
    schemas: Arc<ToolSchemas>,
    refused: Refused,
    record: Mutex<Option<Record>>,
}

/// What the client needs to know of a fit.
pub(super) struct Record {
    pub(super) tools: Option<Value>,
    pub(super) stamp: Stamp,
    pub(super) changes: Vec<String>,
}

impl Fitting {
    pub(super) fn new(schemas: Arc<ToolSchemas>, refused: Refused) -> Self {
        Self {
            schemas,
            refused,
            record: Mutex::default(),
        }
    }

    pub(super) fn take_record(&self) -> Option<Record> {
        self.record.lock().take()
    }
}

/// Whether the model may or must call a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides whether to call a tool.
    Auto,
    /// The model sees the tools, but must not call any.
    None,
    /// The model must call at least one tool.
    Required,
    /// The model must call the named tool. The run fails if there is no such tool.
    Tool(String),
}

impl ModelRequest {
    /// Returns the name of the model.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// Returns the system prompt: the client's own, followed by the tool source's instructions. It
    /// may be empty.
    pub fn system(&self) -> &str {
        &self.system
    }

    /// Returns the system prompt for editing.
    pub fn system_mut(&mut self) -> &mut String {
        &mut self.system
    }

    /// Returns the conversation so far, oldest message first, as [compaction](super::Compaction)
    /// has left it.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Returns the messages for editing, for example to drop or shorten old ones.
    ///
    /// Keep each tool call together with its result. Providers reject one without the other, and
    /// the client does not check your edits.
    pub fn messages_mut(&mut self) -> &mut Vec<Message> {
        &mut self.messages
    }

    /// Returns the tools that the model is given.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.snapshot.specs
    }

    /// Returns the tool choice, which is always [`Auto`](ToolChoice::Auto) if there are no tools.
    pub fn tool_choice(&self) -> &ToolChoice {
        if self.tools().is_empty() {
            &ToolChoice::Auto
        } else {
            &self.tool_choice
        }
    }

    /// Sets the tool choice for this request only.
    pub fn set_tool_choice(&mut self, choice: ToolChoice) {
        self.tool_choice = choice;
    }

    /// Returns the token limit for the reply, if the client has set one.
    pub fn max_tokens(&self) -> Option<u32> {
        self.max_tokens
    }

    /// Returns whether the provider should stream the reply.
    pub fn is_streamed(&self) -> bool {
        self.is_streamed
    }

    pub(crate) fn fit(&self, style: Style) -> Result<Fitted, Error> {
        let fitting = match self.fitting.as_deref() {
            Some(fitting) if fitting.schemas.recipient.style == style => fitting,
            // A hook or a test is encoding the request for itself.
            _ => {
                let mut recipient = Profile::default().recipient(style, &self.model)?;
                // The tools are then declared by someone else, and all at once.
                (recipient.rules.max_tools, recipient.rules.defers_tools) = (usize::MAX, false);
                let schemas = ToolSchemas::of_specs(recipient, self.tools().iter())?;
                &Fitting::new(Arc::new(schemas), Refused::default())
            }
        };
        let Fitting {
            schemas,
            refused,
            record,
        } = fitting;
        let mut fitted = fit(
            schemas,
            &self.system,
            &self.messages,
            self.tool_choice(),
            refused,
        );
        let is_enforced = match schemas.recipient.rules.answer_schema {
            AnswerSchema::Never => false,
            AnswerSchema::WithoutTools => self.tools().is_empty(),
            // A reply that must be a call is not the answer, and Gemini refuses to have both.
            AnswerSchema::Always => matches!(fitted.choice, ToolChoice::Auto | ToolChoice::None),
        };
        if is_enforced && !refused.answer_schema {
            fitted.answer_schema = self.answer.as_ref().and_then(|it| it.strict.clone());
        }
        *record.lock() = Some(Record {
            tools: fitted.encoded.tools.take(),
            stamp: schemas.stamp(fitted.encoded.context.take()),
            changes: std::mem::take(&mut fitted.encoded.changes),
        });
        Ok(fitted)
    }
}

impl fmt::Debug for ModelRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelRequest")
            .field("model", &self.model)
            .field("system", &self.system)
            .field("messages", &self.messages)
            .field(
                "tools",
                &Vec::from_iter(self.tools().iter().map(ToolSpec::name)),
            )
            .finish_non_exhaustive()
    }
}
