//! Remembers which source has returned a link to each URI, since such a resource need not be listed.

use std::collections::HashMap;

use parking_lot::Mutex;
use toolnexus_core::SourceId;

/// At least this many of the latest links are kept, and at most twice as many.
const MAX_LINKS: usize = 10_000;
const MAX_URI_SIZE: usize = 2048;

#[derive(Default)]
pub(in crate::toolkit) struct Links(Mutex<[HashMap<String, SourceId>; 2]>);

impl Links {
    pub(super) fn insert(&self, uri: &str, source: &SourceId) {
        if uri.len() > MAX_URI_SIZE {
            return;
        }
        let [newer, older] = &mut *self.0.lock();
        if newer.len() == MAX_LINKS {
            *older = std::mem::take(newer);
        }
        newer.insert(uri.to_owned(), source.clone());
    }

    pub(super) fn owner(&self, uri: &str) -> Option<SourceId> {
        self.0
            .lock()
            .iter()
            .find_map(|links| links.get(uri))
            .cloned()
    }
}
