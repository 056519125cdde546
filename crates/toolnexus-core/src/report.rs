use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::SourceId;

/// The status of a source, with anything that it skipped or warns about.
///
/// A load can succeed in part, so these problems are values and not errors. The report of a toolkit
/// holds one report for each of its [`sources`](Self::sources), and [`problems`](Self::problems)
/// collects them all as lines to show.
///
/// # Examples
///
/// ```
/// use toolnexus_core::{Notice, NoticeKind, Report, Status};
///
/// let notice = Notice::new(NoticeKind::Skipped, "it has no name").at("SKILL.md", Some(2));
/// let report = Report::new("toolkit".into(), Status::Ready).with_sources([
///     Report::new("mcp:git".into(), Status::Failed("it exited".into())),
///     Report::new("skills".into(), Status::Ready).with_notices([notice]),
/// ]);
/// assert_eq!(
///     report.problems(),
///     ["mcp:git failed: it exited", "skills: SKILL.md:2: it has no name"]
/// );
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    id: SourceId,
    #[serde(flatten)]
    status: Status,
    #[serde(rename = "tools", skip_serializing_if = "Option::is_none")]
    tool_count: Option<usize>,
    #[serde(serialize_with = "as_map", skip_serializing_if = "Vec::is_empty")]
    details: Vec<(String, String)>,
    notices: Vec<Notice>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sources: Vec<Report>,
    #[serde(skip)]
    is_awaited: bool,
}

impl Report {
    /// Creates a report that has only a status.
    pub fn new(id: SourceId, status: Status) -> Self {
        Self {
            id,
            status,
            tool_count: None,
            details: Vec::new(),
            notices: Vec::new(),
            sources: Vec::new(),
            is_awaited: true,
        }
    }

    /// Replaces the status.
    pub fn with_status(mut self, status: Status) -> Self {
        self.status = status;
        self
    }

    /// Sets how many of the source's tools are available. By default there is no count.
    pub fn with_tool_count(mut self, count: usize) -> Self {
        self.tool_count = Some(count);
        self
    }

    /// Adds a fact that helps to diagnose the source, such as its command.
    pub fn with_detail(mut self, label: impl Into<String>, value: impl fmt::Display) -> Self {
        self.details.push((label.into(), value.to_string()));
        self
    }

    /// Adds notices.
    pub fn with_notices(mut self, notices: impl IntoIterator<Item = Notice>) -> Self {
        self.notices.extend(notices);
        self
    }

    /// Adds the reports of the sources inside this one.
    pub fn with_sources(mut self, sources: impl IntoIterator<Item = Report>) -> Self {
        self.sources.extend(sources);
        self
    }

    /// Says whether a server should hold its clients while this source is
    /// [connecting](Status::Connecting). The default is `true`.
    pub fn with_awaited(mut self, is_awaited: bool) -> Self {
        self.is_awaited = is_awaited;
        self
    }

    /// Returns whether this source is still connecting, and is
    /// [worth waiting for](Self::with_awaited).
    pub fn is_awaited(&self) -> bool {
        self.is_awaited && self.status == Status::Connecting
    }

    /// Returns the id of the source that this report is about.
    pub fn id(&self) -> &SourceId {
        &self.id
    }

    /// Returns the source's status.
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// Returns how many of the source's tools are available. A toolkit sets this for each of its
    /// sources.
    pub fn tool_count(&self) -> Option<usize> {
        self.tool_count
    }

    /// Returns the facts that help to diagnose the source, as labels and values.
    pub fn details(&self) -> impl Iterator<Item = (&str, &str)> {
        self.details
            .iter()
            .map(|(label, value)| (&**label, &**value))
    }

    /// Returns what this source skipped or warns about. The notices of inner sources are not
    /// included.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// Returns the reports of the sources inside this one, in order of precedence.
    pub fn sources(&self) -> &[Report] {
        &self.sources
    }

    /// Returns a line for each failure and each notice, in this report and in those inside it.
    ///
    /// A toolkit builds in spite of these problems, so show them to your user.
    pub fn problems(&self) -> Vec<String> {
        let failure = self
            .status
            .cause()
            .map(|cause| format!("{} failed: {cause}", self.id));
        let notices = self
            .notices
            .iter()
            .map(|notice| format!("{}: {notice}", self.id));
        let inner = self.sources.iter().flat_map(Self::problems);
        failure.into_iter().chain(notices).chain(inner).collect()
    }

    /// Returns the report of the direct inner source that has this id.
    pub fn source(&self, id: &str) -> Option<&Report> {
        self.sources.iter().find(|source| source.id.as_str() == id)
    }
}

fn as_map<S: serde::Serializer>(pairs: &[(String, String)], out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(pairs.iter().map(|(label, value)| (label, value)))
}

/// The state of a source. It displays as one word, such as `connected`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "status", content = "cause", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// The source's tools can be called, and it holds no connection.
    Ready,
    /// It is still loading.
    Connecting,
    /// Its tools can be called over a live connection.
    Connected,
    /// Its configuration turns it off.
    Disabled,
    /// It will work once a person has signed in.
    NeedsSignIn,
    /// It did not load, or has died, for this reason.
    Failed(String),
    /// It has been closed.
    Closed,
}

impl Status {
    /// Returns what keeps the source from working, if it has failed or needs a sign-in.
    pub fn cause(&self) -> Option<&str> {
        match self {
            Self::Failed(cause) => Some(cause),
            Self::NeedsSignIn => Some("it needs a sign-in"),
            _ => None,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ready => "ready",
            Self::Connecting => "connecting",
            Self::Connected => "connected",
            Self::Disabled => "disabled",
            Self::NeedsSignIn => "needs-sign-in",
            Self::Failed(_) => "failed",
            Self::Closed => "closed",
        })
    }
}

/// One thing that went wrong in a load that otherwise worked. Displays as `file:line: message`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Notice {
    kind: NoticeKind,
    message: String,
    #[serde(serialize_with = "lossy", skip_serializing_if = "Option::is_none")]
    file: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
}

/// What became of the thing that a [`Notice`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum NoticeKind {
    /// It is in use, but something about it may be wrong.
    Warning,
    /// It was left out.
    Skipped,
    /// It was left out, because an earlier one has its name.
    Shadowed,
}

impl Notice {
    /// Creates a notice with no location. Add one with [`at`](Self::at).
    pub fn new(kind: NoticeKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            file: None,
            line: None,
        }
    }

    /// Sets the file that the notice is about, and the line if it is known. Lines count from 1.
    pub fn at(mut self, file: impl Into<PathBuf>, line: Option<usize>) -> Self {
        self.file = Some(file.into());
        self.line = line;
        self
    }

    /// Returns the kind of this notice.
    pub fn kind(&self) -> NoticeKind {
        self.kind
    }

    /// Returns the message, without the location.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Returns the file that the notice is about, if there is one.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Returns the line, counted from 1, if it is known.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}:{line}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, _) => {}
        }
        f.write_str(&self.message)
    }
}

/// Serializes a path lossily, so that one which is not UTF-8 does not fail the whole report.
fn lossy<S: serde::Serializer>(file: &Option<PathBuf>, out: S) -> Result<S::Ok, S::Error> {
    file.as_deref().map(Path::to_string_lossy).serialize(out)
}
