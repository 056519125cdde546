//! Starts the shell, in its sandbox if it has one.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::{Context as _, Result, ensure};
use tempfile::TempDir;
use tokio::process::Command;
use toolnexus_io::process::{Printed, ProcessGroup};

use crate::workspace::{Access, Workspace};
use crate::{BuiltinsConfig, Sandbox};

/// How many bytes of output to keep from its start, and again from its end.
const OUTPUT_KEEP_BYTES: usize = 512 << 10;

type Started = (ProcessGroup, Printed);

pub(super) struct Shell {
    workspace: Arc<Workspace>,
    sandbox: Option<Sandbox>,
    is_read_only: bool,
    /// The sandbox's `TMPDIR`, which all of its commands share.
    temporary: OnceLock<TempDir>,
}

impl Shell {
    pub(super) fn new(config: &BuiltinsConfig, workspace: Arc<Workspace>) -> Self {
        Self {
            workspace,
            sandbox: config.sandbox,
            is_read_only: config.is_read_only,
            temporary: OnceLock::new(),
        }
    }

    /// Starts `script` in `bash`, or in `sh` if that is not installed. This does blocking I/O, so
    /// call it off the async runtime.
    pub(super) fn start(&self, script: &str, workdir: Option<&str>) -> Result<Started> {
        let folder = self.workspace.resolve(
            workdir.filter(|dir| !dir.is_empty()).unwrap_or("."),
            Access::Read,
        )?;
        ensure!(folder.existing()?.is_dir(), "{folder} is not a folder");
        let start = |temporary| match spawn("bash", script, folder.real(), temporary) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                spawn("sh", script, folder.real(), temporary)
            }
            started => started,
        };
        let Some(sandbox) = self.sandbox else {
            return start(None).context("cannot start the shell");
        };
        let (temporary, working_dir) = (self.temporary()?, self.workspace.working_dir()?);
        let mut writable = vec![temporary];
        writable
            .extend((!self.is_read_only).then_some(self.workspace.root()?.unwrap_or(&working_dir)));
        let runtime = tokio::runtime::Handle::current();
        let started = sandbox.run(&writable, || {
            let _entered = runtime.enter();
            start(Some(temporary))
        });
        started.context("cannot start the shell in its sandbox")
    }

    fn temporary(&self) -> Result<&Path> {
        if let Some(made) = self.temporary.get() {
            return Ok(made.path());
        }
        let made = TempDir::with_prefix("toolnexus-").context("cannot make a temporary folder")?;
        Ok(self.temporary.get_or_init(|| made).path())
    }
}

fn spawn(
    shell: &str,
    script: &str,
    folder: &Path,
    temporary: Option<&Path>,
) -> io::Result<Started> {
    let mut command = Command::new(shell);
    command.args(["-c", "--", script]).current_dir(folder);
    command.envs(temporary.map(|folder| ("TMPDIR", folder)));
    ProcessGroup::spawn_printing(command, OUTPUT_KEEP_BYTES)
}
