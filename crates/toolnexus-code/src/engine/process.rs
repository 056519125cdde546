//! The engine as a child process, which talks to its host on stdin and stdout.

use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;

use super::Host;
use crate::protocol::{self, ENGINE_FLAG, Input, Step};

/// Runs one script, if this process was started for that by
/// [`CodeConfig::process`](crate::CodeConfig::process). Otherwise it returns `None` at once.
///
/// Call it first in `main`, before you parse arguments or start a runtime.
///
/// # Examples
///
/// ```
/// use std::process::ExitCode;
/// use toolnexus_code::{CodeConfig, serve_engine};
///
/// fn main() -> std::io::Result<ExitCode> {
///     if let Some(code) = serve_engine() {
///         return Ok(code);
///     }
///     let config = CodeConfig::new().process(std::env::current_exe()?);
///     // The rest of your program.
///     Ok(ExitCode::SUCCESS)
/// }
/// ```
pub fn serve_engine() -> Option<ExitCode> {
    std::env::args_os().nth(1).filter(|it| it == ENGINE_FLAG)?;
    Some(
        match super::spawn(Parent, Arc::default()).map(|it| it.join()) {
            Ok(Ok(())) => ExitCode::SUCCESS,
            _ => ExitCode::FAILURE,
        },
    )
}

struct Parent;

impl Host for Parent {
    fn receive(&mut self) -> Option<Input> {
        let (mut stdin, mut length, mut bytes) = (io::stdin().lock(), [0; 8], Vec::new());
        stdin.read_exact(&mut length).ok()?;
        stdin
            .take(u64::from_be_bytes(length))
            .read_to_end(&mut bytes)
            .ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    fn send(&mut self, step: Step) {
        let mut stdout = io::stdout().lock();
        let sent = protocol::frame(&step).and_then(|bytes| stdout.write_all(&bytes));
        // If the host has gone, the next `receive` says so.
        drop(sent.and_then(|()| stdout.flush()));
    }

    /// The system ends a script whose host was killed and so cannot kill it. And code that has got
    /// out of the engine can open no file and no socket.
    #[cfg(unix)]
    fn confine(&mut self, limits: &protocol::Limits) {
        use rustix::process::{Resource, Rlimit, setrlimit};

        // Reading results and writing calls takes time beside the script's own.
        let seconds = 2 * limits.time.as_secs() + 5;
        for (resource, most) in [
            (Resource::Cpu, seconds),
            (Resource::Core, 0),
            (Resource::Nofile, 0),
        ] {
            let (current, maximum) = (Some(most), Some(most));
            // It fails only if the limit is lower already.
            let _ = setrlimit(resource, Rlimit { current, maximum });
        }
    }
}
