//! Sign-ins, with the faults that a real authorization server cannot be made to show. The interop
//! tests have the real ones.

mod browser;
#[cfg(feature = "server")]
mod callers;
mod issuers;
mod refresh;
mod servers;
mod service;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;
use toolnexus_core::{Answer, Context, Error, Request, ToolSourceExt, literal};
use toolnexus_mcp::{FileTokenStore, McpOptions, McpSource};

use self::servers::{CLIENT, Issuer, Protected, SECRET};
use crate::source_with;

/// An MCP server, its authorization server, and a folder for the tokens.
struct Setup {
    issuer: Issuer,
    server: Protected,
    folder: TempDir,
}

impl Setup {
    fn new() -> Self {
        let issuer = Issuer::start();
        Self {
            server: Protected::start(&issuer),
            issuer,
            folder: tempfile::tempdir().unwrap(),
        }
    }

    fn options(&self) -> McpOptions {
        McpOptions::new().token_store(FileTokenStore::new(self.folder.path()))
    }

    /// A new source with these `oauth` settings, as the next run of a program would have it.
    async fn source(&self, oauth: Value) -> McpSource {
        let entry = json!({"url": self.server.url(), "oauth": oauth});
        source_with(entry, self.options()).await
    }

    async fn signed_in(&self, oauth: Value) -> McpSource {
        let source = self.source(oauth).await;
        login(&source).await.unwrap();
        source
    }

    fn token_file(&self) -> PathBuf {
        let files = fs::read_dir(&self.folder).unwrap();
        let mut files = files.map(|entry| entry.unwrap().path());
        let has_token = |file: &PathBuf| fs::read_to_string(file).unwrap().contains("access_token");
        files.find(has_token).unwrap()
    }

    fn stored(&self) -> Value {
        serde_json::from_slice(&fs::read(self.token_file()).unwrap()).unwrap()
    }
}

/// The settings of the client that every [`Issuer`] knows, and these.
fn client(mut settings: Value) -> Value {
    settings["clientId"] = json!(CLIENT);
    settings["clientSecret"] = json!(literal(SECRET));
    settings
}

async fn login(source: &McpSource) -> Result<(), Error> {
    let browse = async |request: Request| {
        let browser = reqwest::Client::builder().no_proxy().user_agent("browser");
        let page = browser.build().unwrap().get(request.url().unwrap()).send();
        match page.await.unwrap().status().is_success() {
            true => Answer::accept(request.id()),
            false => Answer::decline(request.id()),
        }
    };
    source.login(&Context::new().with_wait_for(browse)).await
}

/// The access token with which a call reaches the server.
async fn token_used(source: &McpSource) -> Result<String, Error> {
    Ok(source.execute("s_token", json!({})).await?.output())
}
