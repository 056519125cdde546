//! The file of `--session`.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use toolnexus::llm::{Chat, Conversation};
use toolnexus_io::{document, home, private_file, text};

const MAX_SIZE: u64 = 1 << 30;

pub(super) struct Session(Option<Held>);

/// A file that no other run may use. A save replaces it, so the lock is on another beside it.
struct Held {
    path: PathBuf,
    _lock: File,
}

impl Session {
    /// It writes the file at once, so that one which cannot be written costs no turn.
    pub(super) fn open(path: Option<&Path>) -> anyhow::Result<(Self, Conversation)> {
        let Some(path) = path.map(home::expand) else {
            return Ok((Self(None), Conversation::new()));
        };
        let opened = Held::take(&path).and_then(|held| Ok((held.read()?, held)));
        let (conversation, held) =
            opened.with_context(|| format!("cannot open the session {}", path.display()))?;
        held.write(&conversation)?;
        Ok((Self(Some(held)), conversation))
    }

    pub(super) fn save(&self, chat: &Chat) -> anyhow::Result<()> {
        self.0
            .iter()
            .try_for_each(|held| held.write(&chat.conversation()))
    }
}

impl Held {
    fn take(path: &Path) -> anyhow::Result<Self> {
        // A link stays a link.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        path.parent().map(private_file::create_folder).transpose()?;
        let lock = File::create(lock_file(&path))?;
        // A file system with no locks is no reason to refuse.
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

impl Drop for Held {
    fn drop(&mut self) {
        drop(std::fs::remove_file(lock_file(&self.path)));
    }
}

fn lock_file(session: &Path) -> PathBuf {
    let name = session.file_name().unwrap_or_default().display();
    session.with_file_name(format!(".{name}.toolnexus-lock"))
}
