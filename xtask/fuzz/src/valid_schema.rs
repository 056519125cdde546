//! What must hold for each schema that we repair or write.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;
use toolnexus_core::{Tool, name};
use toolnexus_io::schema::{each_subschema, pointer};

/// Checks a schema against the metaschema of JSON Schema 2020-12.
#[track_caller]
pub(crate) fn assert_valid(schema: &Value) {
    if let Err(error) = jsonschema::draft202012::meta::validate(schema) {
        panic!("at {}, {error}: {schema}", error.instance_path());
    }
}

/// Checks that the tools have names of their own, and valid schemas whose references lead somewhere.
pub(crate) fn assert_usable(tools: &[Arc<dyn Tool>]) {
    let mut names = HashSet::new();
    for spec in tools.iter().map(|tool| tool.spec()) {
        let (name, schema) = (spec.name(), spec.input_schema());
        assert!(name::is_valid(name) && names.insert(name), "{name}");
        assert_eq!(schema["type"], "object");
        assert_valid(schema);
        assert_no_broken_reference(schema);
    }
}

/// Checks a schema whose references are all JSON pointers.
#[track_caller]
pub(crate) fn assert_no_broken_reference(schema: &Value) {
    each_subschema(&mut schema.clone(), &mut |inner| {
        if let Some(reference) = inner.get("$ref") {
            let target = pointer(reference).and_then(|it| schema.pointer(&it));
            assert!(target.is_some(), "{reference} leads nowhere: {schema}");
        }
    });
}
