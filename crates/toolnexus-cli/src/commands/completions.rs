use clap::CommandFactory;
use clap_complete::Shell;

use super::Outcome;
use crate::args::Cli;
use crate::output;

pub(super) fn run(shell: Shell) -> anyhow::Result<Outcome> {
    // Generate into a buffer, because clap_complete panics if a write fails, as it does on a closed
    // pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "toolnexus", &mut script);
    output::result(&String::from_utf8(script)?)?;
    Ok(Outcome::Done)
}
