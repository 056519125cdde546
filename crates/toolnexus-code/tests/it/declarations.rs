//! The interop tests have `tsc` check these and the tools of real servers.

use serde_json::{Value, json};
use toolnexus_code::declarations;
use toolnexus_core::ToolSpec;

const CASES: &str = include_str!("../../../../fixtures/declarations.json");

#[test]
fn each_kind_of_schema_has_its_type() {
    for case in serde_json::from_str::<Vec<Value>>(CASES).unwrap() {
        let spec: ToolSpec = serde_json::from_value(case["tool"].clone()).unwrap();
        let expected = format!(
            "declare const tools: {{\n{}\n}};",
            case["method"].as_str().unwrap()
        );
        assert_eq!(declarations([&spec]), expected);
    }
}

#[test]
fn references_that_multiply_are_cut_evenly_and_say_so() {
    let level = |n: usize| {
        let field = |it| {
            (
                format!("f{it}"),
                json!({"$ref": format!("#/$defs/{}", n + 1)}),
            )
        };
        (
            n.to_string(),
            json!({"properties": Value::from_iter((0..9).map(field))}),
        )
    };
    let schema = json!({"$ref": "#/$defs/0", "$defs": Value::from_iter((0..40).map(level))});
    let text = declarations([&ToolSpec::new("wide", "").with_input_schema(schema)]);
    assert!(
        text.len() < 20_000 && text.contains("f8?: {f0?: any /* nested further */"),
        "{text}"
    );
}
