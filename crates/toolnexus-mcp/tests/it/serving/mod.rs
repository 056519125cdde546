//! The server, seen from the wire and from our own client.

mod audit;
mod direct;
mod guards;
mod large;
mod monitoring;
mod passing;
mod questions;
mod shutdown;

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};
use tokio::sync::{Semaphore, watch};
use toolnexus_core::{Context, FnTool, Progress, Request, RequestKind, ToolList, ToolSource};
use toolnexus_mcp::{McpOptions, McpServer, McpServerConfig, McpSource};

const OLD: &str = "2025-11-25";
const NEW: &str = "2026-07-28";

/// Tools that a test can watch and hold.
#[derive(Clone)]
struct Stage {
    /// How many calls have begun, and how many were cancelled.
    counts: watch::Sender<(usize, usize)>,
    gate: Arc<Semaphore>,
}

impl Stage {
    fn new() -> Self {
        Self {
            counts: watch::Sender::new((0, 0)),
            gate: Arc::new(Semaphore::new(0)),
        }
    }

    fn source(&self) -> ToolList {
        let (held, asking) = (self.clone(), self.clone());
        let hold = move |args: Value, cx: Context| {
            let stage = held.clone();
            async move {
                stage.counts.send_modify(|counts| counts.0 += 1);
                cx.progress(Progress::new(1.0).with_message(args.to_string()));
                tokio::select! {
                    _ = stage.gate.acquire() => {}
                    () = cx.cancelled() => stage.counts.send_modify(|counts| counts.1 += 1),
                }
                args.to_string()
            }
        };
        let ask = move |args: Value, cx: Context| {
            let stage = asking.clone();
            async move {
                stage.counts.send_modify(|counts| counts.0 += 1);
                let mut answers = Vec::new();
                for request in args["requests"].as_array().unwrap() {
                    let kind: RequestKind = serde_json::from_value(request["kind"].clone())?;
                    let mut built = Request::new(kind, "Well?").with_data(request["data"].clone());
                    if let Some(url) = request["url"].as_str() {
                        built = built.with_url(url);
                    }
                    let answer = cx
                        .ask(built)
                        .await
                        .inspect_err(|_| stage.counts.send_modify(|counts| counts.1 += 1))?;
                    answers.push(json!([
                        answer.is_accepted(),
                        answer.data(),
                        answer.reason()
                    ]));
                }
                anyhow::Ok(json!(answers).to_string())
            }
        };
        ToolList::new(
            "stage",
            [
                FnTool::new("echo", "Echoes.", |args: Value| args.to_string()),
                FnTool::new("hold", "Waits.", hold),
                FnTool::new("ask", "Asks.", ask),
            ],
        )
    }

    async fn reaches(&self, counts: (usize, usize)) {
        let mut seen = self.counts.subscribe();
        let reached = tokio::time::timeout(
            std::time::Duration::from_secs(30),
            seen.wait_for(|now| *now == counts),
        );
        assert!(
            reached.await.is_ok(),
            "{:?} is not {counts:?}",
            *self.counts.borrow()
        );
    }

    fn release(&self) {
        self.gate.add_permits(1);
    }
}

fn http() -> McpServerConfig {
    McpServerConfig::http(([127, 0, 0, 1], 0))
}

async fn client(server: &McpServer, revision: &str) -> McpSource {
    let entry = json!({"url": server.url(), "protocolVersion": revision, "prefix": ""});
    crate::source_with(entry, McpOptions::new().elicitation(true)).await
}

/// A client on a pair of streams, message by message.
struct Wire {
    to: DuplexStream,
    from: Lines<BufReader<DuplexStream>>,
}

impl Wire {
    async fn open(
        source: impl ToolSource + 'static,
        configure: impl FnOnce(McpServerConfig) -> McpServerConfig,
    ) -> (McpServer, Self) {
        let ((to, input), (output, from)) =
            (tokio::io::duplex(1 << 16), tokio::io::duplex(1 << 16));
        let server = McpServer::start(source, configure(McpServerConfig::streams(input, output)))
            .await
            .unwrap();
        let mut wire = Self {
            to,
            from: BufReader::new(from).lines(),
        };
        wire.send(initialize()).await;
        assert_eq!(wire.receive().await["result"]["protocolVersion"], OLD);
        wire.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
            .await;
        (server, wire)
    }

    async fn send(&mut self, message: impl std::fmt::Display) {
        self.to
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    async fn receive(&mut self) -> Value {
        serde_json::from_str(&self.from.next_line().await.unwrap().unwrap()).unwrap()
    }

    async fn call(&mut self, tool: &str, args: Value) -> Value {
        self.send(call(1, tool, args)).await;
        self.receive().await
    }
}

fn request(id: u32, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn call(id: u32, tool: &str, args: Value) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": args}))
}

fn initialize() -> Value {
    request(
        0,
        "initialize",
        json!({"protocolVersion": OLD, "capabilities": {}, "clientInfo": {"name": "wire", "version": "1"}}),
    )
}

fn post(url: &str, message: &Value) -> reqwest::RequestBuilder {
    reqwest::Client::new()
        .post(url)
        .header("accept", "application/json, text/event-stream")
        .json(message)
}

/// Opens a session, and gives its id.
async fn session(url: &str) -> String {
    let response = post(url, &initialize()).send().await.unwrap();
    response.headers()["mcp-session-id"]
        .to_str()
        .unwrap()
        .to_owned()
}

/// The messages in a response, whether it is JSON or an event stream.
async fn messages(response: reqwest::Response) -> Vec<Value> {
    let body = response.text().await.unwrap();
    body.lines()
        .filter_map(|line| serde_json::from_str(line.trim_start_matches("data:")).ok())
        .collect()
}

fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("{reply}"))
}
