use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use toolnexus_core::{Context, FnTool, Request, RequestKind};

const DESCRIPTION: &str = "Asks the user one or more questions, and waits for the answers. \
    Use it for a choice that is theirs to make.";

#[derive(Serialize, Deserialize, JsonSchema)]
struct Args {
    /// The questions, in the order to ask them.
    #[schemars(length(min = 1))]
    questions: Vec<Question>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Question {
    /// The whole question.
    question: String,
    /// A label of a few words.
    #[serde(skip_serializing_if = "Option::is_none")]
    header: Option<String>,
    /// The answers to choose from. Leave them out for a free answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    options: Option<Vec<String>>,
    /// Whether several options may be chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    multiple: Option<bool>,
}

pub(super) fn tool() -> FnTool {
    FnTool::new("question", DESCRIPTION, ask).with_hints(super::read_only_hints())
}

async fn ask(args: Args, cx: Context) -> Result<Value> {
    let prompt: Vec<&str> = args
        .questions
        .iter()
        .map(|asked| &*asked.question)
        .collect();
    let request = Request::new(RequestKind::Question, prompt.join("\n")).with_data(json!(args));
    let answer = cx.ask(request.with_resumable(true)).await?;
    if !answer.is_accepted() {
        bail!(
            "the user did not answer: {}",
            answer.reason().unwrap_or("cancelled")
        );
    }
    Ok(answer
        .data()
        .cloned()
        .unwrap_or("The user agreed, and added nothing.".into()))
}
