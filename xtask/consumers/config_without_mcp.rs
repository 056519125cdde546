use serde_json::json;
use toolnexus::Toolkit;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let document = json!({"openapi": "3.1.0", "paths": {"/a": {"get": {"operationId": "list"}}}});
    std::fs::write("shop.json", document.to_string())?;
    let config = json!({
        "mcpServers": {"git": {"command": "git-server"}},
        "openapi": {"shop": {"spec": "shop.json", "baseUrl": "http://127.0.0.1:1"}},
        "agents": {"planner": {"enabled": false, "card": "http://127.0.0.1:1"}},
    });
    let toolkit = Toolkit::builder().mcp_config(config).build().await?;

    assert!(toolkit.get("shop_list").is_some());
    assert!(toolkit.report().source("a2a:planner").is_some());
    assert_eq!(
        toolkit.report().problems(),
        ["toolkit: <config>: each MCP server is left out: this build lacks the feature `mcp`"]
    );
    Ok(())
}
