//! The tool loop.
//!
//! A `chat` drives the loop in `run`. Each `turn` takes a snapshot of the tools from `tool_cache`,
//! makes room by `compaction`, and gets a `reply` in a `model_call`, which is an `exchange` with the
//! model's `endpoint`. The calls of that reply run as a `batch`. All that changes is in `state`,
//! which goes to the `store` at each step.

mod agent;
mod answer;
mod attempts;
mod batch;
mod body;
mod budget;
mod chat;
mod compaction;
mod conversation;
mod endpoint;
mod estimate;
mod event;
mod event_json;
mod exchange;
mod fallback;
mod hook;
mod inner_hooks;
pub(crate) mod json;
mod model_call;
mod outcome;
mod provider;
mod reply;
mod request;
mod resources;
mod retry;
mod run;
mod shared;
mod span;
mod state;
mod store;
mod tool_cache;
mod turn;
mod usage;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolnexus_core::{Context, Credentials, Error, ToolSource};

use self::answer::AnswerType;
pub use self::budget::Budget;
pub use self::chat::{Chat, Input};
pub use self::compaction::{Compacted, Compaction};
pub use self::conversation::{Conversation, Message};
use self::endpoint::Endpoint;
pub use self::event::{Event, Events};
pub use self::hook::Hook;
pub use self::outcome::{Ending, Outcome, Reason};
pub use self::provider::Provider;
pub use self::reply::{Finish, Reply};
pub use self::request::{ModelRequest, ToolChoice};
use self::shared::Shared;
pub use self::store::{ConversationFile, ConversationStore};
use self::tool_cache::ToolCache;
pub use self::usage::Usage;
use crate::{Profile, Style};

/// A client that sends a prompt to a model and runs the tools that it calls, until the model has
/// finished.
///
/// A *turn* is one request to the model and its reply. A *run* is all the turns that follow from
/// one prompt. Use [`run`](Self::run) or [`stream`](Self::stream) for a single prompt, and
/// [`chat`](Self::chat) for a conversation.
///
/// The client is cheap to clone. A setter changes only the client that it returns, and not earlier
/// clones or chats. Settings are not validated until a run uses them.
///
/// # Examples
///
/// With a local server that is compatible with OpenAI:
///
/// ```no_run
/// use toolnexus_core::{Arguments, FnTool, ToolList};
/// use toolnexus_llm::{LlmClient, Style};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let tools = ToolList::new("dice", [FnTool::new("roll", "Rolls a die.", |_: Arguments| 4)]);
/// let client = LlmClient::new(Style::OpenAi, "qwen3").base_url("http://localhost:11434/v1");
///
/// let outcome = client.run("Roll a die.", tools).await?;
/// println!("{}", outcome.text());
/// # Ok(()) }
/// ```
///
/// In a test, the `ScriptedModel` of the `testing` feature gives a client that needs no server.
#[derive(Clone)]
pub struct LlmClient(Arc<Settings>);

#[derive(Clone)]
struct Settings {
    endpoint: Endpoint,
    #[cfg(feature = "testing")]
    script: Option<crate::testing::ScriptedModel>,
    model: String,
    system: Option<String>,
    tool_choice: ToolChoice,
    max_tokens: Option<u32>,
    max_turns: usize,
    max_parallel_calls: usize,
    max_result_bytes: Option<usize>,
    reads_resources: bool,
    budget: Budget,
    compaction: Option<Compaction>,
    answer: Option<Arc<AnswerType>>,
    hooks: Vec<Arc<dyn Hook>>,
    tool_cache: ToolCache,
}

impl LlmClient {
    /// Creates a client for `model`, on an API of the given style.
    ///
    /// The API key and the base URL are read now, from the environment variables that the
    /// provider's own SDK uses. [`api_key`](Self::api_key) and [`base_url`](Self::base_url)
    /// override them.
    ///
    /// | Style | API key | Base URL |
    /// |---|---|---|
    /// | `OpenAi`, `OpenAiResponses` | `OPENAI_API_KEY` | `OPENAI_BASE_URL` |
    /// | `Anthropic` | `ANTHROPIC_API_KEY`, then `ANTHROPIC_AUTH_TOKEN` as a bearer token | `ANTHROPIC_BASE_URL` |
    /// | `Gemini` | `GOOGLE_API_KEY`, then `GEMINI_API_KEY` | `GOOGLE_GEMINI_BASE_URL` |
    pub fn new(style: Style, model: impl Into<String>) -> Self {
        Self::with_provider(style.provider(), model)
    }

    /// Creates a client for `model` with your own [`Provider`], for an API that has none of the
    /// built-in styles.
    pub fn with_provider(provider: Arc<dyn Provider>, model: impl Into<String>) -> Self {
        Self(Arc::new(Settings {
            endpoint: Endpoint::new(provider),
            #[cfg(feature = "testing")]
            script: None,
            model: model.into(),
            system: None,
            tool_choice: ToolChoice::Auto,
            max_tokens: None,
            max_turns: 10,
            max_parallel_calls: 8,
            max_result_bytes: Some(64 << 10),
            reads_resources: false,
            budget: Budget::new(),
            compaction: None,
            answer: None,
            hooks: Vec::new(),
            tool_cache: ToolCache::default(),
        }))
    }

    #[cfg(feature = "testing")]
    pub(crate) fn scripted(script: crate::testing::ScriptedModel) -> Self {
        Self::new(Style::OpenAiResponses, "scripted").set(|it| it.script = Some(script))
    }

    /// Sets the base URL of the API, such as `http://localhost:8080/v1`. A query string in it is
    /// sent with every request.
    ///
    /// The default comes from the environment, as [`new`](Self::new) describes, and otherwise is
    /// the provider's public API. Setting a base URL does not clear a key that was read from the
    /// environment, so that key is sent to this server.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        self.set(|it| it.endpoint.base_url = Some(url.into()))
    }

    /// Sets the API key, in place of the one from the environment. With an empty key, none is sent.
    ///
    /// If there is no key, no base URL and no custom [`header`](Self::header), a run fails before
    /// it sends anything, with an error that names the variable to set.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        self.set(|it| (it.endpoint.key, it.endpoint.is_token) = (Some(key.into()), false))
    }

    /// Says which server the model is on, or changes the rules that requests follow. By default the
    /// server is told from the base URL, or else from the model's name.
    pub fn profile(self, profile: Profile) -> Self {
        self.set(|it| it.endpoint.profile = profile)
    }

    /// Adds a header to every request. It replaces an earlier header of the same name, including
    /// one that the client would send itself, such as `authorization`.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.set(|it| it.endpoint.headers.push((name.into(), value.into())))
    }

    /// Merges a JSON object into the body of every request, for fields that have no setter, such as
    /// `temperature` or `thinking`.
    ///
    /// Objects are merged recursively, arrays are concatenated, `null` removes a field, and any
    /// other value replaces the client's own. Repeated calls are applied in order. A run fails if
    /// `fields` is not an object.
    pub fn extra_body(self, fields: Value) -> Self {
        self.set(|it| it.endpoint.extra.push(fields))
    }

    /// Sends requests with your own HTTP client.
    ///
    /// The default client follows redirects without passing the API key or the custom headers to
    /// another origin. If your client follows redirects itself, its policy applies instead.
    pub fn http_client(self, client: reqwest::Client) -> Self {
        self.set(|it| it.endpoint.set_http(|http| http.client = Some(client)))
    }

    /// Asks `credentials` for the headers of each attempt at a request, such as a token that
    /// expires or a signature. They see the [`Context`] of the run.
    ///
    /// No API key is needed then. One that is set, also in the environment, is still sent unless
    /// they give a header of its name: pass an empty [`api_key`](Self::api_key) to send none. With
    /// your own [`http_client`](Self::http_client), a header other than `Authorization` is sent
    /// only if that client follows no redirects.
    pub fn credentials(self, credentials: impl Credentials + 'static) -> Self {
        let credentials = Some(Arc::new(credentials) as _);
        self.set(|it| it.endpoint.set_http(|http| http.credentials = credentials))
    }

    /// Sets how many times a request is retried after a transient failure, such as a rate limit, a
    /// server error, a timeout or a lost connection. The default is 3, and 0 disables retries.
    ///
    /// The client waits as long as the provider asks, and otherwise backs off exponentially from
    /// half a second. If the provider asks for more than two minutes, the request is not retried.
    pub fn max_retries(self, retries: usize) -> Self {
        self.set(|it| it.endpoint.max_retries = retries)
    }

    /// Sets how long to wait for the provider to send more data. This is an idle timeout, so a
    /// reply that keeps arriving may take longer.
    ///
    /// The default is five minutes for a streamed run, and ten minutes otherwise. Each
    /// [retry](Self::max_retries) gets the full time again. It does not apply to tool calls.
    pub fn timeout(self, silence: Duration) -> Self {
        self.set(|it| it.endpoint.timeout = Some(silence))
    }

    /// Sets the system prompt. By default there is none.
    ///
    /// The [instructions](ToolSource::instructions) of the tool source are appended to it, and are
    /// sent even if you set no prompt.
    pub fn system(self, prompt: impl Into<String>) -> Self {
        self.set(|it| it.system = Some(prompt.into()))
    }

    /// Sets whether the model may or must call a tool. The default is [`ToolChoice::Auto`].
    ///
    /// A choice that forces a call applies only to the first turn of a run, and later turns use
    /// `Auto`. Otherwise the model could never give its final answer. Some models cannot be forced.
    /// They get `Auto`, and the host an [`Event::Notice`].
    pub fn tool_choice(self, choice: ToolChoice) -> Self {
        self.set(|it| it.tool_choice = choice)
    }

    /// Sets the maximum number of tokens in one reply. A reply that reaches it ends the run with
    /// [`Reason::MaxTokens`].
    ///
    /// By default no limit is sent, except to Anthropic, which requires one and gets 16,384.
    pub fn max_tokens(self, tokens: u32) -> Self {
        self.set(|it| it.max_tokens = Some(tokens))
    }

    /// Sets the maximum number of turns in one run. The default is 10, and retries do not count.
    ///
    /// The tool calls of the last turn still run. The run then ends with [`Reason::MaxTurns`], and
    /// [`Input::Continue`] starts another from that point.
    pub fn max_turns(self, turns: usize) -> Self {
        self.set(|it| it.max_turns = turns)
    }

    /// Sets how many tool calls may run at the same time. The default is 8, and 0 is treated as 1.
    ///
    /// Only consecutive calls to read-only tools run in parallel. Any other call runs alone, in the
    /// order that the model gave.
    pub fn max_parallel_calls(self, calls: usize) -> Self {
        self.set(|it| it.max_parallel_calls = calls.max(1))
    }

    /// Sets the size above which the text of a tool result is truncated. The default is 64 KiB, and
    /// the minimum is 256 bytes.
    ///
    /// The model gets the start and the end of a longer result, and an extra tool, `read_output`,
    /// to read the rest. See [`Bounded`](toolnexus_core::Bounded). With `None`, results are never
    /// truncated and that tool is not added.
    pub fn max_result_bytes(self, bytes: impl Into<Option<usize>>) -> Self {
        self.set(|it| it.max_result_bytes = bytes.into())
    }

    /// Gives the model the tool `read_resource`, with which it can follow a link in a result. It is
    /// off by default, and is added only while the source has a [library](ToolSource::library) and
    /// other tools, and the provider takes one more.
    ///
    /// The model can then read any resource of that library whose URI it knows. The call passes this
    /// client's hooks, but not those of a toolkit, and needs no approval.
    pub fn resource_tool(self, is_on: bool) -> Self {
        self.set(|it| it.reads_resources = is_on)
    }

    /// Limits what one run may use, together with its sub-agents. By default only its
    /// [turns](Self::max_turns) are limited.
    pub fn budget(self, budget: Budget) -> Self {
        self.set(|it| it.budget = budget)
    }

    /// Turns on compaction, so that a conversation can outgrow the model's context. By default it
    /// is off, and a run fails when the context is full.
    pub fn compaction(self, compaction: Compaction) -> Self {
        self.set(|it| it.compaction = Some(compaction))
    }

    /// Makes each run end with an answer of type `T`, which [`Outcome::answer`] gives. By default
    /// the answer is any text.
    ///
    /// The schema of `T` is added to the system prompt, and the provider holds the model to it if
    /// it can. After an answer that is not valid, the model is told why and asked again, twice at
    /// most. The run then ends with [`Reason::InvalidAnswer`].
    ///
    /// ```
    /// use schemars::JsonSchema;
    /// use serde::Deserialize;
    /// # use toolnexus_core::{FnTool, ToolList};
    /// # use toolnexus_llm::testing::ScriptedModel;
    ///
    /// #[derive(Deserialize, JsonSchema)]
    /// struct Weather {
    ///     celsius: f64,
    /// }
    ///
    /// # #[tokio::main] async fn main() -> anyhow::Result<()> {
    /// # let client = ScriptedModel::new().say("Mild.").say(r#"{"celsius": 17}"#).client();
    /// # let tools = ToolList::new("demo", [FnTool::new("ping", "", |_: serde_json::Value| "pong")]);
    /// let outcome = client.answer_type::<Weather>().run("Weather in Lima?", tools).await?;
    /// let weather: Weather = outcome.answer()?;
    /// assert_eq!(weather.celsius, 17.0);
    /// # Ok(()) }
    /// ```
    pub fn answer_type<T: DeserializeOwned + JsonSchema + 'static>(self) -> Self {
        self.set(|it| it.answer = Some(Arc::new(AnswerType::of::<T>())))
    }

    /// Adds a hook. Hooks run in the order in which they were added.
    pub fn hook(self, hook: impl Hook + 'static) -> Self {
        self.set(|it| it.hooks.push(Arc::new(hook)))
    }

    /// Sends `prompt` to the model with the tools of `source`, and runs the tools that it calls
    /// until it has finished.
    ///
    /// Each call starts a new conversation. To keep the conversation after an error, or to pass a
    /// `Context`, use [`chat`](Self::chat).
    ///
    /// # Errors
    ///
    /// Fails in the same cases as [`Chat::run`], chiefly when a request to the model fails or a
    /// [`Hook`] returns an error. A tool that fails does not fail the run: the model gets the error
    /// as that call's result.
    pub async fn run(
        &self,
        prompt: impl Into<Input>,
        source: impl ToolSource + 'static,
    ) -> Result<Outcome, Error> {
        self.chat(source).run(prompt).await
    }

    /// Like [`run`](Self::run), but returns a stream that yields each [`Event`] as it happens.
    pub fn stream(&self, prompt: impl Into<Input>, source: impl ToolSource + 'static) -> Events {
        self.chat(source).stream(prompt)
    }

    /// Starts an empty conversation with the tools of `source`, for any number of runs.
    pub fn chat(&self, source: impl ToolSource + 'static) -> Chat {
        self.chat_from(Conversation::new(), source)
    }

    /// Resumes a saved conversation, which may come from another process or another provider.
    ///
    /// The model gets back the tools that it had discovered. If the conversation has [open
    /// requests](Conversation::open_requests), run the chat with an answer to one. Its call then
    /// starts again under the hooks and guards as they are now, and runs only if it is still exactly
    /// what was approved. Otherwise the run is pending with a new request. After a prompt instead,
    /// the model sees those calls as interrupted.
    pub fn chat_from(&self, conversation: Conversation, source: impl ToolSource + 'static) -> Chat {
        let settings = Arc::clone(&self.0);
        Chat(Arc::new(Shared::new(
            settings,
            Arc::new(source),
            conversation,
        )))
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        let settings = Arc::make_mut(&mut self.0);
        change(settings);
        settings.tool_cache = ToolCache::default();
        self
    }
}

impl fmt::Debug for LlmClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LlmClient")
            .field("provider", &self.0.endpoint.provider.name())
            .field("model", &self.0.model)
            .finish_non_exhaustive()
    }
}

async fn unless_cancelled<T>(cx: &Context, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = cx.cancelled() => None,
        value = work => Some(value),
    }
}
