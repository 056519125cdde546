//! What the user pipes in or types.

use std::io::{self, BufRead, IsTerminal};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use rustyline::{Behavior, Config, DefaultEditor};
use toolnexus_io::{private_file, text};

use crate::output;

pub(crate) const MAX_STDIN: u64 = 256 << 20;
const HISTORY_LINES: usize = 1000;
const MAX_HISTORY_SIZE: u64 = 64 << 20;
const STDIN_WAIT: Duration = Duration::from_secs(3);

/// Reads all of stdin. `what` names the contents in error messages.
pub(crate) fn stdin(what: &str) -> anyhow::Result<String> {
    let bytes = text::read_limited(io::stdin(), MAX_STDIN)
        .with_context(|| format!("cannot read {what}"))?;
    let decoded = text::decode(&bytes);
    if let Some(line) = decoded.invalid_line {
        bail!("line {line} of {what} is not UTF-8");
    }
    Ok(decoded.text.into_owned())
}

/// Reads the input that is piped in along with a prompt, if there is any. It gives up if nothing
/// arrives in time, because a parent process may hold the pipe open and never write to it.
pub(crate) async fn piped() -> anyhow::Result<String> {
    if io::stdin().is_terminal() {
        return Ok(String::new());
    }
    let starts = tokio::task::spawn_blocking(|| io::stdin().lock().fill_buf().map(drop));
    if tokio::time::timeout(STDIN_WAIT, starts).await.is_err() {
        output::note(format_args!(
            "warning: nothing came on stdin within {STDIN_WAIT:?}, so it is left out"
        ));
        return Ok(String::new());
    }
    stdin("the input")
}

/// Discards pending input, so that keys typed before a question appeared cannot answer it.
pub(crate) fn drop_typed_ahead() {
    #[cfg(unix)]
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
}

/// A line editor that draws on the terminal directly, so that stdout holds only results.
pub(crate) struct Editor {
    editor: DefaultEditor,
    /// The file that keeps the typed lines for later runs.
    history: Option<PathBuf>,
}

/// The terminal's original mode, saved for as long as the editor has it in raw mode.
#[cfg(unix)]
static SAVED_MODE: std::sync::Mutex<Option<rustix::termios::Termios>> = std::sync::Mutex::new(None);

impl Editor {
    pub(crate) fn new() -> rustyline::Result<Self> {
        Self::with_history(None)
    }

    pub(crate) fn with_history(history: Option<PathBuf>) -> rustyline::Result<Self> {
        let config = Config::builder()
            .behavior(Behavior::PreferTerm)
            .history_ignore_space(true)
            .max_history_size(HISTORY_LINES)?;
        let editor = DefaultEditor::with_config(config.build())?;
        let mut this = Self { editor, history };
        this.use_history(|editor, file| match file.metadata() {
            Ok(found) if found.len() > MAX_HISTORY_SIZE => {
                Err(io::Error::other(format!("it is over {} MiB", MAX_HISTORY_SIZE >> 20)).into())
            }
            Ok(_) => editor.load_history(file),
            Err(_) => Ok(()),
        });
        Ok(this)
    }

    /// Adds a line to the history, unless it starts with a space.
    pub(crate) fn remember(&mut self, line: &str) {
        if self.editor.add_history_entry(line).unwrap_or(false) {
            self.use_history(|editor, file| {
                file.parent().map(private_file::create_folder).transpose()?;
                editor.append_history(file)
            });
        }
    }

    /// A chat is of use without its history, so a failure is told once and the file is left alone.
    fn use_history(
        &mut self,
        work: impl FnOnce(&mut DefaultEditor, &Path) -> rustyline::Result<()>,
    ) {
        if let Some(file) = self.history.take() {
            match work(&mut self.editor, &file) {
                Ok(()) => self.history = Some(file),
                Err(error) => output::note(format_args!(
                    "warning: the input history is not kept in {}: {error}",
                    file.display()
                )),
            }
        }
    }

    pub(crate) fn line(&mut self, prompt: &str) -> rustyline::Result<String> {
        #[cfg(unix)]
        let set_mode = |mode| drop(SAVED_MODE.lock().map(|mut saved| *saved = mode));
        #[cfg(unix)]
        set_mode(rustix::termios::tcgetattr(io::stdin()).ok());
        let line = self.editor.readline(prompt);
        #[cfg(unix)]
        set_mode(None);
        line
    }
}

/// Restores the terminal if a line is still being read at exit. The read cannot be cancelled, and
/// would otherwise leave the terminal in raw mode.
pub(crate) fn restore_terminal() {
    #[cfg(unix)]
    if let Ok(Some(mode)) = SAVED_MODE.lock().as_deref() {
        use std::io::Write;

        let _ =
            rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, mode);
        // Turn off bracketed paste, which the editor turned on.
        drop(writeln!(io::stderr(), "\x1b[?2004l"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_over_the_limit_is_neither_read_nor_written() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let size_after_a_line = || {
            let mut editor = Editor::with_history(Some(file.path().into())).unwrap();
            editor.remember("hello");
            file.path().metadata().unwrap().len()
        };
        assert!(size_after_a_line() > 0);
        let too_long = std::fs::OpenOptions::new().write(true).open(&file);
        too_long.unwrap().set_len(MAX_HISTORY_SIZE + 1).unwrap();
        assert_eq!(size_after_a_line(), MAX_HISTORY_SIZE + 1);
    }
}
