//! The tools, prompts and resources that the suite's server scenarios call.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolnexus::*;

pub(crate) struct Fixture;

fn from<T: DeserializeOwned>(value: Value) -> Result<T, Error> {
    Ok(serde_json::from_value(value).unwrap())
}

fn image() -> Content {
    Content::image("iVBORw0KGgo=", "image/png")
}

fn resource(uri: &str) -> Content {
    Content::resource(ResourceContents::from_text(uri, "Embedded.").with_mime_type("text/plain"))
}

fn gives(name: &str, parts: Vec<Content>) -> FnTool {
    FnTool::new(name, "Gives content.", move |_: Value| {
        ToolResult::new(parts.clone())
    })
}

fn asks(name: &str, fields: Value) -> FnTool {
    let data = json!({"schema": {"type": "object", "properties": fields}});
    FnTool::new(name, "Asks.", move |_: Value, cx: Context| {
        let request = Request::new(RequestKind::Input, "Fill this in.").with_data(data.clone());
        async move { anyhow::Ok(json!(cx.ask(request).await?).to_string()) }
    })
}

#[async_trait]
impl ToolSource for Fixture {
    fn id(&self) -> &SourceId {
        const { &SourceId::from_static("fixture") }
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let (plain, titled) = (
            json!(["option1", "option2"]),
            json!([{"const": "value1", "title": "First"}]),
        );
        let tools = [
            gives("test_simple_text", vec![Content::text("Simple.")]),
            gives("test_image_content", vec![image()]),
            gives(
                "test_audio_content",
                vec![Content::audio("UklGRg==", "audio/wav")],
            ),
            gives(
                "test_embedded_resource",
                vec![resource("test://embedded-resource")],
            ),
            gives(
                "test_multiple_content_types",
                vec![Content::text("Mixed."), image(), resource("test://mixed")],
            ),
            gives("json_schema_2020_12_tool", Vec::new()).with_input_schema(json!({
                "$schema": "https://json-schema.org/draft/2020-12/schema",
                "type": "object",
                "$defs": {"address": {"type": "object"}},
                "properties": {"address": {"$ref": "#/$defs/address"}},
                "additionalProperties": false,
            })),
            FnTool::new("test_error_handling", "Fails.", |_: Value| {
                ToolResult::error("It failed.")
            }),
            FnTool::new(
                "test_tool_with_progress",
                "Reports.",
                |_: Value, cx: Context| async move {
                    for done in [0.0, 50.0, 100.0] {
                        cx.progress(Progress::new(done).with_total(100.0));
                        // The scenario asks for this pause.
                        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
                    }
                    "Done."
                },
            ),
            asks(
                "test_elicitation",
                json!({"username": {"type": "string"}, "email": {"type": "string"}}),
            ),
            asks(
                "test_elicitation_sep1034_defaults",
                json!({
                    "name": {"type": "string", "default": "John Doe"},
                    "age": {"type": "integer", "default": 30},
                    "score": {"type": "number", "default": 95.5},
                    "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
                    "verified": {"type": "boolean", "default": true},
                }),
            ),
            asks(
                "test_elicitation_sep1330_enums",
                json!({
                    "untitledSingle": {"type": "string", "enum": plain},
                    "titledSingle": {"type": "string", "oneOf": titled},
                    "legacyEnum": {"type": "string", "enum": plain, "enumNames": ["One", "Two"]},
                    "untitledMulti": {"type": "array", "items": {"type": "string", "enum": plain}},
                    "titledMulti": {"type": "array", "items": {"anyOf": titled}},
                }),
            ),
        ];
        Ok(tools.map(|tool| Arc::new(tool) as _).into())
    }

    fn library(&self) -> Option<Arc<dyn Library>> {
        Some(Arc::new(Self))
    }
}

#[async_trait]
impl Library for Fixture {
    async fn prompts(&self) -> Result<Vec<Prompt>, Error> {
        from(json!([{"name": "test_simple_prompt", "description": "Simple."}]))
    }

    async fn get_prompt(
        &self,
        name: &str,
        args: Arguments,
        _: &Context,
    ) -> Result<PromptMessages, Error> {
        let content = match name {
            "test_prompt_with_embedded_resource" => resource(args["resourceUri"].as_str().unwrap()),
            "test_prompt_with_image" => image(),
            _ => Content::text(json!(args).to_string()),
        };
        from(json!({"messages": [{"role": "user", "content": content}]}))
    }

    async fn complete_argument(
        &self,
        request: CompletionRequest,
        _: &Context,
    ) -> Result<Completion, Error> {
        Ok(Completion::new([format!("{}ing", request.value())]))
    }

    async fn resources(&self) -> Result<Vec<Resource>, Error> {
        from(json!([{"uri": "test://static-text", "name": "text", "description": "Static."}]))
    }

    async fn read_resource(&self, uri: &str, _: &Context) -> Result<Vec<ResourceContents>, Error> {
        Ok(vec![match uri {
            "test://static-binary" => {
                ResourceContents::from_blob(uri, "iVBORw0KGgo=").with_mime_type("image/png")
            }
            _ => ResourceContents::from_text(uri, uri).with_mime_type("text/plain"),
        }])
    }
}
