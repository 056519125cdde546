use serde_json::{Value, json};
use toolnexus_llm::{Style, ToolSchemas};

use crate::{sent, tool};

fn restored(schema: &Value, input: Value) -> Value {
    let schemas = ToolSchemas::new(Style::Anthropic, &[tool(schema.clone())]).unwrap();
    let calls = schemas.calls(&json!({"type": "tool_use", "id": "1", "name": "t", "input": input}));
    calls.unwrap()[0].arguments().clone()
}

#[test]
fn anthropic_gets_other_names_and_the_tool_its_own() {
    let schema = json!({
        "properties": {
            "ids[]": {"type": "integer"},
            "a.b": {"$ref": "#/properties/ids%5B%5D"},
            "rules": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/rule"}]}},
            "free": {"type": "object"},
        },
        "required": ["ids[]"],
        "$defs": {"rule": {"properties": {"$filter": {}, "$schema": {}}}},
    });
    let sent = sent(Style::Anthropic, &schema);
    assert_eq!(sent["required"], json!(["ids__"]));
    assert_eq!(
        sent["properties"]["a.b"],
        json!({"$ref": "#/properties/ids__"})
    );
    assert_eq!(
        sent["$defs"]["rule"],
        json!({"properties": {"_filter": {}, "_schema": {}}})
    );

    let input = json!({"ids__": 1, "a.b": 2, "rules": [{"_filter": 3, "_schema": 4}], "free": {"_filter": 5}});
    let expected = json!({"ids[]": 1, "a.b": 2, "rules": [{"$filter": 3, "$schema": 4}], "free": {"_filter": 5}});
    assert_eq!(restored(&schema, input), expected);
}

#[test]
fn a_new_name_never_takes_the_place_of_another() {
    let keys = ["$a", "@a", "_a", "", "名前", &"x".repeat(70)];
    let schema =
        json!({"properties": Value::from_iter(keys.map(|key| (key, json!({"title": key}))))});
    let sent = sent(Style::Anthropic, &schema);
    let properties = sent["properties"].as_object().unwrap();
    let is_accepted = json!({"propertyNames": {"pattern": "^[a-zA-Z0-9_.-]{1,64}$"}});
    assert!(
        jsonschema::is_valid(&is_accepted, &sent["properties"]),
        "{sent}"
    );

    let input = properties
        .iter()
        .map(|(key, property)| (key, property["title"].clone()))
        .collect();
    assert_eq!(
        restored(&schema, input),
        Value::from_iter(keys.map(|key| (key, key)))
    );
}

#[test]
fn the_other_providers_get_the_names_as_they_are() {
    let schema = json!({"type": "object", "properties": {"$schema": {}, "ids[]": {}}});
    for style in [Style::OpenAi, Style::OpenAiResponses, Style::Gemini] {
        assert_eq!(sent(style, &schema), schema);
    }
}
