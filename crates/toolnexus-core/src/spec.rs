use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::InputSchema;
use crate::{Arguments, Error, Hints, InnerCalls, Metadata, SourceId};

/// All that is known about a tool without calling it.
///
/// It serializes as an MCP tool object, and keeps the fields that it does not know. The origin, the
/// timeout and [`InnerCalls`] are local, and are not serialized.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolSpec {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(default)]
    input_schema: Arc<InputSchema>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<Arc<Value>>,
    #[serde(rename = "annotations", default, deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "Hints::is_empty")]
    hints: Hints,
    #[serde(rename = "_meta", default, deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
    #[serde(flatten)]
    extra: Metadata,
    #[serde(skip)]
    origin: Option<Origin>,
    #[serde(skip)]
    timeout: Option<Duration>,
    #[serde(skip)]
    inner_calls: InnerCalls,
}

impl ToolSpec {
    /// A tool that takes any object.
    pub fn new(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            title: None,
            description: Some(description.into()),
            input_schema: Arc::default(),
            output_schema: None,
            hints: Hints::new(),
            metadata: Metadata::new(),
            extra: Metadata::new(),
            origin: None,
            timeout: None,
            inner_calls: InnerCalls::None,
        }
    }

    /// Sets the name.
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets the name that people see.
    pub fn with_title(mut self, title: impl Into<String>) -> Self {
        self.title = Some(title.into());
        self
    }

    /// Sets the description.
    pub fn with_description(mut self, description: impl Into<String>) -> Self {
        self.description = Some(description.into());
        self
    }

    /// Sets the JSON Schema of the arguments.
    pub fn with_input_schema(mut self, schema: Value) -> Self {
        self.input_schema = Arc::new(InputSchema::from(schema));
        self
    }

    /// Sets the JSON Schema of the structured content.
    pub fn with_output_schema(mut self, schema: Value) -> Self {
        self.output_schema = Some(Arc::new(schema));
        self
    }

    /// Sets the hints.
    pub fn with_hints(mut self, hints: Hints) -> Self {
        self.hints = hints;
        self
    }

    /// Sets one entry of the metadata.
    pub fn with_metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Sets where the tool comes from.
    pub fn with_origin(mut self, origin: Origin) -> Self {
        self.origin = Some(origin);
        self
    }

    /// Sets how long a call may go without progress.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Declares that the tool [calls other tools](crate::Context::call_tool). By default it may not.
    pub fn with_inner_calls(mut self, inner_calls: InnerCalls) -> Self {
        self.inner_calls = inner_calls;
        self
    }

    /// The name that a model calls.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name that people see.
    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    /// What the tool does, for a model. Empty if the source gave none.
    pub fn description(&self) -> &str {
        self.description.as_deref().unwrap_or_default()
    }

    /// The JSON Schema of the arguments.
    pub fn input_schema(&self) -> &Value {
        self.input_schema.json()
    }

    /// The JSON Schema of the structured content.
    pub fn output_schema(&self) -> Option<&Value> {
        self.output_schema.as_deref()
    }

    /// What the tool says about its effects.
    pub fn hints(&self) -> &Hints {
        &self.hints
    }

    /// The metadata.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Where the tool comes from. Every tool in a toolkit has one.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// How long a call may go without progress. `None` leaves it to the [`Guards`](crate::Guards).
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Whether the tool calls other tools.
    pub fn inner_calls(&self) -> InnerCalls {
        self.inner_calls
    }

    /// Why the input schema did not compile, once a call has tried it. Such a tool runs unchecked.
    pub fn schema_fault(&self) -> Option<&str> {
        self.input_schema.fault()
    }

    pub(crate) fn without_output_schema(mut self) -> Self {
        self.output_schema = None;
        self
    }

    /// The arguments, repaired if need be, or the error that tells a model how to correct them.
    pub(crate) fn validate(&self, args: Arguments) -> Result<Arguments, Error> {
        let checked = self.input_schema.check(args);
        checked.map_err(|problem| Error::invalid_arguments(&self.name, problem))
    }

    pub(crate) fn schema(&self) -> &InputSchema {
        &self.input_schema
    }
}

/// Some servers write `null` for a field that they leave out.
pub(crate) fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// The source of a tool, and the name that it has there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    source: SourceId,
    name: String,
}

impl Origin {
    /// The tool that `source` calls `name`.
    pub fn new(source: SourceId, name: impl Into<String>) -> Self {
        let name = name.into();
        Self { source, name }
    }

    /// The source.
    pub fn source(&self) -> &SourceId {
        &self.source
    }

    /// The name before any prefix or renaming.
    pub fn name(&self) -> &str {
        &self.name
    }
}
