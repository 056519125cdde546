use std::fmt;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::json;
use toolnexus_core::{Credentials, Embedder, async_trait};
use toolnexus_io::http::{self, Http, HttpOptions, Limits};

const MAX_REPLY: usize = 64 << 20;

/// An [`Embedder`] that calls OpenAI's embeddings endpoint, or a compatible server.
///
/// # Examples
///
/// ```
/// use toolnexus_llm::OpenAiEmbedder;
///
/// let local = OpenAiEmbedder::new("http://localhost:11434/v1", "all-minilm");
/// ```
pub struct OpenAiEmbedder {
    url: String,
    model: String,
    key: Option<String>,
    http_options: HttpOptions,
    http: Http,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl OpenAiEmbedder {
    /// Creates an embedder that posts to `<base_url>/embeddings` and asks for `model`. A base URL
    /// that already ends in `/embeddings` is used as it is.
    ///
    /// The URL is not checked until the first request.
    pub fn new(base_url: &str, model: impl Into<String>) -> Self {
        Self {
            url: format!(
                "{}/embeddings",
                base_url
                    .trim_end_matches('/')
                    .trim_end_matches("/embeddings")
            ),
            model: model.into(),
            key: None,
            http_options: HttpOptions::default(),
            http: Http::default(),
        }
    }

    /// Sets the API key, which is sent as a bearer token.
    ///
    /// By default no key is sent, and no environment variable is read. An empty key also sends
    /// none.
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into()).filter(|key| !key.is_empty());
        self
    }

    /// Asks `credentials` for the headers of each request. All callers share the vectors, so the
    /// context that they see is empty. By default there are none.
    pub fn credentials(mut self, credentials: impl Credentials + 'static) -> Self {
        self.http_options.credentials = Some(Arc::new(credentials));
        self.http = Http::new(&self.http_options);
        self
    }

    /// Sends with a client of your own, such as one with a private CA or a client certificate.
    ///
    /// Build it with `redirect(Policy::none())`, and we follow redirects as usual. A client that
    /// follows them itself is refused if that could take a header to another origin.
    pub fn http_client(mut self, client: reqwest::Client) -> Self {
        self.http_options.client = Some(client);
        self.http = Http::new(&self.http_options);
        self
    }
}

#[async_trait]
impl Embedder for OpenAiEmbedder {
    async fn embed(&self, texts: &[String]) -> anyhow::Result<Vec<Vec<f32>>> {
        let url =
            http::parse_url(&self.url).context("its URL must start with http:// or https://")?;
        let key = self
            .key
            .iter()
            .map(|key| http::header("authorization", &format!("Bearer {key}")));
        let credentials = http::Credentials::new(
            &url,
            key.collect::<Result<_, _>>().map_err(anyhow::Error::msg)?,
        );
        let body = json!({"model": self.model, "input": texts, "encoding_format": "float"});
        let response = self
            .http
            .send(http::post_json(url, body.to_string()), &credentials)
            .await?;
        // Report only the status, because the body of an error response may quote the API key.
        ensure!(response.status().is_success(), "HTTP {}", response.status());

        let body = http::read(response, Limits::of_size(MAX_REPLY)).await?;
        let Reply { mut data } =
            serde_json::from_slice(&body).context("its reply has no embeddings")?;
        data.sort_by_key(|item| item.index);
        Ok(data.into_iter().map(|item| item.embedding).collect())
    }
}

impl fmt::Debug for OpenAiEmbedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenAiEmbedder")
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
