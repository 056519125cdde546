#![doc = include_str!("../README.md")]

mod config;
mod discovery;
mod interpreter;
mod language;
mod source;
mod tool;

pub use crate::config::ScriptsConfig;
pub use crate::language::Language;
pub use crate::source::ScriptRegistry;
pub use crate::tool::{ScriptTool, Summary};
