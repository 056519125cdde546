#![doc = include_str!("../README.md")]

mod anthropic;
mod call;
mod gemini;
mod openai;
mod openai_responses;
mod parts;
mod schema;
mod schemas;
mod style;

pub use crate::call::ToolCall;
#[cfg(feature = "embeddings")]
pub use crate::openai::embeddings::OpenAiEmbedder;
pub use crate::schemas::ToolSchemas;
pub use crate::style::Style;
