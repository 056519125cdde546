//! Each check of the source contract, with a source that fails it and no earlier one.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};
use toolnexus_core::testing::check_source;
use toolnexus_core::*;

/// The one thing that a [`Source`] does wrong.
#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    EmptyId,
    CannotList,
    ListsOnlyOnce,
    ChangesOrder,
    InvalidName,
    RepeatedName,
    TakesAnArray,
    BrokenSchema,
    CannotResolveAListedName,
    ResolvesToAnotherTool,
    ResolvesAnyName,
    WrongErrorForAnUnknownName,
    CannotRunTwoCalls,
    FailsTheSecondOfTwoCalls,
    CannotRunAfterADroppedCall,
    FailsAfterADroppedCall,
    Asks,
    ReportsAnotherId,
    ReportsAFailure,
    CannotClose,
    ClosesOnlyOnce,
    WrongErrorAfterClose,
}

/// A source with the tool `a`, which is the one that gets called, and the tool `b`.
struct Source {
    id: SourceId,
    state: Arc<State>,
}

struct State {
    fault: Fault,
    lists: AtomicUsize,
    started: AtomicUsize,
    finished: AtomicUsize,
    closes: AtomicUsize,
}

struct SampleTool(ToolSpec, Arc<State>);

fn broken() -> Error {
    Error::new(ErrorKind::Other, "broken")
}

impl Source {
    fn both_tools(&self) -> Vec<Arc<dyn Tool>> {
        let b = ToolSpec::new("b", "");
        let b = match self.state.fault {
            Fault::InvalidName => b.with_name("b.c"),
            Fault::RepeatedName => b.with_name("a"),
            Fault::TakesAnArray => b.with_input_schema(json!({"type": "array"})),
            Fault::BrokenSchema => b.with_input_schema(json!({"required": 1})),
            _ => b,
        };
        let tool = |spec| Arc::new(SampleTool(spec, Arc::clone(&self.state))) as _;
        vec![tool(ToolSpec::new("a", "")), tool(b)]
    }
}

#[async_trait]
impl ToolSource for Source {
    fn id(&self) -> &SourceId {
        &self.id
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let mut tools = self.both_tools();
        match (self.state.fault, self.state.lists.fetch_add(1, Relaxed)) {
            (Fault::CannotList, 0) | (Fault::ListsOnlyOnce, 1) => return Err(broken()),
            (Fault::ChangesOrder, 1) => tools.reverse(),
            _ => {}
        }
        Ok(tools)
    }

    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        let tools = self.both_tools();
        let found = tools.iter().find(|tool| tool.spec().name() == name);
        match (self.state.fault, name, found) {
            (Fault::CannotResolveAListedName, "b", _)
            | (Fault::WrongErrorForAnUnknownName, _, None) => Err(broken()),
            (Fault::ResolvesToAnotherTool, "b", _) | (Fault::ResolvesAnyName, _, None) => {
                Ok(Arc::clone(&tools[0]))
            }
            (_, _, Some(tool)) => Ok(Arc::clone(tool)),
            (_, _, None) => Err(Error::unknown_tool(name, &tools)),
        }
    }

    fn report(&self) -> Report {
        match self.state.fault {
            Fault::ReportsAnotherId => Report::new("another".into(), Status::Ready),
            Fault::ReportsAFailure => Report::new(self.id.clone(), Status::Failed("down".into())),
            _ => Report::new(self.id.clone(), Status::Ready),
        }
    }

    async fn close(&self) -> Result<(), Error> {
        match (self.state.fault, self.state.closes.fetch_add(1, Relaxed)) {
            (Fault::CannotClose, 0) | (Fault::ClosesOnlyOnce, 1) => Err(broken()),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Tool for SampleTool {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn call(&self, _: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let state = &self.1;
        if state.closes.load(Relaxed) > 0 {
            return Err(match state.fault {
                Fault::WrongErrorAfterClose => broken(),
                _ => Error::new(ErrorKind::Closed, "closed"),
            });
        }
        let earlier = state.started.fetch_add(1, Relaxed);
        // Another call can start during this wait, and this one can be dropped.
        tokio::task::yield_now().await;
        let overlaps = state.started.load(Relaxed) > earlier + 1;
        let follows_a_dropped_call = state.finished.fetch_add(1, Relaxed) < earlier && earlier > 1;
        match state.fault {
            Fault::CannotRunTwoCalls if overlaps => return Err(broken()),
            Fault::FailsTheSecondOfTwoCalls if earlier == 1 => {
                return Ok(ToolResult::error("busy"));
            }
            Fault::CannotRunAfterADroppedCall if follows_a_dropped_call => return Err(broken()),
            Fault::FailsAfterADroppedCall if follows_a_dropped_call => {
                return Ok(ToolResult::error("stuck"));
            }
            // It goes on when nobody can answer, so only a handler sees the question.
            Fault::Asks => drop(cx.ask(Request::new(RequestKind::Approval, "Sure?")).await),
            _ => {}
        }
        Ok(ToolResult::text("ok"))
    }
}

async fn check(fault: Fault) {
    let source = Source {
        id: if fault == Fault::EmptyId { "" } else { "test" }.into(),
        state: Arc::new(State {
            fault,
            lists: 0.into(),
            started: 0.into(),
            finished: 0.into(),
            closes: 0.into(),
        }),
    };
    check_source(&source, "a", json!({})).await;
}

#[tokio::test]
async fn the_source_passes_when_it_has_no_fault() {
    check(Fault::None).await;
}

#[tokio::test]
async fn a_tool_list_passes() {
    let tools = ["a", "b"].map(|name| FnTool::new(name, "", |_: Value| "ok"));
    check_source(&ToolList::new("test", tools), "a", json!({})).await;
}

macro_rules! fails {
    ($($test:ident: $fault:ident => $rule:literal,)*) => {$(
        #[tokio::test]
        #[should_panic(expected = $rule)]
        async fn $test() {
            check(Fault::$fault).await;
        }
    )*};
}

fails! {
    an_empty_id_fails: EmptyId => "a source has an id",
    a_source_that_cannot_list_fails: CannotList => "a source lists its tools: broken",
    a_source_that_lists_only_once_fails: ListsOnlyOnce => "lists its tools twice: broken",
    a_list_that_changes_order_fails: ChangesOrder => "the list keeps its order",
    an_invalid_name_fails: InvalidName => "`b.c` must match",
    a_repeated_name_fails: RepeatedName => "`a` repeats",
    a_schema_for_an_array_fails: TakesAnArray => "`b` takes an object",
    a_schema_that_does_not_compile_fails: BrokenSchema => "the schema of `b` compiles",
    a_listed_name_that_does_not_resolve_fails: CannotResolveAListedName => "a listed name resolves",
    resolving_to_another_tool_fails: ResolvesToAnotherTool => "resolves to the listed tool",
    resolving_any_name_fails: ResolvesAnyName => "any other name is unknown",
    another_error_for_an_unknown_name_fails: WrongErrorForAnUnknownName => "any other name is unknown",
    an_error_during_another_call_fails: CannotRunTwoCalls => "can be in flight: broken",
    a_failed_result_during_another_call_fails: FailsTheSecondOfTwoCalls => "can be in flight: busy",
    an_error_after_a_dropped_call_fails: CannotRunAfterADroppedCall => "harm the next: broken",
    a_failed_result_after_a_dropped_call_fails: FailsAfterADroppedCall => "harm the next: stuck",
    a_sample_call_that_asks_fails: Asks => "the sample call asks nothing",
    a_report_with_another_id_fails: ReportsAnotherId => "the report names its source",
    a_report_of_a_failure_fails: ReportsAFailure => "reports no failure",
    a_source_that_cannot_close_fails: CannotClose => "a source closes: broken",
    a_source_that_closes_only_once_fails: ClosesOnlyOnce => "closing twice is harmless: broken",
    another_error_after_close_fails: WrongErrorAfterClose => "a call works or says `Closed`",
}
