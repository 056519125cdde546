use std::sync::Arc;

use anyhow::{Context as _, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use toolnexus_core::{Context, FnTool};

use crate::text;
use crate::transaction::Transaction;
use crate::workspace::{Access, Workspace};

const DESCRIPTION: &str = "Replaces a piece of text in a file, and leaves all else as it is. \
    Read the file first, and give enough of the text that it occurs only once.";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Args {
    /// The file, as an absolute path or from the working folder.
    path: String,
    /// The text to replace, exactly as it stands in the file.
    old_string: String,
    /// The text to put in its place.
    new_string: String,
    /// Replace every occurrence, instead of failing if there are several.
    replace_all: Option<bool>,
}

pub(super) fn tool(workspace: Arc<Workspace>) -> FnTool {
    let run = move |args: Args, cx: Context| edit(&workspace, &args, &cx);
    FnTool::new("edit", DESCRIPTION, run).with_hints(super::destructive_hints())
}

fn edit(workspace: &Workspace, args: &Args, cx: &Context) -> Result<String> {
    let target = workspace.resolve(&args.path, Access::Write)?;
    let mut transaction = Transaction::begin([&target], cx)?;
    let all = args.replace_all.unwrap_or(false);
    let (bytes, count) = text::replace(&target.read()?, &args.old_string, &args.new_string, all)
        .with_context(|| format!("cannot edit {target}"))?;
    transaction.write(&target, &bytes, None)?;
    transaction.commit()?;
    let plural = if count == 1 { "" } else { "s" };
    Ok(format!("Replaced {count} occurrence{plural} in {target}."))
}
