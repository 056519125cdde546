use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use toolnexus_core::{Context, Error, ErrorKind, FnTool, Origin, SourceId, Tool, ToolResult, name};
use tracing::Instrument;

use crate::agent::Agent;
use crate::card::{Card, Skill};
use crate::delegation::TaskRunner;
use crate::protocol::Outgoing;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Args {
    /// What the agent should do, with all that it needs to know.
    task: String,
    /// The contextId of an earlier result, to go on with that conversation.
    #[serde(alias = "context_id")]
    context_id: Option<String>,
}

/// One tool for each skill, or one for an agent that has none.
pub(crate) fn tools(
    card: &Card,
    agent: &Arc<Agent>,
    source: &SourceId,
    timeout: Duration,
) -> Vec<Arc<dyn Tool>> {
    let whole = [Skill::default()];
    let mut seen = std::collections::HashSet::new();
    let skills = if card.skills.is_empty() {
        &whole[..]
    } else {
        &card.skills
    };
    let skills: Vec<&Skill> = skills
        .iter()
        .filter(|skill| seen.insert(id(skill)))
        .collect();
    let names: Vec<String> = skills
        .iter()
        .map(|skill| match id(skill) {
            "" => card.name.clone(),
            id => format!("{}_{id}", card.name),
        })
        .collect();

    let tool = |(skill, name): (&Skill, String)| {
        let (agent, skill_id) = (
            Arc::clone(agent),
            Some(id(skill).to_owned()).filter(|id| !id.is_empty()),
        );
        let origin = Origin::new(source.clone(), skill_id.as_ref().unwrap_or(&card.name));
        let call = move |args: Args, cx: Context| {
            let context_id = args.context_id.filter(|id| !id.is_empty());
            delegate(
                Arc::clone(&agent),
                Outgoing {
                    content: args.task.into(),
                    skill: skill_id.clone(),
                    context_id,
                    task_id: None,
                },
                cx,
            )
        };
        let title = if skill.name.is_empty() {
            &card.name
        } else {
            &skill.name
        };
        let tool = FnTool::new(name, describe(card, skill), call).with_timeout(timeout);
        Arc::new(tool.map_spec(|spec| spec.with_title(title).with_origin(origin))) as _
    };
    skills
        .into_iter()
        .zip(name::expose(&names))
        .map(tool)
        .collect()
}

fn id(skill: &Skill) -> &str {
    if skill.id.is_empty() {
        &skill.name
    } else {
        &skill.id
    }
}

fn describe(card: &Card, skill: &Skill) -> String {
    let mut texts = [
        &skill.description,
        &skill.name,
        &card.description,
        &card.name,
    ]
    .into_iter();
    let mut text = texts
        .find(|text| !text.trim().is_empty())
        .cloned()
        .unwrap_or_default();
    if !skill.examples.is_empty() {
        text += &format!("\n\nExamples:\n- {}", skill.examples.join("\n- "));
    }
    text
}

/// Runs one call. The work is spawned, so that it can still cancel the remote task if this future
/// is dropped.
async fn delegate(agent: Arc<Agent>, message: Outgoing, cx: Context) -> anyhow::Result<ToolResult> {
    let (calls, stop) = (agent.calls.clone(), agent.calls.closed.child_token());
    let _stop_if_dropped = stop.clone().drop_guard();
    let run = TaskRunner::new(Arc::new(agent.for_call(&cx)), cx.clone()).run(message, stop.clone());
    let mut run = calls.running.spawn(run.in_current_span());
    let outcome = tokio::select! {
        outcome = &mut run => outcome,
        () = cx.cancelled() => {
            stop.cancel();
            run.await
        }
    };
    Ok(outcome?.map_err(|error| match calls.closed.is_cancelled() {
        true => Error::new(
            ErrorKind::Closed,
            format!("the source of {} is closed", agent.name),
        ),
        false => error,
    })?)
}
