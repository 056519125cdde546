#![doc = include_str!("../README.md")]
//!
//! # How it works
//!
//! The `engine` runs JavaScript on a thread or in a child process, and knows no tool. The `host`
//! makes the calls that it asks for, and the two take turns, in the messages of `protocol`.

mod config;
mod connection;
mod declarations;
mod engine;
mod failure;
mod host;
mod protocol;
mod value;

pub use crate::config::CodeConfig;
pub use crate::declarations::declarations;
pub use crate::engine::process::serve_engine;
