use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, from_value, json};
use toolnexus_core::*;

#[test]
fn a_result_loses_nothing_on_its_way_through() {
    let wire = json!({
        "content": [
            {"type": "text", "text": "a", "annotations": {"priority": 0.5}, "_meta": {"k": 1}},
            {"type": "image", "data": "AA==", "mimeType": "image/png"},
            {"type": "audio", "data": "AA==", "mimeType": "audio/wav"},
            {"type": "resource", "resource": {"uri": "a://b", "blob": "AA==", "_meta": {"k": 2}}},
            {"type": "resource_link", "uri": "a://b", "name": "b", "size": 3},
            {"type": "hologram", "depth": 3},
            {"type": "text", "text": "b"},
        ],
        "structuredContent": null,
        "_meta": {"trace": "t"},
    });
    let result: ToolResult = from_value(wire.clone()).unwrap();
    assert!(matches!(
        result.content(),
        [
            Content::Text { .. },
            Content::Image { .. },
            Content::Audio { .. },
            Content::Resource { .. },
            Content::ResourceLink { .. },
            Content::Other(_),
            _
        ]
    ));
    assert_eq!(result.output(), "a\nb");
    assert_eq!(json!(result), wire);
}

#[test]
fn the_output_is_the_structured_content_when_there_is_no_text() {
    let result = ToolResult::new([]).with_structured_content(json!({"a": 1}));
    assert_eq!(result.output(), r#"{"a":1}"#);
}

#[test]
fn a_spec_is_an_mcp_tool_and_keeps_what_it_does_not_know() {
    let wire = json!({
        "name": "t",
        "title": "T",
        "inputSchema": {"type": "object"},
        "outputSchema": {"type": "object"},
        "annotations": {"title": "Tee", "readOnlyHint": true},
        "icons": [{"src": "data:,"}],
        "_meta": {"k": 1},
    });
    let spec: ToolSpec = from_value(wire.clone()).unwrap();
    assert!(spec.hints().is_idempotent() && !spec.hints().is_destructive());
    assert_eq!(json!(spec), wire);
}

#[test]
fn requests_and_answers_serialize_with_the_documented_keys() {
    let request = Request::new(RequestKind::Authorization, "Sign in")
        .with_url("https://example.com")
        .with_expiry(UNIX_EPOCH + Duration::from_secs(2));
    let wire = json!({
        "id": request.id(), "kind": "authorization", "prompt": "Sign in",
        "url": "https://example.com", "expiresAt": 2000,
    });
    assert_eq!(json!(request), wire);
    assert_eq!(from_value::<Request>(wire).unwrap(), request);

    let wire: Value = json!({"id": "1", "ok": false, "reason": "declined"});
    assert_eq!(json!(Answer::decline("1")), wire);
    assert!(from_value::<Answer>(wire).unwrap().is_declined());
}
