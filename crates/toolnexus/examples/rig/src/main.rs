//! A rig agent with the tools of a toolkit: `cargo run -- mcp.json MODEL PROMPT`.
//!
//! rig reads `OPENAI_API_KEY` and `OPENAI_BASE_URL`.

use rig::prelude::*;
use rig::providers::openai::OpenAI;
use rig::tool::{DynamicTool, ToolOutput};
use toolnexus::{ToolResult, ToolSpec, Toolkit};

/// A call goes through the toolkit, so its guards and switches hold. The model reads any failure.
fn for_rig(toolkit: &Toolkit, spec: &ToolSpec) -> anyhow::Result<DynamicTool> {
    let (toolkit, name) = (toolkit.clone(), spec.name().to_owned());
    let schema = spec.input_schema().clone();
    Ok(DynamicTool::new(
        name.clone().try_into()?,
        spec.description(),
        schema,
        move |args| {
            let (toolkit, name) = (toolkit.clone(), name.clone());
            Box::pin(async move {
                let result = toolkit.execute(&name, args).await;
                Ok(ToolOutput::text(
                    result.unwrap_or_else(ToolResult::from).output(),
                ))
            })
        },
    ))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let [_, config, model, prompt] = &Vec::from_iter(std::env::args())[..] else {
        anyhow::bail!("give a config, a model and a prompt");
    };
    let toolkit = Toolkit::builder()
        .mcp_config(config)
        .builtins(false)
        .build()
        .await?;

    let tools = toolkit.tools();
    let tools = tools.iter().map(|tool| for_rig(&toolkit, tool.spec()));
    let agent = AgentBuilder::new(OpenAI::from_env()?.completion(model))
        .preamble(toolkit.instructions().unwrap_or_default())
        .dynamic_tools(tools.collect::<Result<_, _>>()?)
        .default_max_turns(10)
        .build();

    println!("{}", agent.prompt(prompt).await?.output());
    Ok(toolkit.close().await?)
}
