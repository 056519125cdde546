//! Tracks every process group that `bash` has started, so that none outlives the tools.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::process::ChildStdout;
use toolnexus_core::{Error, ErrorKind};
use toolnexus_io::process::ProcessGroup;

#[derive(Debug, Default)]
pub(crate) struct Jobs(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    groups: Vec<Weak<ProcessGroup>>,
    is_closed: bool,
}

impl Jobs {
    pub(super) fn ensure_open(&self) -> Result<(), Error> {
        self.0.lock().ensure_open()
    }

    pub(super) fn track(&self, group: ProcessGroup) -> Result<Arc<ProcessGroup>, Error> {
        let (group, mut state) = (Arc::new(group), self.0.lock());
        state.ensure_open()?;
        state.groups.retain(|group| group.strong_count() > 0);
        state.groups.push(Arc::downgrade(&group));
        Ok(group)
    }

    /// Keeps a group alive for as long as it has background processes. Their output is read and
    /// discarded, because writing to a closed pipe would kill them.
    pub(super) fn keep_while_running(&self, group: Arc<ProcessGroup>, pipe: Option<ChildStdout>) {
        let discard = async move {
            if let Some(mut pipe) = pipe {
                drop(tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await);
            }
            std::future::pending::<()>().await;
        };
        tokio::spawn(async move {
            tokio::select! {
                () = group.emptied(Duration::from_secs(1)) => {}
                () = discard => {}
            }
        });
    }

    pub(crate) fn close(&self) {
        let mut state = self.0.lock();
        state.is_closed = true;
        state
            .groups
            .drain(..)
            .filter_map(|group| group.upgrade())
            .for_each(|group| group.kill());
    }
}

impl State {
    fn ensure_open(&self) -> Result<(), Error> {
        match self.is_closed {
            true => Err(Error::new(
                ErrorKind::Closed,
                "the built-in tools have been closed",
            )),
            false => Ok(()),
        }
    }
}

impl Drop for Jobs {
    fn drop(&mut self) {
        self.close();
    }
}
