//! The `run` command, which gives the tools to a model for one prompt or an interactive chat.

mod approval;
mod model;
mod repl;
mod screen;
mod through_gateway;
mod turn;

use std::io::{self, IsTerminal};

use anyhow::ensure;
use toolnexus::llm::{ConversationFile, Input};
use toolnexus_io::home;

use self::approval::Allowed;
use self::model::{Clients, Model};
use super::Outcome;
use crate::args::{Run, Sources};
use crate::console::Console;
use crate::{input, load, signals};

pub(super) async fn run(sources: &Sources, mut args: Run) -> anyhow::Result<Outcome> {
    let clients = Clients::new(&args, sources)?;
    let prompt = prompt(args.prompt.take()).await?;
    let session = match &args.session {
        Some(path) => Some(ConversationFile::open(home::expand(path)).await?),
        None => None,
    };
    let allowed = Allowed::new(&args);
    let builder = match sources.shared {
        true => through_gateway::builder(sources)?,
        false => sources.builder()?,
    };
    let toolkit = builder.approval(allowed.policy()).build().await?;
    let mut model = Model::new(clients, session, &toolkit, allowed);

    let (interrupt, termination) = (signals::interrupt()?, signals::termination()?);
    let talk = async {
        let console = Console::local();
        tokio::select! {
            () = load::wait(&toolkit, &console, |_| true) => match sources.shared {
                true => through_gateway::warn(&console, &toolkit),
                false => load::warn(&console, &toolkit.report()),
            },
            () = interrupt => return Ok(Outcome::Interrupted),
        }
        model.allowed.warn_of_unknown_ids(&toolkit);
        match prompt {
            Some(prompt) => turn::respond(&mut model, prompt).await,
            None => repl::chat(&mut model, &toolkit).await,
        }
    };
    let outcome = tokio::select! {
        outcome = talk => outcome,
        () = termination => Ok(Outcome::Interrupted),
    };
    // A run that a signal or a closed pipe has dropped has not finished saving.
    let saved = model.chat.save().await;
    toolkit.close().await?;
    outcome.and_then(|outcome| Ok(saved.map(|()| outcome)?))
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
