//! The tools with which a client of a server calls what it has found.

use serde_json::{Value, json};
use toolnexus_core::{
    Arguments, Context, Error, ErrorKind, FnTool, Handler, Hints, InnerCalls, ToolSource,
};

use super::{CALL_READ_ONLY_TOOL, CALL_TOOL, with_origin};

pub(super) fn call_tool() -> FnTool {
    let call = |args: Arguments, cx: Context| async move {
        let (name, arguments) = target(CALL_TOOL, args)?;
        Ok(cx.call_tool(&name, arguments).await?)
    };
    calls_another(FnTool::new(
        CALL_TOOL,
        "Runs a tool that `discover_tools` has found.",
        call,
    ))
}

/// A client goes by a tool's hints when it decides whether to ask its user, and `call_tool` can
/// promise nothing. One that cannot ask, as in `codex exec`, refuses each call to it.
pub(super) fn call_read_only_tool() -> FnTool {
    let call = |args: Arguments, cx: Context| async move {
        let (name, arguments) = target(CALL_READ_ONLY_TOOL, args)?;
        let tool = match cx.tools()?.resolve(&name).await {
            Ok(tool) if tool.spec().hints().is_read_only() => tool,
            Ok(_) => {
                let message =
                    format!("`{name}` is not read-only, and did not run. Use `call_tool`.");
                Err(Error::new(ErrorKind::Denied, message))?
            }
            Err(error) => Err(error)?,
        };
        // The tool that was checked is the one that runs, even if the list has changed since.
        Ok(Handler::new(tool, cx).run(arguments).await?)
    };
    let description = "Runs a tool that `discover_tools` has marked `readOnly`, and refuses any other. \
        Prefer it to `call_tool` for those, since it needs no approval.";
    calls_another(FnTool::new(CALL_READ_ONLY_TOOL, description, call))
        .with_hints(Hints::new().read_only(true))
}

/// The name and the arguments of the tool that `outer` is to call.
fn target(outer: &str, mut args: Arguments) -> Result<(String, Value), Error> {
    let (name, arguments) = (args.remove("name"), args.remove("arguments"));
    // Refuse any key besides `name` and `arguments`. It is probably a misplaced argument, and the
    // tool must not run without it.
    match name {
        Some(Value::String(name)) if args.is_empty() && name != outer => {
            Ok((name, arguments.unwrap_or_default()))
        }
        _ => {
            let message = format!(
                "`{outer}` takes only the `name` of another tool, and that tool's `arguments`"
            );
            Err(Error::new(ErrorKind::InvalidArguments, message))
        }
    }
}

fn calls_another(tool: FnTool) -> FnTool {
    tool.with_input_schema(json!({
            "type": "object",
            "properties": {"name": {"type": "string"}, "arguments": {"type": "object", "additionalProperties": true}},
            "required": ["name"],
        }))
        .with_inner_calls(InnerCalls::Only)
        .map_spec(with_origin)
}
