#![doc = include_str!("../README.md")]

mod docs;
mod expand;
mod function;
mod options;

use proc_macro::TokenStream;

/// Makes a tool of a function: `name::tool()`. The function itself stays as it is. Inside an
/// `impl` block, the block needs [`#[tools]`](macro@tools).
///
/// - **The description** is the doc comment. That of an argument is a doc comment before it, or an
///   item such as ``* `city` - Where to look.`` under the heading `# Arguments`. The sections
///   `# Examples`, `# Panics` and `# Safety` are left out.
/// - **An argument** is any type with `Deserialize` and `JsonSchema`, or a reference to one. An
///   `Option` may be left out. A `&Context` is the call's context, and the model does not see it.
/// - **It returns** text, a number, a `ToolResult`, anything with `Serialize`, or a `Result` of one of
///   them. With `JsonSchema` too, the tool has an output schema. An `Err` is a failed result.
/// - **A plain function** runs on tokio's blocking pool, and an async one on the runtime.
///
/// | Option | |
/// |---|---|
/// | `name = "…"` | In place of the function's name |
/// | `title = "…"` | The name that people see |
/// | `read_only`, `destructive`, `idempotent`, `open_world` | A hint, alone or with `= false` |
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::function(options.into(), item.into()).into()
}

/// Makes tools of the methods in an `impl` block that have [`#[tool]`](macro@tool).
///
/// The type becomes `Annotated`. Give a value to the builder's `annotated_objects`, in an `Arc` if you
/// want to keep it too, or call its `into_tools()`. Calls run side by side, so a method takes `&self`.
///
/// ```
/// use std::sync::atomic::{AtomicU64, Ordering};
/// use toolnexus_core::{Annotated, tools};
///
/// #[derive(Default)]
/// struct Counter(AtomicU64);
///
/// #[tools]
/// impl Counter {
///     /// Gives the next number.
///     #[tool(destructive = false)]
///     async fn next(&self) -> u64 {
///         self.0.fetch_add(1, Ordering::Relaxed)
///     }
/// }
///
/// assert_eq!(Counter::default().into_tools().len(), 1);
/// ```
#[proc_macro_attribute]
pub fn tools(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::object(options.into(), item.into()).into()
}
