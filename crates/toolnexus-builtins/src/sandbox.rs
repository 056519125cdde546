//! Landlock around `bash`.

use std::io;
use std::path::Path;

use toolnexus_core::{Error, ErrorKind};

/// Keeps `bash`, and all that it starts, from writing anywhere but under the root and in a
/// temporary folder of its own. It needs Linux 6.2 with Landlock.
///
/// A command can still read every file that your process can, change permissions and times,
/// signal other processes, and talk to local services on Unix sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sandbox {
    has_network: bool,
}

impl Sandbox {
    /// A sandbox that leaves the network open.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) if this system cannot enforce it.
    pub fn new() -> Result<Self, Error> {
        Self { has_network: true }.checked()
    }

    /// A sandbox that also refuses to connect or listen on TCP. It needs Linux 6.7.
    /// Landlock does not cover UDP.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) if this system cannot enforce it.
    pub fn offline() -> Result<Self, Error> {
        Self { has_network: false }.checked()
    }

    fn checked(self) -> Result<Self, Error> {
        let unsupported = |error| {
            Error::new(ErrorKind::Unsupported, "this system cannot sandbox `bash`")
                .with_source(error)
        };
        self.run(&[], || Ok(())).map_err(unsupported)?;
        Ok(self)
    }

    /// Runs `spawn` on a thread that can write only under `writable`.
    ///
    /// A restriction is for good, and passes to children. So the thread is one of its own, and no
    /// code has to run between fork and exec.
    pub(crate) fn run<T: Send>(
        self,
        writable: &[&Path],
        spawn: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let restricted = || {
            self.restrict_this_thread(writable)
                .map_err(io::Error::other)
                .and_then(|()| spawn())
        };
        let outcome = std::thread::scope(|scope| {
            std::thread::Builder::new()
                .spawn_scoped(scope, restricted)
                .map(|thread| thread.join())
        });
        outcome?.unwrap_or_else(|_| Err(io::Error::other("the sandbox's thread panicked")))
    }

    #[cfg(target_os = "linux")]
    fn restrict_this_thread(self, writable: &[&Path]) -> anyhow::Result<()> {
        use landlock::{
            ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, PathBeneath, PathFd,
            Ruleset, RulesetAttr, RulesetCreatedAttr,
        };

        // Before version 3, any file could be truncated.
        let writes = AccessFs::from_write(ABI::V3);
        let mut rules = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(writes)?;
        if !self.has_network {
            rules = rules.handle_access(AccessNet::from_all(ABI::V4))?;
        }
        let discard = PathBeneath::new(
            PathFd::new("/dev/null")?,
            AccessFs::WriteFile | AccessFs::Truncate,
        );
        let mut rules = rules.create()?.add_rule(discard)?;
        // A device of its own making would let root write to the disk itself.
        let allowed = writes & !(AccessFs::MakeBlock | AccessFs::MakeChar);
        for folder in writable {
            rules = rules.add_rule(PathBeneath::new(PathFd::new(folder)?, allowed))?;
        }
        rules.restrict_self()?;
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    fn restrict_this_thread(self, _: &[&Path]) -> anyhow::Result<()> {
        anyhow::bail!("Landlock is Linux's")
    }
}
