use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::{InputSchema, LazySchema};
use crate::{Arguments, Context, Error, Hints, InnerCalls, Metadata, SourceId, Tool};

/// Describes a tool: its name, what it does, the schema of its arguments, and its [`Hints`].
///
/// It serializes as an MCP tool object, and keeps the fields that it does not know. The origin, the
/// timeout, [`InnerCalls`], the preview, and whether it loads tools or is validated are local, and
/// are not serialized.
///
/// # Examples
///
/// ```
/// use serde_json::json;
/// use toolnexus_core::{Hints, ToolSpec};
///
/// let spec = ToolSpec::new("weather", "Gives a city's weather.")
///     .with_input_schema(json!({"properties": {"city": {"type": "string"}}}))
///     .with_hints(Hints::new().read_only(true));
///
/// assert_eq!(spec.input_schema()["type"], "object");
/// assert_eq!(json!(spec)["annotations"], json!({"readOnlyHint": true}));
/// ```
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
    #[serde(skip)]
    loads_tools: bool,
    #[serde(skip)]
    is_sign_in: bool,
    #[serde(skip)]
    skips_validation: bool,
    #[serde(skip)]
    preview: Option<Preview>,
}

#[derive(Clone, Debug)]
struct Preview(Arc<dyn Tool>);

/// Two specs that differ only in which function makes the preview describe the same tool.
impl PartialEq for Preview {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl ToolSpec {
    /// Creates the spec of a tool that accepts any object as its arguments.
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
            loads_tools: false,
            is_sign_in: false,
            skips_validation: false,
            preview: None,
        }
    }

    /// Sets the name that a model calls. It is not checked here: [`name`](crate::name) has the
    /// rules that providers apply.
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Sets a name to show to people. By default there is none.
    pub fn with_title(mut self, title: impl Into<String>) -> Self {
        self.title = Some(title.into());
        self
    }

    /// Sets the description, which tells a model what the tool does and when to use it.
    pub fn with_description(mut self, description: impl Into<String>) -> Self {
        self.description = Some(description.into());
        self
    }

    /// Sets the JSON Schema of the arguments. By default any object is accepted.
    ///
    /// If the schema has no `type`, it gets `"type": "object"`. The [`Guards`](crate::Guards)
    /// validate each call against it, unless it [does not compile](Self::schema_fault).
    pub fn with_input_schema(mut self, schema: Value) -> Self {
        self.input_schema = Arc::new(InputSchema::from(schema));
        self
    }

    /// Like [`with_input_schema`](Self::with_input_schema), for a schema that is built when it is
    /// first needed.
    #[doc(hidden)]
    pub fn with_lazy_input_schema(mut self, schema: Arc<dyn LazySchema>) -> Self {
        self.input_schema = Arc::new(InputSchema::lazy(schema));
        self
    }

    /// Sets whether the arguments of a call are validated against the input schema. By default they
    /// are.
    ///
    /// Turn it off for a tool whose schema contradicts what the tool really takes. The arguments
    /// then reach the tool as they were given. Hooks and approval still apply.
    pub fn with_validation(mut self, validates: bool) -> Self {
        self.skips_validation = !validates;
        self
    }

    /// Sets the JSON Schema of the result's structured content. By default there is none. Results
    /// are not validated against it.
    pub fn with_output_schema(mut self, schema: Value) -> Self {
        self.output_schema = Some(Arc::new(schema));
        self
    }

    /// Sets the hints that describe the tool's effects. By default there are none.
    pub fn with_hints(mut self, hints: Hints) -> Self {
        self.hints = hints;
        self
    }

    /// Sets one entry of the metadata, which is for the host and not for the model. It serializes
    /// under `_meta`.
    pub fn with_metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Sets which source the tool comes from, and its name there. By default there is no origin.
    pub fn with_origin(mut self, origin: Origin) -> Self {
        self.origin = Some(origin);
        self
    }

    /// Sets how long a call may go without progress. It takes precedence over the timeout of the
    /// [`Guards`](crate::Guards), which applies by default.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Declares that the tool [calls other tools](crate::Context::call_tool). By default it may not.
    pub fn with_inner_calls(mut self, inner_calls: InnerCalls) -> Self {
        self.inner_calls = inner_calls;
        self
    }

    /// Declares that a call may add tools to the model's list, and [names
    /// them](crate::ToolResult::with_loaded_tools) in its result. By default it does not.
    ///
    /// A provider that can load tools in mid-conversation is then given them at that result, which
    /// keeps its cache of the prompt.
    pub fn with_loads_tools(mut self, loads_tools: bool) -> Self {
        self.loads_tools = loads_tools;
        self
    }

    /// Marks a tool of ours that only signs its caller in to its source, or out. No server can set
    /// this, so such a tool needs no review in a lock file.
    #[doc(hidden)]
    pub fn with_sign_in(mut self, is_sign_in: bool) -> Self {
        self.is_sign_in = is_sign_in;
        self
    }

    /// Returns whether the tool only [signs its caller in or out](Self::with_sign_in).
    #[doc(hidden)]
    pub fn is_sign_in(&self) -> bool {
        self.is_sign_in
    }

    /// Sets a tool that takes the same arguments, changes nothing, and says in its text what a call
    /// would do. By default there is none.
    ///
    /// It runs before anybody has approved the call, without the [`Guards`](crate::Guards). A request
    /// for [approval](crate::Approval) has its text in `data.preview`.
    pub fn with_preview(mut self, preview: impl Tool + 'static) -> Self {
        self.preview = Some(Preview(Arc::new(preview)));
        self
    }

    /// Says what a call with these arguments would do, without making it. The built-in tools that
    /// change files give a unified diff.
    ///
    /// It is `None` if the tool has no [preview](Self::with_preview), or if the call would fail.
    pub async fn preview(&self, args: &Arguments, cx: &Context) -> Option<String> {
        let result = self.preview.as_ref()?.0.call(args.clone(), cx).await.ok()?;
        (!result.is_error()).then(|| result.output())
    }

    /// Returns the name that a model calls.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns the name to show to people, if there is one.
    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    /// Returns the description for a model. It is empty if the source gave none.
    pub fn description(&self) -> &str {
        self.description.as_deref().unwrap_or_default()
    }

    /// Returns the JSON Schema of the arguments.
    pub fn input_schema(&self) -> &Value {
        self.input_schema.json()
    }

    /// Returns the length of the input schema as JSON. A lazy schema is not kept for this.
    #[doc(hidden)]
    pub fn input_schema_size(&self) -> usize {
        self.input_schema.size()
    }

    /// Returns the name and the description of each argument. A lazy schema is not built for this.
    #[doc(hidden)]
    pub fn described_arguments(&self) -> Vec<(String, String)> {
        self.input_schema.arguments()
    }

    /// Returns whether the arguments of a call are [validated](Self::with_validation).
    pub fn is_validated(&self) -> bool {
        !self.skips_validation
    }

    /// Returns the JSON Schema of the structured content, if there is one.
    pub fn output_schema(&self) -> Option<&Value> {
        self.output_schema.as_deref()
    }

    /// Returns what the tool claims about its effects.
    pub fn hints(&self) -> &Hints {
        &self.hints
    }

    /// Returns the metadata, which is empty by default.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Returns whether a model may be offered this tool.
    ///
    /// It is `false` for a tool that only the page of an MCP App calls, which is one whose
    /// `_meta.ui.visibility` lacks `model`. A toolkit, the model loop and the server leave such a
    /// tool out. Do so too if you list a source yourself.
    pub fn is_for_models(&self) -> bool {
        self.is_visible_to("model")
    }

    /// Returns whether the page of an MCP App may call this tool, which it may unless
    /// `_meta.ui.visibility` lacks `app`.
    pub fn is_for_apps(&self) -> bool {
        self.is_visible_to("app")
    }

    /// Returns the URI of the resource that an MCP App shows for this tool, if it has one.
    pub fn app_uri(&self) -> Option<&str> {
        let current = self.metadata.get("ui").and_then(|ui| ui.get("resourceUri"));
        current.or(self.metadata.get("ui/resourceUri"))?.as_str()
    }

    fn is_visible_to(&self, audience: &str) -> bool {
        let listed = self
            .metadata
            .get("ui")
            .and_then(|ui| ui["visibility"].as_array());
        listed.is_none_or(|listed| listed.iter().any(|it| it == audience))
    }

    /// Returns where the tool comes from. Every tool in a toolkit has an origin.
    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_ref()
    }

    /// Returns how long a call may go without progress. With `None`, the [`Guards`](crate::Guards)
    /// decide.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Returns whether the tool calls other tools.
    pub fn inner_calls(&self) -> InnerCalls {
        self.inner_calls
    }

    /// Returns whether a call may add tools to the model's list.
    pub fn loads_tools(&self) -> bool {
        self.loads_tools
    }

    /// Returns why the input schema did not compile, if it did not. Such a tool runs without
    /// validation.
    ///
    /// The schema is compiled on the first call, so this is always `None` before then.
    pub fn schema_fault(&self) -> Option<&str> {
        self.input_schema.fault()
    }

    pub(crate) fn without_output_schema(mut self) -> Self {
        self.output_schema = None;
        self
    }

    /// The arguments, repaired if need be, or the error that tells a model how to correct them.
    #[doc(hidden)]
    pub async fn validate(&self, args: Arguments) -> Result<Arguments, Error> {
        match self.is_validated() {
            true => self.input_schema.check(&self.name, args).await,
            false => Ok(args),
        }
    }

    pub(crate) fn schema(&self) -> &InputSchema {
        &self.input_schema
    }
}

/// Reads `null` as the default value, because some servers write `null` for a field that they leave
/// out.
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
    /// Creates the origin of the tool that is called `name` in `source`.
    pub fn new(source: SourceId, name: impl Into<String>) -> Self {
        let name = name.into();
        Self { source, name }
    }

    /// Returns the id of the source.
    pub fn source(&self) -> &SourceId {
        &self.source
    }

    /// Returns the tool's name before any prefix or renaming.
    pub fn name(&self) -> &str {
        &self.name
    }
}
