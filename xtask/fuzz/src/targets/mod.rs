//! One module for each parser. Its `check` panics if an input breaks a rule.
//!
//! An input may name a file, so each target works in a temporary folder, and passes over an input
//! that could lead out of it. None calls a tool that starts a program or sends a request.

mod configs;
mod docstrings;
mod patches;
mod schemas;
mod streams;
mod swagger;
mod variables;

use std::path::Path;
use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

pub(crate) struct Target {
    pub(crate) check: fn(&[u8]),
    /// The words that mean something to its parser.
    pub(crate) words: Vec<&'static str>,
}

impl Target {
    pub(crate) fn named(name: &str) -> Option<Self> {
        macro_rules! among {
            ($($module:ident)*) => {
                match name {
                    $(stringify!($module) => Some(Self {
                        check: $module::check,
                        words: include_str!(concat!("../../words/", stringify!($module), ".txt"))
                            .split_whitespace()
                            .collect(),
                    }),)*
                    _ => None,
                }
            };
        }
        among!(configs docstrings patches schemas streams swagger variables)
    }
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    // Without its I/O driver, the runtime can use neither a socket nor a child process.
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(future)
}

fn write(file: &Path, contents: impl AsRef<[u8]>) {
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, contents).unwrap();
}
