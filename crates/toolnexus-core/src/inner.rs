//! Calls that one tool makes to others.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::Value;

use crate::handler::as_object;
use crate::{
    Arguments, Changes, Context, Error, ErrorKind, Guards, SourceId, Tool, ToolResult, ToolSource,
    ToolSourceExt, ToolSpec,
};

/// How many calls may be nested in each other. It stops a tool that calls itself without end.
const MAX_DEPTH: usize = 16;

/// Whether a tool calls other tools. A tool declares it with [`ToolSpec::with_inner_calls`].
///
/// This is never serialized, so a remote server cannot claim it for one of its tools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InnerCalls {
    /// It calls none. This is the default.
    #[default]
    None,
    /// It may call others, beside its own work. Its own call is guarded like any other, and its
    /// timeout also covers the calls that it makes.
    Allowed,
    /// It has no effect but through the calls that it makes.
    ///
    /// Hooks, validation and approval therefore skip its own call and see only those, so that a
    /// person is asked once, about the real call. Its timeout is paused while they run.
    Only,
}

/// The part of a [`Context`] that is about nested calls.
#[derive(Clone, Default)]
pub(crate) struct Nesting {
    /// What the running tool may call.
    pub(crate) source: Option<Arc<dyn ToolSource>>,
    pub(crate) is_snapshot: bool,
    /// The running tool, if it may call others.
    pub(crate) running: Option<(Arc<str>, InnerCalls)>,
    /// The tool that made this call.
    pub(crate) outer: Option<Arc<str>>,
    depth: usize,
    pub(crate) observer: Option<Observer>,
}

pub(crate) type Observer = Arc<dyn Fn(&InnerCall<'_>) + Send + Sync>;

/// The tools that a running tool can call: those of the source that it was called through, as its
/// caller sees them. [`Context::tools`] gives it.
///
/// It is a [`ToolSource`], so a tool can list it or hand it to a model. Each call to one of its
/// tools passes the [`Guards`] once, has the outer call's caller, and is cancelled with the outer
/// call. Calls may nest 16 deep.
#[derive(Clone)]
pub struct InnerTools {
    source: Arc<dyn ToolSource>,
    outer: Arc<Context>,
}

impl InnerTools {
    pub(crate) fn of(cx: &Context) -> Option<Self> {
        let source = cx.nesting.as_ref()?.source.clone()?;
        let outer = Arc::new(cx.clone());
        Some(Self { source, outer })
    }

    /// Whether these are only a copy of the source's list, because the source does not implement
    /// [`for_inner_calls`](ToolSource::for_inner_calls).
    pub fn is_snapshot(&self) -> bool {
        self.outer.nesting.as_ref().is_some_and(|it| it.is_snapshot)
    }

    pub(crate) async fn call(&self, name: &str, args: Value) -> Result<ToolResult, Error> {
        // This record is for a call that never gets as far as its tool, which keeps its own.
        let mut record = Record::begin(&self.outer, name, &args);
        let prepare = self.handler_with(name, Context::clone(&self.outer));
        let handler = while_inner(&self.outer, prepare).await;
        match handler.and_then(|handler| Ok((handler, as_object(name, args)?))) {
            Ok((handler, args)) => {
                record.observer = None;
                handler.run(args).await
            }
            Err(error) => {
                let outcome = Err(error);
                record.end(&outcome);
                outcome
            }
        }
    }

    fn nest(&self, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        let (tool, outer) = (Guards::unless_guarded(tool), Arc::clone(&self.outer));
        Arc::new(InnerTool { tool, outer })
    }
}

#[async_trait]
impl ToolSource for InnerTools {
    fn id(&self) -> &SourceId {
        self.source.id()
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let tools = self.source.tools().await?;
        Ok(tools.into_iter().map(|tool| self.nest(tool)).collect())
    }

    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        Ok(self.nest(self.source.resolve(name).await?))
    }

    fn instructions(&self) -> Option<String> {
        self.source.instructions()
    }

    fn changes(&self) -> Option<Changes> {
        self.source.changes()
    }

    fn for_inner_calls(&self) -> Option<Arc<dyn ToolSource>> {
        Some(Arc::clone(&self.source))
    }
}

impl fmt::Debug for InnerTools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("InnerTools").field(self.id()).finish()
    }
}

/// A guarded tool whose calls count as made by the outer call.
struct InnerTool {
    tool: Arc<dyn Tool>,
    outer: Arc<Context>,
}

impl InnerTool {
    async fn run(&self, args: Arguments, given: &Context) -> Result<ToolResult, Error> {
        let mut nesting = self.outer.nesting.as_deref().cloned().unwrap_or_default();
        let outer = nesting.running.take().map(|(name, _)| name);
        (nesting.outer, nesting.depth) = (outer, nesting.depth + 1);
        if nesting.depth > MAX_DEPTH {
            let name = self.spec().name();
            let message = format!("`{name}` did not run: calls are nested over {MAX_DEPTH} deep");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let (mut cx, token) = self.outer.inner_context(given);
        cx.nesting = Some(Arc::new(nesting));

        let call = async {
            let mut call = self.tool.call(args, &cx);
            tokio::select! {
                biased;
                () = given.cancelled() => token.cancel(),
                outcome = &mut call => return outcome,
            }
            call.await
        };
        while_inner(&self.outer, call).await
    }
}

/// Awaits a part of an inner call. The timeout of a tool that [only](InnerCalls::Only) makes such
/// calls is paused meanwhile.
async fn while_inner<T>(outer: &Context, work: impl Future<Output = T>) -> T {
    match outer.nesting.as_ref().and_then(|it| it.running.as_ref()) {
        Some((_, InnerCalls::Only)) => outer.untimed(work).await,
        _ => work.await,
    }
}

#[async_trait]
impl Tool for InnerTool {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let mut record = Record::begin(&self.outer, self.spec().name(), &args);
        record.spec = Some(self.spec());
        let outcome = self.run(args, cx).await;
        record.end(&outcome);
        outcome
    }

    fn guards(&self) -> Option<&Guards> {
        self.tool.guards()
    }
}

/// A call that one tool made to another, once it has ended. See
/// [`Context::with_inner_call_observer`].
pub struct InnerCall<'a> {
    record: &'a Record<'a>,
    outcome: &'a Result<ToolResult, Error>,
}

impl InnerCall<'_> {
    /// The name of the tool that made the call.
    pub fn outer_tool(&self) -> &str {
        self.record.outer
    }

    /// The name that it called.
    pub fn name(&self) -> &str {
        self.record.name
    }

    /// The tool of that name, unless there is none that may be called.
    pub fn spec(&self) -> Option<&ToolSpec> {
        self.record.spec
    }

    /// The arguments, as they were before any hook saw them.
    pub fn arguments(&self) -> &Value {
        &self.record.arguments
    }

    /// How long the call took.
    pub fn duration(&self) -> Duration {
        self.record.began.elapsed()
    }

    /// How it ended. A call that was dropped counts as cancelled.
    pub fn outcome(&self) -> &Result<ToolResult, Error> {
        self.outcome
    }
}

impl fmt::Debug for InnerCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InnerCall")
            .field("outer_tool", &self.outer_tool())
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}

/// An inner call in flight. The observer hears of it exactly once, also if it is dropped.
struct Record<'a> {
    observer: Option<&'a Observer>,
    outer: &'a str,
    name: &'a str,
    spec: Option<&'a ToolSpec>,
    arguments: Value,
    began: Instant,
}

impl<'a> Record<'a> {
    fn begin(outer: &'a Context, name: &'a str, args: &(impl Clone + Into<Value>)) -> Self {
        let nesting = outer.nesting.as_deref();
        let observer = nesting.and_then(|it| it.observer.as_ref());
        let running = nesting.and_then(|it| it.running.as_ref());
        Self {
            outer: running.map_or("", |(name, _)| name),
            name,
            spec: None,
            arguments: observer.map(|_| args.clone().into()).unwrap_or_default(),
            began: Instant::now(),
            observer,
        }
    }

    fn end(&mut self, outcome: &Result<ToolResult, Error>) {
        if let Some(observer) = self.observer.take() {
            let record = &*self;
            observer(&InnerCall { record, outcome });
        }
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        if self.observer.is_some() {
            self.end(&Err(Error::cancelled()));
        }
    }
}
