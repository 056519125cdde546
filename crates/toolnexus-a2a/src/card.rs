//! Fetches and reads an agent's card, which describes its skills and where to call it.

use reqwest::{Method, Request, StatusCode};
use serde::Deserialize;
use toolnexus_io::fields::Problem;
use toolnexus_io::http::{self, Http, Limits};
use toolnexus_io::text;
use url::{Host, Url};

use crate::config::Access;
use crate::protocol::{self, Version};

const MAX_SIZE: usize = 4 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Card {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) description: String,
    #[serde(default)]
    pub(crate) skills: Vec<Skill>,
    #[serde(default)]
    pub(crate) capabilities: Capabilities,
    #[serde(default)]
    supported_interfaces: Vec<Interface>,
    // A 0.3 card describes its first interface in these top-level fields.
    url: Option<String>,
    preferred_transport: Option<String>,
    protocol_version: Option<String>,
    #[serde(default)]
    additional_interfaces: Vec<Interface>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Skill {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) examples: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Capabilities {
    pub(crate) streaming: bool,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Interface {
    url: String,
    #[serde(alias = "transport")]
    protocol_binding: Option<String>,
    protocol_version: Option<String>,
    tenant: Option<String>,
}

/// The interface that calls go to.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) url: Url,
    pub(crate) version: Version,
    pub(crate) tenant: Option<String>,
}

/// The card, and the URL that it came from.
pub(crate) async fn fetch(http: &Http, access: &Access) -> Result<(Card, Url), Problem> {
    let mut misses = Vec::new();
    for url in candidate_urls(&access.url) {
        let shown = http::shown(&url);
        let failed = |error| format!("cannot fetch {shown}: {error}");
        let response = http
            .send(Request::new(Method::GET, url), &access.credentials)
            .await
            .map_err(failed)?;
        let (status, found_at) = (response.status(), response.url().clone());
        let miss = match status {
            _ if status.is_success() => match parse(
                &http::read(response, Limits::of_size(MAX_SIZE))
                    .await
                    .map_err(failed)?,
            ) {
                Ok(card) => return Ok((card, found_at)),
                Err(problem) => format!("is not a card: {problem}"),
            },
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                format!("gave HTTP {}, so check the `headers`", status.as_u16())
            }
            _ => format!("gave HTTP {}", status.as_u16()),
        };
        misses.push(format!("{shown} {miss}"));
    }
    Err(format!("it has no card: {}", misses.join("; ")))
}

fn candidate_urls(url: &Url) -> Vec<Url> {
    let base = url.path().trim_end_matches('/');
    if base.to_ascii_lowercase().ends_with(".json") {
        return vec![url.clone()];
    }
    let well_known = ["agent-card.json", "agent.json"].map(|file| {
        let mut place = url.clone();
        place.set_path(&format!("{base}/.well-known/{file}"));
        place
    });
    well_known
        .into_iter()
        .chain((!base.is_empty()).then(|| url.clone()))
        .collect()
}

fn parse(bytes: &[u8]) -> serde_json::Result<Card> {
    protocol::read(serde_json::from_str(&text::decode(bytes).text)?)
}

impl Card {
    /// Returns the first interface on the card that this crate supports.
    pub(crate) fn endpoint(&self, found_at: &Url) -> Result<Endpoint, Problem> {
        let first = self.url.clone().map(|url| Interface {
            url,
            protocol_binding: self.preferred_transport.clone(),
            protocol_version: None,
            tenant: None,
        });
        let old = first.iter().chain(&self.additional_interfaces);
        let old =
            old.map(|interface| (interface, self.protocol_version.as_deref().unwrap_or("0.3")));
        let new = self
            .supported_interfaces
            .iter()
            .map(|interface| (interface, "1.0"));

        let mut offers = Vec::new();
        for (interface, usual_version) in new.chain(old) {
            let binding = interface.protocol_binding.as_deref().unwrap_or("JSONRPC");
            let version = interface
                .protocol_version
                .as_deref()
                .unwrap_or(usual_version);
            match Version::parse(version)
                .filter(|_| binding.replace('-', "").eq_ignore_ascii_case("JSONRPC"))
            {
                Some(version) => {
                    return Ok(Endpoint {
                        url: locate(&interface.url, found_at)?,
                        version,
                        tenant: interface.tenant.clone().filter(|tenant| !tenant.is_empty()),
                    });
                }
                None => offers.push(format!("{binding} {version}")),
            }
        }
        Err(match offers.is_empty() {
            true => "its card names no URL to call".to_owned(),
            false => format!(
                "its card offers only {}, and toolnexus speaks the binding JSONRPC at 1.0 and 0.3",
                offers.join(", ")
            ),
        })
    }
}

fn locate(written: &str, card: &Url) -> Result<Url, Problem> {
    let url = card
        .join(written)
        .ok()
        .and_then(|url| http::parse_url(url.as_str()));
    let mut url = url.ok_or("the URL on its card is not one of HTTP")?;
    // Agents often advertise the address that they bind, `0.0.0.0`, so use the card's host instead.
    if matches!(url.host(), Some(Host::Ipv4(address)) if address.is_unspecified()) {
        url.set_host(card.host_str())
            .map_err(|error| error.to_string())?;
    }
    Ok(url)
}
