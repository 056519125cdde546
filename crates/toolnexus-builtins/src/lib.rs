#![doc = include_str!("../README.md")]

mod config;
mod patch;
mod place;
mod sandbox;
mod source;
mod text;
mod tools;
mod transaction;
mod walk;
mod workspace;

pub use crate::config::BuiltinsConfig;
pub use crate::sandbox::Sandbox;
pub use crate::source::{BuiltinsSource, create_builtin_tools, select_builtins};
