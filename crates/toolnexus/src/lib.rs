#![doc = include_str!("../README.md")]

mod availability;
mod builder;
mod filter;
mod search;
mod toolkit;
mod wiring;

pub use toolnexus_core::*;
pub use toolnexus_llm as llm;

pub use crate::availability::{Preset, Scope, State, Switches};
pub use crate::builder::ToolkitBuilder;
pub use crate::filter::{Filtered, ToolFilter};
pub use crate::search::{Hit, Matches};
pub use crate::toolkit::{Availability, Toolkit};
#[cfg_attr(
    not(any(feature = "mcp", feature = "skills", feature = "builtins")),
    expect(unused_imports, unreachable_pub, reason = "no source is compiled in")
)]
pub use crate::wiring::crates::*;
