//! The servers that are known by name, and how each differs from the others of its style.

use serde::{Deserialize, Serialize};

use super::Model;
use super::rules::{AnswerSchema, CallIds, Documents, RequiredField, Rules, TokenField};
use crate::Style;

/// Models that are known to take no images. Any other such model refuses the first, and the request
/// is then sent again without it.
const TEXT_ONLY: &[&str] = &[
    "codestral",
    "deepseek-chat",
    "deepseek-reasoner",
    "deepseek-v4-pro",
    "gpt-oss",
    "voxtral",
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Server {
    Anthropic,
    Azure,
    DeepSeek,
    Gemini,
    Groq,
    Mistral,
    Ollama,
    OpenAi,
    OpenRouter,
    Vllm,
    Other,
}

impl Server {
    /// The server at an address, if the address tells.
    #[cfg(feature = "client")]
    pub(crate) fn at(url: &reqwest::Url) -> Option<Self> {
        const DOMAINS: [(&str, Server); 9] = [
            (".anthropic.com", Server::Anthropic),
            (".azure.com", Server::Azure),
            (".deepseek.com", Server::DeepSeek),
            (".generativelanguage.googleapis.com", Server::Gemini),
            (".groq.com", Server::Groq),
            (".mistral.ai", Server::Mistral),
            (".ollama.com", Server::Ollama),
            (".openai.com", Server::OpenAi),
            (".openrouter.ai", Server::OpenRouter),
        ];
        let host = format!(".{}", url.host_str()?);
        let known = DOMAINS.iter().find(|(domain, _)| host.ends_with(domain));
        let by_port = (url.port() == Some(11434)).then_some(Self::Ollama);
        known.map(|(_, server)| *server).or(by_port)
    }

    pub(super) fn rules(self, style: Style, model: &Model) -> Rules {
        let mut rules = Rules::of(style);
        if style == Style::Anthropic || model.claude().is_some() {
            (rules.max_images, rules.max_image_pixels) = (100, u64::MAX);
            (rules.max_image_side, rules.max_image_side_of_many) = (8000, 2000);
            (rules.max_image_bytes, rules.max_media_bytes) = (5_000_000, 28_000_000);
        }
        let is_chat = style == Style::OpenAi;
        if let Some(version) = model.claude() {
            let is_bound =
                version >= (5, 5) || version >= (5, 1) && model.has(&["fable", "mythos"]);
            rules.binds_thinking = is_bound;
            rules.forced_tool_choice = !is_bound || model.has(&["haiku-5-5"]);
            rules.prefill = version < (4, 6);
            rules.defers_tools = version >= (4, 5) && self == Self::Anthropic;
        }
        // Mistral's tokenizer checks the ids and the roles, whoever runs it.
        if self == Self::Mistral || is_chat && model.has(&["stral", "ixtral"]) {
            rules.call_ids = CallIds::Nine;
            (rules.user_after_tool, rules.prefill) = (self == Self::Mistral, false);
        }
        if self == Self::DeepSeek || self == Self::Other && model.has(&["deepseek"]) {
            rules.required_reasoning = RequiredField::ReasoningContent;
            (rules.forced_tool_choice, rules.prefill) = (false, false);
        }
        rules.system_in_input = model.gpt() >= Some((6, 2));
        let takes_schema_with_tools = match self {
            Self::Anthropic => style == Style::Anthropic && model.claude() >= Some((4, 5)),
            Self::Gemini => style == Style::Gemini && model.gemini() >= Some((3, 0)),
            Self::OpenAi | Self::Azure => true,
            _ => false,
        };
        if takes_schema_with_tools {
            rules.answer_schema = AnswerSchema::Always;
        }
        match self {
            Self::OpenAi | Self::Azure if is_chat => {
                rules.max_tools = 128;
                rules.call_ids = CallIds::Plain;
                rules.max_tokens_field = TokenField::MaxCompletionTokens;
                if self == Self::Azure {
                    (rules.max_images, rules.documents) = (50, Documents::None);
                    if model.gpt() < Some((5, 0)) {
                        rules.max_description_chars = 1024;
                    }
                }
            }
            Self::OpenAi if style == Style::OpenAiResponses => {
                rules.defers_tools = true;
            }
            Self::Azure if style == Style::OpenAiResponses => rules.max_images = 50,
            Self::DeepSeek => {
                (rules.max_image_side, rules.max_image_side_of_many) = (4096, 4096);
                rules.answer_schema = AnswerSchema::Never;
                rules.documents = Documents::None;
            }
            Self::Groq => {
                rules.max_tools = 128;
                rules.max_tokens_field = TokenField::MaxCompletionTokens;
                (rules.max_images, rules.documents) = (3, Documents::None);
                (rules.max_image_bytes, rules.max_media_bytes) = (3_500_000, 3_500_000);
            }
            Self::Mistral => {
                rules.stream_options = false;
                (rules.max_images, rules.max_image_bytes) = (8, 10_000_000);
                rules.documents = Documents::DocumentUrl;
            }
            Self::Ollama => {
                rules.image_types.retain(|it| it != "image/gif");
                rules.documents = Documents::None;
            }
            Self::Vllm => rules.documents = Documents::None,
            Self::OpenRouter if model.gemini() >= Some((3, 0)) => {
                (rules.required_reasoning, rules.prefill) =
                    (RequiredField::ReasoningDetails, false);
            }
            _ => {}
        }
        if model.has(TEXT_ONLY) {
            rules.max_images = 0;
        }
        rules
    }
}
