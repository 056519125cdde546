//! The size of a result decides whether it is handled on a thread.

use serde_json::json;
use toolnexus_core::{Content, ToolResult};

#[test]
fn every_part_of_a_result_counts() {
    let (text, numbers) = ("x".repeat(2000), json!({"rows": vec![0; 1000]}));
    let empty = || ToolResult::new([]);
    for result in [
        ToolResult::text(&text),
        ToolResult::new([Content::image(&text, "image/png")]),
        empty().with_structured_content(numbers.clone()),
        empty().with_unparsed_content(numbers.to_string()),
        empty().with_metadata("key", numbers.clone()),
    ] {
        assert!(result.is_larger_than(1000) && !result.is_larger_than(100_000));
    }
}

#[test]
fn unparsed_content_acts_as_its_value() {
    let parsed = ToolResult::new([]).with_structured_content(json!({"a": [1]}));
    let mut unparsed = ToolResult::new([]).with_unparsed_content(r#"{ "a": [1] }"#.into());
    assert_eq!((&unparsed, unparsed.output()), (&parsed, parsed.output()));
    assert_eq!(json!(unparsed), json!(parsed));
    assert_eq!(unparsed.take_structured_content(), Some(json!({"a": [1]})));
}
