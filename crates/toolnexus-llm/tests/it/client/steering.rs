use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use toolnexus_core::{
    Answer, Context, Error, ErrorKind, FnTool, Progress, Request, RequestKind, ToolList,
    async_trait,
};
use toolnexus_llm::testing::ScriptedModel;
use toolnexus_llm::{Chat, Ending, Hook, LlmClient, Message, Reason, Reply};

use super::{calling, checked, echo};

/// Steers the chat while the model says `Steer me.`.
#[derive(Clone, Default)]
struct Meanwhile(Arc<OnceLock<Chat>>);

#[async_trait]
impl Hook for Meanwhile {
    async fn after_model(&self, reply: &Reply) -> Result<(), Error> {
        match reply.text() {
            "Steer me." => self.0.get().unwrap().steer("Use tabs."),
            _ => Ok(()),
        }
    }
}

fn steered(client: LlmClient) -> Chat {
    let hook = Meanwhile::default();
    hook.0
        .get_or_init(|| client.hook(hook.clone()).chat(echo()))
        .clone()
}

fn roles(messages: &[Message]) -> String {
    let role = |it: &Message| json!(it)["role"].as_str().unwrap().to_owned();
    Vec::from_iter(messages.iter().map(role)).join(" ")
}

fn working() -> Reply {
    Reply::new("Steer me.").with_calls(calling(&["echo"]).calls().to_vec())
}

#[tokio::test]
async fn a_message_joins_after_the_results_of_the_turn_and_stays() {
    let model = ScriptedModel::new()
        .reply(working())
        .say("Done.")
        .say("Ok.");
    let chat = steered(checked(&model));
    chat.run("Go.").await.unwrap();
    chat.run("Thanks.").await.unwrap();
    assert_eq!(
        roles(model.requests()[1].messages()),
        "user assistant tool user"
    );
    assert!(
        json!(model.requests()[2].messages()[3])
            .to_string()
            .contains("Use tabs.")
    );
}

#[tokio::test]
async fn a_model_that_was_about_to_finish_reads_it_first() {
    let model = ScriptedModel::new().say("Steer me.").say("With tabs.");
    assert_eq!(
        steered(checked(&model)).run("Go.").await.unwrap().text(),
        "With tabs."
    );
}

#[tokio::test]
async fn it_stays_when_the_run_ends_early_and_is_refused_when_there_is_none() {
    let chat = steered(ScriptedModel::new().reply(working()).client().max_turns(1));
    assert_eq!(
        chat.steer("Early.").unwrap_err().kind(),
        ErrorKind::InvalidStep
    );
    let outcome = chat.run("Go.").await.unwrap();
    assert_eq!(outcome.ending(), &Ending::Incomplete(Reason::MaxTurns));
    assert_eq!(
        chat.steer("Late.").unwrap_err().kind(),
        ErrorKind::InvalidStep
    );
    assert_eq!(
        roles(chat.conversation().messages()),
        "user assistant tool user"
    );
}

#[tokio::test]
async fn a_pending_run_takes_messages_and_every_event_is_json() {
    let ask = FnTool::new("ask", "", async |_: Value, cx: Context| {
        cx.ask(Request::new(RequestKind::Approval, "Sure?")).await?;
        cx.progress(Progress::new(1.0).with_total(2.0));
        Ok("Asked.")
    });
    let first = Reply::new("Hm.")
        .with_reasoning("Why?")
        .with_calls(calling(&["ask"]).calls().to_vec());
    let client = ScriptedModel::new()
        .reply(first.clone())
        .say("Done.")
        .client();
    let chat = client.chat(ToolList::new("t", [ask]));
    let all = async |mut events: toolnexus_llm::Events| {
        let mut all = Vec::new();
        while let Some(event) = events.next().await {
            all.push(json!(event.unwrap()));
        }
        all
    };
    let (asked, call) = (all(chat.stream("Go.")).await, &first.calls()[0]);
    let (request, usage) = (&asked[4]["request"], json!(first.usage()));
    let expected = json!([
        {"type": "reasoning", "text": "Why?"},
        {"type": "text", "text": "Hm."},
        {"type": "usage", "usage": usage},
        {"type": "tool-call", "call": call},
        {"type": "pending", "request": {"id": request["id"], "kind": "approval", "prompt": "Sure?"}},
        {"type": "done", "ending": {"type": "pending", "request": request}, "text": "Hm.", "usage": usage},
    ]);
    assert_eq!(json!(asked), expected);

    assert_eq!(chat.steer(" ").unwrap_err().kind(), ErrorKind::InvalidStep);
    (0..100).for_each(|_| chat.steer("Quick.").unwrap());
    assert_eq!(
        chat.steer("One more.").unwrap_err().kind(),
        ErrorKind::LimitExceeded
    );
    let done = all(chat.stream(Answer::accept(request["id"].as_str().unwrap()))).await;
    let expected = json!([
        {"type": "progress", "call": call, "done": 1.0, "total": 2.0},
        {"type": "tool-result", "call": call, "result": {"content": [{"type": "text", "text": "Asked."}], "isError": false}},
        {"type": "steering", "content": [{"type": "text", "text": "Quick."}]},
    ]);
    assert_eq!(json!(done[..3]), expected);
    assert_eq!(
        json!(Ending::Incomplete(Reason::Budget)),
        json!({"type": "incomplete", "reason": "budget", "message": "the run has used up its budget"})
    );
}
