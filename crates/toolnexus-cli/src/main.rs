//! The `toolnexus` command: its arguments, its printing, and the gateway that commands can share.

mod args;
mod arguments;
mod ask;
mod commands;
mod console;
mod input;
mod load;
mod log;
mod log_queue;
mod output;
mod schema;
#[cfg_attr(not(unix), path = "shared/unsupported.rs")]
mod shared;
mod signals;
mod telemetry;

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use crate::args::{Cli, Command, GatewayStage};
use crate::commands::Outcome;
use crate::telemetry::Telemetry;

fn main() -> ExitCode {
    if let Some(code) = toolnexus::code::serve_engine() {
        return code;
    }
    let cli = Cli::parse_strictly();
    ExitCode::from(match run(cli) {
        Ok(Outcome::Done) => 0,
        Ok(Outcome::Failed) => 1,
        Ok(Outcome::Interrupted) => 130,
        // A closed pipe is not a failure: a reader such as `head` has all that it wants.
        Err(error)
            if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) =>
        {
            0
        }
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            2
        }
    })
}

fn run(cli: Cli) -> anyhow::Result<Outcome> {
    if matches!(&cli.command, Command::Serve(args) if args.as_gateway == Some(GatewayStage::Detach))
    {
        return shared::detach(&cli.sources);
    }
    let telemetry = Telemetry::start(&cli.command);
    log::init(cli.sources.log_dir.as_deref(), telemetry.as_ref())?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(commands::run(cli));
    // A read of stdin cannot be cancelled, and would keep the runtime from ending.
    runtime.shutdown_background();
    if let Some(telemetry) = telemetry {
        telemetry.flush();
    }
    log_queue::flush();
    input::restore_terminal();
    outcome
}

/// Whether there is a terminal at which the user can be asked a question.
fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}
