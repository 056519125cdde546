use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;
use toolnexus_core::{Error, ErrorKind, Request, ToolResult};

use super::{Chat, Message, Usage};
use crate::ToolCall;

/// The result of a run: how it ended, the messages that it added and the tokens that it used.
///
/// If the run paused for a question and was resumed, the outcome covers everything since the
/// original prompt.
///
/// # Examples
///
/// ```
/// use serde_json::{Value, json};
/// use toolnexus_core::{FnTool, ToolList};
/// use toolnexus_llm::testing::ScriptedModel;
/// use toolnexus_llm::{Ending, Input, Reason};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let tools = ToolList::new("dice", [FnTool::new("roll", "Rolls a die.", |_: Value| 4)]);
/// let model = ScriptedModel::new().call("roll", json!({})).say("You rolled a 4.");
///
/// let outcome = model.client().max_turns(1).run("Roll a die.", tools).await?;
/// assert_eq!(outcome.ending(), &Ending::Incomplete(Reason::MaxTurns));
/// assert_eq!(outcome.calls().count(), 1);
///
/// let outcome = outcome.chat().run(Input::Continue).await?;
/// assert_eq!(outcome.text(), "You rolled a 4.");
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Outcome {
    pub(super) ending: Ending,
    pub(super) messages: Vec<Message>,
    pub(super) usage: Usage,
    pub(super) answer: Option<Value>,
    pub(super) chat: Chat,
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ending {
    /// The model gave its final answer.
    Done,
    /// A tool has a question for the user, and no `wait_for` callback is set to answer it. To
    /// resume, run the [chat](Outcome::chat) with the answer. Calls that have already finished do
    /// not run again.
    Pending(Request),
    /// The run stopped before the model was done.
    Incomplete(Reason),
}

/// Why a run is [incomplete](Ending::Incomplete).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The run reached [`max_turns`](super::LlmClient::max_turns) before the model had finished.
    MaxTurns,
    /// A reply reached the token limit. Its tool calls were not run, because their arguments may
    /// have been cut short.
    MaxTokens,
    /// The run was cancelled through its `Context`.
    Cancelled,
    /// The provider stopped a reply for the given reason, such as `refusal`. Its tool calls were
    /// not run.
    Stopped(String),
    /// The model's replies were empty, also when it was asked again.
    NoAnswer,
    /// The run, or one that it works for, has used up its [`Budget`](super::Budget).
    Budget,
    /// The final answer was not of the [type that was asked for](super::LlmClient::answer_type),
    /// also when the model was asked again. This says what was wrong with the last one.
    InvalidAnswer(String),
}

impl Outcome {
    /// Returns whether the run finished, paused for a question or stopped early.
    pub fn ending(&self) -> &Ending {
        &self.ending
    }

    /// Returns the text of the model's last reply in this run, or `""` if there was no reply.
    pub fn text(&self) -> &str {
        let last = self
            .messages
            .iter()
            .rev()
            .find_map(|message| match message {
                Message::Assistant(reply) => Some(reply.text()),
                _ => None,
            });
        last.unwrap_or_default()
    }

    /// Returns the final answer, for a client that has an
    /// [`answer_type`](super::LlmClient::answer_type).
    ///
    /// # Errors
    ///
    /// [`InvalidStep`](ErrorKind::InvalidStep), with the cause, if the run is pending or incomplete,
    /// or if the client has asked for another type or for none.
    pub fn answer<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let cause = match (&self.answer, &self.ending) {
            (Some(answer), _) => match T::deserialize(answer) {
                Ok(answer) => return Ok(answer),
                Err(why) => format!("the client asks for another type ({why})"),
            },
            (None, Ending::Done) => "the client has no `answer_type`".to_owned(),
            (None, Ending::Pending(_)) => "a call is waiting for a person".to_owned(),
            (None, Ending::Incomplete(reason)) => reason.to_string(),
        };
        let message = format!("the run has no answer of this type: {cause}");
        Err(Error::new(ErrorKind::InvalidStep, message))
    }

    /// Returns the messages that this run added to the conversation, starting with its prompt if it
    /// had one.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// Returns each tool call of this run with its result, in the order that the model made them.
    ///
    /// In a pending run, a call that has not finished has an error as a placeholder result. The
    /// outcome of the resumed run has the real one.
    pub fn calls(&self) -> impl Iterator<Item = &(ToolCall, ToolResult)> {
        self.messages.iter().flat_map(Message::results)
    }

    /// Returns the tokens used, summed over the run's turns, summaries, retries and sub-agents,
    /// and a turn that was cancelled.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Returns the chat that the run belongs to. Use it to answer a pending request or to send
    /// another prompt.
    pub fn chat(&self) -> &Chat {
        &self.chat
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MaxTurns => f.write_str("the model was not done after its last turn"),
            Self::MaxTokens => f.write_str("the reply reached its limit of tokens"),
            Self::Cancelled => f.write_str("the run was cancelled"),
            Self::NoAnswer => f.write_str("the model said nothing, also when it was asked again"),
            Self::Budget => f.write_str("the run has used up its budget"),
            Self::InvalidAnswer(problem) => write!(f, "the model's answer is not valid: {problem}"),
            Self::Stopped(reason) => write!(f, "the provider stopped the reply: {reason}"),
        }
    }
}
