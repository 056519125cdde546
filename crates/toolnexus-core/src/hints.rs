use serde::{Deserialize, Serialize};

use crate::Metadata;

/// What a tool claims about its own effects, such as that it changes nothing.
///
/// An [`Approval`](crate::Approval) policy can use hints to decide whether a call may run. Nothing
/// checks that they are true, so trust them only as far as you trust the source. A hint that is not
/// set reads as the cautious answer. Hints serialize as MCP's tool annotations.
///
/// # Examples
///
/// ```
/// use toolnexus_core::Hints;
///
/// let unknown = Hints::new();
/// assert!(unknown.is_destructive() && !unknown.is_idempotent());
///
/// let lookup = Hints::new().read_only(true);
/// assert!(!lookup.is_destructive() && lookup.is_idempotent());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hints {
    #[serde(flatten)]
    extra: Metadata,
    #[serde(skip_serializing_if = "Option::is_none")]
    read_only_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    destructive_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotent_hint: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    open_world_hint: Option<bool>,
}

impl Hints {
    /// Creates hints that claim nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets whether the tool changes nothing. The default is `false`.
    ///
    /// A read-only tool counts as idempotent and not destructive, whatever those two hints say.
    pub fn read_only(mut self, yes: bool) -> Self {
        self.read_only_hint = Some(yes);
        self
    }

    /// Sets whether the tool may overwrite or delete, rather than only add. The default is `true`.
    /// It is ignored for a read-only tool.
    pub fn destructive(mut self, yes: bool) -> Self {
        self.destructive_hint = Some(yes);
        self
    }

    /// Sets whether a second call with the same arguments has no further effect. The default is
    /// `false`. It is ignored for a read-only tool.
    pub fn idempotent(mut self, yes: bool) -> Self {
        self.idempotent_hint = Some(yes);
        self
    }

    /// Sets whether the tool deals with an unbounded outside world, as a web search does. The
    /// default is `true`.
    pub fn open_world(mut self, yes: bool) -> Self {
        self.open_world_hint = Some(yes);
        self
    }

    /// Returns whether the tool claims to change nothing.
    pub fn is_read_only(&self) -> bool {
        self.read_only_hint.unwrap_or(false)
    }

    /// Returns whether the tool may overwrite or delete. This is `true` unless the tool is
    /// read-only or says otherwise.
    pub fn is_destructive(&self) -> bool {
        !self.is_read_only() && self.destructive_hint.unwrap_or(true)
    }

    /// Returns whether a call is safe to repeat. This is `false` unless the tool is read-only or
    /// says that it is idempotent.
    pub fn is_idempotent(&self) -> bool {
        self.is_read_only() || self.idempotent_hint.unwrap_or(false)
    }

    /// Returns whether the tool deals with an unbounded outside world. This is `true` unless it
    /// says otherwise.
    pub fn is_open_world(&self) -> bool {
        self.open_world_hint.unwrap_or(true)
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
