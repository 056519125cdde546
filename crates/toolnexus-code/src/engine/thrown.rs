//! Describes what a script has thrown.

use rquickjs::{Coerced, Ctx, Error, Object, Value};

use super::FILE;
use crate::failure::start_of;
use crate::protocol::{Cause, Failure};

const MAX_MESSAGE: usize = 8 << 10;
/// The errors with which QuickJS refuses to allocate.
const OUT_OF_MEMORY: [&str; 4] = [
    "InternalError: out of memory",
    "InternalError: string too long",
    "RangeError: string too long",
    "RangeError: invalid string length",
];

pub(super) fn of_error(ctx: &Ctx<'_>, error: Error, cause: fn(String) -> Cause) -> Failure {
    match error {
        Error::Exception => failure(&ctx.catch(), cause),
        Error::Allocation => Cause::Memory.into(),
        other => cause(other.to_string()).into(),
    }
}

pub(super) fn failure(thrown: &Value<'_>, cause: fn(String) -> Cause) -> Failure {
    // QuickJS throws `null` when it has no memory left even for an error.
    if thrown.is_null() {
        return Cause::Memory.into();
    }
    let (text, line) = match thrown.as_exception() {
        Some(error) => (
            describe(error),
            text(error, "stack").as_deref().and_then(line_in),
        ),
        None => (as_json(thrown), None),
    };
    let cause = match OUT_OF_MEMORY.iter().any(|it| text.starts_with(it)) {
        true => Cause::Memory,
        false => cause(start_of(&text, MAX_MESSAGE)),
    };
    Failure { cause, line }
}

fn describe(error: &Object<'_>) -> String {
    let message = text(error, "message").unwrap_or_default();
    match (text(error, "name").as_deref(), text(error, "tool")) {
        (Some("ToolError"), Some(tool)) => format!("`{tool}` failed: {message}"),
        (name, _) => format!("{}: {message}", name.unwrap_or("Error")),
    }
}

fn as_json(value: &Value<'_>) -> String {
    let json = value.ctx().json_stringify(value).ok().flatten();
    let json = json.and_then(|it| it.to_string().ok());
    // Serializing may have thrown in turn, which is of no interest.
    drop(value.ctx().catch());
    json.unwrap_or_else(|| format!("a value of the type {}", value.type_name()))
}

fn text(object: &Object<'_>, key: &str) -> Option<String> {
    let value = object.get::<_, Option<Coerced<String>>>(key);
    Some(value.inspect_err(|_| drop(object.ctx().catch())).ok()??.0)
}

/// The innermost of the script's own lines in a stack, whose frames end in `script:LINE:COLUMN`.
fn line_in(stack: &str) -> Option<usize> {
    stack.lines().find_map(|frame| {
        let (_, place) = frame.rsplit_once(['(', ' '])?;
        place
            .strip_prefix(FILE)?
            .split([':', ')'])
            .nth(1)?
            .parse()
            .ok()
    })
}
