//! Converts the value that an annotated function returns into a tool result.
//!
//! A type may fit several conversions, and traits alone cannot rank them, so this module uses
//! autoref specialization. A method call on `&&&Probe<T>` takes the first implementation that `T`
//! fits, from the most references to the fewest.

use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::ObjectSchema;
use crate::function::{schema_for, schema_settings};
use crate::{FnTool, IntoToolResult, ToolResult};

type Unwrapper<R, T> = fn(R) -> anyhow::Result<T>;

#[derive(Debug)]
pub struct Probe<T>(PhantomData<T>);

impl<T> Probe<T> {
    pub const NEW: Self = Self(PhantomData);

    pub fn output_of<R>(_: Unwrapper<R, T>) -> Self {
        Self::NEW
    }
}

#[derive(Debug)]
pub struct Conversion<T> {
    convert: Unwrapper<T, ToolResult>,
    schema: Option<fn() -> Value>,
}

impl<T> Conversion<T> {
    pub fn result(self, value: anyhow::Result<T>) -> anyhow::Result<ToolResult> {
        (self.convert)(value?)
    }

    pub fn describe(self, tool: FnTool) -> FnTool {
        tool.map_spec(|spec| {
            self.schema
                .into_iter()
                .fold(spec, |spec, schema| spec.with_output_schema(schema()))
        })
    }

    fn new(convert: Unwrapper<T, ToolResult>) -> Self {
        Self {
            convert,
            schema: None,
        }
    }
}

impl<T> Copy for Conversion<T> {}

impl<T> Clone for Conversion<T> {
    fn clone(&self) -> Self {
        *self
    }
}

#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    note = "return text, a number, a `ToolResult`, a type that derives `serde::Serialize`, or a `Result` of one of them"
)]
pub trait Returnable: Serialize {}

#[diagnostic::do_not_recommend]
impl<T: Serialize> Returnable for T {}

pub mod probes {
    use std::fmt::Display;

    use super::*;

    pub trait WithCauses<T, E> {
        fn unwrapper(&self) -> Unwrapper<Result<T, E>, T>;
    }

    impl<T, E: Into<anyhow::Error>> WithCauses<T, E> for &&Probe<Result<T, E>> {
        fn unwrapper(&self) -> Unwrapper<Result<T, E>, T> {
            |result| result.map_err(Into::into)
        }
    }

    pub trait WithMessage<T, E> {
        fn unwrapper(&self) -> Unwrapper<Result<T, E>, T>;
    }

    impl<T, E: Display> WithMessage<T, E> for &Probe<Result<T, E>> {
        fn unwrapper(&self) -> Unwrapper<Result<T, E>, T> {
            |result| result.map_err(|error| anyhow::anyhow!("{error}"))
        }
    }

    pub trait Infallible<T> {
        fn unwrapper(&self) -> Unwrapper<T, T> {
            Ok
        }
    }

    impl<T> Infallible<T> for Probe<T> {}

    pub trait AsItIs<T: IntoToolResult> {
        fn finish(&self) -> Conversion<T> {
            Conversion::new(|value| Ok(value.into_tool_result()?))
        }
    }

    impl<T: IntoToolResult> AsItIs<T> for &&Probe<T> {}

    pub trait WithSchema<T: Serialize + JsonSchema> {
        fn finish(&self) -> Conversion<T> {
            match output_schema::<T>()["type"] == "object" {
                true => Conversion {
                    convert: as_json,
                    schema: Some(output_schema::<T>),
                },
                false => Conversion {
                    convert: wrapped,
                    schema: Some(wrapped_schema::<T>),
                },
            }
        }
    }

    impl<T: Serialize + JsonSchema> WithSchema<T> for &Probe<T> {}

    pub trait WithoutSchema<T> {
        fn finish(&self) -> Conversion<T>
        where
            T: Returnable,
        {
            Conversion::new(as_json)
        }
    }

    impl<T> WithoutSchema<T> for Probe<T> {}
}

fn as_json<T: Serialize>(value: T) -> anyhow::Result<ToolResult> {
    Ok(serde_json::to_value(value)?.into_tool_result()?)
}

fn output_schema<T: JsonSchema>() -> Value {
    schema_for::<T>(schema_settings().for_serialize())
}

/// Wraps a value as `{"result": value}`, because most revisions of MCP accept only an object as
/// structured content.
fn wrapped<T: Serialize>(value: T) -> anyhow::Result<ToolResult> {
    let value = serde_json::to_value(value)?;
    Ok(as_json(&value)?.with_structured_content(json!({"result": value})))
}

fn wrapped_schema<T: JsonSchema>() -> Value {
    let mut schema = ObjectSchema::new(schema_settings().for_serialize().into_generator());
    schema.property::<T>("result", "", true);
    schema.into_value()
}
