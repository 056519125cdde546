use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::resume::Resumable;

/// The host's callback that answers a request.
pub(crate) type WaitFor = Arc<dyn Fn(Request) -> BoxFuture<'static, Answer> + Send + Sync>;

pub(crate) fn erase<F>(wait_for: impl Fn(Request) -> F + Send + Sync + 'static) -> WaitFor
where
    F: Future<Output = Answer> + Send + 'static,
{
    Arc::new(move |request| Box::pin(wait_for(request)))
}

/// A question that a running tool asks a person, such as a form to fill in or a call to approve.
///
/// A tool sends one with [`Context::ask`](crate::Context::ask). The host receives it in its
/// `wait_for` callback or as a step of a [`Handler`](crate::Handler), and replies with an
/// [`Answer`] that has the same id. Both types serialize, so you can pass them to a user interface.
///
/// # Examples
///
/// ```
/// use serde_json::json;
/// use toolnexus_core::{Answer, Context, Request, RequestKind};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// // The host says how questions are answered.
/// let cx = Context::new().with_wait_for(|request| async move {
///     Answer::accept(request.id()).with_data(json!({"city": "Oslo"}))
/// });
///
/// // The tool asks.
/// let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}});
/// let form = Request::new(RequestKind::Input, "Where to?").with_data(json!({"schema": schema}));
/// let answer = cx.ask(form).await?;
/// assert_eq!(answer.data(), Some(&json!({"city": "Oslo"})));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    id: String,
    kind: RequestKind,
    prompt: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
    /// Milliseconds since the Unix epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<u64>,
    #[serde(skip)]
    pub(crate) resumable: Resumable,
}

/// What a [`Request`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RequestKind {
    /// Fill in a form, whose JSON Schema is in `data.schema`.
    Input,
    /// Answer the questions in `data.questions`.
    Question,
    /// Visit the request's URL, usually to sign in.
    Authorization,
    /// Allow or refuse something.
    Approval,
}

impl Request {
    /// Creates a request that shows `prompt`, with no URL, data or expiry.
    ///
    /// Its id is random, so an answer that was meant for an earlier process cannot match it.
    pub fn new(kind: RequestKind, prompt: impl Into<String>) -> Self {
        Self {
            id: format!("ask-{:016x}", RandomState::new().hash_one(())),
            kind,
            prompt: prompt.into(),
            url: None,
            data: None,
            expires_at: None,
            resumable: Resumable::No,
        }
    }

    /// Sets the page that the person should visit.
    pub fn with_url(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }

    /// Attaches data for the host. Each [`RequestKind`] says which fields it needs.
    pub fn with_data(mut self, data: Value) -> Self {
        self.data = Some(data);
        self
    }

    /// Sets the time at which the call stops waiting for an answer. By default a request does not
    /// expire. The time serializes as milliseconds since the Unix epoch.
    pub fn with_expiry(mut self, time: SystemTime) -> Self {
        let millis = time
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_millis();
        self.expires_at = Some(millis.try_into().unwrap_or(u64::MAX));
        self
    }

    /// Says that the tool has done nothing yet, and would ask the same again if its call started
    /// anew. The default is `false`.
    ///
    /// The request can then be saved, and [answered in another
    /// process](crate::Context::with_earlier_answers). The request of an
    /// [`Approval`](crate::Approval) policy is always of this kind.
    pub fn with_resumable(mut self, is_resumable: bool) -> Self {
        self.resumable = match is_resumable {
            true => Resumable::Declared,
            false => Resumable::No,
        };
        self
    }

    /// Returns the id that the [`Answer`] must carry.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns what kind of answer is needed.
    pub fn kind(&self) -> RequestKind {
        self.kind
    }

    /// Returns the text to show to the person.
    pub fn prompt(&self) -> &str {
        &self.prompt
    }

    /// Returns the page that the person should visit, if there is one.
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    /// Returns the attached data, such as the schema of a form.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_ref()
    }

    /// Returns the time at which the call stops waiting, if the request expires.
    pub fn expires_at(&self) -> Option<SystemTime> {
        UNIX_EPOCH.checked_add(Duration::from_millis(self.expires_at?))
    }

    pub(crate) fn is_resumable_at(&self, depth: usize) -> bool {
        matches!(self.resumable, Resumable::AtDepth(it) if it == depth)
    }

    pub(crate) fn says_the_same_as(&self, other: &Self) -> bool {
        (self.kind, &self.url, &self.data) == (other.kind, &other.url, &other.data)
            && self.prompt == other.prompt
    }
}

/// A person's reply to a [`Request`].
///
/// There are three outcomes: the person [accepts](Self::accept), [declines](Self::decline), or
/// [gives no answer](Self::cancel). Each constructor takes the [id](Request::id) of the request.
///
/// # Examples
///
/// ```
/// use toolnexus_core::{Answer, Request, RequestKind};
///
/// let request = Request::new(RequestKind::Approval, "Delete the branch?");
/// assert!(Answer::accept(request.id()).is_accepted());
/// assert!(Answer::decline(request.id()).is_declined());
///
/// let closed = Answer::cancel(request.id(), "the dialog was closed");
/// assert!(!closed.is_accepted() && !closed.is_declined());
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    id: String,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

const DECLINED: &str = "declined";

impl Answer {
    /// Creates an answer that accepts the request. Add what the person entered with
    /// [`with_data`](Self::with_data).
    pub fn accept(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            ok: true,
            data: None,
            reason: None,
        }
    }

    /// Creates an answer for a person who saw the request and said no.
    ///
    /// When you decline an approval, you can pass a string to [`with_data`](Self::with_data) to
    /// tell the model why.
    pub fn decline(id: impl Into<String>) -> Self {
        Self::cancel(id, DECLINED)
    }

    /// Creates an answer for a request on which the person made no decision, for example because
    /// the dialog was closed.
    pub fn cancel(id: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            ok: false,
            reason: Some(reason.into()),
            ..Self::accept(id)
        }
    }

    /// Sets what the person entered.
    pub fn with_data(mut self, data: Value) -> Self {
        self.data = Some(data);
        self
    }

    /// Returns the id of the request that this answers.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns whether the person accepted.
    pub fn is_accepted(&self) -> bool {
        self.ok
    }

    /// Returns whether the person said no, as opposed to not answering.
    pub fn is_declined(&self) -> bool {
        !self.ok && self.reason() == Some(DECLINED)
    }

    /// Returns what the person entered, if anything.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_ref()
    }

    /// Returns why the request was not accepted: `declined`, or the reason given to
    /// [`cancel`](Self::cancel).
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    pub(crate) fn for_request(mut self, request: &Request) -> Self {
        self.id.clone_from(&request.id);
        self
    }
}
