//! An agent as a tool.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use toolnexus_core::{
    Answer, CancellationToken, Context, FnTool, Request, RequestKind, ToolFilter, ToolList,
    ToolSourceExt,
};
use toolnexus_llm::testing::ScriptedModel;
use toolnexus_llm::{Budget, Ending, Reason, Reply, ToolCall, Usage};

use super::{calling, echo, outputs};

fn delegating(usage: Usage) -> Reply {
    let call = ToolCall::new("agent", json!({"task": "Find out."}));
    Reply::default().with_calls([call]).with_usage(usage)
}

fn team(agent: FnTool) -> ToolList {
    ToolList::new("team", [agent])
}

#[tokio::test]
async fn its_turns_are_progress_its_events_can_be_followed_and_its_usage_counts() {
    let child = ScriptedModel::new().reply(calling(&["echo"]).with_usage(Usage::new(10, 1)));
    let child = child.reply(Reply::new("Found.").with_usage(Usage::new(20, 2)));
    let agent = child.client().agent_tool("agent", "Finds.", echo());
    let parent = ScriptedModel::new()
        .reply(delegating(Usage::new(100, 3)))
        .say("Done.");
    let chat = parent.client().chat(team(agent));

    let (mut events, mut seen, mut usage) = (chat.stream("Go."), Vec::new(), Value::Null);
    while let Some(event) = events.next().await {
        let event = json!(event.unwrap());
        let detail = event["event"]["type"]
            .as_str()
            .or(event["message"].as_str());
        seen.push(format!(
            "{} {}",
            event["type"].as_str().unwrap(),
            detail.unwrap_or_default()
        ));
        usage = event["usage"].clone();
    }
    let expected = "usage ,tool-call ,progress turn 1,agent usage,agent tool-call,agent tool-result,\
        agent text,progress turn 2,agent usage,agent done,tool-result ,text ,usage ,done ";
    assert_eq!(seen.join(","), expected);
    assert_eq!(
        (usage, chat.conversation().usage()),
        (json!(Usage::new(130, 6)), Usage::new(130, 6))
    );
    assert!(
        json!(child.requests()[0].messages())
            .to_string()
            .contains("Find out.")
    );
    assert!(
        json!(parent.requests()[1].messages())
            .to_string()
            .contains("Found.")
    );
}

#[tokio::test]
async fn its_questions_rise_to_the_parent_with_the_callers_identity() {
    let ask = FnTool::new("ask", "", async |_: Value, cx: Context| {
        let request = Request::new(RequestKind::Question, cx.caller().unwrap_or("nobody"));
        Ok(json!(cx.ask(request.with_resumable(true)).await?))
    });
    let child = ScriptedModel::new().reply(calling(&["ask"])).say("Asked.");
    let child = child.reply(calling(&["ask"])).say("Alone.");
    let agent = team(
        child
            .client()
            .agent_tool("agent", "", ToolList::new("t", [ask])),
    );
    let parent = ScriptedModel::new()
        .reply(delegating(Usage::default()))
        .say("Done.");
    let chat = parent.client().chat(agent.clone());

    let pending = chat
        .run_with("Go.", Context::new().with_caller("ada"))
        .await
        .unwrap();
    let Ending::Pending(request) = pending.ending() else {
        panic!("{pending:?}")
    };
    assert_eq!(
        (
            request.prompt(),
            chat.conversation().open_requests().count()
        ),
        ("ada", 0)
    );
    let done = chat
        .run(Answer::accept(request.id()).with_data("blue".into()))
        .await
        .unwrap();
    assert_eq!(outputs(&done), ["Asked."]);
    assert!(
        json!(child.requests()[1].messages())
            .to_string()
            .contains("blue")
    );

    let alone = agent
        .execute("agent", json!({"task": "Go."}))
        .await
        .unwrap();
    assert_eq!(alone.output(), "Alone.");
    assert!(
        json!(child.requests()[3].messages())
            .to_string()
            .contains("nobody is there")
    );
}

#[tokio::test]
async fn a_run_that_is_incomplete_or_fails_is_a_failed_result() {
    let working = Reply::new("Nearly.").with_calls([ToolCall::new("echo", json!({}))]);
    let client = ScriptedModel::new().reply(working).client().max_turns(1);
    let agent = team(client.agent_tool("agent", "", echo()));
    for words in [
        "not done after its last turn. It last said:\nNearly.",
        "has no reply",
    ] {
        let result = agent.execute("agent", json!({"task": "Go."})).await;
        let result = result.unwrap_or_else(Into::into);
        assert!(
            result.is_error() && result.output().contains(words),
            "{result:?}"
        );
    }
}

#[tokio::test]
async fn nesting_has_a_limit() {
    let model = (0..5).fold(ScriptedModel::new(), |it, _| {
        it.reply(delegating(Usage::new(1, 0)))
    });
    let model = (0..5).fold(model, |it, _| it.say("Done."));
    let agent = model
        .client()
        .inner_agent_tool("agent", "", ToolFilter::default());
    let outcome = model.client().run("Go.", team(agent)).await.unwrap();
    assert_eq!(
        (outcome.text(), outcome.usage().input_tokens()),
        ("Done.", 5)
    );
    assert!(
        json!(model.requests()[5].messages())
            .to_string()
            .contains("nested 4 deep")
    );
}

#[tokio::test]
async fn the_parents_budget_ends_it() {
    for budget in [
        Budget::new().tokens(25),
        Budget::new().model_calls(3),
        Budget::new().tool_calls(2),
    ] {
        let work = || calling(&["echo"]).with_usage(Usage::new(10, 0));
        let child = (0..9).fold(ScriptedModel::new(), |it, _| it.reply(work()));
        let agent = child.client().agent_tool("agent", "", echo());
        let parent = ScriptedModel::new()
            .reply(delegating(Usage::new(10, 0)))
            .reply(work());
        let outcome = parent
            .client()
            .budget(budget)
            .run("Go.", team(agent))
            .await
            .unwrap();
        assert_eq!(outcome.ending(), &Ending::Incomplete(Reason::Budget));
        assert!(outputs(&outcome)[0].contains("used up its budget"));
        assert_eq!(child.requests().len(), 2, "{budget:?}");
    }
}

#[tokio::test]
async fn cancelling_the_parent_stops_it_and_keeps_its_usage() {
    let (stop, inner) = (CancellationToken::new(), Arc::new(Mutex::new(None)));
    let (token, seen) = (stop.clone(), Arc::clone(&inner));
    let hang = FnTool::new("hang", "", move |_: Value, cx: Context| {
        *seen.lock() = Some(cx.clone());
        token.cancel();
        async move { cx.cancelled().await }
    });
    let child = ScriptedModel::new().reply(calling(&["hang"]).with_usage(Usage::new(10, 0)));
    let agent = child
        .client()
        .agent_tool("agent", "", ToolList::new("t", [hang]));
    let chat = ScriptedModel::new()
        .reply(delegating(Usage::new(1, 0)))
        .client()
        .chat(team(agent));
    let outcome = chat
        .run_with("Go.", Context::new().with_cancellation(stop))
        .await
        .unwrap();
    assert_eq!(outcome.ending(), &Ending::Incomplete(Reason::Cancelled));
    assert_eq!(outcome.usage().input_tokens(), 11);
    assert!(inner.lock().as_ref().unwrap().is_cancelled());
}
