use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;
use toolnexus_core::{Context, FnTool, Hints, InnerCalls};

use crate::host;
use crate::protocol::Limits;

pub(crate) const RUN_CODE: &str = "run_code";

const DESCRIPTION: &str = "Runs JavaScript that calls tools: `await tools.NAME({…})`. Use it to filter, \
    join or pass on data, since you get only what the code logs with `console.log` and returns. A call gives a \
    plain value: the tool's structured result, else its text parsed as JSON, else its text. \
    `tools.NAME.text({…})` gives the text as it is. A call that fails throws. `Promise.all` works. A result with \
    images is a list of its parts, and you see an image that you log or return. There are no files, network, \
    timers or imports, and no variable outlasts a run.";

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The body of an async function, in plain JavaScript.
    code: String,
}

/// The limits of a script, and where it runs.
///
/// A script that passes a limit ends with a failed result, which names the limit and the calls that
/// had already run.
///
/// # Examples
///
/// ```
/// use std::time::Duration;
/// use toolnexus_code::CodeConfig;
///
/// let run_code = CodeConfig::new()
///     .max_compute_time(Duration::from_secs(20))
///     .process("toolnexus")
///     .into_tool();
/// ```
#[derive(Clone, Debug)]
pub struct CodeConfig {
    pub(crate) limits: Limits,
    pub(crate) max_scripts: usize,
    pub(crate) program: Option<PathBuf>,
}

impl CodeConfig {
    /// Creates the default limits, for scripts that each run on a thread of this process.
    pub fn new() -> Self {
        Self {
            limits: Limits {
                time: Duration::from_secs(5),
                memory: 64 << 20,
                calls: 1000,
                output: 64 << 10,
            },
            max_scripts: 16,
            program: None,
        }
    }

    /// Sets how long a script may compute. The default is 5 seconds. The time in which it only waits
    /// for tools or for a person does not count.
    pub fn max_compute_time(mut self, time: Duration) -> Self {
        // No script runs for a day, and a far longer time would overflow the clock.
        self.limits.time = time.min(Duration::from_secs(24 * 60 * 60));
        self
    }

    /// Sets how many bytes a script may hold. The default is 64 MiB, and the least is 1 MiB.
    ///
    /// A result needs room for its text and for the value that is parsed from it.
    pub fn max_memory(mut self, bytes: usize) -> Self {
        self.limits.memory = bytes.max(1 << 20);
        self
    }

    /// Sets how many calls a script may make. The default is 1,000.
    pub fn max_calls(mut self, calls: usize) -> Self {
        self.limits.calls = calls;
        self
    }

    /// Sets how many bytes of text a script may log and return. The default is 64 KiB.
    pub fn max_output(mut self, bytes: usize) -> Self {
        self.limits.output = bytes;
        self
    }

    /// Sets how many scripts may run at once, for all callers together. The default is 16. One that
    /// waits for an approval counts too.
    pub fn max_scripts(mut self, scripts: usize) -> Self {
        self.max_scripts = scripts.min(Semaphore::MAX_PERMITS);
        self
    }

    /// Runs each script in a child process, which is killed if it does not stop. By default a script
    /// runs on a thread.
    ///
    /// `program` is the `toolnexus` command, or any program whose `main` begins with
    /// [`serve_engine`](crate::serve_engine), such as your own.
    ///
    /// On a thread, every limit is kept as far as the call's result goes. But a script can get into
    /// work that the engine does not interrupt, and a thread cannot be killed. It then uses a core and
    /// counts as a running script until that work ends, which may be never. And a memory bug in the
    /// engine, which is written in C, is one in your program. Use a process for code that somebody
    /// may have planted.
    pub fn process(mut self, program: impl Into<PathBuf>) -> Self {
        self.program = Some(program.into());
        self
    }

    /// Makes the tool `run_code`, whose scripts reach the other tools of the source that it is in.
    ///
    /// It has no effect [but through those](InnerCalls::Only), so a policy asks about each of them and
    /// not about the script. Its hints say that it may do anything, since a client of a server sees
    /// only this call.
    pub fn into_tool(self) -> FnTool {
        let (slots, config) = (Arc::new(Semaphore::new(self.max_scripts)), Arc::new(self));
        let run = move |Args { code }, cx: Context| {
            let (config, slots) = (Arc::clone(&config), Arc::clone(&slots));
            async move { Ok(host::run(&config, slots, &code, &cx).await?) }
        };
        let hints = Hints::new().read_only(false).destructive(true);
        FnTool::new(RUN_CODE, DESCRIPTION, run)
            .with_hints(hints.open_world(true))
            .with_inner_calls(InnerCalls::Only)
    }
}

impl Default for CodeConfig {
    fn default() -> Self {
        Self::new()
    }
}
