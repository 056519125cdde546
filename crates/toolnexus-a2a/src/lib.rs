#![doc = include_str!("../README.md")]

mod agent;
mod card;
mod config;
mod delegation;
mod part;
mod protocol;
mod question;
mod source;
mod task;
mod tool;

pub use crate::config::AgentConfig;
pub use crate::source::AgentSource;
