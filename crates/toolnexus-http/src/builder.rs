use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Method;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use serde_json::{Value, json};
use toolnexus_core::{Credentials, Error, Hints, ToolSpec};
use toolnexus_io::caller_headers::CallerHeaders;
use toolnexus_io::expander::Expander;
use toolnexus_io::fields::Problem;
use toolnexus_io::http::{self, Http, HttpOptions};
use toolnexus_io::variables::Variables;

use crate::request::{
    Encoding, Field, ParameterLocation, Payload, RequestTemplate, Shape, Style, Unknown,
    UrlTemplate,
};
use crate::tool::{self, DEFAULT_MAX_RESPONSE, DEFAULT_TIMEOUT, Service};
use crate::{HttpTool, Output};

/// How an [`HttpTool`] sends the arguments that go into neither the URL nor the query.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Body {
    /// They are sent as a JSON object.
    Json,
    /// They are sent as a URL-encoded form.
    Form,
    /// The tool takes a string argument called `body`, and sends it unchanged with this media type.
    /// Any other arguments go into the query.
    Raw(String),
}

/// Builds an [`HttpTool`]. Create one with [`HttpTool::builder`].
///
/// Each `{placeholder}` in the URL is a required argument. The URL and the headers may hold
/// variables, such as `${TOKEN}`, which [`build`](Self::build) expands. Pass text that must stay as
/// it is through [`literal`](toolnexus_core::literal).
///
/// ```
/// use toolnexus_core::Tool;
/// use toolnexus_http::HttpTool;
///
/// let weather = HttpTool::builder("weather", "Gives a city's weather.")
///     .get("https://api.example.com/weather/{city}")
///     .query(["units"])
///     .build()?;
/// assert_eq!(weather.spec().input_schema()["required"][0], "city");
/// # Ok::<(), toolnexus_core::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct HttpToolBuilder {
    spec: ToolSpec,
    method: String,
    url: String,
    query: Vec<String>,
    headers: Vec<(String, String)>,
    http: HttpOptions,
    schema: Value,
    body: Option<Body>,
    hints: Option<Hints>,
    output: Output,
    max_response: usize,
}

impl HttpToolBuilder {
    pub(crate) fn new(spec: ToolSpec) -> Self {
        Self {
            spec: spec.with_timeout(DEFAULT_TIMEOUT),
            method: Method::GET.to_string(),
            url: String::new(),
            query: Vec::new(),
            headers: Vec::new(),
            http: HttpOptions::default(),
            schema: json!({}),
            body: None,
            hints: None,
            output: Output::default(),
            max_response: DEFAULT_MAX_RESPONSE,
        }
    }

    /// Sets the method and the URL. The default method is `GET`, and there is no default URL.
    ///
    /// Variables in the URL are expanded. Pass text that you did not write yourself, such as a
    /// user's token, through [`literal`](toolnexus_core::literal).
    pub fn request(mut self, method: impl AsRef<str>, url: impl Into<String>) -> Self {
        (self.method, self.url) = (method.as_ref().to_ascii_uppercase(), url.into());
        self
    }

    /// Sets the URL, and the method to `GET`. See [`request`](Self::request).
    pub fn get(self, url: impl Into<String>) -> Self {
        self.request(Method::GET, url)
    }

    /// Sets the URL, and the method to `POST`. See [`request`](Self::request).
    pub fn post(self, url: impl Into<String>) -> Self {
        self.request(Method::POST, url)
    }

    /// Adds optional arguments that go into the query. An array is sent as one pair for each item,
    /// as in `tag=a&tag=b`.
    pub fn query(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.query.extend(names.into_iter().map(Into::into));
        self
    }

    /// Adds a header. The model never sees it.
    ///
    /// Variables in the value are expanded. Pass text that you did not write yourself, such as a
    /// user's token, through [`literal`](toolnexus_core::literal).
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Asks `credentials` for the headers of each request. They go only to the origin of the URL.
    /// By default there are none.
    pub fn credentials(mut self, credentials: impl Credentials + 'static) -> Self {
        self.http.credentials = Some(Arc::new(credentials));
        self
    }

    /// Sends with a client of your own, such as one with a private CA or a client certificate.
    ///
    /// Build it with `redirect(Policy::none())`, and we follow redirects as usual. A client that
    /// follows them itself is refused if that could take a header or a key to another origin.
    pub fn http_client(mut self, client: reqwest::Client) -> Self {
        self.http.client = Some(client);
        self
    }

    /// Sets the JSON Schema of the arguments. By default it has only those of the URL and the
    /// query, which are also added to your schema if it lacks them.
    ///
    /// All other arguments go into the [`body`](Self::body), or into the query if there is no body.
    pub fn input_schema(mut self, schema: Value) -> Self {
        self.schema = schema;
        self
    }

    /// Sets how the body is encoded. By default `POST`, `PUT` and `PATCH` send JSON, and other
    /// methods send no body.
    pub fn body(mut self, body: Body) -> Self {
        self.body = Some(body);
        self
    }

    /// Sets how a successful response becomes a result. The default is [`Output::Text`].
    pub fn output(mut self, output: Output) -> Self {
        self.output = output;
        self
    }

    /// Sets the tool's hints. By default they follow from the method: `GET` is read-only, for
    /// example, and `PUT` is idempotent.
    pub fn hints(mut self, hints: Hints) -> Self {
        self.hints = Some(hints);
        self
    }

    /// Sets how long a call may take. The default is 30 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.spec = self.spec.with_timeout(timeout);
        self
    }

    /// Sets the size in bytes past which a response is cut. The default is 8 MiB.
    pub fn max_response_size(mut self, bytes: usize) -> Self {
        self.max_response = bytes;
        self
    }

    /// Expands the variables, and builds the tool. It sends no request.
    ///
    /// # Errors
    ///
    /// For a method, URL or header that is not valid, a variable that is not set, or a placeholder
    /// in the host.
    pub fn build(self) -> Result<HttpTool, Error> {
        let name = self.spec.name().to_owned();
        self.assemble()
            .map_err(|problem| Error::invalid_config(format!("the HTTP tool `{name}`: {problem}")))
    }

    fn assemble(self) -> Result<HttpTool, Problem> {
        let mut expander = Expander::new(&Variables::default());
        let method: Method = self
            .method
            .parse()
            .map_err(|_| format!("`{}` is not a method", self.method))?;
        let url = UrlTemplate::parse(self.url.trim(), |text| expander.text("url", text))?;
        let fixed = http::parse_url(&url.without_placeholders())
            .ok_or("it needs a URL that starts with http:// or https://")?;
        fixed
            .query_pairs()
            .for_each(|(name, value)| expander.secrets.note(&name, &value));
        let (headers, of_caller) = CallerHeaders::split(&self.headers, &mut expander)?;
        let credentials = http::Credentials::new(&fixed, headers);

        let usual =
            matches!(method, Method::POST | Method::PUT | Method::PATCH).then_some(Body::Json);
        let body = self.body.clone().or(usual);
        let (schema, parameters) = self.arguments(&url, body.as_ref())?;
        if let Some((_, field)) = parameters.iter().find(|(place, field)| {
            *place == ParameterLocation::Query
                && fixed.query_pairs().any(|(name, _)| name == field.name)
        }) {
            return Err(format!(
                "`{}` is both an argument and fixed in the URL",
                field.name
            ));
        }
        let accept = (self.output == Output::Json)
            .then_some((ACCEPT, HeaderValue::from_static("application/json")));
        Ok(HttpTool {
            spec: self
                .spec
                .with_input_schema(schema)
                .with_hints(self.hints.unwrap_or_else(|| tool::hints(&method))),
            template: Arc::new(RequestTemplate {
                method,
                url,
                headers: HeaderMap::from_iter(accept),
                parameters,
                query: None,
                body: body.map(Body::payload),
                unknown: Unknown::Refused,
            }),
            service: Arc::new(Service {
                http: Http::new(&of_caller.apply_to(&self.http)?),
                credentials,
                secrets: expander.secrets,
                output: self.output,
                max_response: self.max_response,
            }),
        })
    }

    /// The whole schema, and the arguments that do not go into the body.
    fn arguments(
        &self,
        url: &UrlTemplate,
        body: Option<&Body>,
    ) -> Result<(Value, Vec<(ParameterLocation, Field)>), Problem> {
        let mut schema = self
            .schema
            .as_object()
            .ok_or("the input schema must be an object")?
            .clone();
        let mut properties = schema
            .get("properties")
            .and_then(Value::as_object)
            .cloned()
            .unwrap_or_default();
        let mut required = schema
            .get("required")
            .and_then(Value::as_array)
            .cloned()
            .unwrap_or_default();
        let is_raw = matches!(body, Some(Body::Raw(_)));
        let is_spare = |name: &&String| body.is_none() || is_raw && *name != "body";
        let spare: Vec<String> = properties.keys().filter(is_spare).cloned().collect();

        let mut parameters: Vec<(ParameterLocation, Field)> = Vec::new();
        let in_path = url
            .placeholders()
            .map(|name| (ParameterLocation::Path, Field::new(name, Style::Simple)));
        let in_query = self
            .query
            .iter()
            .chain(&spare)
            .map(|name| (ParameterLocation::Query, Field::new(name, Style::Items)));
        for (place, field) in in_path.chain(in_query) {
            if parameters.iter().all(|(_, known)| known.name != field.name) {
                let scalar = json!({"type": ["string", "number", "boolean"]});
                let usual = if place == ParameterLocation::Path {
                    scalar
                } else {
                    json!({"anyOf": [scalar, {"type": "array", "items": scalar}]})
                };
                properties.entry(&field.name).or_insert(usual);
                parameters.push((place, field));
            }
        }
        if is_raw {
            properties
                .entry("body")
                .or_insert(json!({"type": "string"}));
        }
        for name in url
            .placeholders()
            .chain(is_raw.then_some("body"))
            .map(Value::from)
        {
            required.extend((!required.contains(&name)).then_some(name));
        }
        schema.extend([
            ("properties".to_owned(), properties.into()),
            ("required".to_owned(), required.into()),
        ]);
        Ok((schema.into(), parameters))
    }
}

impl Body {
    fn payload(self) -> Payload {
        let (media_type, encoding, shape) = match self {
            Self::Json => (
                mime::APPLICATION_JSON.to_string(),
                Encoding::Json,
                Shape::Rest,
            ),
            Self::Form => (
                mime::APPLICATION_WWW_FORM_URLENCODED.to_string(),
                Encoding::Form,
                Shape::Rest,
            ),
            Self::Raw(media_type) => (media_type, Encoding::Raw, Shape::Whole("body".to_owned())),
        };
        Payload {
            media_type,
            encoding,
            shape,
            fields: Vec::new(),
            patch: None,
            is_required: true,
        }
    }
}

/// The URL and the headers may hold secrets, so only the name is shown.
impl fmt::Debug for HttpToolBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("HttpToolBuilder")
            .field(&self.spec.name())
            .finish()
    }
}
