//! What a server and its model accept, as data.

mod model;
mod rules;
mod server;

use std::str::FromStr;

use serde_json::{Map, Value, json};
use toolnexus_core::Error;

pub(crate) use self::model::Model;
#[cfg(feature = "client")]
pub(crate) use self::rules::{AnswerSchema, CallIds, RequiredField, TokenField};
pub(crate) use self::rules::{Documents, Rules};
pub(crate) use self::server::Server;
use crate::Style;

/// Says which server a model is on, and changes the rules that requests to it must follow.
///
/// Servers that share a [`Style`] still differ in their limits, in the fields that they take and
/// in the form of their ids. The default profile tells the server from the base URL, or else from
/// the model's name. Set one if a server is behind a proxy, or has rules of its own.
///
/// A profile is parsed from the name of a server, or from a JSON object with rules and an optional
/// `server`. The servers are `anthropic`, `azure`, `deepseek`, `gemini`, `groq`, `mistral`, `ollama`,
/// `openai`, `openrouter`, `vllm` and `other`. The manual's page on providers lists the rules.
///
/// # Examples
///
/// ```
/// use toolnexus_llm::Profile;
///
/// let mistral: Profile = "mistral".parse()?;
/// let text_only: Profile = r#"{"server": "vllm", "max_images": 0}"#.parse()?;
///
/// assert!(r#"{"max_imgs": 0}"#.parse::<Profile>().is_err());
/// # Ok::<(), toolnexus_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    server: Option<Server>,
    overrides: Map<String, Value>,
}

/// The model that a request goes to.
#[derive(Clone, Debug)]
#[cfg_attr(
    not(feature = "client"),
    expect(dead_code, reason = "only replies need it all")
)]
pub(crate) struct Recipient {
    pub(crate) style: Style,
    pub(crate) server: Server,
    pub(crate) rules: Rules,
    /// The model's name and, if it is known, the server's address.
    pub(crate) address: String,
}

impl Profile {
    /// The profile of the company that defined `style`.
    pub(crate) fn first_party(style: Style) -> Self {
        Self::default().or_server(Some(match style {
            Style::OpenAi | Style::OpenAiResponses => Server::OpenAi,
            Style::Anthropic => Server::Anthropic,
            Style::Gemini => Server::Gemini,
        }))
    }

    /// Sets the server, unless the profile names one.
    pub(crate) fn or_server(mut self, server: Option<Server>) -> Self {
        self.server = self.server.or(server);
        self
    }

    pub(crate) fn recipient(&self, style: Style, model: &str) -> Result<Recipient, Error> {
        let (address, model) = (model.to_owned(), Model::new(model));
        let server = self.server.unwrap_or_else(|| model.likely_server(style));
        let rules = self.apply(server.rules(style, &model))?;
        Ok(Recipient {
            style,
            server,
            rules,
            address,
        })
    }

    fn apply(&self, rules: Rules) -> Result<Rules, Error> {
        self.overrides
            .iter()
            .try_fold(rules, |rules, (key, value)| {
                let mut fields = json!(rules);
                fields[key] = value.clone();
                serde_json::from_value(fields)
                    .map_err(|why| invalid(format_args!("`{key}`: {why}")))
            })
    }
}

impl FromStr for Profile {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut overrides = match text.trim() {
            object if object.starts_with('{') => serde_json::from_str(object).map_err(invalid)?,
            name => Map::from_iter([("server".to_owned(), name.into())]),
        };
        let server = overrides.shift_remove("server").map(|name| match name {
            Value::String(name) => serde_json::from_value(name.to_lowercase().into()),
            other => serde_json::from_value(other),
        });
        let profile = Self {
            server: server.transpose().map_err(invalid)?,
            overrides,
        };
        profile.apply(Rules::of(Style::OpenAi))?;
        Ok(profile)
    }
}

fn invalid(why: impl std::fmt::Display) -> Error {
    Error::invalid_config(format!("the profile is not valid: {why}"))
}
