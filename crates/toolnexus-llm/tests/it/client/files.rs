//! A conversation in a file, and its journal.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;
use tempfile::TempDir;
use toolnexus_core::{Error, ErrorKind, async_trait};
use toolnexus_llm::testing::ScriptedModel;
use toolnexus_llm::{Conversation, ConversationFile, ConversationStore};

use super::{calling, echo};

/// What a crash would leave just after one save.
#[derive(Clone)]
struct Crash {
    conversation: Conversation,
    file: Vec<u8>,
    journal: Vec<u8>,
}

struct Watched(ConversationFile, PathBuf, Mutex<Vec<Crash>>);

#[async_trait]
impl ConversationStore for Watched {
    async fn save(&self, conversation: &Conversation) -> Result<(), Error> {
        self.0.save(conversation).await?;
        self.2.lock().push(Crash {
            conversation: conversation.clone(),
            file: fs::read(&self.1)?,
            journal: fs::read(journal(&self.1)).unwrap_or_default(),
        });
        Ok(())
    }

    async fn flush(&self, conversation: &Conversation) -> Result<(), Error> {
        self.0.flush(conversation).await
    }
}

fn journal(file: &Path) -> PathBuf {
    file.with_extension("json.journal")
}

/// Runs two turns of calls after a prompt of this size.
async fn crashes(prompt: usize) -> Vec<Crash> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("chat.json");
    let (file, conversation) = ConversationFile::open(&path).await.unwrap();
    let store = Arc::new(Watched(file, path.clone(), Mutex::default()));
    let model = ScriptedModel::new()
        .reply(calling(&["echo", "echo"]))
        .reply(calling(&["gone"]));
    let chat = model.say("Done.").client().chat_from(conversation, echo());
    let chat = chat.with_store(Arc::clone(&store));
    chat.run("x".repeat(prompt)).await.unwrap();

    let whole: Conversation = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    assert!(whole == chat.conversation() && !journal(&path).exists());
    store.2.lock().clone()
}

async fn open(file: &[u8], lines: &[u8]) -> Result<Conversation, Error> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("chat.json");
    fs::write(&path, file).unwrap();
    fs::write(journal(&path), lines).unwrap();
    let opened = ConversationFile::open(&path).await.map(|it| it.1);
    match &opened {
        Ok(conversation) => {
            assert!(!journal(&path).exists());
            assert_eq!(
                ConversationFile::open(&path).await.unwrap().1,
                *conversation
            );
        }
        Err(_) => {
            assert!(fs::read(&path).unwrap() == file && fs::read(journal(&path)).unwrap() == lines)
        }
    }
    assert_eq!(
        fs::read_dir(&folder).unwrap().count(),
        1 + usize::from(opened.is_err())
    );
    opened
}

#[tokio::test]
async fn a_small_file_is_whole_after_each_save() {
    for crash in crashes(10).await {
        assert_eq!(
            serde_json::from_slice::<Conversation>(&crash.file).unwrap(),
            crash.conversation
        );
        assert!(crash.journal.is_empty());
    }
}

#[tokio::test]
async fn a_large_one_gets_only_the_changes_and_opens_whole_after_a_crash_at_any_byte() {
    let crashes = crashes(40_000).await;
    assert!(crashes.len() > 6 && crashes.last().unwrap().journal.len() < 5000);
    for pair in crashes.windows(2) {
        let (before, after) = (&pair[0], &pair[1]);
        assert_eq!(after.file, before.file);
        assert_eq!(
            open(&after.file, &after.journal).await.unwrap(),
            after.conversation
        );
        let cuts = (before.journal.len()..after.journal.len()).rev();
        for cut in cuts.step_by(97) {
            assert_eq!(
                open(&after.file, &after.journal[..cut]).await.unwrap(),
                before.conversation
            );
        }
    }
}

#[tokio::test]
async fn a_journal_that_was_about_to_be_removed_is_not_applied_twice() {
    let last = crashes(40_000).await.pop().unwrap();
    let folder = TempDir::new().unwrap();
    let (path, kept) = (folder.path().join("chat.json"), folder.path().join("kept"));
    fs::write(&path, &last.file).unwrap();
    fs::write(journal(&path), &last.journal).unwrap();
    fs::hard_link(journal(&path), &kept).unwrap();
    drop(ConversationFile::open(&path).await.unwrap());

    // The process dies after the file was replaced, or just before.
    let lines = fs::read(kept).unwrap();
    for file in [fs::read(&path).unwrap(), last.file] {
        assert_eq!(open(&file, &lines).await.unwrap(), last.conversation);
    }
}

#[tokio::test]
async fn a_journal_that_does_not_fit_is_named_and_nothing_is_lost() {
    let last = crashes(40_000).await.pop().unwrap();
    let edited = serde_json::from_slice::<Value>(&last.file)
        .unwrap()
        .to_string();
    let error = open(edited.as_bytes(), &last.journal)
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("chat.json.journal") && error.contains("has been changed"),
        "{error}"
    );

    let damaged = [&last.journal[..], b"{\n"].concat();
    assert!(
        open(&last.file, &damaged)
            .await
            .unwrap_err()
            .to_string()
            .contains("is damaged")
    );
    assert_eq!(open(b"", &last.journal).await.unwrap(), Conversation::new());
}

#[tokio::test]
async fn a_file_is_in_use_until_its_last_clone_is_dropped() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("chat.json");
    let clone = ConversationFile::open(&path).await.unwrap().0.clone();
    assert_eq!(
        ConversationFile::open(&path).await.unwrap_err().kind(),
        ErrorKind::InvalidStep
    );
    drop(clone);
    ConversationFile::open(&path).await.unwrap();
}
