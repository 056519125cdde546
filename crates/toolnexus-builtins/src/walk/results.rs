use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use toolnexus_core::ToolResult;

use super::skipped::{Reason, Skipped};

/// The output for one file: its lines of text, and the byte offset at which each result ends.
#[derive(Default)]
pub(crate) struct Hits {
    pub(crate) text: String,
    pub(crate) ends: Vec<usize>,
    /// Why the file was not searched to its end, if it was not.
    pub(crate) skipped: Option<Reason>,
}

/// Collects the first `limit` results in path order.
///
/// Once it is full, any path that sorts after the last one kept can be skipped. A search with many
/// matches therefore ends early, and its output still does not depend on thread timing.
pub(super) struct FirstResults {
    limit: usize,
    is_full: AtomicBool,
    collected: Mutex<Collected>,
}

#[derive(Default)]
struct Collected {
    by_path: BTreeMap<Box<[u8]>, Hits>,
    count: usize,
}

impl FirstResults {
    pub(super) fn new(limit: usize) -> Self {
        Self {
            limit,
            is_full: AtomicBool::new(false),
            collected: Mutex::default(),
        }
    }

    pub(super) fn is_past_the_limit(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_encoded_bytes();
        self.is_full.load(Ordering::Relaxed)
            && self
                .collected
                .lock()
                .by_path
                .last_key_value()
                .is_some_and(|(last, _)| path > &**last)
    }

    pub(super) fn add(&self, path: &Path, hits: Hits) {
        if hits.ends.is_empty() {
            return;
        }
        let Collected { by_path, count } = &mut *self.collected.lock();
        *count += hits.ends.len();
        by_path.insert(path.as_os_str().as_encoded_bytes().into(), hits);
        // Drop files from the end, but keep at least one result beyond the limit. That is how
        // `to_text` knows that the output was truncated.
        while let Some(last) = by_path
            .last_entry()
            .filter(|last| *count - last.get().ends.len() > self.limit)
        {
            *count -= last.remove().ends.len();
        }
        self.is_full.store(*count > self.limit, Ordering::Relaxed);
    }

    pub(super) fn to_result(&self, skipped: &Skipped) -> ToolResult {
        let Collected { by_path, count } = std::mem::take(&mut *self.collected.lock());
        let (mut text, mut room) = (String::new(), self.limit);
        for hits in by_path.into_values() {
            let taken = hits.ends.len().min(room);
            room -= taken;
            text += &hits.text[..taken.checked_sub(1).map_or(0, |last| hits.ends[last])];
        }
        match count {
            0 => text += "No matches.",
            _ if count <= self.limit => drop(text.pop()),
            _ => {
                text += &format!(
                    "[Cut at {} results. Narrow the search, or raise `limit`.]",
                    self.limit
                )
            }
        }
        // A search that was cut has not seen everything, so its counts would be a matter of chance.
        if let Some(note) = skipped.note(count > 0).filter(|_| count <= self.limit) {
            text.extend(["\n", &note]);
        }
        ToolResult::text(text).with_partial(count > self.limit)
    }
}
