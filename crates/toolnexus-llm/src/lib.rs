#![doc = include_str!("../README.md")]

mod anthropic;
mod call;
#[cfg(feature = "client")]
mod client;
mod fit;
mod gemini;
mod openai;
mod openai_responses;
mod profile;
mod schema;
mod schemas;
mod style;
#[cfg(feature = "testing")]
pub mod testing;

pub use crate::call::ToolCall;
#[cfg(feature = "client")]
pub use crate::client::{
    Budget, Chat, Compacted, Compaction, Conversation, ConversationFile, ConversationStore, Ending,
    Event, Events, Finish, Hook, Input, LlmClient, Message, ModelRequest, Outcome, Provider,
    Reason, Reply, ToolChoice, Usage,
};
#[cfg(feature = "client")]
pub use crate::fit::FittedRequest;
#[cfg(feature = "embeddings")]
pub use crate::openai::embeddings::OpenAiEmbedder;
pub use crate::profile::Profile;
pub use crate::schemas::ToolSchemas;
pub use crate::style::Style;
