//! The JSON of events and endings. It is a public format: add to it, and change nothing.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::json::{extend, without_nulls};
use super::{Ending, Event, Reason};

/// An object whose `type` is the variant's name in kebab case, such as
/// `{"type": "text", "text": "Hi"}`. The manual's page on the model loop lists the fields.
impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (name, fields) = match self {
            Self::Text(text) => ("text", json!({"text": text})),
            Self::Reasoning(text) => ("reasoning", json!({"text": text})),
            Self::Retry { error, wait, usage } => {
                let error = json!({"kind": error.kind(), "message": error.to_string()});
                let wait = u64::try_from(wait.as_millis()).unwrap_or(u64::MAX);
                let fields = json!({"error": error, "waitMs": wait, "usage": usage});
                ("retry", fields)
            }
            Self::Usage(usage) => ("usage", json!({"usage": usage})),
            Self::ToolCall(call) => ("tool-call", json!({"call": call})),
            Self::Progress { call, progress } => {
                let (done, total, message) =
                    (progress.done(), progress.total(), progress.message());
                let fields =
                    json!({"call": call, "done": done, "total": total, "message": message});
                ("progress", without_nulls(fields))
            }
            Self::ToolResult { call, result } => {
                ("tool-result", json!({"call": call, "result": result}))
            }
            Self::Pending(request) => ("pending", json!({"request": request})),
            Self::Done(it) => {
                let fields = json!({"ending": it.ending, "text": it.text(), "answer": it.answer, "usage": it.usage});
                ("done", without_nulls(fields))
            }
            Self::Notice(notice) => ("notice", json!({"message": notice.message()})),
            Self::Steering(content) => ("steering", json!({"content": content})),
            Self::Compacted(compacted) => ("compacted", json!(compacted)),
            Self::Agent { call, event } => ("agent", json!({"call": call, "event": event})),
        };
        tagged(name, fields).serialize(serializer)
    }
}

/// `{"type": "done"}`, `{"type": "pending", "request": {…}}`, or
/// `{"type": "incomplete", "reason": "max-turns", "message": "…"}`.
impl Serialize for Ending {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = match self {
            Self::Done => json!({}),
            Self::Pending(request) => json!({"request": request}),
            Self::Incomplete(it) => json!({"reason": it.name(), "message": it.to_string()}),
        };
        tagged(self.name(), fields).serialize(serializer)
    }
}

impl Ending {
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Pending(_) => "pending",
            Self::Incomplete(_) => "incomplete",
        }
    }
}

impl Reason {
    fn name(&self) -> &'static str {
        match self {
            Self::MaxTurns => "max-turns",
            Self::MaxTokens => "max-tokens",
            Self::Cancelled => "cancelled",
            Self::Stopped(_) => "stopped",
            Self::NoAnswer => "no-answer",
            Self::Budget => "budget",
            Self::InvalidAnswer(_) => "invalid-answer",
        }
    }
}

fn tagged(name: &str, fields: Value) -> Value {
    let mut object = json!({"type": name});
    extend(&mut object, fields);
    object
}
