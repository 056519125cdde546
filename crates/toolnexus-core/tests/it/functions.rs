use serde_json::{Value, json};
use toolnexus_core::*;

use crate::source;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Add {
    /// The first term.
    a: i64,
    b: Option<u8>,
}

fn sum(args: &Add) -> i64 {
    args.a + i64::from(args.b.unwrap_or(0))
}

#[tokio::test]
async fn every_shape_of_function_is_a_tool() {
    async fn named(args: Add) -> anyhow::Result<i64> {
        Ok(sum(&args))
    }
    let tools = [
        FnTool::new("t", "", |args: Add| sum(&args)),
        FnTool::new("t", "", |args: Add| Ok(sum(&args))),
        FnTool::new("t", "", |args: Add, _: Context| sum(&args)),
        FnTool::new("t", "", |args: Add| async move { Ok(sum(&args)) }),
        FnTool::new("t", "", |args: Add, _: Context| async move { sum(&args) }),
        FnTool::new("t", "", async |args: Add| sum(&args)),
        FnTool::new("t", "", named),
        FnTool::new("t", "", |args: Arguments| args.len() + 3),
    ];
    for tool in tools {
        let result = source(tool).execute("t", json!({"a": 2, "b": 3})).await;
        assert_eq!(result.unwrap().output(), "5");
    }
}

#[test]
fn a_struct_gives_a_schema_with_its_doc_comments() {
    let tool = FnTool::new("add", "", |args: Add| sum(&args));
    let expected = json!({
        "type": "object",
        "properties": {
            "a": {"type": "integer", "description": "The first term."},
            "b": {"type": ["integer", "null"], "minimum": 0, "maximum": 255},
        },
        "required": ["a"],
    });
    assert_eq!(tool.spec().input_schema(), &expected);
}

#[test]
fn raw_json_with_no_schema_takes_any_object() {
    let tool = FnTool::new("any", "", |_: Value| ());
    assert_eq!(tool.spec().input_schema(), &json!({"type": "object"}));
}

#[tokio::test]
async fn a_failure_inside_is_a_result_with_its_causes() {
    let tool = FnTool::new("t", "", |_: Value| -> anyhow::Result<()> {
        Err(anyhow::anyhow!("disk full").context("cannot save"))
    });
    let result = source(tool).execute("t", ()).await.unwrap();
    assert!(result.is_error());
    assert_eq!(result.output(), "cannot save: disk full");
}

#[tokio::test]
async fn an_object_becomes_structured_content() {
    let tool = FnTool::new("t", "", |_: Value| json!({"n": 1}));
    let result = source(tool).execute("t", ()).await.unwrap();
    assert_eq!(result.structured_content(), Some(&json!({"n": 1})));
    assert_eq!(result.output(), r#"{"n":1}"#);
}

#[tokio::test]
async fn without_guards_typed_arguments_are_still_checked() {
    let tool = FnTool::new("add", "", |args: Add| sum(&args));
    let args = json!({"a": "x"}).as_object().unwrap().clone();
    let error = tool.call(args, &Context::new()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArguments);
    assert!(
        error.to_string().contains("`add`: a: invalid type"),
        "{error}"
    );
}

#[tokio::test(flavor = "current_thread")]
async fn a_plain_function_does_not_block_the_runtime() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let tool = FnTool::new("t", "", move |_: Value| {
        released.lock().unwrap().recv().is_ok()
    });
    let source = source(tool);
    let (result, ()) = tokio::join!(source.execute("t", ()), async {
        tokio::task::yield_now().await;
        release.send(()).unwrap();
    });
    assert_eq!(result.unwrap().output(), "true");
}

#[tokio::test]
async fn the_context_reaches_the_function() {
    let tool = FnTool::new("t", "", |_: Value, cx: Context| {
        format!("{:?} {:?}", cx.caller(), cx.extension::<u8>())
    });
    let cx = Context::new()
        .with_caller("ada")
        .with_extension(1u8)
        .with_extension(2u8);
    let result = source(tool).execute_with("t", (), cx).await.unwrap();
    assert_eq!(result.output(), r#"Some("ada") Some(2)"#);
}

#[test]
fn an_io_error_converts_with_its_meaning_and_its_text() {
    use std::io;

    for (error, kind) in [
        (
            io::Error::new(io::ErrorKind::TimedOut, "why"),
            ErrorKind::TimedOut,
        ),
        (
            io::Error::new(io::ErrorKind::ConnectionRefused, "why"),
            ErrorKind::Unreachable,
        ),
        (
            io::Error::new(io::ErrorKind::NotFound, "why"),
            ErrorKind::Other,
        ),
        (
            io::Error::other(Error::new(ErrorKind::Denied, "why")),
            ErrorKind::Denied,
        ),
    ] {
        let error = Error::from(error);
        assert_eq!((error.kind(), &*format!("{error:#}")), (kind, "why"));
    }
}
