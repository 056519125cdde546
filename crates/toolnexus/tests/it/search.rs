use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router};
use serde_json::{Value, json};
use toolnexus::llm::OpenAiEmbedder;
use toolnexus::{Embedder, FnTool, ToolList, Toolkit, ToolkitBuilder, async_trait};

use crate::builder;

fn tool(name: &str, description: &str) -> FnTool {
    FnTool::new(name, description, |_: Value| "")
}

fn catalog() -> ToolkitBuilder {
    let by_zone = json!({"type": "object", "properties": {"timezone": {"type": "string"}}});
    builder().extra_tools([
        tool(
            "github_listPullRequests",
            "Lists the pull requests of a repository.",
        ),
        tool("github_create_issue", "Opens an issue in a repository."),
        tool("weatherbot", "Says whether it will rain."),
        tool("ledger", "Keeps financial records."),
        tool("clock", "Tells the time.").with_input_schema(by_zone),
        tool("honyaku", "文章を翻訳します。"),
        tool("issue", "A word."),
    ])
}

async fn best(toolkit: &Toolkit, query: &str) -> Option<String> {
    toolkit
        .search(query, 1)
        .await
        .hits()
        .first()
        .map(|hit| hit.name().to_owned())
}

#[tokio::test]
async fn words_are_found_in_any_form_and_anywhere_in_a_tool() {
    let toolkit = catalog().build().await.unwrap();
    for (query, expected) in [
        (
            "Could you please list my pull request?",
            Some("github_listPullRequests"),
        ),
        ("opening GitHub issues", Some("github_create_issue")),
        ("github_create_issue", Some("github_create_issue")),
        ("issue", Some("issue")),
        ("weather", Some("weatherbot")),
        ("finance", Some("ledger")),
        ("recrods keeps", Some("ledger")),
        ("timezone", Some("clock")),
        ("翻訳", Some("honyaku")),
        ("the of and", None),
        ("zebra", None),
        ("", None),
    ] {
        assert_eq!(best(&toolkit, query).await.as_deref(), expected, "{query}");
    }
    assert_eq!(
        best(&toolkit, &"rain 🌧 ".repeat(1_000_000))
            .await
            .as_deref(),
        Some("weatherbot")
    );
    assert_eq!(
        best(&builder().build().await.unwrap(), "anything").await,
        None
    );
}

/// An endpoint for which a text means either weather or something else. It answers out of order.
async fn endpoint(batches: Arc<Mutex<Vec<usize>>>) -> String {
    let embed = move |headers: HeaderMap, Json(body): Json<Value>| async move {
        if headers["authorization"] != "Bearer right" || body["model"] != "m" {
            return Err((StatusCode::UNAUTHORIZED, "the key `wrong` is wrong"));
        }
        let texts = body["input"].as_array().unwrap();
        batches.lock().unwrap().push(texts.len());
        let is_weather = |text: &Value| {
            ["rain", "umbrella"]
                .iter()
                .any(|word| text.to_string().contains(word))
        };
        let item = |(index, text)| json!({"index": index, "embedding": if is_weather(text) { [5, 0] } else { [0, 5] }});
        Ok(Json(
            json!({"data": Vec::from_iter(texts.iter().enumerate().rev().map(item))}),
        ))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1/", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(
            listener,
            Router::new().route("/v1/embeddings", axum::routing::post(embed)),
        )
        .into_future(),
    );
    url
}

#[tokio::test]
async fn an_embedder_finds_by_meaning_and_embeds_each_tool_once() {
    let batches = Arc::default();
    let embedder = OpenAiEmbedder::new(&endpoint(Arc::clone(&batches)).await, "m").api_key("right");
    let toolkit = catalog().embedder(embedder).build().await.unwrap();
    assert_eq!(
        best(&toolkit, "umbrella").await.as_deref(),
        Some("weatherbot")
    );
    toolkit
        .add_source(ToolList::new("late", [tool("new", "")]))
        .await
        .unwrap();
    assert_eq!(best(&toolkit, "financial").await.as_deref(), Some("ledger"));
    assert_eq!(*batches.lock().unwrap(), [1, 7, 1, 1]);
}

struct Faulty(fn(usize) -> Option<Vec<Vec<f32>>>);

#[async_trait]
impl Embedder for Faulty {
    async fn embed(&self, texts: &[String]) -> anyhow::Result<Vec<Vec<f32>>> {
        match self.0(texts.len()) {
            Some(vectors) => Ok(vectors),
            None => std::future::pending().await,
        }
    }
}

async fn assert_falls_back(embedder: impl Embedder + 'static, cause: &str) {
    let matches = catalog()
        .embedder(embedder)
        .build()
        .await
        .unwrap()
        .search("rain", 5)
        .await;
    assert_eq!(
        Vec::from_iter(matches.tools().map(|tool| tool.spec().name())),
        ["weatherbot"]
    );
    assert_eq!(
        matches.warning().unwrap(),
        format!("the search went by words alone, since the embedder failed: {cause}")
    );
}

#[tokio::test]
async fn a_refused_key_leaves_the_search_lexical_and_is_not_quoted() {
    assert_falls_back(
        OpenAiEmbedder::new(&endpoint(Arc::default()).await, "m").api_key("wrong"),
        "HTTP 401 Unauthorized",
    )
    .await;
}

#[tokio::test(start_paused = true)]
async fn so_does_any_other_fault_of_an_embedder() {
    assert_falls_back(Faulty(|_| None), "it took over 30s").await;
    assert_falls_back(Faulty(|_| panic!("a bug")), "it panicked").await;
    assert_falls_back(
        Faulty(|_| Some(vec![vec![1.0]])),
        "it did not give a vector for each text",
    )
    .await;
    assert_falls_back(
        Faulty(|count| Some(vec![vec![f32::NAN]; count])),
        "it did not give a vector for each text",
    )
    .await;
    assert_falls_back(
        Faulty(|count| Some(vec![vec![1.0; count]; count])),
        "its vectors differ in length",
    )
    .await;
}
