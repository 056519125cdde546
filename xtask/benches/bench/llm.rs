//! The loop, on the Responses API: OpenAI chat would not take 500 tools.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use fixture_servers::{Received, ScriptedHttp, Sent};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use toolnexus::llm::{LlmClient, Style};
use toolnexus::{FnTool, Tool, Toolkit};
use xtask::target;

use crate::bare::Bare;
use crate::measure::interleaved;
use crate::table::report;

const RIG: &str = r#"rig = { version = "=0.44.0", default-features = false, features = ["agent", "reqwest", "rmcp"] }
    rmcp = { version = "2", features = ["client", "transport-child-process"] }"#;

pub(crate) async fn turns() -> Result<()> {
    let rig = xtask::outside::probe("rig", RIG)?;
    let base = format!("http://127.0.0.1:{}/v1", ScriptedHttp::unrecorded(instant));
    for count in [10, 500] {
        // The server has two tools.
        let others: Vec<FnTool> = (2..count).map(other).collect();
        let server = target("release/demo-server");
        let config = json!({"s": {"command": server, "prefix": ""}});
        let toolkit = Toolkit::builder()
            .builtins(false)
            .mcp_config(config)
            .extra_tools(others.clone())
            .build()
            .await?;
        let client = |base: &str| {
            LlmClient::new(Style::OpenAiResponses, "instant")
                .base_url(base)
                .api_key("k")
        };
        let (ours, recorder) = (client(&base), ScriptedHttp::start(instant));
        let run = async |client: &LlmClient| {
            let outcome = client.run("Go.", toolkit.clone()).await?;
            ensure!(
                outcome.text() == "Done."
                    && outcome
                        .calls()
                        .filter(|(_, result)| result.output() == "hi")
                        .count()
                        == 2
            );
            Ok(())
        };
        run(&client(&recorder.url("/v1"))).await?;

        let bodies: Vec<Value> = recorder.received().iter().map(Received::json).collect();
        let (http, mcp) = (
            reqwest::Client::builder().no_proxy().build()?,
            Bare::start(&mut Command::new(&server)).await?,
        );
        let post = async |body: &Value| {
            let response = http
                .post(format!("{base}/responses"))
                .bearer_auth("k")
                .json(body)
                .send()
                .await?;
            anyhow::Ok(response.json::<Value>().await?)
        };
        let bare = async || {
            post(&bodies[0]).await?;
            tokio::try_join!(mcp.echo("echo", "hi"), mcp.echo("echo", "hi"))?;
            ensure!(post(&bodies[1]).await?["output"][0]["type"] == "message");
            Ok(())
        };
        let times = interleaved(2000, async || run(&ours).await, bare).await?;
        report(
            &format!("Two turns and two calls, with {count} tools"),
            "bare reqwest and rmcp",
            times,
            1.25,
        );

        let specs = tempfile::NamedTempFile::new()?;
        serde_json::to_writer(&specs, &Vec::from_iter(others.iter().map(Tool::spec)))?;
        let mut rig = Command::new(&rig)
            .args([&server, specs.path()])
            .envs([
                ("OPENAI_BASE_URL", &*base),
                ("OPENAI_API_KEY", "k"),
                ("NO_PROXY", "*"),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (mut prompts, answers) = rig
            .stdin
            .take()
            .zip(rig.stdout.take())
            .context("no pipes")?;
        let mut answers = BufReader::new(answers).lines();
        let by_rig = async || {
            prompts.write_all(b"Go.\n").await?;
            ensure!(answers.next_line().await?.as_deref() == Some("Done."));
            Ok(())
        };
        report(
            "The same",
            "rig",
            interleaved(300, async || run(&ours).await, by_rig).await?,
            None,
        );
    }
    Ok(())
}

/// About 800 bytes, as the tools of real servers are on average.
fn other(index: usize) -> FnTool {
    let text = "Says what the argument means, in a sentence of the usual length.";
    let properties = Value::from_iter((0..6).map(|n| {
        (
            format!("argument_{n}"),
            json!({"type": "string", "description": text}),
        )
    }));
    FnTool::new(format!("tool_{index}"), text, |_: Value| "")
        .with_input_schema(json!({"type": "object", "properties": properties}))
}

/// Calls `echo` twice, and answers once it has the results. It parses nothing.
fn instant(request: &Received) -> Sent {
    let call = |id| json!({"type": "function_call", "id": id, "call_id": id, "name": "echo", "arguments": r#"{"text":"hi"}"#, "status": "completed"});
    let content = json!([{"type": "output_text", "text": "Done.", "annotations": []}]);
    let output = match str::from_utf8(&request.body)
        .is_ok_and(|body| body.contains("function_call_output"))
    {
        true => {
            json!([{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}])
        }
        false => json!([call("a"), call("b")]),
    };
    Sent::json(
        &json!({"id": "r", "object": "response", "created_at": 1, "model": "instant", "status": "completed", "output": output}),
    )
}
