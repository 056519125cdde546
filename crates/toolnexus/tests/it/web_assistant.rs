//! The example, as a process that is killed and started again.

use std::path::Path;
use std::process::Command;

use fixture_providers::{ScriptedProvider, Service, Turn};
use fixture_servers::{Listening, Sent};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Dropping it kills the process.
fn start(model: &ScriptedProvider, data: &Path) -> Listening {
    let tests = std::env::current_exe().unwrap();
    let program = tests
        .ancestors()
        .nth(2)
        .unwrap()
        .join("examples/web_assistant");
    let program = program.with_extension(std::env::consts::EXE_EXTENSION);
    assert!(
        program.exists(),
        "`cargo test` builds it, unless `--test` is given"
    );
    let mut command = Command::new(program);
    command.arg("qwen3").arg(data).arg("0");
    Listening::start(
        command
            .env("OPENAI_BASE_URL", model.url("/v1"))
            .env("OPENAI_API_KEY", "k"),
    )
}

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

async fn post(app: &Listening, body: Value) -> reqwest::Response {
    http()
        .post(app.url("/chats/1"))
        .json(&body)
        .send()
        .await
        .unwrap()
}

async fn events(app: &Listening, body: Value) -> Vec<Value> {
    let text = post(app, body).await.text().await.unwrap();
    let data = text.lines().filter_map(|line| line.strip_prefix("data: "));
    data.map(|it| serde_json::from_str(it).unwrap()).collect()
}

async fn history(app: &Listening) -> Value {
    let response = http().get(app.url("/chats/1")).send().await.unwrap();
    response.json().await.unwrap()
}

#[tokio::test]
async fn an_approval_is_given_after_a_restart_and_counts_once() {
    let (model, data) = (
        ScriptedProvider::start(Service::Vllm),
        TempDir::new().unwrap(),
    );
    let write = Turn::call(
        "write",
        json!({"path": "haiku.txt", "content": "Old pond\n"}),
    );
    model.say([
        write.and_call("read", json!({"path": "haiku.txt"})),
        Turn::say("Written."),
    ]);

    let asked = events(&start(&model, data.path()), json!({"prompt": "Write."})).await;
    let ending = &asked.last().unwrap()["ending"];
    assert_eq!(ending["type"], "pending", "{asked:?}");
    assert!(
        ending["request"]["data"]["preview"]
            .as_str()
            .unwrap()
            .contains("+Old pond")
    );
    assert!(!data.path().join("files/haiku.txt").exists());

    let app = start(&model, data.path());
    assert_eq!(history(&app).await["requests"], json!([ending["request"]]));
    let yes = json!({"answer": {"id": ending["request"]["id"], "ok": true}});
    let done = events(&app, yes.clone()).await;
    let results = done.iter().filter(|it| it["type"] == "tool-result");
    let results = Vec::from_iter(results.map(|it| &it["result"]["content"][0]["text"]));
    assert!(
        results.len() == 2 && results[1].as_str().unwrap().contains("Old pond"),
        "{done:?}"
    );
    let last = done.last().unwrap();
    assert_eq!(
        (&last["ending"], &last["text"]),
        (&json!({"type": "done"}), &json!("Written."))
    );
    assert_eq!(last["usage"], history(&app).await["usage"]);

    let again = events(&app, yes).await;
    assert!(
        again[0]["message"]
            .as_str()
            .unwrap()
            .contains("no call in this chat waits")
    );
}

#[tokio::test]
async fn a_chat_has_one_run_at_a_time_and_keeps_what_a_browser_saw_before_it_left() {
    let start_of_reply = json!({"choices": [{"delta": {"content": "Once upon"}}]});
    let model = ScriptedProvider::queue(Service::Vllm, [Sent::events([&start_of_reply]).stalled()]);
    let data = TempDir::new().unwrap();
    let app = start(&model, data.path());
    let mut stream = post(&app, json!({"prompt": "Tell a story."})).await;
    let first = stream.chunk().await.unwrap().unwrap();
    assert!(String::from_utf8_lossy(&first).contains("Once upon"));
    assert_eq!(
        post(&app, json!({"prompt": "Another."})).await.status(),
        409
    );

    drop(stream);
    let history = history(&app).await;
    assert_eq!(history["messages"][1]["content"]["text"], "Once upon");
    assert_eq!(history["usage"]["isEstimate"], true);
}
