//! Where the document and its calls go, and which origins get the credentials.

use std::path::PathBuf;

use reqwest::header::{COOKIE, HeaderMap};
use reqwest::{Method, Request, StatusCode};
use toolnexus_core::Context;
use toolnexus_io::caller_headers::{CallerHeader, CallerHeaders};
use toolnexus_io::expander::Expander;
use toolnexus_io::fields::Problem;
use toolnexus_io::http::{self, Credentials, Http, HttpOptions, Limits};
use toolnexus_io::secrets::Secrets;
use toolnexus_io::template::{self, Template};
use url::{ParseError, Url};

use super::config::{Auth, OpenApiConfig};
use super::document::{Document, File, Node};
use crate::request::ParameterLocation;

/// A config with its variables expanded.
#[derive(Clone)]
pub(super) struct Access {
    pub(super) location: Location,
    base: Option<Url>,
    pub(super) credentials: Credentials,
    /// The user's own options, or those with `of_caller` as their credentials.
    pub(super) options: HttpOptions,
    own_options: HttpOptions,
    of_caller: CallerHeaders,
    /// The API keys, each with its scheme's name if one was given. They are kept here until the
    /// document says where to send them.
    keys: Vec<(Option<String>, Template)>,
    /// The parameters that the credentials fill in.
    supplied: Vec<(ParameterLocation, String)>,
    pub(super) secrets: Secrets,
}

#[derive(Clone)]
pub(super) enum Location {
    File(PathBuf),
    Url(Url),
}

impl Access {
    /// Expands the config's variables. It blocks on any file that they name.
    pub(super) fn new(config: &OpenApiConfig) -> Result<Self, Problem> {
        let mut expander = config.remote.expander()?;
        let location = match http::parse_url(&expander.text("spec", &config.remote.location)?) {
            Some(_) => Location::Url(expander.url("spec", &config.remote.location)?),
            None => Location::File(expander.path("spec", &config.remote.location)?),
        };
        let base = config
            .base_url
            .as_ref()
            .map(|base| expander.url("baseUrl", base))
            .transpose()?;
        let (mut headers, mut of_caller) =
            CallerHeaders::split(&config.remote.headers, &mut expander)?;
        let mut keys = Vec::new();
        for auth in &config.auth {
            if let Some(header) = caller_header(auth, &mut expander)? {
                of_caller.set("authorization", header)?;
                continue;
            }
            let mut secret = |text| {
                expander
                    .text("auth", text)
                    .inspect(|secret| expander.secrets.add("auth", secret))
            };
            let authorization = match auth {
                Auth::Bearer(token) => {
                    format!("Bearer {}", secret(token)?.trim_start_matches("Bearer "))
                }
                // With no password, the user is the key.
                Auth::Basic(user, password) if password.is_empty() => {
                    http::basic(&secret(user)?, "")
                }
                Auth::Basic(user, password) => {
                    let password = secret(password)?;
                    http::basic(&expander.text("auth", user)?, &password)
                }
                Auth::Key(scheme, key) => {
                    if !template::is_in(key) {
                        secret(key)?;
                    }
                    keys.push((scheme.clone(), expander.template("auth", key)?));
                    continue;
                }
            };
            expander.secrets.note("auth", &authorization);
            set(&mut headers, "authorization", &authorization)?;
        }
        let supplied = headers
            .keys()
            .chain(of_caller.names())
            .map(|name| (ParameterLocation::Header, name.to_string()))
            .collect();
        let credentials = match (&base, &location) {
            (Some(url), _) | (None, Location::Url(url)) => Credentials::new(url, headers),
            (None, Location::File(_)) => Credentials {
                headers,
                ..Credentials::default()
            },
        };
        Ok(Self {
            location,
            base,
            credentials,
            options: of_caller.apply_to(&config.remote.http)?,
            own_options: config.remote.http.clone(),
            of_caller,
            keys,
            supplied,
            secrets: expander.secrets,
        })
    }

    /// Returns the clients that [`fetch`](Self::fetch) needs: one without the user's credentials,
    /// and one with them.
    pub(super) fn clients(&self) -> [Http; 2] {
        let mut anonymous = self.options.clone();
        anonymous.credentials = None;
        [anonymous, self.options.for_everybody()].map(|options| Http::new(&options))
    }

    /// Fetches a file of the document. Its host is often not that of the API, so unless it is at
    /// the base URL's origin, it is first requested without credentials.
    pub(super) async fn fetch(
        &self,
        [anonymous, signed_in]: &[Http; 2],
        url: &Url,
        max_size: usize,
    ) -> Result<File, Problem> {
        let title = http::shown(url);
        let failed = |error| format!("cannot fetch {title}: {error}");
        let get = async |http: &Http, credentials| {
            let (cx, request) = (Context::new(), Request::new(Method::GET, url.clone()));
            let sent = http.send_for(&cx, request, credentials, &self.secrets);
            sent.await.map_err(failed)
        };
        let in_url = Credentials::new(url, HeaderMap::new());
        let may_sign_in = self.credentials.reach(url);
        let is_trusted = self.base.is_some() && may_sign_in;
        let mut response = match is_trusted {
            true => get(signed_in, &self.credentials).await?,
            false => get(anonymous, &in_url).await?,
        };
        if response.status() == StatusCode::UNAUTHORIZED && !is_trusted && may_sign_in {
            response = get(signed_in, &self.credentials).await?;
        }
        match response.status() {
            status if status.is_success() => {
                // After a redirect, references are relative to where it has led.
                let mut base = response.url().clone();
                if base.origin() == url.origin() {
                    // This keeps the user and the password, which the response's URL lacks.
                    let path = base.path().to_owned();
                    base.clone_from(url);
                    base.set_path(&path);
                }
                let bytes = http::read(response, Limits::of_size(max_size)).await;
                let bytes = bytes.map_err(failed)?;
                Ok(File {
                    url: base,
                    title,
                    bytes,
                })
            }
            StatusCode::UNAUTHORIZED if self.options.is_per_caller() => Err(format!(
                "{} gave HTTP 401, and no caller's credentials are sent for the document, which \
                 all callers share. Give it as a file, or add a `header` for it",
                http::shown(url)
            )),
            status => Err(format!(
                "{} gave HTTP {}",
                http::shown(url),
                status.as_u16()
            )),
        }
    }

    /// Puts each key where its scheme says.
    pub(super) fn place_keys(&mut self, document: &Document) -> Result<(), Problem> {
        let root = document.root();
        let schemes = match document.is_swagger() {
            true => &root["securityDefinitions"],
            false => &document.peek(&root["components"])["securitySchemes"],
        };
        let schemes = document.peek(schemes).fields();
        let schemes = schemes.map(|(name, scheme)| (name, document.peek(scheme)));
        let schemes = Vec::from_iter(schemes.filter(|(_, scheme)| scheme["type"].is("apiKey")));
        for (wanted, key) in std::mem::take(&mut self.keys) {
            let fitting: Vec<_> = schemes
                .iter()
                .filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == name))
                .collect();
            let [(_, scheme)] = fitting[..] else {
                let names: Vec<&str> = schemes.iter().map(|(name, _)| *name).collect();
                return Err(match names.is_empty() {
                    true => "the document has no `apiKey` scheme, so give the key in `headers`"
                        .to_owned(),
                    false => format!(
                        "name the scheme of each key in `keys`; the document has {}",
                        names.join(", ")
                    ),
                });
            };
            let name = scheme["name"].text().unwrap_or_default();
            let Some(key) = key.fixed().map(str::to_owned) else {
                if let Some(place @ ("query" | "cookie")) = scheme["in"].text() {
                    return Err(format!(
                        "its key goes into a {place}, and `${{caller:…}}` works only in a header"
                    ));
                }
                self.of_caller.set(name, CallerHeader::Text(key))?;
                self.options = self.of_caller.apply_to(&self.own_options)?;
                continue;
            };
            match scheme["in"].text() {
                Some("query") => {
                    self.secrets.add(
                        "auth",
                        &String::from_iter(url::form_urlencoded::byte_serialize(key.as_bytes())),
                    );
                    self.credentials.query.push((name.to_owned(), key));
                }
                Some("cookie") => {
                    let others = self
                        .credentials
                        .headers
                        .get(COOKIE)
                        .and_then(|others| others.to_str().ok());
                    let cookies = others.map_or(String::new(), |others| format!("{others}; "))
                        + name
                        + "="
                        + &key;
                    set(&mut self.credentials.headers, COOKIE.as_str(), &cookies)?;
                }
                _ => set(&mut self.credentials.headers, name, &key)?,
            }
        }
        // The model must not supply an API key, even if an operation also lists it as a parameter.
        let place = |scheme: &Node| {
            Some((
                ParameterLocation::parse(scheme["in"].text()?)?,
                scheme["name"].text()?.to_owned(),
            ))
        };
        self.supplied
            .extend(schemes.iter().filter_map(|(_, scheme)| place(scheme)));
        Ok(())
    }

    pub(super) fn supplies(&self, place: ParameterLocation, name: &str) -> bool {
        self.supplied
            .iter()
            .any(|supplied| supplied.0 == place && supplied.1.eq_ignore_ascii_case(name))
    }

    /// The names of the query parameters that the credentials fill in.
    pub(super) fn supplied_in_query(&self) -> Vec<String> {
        let in_query = self
            .supplied
            .iter()
            .filter(|it| it.0 == ParameterLocation::Query);
        in_query.map(|(_, name)| name.clone()).collect()
    }

    /// Returns the base URL of an operation, given the first of the servers that apply to it.
    pub(super) fn server(&self, server: Result<&Node, Problem>) -> Result<Option<Url>, Problem> {
        match server {
            Ok(server) => Ok(self.url_of(server)),
            Err(problem) => self.base.clone().map(Some).ok_or(problem),
        }
    }

    fn url_of(&self, server: &Node) -> Option<Url> {
        let mut written = server["url"]
            .text()
            .or(server.text())
            .unwrap_or("/")
            .to_owned();
        for (name, variable) in server["variables"].fields() {
            let value = variable["default"].text().unwrap_or_default();
            written = written.replace(&format!("{{{name}}}"), value);
        }
        let is_relative = Url::parse(&written) == Err(ParseError::RelativeUrlWithoutBase)
            && !written.starts_with("//")
            && !written.starts_with('{');
        let url = match (&self.base, &self.location) {
            // A base URL without a path replaces only the origin, and the document's relative
            // server path is kept.
            (Some(base), _) if is_relative && base.path() == "/" => base
                .join(&written)
                .ok()
                .filter(|url| url.origin() == base.origin())?,
            (Some(base), _) => base.clone(),
            // A variable with no default, or whose default is a note to fill it in.
            (None, _) if written.contains('{') => return None,
            (None, Location::Url(document)) => document.join(&written).ok()?,
            (None, Location::File(_)) if written.starts_with("//") => {
                format!("https:{written}").parse().ok()?
            }
            (None, Location::File(_)) => written.parse().ok()?,
        };
        http::parse_url(url.as_str())
    }

    /// Allows the credentials to go to a server that the document names. A local file is trusted
    /// for this, since the user chose it. A document from a URL is not, because it could name any
    /// host.
    pub(super) fn allow_credentials(&mut self, server: &Url) -> Result<(), Problem> {
        let has_any = !self.credentials.headers.is_empty()
            || !self.credentials.query.is_empty()
            || self.options.credentials.is_some();
        match &self.location {
            _ if self.credentials.reach(server) || !has_any => {}
            Location::File(_) => self.credentials.origins.push(server.origin()),
            Location::Url(_) => {
                let origin = server.origin().ascii_serialization();
                return Err(format!(
                    "the document names {origin}, which gets your credentials only if you set it as the base URL"
                ));
            }
        }
        Ok(())
    }
}

/// The `Authorization` header that `auth` stands for, if that differs for each caller.
fn caller_header(auth: &Auth, expander: &mut Expander) -> Result<Option<CallerHeader>, Problem> {
    let mut read = |text| expander.template("auth", text);
    Ok(match auth {
        Auth::Bearer(token) if template::is_in(token) => Some(CallerHeader::Bearer(read(token)?)),
        Auth::Basic(user, password) if template::is_in(user) || template::is_in(password) => {
            Some(CallerHeader::Basic(read(user)?, read(password)?))
        }
        _ => None,
    })
}

fn set(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), Problem> {
    let (name, value) = http::header(name, value)?;
    headers
        .try_insert(name, value)
        .map(drop)
        .map_err(|error| error.to_string())
}
