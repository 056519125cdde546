//! Decides what to leave out of a request that the provider has refused.
//!
//! No provider has a code for these errors, and their words differ, so this goes by what the message
//! mentions. A wrong guess costs one request, and is then forgotten.

use toolnexus_core::{Error, ErrorKind};

use super::{Message, Reply, Usage};
use crate::fit::{Digest, Part, Refused};

const THINKING: &[&str] = &[
    "thinking",
    "thought",
    "signature",
    "reasoning",
    "encrypted",
    "not persisted",
];
const IMAGES: &[&str] = &[
    "image",
    "multimodal",
    "vision",
    "mime type",
    "must be a string",
];
const DOCUMENTS: &[&str] = &[
    "pdf",
    "document",
    "file",
    "invalid message format",
    "content[].type",
    "must be a string",
];
const ANSWER_SCHEMA: &[&str] = &[
    "json_schema",
    "output_config",
    "output format",
    "response_format",
    "response mime type",
    "responsejsonschema",
    "schema is too",
    "text.format",
];
const DEFERRAL: &[&str] = &["defer_loading", "tool_reference", "additional_tools"];
/// OpenAI's advice, in an error that mentions reasoning and has nothing to do with what is replayed.
const OTHER_ENDPOINT: &str = "/v1/responses";

/// A request that has failed, after any retries.
pub(super) struct Refusal {
    pub(super) error: Error,
    /// What the provider said, in lower case, if it blames the request.
    pub(super) complaint: Option<String>,
    /// Whether the provider says that the request is too long.
    pub(super) is_full: bool,
    /// What the failed attempt has cost.
    pub(super) usage: Usage,
}

impl Refusal {
    pub(super) fn full(error: Error) -> Box<Self> {
        let mut refusal = Box::<Self>::from(error);
        refusal.is_full = true;
        refusal
    }
}

impl From<Error> for Box<Refusal> {
    fn from(error: Error) -> Self {
        Box::new(Refusal {
            error,
            complaint: None,
            is_full: false,
            usage: Usage::default(),
        })
    }
}

pub(super) struct Fallback {
    /// What was left out before, and more.
    pub(super) refused: Refused,
    pub(super) what: &'static str,
    /// If not, the run fails, and only later ones go without.
    pub(super) is_resent: bool,
}

/// Returns the fallbacks that may help, the smallest first. Each leaves out more than `refused`
/// does, so there is an end to them.
pub(super) fn candidates(
    refusal: &Refusal,
    messages: &[Message],
    refused: &Refused,
) -> Vec<Fallback> {
    let complaint = refusal.complaint.as_deref().unwrap_or_default();
    let mentions = |words: &[&str]| words.iter().any(|word| complaint.contains(word));
    let names = |words: &[&str]| words.iter().any(|word| has_word(complaint, word));
    let mut all = Vec::new();
    let mut add = |what, is_resent, change: &dyn Fn(&mut Refused)| {
        let mut more = refused.clone();
        change(&mut more);
        all.extend((more != *refused).then_some(Fallback {
            refused: more,
            what,
            is_resent,
        }));
    };
    // What came before the last reply has been accepted once.
    let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
    let new = &messages[messages.iter().rposition(is_reply).unwrap_or(0)..];

    if mentions(&["max_completion_tokens"])
        && mentions(&["support", "permitted", "unknown", "unrecognized"])
        || mentions(&["max_tokens"]) && mentions(&["not permitted", "unsupported"])
    {
        add(
            "its field for the limit of tokens, and with the other",
            true,
            &|it| it.token_field = true,
        );
    }
    if mentions(&["stream_options"]) {
        add("`stream_options`", true, &|it| it.stream_options = true);
    }
    if mentions(ANSWER_SCHEMA) {
        add("the field that enforces the answer's schema", true, &|it| {
            it.answer_schema = true
        });
    }
    if mentions(DEFERRAL) {
        add("deferring tools", true, &|it| it.deferral = true);
    }
    if mentions(THINKING) && !mentions(&[OTHER_ENDPOINT]) {
        add("the model's earlier thinking", true, &|it| {
            it.items.extend(thinking(messages))
        });
    }
    let is_too_large = complaint.starts_with("http 413");
    if names(IMAGES) || is_too_large {
        add("its newest images", true, &|it| {
            it.items.extend(images(new))
        });
        add("its images", true, &|it| it.items.extend(images(messages)));
    }
    // A long PDF can fill the context by itself, and would then fail every later request.
    if names(DOCUMENTS) || is_too_large || refusal.error.kind() == ErrorKind::LimitExceeded {
        // An answer that ignored the document of a new prompt would be of no use.
        let prompt = new.last().filter(|it| matches!(it, Message::User(_)));
        let in_prompt = || {
            prompt
                .into_iter()
                .flat_map(|it| documents(std::slice::from_ref(it)))
        };
        add("its document", false, &|it| it.items.extend(in_prompt()));
        add("its newest documents", true, &|it| {
            it.items.extend(documents(new))
        });
        add("its documents", true, &|it| {
            it.items.extend(documents(messages))
        });
    }
    all
}

/// Whether `text` has `word` or its plural, and not just as a part of another, as `profile` has `file`.
fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(at, _)| {
        let after = &text[at + word.len()..];
        let after = after.strip_prefix('s').unwrap_or(after);
        !text[..at].ends_with(char::is_alphabetic) && !after.starts_with(char::is_alphabetic)
    })
}

fn thinking(messages: &[Message]) -> impl Iterator<Item = u64> {
    let replies = messages.iter().filter_map(|message| match message {
        Message::Assistant(reply) => Some(reply),
        _ => None,
    });
    let has_thinking = |reply: &&Reply| {
        let native = reply.any_native().map(|it| it.to_string().to_lowercase());
        native.is_some_and(|native| THINKING.iter().any(|word| native.contains(word)))
    };
    replies
        .filter(has_thinking)
        .map(|reply| Digest::of(reply).number())
}

fn images(messages: &[Message]) -> impl Iterator<Item = u64> {
    parts(messages).filter_map(|part| match part {
        Part::Image(image) => Some(Digest::of(&image.data).number()),
        _ => None,
    })
}

fn documents(messages: &[Message]) -> impl Iterator<Item = u64> {
    parts(messages).filter_map(|part| match part {
        Part::Document(document) => Some(Digest::of(&document.data).number()),
        _ => None,
    })
}

fn parts(messages: &[Message]) -> impl Iterator<Item = Part<'_>> {
    messages.iter().flat_map(Message::content).map(Part::of)
}
