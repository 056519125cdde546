//! Everything that is needed to connect to a server: its entry with the variables expanded and the
//! program located.

mod environment;
mod local;
mod oauth;
mod remote;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rmcp::model::ProtocolVersion;
use serde_json::{Value, json};
use toolnexus_core::Notice;
use toolnexus_io::expander::Expander;
use toolnexus_io::http::HttpOptions;
use toolnexus_io::secrets::Secrets;
use url::Url;

use self::local::real_path;
pub(super) use self::local::{Program, started_this_process};
pub(super) use self::oauth::{ClientAuth, OAuthClient, OAuthSettings};
pub(super) use self::remote::Address;
use super::digest::digest;
use super::options::McpOptions;
use super::owner::Owner;
use super::token_refreshes::TokenRefreshes;
use crate::config::{Endpoint, Entry, Presentation, Problem, ServerConfig};

pub(super) struct Launch {
    pub(super) server: String,
    pub(super) target: Target,
    pub(super) secrets: Secrets,
    /// What did not stop the entry from expanding, and may still be a mistake.
    pub(super) warnings: Vec<Notice>,
    pub(super) protocol: Option<ProtocolVersion>,
    pub(super) roots: Vec<Url>,
    pub(super) start_timeout: Duration,
    pub(super) call_timeout: Duration,
    pub(super) presentation: Presentation,
    pub(super) config: Arc<ServerConfig>,
    pub(super) options: Arc<McpOptions>,
    pub(super) http: HttpOptions,
    pub(super) owner: Option<Owner>,
    /// How often its supervisor had restarted when it was made.
    pub(super) generation: u64,
    pub(super) refreshes: Arc<TokenRefreshes>,
    /// The file of the config and the entry as it is written there, if it comes from a file.
    pub(super) entry: Option<Value>,
}

pub(super) enum Target {
    Local(Program),
    Remote(Arc<Address>),
}

impl Launch {
    /// Prepares a launch, and may block on reading files. It runs before each connection, so that a
    /// changed secret is picked up.
    pub(super) fn new(
        config: &Arc<ServerConfig>,
        entry: &Entry,
        options: &Arc<McpOptions>,
        owner: Option<Owner>,
    ) -> Result<Self, Problem> {
        let mut expander = match &owner {
            Some(owner) => Expander::for_caller(&config.variables, owner.context()),
            None => Expander::new(&config.variables),
        };
        expander.define(&options.variables);
        let launch = Self::expand(&mut expander, config, entry, options);
        let launch = launch.map_err(|problem| expander.secrets.hide(problem))?;
        Ok(Self { owner, ..launch })
    }

    fn expand(
        expander: &mut Expander,
        config: &Arc<ServerConfig>,
        entry: &Entry,
        options: &Arc<McpOptions>,
    ) -> Result<Self, Problem> {
        let env = environment::read(entry, expander)?;
        let http = options.http(&config.name);
        let has_credentials = http.credentials.is_some();
        let service = options.client_credentials.get(&config.name);
        let target = match &entry.endpoint {
            Endpoint::Local(_) if service.is_some() => {
                return Err(
                    "it has `ClientCredentials`, which only a server with a `url` can use".into(),
                );
            }
            Endpoint::Local(_) if has_credentials => {
                return Err(
                    "it has `Credentials`, which only a server with a `url` can use".into(),
                );
            }
            Endpoint::Local(local) => {
                Target::Local(Program::new(local, env, options, expander)?.started_by(config)?)
            }
            Endpoint::Remote(remote) => {
                let address = Address::new(remote, service, has_credentials, expander)?;
                Target::Remote(Arc::new(address.for_callers(&entry.per_caller)?))
            }
        };
        let roots = match &entry.roots {
            Some(roots) => roots
                .iter()
                .map(|root| file_url(&expander.path("roots", root)?))
                .collect(),
            None => options
                .roots
                .iter()
                .map(|root| file_url(root))
                .collect::<Result<_, _>>(),
        };
        let mut presentation = entry.presentation.clone();
        let overridden = presentation
            .overrides
            .values_mut()
            .map(|changes| &mut changes.pins);
        for pin in overridden
            .chain([&mut presentation.pins])
            .flat_map(|pins| pins.values_mut())
        {
            expander.value("pin", pin)?;
        }
        Ok(Self {
            server: config.name.clone(),
            target,
            secrets: expander.secrets.clone(),
            warnings: expander.warnings.clone(),
            protocol: entry.protocol.clone(),
            roots: roots?,
            start_timeout: entry.start_timeout,
            call_timeout: entry.call_timeout,
            presentation,
            config: Arc::clone(config),
            options: Arc::clone(options),
            http,
            owner: None,
            generation: 0,
            refreshes: Arc::default(),
            entry: config
                .file
                .as_ref()
                .map(|file| json!([real_path(file), config.written])),
        })
    }

    /// Whether the program signs in to this server as a service, with client credentials.
    pub(super) fn is_service(&self) -> bool {
        matches!(&self.target, Target::Remote(address) if address.service().is_some())
    }

    /// Whether a person or a service can sign in to this server.
    pub(super) fn has_oauth(&self) -> bool {
        matches!(&self.target, Target::Remote(address) if address.oauth.is_some())
    }

    /// Returns facts that help a person to diagnose the connection, with secrets hidden.
    pub(super) fn details(&self) -> Vec<(&'static str, String)> {
        let details = match &self.target {
            Target::Local(program) => program.details(&self.secrets),
            Target::Remote(address) => address.details(),
        };
        let given = details.into_iter().filter(|(_, value)| !value.is_empty());
        given
            .map(|(label, value)| (label, self.secrets.hide(value)))
            .collect()
    }

    pub(super) fn is_local(&self) -> bool {
        matches!(self.target, Target::Local(_))
    }

    /// A digest of everything that can change which tools the server lists, for a client that does
    /// or does not offer elicitation.
    pub(super) fn fingerprint(&self, elicitation: bool) -> String {
        let target = match &self.target {
            Target::Local(program) => program.identity(),
            Target::Remote(address) => address.identity(),
        };
        let roots: Vec<&str> = self.roots.iter().map(Url::as_str).collect();
        digest(&json!([target, self.protocol, roots, elicitation]))
    }

    /// A digest of the entry. Unlike the fingerprint, it stays the same when the program is
    /// upgraded, or when the config is used from another folder.
    pub(super) fn entry_digest(&self) -> String {
        let target = match &self.target {
            Target::Local(program) => program.arguments_and_variables(),
            Target::Remote(address) => address.identity(),
        };
        match &self.entry {
            Some(entry) => digest(&json!([entry, target])),
            None => self.fingerprint(false),
        }
    }
}

fn file_url(folder: &Path) -> Result<Url, Problem> {
    let absolute = std::path::absolute(toolnexus_io::home::expand(folder)).ok();
    let url = absolute.and_then(|folder| Url::from_file_path(folder).ok());
    url.ok_or_else(|| format!("the root `{}` is not a path", folder.display()))
}
