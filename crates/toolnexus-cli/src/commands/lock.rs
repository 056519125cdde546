use anyhow::Context as _;
use toolnexus::Toolkit;

use super::{Outcome, with_toolkit};
use crate::args::Sources;
use crate::console::Console;
use crate::load;

pub(super) async fn run(mut sources: Sources, check: bool) -> anyhow::Result<Outcome> {
    let file = sources.lock.take();
    let file = file.context("name the lock file, as in `toolnexus lock --lock tools.lock`")?;
    // A flag such as `--read-only` leaves the user's config unread, and would empty the lock.
    anyhow::ensure!(
        sources.names_any() || !sources.config_files().is_empty(),
        "there is nothing to lock, since no config is read and no source is named"
    );
    // A lock has what the servers say now, to a client such as `serve`. So neither the cache nor a
    // shared gateway is asked.
    sources.lazy = false;
    with_toolkit(sources.builder_for_serving()?, async |toolkit: &Toolkit| {
        let (console, shown) = (Console::local(), file.display());
        load::wait(toolkit, &console, |_| true).await;
        load::warn(&console, &toolkit.report());
        let diff = match check {
            true => toolkit.check_lock(&file).await?,
            false => toolkit.write_lock(&file).await?,
        };
        console.result(&diff.to_string())?;
        for source in diff.unlisted() {
            console.note(format_args!(
                "{source} could not be listed, so {shown} keeps what it had of it."
            ));
        }
        console.note(match (diff.is_empty(), check) {
            (true, _) => format!("Nothing differs from {shown}."),
            (false, true) => {
                format!("The tools differ from {shown}. `toolnexus lock` accepts that.")
            }
            (false, false) => format!("Wrote {shown}. Review it before you rely on it."),
        });
        let has_failed = check && !diff.is_empty() || !diff.unlisted().is_empty();
        Ok(if has_failed {
            Outcome::Failed
        } else {
            Outcome::Done
        })
    })
    .await
}
