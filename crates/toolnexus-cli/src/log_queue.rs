//! Writes log text on a thread, so that a slow disk or an unread stderr holds up no call.
//!
//! All log text passes here, that of other crates too, so this is where its secrets are hidden.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;

/// A log that grows beyond this size is renamed to `NAME.log.old`, replacing the previous one.
const MAX_FILE: u64 = 10 << 20;
/// How many bytes may wait for one destination. More lines are dropped, and counted.
const MAX_WAITING: usize = 4 << 20;
const MAX_FLUSH_WAIT: Duration = Duration::from_secs(1);

/// Stderr has a thread of its own, so that it cannot hold up the files.
static STDERR: Queue = Queue::new();
static FILES: Queue = Queue::new();

struct Queue {
    state: Mutex<State>,
    changed: Condvar,
    thread: Once,
}

struct State {
    /// The text for each file, and for stderr under `None`.
    waiting: BTreeMap<Option<PathBuf>, Waiting>,
    is_writing: bool,
}

#[derive(Default)]
struct Waiting {
    text: String,
    dropped_lines: usize,
}

/// Queues whole lines for stderr.
pub(crate) fn to_stderr(lines: &str) {
    STDERR.push(None, lines);
}

/// Queues whole lines for a file.
pub(crate) fn to_file(file: PathBuf, lines: &str) {
    FILES.push(Some(file), lines);
}

/// Waits a short time for all that is queued to be written.
pub(crate) fn flush() {
    for queue in [&FILES, &STDERR] {
        let is_busy = |state: &mut State| state.is_writing || !state.waiting.is_empty();
        drop(
            queue
                .changed
                .wait_timeout_while(queue.state(), MAX_FLUSH_WAIT, is_busy),
        );
    }
}

impl Queue {
    const fn new() -> Self {
        Self {
            state: Mutex::new(State {
                waiting: BTreeMap::new(),
                is_writing: false,
            }),
            changed: Condvar::new(),
            thread: Once::new(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn push(&'static self, destination: Option<PathBuf>, lines: &str) {
        self.thread
            .call_once(|| drop(std::thread::Builder::new().spawn(|| self.write_forever())));
        let mut state = self.state();
        let was_empty = state.waiting.is_empty();
        let waiting = state.waiting.entry(destination).or_default();
        match waiting.text.len() < MAX_WAITING {
            true => waiting.text += lines,
            false => waiting.dropped_lines += 1,
        }
        if was_empty {
            self.changed.notify_all();
        }
    }

    fn write_forever(&self) {
        loop {
            let mut state = self.state();
            state.is_writing = false;
            self.changed.notify_all();
            let woken = self.changed.wait_while(state, |it| it.waiting.is_empty());
            let mut state = woken.unwrap_or_else(PoisonError::into_inner);
            state.is_writing = true;
            let batch = std::mem::take(&mut state.waiting);
            drop(state);
            for (
                destination,
                Waiting {
                    mut text,
                    dropped_lines,
                },
            ) in batch
            {
                if dropped_lines > 0 {
                    text += &format!(
                        "{dropped_lines} lines are left out: they came faster than they could be written\n"
                    );
                }
                let text = toolnexus::hide_secrets(text);
                // There is nowhere left to report that a log cannot be written.
                drop(match destination {
                    Some(file) => append(&file, &text),
                    None => io::stderr().write_all(text.as_bytes()),
                });
            }
        }
    }
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::options().append(true).create(true).open(path)?;
    file.write_all(text.as_bytes())?;
    if file.metadata()?.len() > MAX_FILE {
        fs::rename(path, path.with_extension("log.old"))?;
    }
    Ok(())
}
