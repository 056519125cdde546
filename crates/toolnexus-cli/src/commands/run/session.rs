//! The file of `--session`.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use toolnexus::llm::{Chat, Conversation};
use toolnexus_io::{document, home, private_file, text};

const MAX_SIZE: u64 = 1 << 30;

pub(super) struct Session(Option<PathBuf>);

impl Session {
    /// It writes the file at once, so that one which cannot be written costs no turn.
    pub(super) fn open(path: Option<&Path>) -> anyhow::Result<(Self, Conversation)> {
        let Some(path) = path.map(home::expand) else {
            return Ok((Self(None), Conversation::new()));
        };
        let conversation =
            read(&path).with_context(|| format!("cannot open the session {}", path.display()))?;
        // A link stays a link.
        let session = Self(Some(
            path.canonicalize().or_else(|_| std::path::absolute(path))?,
        ));
        session.write(&conversation)?;
        Ok((session, conversation))
    }

    pub(super) fn save(&self, chat: &Chat) -> anyhow::Result<()> {
        self.write(&chat.conversation())
    }

    fn write(&self, conversation: &Conversation) -> anyhow::Result<()> {
        let Some(path) = &self.0 else { return Ok(()) };
        private_file::write(path, &serde_json::to_vec_pretty(conversation)?)
            .with_context(|| format!("cannot save the session {}", path.display()))
    }
}

fn read(path: &Path) -> anyhow::Result<Conversation> {
    let text = match text::read_exact(path, MAX_SIZE) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        text => text?,
    };
    let json = document::parse_json(&text)
        .map_err(|error| anyhow::anyhow!("it is not JSON, at {error}"))?;
    Ok(serde_json::from_value::<Option<Conversation>>(json)?.unwrap_or_default())
}
