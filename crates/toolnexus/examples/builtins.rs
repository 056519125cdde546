//! With no options, a toolkit has the ten built-in tools.

use toolnexus::Toolkit;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let toolkit = Toolkit::builder().build().await?;

    let tools = toolkit.tools();
    let names: Vec<&str> = tools.iter().map(|tool| tool.spec().name()).collect();
    assert_eq!(
        names.join(" "),
        "bash read write edit grep glob webfetch question apply_patch todowrite"
    );
    Ok(toolkit.close().await?)
}
