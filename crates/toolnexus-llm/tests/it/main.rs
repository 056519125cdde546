//! Each rule that a provider has for tools as a test of its own, and the loop.
#![cfg(test)]

mod client;
mod envelopes;
mod keys;
mod released;
mod schemas;

use std::sync::Arc;

use serde_json::Value;
use toolnexus_core::{FnTool, Tool};
use toolnexus_llm::{Style, ToolSchemas};

fn tool(schema: Value) -> Arc<dyn Tool> {
    Arc::new(FnTool::new("t", "Does it.", |args: Value| args).with_input_schema(schema))
}

/// The schema as it goes to the provider. It must still compile, so every `$ref` resolves.
fn sent(style: Style, schema: &Value) -> Value {
    let pointer = match style {
        Style::OpenAi => "/0/function/parameters",
        Style::OpenAiResponses => "/0/parameters",
        Style::Anthropic => "/0/input_schema",
        _ => "/0/functionDeclarations/0/parametersJsonSchema",
    };
    let schemas = ToolSchemas::new(style, &[tool(schema.clone())]).unwrap();
    let sent = schemas.tools().pointer(pointer).unwrap().clone();
    jsonschema::draft202012::new(&sent).unwrap();
    sent
}
