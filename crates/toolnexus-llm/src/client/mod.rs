//! The tool loop. A `chat` takes `turns`: it makes an `offer` of tools, gets a `reply` from the
//! `remote` model, and runs that reply's calls as a `round`.

mod chat;
mod conversation;
mod event;
mod hook;
pub(crate) mod json;
mod offer;
mod outcome;
mod provider;
mod remote;
mod reply;
mod request;
mod retry;
mod round;
mod turns;
mod usage;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use toolnexus_core::{Error, ToolSource};

pub use self::chat::{Chat, Input};
pub use self::conversation::{Conversation, Message};
pub use self::event::{Event, Events};
pub use self::hook::Hook;
use self::offer::Offers;
pub use self::outcome::{Ending, Outcome, Reason};
pub use self::provider::Provider;
use self::remote::Remote;
pub use self::reply::{Finish, Reply};
pub use self::request::{ModelRequest, ToolChoice};
pub use self::usage::Usage;
use crate::Style;

/// A model, and how to run it with tools until it is done. It is cheap to clone.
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
#[derive(Clone)]
pub struct LlmClient(Arc<Settings>);

#[derive(Clone)]
struct Settings {
    remote: Remote,
    #[cfg(feature = "testing")]
    script: Option<crate::testing::ScriptedModel>,
    model: String,
    system: Option<String>,
    tool_choice: ToolChoice,
    max_tokens: Option<u32>,
    max_turns: usize,
    max_parallel_calls: usize,
    max_result_bytes: Option<usize>,
    hooks: Vec<Arc<dyn Hook>>,
    offers: Offers,
}

impl LlmClient {
    /// A model of one of the four providers. The key and the base URL come from the variables that
    /// the provider's own SDK reads, such as `ANTHROPIC_API_KEY` and `ANTHROPIC_BASE_URL`.
    pub fn new(style: Style, model: impl Into<String>) -> Self {
        Self::with_provider(style.provider(), model)
    }

    /// A model behind an API of another form.
    pub fn with_provider(provider: Arc<dyn Provider>, model: impl Into<String>) -> Self {
        Self(Arc::new(Settings {
            remote: Remote::new(provider),
            #[cfg(feature = "testing")]
            script: None,
            model: model.into(),
            system: None,
            tool_choice: ToolChoice::Auto,
            max_tokens: None,
            max_turns: 10,
            max_parallel_calls: 8,
            max_result_bytes: Some(64 << 10),
            hooks: Vec::new(),
            offers: Offers::default(),
        }))
    }

    #[cfg(feature = "testing")]
    pub(crate) fn scripted(script: crate::testing::ScriptedModel) -> Self {
        Self::new(Style::OpenAiResponses, "scripted").set(|it| it.script = Some(script))
    }

    /// Sets where the API is, such as `http://localhost:8080/v1`. A query in it is kept.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        self.set(|it| it.remote.base_url = Some(url.into()))
    }

    /// Sets the key. An empty one sends none.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        self.set(|it| it.remote.key = Some(key.into()))
    }

    /// Adds a header, in place of one of ours with that name.
    pub fn header(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.set(|it| it.remote.headers.push((name.into(), value.into())))
    }

    /// Merges an object into each request's body, for fields such as `temperature` or `thinking`.
    /// Objects merge, arrays join, and `null` removes a field.
    pub fn extra_body(self, fields: Value) -> Self {
        self.set(|it| it.remote.extra.push(fields))
    }

    /// Sends with a client of your own. Its rules for redirects then hold in place of ours, which
    /// keep the key and the headers from any other origin.
    pub fn http_client(self, client: reqwest::Client) -> Self {
        self.set(|it| it.remote.http = Arc::new(client.into()))
    }

    /// Sets how often a request that failed for a passing reason is sent again. The default is 3.
    pub fn max_retries(self, retries: usize) -> Self {
        self.set(|it| it.remote.max_retries = retries)
    }

    /// Sets how long the provider may be silent. The default is five minutes in a stream, and ten
    /// for a reply that comes whole.
    pub fn timeout(self, silence: Duration) -> Self {
        self.set(|it| it.remote.timeout = Some(silence))
    }

    /// Sets the system prompt. The source's instructions follow it.
    pub fn system(self, prompt: impl Into<String>) -> Self {
        self.set(|it| it.system = Some(prompt.into()))
    }

    /// Sets whether the model may or must call a tool. A choice that forces a call holds only for
    /// the first turn of a run, which could otherwise never end.
    pub fn tool_choice(self, choice: ToolChoice) -> Self {
        self.set(|it| it.tool_choice = choice)
    }

    /// Sets the most tokens of one reply. Anthropic needs a value, and gets 16,384 by default.
    pub fn max_tokens(self, tokens: u32) -> Self {
        self.set(|it| it.max_tokens = Some(tokens))
    }

    /// Sets how often one run may ask the model. The default is 10.
    pub fn max_turns(self, turns: usize) -> Self {
        self.set(|it| it.max_turns = turns)
    }

    /// Sets how many read-only calls run at once. The default is 8. Any other call runs alone.
    pub fn max_parallel_calls(self, calls: usize) -> Self {
        self.set(|it| it.max_parallel_calls = calls.max(1))
    }

    /// Sets the size past which a result is [cut](toolnexus_core::Bounded). The default is 64 KiB.
    /// With `None` results are whole, and there is no `read_output` tool.
    pub fn max_result_bytes(self, bytes: impl Into<Option<usize>>) -> Self {
        self.set(|it| it.max_result_bytes = bytes.into())
    }

    /// Adds a hook. Hooks run in the order in which they were added.
    pub fn hook(self, hook: impl Hook + 'static) -> Self {
        self.set(|it| it.hooks.push(Arc::new(hook)))
    }

    /// Gives the model a prompt and the tools of `source`, and loops until it is done.
    ///
    /// # Errors
    ///
    /// If the model cannot be asked, or a hook says so. A tool's failure goes to the model instead.
    /// To keep the conversation past an error, or to give a `Context`, run it in a [`chat`](Self::chat).
    pub async fn run(
        &self,
        prompt: impl Into<Input>,
        source: impl ToolSource + 'static,
    ) -> Result<Outcome, Error> {
        self.chat(source).run(prompt).await
    }

    /// [`run`](Self::run), with each [`Event`] as it happens.
    pub fn stream(&self, prompt: impl Into<Input>, source: impl ToolSource + 'static) -> Events {
        self.chat(source).stream(prompt)
    }

    /// A new conversation, for any number of runs.
    pub fn chat(&self, source: impl ToolSource + 'static) -> Chat {
        self.chat_from(Conversation::new(), source)
    }

    /// Goes on with a conversation, which may come from another process or another provider.
    pub fn chat_from(&self, conversation: Conversation, source: impl ToolSource + 'static) -> Chat {
        Chat::new(Arc::clone(&self.0), Arc::new(source), conversation)
    }

    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        let settings = Arc::make_mut(&mut self.0);
        change(settings);
        settings.offers = Offers::default();
        self
    }
}

impl fmt::Debug for LlmClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LlmClient")
            .field("provider", &self.0.remote.provider.name())
            .field("model", &self.0.model)
            .finish_non_exhaustive()
    }
}
