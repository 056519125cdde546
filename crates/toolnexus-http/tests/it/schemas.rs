use serde_json::{Value, json};
use toolnexus_core::ToolSource;

use crate::Api;

fn to(name: impl std::fmt::Display) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

/// Its body is the schema `Body`.
fn api(schemas: Value) -> Api {
    let body = json!({"required": true, "content": {"application/json": {"schema": to("Body")}}});
    Api::new(
        json!({"components": {"schemas": schemas}, "paths": {"/": {"post": {"operationId": "op", "requestBody": body}}}}),
    )
}

#[tokio::test]
async fn read_only_properties_leave_the_schema_at_every_level() {
    let api = api(json!({
        "Id": {"type": "integer", "readOnly": true},
        "Base": {"properties": {"id": to("Id"), "name": {"type": "string"}}, "required": ["id", "name"]},
        "Body": {"allOf": [to("Base"), {"properties": {"owner": to("Base"), "readOnly": {"type": "boolean"}}}]},
    }));
    assert_eq!(
        api.schema().await,
        json!({
            "type": "object",
            "properties": {"name": {"type": "string"}, "owner": {"$ref": "#/$defs/Base"}, "readOnly": {"type": "boolean"}},
            "required": ["name"],
            "additionalProperties": false,
            "$defs": {"Base": {"properties": {"name": {"type": "string"}}, "required": ["name"]}},
        })
    );
}

#[tokio::test]
async fn the_words_of_3_0_become_json_schema() {
    let api = api(json!({"N": {"type": "number"}, "Body": {"properties": {
        "a": {"type": "string", "enum": ["x"], "nullable": true, "x-note": 1, "xml": {}, "example": "x", "required": true},
        "b": {"minimum": 0, "exclusiveMinimum": true, "maximum": 9, "exclusiveMaximum": false},
        "c": {"allOf": [to("N")], "nullable": true},
    }}}));
    assert_eq!(
        api.schema().await["properties"],
        json!({
            "a": {"type": ["string", "null"], "enum": ["x", null], "examples": ["x"]},
            "b": {"exclusiveMinimum": 0, "maximum": 9},
            "c": {"anyOf": [{"allOf": [{"$ref": "#/$defs/N"}]}, {"type": "null"}]},
        })
    );
    assert!(
        api.call(json!({"a": null, "b": 9, "c": null}))
            .await
            .is_ok()
            && api.call(json!({"b": 0})).await.is_err()
    );
}

#[tokio::test]
async fn schemas_that_refer_to_each_other_are_bounded_and_still_checked() {
    let api = api(json!({
        "Body": {"properties": {"a": to("A"), "loop": to("Loop"), "self": to("Self")}},
        "A": {"type": "object", "properties": {"b": to("B")}},
        "B": {"type": "object", "properties": {"a": to("A")}},
        "Loop": to("Loop"),
        "Self": {"allOf": [to("Self")]},
    }));
    assert!(
        api.schema().await["$defs"]
            .as_object()
            .unwrap()
            .keys()
            .eq(["A", "Self", "B"])
    );
    assert!(
        api.call(json!({"a": {"b": {"a": {}}}, "loop": 1, "self": 1}))
            .await
            .is_ok()
    );
    assert!(api.call(json!({"a": {"b": {"a": 1}}})).await.is_err());
}

#[tokio::test]
async fn references_are_cut_at_a_depth_and_at_a_size() {
    let link = |n: usize| json!({"type": "object", "properties": {"next": to(format_args!("S{}", n + 1))}});
    let chain = (1..100)
        .map(|n| (format!("S{n}"), link(n)))
        .chain([("Body".to_owned(), link(0))]);
    let schema = api(chain.collect()).schema().await;
    assert_eq!(
        (
            schema["$defs"].as_object().unwrap().len(),
            schema["$defs"]["S9"].get("properties")
        ),
        (9, None)
    );

    let wide = (0..200).map(|n| (format!("S{n}"), json!({"description": "x".repeat(10_000)})));
    let body = json!({"properties": Value::from_iter((0..200).map(|n| (format!("p{n}"), to(format_args!("S{n}")))))});
    let schema = api(wide.chain([("Body".to_owned(), body)]).collect())
        .schema()
        .await
        .to_string();
    assert!(
        schema.len() < 170 << 10 && schema.contains("left out, for its size"),
        "{}",
        schema.len()
    );
}

#[tokio::test]
async fn a_reference_to_another_document_is_reported_and_never_fetched() {
    let elsewhere = crate::ok();
    let api = api(
        json!({"Body": {"properties": {"a": {"$ref": elsewhere.url("/a.json")}, "b": {"$ref": "b.yaml#/B"}}}}),
    );
    api.call(json!({"a": 1, "b": []})).await.unwrap();
    let source = api.source();
    source.tools().await.unwrap();
    assert_eq!(
        source.report().notices()[1].message(),
        "POST / takes any value in one place: `b.yaml#/B` is in another document, which is not fetched"
    );
    assert!(elsewhere.received().is_empty());
}

#[tokio::test]
async fn a_read_only_property_is_not_required_by_another_part() {
    let api = api(json!({
        "Base": {"properties": {"id": {"readOnly": true}, "name": {}}},
        "Body": {"type": "array", "items": {"allOf": [to("Base"), {"required": ["id", "name"]}]}},
    }));
    assert!(api.call(json!({"body": [{"name": "n"}]})).await.is_ok());
    assert!(api.call(json!({"body": [{}]})).await.is_err());
}

#[tokio::test]
async fn a_slip_in_a_schema_is_mended_or_reported_and_the_rest_is_still_checked() {
    let api = api(json!({"Body": {"properties": {
        "a": {"type": "Integer", "minimum": "1", "description": "1"},
        "b": {"type": "string", "enum": [1, true, null]},
        "c": {"type": "int"},
    }}}));
    assert_eq!(
        api.schema().await["properties"],
        json!({"a": {"type": "integer", "minimum": 1, "description": "1"}, "b": {"type": "string", "enum": ["1", "true", null]}, "c": {}})
    );
    assert!(api.call(json!({"a": 0})).await.is_err());
    let source = api.source();
    source.tools().await.unwrap();
    let report = source.report();
    assert_eq!(
        Vec::from_iter(report.notices().iter().map(|it| it.message())),
        [
            r#"in a schema of POST /, `type` is "Integer", and is read as "integer""#,
            r#"in a schema of POST /, `minimum` is "1", and is read as 1"#,
            r#"in a schema of POST /, `type` cannot be "int", and is left out"#,
        ]
    );
}
