//! Holds the current availability rules, and keeps their scopes in step with the scope files.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use toolnexus_core::{ChangeNotifier, Error, Notice};

use crate::availability::{Rules, Scope, Switches, file};

pub(super) struct RuleStore {
    rules: Mutex<Arc<Rules>>,
    pub(super) files: BTreeMap<Scope, PathBuf>,
    /// The problem with each scope file that could not be read.
    pub(super) broken: Mutex<BTreeMap<Scope, Notice>>,
    /// The unknown ids that have been logged, so that each is logged once.
    pub(super) warned: Mutex<HashSet<String>>,
    /// Held while a file is read or written, so that an older state cannot replace a newer one.
    file_access: tokio::sync::Mutex<()>,
    changes: ChangeNotifier,
}

impl RuleStore {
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
            file_access: tokio::sync::Mutex::default(),
            changes,
        }
    }

    pub(super) fn get(&self) -> Arc<Rules> {
        Arc::clone(&self.rules.lock())
    }

    /// `change` tells whether it changed anything. Subscribers are notified only if it did.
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

    /// Sets one switch. If the scope has a file, the switch takes effect only once it has been
    /// written there.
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
        let (_file_access, id) = (self.file_access.lock().await, id.to_owned());
        let written = tokio::task::spawn_blocking(move || file::write(&path, &id, on)).await;
        let written = written
            .map_err(anyhow::Error::from)?
            .map_err(|problem| Error::invalid_config(format!("nothing was changed: {problem}")))?;
        self.apply(scope, Ok(written));
        Ok(())
    }

    /// Reads every scope file. A scope whose file is broken keeps its last good switches.
    pub(super) async fn read_files(&self) {
        let _file_access = self.file_access.lock().await;
        for (scope, path) in self.files.clone() {
            if let Ok(read) = tokio::task::spawn_blocking(move || file::read(&path)).await {
                self.apply(scope, read);
            }
        }
    }

    fn apply(&self, scope: Scope, read: Result<Switches, Notice>) {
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
                if self.broken.lock().insert(scope, problem.clone()).as_ref() != Some(&problem) {
                    tracing::warn!("{problem}");
                }
            }
        }
    }
}
