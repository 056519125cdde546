//! The R and Python functions in `fixtures/scripts`. The calls need `Rscript` and `python3`.
#![expect(clippy::print_stdout, reason = "this is a demonstration")]

use serde_json::json;
use toolnexus::Toolkit;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let toolkit = Toolkit::builder()
        .scripts_dir(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../fixtures/scripts"
        ))
        .build()
        .await?;

    for (name, args) in [
        (
            "commonest",
            json!({"text": "to be or not to be", "limit": 2}),
        ),
        ("describe", json!({"values": [2, 4, 9]})),
    ] {
        println!("{name}: {}", toolkit.execute(name, args).await?.output());
    }
    Ok(toolkit.close().await?)
}
