//! A person at a browser, and at a client that cannot show questions.

use std::collections::BTreeMap;

use reqwest::header::HeaderMap;
use reqwest::{Client, StatusCode, Url};
use serde_json::{Value, json};

/// It follows redirects, and keeps cookies.
pub(crate) struct Browser {
    cookies: BTreeMap<String, String>,
    /// What it shows to a gateway, as an identity proxy would add it.
    gateway_token: Option<String>,
}

pub(crate) struct Page {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) text: String,
}

impl Browser {
    /// One in which `account` is logged in at the provider of `oidc-server.mjs`.
    pub(crate) fn of(account: &str) -> Self {
        Self {
            cookies: [("account".to_owned(), format!("account={account}"))].into(),
            gateway_token: None,
        }
    }

    pub(crate) fn known_by(mut self, gateway_token: &str) -> Self {
        self.gateway_token = Some(gateway_token.to_owned());
        self
    }

    /// Goes through a provider's pages, and returns the callback that it is sent to, unopened.
    pub(crate) async fn authorize(&mut self, link: &str) -> Url {
        let mut url = Url::parse(link).unwrap();
        while !url.path().ends_with("/oauth/callback") {
            let cookies = Vec::from_iter(self.cookies.values().map(String::as_str)).join("; ");
            let request = client().get(url.clone()).header("cookie", cookies);
            let page = request.send().await.unwrap();
            for cookie in page.headers().get_all("set-cookie") {
                let pair = cookie.to_str().unwrap().split(';').next().unwrap();
                let name = pair.split('=').next().unwrap();
                self.cookies.insert(name.to_owned(), pair.to_owned());
            }
            match page.headers().get("location") {
                Some(next) => url = url.join(next.to_str().unwrap()).unwrap(),
                None => panic!("{url} leads nowhere: {:?}", page.text().await),
            }
        }
        url
    }

    /// Opens a callback at the origin of `gateway`, as a balancer would pass it on.
    pub(crate) async fn come_back(&self, callback: &Url, gateway: &str) -> Page {
        let mut url = Url::parse(gateway).unwrap();
        url.set_path(callback.path());
        url.set_query(callback.query());
        let tokens = self.gateway_token.iter();
        let request = tokens.fold(client().get(url), |it, token| it.bearer_auth(token));
        let response = request.send().await.unwrap();
        Page {
            status: response.status(),
            headers: response.headers().clone(),
            text: response.text().await.unwrap(),
        }
    }

    /// Signs in, and comes back to `gateway`.
    pub(crate) async fn visit(&mut self, link: &str, gateway: &str) -> Page {
        let callback = self.authorize(link).await;
        self.come_back(&callback, gateway).await
    }
}

impl Page {
    /// The code that the person is to enter.
    pub(crate) fn code(&self) -> &str {
        let (_, rest) = self.text.split_once(r#"id="code">"#).expect(&self.text);
        rest.split('<').next().unwrap()
    }
}

/// A client of a gateway that keeps no sessions.
pub(crate) struct Caller {
    pub(crate) url: String,
    pub(crate) token: String,
}

impl Caller {
    pub(crate) async fn tools(&self) -> Vec<String> {
        let list = self.request("tools/list", json!({})).await;
        let tools = list["tools"].as_array().unwrap().iter();
        Vec::from_iter(tools.map(|tool| tool["name"].as_str().unwrap().to_owned()))
    }

    /// The text of the result, which is an `Err` if the call has failed.
    pub(crate) async fn call(&self, tool: &str, arguments: Value) -> Result<String, String> {
        let params = json!({"name": tool, "arguments": arguments});
        let result = self.request("tools/call", params).await;
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        match result["isError"] == true {
            true => Err(text),
            false => Ok(text),
        }
    }

    /// Asks for the link with which to sign in to `server`.
    pub(crate) async fn link(&self, server: &str) -> String {
        let text = self.call(&format!("{server}_sign_in"), json!({})).await;
        link_in(&text.unwrap()).to_owned()
    }

    pub(crate) async fn enter(&self, server: &str, code: &str) -> Result<String, String> {
        self.call(&format!("{server}_sign_in"), json!({"code": code}))
            .await
    }

    async fn request(&self, method: &str, params: Value) -> Value {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let request = client().post(&self.url).bearer_auth(&self.token);
        let request = request.header("accept", "application/json").json(&message);
        let text = request.send().await.unwrap().text().await.unwrap();
        let reply = serde_json::from_str::<Value>(&text).expect(&text);
        reply.get("result").expect(&text).clone()
    }
}

pub(crate) fn link_in(text: &str) -> &str {
    let link = text.lines().find(|line| line.starts_with("http"));
    link.expect(text)
}

fn client() -> Client {
    let client = Client::builder().no_proxy().tls_certs_only([]);
    let client = client.redirect(reqwest::redirect::Policy::none());
    client.build().unwrap()
}
