//! Each caller's own sign-in, against oidc-provider and FastMCP's authorization server.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Context as _;
use fixture_servers::Listening;
use serde_json::{Value, json};
use toolnexus::mcp::{FileTokenStore, McpServer, McpServerConfig, SignIns};
use toolnexus::{Context, Toolkit};

use crate::browser::{Browser, Caller, link_in};
use crate::python;

/// Nothing connects there. A browser that is sent to it opens a gateway on loopback in its place.
const PUBLIC_URL: &str = "https://gateway.example";
const TOKEN_PREFIX: &str = "gateway-token-of-";

/// oidc-provider, and an MCP server whose `whoami` names the account of its token.
fn provider() -> Listening {
    let mut node = Command::new(xtask::peer("conda/bin/node"));
    node.arg(xtask::peer("node/oidc-server.mjs"));
    Listening::start(node.stderr(Stdio::null()))
}

async fn ask(provider: &Listening, path: &str) -> Value {
    let response = reqwest::get(provider.url(path)).await.unwrap();
    response.json().await.unwrap()
}

fn entry(provider: &Listening) -> Value {
    json!({"url": provider.url("/mcp"), "oauth": {"perCaller": true}})
}

struct Gateway(McpServer);

impl Gateway {
    /// With a public URL it is one of several replicas, and keeps no sessions.
    async fn start(entry: &Value, tokens: &Path, public_url: Option<&str>) -> Self {
        let sign_ins = public_url.map_or_else(SignIns::new, |url| SignIns::at(url).unwrap());
        let (store, shared) = (FileTokenStore::new(tokens), sign_ins.clone());
        let toolkit = Toolkit::builder()
            .builtins(false)
            .mcp_config(json!({"s": entry}))
            .mcp_options(|options| options.token_store(store).sign_ins(shared));
        let config = McpServerConfig::http(([127, 0, 0, 1], 0))
            .stateless(public_url.is_some())
            .sign_ins(sign_ins)
            .identify(async |request| {
                let header = request.headers.get("authorization").context("no token")?;
                let (_, name) = header.to_str()?.split_once(TOKEN_PREFIX).context("bad")?;
                Ok(Context::new().with_caller(name))
            });
        let server = McpServer::start(toolkit.build().await.unwrap(), config);
        Self(server.await.unwrap())
    }

    fn url(&self) -> String {
        self.0.url().unwrap()
    }

    fn caller(&self, name: &str) -> Caller {
        Caller {
            url: self.url(),
            token: token(name),
        }
    }

    async fn sign_in(&self, name: &str, account: &str) {
        let caller = self.caller(name);
        let link = caller.link("s").await;
        let page = Browser::of(account).visit(&link, &self.url()).await;
        caller.enter("s", page.code()).await.unwrap();
    }

    async fn whoami(&self, name: &str) -> Result<String, String> {
        self.caller(name).call("s_whoami", json!({})).await
    }
}

fn token(name: &str) -> String {
    format!("{TOKEN_PREFIX}{name}")
}

#[tokio::test]
async fn two_callers_sign_in_to_their_own_accounts_with_one_registered_client() {
    let (provider, tokens) = (provider(), tempfile::tempdir().unwrap());
    let entry = entry(&provider);
    let gateway = Gateway::start(&entry, tokens.path(), Some(PUBLIC_URL)).await;
    let (ada, bob) = (gateway.caller("ada"), gateway.caller("bob"));
    assert_eq!(ada.tools().await, ["s_sign_in"]);

    let refusal = gateway.whoami("ada").await.unwrap_err();
    assert_eq!(link_in(&refusal), ada.link("s").await);
    let mut browser = Browser::of("ada-at-work");
    let callback = browser.authorize(link_in(&refusal)).await;
    assert!(callback.as_str().starts_with(PUBLIC_URL));
    let page = browser.come_back(&callback, &gateway.url()).await;
    assert_eq!(page.headers["cache-control"], "no-store");
    assert_eq!(ada.tools().await, ["s_sign_in"]);
    ada.enter("s", page.code()).await.unwrap();
    assert_eq!(ada.tools().await, ["s_whoami", "s_sign_out"]);
    assert_eq!(bob.tools().await, ["s_sign_in"]);
    let again = browser.come_back(&callback, &gateway.url()).await;
    assert_eq!(again.status, 400);

    // The gateway knows Bob's browser, so he needs no code.
    let mut browser = Browser::of("bob-at-work").known_by(&token("bob"));
    let page = browser.visit(&bob.link("s").await, &gateway.url()).await;
    assert!(page.text.contains("You are signed in"), "{}", page.text);
    assert_eq!(gateway.whoami("bob").await.unwrap(), "bob-at-work");
    assert_eq!(gateway.whoami("ada").await.unwrap(), "ada-at-work");

    ada.call("s_sign_out", json!({})).await.unwrap();
    assert_eq!(ada.tools().await, ["s_sign_in"]);
    gateway.sign_in("ada", "ada-at-home").await;
    assert_eq!(gateway.whoami("ada").await.unwrap(), "ada-at-home");
    assert_eq!(gateway.whoami("bob").await.unwrap(), "bob-at-work");

    assert_eq!(ask(&provider, "/registered").await, json!(["web"]));
    let seen = ask(&provider, "/headers").await.to_string();
    assert!(seen.contains("Bearer ") && !seen.contains(TOKEN_PREFIX));
}

#[tokio::test]
async fn a_link_that_is_passed_on_signs_nobody_in() {
    let (provider, tokens) = (provider(), tempfile::tempdir().unwrap());
    let entry = entry(&provider);
    let gateway = Gateway::start(&entry, tokens.path(), Some(PUBLIC_URL)).await;
    let (ada, bob) = (gateway.caller("ada"), gateway.caller("bob"));

    let link = ada.link("s").await;
    let page = Browser::of("bob").visit(&link, &gateway.url()).await;
    assert!(page.text.contains("<b>ada</b>") && page.text.contains("Never give this code"));
    let refusal = bob.enter("s", page.code()).await.unwrap_err();
    assert!(refusal.contains("somebody else's"), "{refusal}");
    assert!(ada.enter("s", "BBBB-BBBB").await.is_err());

    let (link, mut known) = (
        ada.link("s").await,
        Browser::of("bob").known_by(&token("bob")),
    );
    let callback = known.authorize(&link).await;
    assert_eq!(known.come_back(&callback, &gateway.url()).await.status, 403);
    // That has ended the sign-in for everybody.
    let of_ada = Browser::of("ada").known_by(&token("ada"));
    let page = of_ada.come_back(&callback, &gateway.url()).await;
    assert_eq!(page.status, 400);

    for name in ["ada", "bob"] {
        assert_eq!(gateway.caller(name).tools().await, ["s_sign_in"]);
        assert!(gateway.whoami(name).await.is_err());
    }
}

#[tokio::test]
async fn replicas_that_share_a_store_finish_each_others_sign_ins_and_take_turns_to_refresh() {
    let (provider, tokens) = (provider(), tempfile::tempdir().unwrap());
    let entry = entry(&provider);
    let start = || Gateway::start(&entry, tokens.path(), Some(PUBLIC_URL));
    let [a, b, c] = [start().await, start().await, start().await];
    for replica in [&a, &b, &c] {
        assert_eq!(replica.caller("ada").tools().await, ["s_sign_in"]);
    }
    let link = a.caller("ada").link("s").await;
    let page = Browser::of("ada").visit(&link, &b.url()).await;
    c.caller("ada").enter("s", page.code()).await.unwrap();
    assert_eq!(a.caller("ada").tools().await, ["s_whoami", "s_sign_out"]);
    assert_eq!(b.whoami("ada").await.unwrap(), "ada");

    for round in 1..=3 {
        ask(&provider, "/expire?together=3").await;
        let answers = tokio::join!(a.whoami("ada"), b.whoami("ada"), c.whoami("ada"));
        assert_eq!(<[_; 3]>::from(answers).map(Result::unwrap), ["ada"; 3]);
        let state = ask(&provider, "/state").await;
        assert_eq!([&state["refreshed"], &state["refused"]], [round, 0]);
    }

    a.caller("ada").call("s_sign_out", json!({})).await.unwrap();
    assert_eq!(b.caller("ada").tools().await, ["s_sign_in"]);
    a.sign_in("ada", "another").await;
    assert_eq!(c.whoami("ada").await.unwrap(), "another");
}

#[tokio::test]
async fn a_caller_whose_tokens_are_revoked_gets_a_new_link_and_the_other_goes_on() {
    let server = Listening::start(&mut python("oauth_server.py"));
    let tokens = tempfile::tempdir().unwrap();
    let entry = json!({"url": server.url("/mcp"), "oauth": {"perCaller": true}});
    let gateway = Gateway::start(&entry, tokens.path(), Some(PUBLIC_URL)).await;
    let (ada, bob) = (gateway.caller("ada"), gateway.caller("bob"));
    let token_of = async |caller: &Caller| caller.call("s_token_digest", json!({})).await;
    gateway.sign_in("ada", "").await;
    gateway.sign_in("bob", "").await;
    let of_bob = token_of(&bob).await.unwrap();
    assert_ne!(token_of(&ada).await.unwrap(), of_bob);

    ada.call("s_revoke_mine", json!({})).await.unwrap();
    let refusal = token_of(&ada).await.unwrap_err();
    assert_eq!(ada.tools().await, ["s_sign_in"]);
    assert_eq!(token_of(&bob).await.unwrap(), of_bob);
    let mut browser = Browser::of("");
    let page = browser.visit(link_in(&refusal), &gateway.url()).await;
    ada.enter("s", page.code()).await.unwrap();
    assert_ne!(token_of(&ada).await.unwrap(), of_bob);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_python_sdk_opens_the_link_enters_the_code_and_gets_the_new_tools() {
    let (provider, tokens) = (provider(), tempfile::tempdir().unwrap());
    let gateway = Gateway::start(&entry(&provider), tokens.path(), None).await;
    for mode in ["legacy", "auto"] {
        let mut client = python("upstream_sign_in.py");
        client.args([&gateway.url(), &token(mode), mode]);
        let run = tokio::task::spawn_blocking(move || client.output());
        let run = run.await.unwrap().unwrap();
        assert!(run.status.success(), "{run:?}");
        let expected = json!({
            "before": ["s_sign_in"],
            "asked": ["url", "form"],
            "after": ["s_whoami", "s_sign_out"],
            "account": "ada",
        });
        let seen = serde_json::from_slice::<Value>(&run.stdout).unwrap();
        assert_eq!(seen, expected, "{mode}");
    }
    assert_eq!(ask(&provider, "/registered").await, json!(["native"]));
}
