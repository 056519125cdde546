//! Limits the size of results, so that they fit into a model's context.

mod cut;
mod store;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use self::store::Store;
use crate::source::forward_to;
use crate::{
    Arguments, Context, Error, FnTool, Guards, Hints, Origin, Tool, ToolResult, ToolSource,
    ToolSourceExt, ToolSpec,
};

const READ_OUTPUT: &str = "read_output";
/// A larger result is cut on a thread, since its structured content may have to be parsed.
const MAX_QUICK_SIZE: usize = 1 << 20;
const MIN_BYTES: usize = 256;

/// Wraps a source so that no result is too long for a model.
///
/// Of a longer text, the model gets the head and the tail, and the tool `read_output` for the rest.
/// Images pass as they are. The rest is kept in memory, and only a call with the same
/// [`caller`](Context::caller) can read it.
///
/// ```
/// use serde_json::{Value, json};
/// use toolnexus_core::{Bounded, FnTool, ToolList, ToolSourceExt};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let flood = FnTool::new("flood", "Says a lot.", |_: Value| "x".repeat(1_000_000));
/// let source = Bounded::new(ToolList::new("demo", [flood])).max_bytes(1000);
///
/// let seen = source.execute("flood", json!({})).await?.output();
/// assert!(seen.len() <= 1000 && seen.contains("read_output"));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Bounded {
    source: Arc<dyn ToolSource>,
    store: Arc<Store>,
    reader: Arc<dyn Tool>,
}

#[derive(Deserialize, JsonSchema)]
struct ReadArgs {
    /// The id that the cut result gives.
    id: u64,
    /// The byte to start at. The default is 0.
    offset: Option<usize>,
}

impl Bounded {
    /// Wraps `source`, with a limit of 64 KiB for each result and 256 MiB for the stored texts.
    pub fn new(source: impl ToolSource + 'static) -> Self {
        Self::with(Arc::new(source), 64 << 10, 256 << 20)
    }

    /// Sets the most bytes of text that a result may have. The default is 64 KiB, and a value below
    /// 256 is raised to 256.
    ///
    /// Structured content that is larger than this is removed from the result. If the text does not
    /// hold the same data, it is appended to the text first.
    pub fn max_bytes(self, bytes: usize) -> Self {
        Self::with(self.source, bytes.max(MIN_BYTES), self.store.capacity)
    }

    /// Sets how many bytes are stored for `read_output`, over all callers. The default is 256 MiB.
    ///
    /// When the store is full, the oldest texts are dropped. A text that is larger than the whole
    /// store is not kept, and the model is told to ask for less.
    pub fn store_capacity(self, bytes: usize) -> Self {
        Self::with(self.source, self.store.max_bytes, bytes)
    }

    fn with(source: Arc<dyn ToolSource>, max_bytes: usize, capacity: usize) -> Self {
        Self::with_store(source, Arc::new(Store::new(max_bytes, capacity)))
    }

    fn with_store(source: Arc<dyn ToolSource>, store: Arc<Store>) -> Self {
        let (inner, kept) = (Arc::clone(&source), Arc::clone(&store));
        let read = move |ReadArgs { id, offset }, cx: Context| {
            let (inner, page) = (
                Arc::clone(&inner),
                kept.page(id, offset.unwrap_or(0), cx.caller()),
            );
            async move {
                Ok(match page {
                    Some(page) => page,
                    // The inner source may be a `Bounded` too. Our `read_output` hides its one, so
                    // an id that we do not know is passed on.
                    None => inner.execute_with(READ_OUTPUT, json!({"id": id, "offset": offset}), cx).await.unwrap_or_else(|_| {
                        ToolResult::error(format!("there is no output {id}, or it has been dropped. Call its tool again."))
                    }),
                })
            }
        };
        let reader = FnTool::new(READ_OUTPUT, "Reads more of a result that was cut.", read)
            .with_hints(Hints::new().read_only(true).open_world(false))
            .map_spec(|spec| spec.with_origin(Origin::new(source.id().clone(), READ_OUTPUT)));
        Self {
            source,
            store,
            reader: Arc::new(reader),
        }
    }

    fn bound(&self, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        // Structured content that is too large is removed. A strict client would refuse such a
        // result if the tool had an output schema, so the schema is removed too.
        let spec = tool
            .spec()
            .output_schema()
            .map(|_| tool.spec().clone().without_output_schema());
        Arc::new(BoundedTool {
            tool,
            spec,
            store: Arc::clone(&self.store),
        })
    }
}

#[async_trait]
impl ToolSource for Bounded {
    forward_to!(self => self.source);

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let tools = self
            .source
            .tools()
            .await?
            .into_iter()
            .filter(|tool| tool.spec().name() != READ_OUTPUT);
        // `read_output` comes first, so that adding a tool leaves the start of the list unchanged.
        Ok([Arc::clone(&self.reader)]
            .into_iter()
            .chain(tools.map(|tool| self.bound(tool)))
            .collect())
    }

    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        match name {
            READ_OUTPUT => Ok(Arc::clone(&self.reader)),
            _ => Ok(self.bound(self.source.resolve(name).await?)),
        }
    }

    fn for_caller(&self, cx: &Context) -> Option<Arc<dyn ToolSource>> {
        let source = self.source.for_caller(cx)?;
        Some(Arc::new(Self::with_store(source, Arc::clone(&self.store))))
    }

    fn for_many_clients(&self) -> Option<Arc<dyn ToolSource>> {
        let source = self.source.for_many_clients()?;
        Some(Arc::new(Self::with(
            source,
            self.store.max_bytes,
            self.store.capacity,
        )))
    }

    /// The results of inner calls go to a tool and not to a model, so they stay whole.
    fn for_inner_calls(&self) -> Option<Arc<dyn ToolSource>> {
        self.source.for_inner_calls()
    }

    /// The results that go to a page stay whole too.
    fn for_app_pages(&self) -> Option<Arc<dyn ToolSource>> {
        self.source.for_app_pages()
    }
}

struct BoundedTool {
    tool: Arc<dyn Tool>,
    /// The tool's spec without its output schema, or `None` if it had no such schema.
    spec: Option<ToolSpec>,
    store: Arc<Store>,
}

#[async_trait]
impl Tool for BoundedTool {
    fn spec(&self) -> &ToolSpec {
        self.spec.as_ref().unwrap_or(self.tool.spec())
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let result = self.tool.call(args, cx).await?;
        // A copy of our list has these tools, and a result that goes to a tool stays whole.
        if cx.is_call_from_snapshot() {
            return Ok(result);
        } else if !result.is_larger_than(MAX_QUICK_SIZE) {
            return Ok(cut::bound(result, &self.store, cx.caller()));
        }
        let (store, cx) = (Arc::clone(&self.store), cx.clone());
        let cut = tokio::task::spawn_blocking(move || cut::bound(result, &store, cx.caller()));
        cut.await.map_err(|_| Error::cancelled())
    }

    fn guards(&self) -> Option<&Guards> {
        self.tool.guards()
    }
}
