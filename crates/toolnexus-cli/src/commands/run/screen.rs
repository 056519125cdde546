//! Displays a run as it happens. The model's text goes to stdout, and everything else to stderr.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use toolnexus::InnerCall;
use toolnexus::llm::{Compacted, Event};

use crate::console::Console;
use crate::output;

#[derive(Default)]
pub(super) struct Screen {
    console: Console,
    is_mid_line: bool,
}

impl Screen {
    pub(super) fn show(&mut self, event: Event) -> io::Result<()> {
        match event {
            Event::Text(text) => self.write(&text)?,
            Event::Reasoning(_) => self.spin("Thinking"),
            Event::Progress { call, progress, .. } => {
                self.spin(&format!("{}: {}", call.name(), output::progress(&progress)))
            }
            Event::ToolCall(call) => self.note(format_args!(
                "→ {} {}",
                call.name(),
                output::shortened(&call.arguments().to_string())
            ))?,
            Event::ToolResult { call, result, .. } => {
                let (mark, output) = (if result.is_error() { '✗' } else { '✓' }, result.output());
                let mut lines = output.trim().lines().map(output::shortened);
                // For a failure, show the last line too. It often has the cause, such as an exit
                // code.
                let ends = [
                    lines.next(),
                    lines.next_back().filter(|_| result.is_error()),
                ];
                let ends = Vec::from_iter(ends.into_iter().flatten()).join(" … ");
                self.note(format_args!("{mark} {}: {ends}", call.name()))?;
            }
            Event::Retry { error, wait, .. } if wait.is_zero() => {
                self.note(format_args!("warning: {error}; trying again"))?
            }
            Event::Retry { error, wait, .. } => {
                self.note(format_args!("warning: {error}; trying again in {wait:.1?}"))?
            }
            Event::Notice(notice) => self.note(format_args!("warning: {}", notice.message()))?,
            Event::Compacted(it) => self.note(compacted(&it))?,
            _ => {}
        }
        Ok(())
    }

    /// Shows each call of a script as it ends, since it is in no event.
    pub(super) fn inner_call_observer(&self) -> impl Fn(&InnerCall<'_>) + use<> {
        let console = self.console.clone();
        move |call| {
            let is_done = call.outcome().as_ref().is_ok_and(|it| !it.is_error());
            let arguments = output::shortened(&call.arguments().to_string());
            console.clear();
            let mark = if is_done { '✓' } else { '✗' };
            output::note(format_args!("  {mark} {} {arguments}", call.name()));
        }
    }

    /// Leaves the cursor at the start of an empty line.
    pub(super) fn finish_line(&mut self) -> io::Result<()> {
        self.write(if self.is_mid_line { "\n" } else { "" })
    }

    fn note(&mut self, text: impl Display) -> io::Result<()> {
        self.finish_line().map(|()| output::note(text))
    }

    fn write(&mut self, text: &str) -> io::Result<()> {
        self.console.clear();
        self.is_mid_line = !text.is_empty() && !text.ends_with('\n');
        let mut stdout = io::stdout().lock();
        match stdout.is_terminal() {
            true => write!(stdout, "{}", output::printable(text))?,
            false => write!(stdout, "{text}")?,
        }
        stdout.flush()
    }

    fn spin(&mut self, message: &str) {
        if !self.is_mid_line {
            self.console.waiting(message.to_owned(), false);
        }
    }
}

pub(super) fn compacted(compacted: &Compacted) -> String {
    let how = match compacted.summary() {
        Some(_) => "the old turns are summarized",
        None => "old results are dropped",
    };
    let (before, after) = (compacted.tokens_before(), compacted.tokens_after());
    format!("Compacted from about {before} to {after} tokens: {how}.")
}
