//! The `run` command, which gives the tools to a model for one prompt or an interactive chat.

mod screen;
mod session;

use std::io::{self, IsTerminal};
use std::pin::pin;

use anyhow::ensure;
use rustyline::error::ReadlineError;
use toolnexus::llm::{Chat, Ending, Event, Input, LlmClient, Reason, Style};
use toolnexus::{Answer, Approval, CancellationToken, Context, Decision, Toolkit};

use self::screen::Screen;
use self::session::Session;
use super::Outcome;
use crate::args::{Run, Sources};
use crate::{ask, input, load, output, signals};

const HELP: &str = "\
/tools      Show the tools. Also: enable|disable|reset ID [SCOPE], preset NAME, reload
/continue   Let the model go on, after an error or its last turn
/exit       Leave, as Ctrl-D does
Ctrl-C stops a turn.";

pub(super) async fn run(sources: &Sources, mut args: Run) -> anyhow::Result<Outcome> {
    let prompt = prompt(args.prompt.take()).await?;
    let (session, conversation) = Session::open(args.session.as_deref())?;
    let toolkit = sources
        .builder()?
        .approval(approval(args.yes))
        .build()
        .await?;
    let chat = client(args).chat_from(conversation, toolkit.clone());

    let (interrupt, termination) = (signals::interrupt()?, signals::termination()?);
    let talk = async {
        tokio::select! {
            () = load::wait(&toolkit, |_| true) => load::warn(&toolkit.report()),
            () = interrupt => return Ok(Outcome::Interrupted),
        }
        match prompt {
            Some(prompt) => respond(&chat, &session, prompt).await,
            None => repl(&chat, &session, &toolkit).await,
        }
    };
    let outcome = tokio::select! {
        outcome = talk => outcome,
        () = termination => session.save(&chat).map(|()| Outcome::Interrupted),
    };
    toolkit.close().await?;
    outcome
}

/// Builds the prompt from the argument and stdin. Returns `None` if an interactive chat should
/// start.
async fn prompt(given: Option<String>) -> anyhow::Result<Option<Input>> {
    let text = match given.as_deref() {
        None if io::stdin().is_terminal() => return Ok(None),
        None | Some("-") => input::stdin("the prompt")?,
        Some("/continue") => return Ok(Some(Input::Continue)),
        Some(text) => match input::piped().await? {
            piped if piped.trim().is_empty() => text.to_owned(),
            piped => format!("{text}\n\n{piped}"),
        },
    };
    ensure!(!text.trim().is_empty(), "the prompt is empty");
    Ok(Some(text.into()))
}

fn client(args: Run) -> LlmClient {
    let by_name = match (&args.base_url, &args.model) {
        (None, model) if model.starts_with("claude") => Style::Anthropic,
        (None, model) if model.starts_with("gemini") => Style::Gemini,
        _ => Style::OpenAi,
    };
    let client = LlmClient::new(args.style.unwrap_or(by_name), args.model)
        .system(args.system.unwrap_or_default())
        .extra_body(args.extra_body.unwrap_or_default().into())
        .max_turns(args.max_turns);
    args.base_url.into_iter().fold(client, LlmClient::base_url)
}

fn approval(yes: bool) -> Approval {
    let denial = "it is not read-only, and there is no terminal to ask at; --yes would allow it";
    match (yes, crate::is_interactive()) {
        (true, _) => Approval::allow_all(),
        (false, true) => Approval::ask_unless_read_only(),
        (false, false) => Approval::new(|tool, _, _| match tool.hints().is_read_only() {
            true => Decision::Allow,
            false => Decision::Deny(denial.to_owned()),
        }),
    }
}

async fn repl(chat: &Chat, session: &Session, toolkit: &Toolkit) -> anyhow::Result<Outcome> {
    let earlier = match chat.conversation().messages().len() {
        0 => String::new(),
        count => format!(" The session has {count} messages."),
    };
    output::note(format_args!(
        "{} tools are loaded.{earlier} /help shows the commands.",
        toolkit.tools().len()
    ));
    let mut editor = input::Editor::new()?;
    loop {
        let line;
        (line, editor) = tokio::task::spawn_blocking(move || (editor.line("> "), editor)).await?;
        let line = match line {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(Outcome::Done),
            line => line?,
        };
        let done = match line.split_whitespace().next() {
            None => Ok(()),
            Some("/exit" | "/quit") => return Ok(Outcome::Done),
            Some("/tools") => toolkit
                .command(&line)
                .await
                .map(output::note)
                .map_err(Into::into),
            Some("/continue") => respond(chat, session, Input::Continue).await.map(drop),
            // Show the help for `/help` and any unknown command. A word with more than letters
            // after its slash, such as a path, starts a prompt instead.
            Some(word)
                if word
                    .strip_prefix('/')
                    .is_some_and(|name| name.chars().all(char::is_alphabetic)) =>
            {
                output::note(HELP);
                Ok(())
            }
            Some(_) => respond(chat, session, line.into()).await.map(drop),
        };
        if let Err(error) = done {
            output::note(format_args!("error: {error:#}"));
        }
    }
}

/// Runs the model on one input and answers the tools' questions, until the run ends or Ctrl-C stops
/// it.
async fn respond(chat: &Chat, session: &Session, mut input: Input) -> anyhow::Result<Outcome> {
    let (stop, mut interrupt) = (CancellationToken::new(), pin!(signals::interrupt()?));
    let mut screen = Screen::default();
    loop {
        let mut events = chat.stream_with(input, Context::new().with_cancellation(stop.clone()));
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
                session.save(chat)?;
            }
            match event? {
                Event::Done(outcome) => break outcome,
                event => screen.show(event)?,
            }
        };
        let answer = match outcome.ending().clone() {
            Ending::Pending(request) if crate::is_interactive() => {
                ask::at_terminal(request, stop.clone()).await
            }
            Ending::Pending(request) => {
                Answer::cancel(request.id(), "there is no terminal to ask at")
            }
            Ending::Incomplete(Reason::Cancelled) => {
                output::note("Stopped.");
                return Ok(Outcome::Interrupted);
            }
            Ending::Incomplete(reason) => {
                let advice = match reason {
                    Reason::MaxTurns => {
                        " --max-turns allows more, and the prompt /continue goes on with a chat or a session."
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
