use serde_json::{Value, json};
use toolnexus_core::{ErrorKind, ToolList, ToolSourceExt};
use toolnexus_llm::{Style, ToolSchemas};

use crate::{sent, tool};

#[track_caller]
fn assert_all_get(schema: Value, expected: Value) {
    for &style in Style::ALL {
        assert_eq!(sent(style, &schema), expected, "{style}");
    }
}

#[test]
fn an_empty_schema_becomes_an_object_with_properties() {
    for schema in [
        json!({}),
        json!({"type": "object"}),
        json!(true),
        json!({"type": ["object", "null"]}),
    ] {
        assert_all_get(schema, json!({"type": "object", "properties": {}}));
    }
}

#[test]
fn references_recursion_and_properties_named_like_keywords_pass_unchanged() {
    let schema = json!({
        "type": "object",
        "properties": {
            "type": {"const": "array"},
            "default": {"default": {"type": "array"}},
            "anyOf": {"enum": [{"type": "array"}]},
            "tree": {"$ref": "#/$defs/node"},
        },
        "$defs": {"node": {"properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/node"}}}}},
    });
    assert_all_get(schema.clone(), schema);
}

#[test]
fn an_array_gets_items_at_any_depth() {
    let with = |array: Value| {
        let nested = json!({"anyOf": [{"additionalProperties": array}]});
        json!({"type": "object", "properties": {"a": array, "b": nested}, "$defs": {"c": array}})
    };
    for (given, expected) in [
        (
            json!({"type": "array"}),
            json!({"type": "array", "items": {}}),
        ),
        (
            json!({"type": ["array", "null"]}),
            json!({"type": ["array", "null"], "items": {}}),
        ),
        (
            json!({"type": "array", "items": true}),
            json!({"type": "array", "items": {}}),
        ),
        (
            json!({"type": "array", "items": [{"type": "array"}]}),
            json!({"type": "array", "items": {}, "prefixItems": [{"type": "array", "items": {}}]}),
        ),
    ] {
        assert_all_get(with(given), with(expected));
    }
}

fn union(keyword: &str) -> Value {
    json!({
        "description": "Finds a user.",
        keyword: [
            {"properties": {"by": {"const": "id"}, "id": {"type": "integer"}}, "required": ["by", "id"]},
            {"$ref": "#/$defs/mail"},
        ],
        "$defs": {"mail": {"properties": {"by": {"const": "mail"}, "mail": {}}, "required": ["by", "mail"]}},
    })
}

#[test]
fn a_union_at_the_root_becomes_one_object() {
    for (keyword, required) in [
        ("anyOf", json!(["by"])),
        ("oneOf", json!(["by"])),
        ("allOf", json!(["by", "id", "mail"])),
    ] {
        let expected = json!({
            "type": "object",
            "description": "Finds a user.",
            "properties": {"by": {"anyOf": [{"const": "id"}, {"const": "mail"}]}, "id": {"type": "integer"}, "mail": {}},
            "required": required,
            "$defs": union(keyword)["$defs"],
        });
        assert_all_get(union(keyword), expected);
    }
}

#[tokio::test]
async fn arguments_are_still_validated_against_the_original() {
    let (schema, args) = (union("anyOf"), json!({"by": "id", "mail": "a@b"}));
    assert!(jsonschema::is_valid(&sent(Style::OpenAi, &schema), &args));
    let outcome = ToolList::new("test", [tool(schema)])
        .execute("t", args)
        .await;
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::InvalidArguments);
}

#[test]
fn a_reference_at_the_root_is_followed_and_a_cycle_of_them_ends() {
    let defs = json!({"a": {"properties": {"x": {}}, "required": ["x"], "allOf": [{"$ref": "#/$defs/a"}, {"$ref": "#/$defs/a"}]}});
    let expected =
        json!({"type": "object", "properties": {"x": {}}, "required": ["x"], "$defs": defs});
    let schema = json!({"$ref": "#/$defs/a", "$defs": defs});
    for style in [Style::OpenAi, Style::OpenAiResponses, Style::Anthropic] {
        assert_eq!(sent(style, &schema), expected);
    }
    assert_eq!(
        sent(Style::Gemini, &schema)["$defs"]["a"]["allOf"],
        json!([{}, {}])
    );
}

#[test]
fn gemini_gets_each_required_name_declared_and_only_loops_that_are_optional() {
    let with = |next: Value| {
        let node = json!({"properties": {"next": next, "parent": {"$ref": "#/$defs/node"}}, "required": ["next"]});
        json!({"type": "object", "properties": {"node": {"$ref": "#/$defs/node"}}, "required": ["id"], "$defs": {"node": node}})
    };
    let mut expected = with(json!({}));
    expected["properties"]["id"] = json!({});
    assert_eq!(
        sent(Style::Gemini, &with(json!({"$ref": "#/$defs/node"}))),
        expected
    );
}

#[test]
fn a_reference_into_a_dissolved_union_keeps_its_meaning() {
    let schema = json!({"anyOf": [
        {"properties": {"a": {"type": "integer"}}},
        {"properties": {"b": {"$ref": "#/anyOf/0/properties/a"}}},
    ]});
    for &style in Style::ALL {
        let sent = sent(style, &schema);
        assert!(jsonschema::is_valid(&sent, &json!({"b": 1})));
        assert!(!jsonschema::is_valid(&sent, &json!({"b": "one"})));
    }
}

#[test]
fn too_many_tools_is_an_error_that_points_to_discovery() {
    let of = |style, count| ToolSchemas::new(style, &vec![tool(json!({})); count]);
    for (style, limit) in [(Style::OpenAi, 128), (Style::Gemini, 512)] {
        assert!(of(style, limit).is_ok());
        let error = of(style, limit + 1).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LimitExceeded);
        assert!(error.to_string().contains("discover"), "{error}");
    }
    assert!(of(Style::Anthropic, 513).is_ok() && of(Style::OpenAiResponses, 513).is_ok());
}

#[test]
fn an_invalid_schema_is_repaired_with_a_notice() {
    let schema = json!({"type": "object", "required": null, "properties": {"n": {"minimum": "1"}}});
    let repaired = json!({"type": "object", "properties": {"n": {"minimum": 1}}});
    assert_all_get(schema.clone(), repaired);

    let schemas = ToolSchemas::new(Style::Anthropic, &[tool(schema)]).unwrap();
    assert_eq!(
        Vec::from_iter(schemas.notices().iter().map(|it| it.message())),
        [
            "in the schema of `t`, `required` cannot be null, and is left out",
            r#"in the schema of `t`, `minimum` is "1", and is read as 1"#,
        ]
    );
}

#[test]
fn a_reference_into_a_keyword_that_is_left_out_goes_with_it() {
    assert_all_get(
        json!({"properties": {"a": {"$ref": "#/patternProperties/(?i)a"}}, "patternProperties": {"(?i)a": {}}}),
        json!({"type": "object", "properties": {"a": {}}}),
    );
}

#[test]
fn a_reference_gets_the_new_name_only_of_a_property_that_was_renamed() {
    let to = |pointer: &str| json!({"$ref": pointer});
    let schema = json!({
        "properties": {"$top": {}, "a": to("#/properties/$top"), "b": to("#/components/properties/$top")},
        "components": {"properties": {"$top": {}}},
    });
    assert_eq!(
        sent(Style::Anthropic, &schema)["properties"],
        json!({"_top": {}, "a": to("#/properties/_top"), "b": to("#/components/properties/$top")})
    );
}
