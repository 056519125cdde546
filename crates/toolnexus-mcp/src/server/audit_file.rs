//! Appends whole lines to the audit file, on a thread, and keeps track of what goes wrong.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use toolnexus_core::{Notice, NoticeKind};

/// How long a call's result waits for its line to be written.
const MAX_WRITE_WAIT: Duration = Duration::from_secs(1);
/// How long a write waits for another process to release the file.
const MAX_LOCK_WAIT: Duration = Duration::from_millis(500);
/// How many bytes may wait to be written. More lines are lost, and counted.
const MAX_QUEUED: usize = 64 << 20;

pub(super) struct AuditFile {
    lines: mpsc::Sender<String>,
    shared: Arc<Shared>,
}

struct Shared {
    path: PathBuf,
    state: Mutex<State>,
    /// How many lines the thread is done with.
    done: watch::Sender<u64>,
}

#[derive(Default)]
struct State {
    queued_lines: u64,
    queued_bytes: usize,
    /// Why the latest line could not be written.
    failure: Option<String>,
    lost: u64,
    is_locked: bool,
    is_stuck: bool,
}

impl AuditFile {
    pub(super) async fn open(path: PathBuf) -> Result<Self, String> {
        let shared = Arc::new(Shared {
            path,
            state: Mutex::default(),
            done: watch::Sender::new(0),
        });
        let ((lines, queue), writer) = (mpsc::channel(), Arc::clone(&shared));
        let start = move || {
            open(&writer.path)?;
            let write_all = move || queue.iter().for_each(|line: String| writer.write(&line));
            std::thread::Builder::new().spawn(write_all).map(drop)
        };
        match tokio::task::spawn_blocking(start)
            .await
            .unwrap_or_else(|error| Err(error.into()))
        {
            Ok(()) => Ok(Self { lines, shared }),
            Err(error) => Err(format!(
                "cannot write the audit file {}: {error}",
                shared.path.display()
            )),
        }
    }

    /// Hands a line to the thread, and returns its number if it is worth waiting for.
    pub(super) fn enqueue(&self, line: &Value) -> Option<u64> {
        let (line, mut state) = (format!("{line}\n"), self.shared.state.lock());
        let size = line.len();
        if state.queued_bytes >= MAX_QUEUED || self.lines.send(line).is_err() {
            self.shared
                .fail(&mut state, "too many lines are waiting".to_owned());
            return None;
        }
        state.queued_lines += 1;
        state.queued_bytes += size;
        (!state.is_stuck).then_some(state.queued_lines)
    }

    /// Writes a line, and waits a short time for that. A file that hangs does not hold up calls.
    pub(super) async fn write(&self, line: &Value) {
        let Some(number) = self.enqueue(line) else {
            return;
        };
        let mut done = self.shared.done.subscribe();
        let written = async { drop(done.wait_for(|done| *done >= number).await) };
        if tokio::time::timeout(MAX_WRITE_WAIT, written).await.is_err() {
            let mut state = self.shared.state.lock();
            state.is_stuck = *self.shared.done.borrow() < number;
            tracing::error!(
                "a write to the audit file {} does not end",
                self.shared.path.display()
            );
        }
    }

    pub(super) fn notices(&self) -> Vec<Notice> {
        let state = self.shared.state.lock();
        let failure = state.failure.as_ref();
        let messages = [
            failure.map(|cause| format!("calls run unrecorded, since the audit file cannot be written: {cause}")),
            (failure.is_none() && state.lost > 0).then(|| format!("calls that the audit file lacks: {}", state.lost)),
            state.is_stuck.then(|| "a write to the audit file does not end, so its lines wait in memory".to_owned()),
            state.is_locked.then(|| "another process keeps the audit file locked, so lines are added without the lock".to_owned()),
        ];
        let notice =
            |message| Notice::new(NoticeKind::Warning, message).at(&self.shared.path, None);
        messages.into_iter().flatten().map(notice).collect()
    }
}

impl Shared {
    fn write(&self, line: &str) {
        let outcome = self.append(line);
        let mut state = self.state.lock();
        (state.queued_bytes, state.is_stuck) = (state.queued_bytes - line.len(), false);
        match outcome {
            Ok(()) => state.failure = None,
            Err(error) => self.fail(&mut state, error.to_string()),
        }
        self.done.send_modify(|done| *done += 1);
    }

    fn fail(&self, state: &mut State, cause: String) {
        if state.failure.is_none() {
            tracing::error!(
                "cannot write the audit file {}: {cause}",
                self.path.display()
            );
        }
        (state.failure, state.lost) = (Some(cause), state.lost + 1);
    }

    /// The file is opened each time, so that it can be rotated.
    fn append(&self, line: &str) -> io::Result<()> {
        let mut file = open(&self.path)?;
        let was_locked = self.state.lock().is_locked;
        let has_lock = lock(
            &file,
            if was_locked {
                Duration::ZERO
            } else {
                MAX_LOCK_WAIT
            },
        );
        self.state.lock().is_locked = !has_lock;

        let length = file.metadata()?.len();
        // A process that crashed may have left half a line, which must not spoil this one. Without
        // the lock it may be a line that is being written, and the worst outcome is a blank line.
        let mut last = *b"\n";
        if length > 0 {
            file.seek(SeekFrom::End(-1))?;
            file.read_exact(&mut last)?;
        }
        let start = if last == *b"\n" { "" } else { "\n" };
        file.write_all(format!("{start}{line}").as_bytes())
            .inspect_err(|_| {
                // A full disk takes a part of the line. Without the lock, the end may be another's.
                if has_lock {
                    drop(file.set_len(length));
                }
            })
    }
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Windows locks only a file that is open for reading or for writing in full.
    options.read(true).append(true).create(true).open(path)
}

/// Returns `false` if another process holds the lock for all of `patience`. A file system that has
/// no locks counts as locked by us.
fn lock(file: &File, patience: Duration) -> bool {
    let began = Instant::now();
    while let Err(TryLockError::WouldBlock) = file.try_lock() {
        if began.elapsed() >= patience {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    true
}
