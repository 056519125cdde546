//! An input is a document of Swagger 2 or OpenAPI 3, in JSON or YAML.
//!
//! Each tool has a name of its own and a valid schema, and both of our parsers read JSON alike.

use serde_json::{Value, json};
use tempfile::TempDir;
use toolnexus_core::ToolSource;
use toolnexus_http::OpenApiSource;

use super::{block_on, write};
use crate::valid_schema::assert_usable;

pub(super) fn check(input: &[u8]) {
    // A document in a file has no URL fetched, and no file read outside its folder. An encoded
    // slash could still have a path outside looked up, before that is refused.
    if input.windows(3).any(|it| it.eq_ignore_ascii_case(b"%2f")) {
        return;
    }
    let folder = TempDir::new().unwrap();
    let other = "Pet: {properties: {next: {$ref: '#/Pet'}, root: {$ref: 'api#/definitions/Pet'}}}";
    write(&folder.path().join("other.yaml"), other);
    let tools = load(&folder, input);
    // YAML has other rules for tabs, line breaks and characters that do not print.
    let is_plain = input.iter().all(|it| (b' '..=b'~').contains(it));
    if tools.is_some() && is_plain && serde_json::from_slice::<Value>(input).is_ok() {
        let as_yaml = load(&folder, &[b"--- ", input].concat());
        assert!(
            as_yaml.is_none() || as_yaml == tools,
            "{as_yaml:?} {tools:?}"
        );
    }
}

fn load(folder: &TempDir, document: &[u8]) -> Option<Vec<Value>> {
    let file = folder.path().join("api");
    write(&file, document);
    let tools = block_on(OpenApiSource::new(file.as_path()).tools()).ok()?;
    assert_usable(&tools);
    Some(Vec::from_iter(tools.iter().map(|tool| {
        let spec = tool.spec();
        let arguments = spec.described_arguments();
        json!([
            spec.name(),
            spec.description(),
            arguments,
            spec.input_schema()
        ])
    })))
}
