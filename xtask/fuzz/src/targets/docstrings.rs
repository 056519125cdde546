//! An input is a script in Python or R, or else the documentation of a function in both.
//!
//! Each tool has a valid schema, which lists its parameters. No documentation makes a tool or one of
//! its parameters go missing.

use tempfile::TempDir;
use toolnexus_core::ToolSource;
use toolnexus_scripts::{ScriptRegistry, ScriptsConfig};

use super::{block_on, write};
use crate::valid_schema::assert_usable;

pub(super) fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    // Imports are followed. Three dots stay within the folders that `scan` makes.
    let code = String::from_iter(text.split_whitespace()).replace("/,", "");
    if code.contains("....") || code.contains('/') {
        return;
    }
    if text.contains("def ") {
        scan("tool_a.py", &text);
    } else if text.contains("function") {
        scan("tool_a.R", &text);
    } else if !text.contains(['\\', '\r', '\0']) && !text.contains("\"\"\"") {
        let python = format!("def f(a, b=None):\n    \"\"\"@tool\n{text}\n\"\"\"\n");
        assert_eq!(scan("tool_a.py", &python), [["a", "b"]], "{python}");
        let roxygen = text.replace('\n', "\n#' ");
        let r = format!("#' {roxygen}\n#' @keywords mcpr_tool\nf <- function(a, b = 1) a\n");
        assert_eq!(scan("tool_a.R", &r), [["a", "b"]], "{r}");
    }
}

/// Returns the parameters of each tool.
fn scan(name: &str, script: &str) -> Vec<Vec<String>> {
    let top = TempDir::new().unwrap();
    let folder = top.path().join("a/b/c");
    write(&folder.join(name), script);
    let models = include_str!("../../../../fixtures/python-calls/models.py");
    write(&folder.join("models.py"), models);
    let registry = ScriptRegistry::new(ScriptsConfig::new().dir(folder));
    let tools = block_on(registry.tools()).unwrap();
    assert_usable(&tools);
    Vec::from_iter(tools.iter().map(|tool| {
        let schema = tool.spec().input_schema();
        let names = Vec::from_iter(schema["properties"].as_object().unwrap().keys().cloned());
        let mut required = schema["required"].as_array().unwrap().iter();
        assert!(required.all(|it| names.iter().any(|name| it == name)));
        names
    }))
}
