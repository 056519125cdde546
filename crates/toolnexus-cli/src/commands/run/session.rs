//! Loads and saves the conversation in the `--session` file.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use toolnexus::llm::{Chat, Conversation};
use toolnexus_io::{document, home, private_file, text};

const MAX_SIZE: u64 = 1 << 30;

pub(super) struct Session(Option<LockedFile>);

/// A session file that is locked against other runs. Saving replaces the file, which would lose a
/// lock on it, so the lock is on a separate file in the same folder.
struct LockedFile {
    path: PathBuf,
    _lock: File,
}

impl Session {
    /// Locks and reads the session file, if there is one. It also writes the file straight away, so
    /// that an unwritable path fails before any request is sent to the model.
    pub(super) fn open(path: Option<&Path>) -> anyhow::Result<(Self, Conversation)> {
        let Some(path) = path.map(home::expand) else {
            return Ok((Self(None), Conversation::new()));
        };
        let opened = LockedFile::acquire(&path).and_then(|file| Ok((file.read()?, file)));
        let (conversation, file) =
            opened.with_context(|| format!("cannot open the session {}", path.display()))?;
        file.write(&conversation)?;
        Ok((Self(Some(file)), conversation))
    }

    pub(super) fn save(&self, chat: &Chat) -> anyhow::Result<()> {
        self.0
            .iter()
            .try_for_each(|file| file.write(&chat.conversation()))
    }
}

impl LockedFile {
    fn acquire(path: &Path) -> anyhow::Result<Self> {
        // Resolve links, so that saving replaces a link's target and not the link itself.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        path.parent().map(private_file::create_folder).transpose()?;
        let lock = File::create(lock_file(&path))?;
        // Fail only if another run holds the lock. A file system that does not support locks is
        // still usable.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("another run is using it");
        }
        Ok(Self { path, _lock: lock })
    }

    fn read(&self) -> anyhow::Result<Conversation> {
        let text = match text::read_exact(&self.path, MAX_SIZE) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            text => text?,
        };
        let json =
            document::parse_json(&text).map_err(|error| anyhow!("it is not JSON, at {error}"))?;
        let conversation: Option<Conversation> = serde_json::from_value(json)
            .context("it holds no conversation that this release can read")?;
        Ok(conversation.unwrap_or_default())
    }

    fn write(&self, conversation: &Conversation) -> anyhow::Result<()> {
        private_file::write(&self.path, &serde_json::to_vec_pretty(conversation)?)
            .with_context(|| format!("cannot save the session {}", self.path.display()))
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        drop(std::fs::remove_file(lock_file(&self.path)));
    }
}

fn lock_file(session: &Path) -> PathBuf {
    let name = session.file_name().unwrap_or_default().display();
    session.with_file_name(format!(".{name}.toolnexus-lock"))
}
