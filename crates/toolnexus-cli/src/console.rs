//! Where a command's output and questions go: to this process's streams, or from a shared gateway to
//! the client that sent the command.

use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use toolnexus::{Answer, CancellationToken, Context, Request};

use crate::{ask, output};

/// Progress that comes faster than this is not passed on, so that it cannot pile up.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(50);

/// One piece of output. Only the process that has the terminal knows how to lay it out.
#[derive(Serialize, Deserialize)]
pub(crate) enum Output {
    Result(String),
    Table(Vec<String>, Vec<Vec<String>>),
    Note(String),
    /// The text of the spinner. With `true`, it is said once even if there is no terminal.
    Waiting(String, bool),
    Clear,
}

/// What a console in a gateway passes on to its client.
#[cfg_attr(not(unix), expect(dead_code, reason = "there is no gateway"))]
pub(crate) enum Forwarded {
    Output(Output),
    /// No further progress is passed on until the second field has been dropped.
    Progress(Output, Arc<()>),
    Question(Request, oneshot::Sender<Answer>),
}

#[derive(Clone)]
pub(crate) struct Console {
    client: Option<mpsc::UnboundedSender<Forwarded>>,
    can_ask: bool,
    state: Arc<Mutex<State>>,
    /// Cancelled when the user presses Ctrl-C at a question.
    pub(crate) stop: CancellationToken,
}

#[derive(Default)]
struct State {
    spinner: Option<ProgressBar>,
    has_said_waiting: bool,
    last_progress: Option<Instant>,
    unsent_progress: Weak<()>,
}

impl Default for Console {
    fn default() -> Self {
        Self::local()
    }
}

impl Console {
    pub(crate) fn local() -> Self {
        Self::new(None, crate::is_interactive())
    }

    pub(crate) fn new(client: Option<mpsc::UnboundedSender<Forwarded>>, can_ask: bool) -> Self {
        Self {
            client,
            can_ask,
            state: Arc::default(),
            stop: CancellationToken::new(),
        }
    }

    pub(crate) fn result(&self, text: &str) -> io::Result<()> {
        match self.client {
            Some(_) => self.show(Output::Result(text.to_owned())),
            None => output::result(text),
        }
    }

    pub(crate) fn json(&self, value: &impl Serialize) -> io::Result<()> {
        self.show(Output::Result(serde_json::to_string_pretty(value)?))
    }

    pub(crate) fn table<const N: usize>(
        &self,
        header: Option<[&str; N]>,
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let header = header.into_iter().flatten().map(str::to_owned).collect();
        self.show(Output::Table(
            header,
            rows.into_iter().map(Vec::from).collect(),
        ))
    }

    pub(crate) fn note(&self, text: impl Display) {
        drop(self.show(Output::Note(text.to_string())));
    }

    /// Shows what the command waits for. If that `is_slow`, it is also said without a terminal.
    pub(crate) fn waiting(&self, message: String, is_slow: bool) {
        drop(self.show(Output::Waiting(message, is_slow)));
    }

    pub(crate) fn clear(&self) {
        drop(self.show(Output::Clear));
    }

    /// A context whose progress and questions come to this console.
    pub(crate) fn context(&self) -> Context {
        let (shown, asked) = (self.clone(), self.clone());
        let cx = Context::new().with_cancellation(self.stop.clone());
        let cx = cx.with_progress(move |progress| {
            let is_due = |last: &mut Instant| last.elapsed() > PROGRESS_INTERVAL;
            let mut state = shown.state();
            let is_taken = state.unsent_progress.strong_count() == 0;
            if is_taken && state.last_progress.as_mut().is_none_or(is_due) {
                let (piece, unsent) = (
                    Output::Waiting(output::progress(&progress), false),
                    Arc::new(()),
                );
                state.last_progress = Some(Instant::now());
                state.unsent_progress = Arc::downgrade(&unsent);
                drop(state);
                match &shown.client {
                    Some(client) => drop(client.send(Forwarded::Progress(piece, unsent))),
                    None => drop(shown.show(piece)),
                }
            }
        });
        match self.can_ask {
            true => cx.with_wait_for(move |request| asked.clone().ask(request)),
            false => cx,
        }
    }

    pub(crate) async fn ask(self, request: Request) -> Answer {
        self.clear();
        let Some(client) = &self.client else {
            return ask::at_terminal(request, self.stop).await;
        };
        let ((reply, answer), id) = (oneshot::channel(), request.id().to_owned());
        drop(client.send(Forwarded::Question(request, reply)));
        let gone = |_| Answer::cancel(id, "the client has gone");
        answer.await.unwrap_or_else(gone)
    }

    pub(crate) fn show(&self, piece: Output) -> io::Result<()> {
        if let Some(client) = &self.client {
            // A client that has gone is noticed where its connection is read.
            drop(client.send(Forwarded::Output(piece)));
            return Ok(());
        }
        match piece {
            Output::Result(text) => output::result(&text)?,
            Output::Table(header, rows) => output::table_of(&header, &rows)?,
            Output::Note(text) => output::note(text),
            Output::Waiting(message, _) if io::stderr().is_terminal() => {
                let new = || ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
                let mut state = self.state();
                let spinner = state.spinner.get_or_insert_with(new);
                spinner.set_message(output::summary(&output::printable(&message)));
                spinner.tick();
            }
            Output::Waiting(message, is_slow) => {
                if is_slow && !std::mem::replace(&mut self.state().has_said_waiting, true) {
                    output::note(message);
                }
            }
            Output::Clear => self.state().spinner = None,
        }
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use toolnexus::Progress;

    use super::*;

    #[test]
    fn progress_does_not_pile_up_for_a_client_that_does_not_read() {
        let (sender, mut forwarded) = mpsc::unbounded_channel();
        let cx = Console::new(Some(sender), false).context();
        let report = || {
            std::thread::sleep(PROGRESS_INTERVAL * 2);
            cx.progress(Progress::new(1.0));
        };
        (0..3).for_each(|_| report());
        assert_eq!(forwarded.len(), 1);
        drop(forwarded.try_recv());
        report();
        assert_eq!(forwarded.len(), 1);
    }
}
