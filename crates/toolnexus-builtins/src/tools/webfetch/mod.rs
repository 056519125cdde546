mod address;
mod markdown;
mod plain;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use mime::Mime;
use reqwest::header::ACCEPT;
use reqwest::{Client, redirect};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::OnceCell;
use toolnexus_core::{Context, Error, FnTool, ToolResult};
use toolnexus_io::http::Content;
use url::Url;

const DESCRIPTION: &str = "Fetches a web page or another text over HTTP.";

const DEFAULT_TIMEOUT: u64 = 30;
const MAX_TIMEOUT: u64 = 120;
const MAX_BODY: usize = 5 << 20;
const MAX_REDIRECTS: usize = 10;

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// An `http` or `https` URL.
    url: String,
    /// How to give an HTML page. The default is `markdown`.
    format: Option<Format>,
    /// Seconds until it gives up. The default is 30, and the most is 120.
    #[schemars(range(min = 1))]
    timeout: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Markdown,
    Text,
    Html,
}

pub(super) fn tool(allow_private: bool) -> FnTool {
    let fetcher = Arc::new(Fetcher {
        allow_private,
        client: OnceCell::new(),
    });
    let run = move |args: Args, cx: Context| {
        let fetcher = Arc::clone(&fetcher);
        async move {
            let seconds = args.timeout.unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT);
            tokio::select! {
                page = fetcher.fetch(&args) => page.with_context(|| format!("cannot fetch {}", args.url)),
                () = tokio::time::sleep(Duration::from_secs(seconds)) => bail!("{} timed out after {seconds} s", args.url),
                () = cx.cancelled() => bail!(Error::cancelled()),
            }
        }
    };
    FnTool::new("webfetch", DESCRIPTION, run).with_hints(super::read_only_hints().open_world(true))
}

struct Fetcher {
    allow_private: bool,
    client: OnceCell<Client>,
}

impl Fetcher {
    async fn fetch(&self, args: &Args) -> Result<ToolResult> {
        let url = Url::parse(&args.url).context("it is not a full URL")?;
        ensure!(
            ["http", "https"].contains(&url.scheme()),
            "only `http` and `https` are fetched"
        );
        if !self.allow_private {
            address::check_literal(&url)?;
        }
        let format = args.format.unwrap_or_default();
        let accept = match format {
            Format::Html => "text/html, */*;q=0.5",
            _ => "text/markdown, text/html;q=0.9, */*;q=0.5",
        };
        let request = self.client().await?.get(url).header(ACCEPT, accept);
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        ensure!(response.status().is_success(), "HTTP {}", response.status());

        let url = response.url().clone();
        let content = Content::read(response, MAX_BODY).await?;
        let is_cut = content.is_cut;
        let page = tokio::task::spawn_blocking(move || render(&content, format, &url)).await??;
        let page = if is_cut {
            format!("{page}\n[Cut at {} MiB.]", MAX_BODY >> 20)
        } else {
            page
        };
        Ok(ToolResult::text(page).with_partial(is_cut))
    }

    /// Built on first use, and off the runtime, since it reads the system's certificates.
    async fn client(&self) -> Result<&Client> {
        let allow_private = self.allow_private;
        let build = || async move {
            Ok(tokio::task::spawn_blocking(move || client(allow_private)).await??)
        };
        self.client.get_or_try_init(build).await
    }
}

fn client(allow_private: bool) -> reqwest::Result<Client> {
    let each_hop = redirect::Policy::custom(move |hop| match address::check_literal(hop.url()) {
        _ if hop.previous().len() > MAX_REDIRECTS => {
            hop.error(format!("more than {MAX_REDIRECTS} redirects"))
        }
        Err(refusal) if !allow_private => hop.error(refusal),
        _ => hop.follow(),
    });
    let client = Client::builder().user_agent(concat!("toolnexus/", env!("CARGO_PKG_VERSION")));
    match allow_private {
        true => client.redirect(each_hop).build(),
        // Use no proxy. It would resolve the name itself, and we could not check the address.
        false => client
            .redirect(each_hop)
            .no_proxy()
            .dns_resolver(address::PublicOnly)
            .build(),
    }
}

fn render(content: &Content, format: Format, url: &Url) -> Result<String> {
    let mime = content.media_type.as_ref();
    let is_html = match mime {
        Some(mime) => ["html", "xhtml"].contains(&mime.subtype().as_str()),
        None => content.bytes.trim_ascii_start().starts_with(b"<"),
    };
    let (text, ..) = content.encoding().decode(&content.bytes);
    ensure!(
        !text.contains('\0'),
        "it is not text but {}",
        mime.map_or("binary data", Mime::essence_str)
    );
    match format {
        Format::Markdown if is_html => markdown::convert(&text, url),
        Format::Text if is_html => Ok(plain::read(&text)?.text),
        _ => Ok(text.into_owned()),
    }
}
