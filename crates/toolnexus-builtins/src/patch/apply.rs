//! Works out a whole patch in memory, and only then touches the disk.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use cap_std::fs::Metadata;
use toolnexus_core::Context;

use super::Operation;
use crate::place::Place;
use crate::text::{Hunk, apply_hunks};
use crate::transaction::Transaction;
use crate::workspace::{Access, Workspace};

/// Applies every operation or none. Returns one line for each.
pub(crate) fn apply(
    operations: &[Operation<'_>],
    workspace: &Workspace,
    cx: &Context,
) -> Result<String> {
    let paths = operations.iter().map(|operation| match *operation {
        Operation::Add { path, .. }
        | Operation::Delete { path }
        | Operation::Update { path, .. } => path,
    });
    let places: Vec<Place> = paths
        .clone()
        .map(|path| workspace.entry(path))
        .collect::<Result<_>>()?;
    // A link's target is changed in its own folder. One that is out of reach fails later, if at all.
    let targets = paths.filter_map(|path| workspace.place(path, Access::Write).ok());
    let places: Vec<Place> = places.into_iter().chain(targets).collect();
    let mut transaction = Transaction::begin(&places, cx)?;

    let mut plan = Plan {
        workspace,
        outcomes: BTreeMap::new(),
    };
    let summary: Vec<String> = operations
        .iter()
        .map(|op| plan.take(op))
        .collect::<Result<_>>()?;
    for (place, outcome) in plan.outcomes.into_values() {
        match outcome {
            Outcome::Written { bytes, like } => transaction.write(&place, &bytes, like)?,
            Outcome::Removed if place.lookup()?.is_some() => transaction.remove(&place),
            Outcome::Removed => {}
        }
    }
    transaction.commit()?;
    Ok(summary.join("\n"))
}

/// The disk as it will be, so that a later operation sees the earlier ones.
struct Plan<'a> {
    workspace: &'a Workspace,
    outcomes: BTreeMap<PathBuf, (Place, Outcome)>,
}

#[expect(
    clippy::large_enum_variant,
    reason = "there is one for each file, and few are removals"
)]
enum Outcome {
    Written {
        bytes: Vec<u8>,
        like: Option<Metadata>,
    },
    Removed,
}

impl Plan<'_> {
    fn take(&mut self, operation: &Operation<'_>) -> Result<String> {
        match operation {
            Operation::Add { path, content } => {
                self.create(path, content.clone().into_bytes(), None)?;
                Ok(format!("A {path}"))
            }
            Operation::Delete { path } => {
                self.remove(path)?;
                Ok(format!("D {path}"))
            }
            Operation::Update {
                path,
                move_to: None,
                hunks,
            } => {
                let (place, bytes, like) = self.patched(path, hunks)?;
                self.set(place, Outcome::Written { bytes, like });
                Ok(format!("M {path}"))
            }
            Operation::Update {
                path,
                move_to: Some(to),
                hunks,
            } => {
                let (_, bytes, like) = self.patched(path, hunks)?;
                self.remove(path)?;
                self.create(to, bytes, like)?;
                Ok(format!("R {path} -> {to}"))
            }
        }
    }

    fn create(&mut self, path: &str, bytes: Vec<u8>, like: Option<Metadata>) -> Result<()> {
        let place = self.workspace.entry(path)?;
        let exists = match self.outcomes.get(place.real()) {
            Some((_, outcome)) => matches!(outcome, Outcome::Written { .. }),
            None => place.lookup()?.is_some(),
        };
        ensure!(
            !exists,
            "{place} exists already; update it, or delete it first"
        );
        self.set(place, Outcome::Written { bytes, like });
        Ok(())
    }

    fn remove(&mut self, path: &str) -> Result<()> {
        let place = self.workspace.entry(path)?;
        match self.outcomes.get(place.real()) {
            Some((_, Outcome::Removed)) => bail!("{place} is deleted earlier in the patch"),
            Some(_) => {}
            None => ensure!(!place.existing()?.is_dir(), "{place} is a folder"),
        }
        self.set(place, Outcome::Removed);
        Ok(())
    }

    fn patched(
        &mut self,
        path: &str,
        hunks: &[Hunk<'_>],
    ) -> Result<(Place, Vec<u8>, Option<Metadata>)> {
        let place = self.workspace.place(path, Access::Write)?;
        let (before, like) = match self.outcomes.get(place.real()) {
            Some((_, Outcome::Removed)) => bail!("{place} is deleted earlier in the patch"),
            Some((_, Outcome::Written { bytes, like })) => (bytes.clone(), like.clone()),
            None => (place.read()?, place.lookup()?),
        };
        let after = match hunks {
            [] => before,
            _ => apply_hunks(&before, hunks).with_context(|| format!("cannot patch {place}"))?,
        };
        Ok((place, after, like))
    }

    fn set(&mut self, place: Place, outcome: Outcome) {
        self.outcomes
            .insert(place.real().to_owned(), (place, outcome));
    }
}
