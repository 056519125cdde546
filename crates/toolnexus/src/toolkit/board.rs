//! The rules of availability as they are now, and the files behind their scopes.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use toolnexus_core::{ChangeNotifier, Error, Notice};

use crate::availability::{Rules, Scope, Switches, file};

pub(super) struct Board {
    rules: Mutex<Arc<Rules>>,
    pub(super) files: BTreeMap<Scope, PathBuf>,
    /// Why each broken file was not taken.
    pub(super) broken: Mutex<BTreeMap<Scope, Notice>>,
    /// The unknown ids that the log has had.
    pub(super) warned: Mutex<HashSet<String>>,
    /// Keeps an older reading of a file from overtaking a newer one.
    turn: tokio::sync::Mutex<()>,
    changes: ChangeNotifier,
}

impl Board {
    pub(super) fn new(
        rules: Rules,
        files: BTreeMap<Scope, PathBuf>,
        changes: ChangeNotifier,
    ) -> Self {
        Self {
            rules: Mutex::new(Arc::new(rules)),
            files,
            broken: Mutex::default(),
            warned: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
            changes,
        }
    }

    pub(super) fn rules(&self) -> Arc<Rules> {
        Arc::clone(&self.rules.lock())
    }

    /// `change` tells whether it changed anything. If not, nobody hears of it.
    pub(super) fn change(&self, change: impl FnOnce(&mut Rules) -> bool) {
        let is_changed = change(Arc::make_mut(&mut self.rules.lock()));
        if is_changed {
            self.changes.notify();
        }
    }

    pub(super) fn edit(&self, scope: Scope, edit: impl FnOnce(&mut Switches)) {
        self.change(|rules| {
            let switches = rules.scopes.entry(scope).or_default();
            let before = switches.clone();
            edit(switches);
            *switches != before
        });
    }

    /// With a file, the switch counts only once it is written.
    pub(super) async fn switch(
        &self,
        id: &str,
        on: Option<bool>,
        scope: Scope,
    ) -> Result<(), Error> {
        let Some(path) = self.files.get(&scope).cloned() else {
            self.edit(scope, |switches| switches.set(id, on));
            return Ok(());
        };
        let (_turn, id) = (self.turn.lock().await, id.to_owned());
        let written = tokio::task::spawn_blocking(move || file::write(&path, &id, on)).await;
        let written = written
            .map_err(anyhow::Error::from)?
            .map_err(|problem| Error::invalid_config(format!("nothing was changed: {problem}")))?;
        self.take(scope, Ok(written));
        Ok(())
    }

    /// A broken file keeps its last good state.
    pub(super) async fn read_files(&self) {
        let _turn = self.turn.lock().await;
        for (scope, path) in self.files.clone() {
            if let Ok(read) = tokio::task::spawn_blocking(move || file::read(&path)).await {
                self.take(scope, read);
            }
        }
    }

    fn take(&self, scope: Scope, read: Result<Switches, Notice>) {
        match read {
            Ok(read) => {
                self.broken.lock().remove(&scope);
                self.edit(scope, |switches| *switches = read);
            }
            Err(problem) => {
                let message = format!(
                    "{}. Until that is mended, nothing in this file is taken",
                    problem.message()
                );
                let problem = Notice::new(problem.kind(), message)
                    .at(problem.file().unwrap_or("".as_ref()), problem.line());
                tracing::warn!("{problem}");
                self.broken.lock().insert(scope, problem);
            }
        }
    }
}
