//! Real peers behind nginx, which speaks TLS with a private CA and demands a client certificate.

use std::path::Path;
use std::process::Command;

use fixture_servers::{Listening, wait_until};
use reqwest::{Certificate, Client, Identity, redirect};
use serde_json::json;
use tempfile::TempDir;
use toolnexus::http::HttpTool;
use toolnexus::llm::{LlmClient, Style};
use toolnexus::mcp::McpSource;
use toolnexus::{Answer, Context, Request, Status, Toolkit, ToolkitBuilder};

use crate::{free_port, llama, nginx, output, python};

const CERTIFICATES: &str = "set -e
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -quiet'
    leaf='-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE'
    $new -subj /CN=private-ca -keyout ca.key -out ca.pem
    $new $leaf -subj /CN=server -keyout server.key -out server.pem -addext subjectAltName=IP:127.0.0.1
    $new $leaf -subj /CN=client -keyout client.key -out client.pem -addext extendedKeyUsage=clientAuth";

struct Proxy {
    folder: TempDir,
    nginx: Listening,
}

impl Proxy {
    async fn start(port: u16, upstream: &Listening) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut openssl = Command::new("sh");
        let made = openssl
            .args(["-c", CERTIFICATES])
            .current_dir(&folder)
            .status();
        assert!(made.unwrap().success());
        let upstream = upstream.url("");
        // An agent's card names the agent's own address, so that is rewritten.
        let server = format!(
            "server {{
                listen 127.0.0.1:{port} ssl; http2 on;
                ssl_certificate server.pem; ssl_certificate_key server.key;
                ssl_client_certificate ca.pem; ssl_verify_client on;
                location / {{ proxy_pass {upstream}; proxy_buffering off; proxy_http_version 1.1; }}
                location /.well-known/agent-card.json {{
                    proxy_pass {upstream};
                    sub_filter_types application/json; sub_filter {upstream} https://127.0.0.1:{port};
                }}
            }}"
        );
        let nginx = nginx(folder.path(), port, &server).await;
        Self { folder, nginx }
    }

    fn url(&self, path: &str) -> String {
        format!("https://127.0.0.1:{}{path}", self.nginx.port())
    }

    /// A client that trusts the private CA, with the client certificate or without.
    fn client(&self, has_certificate: bool) -> Client {
        let read = |name: &str| std::fs::read(Path::join(self.folder.path(), name)).unwrap();
        let ca = Certificate::from_pem(&read("ca.pem")).unwrap();
        let builder = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none());
        let identity = Identity::from_pem(&[read("client.key"), read("client.pem")].concat());
        match has_certificate {
            true => builder.identity(identity.unwrap()),
            false => builder,
        }
        .tls_certs_only([ca])
        .build()
        .unwrap()
    }

    /// Shows that `attempt` fails with our own client and with one that has no certificate, and
    /// returns what it gives with the right one.
    async fn check<T>(&self, attempt: impl AsyncFn(Option<Client>) -> Result<T, String>) -> T {
        let unknown_ca = attempt(None).await.err().unwrap();
        assert!(unknown_ca.contains("UnknownIssuer"), "{unknown_ca}");
        let no_certificate = attempt(Some(self.client(false))).await.err().unwrap();
        assert!(no_certificate.contains("HTTP 400"), "{no_certificate}");
        attempt(Some(self.client(true))).await.unwrap()
    }

    async fn toolkit(&self, add: impl Fn(ToolkitBuilder) -> ToolkitBuilder) -> Toolkit {
        self.check(async |client| {
            let builder = add(Toolkit::builder().builtins(false));
            let builder = client
                .into_iter()
                .fold(builder, ToolkitBuilder::http_client);
            let toolkit = builder.build().await.unwrap();
            match toolkit.report().sources()[0].status() {
                Status::Failed(cause) => Err(cause.clone()),
                _ => Ok(toolkit),
            }
        })
        .await
    }
}

#[tokio::test]
async fn an_mcp_server_is_reached_on_each_transport() {
    for (transport, path, revision) in [
        ("http", "/mcp", "2026-07-28"),
        ("http", "/mcp", "2025-11-25"),
        ("sse", "/sse", "2024-11-05"),
    ] {
        let server = Listening::start(python("sdk_server.py").arg(transport));
        let proxy = Proxy::start(free_port(), &server).await;
        let entry = json!({"url": proxy.url(path), "type": transport, "protocolVersion": revision});
        let toolkit = proxy.toolkit(|it| it.mcp_config(json!({"s": entry}))).await;
        assert_eq!(
            output(&toolkit, "s_add", json!({"a": 2, "b": 3})).await,
            "5"
        );
    }
}

#[tokio::test]
async fn a_sign_in_and_a_refresh_go_through_the_same_client() {
    let port = free_port();
    let server =
        Listening::start(python("oauth_server.py").arg(format!("https://127.0.0.1:{port}")));
    let proxy = Proxy::start(port, &server).await;
    let toolkit = proxy
        .toolkit(|it| it.mcp_config(json!({"s": {"url": proxy.url("/mcp")}})))
        .await;
    assert_eq!(toolkit.mcp_status()["s"], Status::NeedsSignIn);

    let browser = proxy.client(true);
    let browse = move |request: Request| {
        let browser = browser.clone();
        async move {
            let page = browser.get(request.url().unwrap()).send().await.unwrap();
            let callback = page.headers()["location"].to_str().unwrap();
            browser.get(callback).send().await.unwrap();
            Answer::accept(request.id())
        }
    };
    let source = toolkit.source::<McpSource>("mcp:s").unwrap();
    source
        .login(&Context::new().with_wait_for(browse))
        .await
        .unwrap();
    output(&toolkit, "s_expire", json!({})).await;
    assert_eq!(output(&toolkit, "s_ping", json!({})).await, "pong");
}

#[tokio::test]
async fn an_agent_is_reached() {
    let agent = Listening::start(&mut xtask::agent("1.0", "stream"));
    let proxy = Proxy::start(free_port(), &agent).await;
    let toolkit = proxy.toolkit(|it| it.agents([proxy.url("")])).await;
    let source = toolkit.report().sources()[0].id().to_string();
    assert_eq!(crate::detail(&toolkit, &source, "url"), proxy.url("/rpc"));
    let answer = output(&toolkit, "Test_Agent_do", json!({"task": "say hello"})).await;
    assert!(answer.starts_with("hello"), "{answer}");
}

#[tokio::test]
async fn a_document_its_operations_and_an_endpoint_are_reached() {
    let app = Listening::start(&mut python("fastapi_app.py"));
    let proxy = Proxy::start(free_port(), &app).await;
    let toolkit = proxy
        .toolkit(|it| it.openapi(proxy.url("/openapi.json")))
        .await;
    assert!(
        output(
            &toolkit,
            "find",
            json!({"name": "tea", "tags": ["a"], "x-trace": "b", "theme": "c"})
        )
        .await
        .starts_with(r#"["tea""#)
    );

    let document = proxy.check(async |client| {
        let tool = HttpTool::builder("t", "").get(proxy.url("/openapi.json"));
        let tool = client
            .into_iter()
            .fold(tool, |tool, client| tool.http_client(client));
        let toolkit = Toolkit::builder()
            .builtins(false)
            .extra_tools([tool.build().unwrap()]);
        let outcome = toolkit.build().await.unwrap().execute("t", json!({})).await;
        match outcome.unwrap_or_else(Into::into) {
            result if result.is_error() => Err(result.output()),
            result => Ok(result.output()),
        }
    });
    assert!(document.await.contains("FastAPI"));
}

#[tokio::test]
#[ignore = "its peer is slow to set up, so it needs `cargo xtask interop --all`"]
async fn a_model_is_reached() {
    let server = llama::llama_server();
    let is_up = || std::net::TcpStream::connect(("127.0.0.1", server.port())).is_ok();
    wait_until("the model listens", is_up).await;
    let proxy = Proxy::start(free_port(), &server).await;
    let outcome = proxy.check(async |client| {
        // The server answers 503 while it loads its model, and that is retried.
        let retries = if client.is_some() { 8 } else { 0 };
        let model = LlmClient::new(Style::OpenAi, "tiny").base_url(proxy.url("/v1"));
        let model = client.into_iter().fold(model, LlmClient::http_client);
        let no_tools = Toolkit::builder().builtins(false).build().await.unwrap();
        let model = model.max_tokens(4).max_retries(retries);
        model
            .run("Hello.", no_tools)
            .await
            .map_err(|error| error.to_string())
    });
    assert!(outcome.await.usage().output_tokens() > 0);
}
