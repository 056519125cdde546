//! Fits a whole conversation and its tools.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolnexus_core::{Content, Error, ErrorKind};

use super::digest::Digest;
use super::history::{self, Item};
use super::media::{MediaFit, Place, check_document};
use super::parts::Part;
use crate::profile::{Rules, TokenField};
use crate::style::list;
use crate::{Message, Style, ToolChoice, ToolSchemas};
use crate::{anthropic, gemini, openai, openai_responses};

/// What a provider has refused although its rules allowed it. Later requests go without.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Refused {
    /// The digests of images, of documents, and of replies with reasoning.
    pub(crate) items: HashSet<u64>,
    pub(crate) deferral: bool,
    pub(crate) token_field: bool,
    pub(crate) stream_options: bool,
    pub(crate) answer_schema: bool,
}

/// What a reply records of the request that it answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// A digest that stands for the server.
    pub(crate) maker: String,
    /// A digest of all that came before the reply, if its thinking is bound to that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) context: Option<String>,
}

/// What a provider's `request` module writes in its format.
pub(crate) struct History<'a> {
    pub(crate) rules: &'a Rules,
    pub(crate) system: &'a str,
    pub(crate) items: Vec<Item<'a>>,
    /// The definitions of the tools that the model has from the start.
    pub(crate) tools: Vec<&'a Value>,
    /// Whether tools may be loaded at a result, now or later.
    pub(crate) is_deferring: bool,
}

/// A history in a provider's format.
#[derive(Default)]
pub(crate) struct Encoded {
    /// The fields of the body that hold the system prompt and the messages.
    pub(crate) fields: Value,
    /// The tools to declare, if they are not simply all the tools.
    pub(crate) tools: Option<Value>,
    pub(crate) context: Option<String>,
    pub(crate) changes: Vec<String>,
}

pub(crate) struct Fitted {
    pub(crate) encoded: Encoded,
    pub(crate) choice: ToolChoice,
    pub(crate) max_tokens_field: TokenField,
    pub(crate) stream_options: bool,
    /// The schema to which the provider is to hold the model's text.
    pub(crate) answer_schema: Option<Value>,
}

pub(crate) fn fit(
    schemas: &ToolSchemas,
    system: &str,
    messages: &[Message],
    choice: &ToolChoice,
    refused: &Refused,
) -> Fitted {
    let (style, rules) = (schemas.recipient.style, &schemas.recipient.rules);
    let mut items = history::items(messages, schemas, refused);
    let media = MediaFit {
        rules,
        scaler: &schemas.scaler,
        is_refused: &|data| refused.has(data),
    };
    let mut changes = media.run(places(&mut items));
    let content = messages.iter().flat_map(Message::content);
    let described = content
        .filter(|it| it.as_text().is_none())
        .filter_map(|it| Part::read(it).err());
    changes.extend(described.map(|it| format!("the model gets only a description: {it}")));

    let choice = match choice {
        ToolChoice::Required | ToolChoice::Tool(_) if !rules.forced_tool_choice => {
            changes.push("the model cannot be made to call a tool, and is left to choose".into());
            ToolChoice::Auto
        }
        ToolChoice::Tool(name) => ToolChoice::Tool(schemas.sent_name(name).into_owned()),
        other => other.clone(),
    };
    let is_deferring = rules.defers_tools
        && !refused.deferral
        && !schemas.loaders.is_empty()
        && matches!(style, Style::Anthropic | Style::OpenAiResponses);
    let tools = match is_deferring {
        true => defer(schemas, messages, &choice, &mut items),
        false => list(schemas.tools()).iter().collect(),
    };
    let history = History {
        rules,
        system: if system.trim().is_empty() { "" } else { system },
        items,
        tools,
        is_deferring,
    };
    let mut encoded = match style {
        Style::OpenAi => openai::encode(history),
        Style::OpenAiResponses => openai_responses::encode(history),
        Style::Anthropic => anthropic::encode(history),
        Style::Gemini => gemini::encode(history),
    };
    encoded.changes.append(&mut changes);
    Fitted {
        encoded,
        choice,
        max_tokens_field: match rules.max_tokens_field {
            field if !refused.token_field => field,
            TokenField::MaxTokens => TokenField::MaxCompletionTokens,
            TokenField::MaxCompletionTokens => TokenField::MaxTokens,
        },
        stream_options: rules.stream_options && !refused.stream_options,
        answer_schema: None,
    }
}

fn places<'p, 'a>(items: &'p mut [Item<'a>]) -> Vec<Place<'p, 'a>> {
    let mut places = Vec::new();
    for item in items {
        match item {
            Item::Prompt(parts) => places.push(Place { tool: None, parts }),
            Item::Results(outputs) => places.extend(outputs.iter_mut().map(Place::of)),
            Item::Reply(_) => {}
        }
    }
    places
}

/// Moves each tool that a call has loaded to the first result that names it, and returns the others.
fn defer<'a>(
    schemas: &'a ToolSchemas,
    messages: &[Message],
    choice: &ToolChoice,
    items: &mut [Item<'a>],
) -> Vec<&'a Value> {
    let name = |tool: &'a Value| tool["name"].as_str().unwrap_or_default();
    let all = list(schemas.tools());
    let mut left: HashMap<&str, &Value> = all.iter().map(|it| (name(it), it)).collect();
    // A loader stays, since not all tools may be deferred. So does a tool that the model must call,
    // since some models cannot be made to call one that is.
    let stays = |name: &str| {
        schemas.loaders.contains(name) || matches!(choice, ToolChoice::Tool(it) if it == name)
    };
    let results = messages.iter().flat_map(Message::results);
    let outputs = items.iter_mut().flat_map(|item| match item {
        Item::Results(outputs) => outputs.as_mut_slice(),
        _ => &mut [],
    });
    for ((_, result), output) in results.zip(outputs) {
        if schemas.loaders.contains(output.call.name()) && !result.is_error() {
            let names = result.loaded_tools().map(|name| schemas.sent_name(name));
            let names = names.filter(|name| !stays(name));
            output.loaded = names.filter_map(|name| left.remove(&*name)).collect();
        }
    }
    all.iter()
        .filter(|it| left.contains_key(name(it)))
        .collect()
}

/// Refuses a new prompt with a document that cannot be sent. The user can still change the prompt,
/// and an answer that ignored the document would be of no use.
pub(crate) fn check_prompt(prompt: &[Content], rules: &Rules) -> Result<(), Error> {
    prompt.iter().try_for_each(|content| {
        let Part::Document(mut document) = Part::of(content) else {
            return Ok(());
        };
        check_document(&mut document, rules).map_err(|why| {
            let name = document.file_name();
            let message = format!("the document `{name}` cannot be sent: {why}. Give its text");
            Error::new(ErrorKind::InvalidStep, message)
        })
    })
}

impl Refused {
    pub(super) fn has(&self, item: &(impl Serialize + ?Sized)) -> bool {
        !self.items.is_empty() && self.items.contains(&Digest::of(item).number())
    }
}
