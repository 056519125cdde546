use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use tokio::sync::Mutex;
use toolnexus_core::{Error, ErrorKind, async_trait};
use toolnexus_io::{document, private_file, text};

use super::ConversationStore;
use super::journal::{self, Saved};
use crate::Conversation;

const MAX_SIZE: u64 = 1 << 30;
/// A file below this size is written whole at each save, which takes no longer than appending.
const SMALL: usize = 32 << 10;
/// A page that is reloaded asks for its conversation while the dropped run is still saving it.
const LOCK_WAIT: Duration = Duration::from_secs(1);

/// A file that holds one [`Conversation`] as JSON, and that only its owner can read.
///
/// Once it has 32 KiB, each change in a run is appended to a journal beside it, with `.journal` after
/// its name. So a save takes no longer as the conversation grows. When the run ends or pauses, the file is
/// written whole and the journal is removed. Opening the file applies a journal that a crash has left.
///
/// The file is locked against other processes and other calls of [`open`](Self::open), until the
/// last clone of this value is dropped.
///
/// # Examples
///
/// ```no_run
/// use toolnexus_core::ToolList;
/// use toolnexus_llm::{ConversationFile, LlmClient};
///
/// # async fn example(client: LlmClient, tools: ToolList) -> anyhow::Result<()> {
/// let (file, conversation) = ConversationFile::open("chat.json").await?;
/// let chat = client.chat_from(conversation, tools).with_store(file);
/// chat.run("Where were we?").await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct ConversationFile(Arc<Mutex<Files>>);

struct Files {
    path: PathBuf,
    /// Saving replaces the file, which would lose a lock on it, so the lock is on another.
    _lock: File,
    /// The line with which a journal for the file as it is now begins.
    first_line: Vec<u8>,
    is_small: bool,
    journal: Option<File>,
    /// This is `None` after a write has failed, so that the next save writes the whole file.
    saved: Option<Saved>,
}

impl ConversationFile {
    /// Locks and reads the file. If it is missing or empty, the conversation is a new one.
    ///
    /// The file is written at once, so that a path which cannot be written fails before a model is
    /// asked.
    ///
    /// # Errors
    ///
    /// [`InvalidStep`](ErrorKind::InvalidStep) if the file is still in use after a second. Another error if it holds
    /// something else, is over 1 GiB or cannot be written, or if its journal does not fit it. The
    /// file is then left as it is.
    pub async fn open(path: impl AsRef<Path>) -> Result<(Self, Conversation), Error> {
        let path = path.as_ref().to_owned();
        let (files, conversation) = blocking(move || {
            Files::open(&path)
                .with_context(|| format!("cannot open the session {}", path.display()))
        })
        .await?;
        Ok((Self(Arc::new(Mutex::new(files))), conversation))
    }

    async fn write(&self, conversation: &Conversation, is_whole: bool) -> Result<(), Error> {
        // The thread holds the lock, so a later save waits for it even if this future is dropped.
        let mut files = Arc::clone(&self.0).lock_owned().await;
        let conversation = conversation.clone();
        blocking(move || {
            let written = files.save(&conversation, is_whole);
            written.with_context(|| format!("cannot save the session {}", files.path.display()))
        })
        .await
    }
}

#[async_trait]
impl ConversationStore for ConversationFile {
    async fn save(&self, conversation: &Conversation) -> Result<(), Error> {
        self.write(conversation, false).await
    }

    async fn flush(&self, conversation: &Conversation) -> Result<(), Error> {
        self.write(conversation, true).await
    }
}

impl Files {
    fn open(path: &Path) -> anyhow::Result<(Self, Conversation)> {
        // Resolve links, so that saving replaces a link's target and not the link itself.
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        path.parent().map(private_file::create_folder).transpose()?;
        let mut files = Self {
            _lock: lock(&lock_file(&path))?,
            path,
            first_line: Vec::new(),
            is_small: true,
            journal: None,
            saved: None,
        };
        let conversation = files.read()?;
        private_file::remove_leftovers(&files.path);
        files.write_whole(&conversation)?;
        Ok((files, conversation))
    }

    fn read(&mut self) -> anyhow::Result<Conversation> {
        let text = or_missing(text::read_exact(&self.path, MAX_SIZE))?.unwrap_or_default();
        let json =
            document::parse_json(&text).map_err(|error| anyhow!("it is not JSON, at {error}"))?;
        let conversation: Option<Conversation> = serde_path_to_error::deserialize(json)
            .context("it holds no conversation that this release can read")?;
        // Whoever has removed or emptied the file wants to begin anew, without the journal too.
        let Some(conversation) = conversation else {
            or_missing(fs::remove_file(self.journal_path()))?;
            return Ok(Conversation::new());
        };
        let path = self.journal_path();
        let Some(file) = or_missing(File::options().read(true).write(true).open(&path))? else {
            return Ok(conversation);
        };
        let lines = text::read_limited(&file, 2 * MAX_SIZE)?;
        let conversation = journal::replay(&lines, &text, conversation).map_err(|why| {
            let path = path.display();
            anyhow!(
                "the journal {path} has later steps, but {why}. Remove it to go on without them"
            )
        })?;
        // The next line must not be joined to one that was cut short.
        let whole = lines.iter().rposition(|byte| *byte == b'\n');
        file.set_len(whole.map_or(0, |at| at as u64 + 1))?;
        self.journal = Some(File::options().append(true).open(&path)?);
        Ok(conversation)
    }

    fn save(&mut self, conversation: &Conversation, is_whole: bool) -> io::Result<()> {
        match self.saved.take().and_then(|it| it.line_for(conversation)) {
            Some(line) if line.is_empty() && (!is_whole || self.journal.is_none()) => {}
            Some(line) if !is_whole && !self.is_small => self.append(&line)?,
            _ => self.write_whole(conversation)?,
        }
        self.saved = Some(Saved::of(conversation));
        Ok(())
    }

    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        let journal = match &mut self.journal {
            Some(journal) => journal,
            None => {
                let path = self.journal_path();
                private_file::write(&path, &self.first_line)?;
                (self.journal).insert(File::options().append(true).open(path)?)
            }
        };
        let length = journal.metadata()?.len();
        // A disk that is full must not leave half a line before the next.
        (journal.write_all(line)).inspect_err(|_| drop(journal.set_len(length)))?;
        journal.sync_data()
    }

    fn write_whole(&mut self, conversation: &Conversation) -> io::Result<()> {
        let text = serde_json::to_string_pretty(conversation)?;
        let first_line = journal::line_of_file(&text);
        // If the process dies before the journal is removed, this line shows that it is used up.
        if self.journal.is_some() {
            self.append(&first_line)?;
        }
        private_file::write(&self.path, text.as_bytes())?;
        (self.first_line, self.is_small) = (first_line, text.len() < SMALL);
        if self.journal.take().is_some() {
            or_missing(fs::remove_file(self.journal_path()))?;
        }
        Ok(())
    }

    fn journal_path(&self) -> PathBuf {
        let mut path = self.path.clone().into_os_string();
        path.push(".journal");
        path.into()
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        drop(fs::remove_file(lock_file(&self.path)));
    }
}

impl fmt::Debug for ConversationFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConversationFile").finish_non_exhaustive()
    }
}

fn lock(path: &Path) -> anyhow::Result<File> {
    let deadline = Instant::now() + LOCK_WAIT;
    loop {
        let file = File::create(path)?;
        // Fail only if another run holds the lock. A file system that does not support locks is
        // still usable.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            if Instant::now() > deadline {
                return Err(Error::new(ErrorKind::InvalidStep, "another run is using it").into());
            }
            std::thread::sleep(LOCK_WAIT / 100);
            continue;
        }
        // The last holder may have removed the file just after we opened it. A lock on that file
        // would keep nobody out.
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) == 0 {
            continue;
        }
        return Ok(file);
    }
}

fn lock_file(session: &Path) -> PathBuf {
    let name = session.file_name().unwrap_or_default().display();
    session.with_file_name(format!(".{name}.toolnexus-lock"))
}

fn or_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> Result<T, Error> {
    let outcome = tokio::task::spawn_blocking(work).await;
    Ok(outcome.map_err(io::Error::from)??)
}
