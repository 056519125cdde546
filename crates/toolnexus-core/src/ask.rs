use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The host's way to answer a request.
pub(crate) type WaitFor = Arc<dyn Fn(Request) -> BoxFuture<'static, Answer> + Send + Sync>;

pub(crate) fn erase<F>(wait_for: impl Fn(Request) -> F + Send + Sync + 'static) -> WaitFor
where
    F: Future<Output = Answer> + Send + 'static,
{
    Arc::new(move |request| Box::pin(wait_for(request)))
}

/// Something that a running call needs from a person. See [`Context::ask`](crate::Context::ask).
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
    /// A request with a random id, so that an answer from an earlier process fits no later one.
    pub fn new(kind: RequestKind, prompt: impl Into<String>) -> Self {
        Self {
            id: format!("ask-{:016x}", RandomState::new().hash_one(())),
            kind,
            prompt: prompt.into(),
            url: None,
            data: None,
            expires_at: None,
        }
    }

    /// Sets the page that the person should visit.
    pub fn with_url(mut self, url: impl Into<String>) -> Self {
        self.url = Some(url.into());
        self
    }

    /// Sets the data that the kind calls for.
    pub fn with_data(mut self, data: Value) -> Self {
        self.data = Some(data);
        self
    }

    /// Sets the time at which the call stops waiting. It serializes as Unix milliseconds.
    pub fn with_expiry(mut self, time: SystemTime) -> Self {
        let millis = time
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_millis();
        self.expires_at = Some(millis.try_into().unwrap_or(u64::MAX));
        self
    }

    /// The id that the answer must carry.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What is asked for.
    pub fn kind(&self) -> RequestKind {
        self.kind
    }

    /// The text to show.
    pub fn prompt(&self) -> &str {
        &self.prompt
    }

    /// The page to visit.
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    /// The data that the kind calls for.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_ref()
    }

    /// When the call stops waiting.
    pub fn expires_at(&self) -> Option<SystemTime> {
        UNIX_EPOCH.checked_add(Duration::from_millis(self.expires_at?))
    }
}

/// A person's reply to a [`Request`].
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
    /// Yes. Add what was asked for with [`with_data`](Self::with_data).
    pub fn accept(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            ok: true,
            data: None,
            reason: None,
        }
    }

    /// The person saw the request and said no. For an approval, a text in
    /// [`with_data`](Self::with_data) tells the model why.
    pub fn decline(id: impl Into<String>) -> Self {
        Self::cancel(id, DECLINED)
    }

    /// No answer, for this reason: the dialog was closed, say.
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

    /// The id of the request.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether the person accepted.
    pub fn is_accepted(&self) -> bool {
        self.ok
    }

    /// Whether the person said no, as opposed to not answering.
    pub fn is_declined(&self) -> bool {
        !self.ok && self.reason() == Some(DECLINED)
    }

    /// What the person entered.
    pub fn data(&self) -> Option<&Value> {
        self.data.as_ref()
    }

    /// Why the answer is not yes.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }
}
