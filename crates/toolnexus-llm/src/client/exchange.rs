//! Gets one reply from a provider: it fits the request, sends it, and sends it again without what
//! the provider refuses.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use toolnexus_core::{Context, Error, Notice, NoticeKind};

use super::attempts::Attempts;
use super::body::{Body, DeclaredTools};
use super::endpoint::Endpoint;
use super::event::EventSender;
use super::request::{Fitting, Record};
use super::{Event, Finish, Message, ModelRequest, Reply, fallback};
use crate::fit::Refused;

/// How often the rest of a reply is asked for, where a provider gives it in pieces.
const MAX_CONTINUATIONS: usize = 4;

/// What a chat has learned of its provider, and what it has told the host. It is not saved.
#[derive(Default)]
pub(super) struct Memory {
    refused: Refused,
    told: HashSet<String>,
    pub(super) has_restored_tools: bool,
}

impl Memory {
    /// Tells the host of a change once, although every later request has it too.
    pub(super) fn tell(&mut self, change: &str, events: &EventSender) {
        if !self.told.contains(change) {
            self.told.insert(change.to_owned());
            tracing::warn!("{change}");
            events.send(|| Event::Notice(Notice::new(NoticeKind::Warning, change)));
        }
    }
}

pub(super) struct Exchange<'a> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) memory: &'a Mutex<Memory>,
    pub(super) cx: &'a Context,
    pub(super) attempts: &'a Attempts,
    /// Whether the caller can make the request shorter. That then comes before leaving out a document.
    pub(super) can_shorten: bool,
}

/// A request that is ready to be sent.
struct Prepared {
    path: String,
    body: Bytes,
    /// This is `None` for a provider of the user's own that does all its encoding itself.
    record: Option<Record>,
}

impl Exchange<'_> {
    pub(super) async fn reply(
        &self,
        request: &mut ModelRequest,
    ) -> Result<Reply, Box<fallback::Refusal>> {
        let snapshot = Arc::clone(&request.snapshot);
        let declare = || DeclaredTools::new(self.endpoint, &request.model, &snapshot.specs);
        let tools = snapshot.declared.get_or_init(declare);
        let tools = tools.as_ref().map_err(Error::clone)?;
        tools
            .schemas
            .notices()
            .iter()
            .for_each(|it| self.tell(it.message()));

        let mut refused = self.memory.lock().refused.clone();
        let mut prepared = self.prepare(request, tools, &refused, None).await?;
        let mut reply = loop {
            let failure = match self.send(&prepared, request, None).await {
                Ok(reply) => break reply,
                Err(failure) if failure.is_full && self.can_shorten => return Err(failure),
                Err(failure) => failure,
            };
            let mut next = None;
            for fallback in fallback::candidates(&failure, request.messages(), &refused) {
                let without = self
                    .prepare(request, tools, &fallback.refused, None)
                    .await?;
                if without.body != prepared.body {
                    next = Some((fallback, without));
                    break;
                }
            }
            let Some((fallback, without)) = next else {
                return Err(failure);
            };
            (refused, prepared) = (fallback.refused, without);
            if !fallback.is_resent {
                self.memory.lock().refused = refused;
                return Err(failure);
            }
            let (error, wait) = (failure.error, Duration::ZERO);
            tracing::warn!("{error}; trying again without {}", fallback.what);
            self.attempts.retry(error, wait);
            self.tell(&format!(
                "the request is sent again without {}",
                fallback.what
            ));
        };
        // Only a success shows that what was left out was the cause.
        self.memory.lock().refused.clone_from(&refused);

        for _ in 0..MAX_CONTINUATIONS {
            let Some(fields) = reply.take_continuation() else {
                break;
            };
            let rest = self.prepare(request, tools, &refused, Some(fields)).await?;
            let rest = self.send(&rest, request, Some(&reply)).await;
            reply = reply.followed_by(rest?);
        }
        if reply.take_continuation().is_some() {
            reply = reply.with_finish(Finish::MaxTokens);
        }
        Ok(tools
            .schemas
            .accept(reply, prepared.record.map(|it| it.stamp)))
    }

    async fn prepare(
        &self,
        request: &mut ModelRequest,
        tools: &DeclaredTools,
        refused: &Refused,
        more: Option<Value>,
    ) -> Result<Prepared, Error> {
        let fitting = Arc::new(Fitting::new(Arc::clone(&tools.schemas), refused.clone()));
        request.fitting = Some(Arc::clone(&fitting));
        let provider = &self.endpoint.provider;
        let (path, fields) = match request.messages().iter().any(Message::has_media) {
            // Scaling an image can take a second.
            true => {
                let (provider, request) = (Arc::clone(provider), request.clone());
                let encoded = tokio::task::spawn_blocking(move || provider.encode(&request));
                encoded
                    .await
                    .map_err(|it| Error::from(std::io::Error::from(it)))??
            }
            false => provider.encode(request)?,
        };
        let mut record = fitting.take_record();
        let body = Body {
            fields,
            more,
            tools: record.as_mut().and_then(|it| it.tools.take()),
        };
        let body = body.serialize(self.endpoint, tools);
        Ok(Prepared { path, body, record })
    }

    async fn send(
        &self,
        prepared: &Prepared,
        request: &ModelRequest,
        start: Option<&Reply>,
    ) -> Result<Reply, Box<fallback::Refusal>> {
        let changes = prepared.record.iter().flat_map(|it| &it.changes);
        changes.for_each(|change| self.tell(change));
        let post = super::endpoint::Post {
            path: &prepared.path,
            body: &prepared.body,
            is_streamed: request.is_streamed,
            start,
        };
        self.endpoint.send(post, self.cx, self.attempts).await
    }

    fn tell(&self, change: &str) {
        self.memory.lock().tell(change, &self.attempts.events);
    }
}
