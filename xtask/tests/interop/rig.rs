//! The example that gives a toolkit to a rig agent. `cargo xtask interop` builds it.

use std::process::Command;

use fixture_servers::{ScriptedHttp, Sent};
use serde_json::{Value, json};

fn response(output: Value) -> Sent {
    Sent::json(
        &json!({"id": "r", "object": "response", "created_at": 1, "model": "m", "status": "completed", "output": output}),
    )
}

#[test]
#[ignore = "its peer is slow to set up, so it needs `cargo xtask interop --all`"]
fn a_rig_agent_gets_the_tools_their_results_and_their_refusals() {
    let call = |id, arguments: Value| json!({"type": "function_call", "id": id, "call_id": id, "name": "demo_count", "arguments": arguments.to_string(), "status": "completed"});
    let content = json!([{"type": "output_text", "text": "Three.", "annotations": []}]);
    let model = ScriptedHttp::queue([
        response(json!([
            call("a", json!({"text": "one two three"})),
            call("b", json!({}))
        ])),
        response(
            json!([{"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}]),
        ),
    ]);
    let config = json!({"demo": {"command": fixture_servers::demo_server()}});
    let output = Command::new(xtask::target("debug/rig-example"))
        .args([&config.to_string(), "m", "Count."])
        .envs([
            ("OPENAI_BASE_URL", &*model.url("/v1")),
            ("OPENAI_API_KEY", "k"),
            ("NO_PROXY", "*"),
        ])
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"Three.\n", "{output:?}");

    let last = model.received()[1].json().to_string();
    for part in [
        "demo_echo",
        "Use `count` to measure",
        r#"\"words\":3"#,
        "/text: is required",
    ] {
        assert!(last.contains(part), "`{part}` is not in {last}");
    }
}
