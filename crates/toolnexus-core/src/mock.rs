use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{
    Arguments, Context, Error, ErrorKind, SourceId, Tool, ToolResult, ToolSource, ToolSpec, name,
};

/// A source for tests, which has the specs of real tools and returns the results that you queue.
///
/// Arguments are validated as always. Clones share the queues and the record of calls.
#[derive(Clone, Debug)]
pub struct MockSource {
    tools: Vec<Arc<dyn Tool>>,
    record: Arc<Mutex<Record>>,
}

#[derive(Debug, Default)]
struct Record {
    queues: HashMap<String, VecDeque<Result<ToolResult, Error>>>,
    calls: Vec<(String, Arguments)>,
}

struct MockTool(ToolSpec, Arc<Mutex<Record>>);

impl MockSource {
    /// Creates a source with the id `mock` and one tool for each spec.
    pub fn new(specs: impl IntoIterator<Item = ToolSpec>) -> Self {
        let record = Arc::default();
        let tool = |spec| Arc::new(MockTool(spec, Arc::clone(&record))) as _;
        Self {
            tools: specs.into_iter().map(tool).collect(),
            record,
        }
    }

    /// Creates a source from the output of `toolnexus tools --format json`.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](ErrorKind::InvalidConfig) if the text is not an array of MCP tool objects.
    pub fn from_json(json: &str) -> Result<Self, Error> {
        let specs: Vec<ToolSpec> = serde_json::from_str(json.trim_start_matches('\u{FEFF}'))
            .map_err(|error| {
                Error::invalid_config(format!("expected an array of MCP tool objects: {error}"))
            })?;
        Ok(Self::new(specs))
    }

    /// Queues a result for a tool. Each call takes the oldest one, and fails if none is queued.
    ///
    /// # Panics
    ///
    /// If there is no such tool.
    #[track_caller]
    pub fn queue(&self, tool: &str, result: ToolResult) -> &Self {
        self.push(tool, Ok(result))
    }

    /// Like [`queue`](Self::queue), but the call fails with `error`, as if the tool could not run.
    #[track_caller]
    pub fn queue_error(&self, tool: &str, error: Error) -> &Self {
        self.push(tool, Err(error))
    }

    /// Returns the tool name and the arguments of each call so far, in order.
    pub fn calls(&self) -> Vec<(String, Arguments)> {
        self.record.lock().calls.clone()
    }

    #[track_caller]
    fn push(&self, tool: &str, outcome: Result<ToolResult, Error>) -> &Self {
        let names = || self.tools.iter().map(|tool| tool.spec().name());
        let advice = || name::did_you_mean(tool, names()).unwrap_or_default();
        assert!(
            names().any(|name| name == tool),
            "the mock has no tool `{tool}`. {}",
            advice()
        );
        self.record
            .lock()
            .queues
            .entry(tool.to_owned())
            .or_default()
            .push_back(outcome);
        self
    }
}

#[async_trait]
impl ToolSource for MockSource {
    fn id(&self) -> &SourceId {
        const { &SourceId::from_static("mock") }
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        Ok(self.tools.clone())
    }
}

#[async_trait]
impl Tool for MockTool {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, args: Arguments, _: &Context) -> Result<ToolResult, Error> {
        let (name, mut record) = (self.0.name(), self.1.lock());
        record.calls.push((name.to_owned(), args));
        let queued = record.queues.get_mut(name).and_then(VecDeque::pop_front);
        queued.unwrap_or_else(|| {
            Err(Error::new(
                ErrorKind::Other,
                format!("no result is queued for `{name}`"),
            ))
        })
    }
}
