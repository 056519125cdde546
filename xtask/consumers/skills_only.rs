use toolnexus::{Error, Toolkit};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let args: Vec<String> = std::env::args().collect();
    // `builtins(false)` compiles without its feature.
    let builder = Toolkit::builder().skills_dir(&args[2]).builtins(false);
    let toolkit = builder.build().await?;

    assert!(toolkit.skills_prompt().contains("hello-world"));
    toolkit.close().await
}
