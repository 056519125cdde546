//! An agent as a tool.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use toolnexus_core::{
    Answer, Context, Error, ErrorKind, Filtered, FnTool, InnerCalls, InnerTools, Progress,
    SourceId, Tool, ToolFilter, ToolResult, ToolSource, async_trait,
};

use super::batch::ParentCall;
use super::run::Options;
use super::shared::Shared;
use super::{Chat, Conversation, Ending, Event, Input, LlmClient, Outcome};

/// How many sub-agents may be nested in each other. It stops one that calls itself without end.
const MAX_DEPTH: usize = 4;
/// Each turn is progress, and a model may be silent for ten minutes before a retry.
const TIMEOUT: Duration = Duration::from_secs(15 * 60);

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The whole task. The agent knows nothing of your conversation.
    task: String,
}

impl LlmClient {
    /// Makes a tool that gives a task to this client's model, with the tools of `source`.
    ///
    /// Each call is a new conversation, and its result is the final answer. A run that ends
    /// incomplete is a failed result. The agent has its caller's identity, its questions go to
    /// whoever answers the call's, and each of its turns is progress.
    ///
    /// If a [`Chat`] makes the call, the agent's events arrive there as [`Event::Agent`], and its
    /// usage counts for that run and its [budget](Self::budget). Agents may nest four deep.
    ///
    /// The tool has no hints, so an approval policy treats it as one that changes things. Use
    /// [`with_hints`](FnTool::with_hints) for an agent that only reads.
    ///
    /// # Examples
    ///
    /// ```
    /// use serde_json::{Value, json};
    /// use toolnexus_core::{FnTool, ToolList};
    /// use toolnexus_llm::testing::ScriptedModel;
    ///
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// # let small = ScriptedModel::new().call("search", json!({})).say("It is in Peru.").client();
    /// # let large = ScriptedModel::new().call("research", json!({"task": "Lima?"})).say("Peru.").client();
    /// let web = ToolList::new("web", [FnTool::new("search", "Searches.", |_: Value| "Lima, Peru")]);
    /// let research = small.agent_tool("research", "Looks up one fact.", web);
    ///
    /// let outcome = large.run("Where is Lima?", ToolList::new("team", [research])).await?;
    /// assert_eq!(outcome.calls().next().unwrap().1.output(), "It is in Peru.");
    /// # Ok(()) }
    /// ```
    pub fn agent_tool(
        &self,
        name: impl Into<String>,
        description: impl Into<String>,
        source: impl ToolSource + 'static,
    ) -> FnTool {
        let source: Arc<dyn ToolSource> = Arc::new(source);
        self.tool(name.into(), description.into(), move |_| {
            Ok(Arc::clone(&source))
        })
    }

    /// Like [`agent_tool`](Self::agent_tool), with the tools of the source that this tool is called
    /// through, as far as `filter` keeps them.
    ///
    /// Use it for an agent within a toolkit. Its calls are [inner calls](Context::call_tool), which
    /// pass that toolkit's switches, roles and approval. It gets each tool that is not off, also one
    /// that is only discoverable, and itself unless the filter leaves it out.
    pub fn inner_agent_tool(
        &self,
        name: impl Into<String>,
        description: impl Into<String>,
        filter: ToolFilter,
    ) -> FnTool {
        let tool = self.tool(name.into(), description.into(), move |cx| {
            Ok(Arc::new(Inherited::of(cx, &filter)?))
        });
        tool.with_inner_calls(InnerCalls::Allowed)
    }

    fn tool(
        &self,
        name: String,
        description: String,
        source: impl Fn(&Context) -> Result<Arc<dyn ToolSource>, Error> + Send + Sync + 'static,
    ) -> FnTool {
        let (settings, agent) = (Arc::clone(&self.0), Arc::<str>::from(name.as_str()));
        let call = move |Args { task }, cx: Context| {
            let new = |source| Shared::new(Arc::clone(&settings), source, Conversation::new());
            let (chat, agent) = (source(&cx).map(new), Arc::clone(&agent));
            async move { Ok(delegate(chat?, agent, task, &cx).await?) }
        };
        FnTool::new(name, description, call).with_timeout(TIMEOUT)
    }
}

/// The tools that an agent has from the source that it is in.
struct Inherited {
    tools: Filtered<InnerTools>,
    filter: ToolFilter,
}

impl Inherited {
    fn of(cx: &Context, filter: &ToolFilter) -> Result<Self, Error> {
        Ok(Self {
            tools: filter.clone().apply(cx.tools()?),
            filter: filter.clone(),
        })
    }
}

#[async_trait]
impl ToolSource for Inherited {
    fn id(&self) -> &SourceId {
        self.tools.id()
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        self.tools.tools().await
    }

    /// An inner call has the extensions of the context that its tools were taken from. They are
    /// taken anew for each call, so that an agent within this one finds the right parent.
    fn for_caller(&self, cx: &Context) -> Option<Arc<dyn ToolSource>> {
        Some(Arc::new(Self::of(cx, &self.filter).ok()?.tools))
    }
}

async fn delegate(
    mut chat: Shared,
    agent: Arc<str>,
    task: String,
    cx: &Context,
) -> Result<ToolResult, Error> {
    let parent = cx.extension::<ParentCall>();
    chat.parent = parent.map(|it| it.chat.clone()).unwrap_or_default();
    if chat.ancestors().count() > MAX_DEPTH {
        let message = format!("agents are nested {MAX_DEPTH} deep already; do the task yourself");
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    let listener = chat.parent.upgrade().map(|it| it.events.clone());
    let listener = listener.zip(parent.map(|it| &it.call));
    let is_streamed = listener.as_ref().is_some_and(|it| it.0.is_connected());
    // The progress of the agent's own calls would mix with the count of its turns.
    let own_cx = cx.clone().with_progress(drop);
    let (chat, mut input, mut turns) = (Chat(Arc::new(chat)), Input::from(task), 0);
    loop {
        let options = Options {
            is_streamed,
            agent: Some(Arc::clone(&agent)),
            listener: None,
        };
        let (mut events, mut outcome) = (chat.events(input, own_cx.clone(), options), None);
        while let Some(event) = events.next().await.transpose()? {
            match &event {
                Event::Usage(_) => {
                    turns += 1;
                    cx.progress(Progress::new(turns.into()).with_message(format!("turn {turns}")));
                }
                Event::Done(done) => outcome = Some(done.clone()),
                _ => {}
            }
            if let Some((listener, call)) = &listener {
                let (call, event) = (Arc::clone(call), Box::new(event));
                listener.send(|| Event::Agent { call, event });
            }
        }
        let outcome = outcome.ok_or_else(Error::cancelled)?;
        // A run pauses only if the call's context has nobody to ask.
        let Ending::Pending(request) = outcome.ending() else {
            return Ok(result(&outcome));
        };
        input = Answer::cancel(request.id(), "nobody is there to answer").into();
    }
}

fn result(outcome: &Outcome) -> ToolResult {
    match (outcome.ending(), &outcome.answer, outcome.text().trim()) {
        (Ending::Incomplete(reason), _, "") => {
            ToolResult::error(format!("The agent did not finish: {reason}."))
        }
        (Ending::Incomplete(reason), _, text) => ToolResult::error(format!(
            "The agent did not finish: {reason}. It last said:\n{text}"
        )),
        (_, Some(answer), _) if answer.is_object() => {
            ToolResult::text(answer.to_string()).with_structured_content(answer.clone())
        }
        (_, Some(answer), _) => ToolResult::text(answer.to_string()),
        (_, None, text) => ToolResult::text(text),
    }
}
