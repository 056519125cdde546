//! Keeps unparsed structured content out of rmcp, which would need it as a tree.
//!
//! rmcp gets a small placeholder. When the reply has been encoded, its transport writes the text in
//! the placeholder's stead.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::Bytes;
use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;

/// How long a reply is kept for a client whose stream broke. Such a client reconnects after three
/// seconds. rmcp's default of a minute would keep a whole minute's results in memory.
pub(super) const RESUME_WINDOW: Duration = Duration::from_secs(5);

/// The key of a placeholder. It is random and never leaves the process, so that no result can pose
/// as one and get another caller's data.
static KEY: LazyLock<String> = LazyLock::new(|| Uuid::new_v4().simple().to_string());

#[derive(Default)]
pub(super) struct HeldTexts {
    texts: Arc<Mutex<HashMap<u64, Held>>>,
    count: AtomicU64,
}

struct Held {
    json: Bytes,
    /// Whether a client may ask for the reply a second time.
    is_resumable: bool,
}

impl HeldTexts {
    /// Keeps `json`, and returns its placeholder. It is kept for as long as rmcp keeps a reply, and
    /// beyond that while the reply `is_on_its_way`.
    pub(super) fn hold(
        &self,
        json: String,
        is_resumable: bool,
        is_on_its_way: impl Fn() -> bool + Send + 'static,
    ) -> Value {
        let (number, json) = (self.count.fetch_add(1, Ordering::Relaxed), json.into());
        self.texts
            .lock()
            .insert(number, Held { json, is_resumable });
        let texts = Arc::downgrade(&self.texts);
        tokio::spawn(async move {
            tokio::time::sleep(RESUME_WINDOW).await;
            loop {
                tokio::time::sleep(RESUME_WINDOW / 5).await;
                if !is_on_its_way() {
                    break texts.upgrade().map(|texts| texts.lock().remove(&number));
                }
            }
        });
        json!({KEY.as_str(): number})
    }

    /// Returns the pieces of an encoded message, with the text in the place of its placeholder.
    pub(super) fn put_back(
        &self,
        message: Bytes,
    ) -> io::Result<impl Iterator<Item = Bytes> + use<>> {
        let pieces = match self.find(&message) {
            None => [message, Bytes::new(), Bytes::new()],
            Some((start, number, end)) => {
                let mut texts = self.texts.lock();
                let held = texts.get(&number);
                let held = held.ok_or_else(|| io::Error::other("the result is no longer kept"))?;
                let json = held.json.clone();
                if !held.is_resumable {
                    texts.remove(&number);
                }
                [message.slice(..start), json, message.slice(end..)]
            }
        };
        Ok(pieces.into_iter().filter(|piece| !piece.is_empty()))
    }

    /// Returns where a placeholder starts, its number, and where it ends.
    fn find(&self, message: &[u8]) -> Option<(usize, u64, usize)> {
        (self.count.load(Ordering::Relaxed) > 0).then_some(())?;
        let head = format!(r#"{{"{}":"#, *KEY);
        let start = memchr::memmem::find(message, head.as_bytes())?;
        let rest = &message[start + head.len()..];
        let digits = &rest[..memchr::memchr(b'}', rest)?];
        let number = serde_json::from_slice(digits).ok()?;
        Some((start, number, start + head.len() + digits.len() + 1))
    }
}
