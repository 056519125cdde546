//! What the host and the engine tell each other.
//!
//! They take turns. The host sends the script, or the outcomes of some calls. The engine runs until
//! the script can only wait, and answers with one `Step`. Between processes, each message is its
//! length in eight bytes and then JSON.

use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The argument that makes a program an engine. Its number changes with these messages.
pub(crate) const ENGINE_FLAG: &str = "--toolnexus-code-engine=1";
/// The most bytes of images and other files that a script may pass on.
pub(crate) const MAX_MEDIA: usize = 32 << 20;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) time: Duration,
    pub(crate) memory: usize,
    pub(crate) calls: usize,
    pub(crate) output: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Input {
    Script {
        code: String,
        /// The names of the tools, as a JSON array.
        tools: String,
        limits: Limits,
    },
    Outcomes(Vec<Outcome>),
}

/// How one call has ended.
#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    /// How many calls the script had made before this one.
    pub(crate) call: usize,
    pub(crate) form: Form,
    pub(crate) text: String,
    /// A JSON array of images that go with the value, and are not in it.
    pub(crate) media: Option<String>,
}

/// What the text of an outcome is. The prelude knows these by their numbers.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Form {
    Text = 0,
    Json = 1,
    Error = 2,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Step {
    /// The calls that the script has made since the last step, in its order.
    pub(crate) calls: Vec<Call>,
    pub(crate) lines: Vec<String>,
    /// Images and other files to pass on, each as MCP's JSON.
    pub(crate) media: Vec<String>,
    /// How long the script has computed so far.
    pub(crate) time: Duration,
    pub(crate) end: Option<Result<(), Failure>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) name: String,
    /// As JSON.
    pub(crate) arguments: String,
    pub(crate) wants_text: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) cause: Cause,
    pub(crate) line: Option<usize>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Cause {
    Syntax(String),
    Thrown(String),
    /// A promise was rejected, and nothing awaited it.
    Unhandled(String),
    NeverSettles,
    Time,
    Memory,
    Calls,
    Output,
    Media,
    Cancelled,
    /// The engine itself has failed.
    Engine(String),
}

impl From<Cause> for Failure {
    fn from(cause: Cause) -> Self {
        Self { cause, line: None }
    }
}

pub(crate) fn frame(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; 8];
    serde_json::to_writer(&mut bytes, message)?;
    let length = bytes.len() as u64 - 8;
    bytes[..8].copy_from_slice(&length.to_be_bytes());
    Ok(bytes)
}
