use std::collections::VecDeque;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::cut::{NOTE, end_near};
use crate::ToolResult;

/// The whole texts of the results that were cut.
pub(super) struct Store {
    pub(super) max_bytes: usize,
    pub(super) capacity: usize,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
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

    /// Gives the id, unless the text is larger than the whole store.
    pub(super) fn keep(&self, text: String, caller: Option<&str>) -> Option<u64> {
        // One count for all stores, so that an id is never taken for another store's.
        // It starts anywhere, since a saved conversation has the ids of an earlier process.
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

    /// `None` also for another caller's output, who need not learn that it exists.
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
        let end = end_near(text, start, self.max_bytes - NOTE);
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
