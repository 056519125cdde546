//! The model that `run` talks to, and the API that it is reached by.

use std::time::SystemTime;

use anyhow::Context;
use toolnexus::llm::{Chat, Compaction, Conversation, ConversationFile, LlmClient, Style};
use toolnexus::{Error, Request, Toolkit};
use toolnexus_io::home;

use super::approval::Allowed;
use crate::args::{Run, Sources};

/// The clients that the flags describe.
pub(super) struct Clients {
    current: LlmClient,
    /// The same for the Responses API, if the model may need that and no style was given.
    responses: Option<LlmClient>,
}

pub(super) struct Model {
    pub(super) chat: Chat,
    pub(super) allowed: Allowed,
    clients: Clients,
    session: Option<ConversationFile>,
    toolkit: Toolkit,
}

impl Clients {
    pub(super) fn new(args: &Run, sources: &Sources) -> anyhow::Result<Self> {
        let from_env = std::env::var("OPENAI_BASE_URL").ok();
        let style = default_style(&args.model, args.base_url.as_deref(), from_env.as_deref());
        let may_switch = args.style.is_none() && style == Style::OpenAi;
        let system = match &args.system {
            Some(system) => system.clone(),
            None => default_system(sources)?,
        };
        let client = |style| anyhow::Ok(client(args, style)?.system(&system));
        Ok(Self {
            current: client(args.style.unwrap_or(style))?,
            responses: may_switch
                .then(|| client(Style::OpenAiResponses))
                .transpose()?,
        })
    }
}

impl Model {
    pub(super) fn new(
        clients: Clients,
        session: Option<(ConversationFile, Conversation)>,
        toolkit: &Toolkit,
        allowed: Allowed,
    ) -> Self {
        let (session, conversation) = session.unzip();
        let mut model = Self {
            chat: clients.current.chat(toolkit.clone()),
            allowed,
            clients,
            session,
            toolkit: toolkit.clone(),
        };
        model.resume(conversation.unwrap_or_default());
        model
    }

    pub(super) fn open_request(&self) -> Option<Request> {
        let conversation = self.chat.conversation();
        Some(conversation.open_requests().next()?.1.clone())
    }

    pub(super) async fn clear(&mut self) -> Result<(), Error> {
        self.resume(Conversation::new());
        self.chat.save().await
    }

    /// Moves the chat to the Responses API if `error` says to use that. Returns whether it did.
    pub(super) fn switch_after(&mut self, error: &Error) -> bool {
        let responses = &mut self.clients.responses;
        let Some(client) = responses.take_if(|_| error.to_string().contains("v1/responses")) else {
            return false;
        };
        self.clients.current = client;
        self.resume(self.chat.conversation());
        true
    }

    fn resume(&mut self, conversation: Conversation) {
        let chat = (self.clients.current).chat_from(conversation, self.toolkit.clone());
        self.chat = self.session.iter().cloned().fold(chat, Chat::with_store);
    }
}

/// The date is that of the start, since a system prompt that changed would spoil the provider's cache.
fn default_system(sources: &Sources) -> anyhow::Result<String> {
    let root = sources.root.as_ref().map_or(".".into(), home::expand);
    let folder = std::path::absolute(root).context("cannot tell the current folder")?;
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    Ok(format!(
        "The working folder is {}. Today is {now:.10} (UTC).",
        folder.display()
    ))
}

/// A server that is not the model's maker may have only chat completions.
fn default_style(model: &str, base_url: Option<&str>, openai_base_url: Option<&str>) -> Style {
    let url = base_url
        .or(openai_base_url)
        .unwrap_or_default()
        .trim()
        .to_lowercase();
    let is_at_openai = url.is_empty() || url.starts_with("https://api.openai.com/");
    match Style::for_model(model) {
        Style::OpenAiResponses if is_at_openai => Style::OpenAiResponses,
        Style::OpenAiResponses => Style::OpenAi,
        _ if base_url.is_some() => Style::OpenAi,
        by_name => by_name,
    }
}

fn client(args: &Run, style: Style) -> anyhow::Result<LlmClient> {
    let mut client = LlmClient::new(style, &args.model)
        .profile(args.profile.clone().unwrap_or_default())
        .extra_body(args.extra_body.clone().unwrap_or_default().into())
        .max_turns(args.max_turns)
        .resource_tool(!args.no_resources);
    if !args.no_compaction {
        let limit = args.context_limit.into_iter();
        client = client.compaction(limit.fold(Compaction::new(), Compaction::limit));
    }
    for header in &args.headers {
        // The message does not quote the header, which may be a secret.
        let is_name = |name: &str| {
            name.trim()
                .bytes()
                .all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
        };
        let parts = header
            .split_once([':', '='])
            .filter(|(name, _)| is_name(name));
        let (name, value) =
            parts.context("--header takes a name and a value, as in 'X-Team: docs'")?;
        client = client.header(name.trim(), value.trim());
    }
    let client = args
        .max_tokens
        .into_iter()
        .fold(client, LlmClient::max_tokens);
    Ok(args.base_url.iter().fold(client, LlmClient::base_url))
}

#[cfg(test)]
mod tests {
    use super::{Style, default_style};

    #[test]
    fn a_new_gpt_gets_the_responses_api_only_at_openai() {
        let (own, other) = (
            Some("https://api.openai.com/v1"),
            Some("http://localhost:4000/v1"),
        );
        for (model, given, from_env, style) in [
            ("gpt-6.2-sol", None, None, Style::OpenAiResponses),
            ("gpt-6.2-sol", own, other, Style::OpenAiResponses),
            ("gpt-6.2-sol", other, own, Style::OpenAi),
            ("gpt-6.2-sol", None, other, Style::OpenAi),
            ("gpt-5.5", None, None, Style::OpenAi),
            ("claude-sonnet-5-6", None, other, Style::Anthropic),
            ("claude-sonnet-5-6", other, None, Style::OpenAi),
        ] {
            assert_eq!(default_style(model, given, from_env), style, "{model}");
        }
    }
}
