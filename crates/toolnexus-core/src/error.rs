use std::borrow::Cow;
use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::{Tool, name};

/// Why something could not run. A tool that ran and failed gives a
/// [`ToolResult`](crate::ToolResult) instead.
///
/// Match on its [`kind`](Self::kind) to decide what to do. `{}` shows the message, and `{:#}` adds
/// the chain of causes. To show it to a model, turn it into a result with `ToolResult::from`.
///
/// ```
/// use toolnexus_core::{Error, ErrorKind};
///
/// fn read_notes() -> Result<Vec<u8>, Error> {
///     Err(std::io::Error::from(std::io::ErrorKind::TimedOut))?
/// }
/// assert!(read_notes().is_err_and(|error| error.kind() == ErrorKind::TimedOut));
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

/// The kinds of [`Error`]. One serializes as a word such as `timed-out`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// No tool has this name.
    UnknownTool,
    /// The tool or its source is switched off.
    Disabled,
    /// The arguments do not fit the tool's schema.
    InvalidArguments,
    /// A hook or a person refused the call.
    Denied,
    /// A server or a provider wants credentials, or refuses those that it got.
    Unauthorized,
    /// A provider takes no more requests for now, or the account is empty.
    RateLimited,
    /// The time ran out.
    TimedOut,
    /// The caller gave up.
    Cancelled,
    /// The server behind the tool did not start, died, or cannot be reached.
    Unreachable,
    /// The source has been closed.
    Closed,
    /// The call has a question, and nobody is there to answer it.
    CannotAsk,
    /// A [`Handler`](crate::Handler) got a step that does not fit its state.
    InvalidStep,
    /// A configuration is missing or wrong.
    InvalidConfig,
    /// Something is larger than its stated limit, or a conversation than the model's context.
    LimitExceeded,
    /// The other side does not do this at all.
    Unsupported,
    /// None of the above.
    Other,
}

impl Error {
    /// Creates an error. The message should say what failed, on what, and what to do next.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            source: None,
        }
    }

    /// Sets the underlying cause, which `{:#}` shows after the message.
    pub fn with_source(mut self, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        self.source = Some(Arc::from(source.into()));
        self
    }

    /// Creates the error for a name that none of `tools` has. The message suggests the closest
    /// names.
    pub fn unknown_tool(name: &str, tools: &[Arc<dyn Tool>]) -> Self {
        let known = tools.iter().map(|tool| tool.spec().name());
        let advice = name::did_you_mean(name, known)
            .unwrap_or_else(|| "Use a name from the list of tools.".to_owned());
        let message = format!("unknown tool `{}`. {advice}", shorten(name, 100));
        Self::new(ErrorKind::UnknownTool, message)
    }

    /// Creates the error for a configuration that is missing or wrong.
    pub fn invalid_config(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidConfig, message)
    }

    /// Creates the error for a call that was cancelled.
    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the call was cancelled")
    }

    pub(crate) fn timed_out(what: &str, limit: Duration) -> Self {
        Self::new(
            ErrorKind::TimedOut,
            format!("`{what}` timed out after {limit:?}"),
        )
    }

    /// Creates the error for arguments that `tool` cannot accept. A model reads `problem`, so it
    /// should say how to correct them.
    pub fn invalid_arguments(tool: &str, problem: impl fmt::Display) -> Self {
        let message = format!("invalid arguments for `{tool}`: {problem}");
        Self::new(ErrorKind::InvalidArguments, message)
    }

    /// Returns the kind of this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        if f.alternate() {
            for cause in anyhow::Chain::new(self).skip(1) {
                write!(f, ": {cause}")?;
            }
        }
        Ok(())
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// Lets `?` work on `anyhow` results inside a source. An [`Error`] inside keeps its kind.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        let kind = error.downcast_ref().map_or(ErrorKind::Other, Self::kind);
        Self::new(kind, format!("{error:#}"))
    }
}

/// Lets `?` work on I/O inside a source or a tool.
///
/// A timeout, a failed connection and a size limit keep their meaning, and an [`Error`] inside
/// keeps its kind. Anything else is [`Other`](ErrorKind::Other).
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind as Io;

        let error = match error.downcast::<Self>() {
            Ok(ours) => return ours,
            Err(error) => error,
        };
        let kind = match error.kind() {
            Io::TimedOut => ErrorKind::TimedOut,
            Io::FileTooLarge => ErrorKind::LimitExceeded,
            Io::ConnectionAborted
            | Io::ConnectionRefused
            | Io::ConnectionReset
            | Io::HostUnreachable
            | Io::NetworkUnreachable
            | Io::NotConnected => ErrorKind::Unreachable,
            _ => ErrorKind::Other,
        };
        Self::new(kind, format!("{:#}", anyhow::Error::from(error)))
    }
}

/// Truncates `text` to `chars` characters, so that a message never quotes a huge input in full.
pub(crate) fn shorten(text: &str, chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}
