#![doc = include_str!("../README.md")]

mod builder;
mod toolkit;
mod wiring;

pub use toolnexus_core::*;
pub use toolnexus_llm as llm;

pub use crate::builder::ToolkitBuilder;
pub use crate::toolkit::Toolkit;
#[cfg_attr(
    not(any(feature = "mcp", feature = "skills", feature = "builtins")),
    expect(unused_imports, unreachable_pub, reason = "no source is compiled in")
)]
pub use crate::wiring::crates::*;
