use std::collections::VecDeque;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::cut::{NOTE_SIZE, end_near};
use crate::ToolResult;

/// The whole texts of the results that were cut.
pub(super) struct Store {
    pub(super) max_bytes: usize,
    pub(super) capacity: usize,
    kept: Mutex<StoredOutputs>,
}

#[derive(Default)]
struct StoredOutputs {
    /// Oldest first, and so in the order of their ids.
    outputs: VecDeque<Output>,
    bytes: usize,
}

struct Output {
    id: u64,
    caller: Option<String>,
    text: String,
}

impl Store {
    pub(super) fn new(max_bytes: usize, capacity: usize) -> Self {
        Self {
            max_bytes,
            capacity,
            kept: Mutex::default(),
        }
    }

    /// Stores a text and returns its id, or `None` if the text is larger than the whole store.
    pub(super) fn keep(&self, text: String, caller: Option<&str>) -> Option<u64> {
        // All stores share one counter, so that no two give out the same id. It starts at a random
        // number, because a saved conversation may contain the ids of an earlier process.
        static NEXT: LazyLock<AtomicU64> =
            LazyLock::new(|| AtomicU64::new(RandomState::new().hash_one(()) % 1_000_000_000));
        let room = self.capacity.checked_sub(text.len())?;
        let mut kept = self.kept.lock();
        while kept.bytes > room {
            kept.bytes -= kept.outputs.pop_front()?.text.len();
        }
        let (id, caller) = (
            NEXT.fetch_add(1, Ordering::Relaxed),
            caller.map(str::to_owned),
        );
        kept.bytes += text.len();
        kept.outputs.push_back(Output { id, caller, text });
        Some(id)
    }

    /// Returns one page of a stored text. Another caller's id gives `None`, just as an unknown one
    /// does, so that callers cannot learn of each other's outputs.
    pub(super) fn page(&self, id: u64, offset: usize, caller: Option<&str>) -> Option<ToolResult> {
        let kept = self.kept.lock();
        let output = &kept.outputs[kept
            .outputs
            .binary_search_by_key(&id, |output| output.id)
            .ok()?];
        let text = (output.caller.as_deref() == caller).then_some(&output.text)?;
        if offset >= text.len() {
            return Some(ToolResult::error(format!(
                "offset {offset} is past the end: there are {} bytes",
                text.len()
            )));
        }
        let start = (0..=offset).rfind(|&at| text.is_char_boundary(at))?;
        let end = end_near(text, start, self.max_bytes - NOTE_SIZE);
        Some(ToolResult::text(match text.len() - end {
            0 => text[start..].to_owned(),
            left => format!(
                "{}\n[{left} bytes follow. Go on with offset={end}.]",
                &text[start..end]
            ),
        }))
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("max_bytes", &self.max_bytes)
            .finish_non_exhaustive()
    }
}
