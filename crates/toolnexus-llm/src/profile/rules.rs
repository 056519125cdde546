use serde::{Deserialize, Serialize};

use crate::Style;

const MB: usize = 1_000_000;

/// What a request must be like. The names of the fields are the keys of a profile, so they are
/// part of the public API. `docs/providers.md` explains each, and `docs/provider-rules/` has the
/// sources of the values.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rules {
    pub(crate) max_tools: usize,
    pub(crate) max_description_chars: usize,
    pub(crate) defers_tools: bool,
    pub(crate) forced_tool_choice: bool,
    pub(crate) call_ids: CallIds,

    pub(crate) max_tokens_field: TokenField,
    pub(crate) stream_options: bool,
    pub(crate) system_in_input: bool,
    pub(crate) prefill: bool,
    pub(crate) user_after_tool: bool,
    pub(crate) answer_schema: AnswerSchema,

    pub(crate) binds_thinking: bool,
    pub(crate) required_reasoning: RequiredField,

    pub(crate) image_types: Vec<String>,
    pub(crate) max_images: usize,
    pub(crate) max_image_side: u32,
    /// The limit in a request with more than 20 images.
    pub(crate) max_image_side_of_many: u32,
    pub(crate) max_image_pixels: u64,
    /// This counts base64, as does the limit on all media together.
    pub(crate) max_image_bytes: usize,
    pub(crate) max_media_bytes: usize,
    pub(crate) documents: Documents,
}

/// The form of the ids of tool calls.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CallIds {
    /// Up to 40 letters, digits, `_` and `-`.
    Plain,
    /// The same, but the ids that the server made itself go back whatever their form.
    Own,
    /// Exactly nine letters and digits.
    Nine,
}

/// The field of a chat request that limits the tokens of the reply.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TokenField {
    MaxTokens,
    MaxCompletionTokens,
}

/// The field of reasoning that a chat server demands of a reply, even of one that it did not make.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RequiredField {
    None,
    ReasoningContent,
    ReasoningDetails,
}

/// When the provider is asked to hold the model to the schema of a typed answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum AnswerSchema {
    Never,
    /// Many servers refuse a schema beside tools, or then let the model call none.
    WithoutTools,
    Always,
}

/// How a PDF is sent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Documents {
    None,
    /// In the style's own way.
    File,
    /// As Mistral's `document_url` part of a chat message.
    DocumentUrl,
}

impl Rules {
    /// The rules that a style starts from.
    pub(super) fn of(style: Style) -> Self {
        let types = |names: &[&str]| Vec::from_iter(names.iter().map(|it| format!("image/{it}")));
        let common = Self {
            max_tools: usize::MAX,
            max_description_chars: usize::MAX,
            defers_tools: false,
            forced_tool_choice: true,
            call_ids: CallIds::Plain,
            max_tokens_field: TokenField::MaxTokens,
            stream_options: true,
            system_in_input: false,
            prefill: true,
            user_after_tool: true,
            answer_schema: AnswerSchema::WithoutTools,
            binds_thinking: false,
            required_reasoning: RequiredField::None,
            image_types: types(&["png", "jpeg", "gif", "webp"]),
            max_images: 500,
            max_image_side: 16_000,
            max_image_side_of_many: 16_000,
            // OpenAI takes 30,000 patches of 32 by 32 pixels, and rounds each side up.
            max_image_pixels: 30_000_000,
            max_image_bytes: 20 * MB,
            max_media_bytes: 45 * MB,
            documents: Documents::File,
        };
        match style {
            Style::OpenAi => Self {
                call_ids: CallIds::Own,
                ..common
            },
            Style::OpenAiResponses => common,
            Style::Anthropic => Self {
                answer_schema: AnswerSchema::Never,
                ..common
            },
            Style::Gemini => Self {
                max_tools: 512,
                call_ids: CallIds::Own,
                prefill: false,
                image_types: types(&["png", "jpeg", "webp"]),
                ..common
            },
        }
    }
}
