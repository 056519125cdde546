//! The interactive chat, and its commands.

use rustyline::error::ReadlineError;
use toolnexus::llm::{Conversation, Input, Message, Usage};
use toolnexus::{CancellationToken, Content, Context, Toolkit};

use super::model::Model;
use super::{screen, turn};
use crate::commands::Outcome;
use crate::console::Console;
use crate::{input, output, signals};

const HELP: &str = "\
/tools      Show the tools. Also: enable|disable|reset ID [SCOPE], preset NAME, reload
/continue   Let the model go on, after an error or a limit
/compact    Replace the old turns by a summary
/clear      Begin a new conversation, also in the session file
/usage      Show the tokens that this conversation has used
/exit       Leave, as Ctrl-D does
Ctrl-C stops a turn.";

/// How many lines of the last prompt and of the last answer are shown on resuming.
const RECAP_LINES: usize = 12;

pub(super) async fn chat(model: &mut Model, toolkit: &Toolkit) -> anyhow::Result<Outcome> {
    if greet(&model.chat.conversation(), toolkit) {
        report(turn::respond(model, Input::Continue).await.map(drop));
    }
    let history = dirs::data_local_dir().map(|data| data.join("toolnexus/history"));
    let mut editor = input::Editor::with_history(history)?;
    loop {
        let line;
        (line, editor) = tokio::task::spawn_blocking(move || (editor.line("> "), editor)).await?;
        let line = match line {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(Outcome::Done),
            line => line?,
        };
        match line.split_whitespace().next() {
            None => {}
            Some("/exit" | "/quit") => return Ok(Outcome::Done),
            Some(word) => {
                report(obey(word, &line, model, toolkit).await);
                editor.remember(&line);
            }
        }
    }
}

/// `word` is the first of `line`.
async fn obey(word: &str, line: &str, model: &mut Model, toolkit: &Toolkit) -> anyhow::Result<()> {
    match word {
        "/tools" => output::note(toolkit.command(line).await?),
        "/continue" => turn::respond(model, Input::Continue).await.map(drop)?,
        "/clear" | "/compact" | "/usage" if line.trim() != word => {
            anyhow::bail!("{word} takes no more words")
        }
        "/compact" => compact(model).await?,
        "/clear" => {
            model.clear().await?;
            output::note("The conversation is cleared.");
        }
        "/usage" => output::note(usage(&model.chat.conversation())),
        // Show the help for `/help` and any unknown command. A word with more than letters after its
        // slash, such as a path, starts a prompt instead.
        _ if (word.strip_prefix('/')).is_some_and(|it| it.chars().all(char::is_alphabetic)) => {
            output::note(HELP);
        }
        _ => turn::respond(model, line.into()).await.map(drop)?,
    }
    Ok(())
}

fn report(outcome: anyhow::Result<()>) {
    if let Err(error) = outcome {
        output::note(format_args!("error: {error:#}"));
    }
}

/// Shows where the conversation stands. Returns whether a call in it waits for an answer.
fn greet(conversation: &Conversation, toolkit: &Toolkit) -> bool {
    let messages = conversation.messages();
    let earlier = match messages.len() {
        0 => String::new(),
        count => format!(" The session has {count} messages."),
    };
    output::note(format_args!(
        "{} tools are loaded.{earlier} /help shows the commands.",
        toolkit.tools().len()
    ));
    let mut answer = None;
    for message in messages.iter().rev() {
        match message {
            Message::Assistant(reply) if !reply.text().trim().is_empty() => {
                answer = answer.or(Some(reply.text()));
            }
            Message::User(prompt) => {
                let prompt = Vec::from_iter(prompt.iter().filter_map(Content::as_text));
                output::note(format_args!("\nYou: {}", recap(&prompt.join("\n"))));
                answer.inspect(|text| output::note(format_args!("Model: {}\n", recap(text))));
                break;
            }
            _ => {}
        }
    }
    conversation.open_requests().next().is_some()
}

fn recap(text: &str) -> String {
    match output::cut_to_rows(text.trim(), RECAP_LINES) {
        (all, 0) => all,
        (start, _) => format!("{start}\n[…]"),
    }
}

async fn compact(model: &Model) -> anyhow::Result<()> {
    let (stop, interrupt) = (CancellationToken::new(), signals::interrupt()?);
    let console = Console::local();
    console.waiting("Summarizing".to_owned(), false);
    let cx = Context::new().with_cancellation(stop.clone());
    let cancel = async {
        interrupt.await;
        stop.cancel();
        std::future::pending().await
    };
    let compacted = tokio::select! {
        compacted = model.chat.compact(cx) => compacted,
        never = cancel => never,
    };
    console.clear();
    match compacted {
        Err(_) if stop.is_cancelled() => output::note("Stopped."),
        Ok(None) => output::note("There is nothing to compact: all turns are recent."),
        Ok(Some(compacted)) => output::note(screen::compacted(&compacted)),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}

fn usage(conversation: &Conversation) -> String {
    let mut newest_first = conversation.messages().iter().rev();
    let last = newest_first.find_map(|message| match message {
        Message::Assistant(reply) => Some(format!("\nThe last turn: {}", tokens(reply.usage()))),
        _ => None,
    });
    let all = tokens(conversation.usage());
    format!("This conversation: {all}{}", last.unwrap_or_default())
}

fn tokens(usage: Usage) -> String {
    let note = match usage.is_estimate() {
        true => " Some of that is an estimate.",
        false => "",
    };
    format!(
        "{} tokens in ({} from the cache), {} out ({} of reasoning).{note}",
        usage.input_tokens(),
        usage.cached_tokens(),
        usage.output_tokens(),
        usage.reasoning_tokens()
    )
}
