//! Applies a patch. The whole result is computed in memory before anything is written to disk.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use cap_std::fs::Metadata;
use toolnexus_core::Context;

use super::Operation;
use crate::resolved_path::ResolvedPath;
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
    let targets: Vec<ResolvedPath> = paths
        .clone()
        .map(|path| workspace.entry(path))
        .collect::<Result<_>>()?;
    // Updating a link changes its target, so the target's folder must be locked too. A target that
    // cannot be resolved is skipped here, and fails later if an operation needs it.
    let link_targets = paths.filter_map(|path| workspace.resolve(path, Access::Write).ok());
    let targets: Vec<ResolvedPath> = targets.into_iter().chain(link_targets).collect();
    let mut transaction = Transaction::begin(&targets, cx)?;

    let mut plan = Plan {
        workspace,
        outcomes: BTreeMap::new(),
    };
    let summary: Vec<String> = operations
        .iter()
        .map(|op| plan.add_operation(op))
        .collect::<Result<_>>()?;
    for (target, outcome) in plan.outcomes.into_values() {
        match outcome {
            Outcome::Written { bytes, like } => transaction.write(&target, &bytes, like)?,
            Outcome::Removed if target.lookup()?.is_some() => transaction.remove(&target),
            Outcome::Removed => {}
        }
    }
    transaction.commit()?;
    Ok(summary.join("\n"))
}

/// The planned state of each changed file, so that an operation sees the effect of earlier ones.
struct Plan<'a> {
    workspace: &'a Workspace,
    outcomes: BTreeMap<PathBuf, (ResolvedPath, Outcome)>,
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
    fn add_operation(&mut self, operation: &Operation<'_>) -> Result<String> {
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
                let (target, bytes, like) = self.patched(path, hunks)?;
                self.set(target, Outcome::Written { bytes, like });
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
        let target = self.workspace.entry(path)?;
        let exists = match self.outcomes.get(target.real()) {
            Some((_, outcome)) => matches!(outcome, Outcome::Written { .. }),
            None => target.lookup()?.is_some(),
        };
        ensure!(
            !exists,
            "{target} exists already; update it, or delete it first"
        );
        self.set(target, Outcome::Written { bytes, like });
        Ok(())
    }

    fn remove(&mut self, path: &str) -> Result<()> {
        let target = self.workspace.entry(path)?;
        match self.outcomes.get(target.real()) {
            Some((_, Outcome::Removed)) => bail!("{target} is deleted earlier in the patch"),
            Some(_) => {}
            None => ensure!(!target.existing()?.is_dir(), "{target} is a folder"),
        }
        self.set(target, Outcome::Removed);
        Ok(())
    }

    fn patched(
        &mut self,
        path: &str,
        hunks: &[Hunk<'_>],
    ) -> Result<(ResolvedPath, Vec<u8>, Option<Metadata>)> {
        let target = self.workspace.resolve(path, Access::Write)?;
        let (before, like) = match self.outcomes.get(target.real()) {
            Some((_, Outcome::Removed)) => bail!("{target} is deleted earlier in the patch"),
            Some((_, Outcome::Written { bytes, like })) => (bytes.clone(), like.clone()),
            None => (target.read()?, target.lookup()?),
        };
        let after = match hunks {
            [] => before,
            _ => apply_hunks(&before, hunks).with_context(|| format!("cannot patch {target}"))?,
        };
        Ok((target, after, like))
    }

    fn set(&mut self, target: ResolvedPath, outcome: Outcome) {
        self.outcomes
            .insert(target.real().to_owned(), (target, outcome));
    }
}
