//! An assistant behind axum. It streams its events, keeps each conversation in a file, and asks
//! before it changes anything. The server holds no state, so an approval can come after a restart.
//!
//! ```sh
//! cargo run --example web_assistant --features llm,builtins -- claude-sonnet-5-6 ./data 8080
//! curl -N localhost:8080/chats/1 --json '{"prompt": "Write a haiku to haiku.txt."}'
//! curl -N localhost:8080/chats/1 --json '{"answer": {"id": "ask-…", "ok": true}}'
//! curl localhost:8080/chats/1
//! ```
//!
//! It knows no users, and so listens only on this machine.
#![expect(clippy::print_stdout, reason = "an example shows what it does")]

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::response::sse::{self, Sse};
use axum::routing::get;
use axum::{Json, Router};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use toolnexus::builtins::BuiltinsConfig;
use toolnexus::llm::{Budget, Chat, Compaction, ConversationFile, LlmClient, Style};
use toolnexus::{Answer, Approval, ErrorKind, ToolFilter, Toolkit};

struct App {
    client: LlmClient,
    toolkit: Toolkit,
    chats: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Posted {
    Prompt(String),
    Answer(Answer),
}

type Refusal = (StatusCode, String);

#[tokio::main]
async fn main() -> Result<()> {
    let Ok([model, data, port]) = <[_; 3]>::try_from(Vec::from_iter(std::env::args().skip(1)))
    else {
        bail!("give a model, a folder and a port");
    };
    let [chats, files] = ["chats", "files"].map(|name| PathBuf::from(&data).join(name));
    std::fs::create_dir_all(&files)?;
    let toolkit = Toolkit::builder()
        .builtins(BuiltinsConfig::new().root(files))
        .approval(Approval::ask_unless_read_only())
        .build()
        .await?;
    let client = LlmClient::new(Style::for_model(&model), model)
        .max_turns(200)
        .budget(Budget::new().tokens(2_000_000))
        .compaction(Compaction::new().limit(100_000));
    let app = App {
        client,
        toolkit,
        chats,
    };

    let router = Router::new().route("/chats/{id}", get(history).post(talk));
    let listener = TcpListener::bind(("127.0.0.1", port.parse()?)).await?;
    println!("{}", listener.local_addr()?.port());
    Ok(axum::serve(listener, router.with_state(Arc::new(app))).await?)
}

/// The file stays locked for as long as the chat lives, so a double click runs nothing twice.
async fn open(app: &App, id: u64) -> Result<Chat, Refusal> {
    let opened = ConversationFile::open(app.chats.join(format!("{id}.json"))).await;
    let (file, conversation) = opened.map_err(|error| match error.kind() {
        ErrorKind::InvalidStep => (StatusCode::CONFLICT, "this chat is busy".to_owned()),
        _ => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    })?;
    // In a view of its own, a chat does not share the tools that it discovers.
    let tools = app.toolkit.view(ToolFilter::default());
    Ok(app.client.chat_from(conversation, tools).with_store(file))
}

/// What a page needs when it loads. A new id begins an empty chat.
async fn history(State(app): State<Arc<App>>, Path(id): Path<u64>) -> Result<Json<Value>, Refusal> {
    let conversation = open(&app, id).await?.conversation();
    let requests = Vec::from_iter(conversation.open_requests().map(|(_, request)| request));
    let (messages, usage) = (conversation.messages(), conversation.usage());
    Ok(Json(
        json!({"messages": messages, "requests": requests, "usage": usage}),
    ))
}

/// If the browser leaves, the run is cancelled, and what it has shown is saved.
async fn talk(
    State(app): State<Arc<App>>,
    Path(id): Path<u64>,
    Json(posted): Json<Posted>,
) -> Result<impl IntoResponse, Refusal> {
    let chat = open(&app, id).await?;
    let events = match posted {
        Posted::Prompt(prompt) => chat.stream(prompt),
        Posted::Answer(answer) => chat.stream(answer),
    };
    Ok(Sse::new(events.map(|event| match event {
        Ok(event) => sse::Event::default().json_data(event),
        Err(error) => {
            sse::Event::default().json_data(json!({"type": "error", "message": error.to_string()}))
        }
    })))
}
