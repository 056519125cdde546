use serde_json::{Value, json};
use toolnexus_core::*;

use crate::source;

/// What a tool with this schema receives.
async fn received(schema: Value, args: Value) -> Result<Value, Error> {
    let echo = FnTool::new("echo", "", |args: Value| args).with_input_schema(schema);
    let result = source(echo).execute("echo", args).await?;
    Ok(result.structured_content().unwrap().clone())
}

async fn refusal(schema: Value, args: Value) -> String {
    let error = received(schema, args).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArguments);
    error.to_string()
}

#[tokio::test]
async fn json_inside_a_string_is_repaired_only_where_the_schema_rejects_it() {
    let schema = json!({"properties": {
        "tags": {"type": "array"},
        "n": {"type": "integer"},
        "text": {"type": "string"},
        "either": {"type": ["string", "integer"]},
        "level": {"enum": [1, 2]},
    }});
    let sent = json!({"tags": "[\"a\"]", "n": "3", "text": "[\"a\"]", "either": "3", "level": "2"});
    let repaired = json!({"tags": ["a"], "n": 3, "text": "[\"a\"]", "either": "3", "level": 2});
    assert_eq!(received(schema, sent).await.unwrap(), repaired);
}

#[tokio::test]
async fn repair_reaches_through_references_unions_and_layers() {
    let schema = json!({
        "properties": {"a/b": {"anyOf": [{"type": "null"}, {"$ref": "#/$defs/page"}]}},
        "$defs": {"page": {"type": "object", "properties": {"size": {"type": "integer"}}}},
    });
    let sent = json!({"a/b": "{\"size\": \"5\"}"});
    assert_eq!(
        received(schema, sent).await.unwrap(),
        json!({"a/b": {"size": 5}})
    );
}

#[tokio::test]
async fn a_string_that_is_still_wrong_when_parsed_is_refused() {
    let schema = json!({"properties": {"n": {"type": "integer"}}});
    let message = refusal(schema, json!({"n": "3.5"})).await;
    assert!(
        message.contains(r#"/n: 3.5 is not of type "integer""#),
        "{message}"
    );
}

#[tokio::test]
async fn a_missing_argument_is_named_with_its_path_and_type() {
    let schema = json!({
        "properties": {"path": {"type": "string"}, "to": {"$ref": "#/$defs/to"}},
        "required": ["path"],
        "$defs": {"to": {"properties": {"port": {"type": "integer"}}, "required": ["port"]}},
    });
    let message = refusal(schema, json!({"to": {}})).await;
    assert!(
        message.starts_with("invalid arguments for `echo`: "),
        "{message}"
    );
    assert!(
        message.contains("/path: is required, expected string"),
        "{message}"
    );
    assert!(
        message.contains("/to/port: is required, expected integer"),
        "{message}"
    );
}

#[tokio::test]
async fn a_wrong_choice_lists_every_option() {
    let schema = json!({"properties": {"c": {"enum": ["a", "b", "c", "d", "e"]}}});
    let message = refusal(schema, json!({"c": "z"})).await;
    assert!(
        message.ends_with(r#"/c: "z" is not one of ["a","b","c","d","e"]"#),
        "{message}"
    );
}

#[tokio::test]
async fn a_huge_wrong_value_does_not_come_back_whole() {
    let schema = json!({"properties": {"n": {"type": "integer"}}});
    assert!(
        refusal(schema, json!({"n": "é".repeat(100_000)}))
            .await
            .len()
            < 300
    );
}

#[tokio::test]
async fn the_arguments_may_be_absent_or_quoted_but_must_be_an_object() {
    for (sent, expected) in [
        (json!(null), json!({})),
        (json!(""), json!({})),
        (json!("{\"a\": 1}"), json!({"a": 1})),
    ] {
        assert_eq!(received(json!({}), sent).await.unwrap(), expected);
    }
    for sent in [json!([1]), json!(1), json!("{\"a\": ")] {
        assert!(
            refusal(json!({}), sent)
                .await
                .contains("expected a JSON object")
        );
    }
}

#[tokio::test]
async fn a_schema_that_cannot_compile_is_reported_and_its_tool_runs() {
    let outside = |uri| json!({"properties": {"a": {"$ref": uri}}});
    for schema in [
        json!({"properties": {"a": {"type": "text"}}}),
        outside("#/$defs/gone"),
        outside("file:///no/such/schema.json"),
    ] {
        let tool = FnTool::new("t", "", |_: Value| "ran").with_input_schema(schema);
        assert_eq!(
            tool.spec().schema_fault(),
            None,
            "nothing compiles before the first use"
        );
        let result = source(tool.clone()).execute("t", json!({"a": 1})).await;
        assert_eq!(result.unwrap().output(), "ran");
        assert!(tool.spec().schema_fault().is_some());
    }
}

#[tokio::test]
async fn a_schema_that_refers_only_to_itself_ends() {
    let schema = json!({
        "properties": {"a": {"$ref": "#/$defs/a"}, "n": {"type": "integer"}},
        "$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"anyOf": [{"$ref": "#/$defs/a"}]}},
    });
    assert_eq!(
        received(schema, json!({"a": 1, "n": "2"})).await.unwrap()["a"],
        1
    );
}
