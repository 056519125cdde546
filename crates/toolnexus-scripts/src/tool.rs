use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use toolnexus_core::{
    Arguments, Context, Error, Origin, SourceId, Tool, ToolResult, ToolSpec, async_trait,
};

use crate::discovery::Script;
use crate::interpreter::{self, Ending};
use crate::language::Function;
use crate::{Language, ScriptsConfig};

/// One tagged function. Each call starts an interpreter, which runs the file and then the function.
#[derive(Debug)]
pub struct ScriptTool {
    spec: ToolSpec,
    summary: Summary,
    function: String,
    language: Language,
    config: Arc<ScriptsConfig>,
}

/// What a [`ScriptTool`] is, and where it comes from. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Summary {
    name: String,
    description: String,
    parameters: Vec<String>,
    folder: PathBuf,
    file: PathBuf,
    line: usize,
}

impl ScriptTool {
    pub(crate) fn new(
        name: String,
        script: Script,
        function: Function,
        config: Arc<ScriptsConfig>,
    ) -> Self {
        let Script {
            folder,
            file,
            language,
        } = script;
        let spec = ToolSpec::new(&name, &function.description)
            .with_input_schema(function.schema())
            .with_origin(Origin::new(
                SourceId::from_static("scripts"),
                &function.name,
            ))
            .with_timeout(config.timeout);
        let parameters = function
            .parameters
            .into_iter()
            .map(|parameter| parameter.name)
            .collect();
        let summary = Summary {
            name,
            description: function.description,
            parameters,
            folder,
            file,
            line: function.line,
        };
        Self {
            spec,
            summary,
            function: function.name,
            language,
            config,
        }
    }

    /// What it is, and where it comes from.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}

#[async_trait]
impl Tool for ScriptTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let mut arguments = Value::Object(args);
        type_numbers(&mut arguments, self.spec.input_schema(), self.language);
        let call = interpreter::Call {
            language: self.language,
            config: Arc::clone(&self.config),
            file: self.summary.file.clone(),
            function: self.function.clone(),
            arguments,
        };
        let (ending, printed) = tokio::select! {
            () = cx.cancelled() => return Err(Error::cancelled()),
            outcome = call.run() => outcome?,
        };
        let result = match ending {
            // Such a function has no other way to answer.
            Ending::Returned(Value::Null, _) => return Ok(ToolResult::text(printed)),
            Ending::Returned(Value::String(text), _) => ToolResult::text(text),
            Ending::Returned(object @ Value::Object(_), json) => {
                ToolResult::text(json).with_structured_content(object)
            }
            Ending::Returned(_, json) => ToolResult::text(json),
            Ending::Raised(message) => ToolResult::error(message),
            Ending::Exited(status) => ToolResult::error(
                format!(
                    "the interpreter ended ({status}) before `{}` returned\n{printed}",
                    self.function
                )
                .trim_end(),
            ),
        };
        Ok(match printed.is_empty() {
            true => result,
            false => result.with_metadata("printed", printed),
        })
    }
}

/// JSON has one kind of number, and the interpreters tell `3` from `3.0` by how it is written.
fn type_numbers(value: &mut Value, schema: &Value, language: Language) {
    let choices = || {
        schema["anyOf"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([schema])
    };
    let choice = |kind| choices().find(|choice| choice["type"] == kind);
    match value {
        Value::Array(items) => {
            let schema = &choice("array").unwrap_or(schema)["items"];
            items
                .iter_mut()
                .for_each(|item| type_numbers(item, schema, language));
        }
        Value::Object(fields) => {
            let schema = choice("object").unwrap_or(schema);
            for (name, field) in fields {
                type_numbers(
                    field,
                    schema["properties"]
                        .get(name)
                        .unwrap_or(&schema["additionalProperties"]),
                    language,
                );
            }
        }
        Value::Number(number) => match (choice("integer"), number.as_f64()) {
            (Some(_), Some(float)) if number.is_f64() && float == float as i64 as f64 => {
                *value = json!(float as i64)
            }
            // R's integers overflow at 32 bits, and a number that is typed there is a double.
            (None, Some(float)) if language == Language::R || choice("number").is_some() => {
                *value = json!(float)
            }
            _ => {}
        },
        _ => {}
    }
}

impl Summary {
    /// The name that a model calls.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the function's documentation says of it.
    pub fn description(&self) -> &str {
        &self.description
    }

    /// The names of its parameters, in order.
    pub fn parameters(&self) -> &[String] {
        &self.parameters
    }

    /// The configured folder under which it was found.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The file that defines it.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The line, from 1, where its definition starts.
    pub fn line(&self) -> usize {
        self.line
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headline = self.description.lines().next().unwrap_or_default();
        write!(
            f,
            "{}({}): {headline}",
            self.name,
            self.parameters.join(", ")
        )
    }
}
