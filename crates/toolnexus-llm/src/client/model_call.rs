//! One call of the model, with its span, its hooks and its cost, however it ends.

use toolnexus_core::{Context, Error, ErrorKind};
use tracing::{Instrument, Span};

use super::attempts::Attempts;
use super::endpoint::Endpoint;
use super::event::EventSender;
use super::exchange::Exchange;
use super::fallback::Refusal;
use super::shared::Shared;
use super::{Finish, ModelRequest, Reply, Usage, estimate, span};

pub(super) struct ModelCall<'a> {
    chat: &'a Shared,
    endpoint: &'a Endpoint,
    attempts: Attempts,
    /// Whether the reply is for the conversation, and not a summary of it.
    is_turn: bool,
    /// Whether the caller can make the request shorter, if the context is full.
    can_shorten: bool,
    /// The span and whether the reply is streamed, for as long as the call is under way.
    under_way: Option<(Span, bool)>,
}

impl<'a> ModelCall<'a> {
    /// `input` is the estimated size of the request, in tokens.
    pub(super) fn for_turn(chat: &'a Shared, input: u64, can_shorten: bool) -> Self {
        Self {
            chat,
            endpoint: &chat.settings.endpoint,
            attempts: Attempts::new(chat.events.clone(), input),
            is_turn: true,
            can_shorten,
            under_way: None,
        }
    }

    /// The host gets no events of this call, or it would show the summary as the model's answer.
    pub(super) fn for_summary(chat: &'a Shared, endpoint: &'a Endpoint, input: u64) -> Self {
        Self {
            chat,
            endpoint,
            attempts: Attempts::new(EventSender::default(), input),
            is_turn: false,
            can_shorten: true,
            under_way: None,
        }
    }

    /// Gets the reply, and counts what it has cost. If this future is dropped, the text that the
    /// host has had stays in the conversation.
    pub(super) async fn send(
        mut self,
        request: &mut ModelRequest,
        cx: &Context,
    ) -> Result<Reply, Box<Refusal>> {
        let span = span::model_call(&self.chat.settings, request);
        self.under_way = Some((span.clone(), request.is_streamed));
        let outcome = match self.ask(request, cx).instrument(span.clone()).await {
            Ok(reply) => self.accept(reply, cx).await,
            Err(refusal) => Err(refusal),
        };
        self.under_way = None;
        match outcome {
            Ok(reply) => {
                let cost = self.settle(&span, reply.usage(), self.is_turn);
                span::record_finish(&span, &reply);
                // No event has told of the failed attempts at a summary.
                Ok(if self.is_turn {
                    reply
                } else {
                    reply.with_usage(cost)
                })
            }
            Err(mut refusal) => {
                let cost = self.settle(&span, self.attempts.of_reply(), false);
                span::record_error(&span, refusal.error.kind());
                refusal.usage = if self.is_turn {
                    self.attempts.unreported()
                } else {
                    cost
                };
                Err(refusal)
            }
        }
    }

    async fn ask(&self, request: &mut ModelRequest, cx: &Context) -> Result<Reply, Box<Refusal>> {
        #[cfg(feature = "testing")]
        if let Some(script) = &self.chat.settings.script {
            let reply = script.next(request).map_err(|error| match error.kind() {
                ErrorKind::LimitExceeded => Refusal::full(error),
                _ => error.into(),
            })?;
            self.attempts.show_reply(&reply);
            self.attempts.succeeded(reply.usage());
            return Ok(reply);
        }
        let exchange = Exchange {
            endpoint: self.endpoint,
            memory: &self.chat.memory,
            cx,
            attempts: &self.attempts,
            can_shorten: self.can_shorten,
        };
        exchange.reply(request).await
    }

    async fn accept(&self, mut reply: Reply, cx: &Context) -> Result<Reply, Box<Refusal>> {
        if reply.take_is_context_full() && self.can_shorten {
            let message = "the model's context became full in the middle of its reply";
            return Err(Refusal::full(Error::new(ErrorKind::LimitExceeded, message)));
        }
        if reply.usage() == Usage::default() && self.chat.needs_counts() {
            let usage = Usage::estimate(self.attempts.input, estimate::of_reply(&reply));
            self.attempts.succeeded(usage);
            reply = reply.with_usage(usage);
        }
        self.chat
            .count(|spent| spent.model_calls = spent.model_calls.saturating_add(1));
        for hook in &self.chat.settings.hooks {
            hook.after_model_with(&reply, cx).await?;
        }
        Ok(reply)
    }

    /// Counts the tokens of the reply, and those of the attempts that failed before it. Returns the sum.
    fn settle(&self, span: &Span, mut usage: Usage, is_in_reply: bool) -> Usage {
        self.chat.spend(usage, is_in_reply);
        self.chat.spend(self.attempts.wasted(), false);
        usage += self.attempts.wasted();
        span::record_usage(span, usage);
        usage
    }
}

impl Drop for ModelCall<'_> {
    fn drop(&mut self) {
        let Some((span, is_streamed)) = self.under_way.take() else {
            return;
        };
        let (text, usage) = self.attempts.cancel();
        let keeps_text = self.is_turn && is_streamed && !text.trim().is_empty();
        self.settle(&span, usage, keeps_text);
        span::record_error(&span, ErrorKind::Cancelled);
        if keeps_text {
            let reply = Reply::new(text).with_usage(usage);
            let reply = reply.with_finish(Finish::Stopped("cancelled".to_owned()));
            self.chat.update(|state| state.push_reply(reply));
        }
    }
}
