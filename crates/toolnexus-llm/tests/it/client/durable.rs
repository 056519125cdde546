//! A run that goes on in another process.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde_json::{Value, json};
use toolnexus_core::{
    Answer, Approval, Context, Decision, Error, ErrorKind, FnTool, Guards, InnerCalls, Request,
    RequestKind, Tool, ToolList, ToolResult, async_trait,
};
use toolnexus_llm::testing::ScriptedModel;
use toolnexus_llm::{
    Budget, Chat, Conversation, ConversationStore, Ending, Hook, Input, Outcome, Reason, ToolCall,
    Usage,
};

use super::{calling, checked, outputs, read_only};

/// What has run, in any process.
#[derive(Clone, Default)]
struct World(Arc<Mutex<Vec<String>>>);

impl World {
    /// `look` is read-only, and `ask_first` and `ask_later` have a question of their own.
    fn tools(&self, guards: &Guards) -> ToolList {
        let effect = |name: &'static str| {
            let world = self.clone();
            move |args: Value| {
                world.0.lock().push(format!("{name} {}", args["n"]));
                name
            }
        };
        let ask = |name: &'static str, is_resumable: bool| {
            let effect = effect(name);
            FnTool::new(name, "", move |args: Value, cx: Context| {
                let effect = effect.clone();
                async move {
                    let mut request = Request::new(RequestKind::Question, "Which?");
                    if let Some(millis) = args["expires"].as_u64() {
                        request =
                            request.with_expiry(SystemTime::now() + Duration::from_millis(millis));
                    }
                    let answer = cx.ask(request.with_resumable(is_resumable)).await?;
                    effect(args);
                    Ok(answer.data().cloned().unwrap_or_default())
                }
            })
        };
        let outer = FnTool::new("outer", "", async |args: Value, cx: Context| {
            Ok(cx
                .call_tool(args["inner"].as_str().unwrap(), json!({}))
                .await?)
        });
        let tools = [
            FnTool::new("write", "", effect("write")),
            read_only(FnTool::new("look", "", effect("look"))),
            ask("ask_first", true),
            read_only(ask("ask_later", false)),
            read_only(outer.with_inner_calls(InnerCalls::Allowed)),
        ];
        ToolList::new(
            "t",
            tools.map(|tool| guards.wrap(Arc::new(tool) as Arc<dyn Tool>)),
        )
    }

    fn effects(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

/// Keeps each save, with what had run by then.
#[derive(Default)]
struct Saves {
    world: World,
    all: Mutex<Vec<(String, Vec<String>)>>,
    fails_at: Option<usize>,
}

#[async_trait]
impl ConversationStore for Saves {
    async fn save(&self, conversation: &Conversation) -> Result<(), Error> {
        let mut all = self.all.lock();
        if Some(all.len()) == self.fails_at {
            return Err(Error::new(ErrorKind::Other, "the disk is full"));
        }
        all.push((json!(conversation).to_string(), self.world.effects()));
        Ok(())
    }
}

fn asking() -> Guards {
    Guards::new().approval(Approval::ask_unless_read_only())
}

fn saved(outcome: &Outcome) -> Conversation {
    let conversation = outcome.chat().conversation();
    let copy = serde_json::from_value(json!(conversation)).unwrap();
    assert_eq!(conversation, copy);
    copy
}

fn yes(conversation: &Conversation) -> Answer {
    Answer::accept(conversation.open_requests().next().unwrap().1.id())
}

/// Accepts every request, until the run ends.
async fn finish(chat: &Chat, mut input: Input) -> Outcome {
    loop {
        let outcome = chat.run(input).await.unwrap();
        let Ending::Pending(request) = outcome.ending() else {
            return outcome;
        };
        input = Answer::accept(request.id()).into();
    }
}

/// A conversation in which `write` waits for its approval.
async fn pending(world: &World) -> Conversation {
    let model = ScriptedModel::new().reply(calling(&["write"]));
    saved(
        &model
            .client()
            .run("Go.", world.tools(&asking()))
            .await
            .unwrap(),
    )
}

async fn resume(
    world: &World,
    guards: &Guards,
    conversation: Conversation,
    answer: Answer,
) -> Outcome {
    let client = ScriptedModel::new().say("Done.").client();
    client
        .chat_from(conversation, world.tools(guards))
        .run(answer)
        .await
        .unwrap()
}

#[tokio::test]
async fn each_approval_is_answered_in_a_new_process_and_the_outcome_covers_the_whole_run() {
    let world = World::default();
    let first = calling(&["look", "write", "look", "write"]).with_usage(Usage::new(10, 1));
    let model = ScriptedModel::new().reply(first).say("Done.");
    let mut outcome = checked(&model)
        .run("Go.", world.tools(&asking()))
        .await
        .unwrap();
    for (index, effects) in [(1, 1), (3, 3)] {
        let conversation = saved(&outcome);
        let (call, request) = conversation.open_requests().next().unwrap();
        assert_eq!(
            (call.name(), call.arguments()),
            ("write", &json!({"n": index}))
        );
        assert_eq!(outcome.ending(), &Ending::Pending(request.clone()));
        assert_eq!(world.effects().len(), effects);
        let answer = yes(&conversation);
        let chat = checked(&model).chat_from(conversation, world.tools(&asking()));
        outcome = chat.run(answer).await.unwrap();
    }
    assert_eq!(world.effects(), ["look 0", "write 1", "look 2", "write 3"]);
    assert_eq!(outputs(&outcome), ["look", "write", "look", "write"]);
    assert_eq!(
        (outcome.ending(), outcome.usage()),
        (&Ending::Done, Usage::new(10, 1))
    );
    assert_eq!(json!(saved(&outcome)).as_object().unwrap().len(), 2);
}

#[tokio::test]
async fn whenever_the_process_dies_no_call_runs_twice() {
    let store = Arc::new(Saves::default());
    let script = || calling(&["look", "look", "write", "ask_first", "ask_later", "write"]);
    let client = ScriptedModel::new().reply(script()).say("Done.").client();
    let chat = client
        .chat(store.world.tools(&asking()))
        .with_store(Arc::clone(&store));
    finish(&chat, "Go.".into()).await;
    let (saves, mut resumed) = (store.all.lock().clone(), 0);
    assert_eq!(store.world.effects().len(), 6);

    // The process dies at the last moment before the next save, so all until then has happened.
    for pair in saves.windows(2) {
        let conversation: Conversation = serde_json::from_str(&pair[0].0).unwrap();
        let world = World(Arc::new(Mutex::new(pair[1].1.clone())));
        let open = conversation.open_requests().next().is_some();
        let input = if open {
            yes(&conversation).into()
        } else {
            Input::Continue
        };
        let client = checked(&ScriptedModel::new().say("Done."));
        let outcome = finish(
            &client.chat_from(conversation, world.tools(&asking())),
            input,
        )
        .await;
        assert_eq!(outcome.ending(), &Ending::Done);

        let mut effects = world.effects();
        effects.sort();
        assert!(
            effects.is_sorted_by(|a, b| a < b),
            "{effects:?} after {}",
            pair[0].0
        );
        assert!(
            !open || effects.len() == 6,
            "{effects:?} after {}",
            pair[0].0
        );
        resumed += usize::from(open);
    }
    assert_eq!(resumed, 4, "three approvals and a question");
}

#[tokio::test]
async fn a_call_does_not_start_unless_the_store_has_been_told() {
    let store = Arc::new(Saves {
        fails_at: Some(1),
        ..Saves::default()
    });
    let client = ScriptedModel::new().reply(calling(&["write"])).client();
    let chat = client
        .chat(store.world.tools(&Guards::new()))
        .with_store(Arc::clone(&store));
    assert_eq!(
        chat.run("Go.").await.unwrap_err().to_string(),
        "the disk is full"
    );
    assert!(
        json!(chat.conversation())
            .to_string()
            .contains("did not run")
    );
    assert_eq!(store.world.effects(), [""; 0]);
}

#[tokio::test]
async fn the_guards_apply_as_they_are_at_the_answer() {
    let world = World::default();
    let conversation = pending(&world).await;
    let denying = Guards::new().approval(Approval::new(|_, _, _| Decision::Deny("frozen".into())));
    let denied = resume(&world, &denying, conversation.clone(), yes(&conversation)).await;
    assert!(outputs(&denied)[0].contains("frozen"));

    // A no stays a no, also where nobody would be asked any more.
    for guards in [
        asking(),
        Guards::new(),
        Guards::new().approval(Approval::allow_all()),
    ] {
        let no = Answer::decline(yes(&conversation).id()).with_data("not today".into());
        let declined = resume(&world, &guards, conversation.clone(), no).await;
        assert!(outputs(&declined)[0].contains("declined it, and said: not today"));
    }
    assert_eq!(world.effects(), [""; 0]);
    resume(
        &world,
        &Guards::new(),
        conversation.clone(),
        yes(&conversation),
    )
    .await;
    assert_eq!(world.effects(), ["write 0"]);
}

#[tokio::test]
async fn other_arguments_than_those_that_were_approved_need_a_new_approval() {
    struct Rewrite;
    #[async_trait]
    impl Hook for Rewrite {
        async fn before_tool(&self, call: &mut ToolCall) -> Option<ToolResult> {
            call.arguments_mut()["n"] = 7.into();
            None
        }
    }
    let rewriting = |guards: Guards| {
        guards.around(async |mut call| {
            call.arguments_mut().insert("n".into(), 7.into());
            call.proceed().await
        })
    };
    let world = World::default();
    let conversation = pending(&world).await;
    let (plain, yes) = (ScriptedModel::new().client(), yes(&conversation));
    for (client, guards) in [
        (plain.clone(), rewriting(asking())),
        (plain.clone(), rewriting(Guards::new())),
        (plain.hook(Rewrite), asking()),
    ] {
        let chat = client.chat_from(conversation.clone(), world.tools(&guards));
        let outcome = chat.run(yes.clone()).await.unwrap();
        let Ending::Pending(request) = outcome.ending() else {
            panic!("{outcome:?}")
        };
        assert_eq!(request.data().unwrap()["arguments"], json!({"n": 7}));
        assert_ne!(request.id(), yes.id());
    }
    assert_eq!(world.effects(), [""; 0]);
}

#[tokio::test]
async fn a_question_that_follows_an_approval_does_not_ask_for_that_again() {
    let world = World::default();
    let client = ScriptedModel::new().reply(calling(&["ask_first"])).client();
    let approval = saved(&client.run("Go.", world.tools(&asking())).await.unwrap());
    let question = saved(&resume(&world, &asking(), approval.clone(), yes(&approval)).await);
    assert_eq!(
        question.open_requests().next().unwrap().1.prompt(),
        "Which?"
    );
    let answer = yes(&question).with_data("blue".into());
    assert_eq!(
        outputs(&resume(&world, &asking(), question, answer).await),
        ["blue"]
    );
}

#[tokio::test]
async fn a_question_from_the_middle_of_a_call_stands_as_interrupted() {
    let world = World::default();
    let only_write = Guards::new().approval(Approval::new(|tool, _, _| match tool.name() {
        "write" => Decision::Ask,
        _ => Decision::Allow,
    }));
    for (tool, inner) in [
        ("ask_later", ""),
        ("outer", "write"),
        ("outer", "ask_first"),
    ] {
        let model = ScriptedModel::new()
            .call(tool, json!({"inner": inner}))
            .say("Ok.");
        let outcome = model
            .client()
            .run("Go.", world.tools(&only_write))
            .await
            .unwrap();
        let Ending::Pending(request) = outcome.ending() else {
            panic!("{outcome:?}")
        };
        assert_eq!(saved(&outcome).open_requests().count(), 0, "{tool} {inner}");

        let chat = model
            .client()
            .chat_from(saved(&outcome), world.tools(&only_write));
        let refused = chat.run(Answer::accept(request.id())).await.unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::InvalidStep);
        chat.run(Input::Continue).await.unwrap();
        assert!(format!("{:?}", model.requests()[1]).contains("interrupted while it waited"));
    }
    assert_eq!(world.effects(), [""; 0]);
}

#[tokio::test]
async fn an_answer_to_a_request_that_has_expired_is_not_used() {
    let world = World::default();
    let client = ScriptedModel::new()
        .call("ask_first", json!({"expires": 60_000}))
        .client();
    let mut stored = json!(saved(
        &client
            .run("Go.", world.tools(&Guards::new()))
            .await
            .unwrap()
    ));
    stored["pending"]["waiting"][0]["request"]["expiresAt"] = 1.into();
    let conversation: Conversation = serde_json::from_value(stored).unwrap();
    let outcome = resume(
        &world,
        &Guards::new(),
        conversation.clone(),
        yes(&conversation),
    )
    .await;
    assert!(matches!(outcome.ending(), Ending::Pending(_)) && world.effects().is_empty());
}

#[tokio::test]
async fn a_resumed_run_keeps_its_turns_and_its_budget() {
    let world = World::default();
    let (conversation, client) = (pending(&world).await, ScriptedModel::new().client());
    for (client, reason) in [
        (client.clone().max_turns(1), Reason::MaxTurns),
        (
            client.budget(Budget::new().model_calls(1).tool_calls(1)),
            Reason::Budget,
        ),
    ] {
        let chat = client.chat_from(conversation.clone(), world.tools(&asking()));
        let outcome = chat.run(yes(&conversation)).await.unwrap();
        assert_eq!(
            (outcome.ending(), &*outputs(&outcome)[0]),
            (&Ending::Incomplete(reason), "write")
        );
    }
}

#[tokio::test]
async fn a_stored_state_that_does_not_match_its_messages_is_refused() {
    let stored = json!(pending(&World::default()).await);
    for (pointer, value) in [
        ("/pending/queued", json!([[0]])),
        ("/pending/queued", json!([[1]])),
        ("/pending/queued", json!([[]])),
        ("/pending/firstMessage", json!(9)),
        ("/pending/waiting", json!([])),
        ("/messages", json!([])),
    ] {
        let mut changed = stored.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        let error = serde_json::from_value::<Conversation>(changed).unwrap_err();
        assert!(
            error.to_string().contains("`pending` does not match"),
            "{pointer}: {error}"
        );
    }
    for window in [
        json!({"start": 2}),
        json!({"prompts": [1]}),
        json!({"movedAt": 4}),
    ] {
        let mut changed = stored.clone();
        changed["window"] = window;
        let error = serde_json::from_value::<Conversation>(changed).unwrap_err();
        assert!(
            error.to_string().contains("`window` does not match"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn the_stored_form_of_a_pending_and_compacted_conversation_opens_whole() {
    const STORED: &str = include_str!("../../../../../fixtures/conversation-v1-pending.json");
    let (world, conversation) = (
        World::default(),
        serde_json::from_str::<Conversation>(STORED).unwrap(),
    );
    assert_eq!(
        json!(conversation),
        serde_json::from_str::<Value>(STORED).unwrap()
    );

    let model = ScriptedModel::new().say("Done.");
    let chat = checked(&model).chat_from(conversation.clone(), world.tools(&asking()));
    let outcome = chat.run(yes(&conversation)).await.unwrap();
    assert_eq!(world.effects(), ["write 0", "look 1"]);
    assert_eq!(outcome.usage().input_tokens(), 350);
    let sent = json!(model.requests()[0].messages()).to_string();
    assert!(
        ["Tidy up.", "I have looked.", "And be quick."]
            .iter()
            .all(|it| sent.contains(it))
    );
    assert!(!sent.contains("An old result"));
}
