//! The headers of a config that use `${caller:NAME}`, as credentials that differ for each caller.

use std::sync::Arc;

use reqwest::header::{HeaderMap, HeaderName};
use toolnexus_core::{Context, Credentials, HttpRequest, async_trait};

use crate::expander::Expander;
use crate::fields::Problem;
use crate::http::{self, HttpOptions};
use crate::template::{self, Place, Template};

/// Headers that are filled in for each request, from the variables of its caller.
#[derive(Clone, Default)]
#[expect(missing_debug_implementations, reason = "it may hold secrets")]
pub struct CallerHeaders(Vec<(HeaderName, CallerHeader)>);

/// How the value of one such header is made.
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "it may hold secrets")]
pub enum CallerHeader {
    /// The text is the whole value.
    Text(Template),
    /// The text is a bearer token.
    Bearer(Template),
    /// The texts are a user and a password.
    Basic(Template, Template),
}

impl CallerHeaders {
    /// Expands headers, and returns those that are the same for everybody beside the others.
    pub fn split(
        pairs: &[(String, String)],
        expander: &mut Expander,
    ) -> Result<(HeaderMap, Self), Problem> {
        let (mut shared, mut own) = (Vec::new(), Self::default());
        for (name, value) in pairs {
            if template::is_in(value) {
                let value = expander.template(&format!("headers.{name}"), value)?;
                own.set(name, CallerHeader::Text(value))?;
            } else {
                own.0
                    .retain(|(it, _)| !name.eq_ignore_ascii_case(it.as_str()));
                shared.push((name.clone(), value.clone()));
            }
        }
        Ok((expander.headers(&shared)?, own))
    }

    /// Adds a header, in place of any earlier one of that name.
    pub fn set(&mut self, name: &str, value: CallerHeader) -> Result<(), Problem> {
        let (name, _) = http::header(name, "")?;
        self.0.retain(|(it, _)| *it != name);
        self.0.push((name, value));
        Ok(())
    }

    /// Returns the names of the headers.
    pub fn names(&self) -> impl Iterator<Item = &HeaderName> {
        self.0.iter().map(|(name, _)| name)
    }

    /// Returns `options` with these headers as their credentials, if there are any.
    pub fn apply_to(&self, options: &HttpOptions) -> Result<HttpOptions, Problem> {
        let mut options = options.clone();
        if !self.0.is_empty()
            && options
                .credentials
                .replace(Arc::new(self.clone()))
                .is_some()
        {
            return Err("it has `${caller:…}`, and also `Credentials`; keep one of them".into());
        }
        Ok(options)
    }
}

impl CallerHeader {
    fn value(&self, caller: &Context) -> Result<String, Problem> {
        // The sender hides each header that credentials give.
        let fill = |text: &Template| text.fill(caller, Place::Text, None);
        Ok(match self {
            Self::Text(text) => fill(text)?,
            Self::Bearer(token) => format!("Bearer {}", fill(token)?.trim_start_matches("Bearer ")),
            Self::Basic(user, password) => match fill(user)? {
                name if name.contains(':') && user.fixed().is_none() => {
                    return Err("this caller's user name has a `:`, which would end it".into());
                }
                name => http::basic(&name, &fill(password)?),
            },
        })
    }
}

#[async_trait]
impl Credentials for CallerHeaders {
    fn is_per_caller(&self) -> bool {
        true
    }

    async fn headers(&self, request: &HttpRequest<'_>) -> anyhow::Result<Vec<(String, String)>> {
        let header = |(name, value): &(HeaderName, CallerHeader)| {
            let value = value.value(request.context());
            Ok((name.to_string(), value.map_err(anyhow::Error::msg)?))
        };
        self.0.iter().map(header).collect()
    }
}
