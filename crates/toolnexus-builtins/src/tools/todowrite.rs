use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use toolnexus_core::{FnTool, ToolResult};

const DESCRIPTION: &str = "Sets your list of tasks. Send the whole list each time, \
    and mark each task as soon as it is done.";

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// Every task, in order.
    todos: Vec<Todo>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Todo {
    /// Stays the same for a task from one call to the next.
    id: String,
    /// What to do.
    text: String,
    /// Whether it is done.
    completed: bool,
}

/// The tool keeps no state, because the model sends the whole list each time. The application can
/// read the list from the result's `todos` metadata.
pub(super) fn tool() -> FnTool {
    let run = |args: Args| async move {
        let lines: Vec<String> = args.todos.iter().map(line).collect();
        let text = if lines.is_empty() {
            "No tasks.".to_owned()
        } else {
            lines.join("\n")
        };
        ToolResult::text(text).with_metadata("todos", json!(args.todos))
    };
    FnTool::new("todowrite", DESCRIPTION, run).with_hints(super::read_only_hints())
}

fn line(todo: &Todo) -> String {
    let mark = if todo.completed { 'x' } else { ' ' };
    format!("[{mark}] {}", todo.text.replace('\n', " "))
}
