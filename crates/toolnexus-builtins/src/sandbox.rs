//! Confines `bash` with Landlock.

use std::io;
use std::path::Path;

use toolnexus_core::{Error, ErrorKind};

/// A Landlock sandbox that limits where `bash`, and every process that it starts, can write.
///
/// Pass it to [`BuiltinsConfig::sandbox`](crate::BuiltinsConfig::sandbox). Commands can then write
/// only under the root, in a temporary folder that `TMPDIR` names, and to `/dev/null`. It requires
/// Linux 6.2 or later, with Landlock enabled.
///
/// This is not full isolation. A command can still read every file that your process can, change
/// permissions and timestamps, signal other processes, and talk to local services over Unix
/// sockets.
///
/// # Examples
///
/// ```
/// use toolnexus_builtins::{BuiltinsConfig, Sandbox};
///
/// let config = BuiltinsConfig::new().root(".");
/// let config = match Sandbox::new() {
///     Ok(sandbox) => config.sandbox(sandbox),
///     // This system cannot confine `bash`, so go without it.
///     Err(_) => config.tools([("bash", false)]),
/// };
/// assert!(config.is_enabled());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sandbox {
    has_network: bool,
}

impl Sandbox {
    /// Creates a sandbox that restricts writes, and leaves the network open.
    ///
    /// # Errors
    ///
    /// Returns [`Unsupported`](ErrorKind::Unsupported) if this system cannot enforce the sandbox.
    /// There is no fallback to a weaker one.
    pub fn new() -> Result<Self, Error> {
        Self { has_network: true }.checked()
    }

    /// Creates a sandbox that also blocks TCP connections and binding to TCP ports. This requires
    /// Linux 6.7 or later. UDP stays open, because Landlock does not cover it.
    ///
    /// # Errors
    ///
    /// Returns [`Unsupported`](ErrorKind::Unsupported) if this system cannot enforce the sandbox.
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
    /// A Landlock restriction applies to one thread, cannot be lifted, and is inherited by child
    /// processes. Restricting a throwaway thread leaves the rest of this process unrestricted, and
    /// avoids running any code between fork and exec.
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

        // Require ABI version 3, because earlier versions cannot stop a file from being truncated.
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
        // Never allow creating device files. A command that runs as root could create one for a
        // disk, and write anywhere through it.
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
