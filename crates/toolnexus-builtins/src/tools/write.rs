use std::sync::Arc;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use toolnexus_core::{Context, FnTool};

use crate::transaction::Transaction;
use crate::workspace::{Access, Workspace};

const DESCRIPTION: &str = "Creates a file, or replaces all of it. Missing folders are created. \
    To change part of a file, use `edit`.";

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The file, as an absolute path or from the working folder.
    path: String,
    /// All of the file's new text.
    content: String,
}

pub(super) fn tool(workspace: Arc<Workspace>) -> FnTool {
    let run = move |args: Args, cx: Context| write(&workspace, &args, &cx);
    FnTool::new("write", DESCRIPTION, run).with_hints(super::destructive_hints().idempotent(true))
}

fn write(workspace: &Workspace, args: &Args, cx: &Context) -> Result<String> {
    ensure!(
        !args.path.ends_with(std::path::is_separator),
        "`{}` names a folder, not a file",
        args.path
    );
    let target = workspace.resolve(&args.path, Access::Write)?;
    let mut transaction = Transaction::begin([&target], cx)?;
    transaction.write(&target, args.content.as_bytes(), None)?;
    transaction.commit()?;
    Ok(format!("Wrote {} bytes to {target}.", args.content.len()))
}
