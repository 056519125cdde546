//! `cargo xtask consumers` tests the compiler's errors, and each way to depend on the macros.
#![cfg(test)]

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, mpsc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolnexus_core::testing::check_source;
use toolnexus_core::{
    Annotated, Context, Error, ErrorKind, FnTool, Tool, ToolList, ToolResult, ToolSourceExt, tool,
    tools,
};

async fn call(tool: FnTool, args: Value) -> Result<ToolResult, Error> {
    let name = tool.spec().name().to_owned();
    ToolList::new("mine", [tool])
        .execute_with(&name, args, Context::new().with_caller("ada"))
        .await
}

#[derive(Deserialize, JsonSchema)]
enum Unit {
    Celsius,
    Kelvin,
}

#[derive(Serialize, JsonSchema)]
struct Weather {
    city: String,
    degrees: f64,
}

/// Tells the weather.
///
/// It is often wrong.
///
/// # Arguments
///
/// * `city` - Where,
///   in English.
///
/// # Examples
///
/// ```
/// # let city = "Oslo";
/// weather(city, cx, None).await
/// ```
#[tool(name = "get-weather", title = "Weather", read_only, open_world = false)]
async fn weather(
    city: &str,
    cx: &Context,
    /// Celsius by default.
    r#type: Option<Unit>,
) -> anyhow::Result<Weather> {
    anyhow::ensure!(!city.is_empty(), "{} named no city", cx.caller().unwrap());
    Ok(Weather {
        city: city.to_owned(),
        degrees: if let Some(Unit::Kelvin) = r#type {
            293.0
        } else {
            20.0
        },
    })
}

#[test]
fn doc_comments_types_and_attributes_make_the_spec() {
    assert_eq!(
        json!(weather::tool().spec()),
        json!({
            "name": "get-weather",
            "title": "Weather",
            "description": "Tells the weather.\n\nIt is often wrong.",
            "inputSchema": {
                "type": "object",
                "properties": {
                    "city": {"type": "string", "description": "Where, in English."},
                    "type": {"type": ["string", "null"], "enum": ["Celsius", "Kelvin", null], "description": "Celsius by default."},
                },
                "required": ["city"],
                "additionalProperties": false,
            },
            "outputSchema": {"type": "object", "properties": {"city": {"type": "string"}, "degrees": {"type": "number"}}, "required": ["city", "degrees"]},
            "annotations": {"readOnlyHint": true, "openWorldHint": false},
        })
    );
}

#[tokio::test]
async fn a_call_gets_its_arguments_and_its_context() {
    let result = call(weather::tool(), json!({"city": "Oslo", "type": "Kelvin"}))
        .await
        .unwrap();
    assert_eq!(
        result.structured_content(),
        Some(&json!({"city": "Oslo", "degrees": 293.0}))
    );
    let failed = call(weather::tool(), json!({"city": ""})).await.unwrap();
    assert_eq!(
        (failed.is_error(), &*failed.output()),
        (true, "ada named no city")
    );
    check_source(
        &ToolList::new("mine", [weather::tool()]),
        "get-weather",
        json!({"city": "Oslo"}),
    )
    .await;
}

#[tokio::test]
async fn any_result_and_anything_serializable_can_be_returned() {
    #[derive(Serialize)]
    struct Plain {
        n: u8,
    }

    macro_rules! returns {
        ($type:ty, $value:expr) => {{
            /// Returns.
            #[tool]
            fn give() -> $type {
                $value
            }
            let result = call(give::tool(), json!({})).await.unwrap();
            json!([
                result.output(),
                result.is_error(),
                result.structured_content(),
                give::tool().spec().output_schema().is_some()
            ])
        }};
    }
    assert_eq!(returns!((), {}), json!(["", false, null, false]));
    assert_eq!(
        returns!(&'static str, "hi"),
        json!(["hi", false, null, false])
    );
    assert_eq!(
        returns!(ToolResult, ToolResult::error("no")),
        json!(["no", true, null, false])
    );
    assert_eq!(
        returns!(Plain, Plain { n: 1 }),
        json!([r#"{"n":1}"#, false, {"n": 1}, false])
    );
    assert_eq!(
        returns!(Vec<u8>, vec![1]),
        json!(["[1]", false, {"result": [1]}, true])
    );
    assert_eq!(
        returns!(BTreeMap<u8, u8>, [(1, 2)].into()),
        json!([r#"{"1":2}"#, false, {"1": 2}, true])
    );
    assert_eq!(
        returns!(Result<u8, String>, Ok(7)),
        json!(["7", false, null, false])
    );
    assert_eq!(
        returns!(Result<u8, String>, Err("no".into())),
        json!(["no", true, null, false])
    );
    assert_eq!(
        returns!(std::io::Result<Vec<u8>>, Err(std::io::Error::other("no"))),
        json!(["no", true, null, true])
    );
    assert_eq!(
        returns!(Result<(), Box<dyn std::error::Error>>, Err("no".into())),
        json!(["no", true, null, false])
    );
}

#[tokio::test]
async fn our_own_error_keeps_its_kind() {
    /// Refuses.
    #[tool]
    fn refuse(n: u32) -> Result<(), Error> {
        Err(Error::new(ErrorKind::Denied, format!("not {n}")))
    }
    assert_eq!(
        call(refuse::tool(), json!({"n": 1}))
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Denied
    );
    let error = call(refuse::tool(), json!({"n": 1_u64 << 40}))
        .await
        .unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("invalid arguments for `refuse`: `n`: invalid value"),
        "{error}"
    );
}

#[tokio::test]
async fn a_recursive_type_has_a_schema_that_holds() {
    #[derive(Deserialize, Serialize, JsonSchema)]
    struct Tree {
        children: Vec<Tree>,
    }

    /// Gives the children. Its parameters have the names that a careless macro would use.
    #[tool]
    fn args(schema: Tree, cx: &[u8], run: bool) -> Vec<Tree> {
        if run && cx.is_empty() {
            schema.children
        } else {
            Vec::new()
        }
    }
    let given = |tree| json!({"schema": tree, "cx": [], "run": true});
    assert_eq!(
        call(args::tool(), given(json!({"children": [{"children": []}]})))
            .await
            .unwrap()
            .output(),
        r#"[{"children":[]}]"#
    );
    let tool = args::tool();
    assert!(
        call(
            tool.clone(),
            given(json!({"children": [{"children": [{"children": 1}]}]}))
        )
        .await
        .is_err()
    );
    assert_eq!(
        (
            tool.spec().schema_fault(),
            tool.spec().output_schema().unwrap()["$defs"]["Tree"].is_object()
        ),
        (None, true)
    );
}

struct Mailbox<T> {
    sender: mpsc::Sender<T>,
    receiver: Mutex<mpsc::Receiver<T>>,
}

#[tools]
impl<T: From<String> + Into<String> + Send + 'static> Mailbox<T> {
    fn new() -> Self {
        let (sender, receiver) = mpsc::channel();
        Self {
            sender,
            receiver: receiver.into(),
        }
    }

    /// Waits for a letter, and blocks its thread meanwhile.
    #[tool]
    fn wait(&self) -> String {
        self.receiver.lock().unwrap().recv().unwrap().into()
    }

    /// Sends a letter.
    #[tool]
    async fn send(&self, text: String) {
        self.sender.send(text.into()).unwrap();
    }

    /// Needs no object.
    #[tool(read_only)]
    fn version() -> u8 {
        1
    }

    /// Is not compiled.
    #[cfg(any())]
    #[tool]
    fn absent(&self) {}
}

#[tokio::test(flavor = "current_thread")]
async fn methods_share_their_object_and_a_plain_one_does_not_block_the_runtime() {
    let mailbox = Arc::new(Mailbox::<String>::new());
    let tools = Arc::clone(&mailbox).into_tools();
    assert!(
        tools
            .iter()
            .map(|tool| tool.spec().name())
            .eq(["wait", "send", "version"])
    );
    let source = ToolList::new("mine", tools);
    let (letter, _) = tokio::join!(
        source.execute("wait", json!({})),
        source.execute("send", json!({"text": "hi"}))
    );
    assert_eq!(letter.unwrap().output(), "hi");
    source
        .execute("send", json!({"text": "kept"}))
        .await
        .unwrap();
    assert_eq!(mailbox.wait(), "kept");
    check_source(&source, "version", json!({})).await;
}
