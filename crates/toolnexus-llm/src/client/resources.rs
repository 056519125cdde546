//! The tool with which a model follows a link to a resource.

use std::sync::{Arc, LazyLock};

use serde_json::json;
use toolnexus_core::{
    Arguments, Content, Context, Error, Hints, Library, SourceId, Tool, ToolResult, ToolSource,
    ToolSpec, async_trait,
};

const READ_RESOURCE: &str = "read_resource";

static SPEC: LazyLock<ToolSpec> = LazyLock::new(|| {
    let description = "Reads a resource by its URI, such as one that a tool's result links to.";
    let schema =
        json!({"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]});
    ToolSpec::new(READ_RESOURCE, description)
        .with_input_schema(schema)
        .with_hints(Hints::new().read_only(true))
});

/// A source with one more tool, `read_resource`, for as long as it has resources and other tools. A tool of that
/// name in the source itself comes first.
pub(super) struct WithReader {
    pub(super) source: Arc<dyn ToolSource>,
    /// The most tools that the model takes, apart from `read_output`.
    pub(super) room: usize,
}

struct Reader(Arc<dyn Library>);

#[async_trait]
impl ToolSource for WithReader {
    fn id(&self) -> &SourceId {
        self.source.id()
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let mut tools = self.source.tools().await?;
        let is_free = tools.iter().all(|it| it.spec().name() != READ_RESOURCE);
        let is_wanted = is_free && (1..self.room).contains(&tools.len());
        // It goes first, so that a tool which is added later leaves the start of the list unchanged.
        if let Some(library) = self.source.library().filter(|_| is_wanted) {
            tools.insert(0, Arc::new(Reader(library)));
        }
        Ok(tools)
    }

    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        match self.source.resolve(name).await {
            Err(error) if name == READ_RESOURCE => self
                .tools()
                .await?
                .into_iter()
                .find(|it| it.spec().name() == name)
                .ok_or(error),
            found => found,
        }
    }

    fn instructions(&self) -> Option<String> {
        self.source.instructions()
    }

    fn for_caller(&self, cx: &Context) -> Option<Arc<dyn ToolSource>> {
        let source = self.source.for_caller(cx)?;
        Some(Arc::new(Self { source, ..*self }))
    }

    fn restore_loaded_tools(&self, names: &[String]) {
        self.source.restore_loaded_tools(names);
    }

    fn for_inner_calls(&self) -> Option<Arc<dyn ToolSource>> {
        self.source.for_inner_calls()
    }
}

#[async_trait]
impl Tool for Reader {
    fn spec(&self) -> &ToolSpec {
        &SPEC
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let uri = args
            .get("uri")
            .and_then(|it| it.as_str())
            .unwrap_or_default();
        let contents = self.0.read_resource(uri, cx).await?;
        Ok(ToolResult::new(contents.into_iter().map(Content::resource)))
    }
}
