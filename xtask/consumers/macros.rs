//! Its one dependency of ours is renamed, and it has no serde or schemars of its own.

use ours::{Annotated, Context, ToolList, ToolSourceExt, tool, tools};
use serde_json::json;

/// Greets somebody.
#[tool(read_only)]
async fn greet(name: &str, cx: &Context) -> String {
    format!("Hello, {name}, from {:?}", cx.caller())
}

struct Factor(i64);

#[tools]
impl Factor {
    /// Multiplies.
    #[tool]
    fn times(&self, numbers: Vec<i64>) -> Vec<i64> {
        numbers.iter().map(|number| number * self.0).collect()
    }
}

#[tokio::main]
async fn main() -> Result<(), ours::Error> {
    let mine = ToolList::new(
        "mine",
        Factor(3).into_tools().into_iter().chain([greet::tool()]),
    );
    assert_eq!(
        mine.execute("greet", json!({"name": "Ada"}))
            .await?
            .output(),
        "Hello, Ada, from None"
    );
    assert_eq!(
        mine.execute("times", json!({"numbers": [1, 2]}))
            .await?
            .output(),
        "[3,6]"
    );
    Ok(())
}
