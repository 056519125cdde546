//! A server, a skill and a tool are switched off. The server is never contacted.

use serde_json::json;
use toolnexus::skills::Skill;
use toolnexus::{Status, Toolkit};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let toolkit = Toolkit::builder()
        .mcp_config(json!({"docs": {"type": "remote", "url": "https://docs.invalid/mcp", "enabled": false}}))
        .skills([
            Skill::new("keep", "Stays on.", "Do this."),
            Skill::new("drop", "Goes away.", "Do that."),
        ])
        .disable_skills(["drop"])
        .disable_tools(["nonexistent_tool"])
        .build()
        .await?;

    assert_eq!(toolkit.mcp_status()["docs"], Status::Disabled);
    let prompt = toolkit.skills_prompt();
    let listed: Vec<&str> = prompt
        .lines()
        .filter(|line| line.starts_with("- "))
        .collect();
    assert_eq!(listed, ["- **keep**: Stays on."]);
    Ok(toolkit.close().await?)
}
