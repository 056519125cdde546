//! Each caller's own sign-in.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use toolnexus_core::{
    Answer, Context, Error, ErrorKind, Request, Status, ToolSource, ToolSourceExt, async_trait,
};
use toolnexus_mcp::{Credentials, FileTokenStore, McpOptions, McpSource, SignIns, TokenStore};

use super::{Setup, client};
use crate::{assert_has, source_with};

/// A store that can be down, and that ignores expiry as one from release 0.1.0 does.
#[derive(Clone, Default)]
struct Store {
    values: Arc<Mutex<HashMap<String, Value>>>,
    is_down: Arc<AtomicBool>,
}

impl Store {
    fn check(&self, key: &str) -> anyhow::Result<()> {
        assert!(key.len() == 64 && key.bytes().all(|it| it.is_ascii_hexdigit()));
        anyhow::ensure!(!self.is_down.load(SeqCst), "connection refused");
        Ok(())
    }

    fn expire_all(&self) {
        for value in self.values.lock().values_mut() {
            if let Some(time) = value.pointer_mut("/token/expires_at") {
                *time = 1.into();
            }
        }
    }
}

#[async_trait]
impl TokenStore for Store {
    async fn load(&self, key: &str) -> anyhow::Result<Option<Credentials>> {
        self.check(key)?;
        let value = self.values.lock().get(key).cloned();
        Ok(value.map(serde_json::from_value).transpose()?)
    }

    async fn save(&self, key: &str, credentials: Credentials) -> anyhow::Result<()> {
        self.check(key)?;
        self.values.lock().insert(key.into(), json!(credentials));
        Ok(())
    }

    async fn remove(&self, key: &str) -> anyhow::Result<()> {
        self.check(key)?;
        self.values.lock().remove(key);
        Ok(())
    }
}

struct Gateway {
    setup: Setup,
    store: Store,
    sign_ins: SignIns,
    source: McpSource,
}

impl Gateway {
    async fn new() -> Self {
        let (setup, store) = (Setup::new(), Store::default());
        let sign_ins = SignIns::at("https://gateway.example/tools/").unwrap();
        let options = McpOptions::new().token_store(store.clone());
        let entry = json!({
            "url": setup.server.url(),
            "headers": {"x-team": "${caller:TEAM}"},
            "oauth": client(json!({"perCaller": true})),
        });
        Self {
            source: source_with(entry, options.sign_ins(sign_ins.clone())).await,
            setup,
            store,
            sign_ins,
        }
    }

    fn of(&self, name: &str) -> Arc<dyn ToolSource> {
        self.source.for_caller(&caller(name)).unwrap()
    }

    async fn names(&self, name: &str) -> Vec<String> {
        let tools = self.of(name).tools().await.unwrap();
        tools.iter().map(|it| it.spec().name().into()).collect()
    }

    async fn call(&self, name: &str, tool: &str, args: Value) -> Result<String, Error> {
        let result = self.source.execute_with(tool, args, caller(name)).await?;
        Ok(result.output())
    }

    async fn link(&self, name: &str) -> String {
        link_in(&self.call(name, "s_sign_in", json!({})).await.unwrap())
    }

    async fn code(&self, name: &str) -> String {
        let (_, page) = visit(&self.sign_ins, &self.link(name).await, None).await;
        code_in(&page)
    }

    async fn enter(&self, name: &str, code: &str) -> Result<String, Error> {
        self.call(name, "s_sign_in", json!({"code": code})).await
    }

    async fn sign_in(&self, name: &str) {
        visit(&self.sign_ins, &self.link(name).await, Some(name)).await;
    }
}

fn caller(name: &str) -> Context {
    Context::new()
        .with_caller(name)
        .with_variable("TEAM", "red")
}

fn link_in(text: &str) -> String {
    let link = text.lines().find(|line| line.starts_with("http"));
    link.expect(text).to_owned()
}

fn code_in(page: &str) -> String {
    page.split_once(r#"id="code">"#).expect(page).1[..9].to_owned()
}

/// The query with which the issuer sends the browser back.
async fn authorize(link: &str) -> String {
    let browser = reqwest::Client::builder().no_proxy().user_agent("browser");
    let browser = browser.redirect(reqwest::redirect::Policy::none());
    let page = browser.build().unwrap().get(link).send().await.unwrap();
    let back = page.headers()["location"].to_str().unwrap();
    let query = back.strip_prefix("https://gateway.example/tools/oauth/callback?");
    query.unwrap().to_owned()
}

async fn come_back(sign_ins: &SignIns, query: &str, visitor: Option<&str>) -> (u16, String) {
    let (head, body) = sign_ins.callback(query, visitor).await.into_parts();
    assert_eq!(head.headers["x-frame-options"], "DENY");
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    (head.status.as_u16(), String::from_utf8_lossy(&body).into())
}

async fn visit(sign_ins: &SignIns, link: &str, visitor: Option<&str>) -> (u16, String) {
    come_back(sign_ins, &authorize(link).await, visitor).await
}

#[tokio::test]
async fn a_sign_in_changes_its_callers_list_and_announces_that() {
    let gateway = Gateway::new().await;
    assert_eq!(gateway.names("ada").await, ["s_sign_in"]);
    assert_eq!(*gateway.of("ada").report().status(), Status::NeedsSignIn);
    assert!(gateway.setup.server.http.received().is_empty());
    let changes = ["ada", "bob"].map(|name| gateway.of(name).changes().unwrap());

    gateway.sign_in("ada").await;
    assert_eq!(changes.map(|it| it.count() > 0), [true, false]);
    let names = ["s_token", "s_write", "s_sign_out"];
    assert_eq!(gateway.names("ada").await, names);
    assert_eq!(gateway.names("bob").await, ["s_sign_in"]);
    // Only her tokens and the client's issuer are left, and the entry's secret was never stored.
    assert_eq!(gateway.store.values.lock().len(), 2);
    gateway.link("bob").await;
    assert!(
        !json!(*gateway.store.values.lock())
            .to_string()
            .contains("100%")
    );

    let sign_out = gateway.of("ada").resolve("s_sign_out").await.unwrap();
    let refusal = sign_out.call(Default::default(), &caller("bob")).await;
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Denied);
    let no_caller = gateway.source.login(&Context::new()).await;
    assert_has(no_caller.unwrap_err(), "is per caller");
}

#[tokio::test]
async fn a_code_is_taken_as_people_type_it_and_has_five_tries() {
    let gateway = Gateway::new().await;
    let code = gateway.code("ada").await;
    for _ in 0..4 {
        assert_has(gateway.enter("ada", "x").await.unwrap(), "not the code");
    }
    assert_has(gateway.enter("ada", "x").await.unwrap_err(), "5 times");
    assert_has(gateway.enter("ada", &code).await.unwrap_err(), "no sign-in");

    let typed = gateway.code("ada").await.to_lowercase().replace('-', " ");
    // A model that asks for a link meanwhile does not spoil the code.
    gateway.link("ada").await;
    assert_has(gateway.enter("ada", &typed).await.unwrap(), "is signed in");
    assert!(gateway.enter("ada", &typed).await.is_err());
}

#[tokio::test]
async fn a_link_and_a_code_expire_even_in_a_store_that_keeps_them() {
    let gateway = Gateway::new().await;
    let (code, link) = (gateway.code("ada").await, gateway.link("bob").await);
    gateway.store.expire_all();
    assert_has(gateway.enter("ada", &code).await.unwrap_err(), "expired");
    assert_eq!(visit(&gateway.sign_ins, &link, Some("bob")).await.0, 400);
    assert_ne!(gateway.link("bob").await, link);
}

#[tokio::test]
async fn a_caller_has_one_link_at_a_time_which_works_once() {
    let gateway = Gateway::new().await;
    let first = gateway.link("ada").await;
    for _ in 0..5 {
        let args = json!({"start_over": true});
        gateway.call("ada", "s_sign_in", args).await.unwrap();
    }
    assert_eq!(gateway.store.values.lock().len(), 2);
    assert_eq!(visit(&gateway.sign_ins, &first, None).await.0, 400);

    let query = authorize(&gateway.link("ada").await).await;
    let open = || come_back(&gateway.sign_ins, &query, None);
    let (one, other) = tokio::join!(open(), open());
    assert_eq!([one.0.min(other.0), one.0.max(other.0)], [200, 400]);
    assert_eq!(gateway.setup.issuer.token_requests().len(), 1);
    for query in ["", "state=", "state=%ff&code=x"] {
        assert_eq!(come_back(&gateway.sign_ins, query, None).await.0, 400);
    }
}

#[tokio::test]
async fn names_and_errors_stay_text_on_the_page() {
    let (gateway, name) = (Gateway::new().await, "<script>&");
    let (_, page) = visit(&gateway.sign_ins, &gateway.link(name).await, None).await;
    assert_has(page, "<b>&lt;script&gt;&amp;</b>");
    let query = authorize(&gateway.link(name).await).await + "&error=<img>";
    let (status, page) = come_back(&gateway.sign_ins, &query, None).await;
    assert_eq!(status, 400);
    assert_has(page, "refused it: &lt;img&gt;");
}

#[tokio::test]
async fn a_store_that_is_down_is_an_error_that_costs_no_token_link_or_try() {
    let gateway = Gateway::new().await;
    gateway.sign_in("ada").await;
    let token = gateway.call("ada", "s_token", json!({})).await.unwrap();
    let tool = gateway.of("ada").resolve("s_token").await.unwrap();
    let code = gateway.code("bob").await;
    let query = authorize(&gateway.link("eve").await).await;

    gateway.store.is_down.store(true, SeqCst);
    let errors = [
        tool.call(Default::default(), &caller("ada")).await.err(),
        gateway.of("ada").tools().await.err(),
        gateway.of("new").tools().await.err(),
        gateway.call("ada", "s_token", json!({})).await.err(),
        gateway.call("ada", "s_sign_out", json!({})).await.err(),
        gateway.enter("bob", &code).await.err(),
    ];
    for error in errors.map(Option::unwrap) {
        assert_eq!(error.kind(), ErrorKind::Unreachable, "{error}");
        assert_has(error, "connection refused");
    }
    let report = gateway.of("new").report();
    assert!(matches!(report.status(), Status::Failed(_)), "{report:?}");
    assert_eq!(come_back(&gateway.sign_ins, &query, None).await.0, 503);

    gateway.store.is_down.store(false, SeqCst);
    let after = gateway.call("ada", "s_token", json!({})).await;
    assert_eq!(after.unwrap(), token);
    assert_has(gateway.enter("bob", &code).await.unwrap(), "is signed in");
    assert_eq!(come_back(&gateway.sign_ins, &query, None).await.0, 200);
}

#[tokio::test]
async fn a_call_that_needs_a_wider_scope_asks_for_the_link_and_the_code_and_then_runs() {
    let gateway = Gateway::new().await;
    gateway.sign_in("ada").await;
    let refusal = gateway.call("ada", "s_write", json!({})).await.unwrap_err();
    assert_has(link_in(&refusal.to_string()), "scope=read+write");
    let names = ["s_token", "s_write", "s_sign_in", "s_sign_out"];
    assert_eq!(gateway.names("ada").await, names);

    let declines = caller("ada").with_wait_for(async |it: Request| Answer::decline(it.id()));
    let declined = gateway.source.execute_with("s_write", json!({}), declines);
    assert_eq!(declined.await.unwrap_err().kind(), ErrorKind::Denied);

    // She mistypes the code once.
    let (sign_ins, codes) = (
        gateway.sign_ins.clone(),
        Arc::<Mutex<Vec<String>>>::default(),
    );
    let person = move |request: Request| {
        let (sign_ins, codes) = (sign_ins.clone(), Arc::clone(&codes));
        async move {
            let Some(link) = request.url() else {
                return Answer::accept(request.id()).with_data(json!({"code": codes.lock().pop()}));
            };
            let (_, page) = visit(&sign_ins, link, None).await;
            *codes.lock() = vec![code_in(&page), "typo".to_owned()];
            Answer::accept(request.id())
        }
    };
    let cx = caller("ada").with_wait_for(person);
    let written = gateway.source.execute_with("s_write", json!({}), cx).await;
    assert!(written.unwrap().output().starts_with('#'));
    assert!(!gateway.names("ada").await.contains(&"s_sign_in".to_owned()));
}

#[tokio::test]
async fn without_a_public_url_the_report_and_the_tool_say_what_to_set() {
    let setup = Setup::new();
    let source = setup.source(json!({"perCaller": true})).await;
    assert_has(&source.report().problems()[0], "--public-url");
    let refusal = source.execute_with("s_sign_in", json!({}), caller("ada"));
    assert_has(refusal.await.unwrap_err(), "--public-url");
    for url in ["h", "http://h.example", "https://u@h", "https://h/?a"] {
        assert!(SignIns::at(url).is_err(), "{url}");
    }
}

#[tokio::test]
async fn a_file_store_removes_what_has_expired_and_nothing_else() {
    let setup = Setup::new();
    setup.signed_in(client(json!({}))).await;
    let value = || serde_json::from_value::<Credentials>(setup.stored()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let store = FileTokenStore::new(folder.path());
    let (over, hour) = (Duration::ZERO, Duration::from_secs(3600));
    store.save_expiring("kept", value(), over).await.unwrap();
    store.save("kept", value()).await.unwrap();
    for (key, lifetime) in [("live", hour), ("over", over), ("next", hour)] {
        store.save_expiring(key, value(), lifetime).await.unwrap();
    }
    for (key, is_there) in [("kept", true), ("live", true), ("over", false)] {
        assert_eq!(store.load(key).await.unwrap().is_some(), is_there, "{key}");
    }
}

#[tokio::test]
async fn no_caller_is_asked_to_sign_in_to_a_server_that_all_share() {
    let setup = Setup::new();
    setup.signed_in(client(json!({}))).await;
    let entry = json!({"url": setup.server.url(), "oauth": client(json!({}))});
    let source = source_with(entry, setup.options().sign_ins(SignIns::new())).await;
    source.tools().await.unwrap();
    setup.issuer.state().access.clear();
    std::fs::remove_file(setup.token_file()).unwrap();

    let asked = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&asked);
    let cx = caller("ada").with_wait_for(move |request| {
        flag.store(true, SeqCst);
        std::future::ready(toolnexus_core::Answer::decline(request.id()))
    });
    let refused = source.execute_with("s_token", json!({}), cx).await;
    assert!(refused.unwrap_err().to_string().contains("needs a sign-in"));
    assert!(!asked.load(SeqCst));
}
