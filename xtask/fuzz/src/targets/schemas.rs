//! An input is a JSON Schema, valid or not.
//!
//! A repair reports its changes, leaves nothing for a second one, and gives a valid schema. So does
//! the rewriting for each provider.

use std::sync::Arc;

use serde_json::{Value, json};
use toolnexus_core::{Context, FnTool, Tool};
use toolnexus_io::schema::{repair, repair_tool};
use toolnexus_llm::{Style, ToolSchemas};

use crate::valid_schema::{assert_no_broken_reference, assert_valid};

pub(super) fn check(input: &[u8]) {
    let Ok(schema @ Value::Object(_)) = serde_json::from_slice(input) else {
        return;
    };
    let mut repaired = schema.clone();
    let changes = repair(&mut repaired);
    assert_eq!(changes.is_empty(), repaired == schema, "{schema}");
    let again = repair(&mut repaired.clone());
    assert!(again.is_empty(), "{again:?} is left of {schema}");
    // An older draft has other rules.
    let is_current = schema.get("$schema").is_none();
    if is_current {
        assert_valid(&repaired);
    }

    let mut tool = json!({"name": "t", "inputSchema": schema, "outputSchema": schema});
    repair_tool(tool.as_object_mut().unwrap());
    let again = repair_tool(tool.as_object_mut().unwrap());
    assert!(again.is_empty(), "{again:?} is left in a tool of {schema}");

    let text = schema.to_string();
    let has_names = ["$id", "$anchor", "$dynamicAnchor"]
        .iter()
        .any(|it| text.contains(it));
    let tool = FnTool::new("t", "", |_: Value, _: Context| String::new());
    let tools: [Arc<dyn Tool>; 1] = [Arc::new(tool.with_input_schema(schema))];
    for (style, pointer) in [
        (Style::OpenAi, "/0/function/parameters"),
        (Style::Anthropic, "/0/input_schema"),
        (
            Style::Gemini,
            "/0/functionDeclarations/0/parametersJsonSchema",
        ),
    ] {
        let schemas = ToolSchemas::new(style, &tools).unwrap();
        let declared = schemas.tools().pointer(pointer).unwrap();
        assert_eq!(declared["type"], "object");
        if is_current {
            assert_valid(declared);
        }
        if !has_names {
            assert_no_broken_reference(declared);
        }
    }
}
