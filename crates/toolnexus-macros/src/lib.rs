#![doc = include_str!("../README.md")]

mod docs;
mod expand;
mod function;
mod options;

use proc_macro::TokenStream;

/// Turns a function into a tool.
///
/// The function can still be called as before. For a function `name`, the attribute adds
/// `name::tool()`, which returns the tool. To use it on a method, also put
/// [`#[tools]`](macro@tools) on the `impl` block.
///
/// An async function runs on the async runtime. Any other runs on tokio's blocking pool, so it may
/// block.
///
/// # Examples
///
/// ```
/// use serde_json::json;
/// use toolnexus_core::{ToolList, ToolSourceExt, tool};
///
/// /// Divides one number by another.
/// ///
/// /// # Arguments
/// ///
/// /// * `a` - The dividend.
/// /// * `b` - The divisor.
/// #[tool(read_only)]
/// fn divide(a: u64, b: u64) -> anyhow::Result<u64> {
///     a.checked_div(b).ok_or_else(|| anyhow::anyhow!("cannot divide by zero"))
/// }
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let math = ToolList::new("math", [divide::tool()]);
/// assert_eq!(math.execute("divide", json!({"a": 6, "b": 3})).await?.output(), "2");
/// assert!(math.execute("divide", json!({"a": 6, "b": 0})).await?.is_error());
/// # Ok(()) }
/// ```
///
/// # Descriptions
///
/// The function must have a doc comment, which becomes the tool's description. Its `# Examples`,
/// `# Panics` and `# Safety` sections are left out.
///
/// To describe an argument, list it under `# Arguments` as above, or put a doc comment directly
/// before the parameter. If you do both, the list is used.
///
/// # Parameters
///
/// A parameter may have any type that implements `Deserialize` and `JsonSchema`, or be a shared
/// reference to one. `&str`, `&Path` and slices work too. The model may omit an `Option`. A
/// parameter of type `Context` or `&Context` receives the call's context, and the model does not
/// see it.
///
/// The function cannot be generic, use `impl Trait`, take a `&mut`, or have a pattern in place of a
/// parameter's name. Each of these is a compile error.
///
/// # Return value
///
/// The function may return text, a number, a `ToolResult`, any type that implements `Serialize`, or
/// a `Result` of one of these. If a `Serialize` type also implements `JsonSchema`, the tool gets an
/// output schema. An `Err` becomes a failed result, which the model sees.
///
/// # Options
///
/// | Option | Effect |
/// |---|---|
/// | `name = "…"` | Sets the tool's name. The default is the function's name. |
/// | `title = "…"` | Sets the name to show to people. By default there is none. |
/// | `calls_tools` | Lets the function call other tools with `Context::call_tool`. By default it may not. |
/// | `read_only`, `destructive`, `idempotent`, `open_world` | Sets that hint to `true`, or to `false` with `= false`. By default no hint is set. |
#[proc_macro_attribute]
pub fn tool(options: TokenStream, item: TokenStream) -> TokenStream {
    expand::function(options.into(), item.into()).into()
}

/// Turns the methods of an `impl` block that are marked [`#[tool]`](macro@tool) into tools.
///
/// It implements `Annotated` for the type, so a type can have only one such block. Call
/// `into_tools()` on a value to get its tools, or pass the value to the toolkit builder's
/// `annotated_objects`. Pass it in an `Arc` if you also want to keep using it yourself.
///
/// Calls can run concurrently, so a method must take `&self`, or no `self` at all. Keep any state
/// that changes in a `Mutex` or an atomic. This attribute has no options: they go on each
/// `#[tool]`.
///
/// # Examples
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
