use serde_json::Value;

use crate::{Content, Error, ToolResult};

/// What a tool function may return.
///
/// | Value | Result |
/// |---|---|
/// | Text, a number, a `bool` | That as text |
/// | A JSON object | Structured content, and the same as text |
/// | Any other JSON | That as text; a string loses its quotes |
/// | `()` | An empty result |
/// | An [`anyhow::Error`] | A failed result, with the chain of causes |
/// | This crate's [`Error`] inside one | That error: the tool could not run |
pub trait IntoToolResult {
    /// Converts the value into a result, or into the error of a tool that could not run.
    fn into_tool_result(self) -> Result<ToolResult, Error>;
}

impl IntoToolResult for ToolResult {
    fn into_tool_result(self) -> Result<ToolResult, Error> {
        Ok(self)
    }
}

impl IntoToolResult for Content {
    fn into_tool_result(self) -> Result<ToolResult, Error> {
        Ok(ToolResult::new([self]))
    }
}

impl IntoToolResult for () {
    fn into_tool_result(self) -> Result<ToolResult, Error> {
        Ok(ToolResult::new([]))
    }
}

impl IntoToolResult for String {
    fn into_tool_result(self) -> Result<ToolResult, Error> {
        Ok(ToolResult::text(self))
    }
}

impl IntoToolResult for Value {
    fn into_tool_result(self) -> Result<ToolResult, Error> {
        Ok(match self {
            Value::String(text) => ToolResult::text(text),
            Value::Object(_) => ToolResult::text(self.to_string()).with_structured_content(self),
            _ => ToolResult::text(self.to_string()),
        })
    }
}

// This covers only `anyhow::Result`. With a generic error type, `Ok(..)` and `?` in a closure would
// need type annotations.
impl<T: IntoToolResult> IntoToolResult for anyhow::Result<T> {
    fn into_tool_result(self) -> Result<ToolResult, Error> {
        match self {
            Ok(value) => value.into_tool_result(),
            Err(error) if error.is::<Error>() => Err(error.into()),
            Err(error) => Ok(ToolResult::error(format!("{error:#}"))),
        }
    }
}

macro_rules! as_text {
    ($($type:ty),*) => {$(
        impl IntoToolResult for $type {
            fn into_tool_result(self) -> Result<ToolResult, Error> {
                Ok(ToolResult::text(self.to_string()))
            }
        }
    )*};
}

as_text!(
    &str, bool, f32, f64, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize
);
