//! Runs the model on one input, and shows what happens.

use std::pin::pin;

use toolnexus::llm::{Ending, Event, Input, Reason};
use toolnexus::{CancellationToken, Context};

use super::model::Model;
use super::screen::Screen;
use crate::commands::Outcome;
use crate::{output, signals};

/// Answers the tools' questions, until the run ends or Ctrl-C stops it. To continue a conversation
/// that has an open question is to answer it.
pub(super) async fn respond(model: &mut Model, mut input: Input) -> anyhow::Result<Outcome> {
    let (stop, mut interrupt) = (CancellationToken::new(), pin!(signals::interrupt()?));
    let mut screen = Screen::default();
    let cx = Context::new().with_cancellation(stop.clone());
    let cx = cx.with_inner_call_observer(screen.inner_call_observer());
    if let (Input::Continue, Some(request)) = (&input, model.open_request()) {
        let answer = model.allowed.answer(request, &stop).await;
        if !answer.is_accepted() && !answer.is_declined() {
            output::note(format_args!(
                "A call still waits for its answer: {}. /continue asks again, and a new prompt gives it up.",
                answer.reason().unwrap_or_default()
            ));
            return Ok(if stop.is_cancelled() {
                Outcome::Interrupted
            } else {
                Outcome::Failed
            });
        }
        input = answer.into();
    }
    loop {
        let mut events = model.chat.stream_with(input, cx.clone());
        let outcome = loop {
            let event = tokio::select! {
                Some(event) = events.next() => event,
                () = &mut interrupt, if !stop.is_cancelled() => {
                    stop.cancel();
                    continue;
                }
            };
            if matches!(
                event,
                Ok(Event::Usage(_) | Event::ToolResult { .. } | Event::Done(_)) | Err(_)
            ) {
                screen.finish_line()?;
            }
            match event {
                Ok(Event::Done(outcome)) => break outcome,
                Err(error) if model.switch_after(&error) => {
                    output::note(
                        "This model takes tools only through the Responses API, so that is used.",
                    );
                    events = model.chat.stream_with(Input::Continue, cx.clone());
                }
                event => screen.show(event?)?,
            }
        };
        let answer = match outcome.ending().clone() {
            Ending::Pending(request) => model.allowed.answer(request, &stop).await,
            Ending::Incomplete(Reason::Cancelled) => {
                output::note("Stopped.");
                return Ok(Outcome::Interrupted);
            }
            Ending::Incomplete(reason) => {
                let advice = match reason {
                    Reason::MaxTurns => {
                        " --max-turns allows more, and the prompt /continue goes on with a chat or a session."
                    }
                    Reason::MaxTokens => {
                        " --max-tokens allows more, and the prompt /continue goes on with a chat or a session."
                    }
                    _ => "",
                };
                output::note(format_args!("Incomplete: {reason}.{advice}"));
                return Ok(Outcome::Failed);
            }
            _ if outcome.text().trim().is_empty() => {
                output::note("The model said nothing.");
                return Ok(Outcome::Done);
            }
            _ => return Ok(Outcome::Done),
        };
        input = answer.into();
    }
}
