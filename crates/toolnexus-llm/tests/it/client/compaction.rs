use std::sync::Arc;

use fixture_providers::{Service, Turn};
use fixture_servers::Sent;
use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use toolnexus_core::{Content, Context, Error, ErrorKind, FnTool, ToolList, async_trait};
use toolnexus_llm::testing::ScriptedModel;
use toolnexus_llm::{
    Chat, Compacted, Compaction, Conversation, Ending, Event, Finish, Hook, Input, LlmClient,
    Message, ModelRequest, Reply, ToolCall, Usage,
};

use super::scripted;

const TASK: &str = "Port the parser, and keep its tests.";

/// `dump` gives as many bytes as it is asked for.
fn tools() -> ToolList {
    let dump = async |args: Value| "r".repeat(args["bytes"].as_u64().unwrap() as usize);
    ToolList::new("t", [FnTool::new("dump", "", dump)])
}

/// A turn with this many bytes of text and of result.
fn turn(number: usize, text: usize, result: usize) -> Reply {
    let call = ToolCall::new("dump", json!({"bytes": result}));
    Reply::new(format!("Turn {number}. {}", "t".repeat(text))).with_calls([call])
}

fn turns(count: usize, text: usize, result: usize) -> ScriptedModel {
    (0..count)
        .map(|n| turn(n, text, result))
        .fold(ScriptedModel::new(), ScriptedModel::reply)
}

/// Summaries that take no reply of the script, and say how many messages they got.
fn by_host() -> Compaction {
    Compaction::new().summarize_with(async |old: Vec<Message>, _| {
        Ok(Reply::new(format!("Summary of {}.", old.len())).with_usage(Usage::new(7, 3)))
    })
}

fn full() -> Error {
    Error::new(ErrorKind::LimitExceeded, "the prompt is too long")
}

fn text(request: &ModelRequest) -> String {
    json!(request.messages()).to_string()
}

async fn compactions(chat: &Chat, input: impl Into<Input>) -> Vec<Compacted> {
    let (mut events, mut all) = (chat.stream(input), Vec::new());
    while let Some(event) = events.next().await {
        match event.unwrap() {
            Event::Compacted(it) => all.push(it),
            Event::Text(text) => assert!(!text.contains("Summary")),
            Event::Done(outcome) => assert_eq!(outcome.ending(), &Ending::Done),
            _ => {}
        }
    }
    all
}

fn long(model: &ScriptedModel, compaction: Compaction) -> LlmClient {
    model.client().max_turns(1000).compaction(compaction)
}

#[tokio::test]
async fn it_is_off_until_it_is_asked_for() {
    let client = turns(3, 0, 4000).fail(full()).client();
    assert_eq!(
        client.run(TASK, tools()).await.unwrap_err().kind(),
        ErrorKind::LimitExceeded
    );
}

#[tokio::test]
async fn old_results_go_first_and_the_conversation_keeps_them() {
    let model = turns(25, 0, 2000).say("Done.");
    let chat = long(&model, by_host().limit(10_000)).chat(tools());
    let all = compactions(&chat, TASK).await;
    assert!(all.len() == 1 && all[0].summary().is_none(), "{all:?}");

    let last = text(model.requests().last().unwrap());
    assert!(last.contains("Turn 0.") && last.contains("left out to make room"));
    assert!(last.matches(&"r".repeat(2000)).count() < 12);
    assert_eq!(
        json!(chat.conversation())
            .to_string()
            .matches(&"r".repeat(2000))
            .count(),
        25
    );
}

#[tokio::test]
async fn then_old_turns_are_summarized_and_a_reloaded_chat_sends_the_same() {
    let model = turns(60, 2000, 10).say("Done.").say("Again.").say("Again.");
    let client = long(&model, by_host().limit(10_000));
    let chat = client.chat(tools());
    let all = compactions(&chat, TASK).await;
    assert!(
        all.len() > 2 && all.iter().all(|it| it.usage() == Usage::new(7, 3)),
        "{all:?}"
    );

    let last = text(model.requests().last().unwrap());
    assert!(last.contains(TASK) && last.contains("Turn 59.") && !last.contains("Turn 0."));
    assert!(last.contains(all.last().unwrap().summary().unwrap()));
    let conversation: Conversation = serde_json::from_value(json!(chat.conversation())).unwrap();
    assert_eq!(conversation.messages().len(), 122);

    chat.run("More.").await.unwrap();
    client
        .chat_from(conversation, tools())
        .run("More.")
        .await
        .unwrap();
    let [.., live, reloaded] = &model.requests()[..] else {
        panic!()
    };
    assert_eq!(text(live), text(reloaded));
}

#[tokio::test]
async fn the_prompt_that_is_being_worked_on_stays_word_for_word() {
    let model = ScriptedModel::new().say("Hello.").say("Fine.");
    let model = (0..40)
        .map(|n| turn(n, 2000, 10))
        .fold(model, ScriptedModel::reply)
        .say("Done.");
    let chat = long(&model, by_host().limit(10_000)).chat(tools());
    for prompt in ["The first prompt.", "Small talk.", TASK] {
        chat.run(prompt).await.unwrap();
    }
    let last = text(model.requests().last().unwrap());
    assert!(
        last.contains("The first prompt.") && last.contains(TASK) && !last.contains("Small talk.")
    );
}

#[tokio::test]
async fn the_newest_prompt_stays_whatever_its_size_and_whatever_came_before_or_after() {
    let work = |model, count| {
        (0..count)
            .map(|n| turn(n, 2000, 10))
            .fold(model, ScriptedModel::reply)
    };
    let model = work(turns(1, 0, 0).fail(Error::cancelled()), 40).say("Done.");
    let chat = long(&model, by_host().limit(10_000)).chat(tools());
    chat.run("A task that is given up.").await.unwrap_err();
    let task = TASK.repeat(200);
    let mut events = chat.stream(&task);
    while let Some(event) = events.next().await {
        if matches!(event.unwrap(), Event::Text(text) if text.starts_with("Turn 1.")) {
            chat.steer("Use tabs.").unwrap();
        }
    }
    let last = text(model.requests().last().unwrap());
    assert!(last.contains(&task) && last.contains("Use tabs.") && !last.contains("Turn 1."));
}

#[tokio::test]
async fn a_prompt_or_a_reply_that_is_too_long_does_not_block_the_chat() {
    let huge = "x".repeat(200_000);
    let is_short = |model: &ScriptedModel| text(model.requests().last().unwrap()).len() < 1000;
    for earlier in [0, 1] {
        let model = (0..earlier).fold(ScriptedModel::new(), |it, _| it.say("Hello."));
        let model = model.fail(full()).fail(full()).say("Hi.");
        let chat = long(&model, by_host()).chat(tools());
        for _ in 0..earlier {
            chat.run("Hello.").await.unwrap();
        }
        assert_eq!(
            chat.run(&huge).await.unwrap_err().kind(),
            ErrorKind::LimitExceeded
        );
        assert_eq!(chat.run("Never mind.").await.unwrap().text(), "Hi.");
        assert!(is_short(&model) && text(model.requests().last().unwrap()).contains("Never mind."));
        assert_eq!(
            serde_json::from_value::<Conversation>(json!(chat.conversation())).unwrap(),
            chat.conversation()
        );
    }
    let model = turns(1, 200_000, 0).fail(full()).say("Done.");
    super::checked(&model)
        .compaction(by_host())
        .run(TASK, tools())
        .await
        .unwrap();
    assert!(is_short(&model));
}

#[tokio::test]
async fn the_providers_own_count_says_how_full_the_context_is() {
    // Each turn is 250 tokens by the estimate, and 1,000 by the count, as in a script other than Latin.
    let counted = |n: usize| turn(n, 1000, 0).with_usage(Usage::new(100 + 1000 * n as u64, 1000));
    let model = (0..10)
        .map(counted)
        .fold(ScriptedModel::new(), ScriptedModel::reply)
        .say("Done.");
    let chat = long(&model, by_host().limit(10_000)).chat(tools());
    assert_eq!(compactions(&chat, TASK).await.len(), 1);
}

#[tokio::test]
async fn every_provider_takes_the_request_for_a_summary_and_what_follows_it() {
    for &service in Service::ALL {
        let work = |n| Turn {
            text: format!("Turn {n}. {}", "t".repeat(900)),
            ..Turn::call("dump", json!({"bytes": 9}))
        };
        let (provider, client) = scripted(service, (0..8).map(|n| work(n).thinking("Hm.")));
        let too_long = json!({"error": {"message": "prompt is too long: 9 tokens > 8 maximum"}});
        provider.send([Sent::new(400, "application/json", too_long.to_string())]);
        provider.say([
            Turn::say("Summary."),
            work(8).thinking("Hm."),
            Turn::say("Done."),
        ]);

        let chat = client
            .system("Be brief.")
            .max_turns(20)
            .compaction(Compaction::new())
            .chat(tools());
        assert_eq!(
            compactions(&chat, TASK).await[0].summary(),
            Some("Summary."),
            "{service:?}"
        );
        let bodies = Vec::from_iter(provider.received().iter().map(|it| it.json()));
        let [.., summary, _, last] = &bodies[..] else {
            panic!()
        };
        assert!(summary.get("tools").is_none() && summary.to_string().contains("Turn 0."));
        let last = last.to_string();
        assert!(
            [TASK, "Summary.", "Turn 7.", "Be brief."]
                .iter()
                .all(|it| last.contains(it))
        );
        assert!(!last.contains("Turn 0."), "{service:?}");
    }
}

#[tokio::test]
async fn each_providers_words_for_a_full_context_are_known() {
    for (status, message, is_full) in [
        (
            400,
            "input length and `max_tokens` exceed context limit: 190000 + 16384 > 200000",
            true,
        ),
        (
            400,
            "Your input exceeds the context window of this model.",
            true,
        ),
        (
            400,
            "The input token count (9) exceeds the maximum number of tokens allowed (8).",
            true,
        ),
        (
            400,
            "Please reduce the length of the messages or completion.",
            true,
        ),
        (400, "Input is too long for requested model.", true),
        (
            500,
            "This model's maximum context length is 8 tokens.",
            true,
        ),
        (400, "The model does not exist.", false),
    ] {
        let (provider, client) = scripted(
            Service::Vllm,
            vec![Turn::call("dump", json!({"bytes": 9000})); 3],
        );
        let error = json!({"error": {"message": message}}).to_string();
        provider
            .send([Sent::new(status, "application/json", error)])
            .say([Turn::say("Done.")]);
        let outcome = client.compaction(by_host()).run(TASK, tools()).await;
        assert_eq!(outcome.is_ok(), is_full, "{message}");
    }
}

#[tokio::test]
async fn a_reply_that_the_end_of_the_context_cuts_is_asked_for_again() {
    let cut = json!({"content": [{"type": "text", "text": "I was"}], "stop_reason": "model_context_window_exceeded", "usage": {"input_tokens": 9000, "output_tokens": 2}});
    let (provider, client) = scripted(
        Service::Anthropic,
        vec![Turn::call("dump", json!({"bytes": 9000})); 4],
    );
    provider.send([Sent::json(&cut)]).say([Turn::say("Done.")]);
    let outcome = client
        .compaction(by_host())
        .run(TASK, tools())
        .await
        .unwrap();
    assert_eq!((outcome.text(), outcome.messages().len()), ("Done.", 10));
    assert!(outcome.usage().input_tokens() > 9000);
}

#[tokio::test]
async fn a_newest_result_that_fills_the_context_is_dropped_and_then_nothing_helps() {
    let model = turns(1, 0, 60_000).fail(full()).fail(full()).fail(full());
    let error = long(&model, by_host())
        .run(TASK, tools())
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), model.requests().len()),
        (ErrorKind::LimitExceeded, 4)
    );
    assert!(text(&model.requests()[2]).contains("ask for less"));
}

#[tokio::test]
async fn a_transcript_that_is_too_long_is_summarized_in_pieces() {
    let model = turns(10, 4000, 0).fail(full()).fail(full());
    let model = model.say("Summary one.").say("Summary two.").say("Done.");
    let chat = long(&model, Compaction::new()).max_turns(20).chat(tools());
    assert_eq!(
        compactions(&chat, TASK).await[0].summary(),
        Some("Summary two.")
    );
    let pieces = Vec::from_iter(model.requests()[12..14].iter().map(text));
    assert!(pieces[0].contains(TASK) && pieces[1].contains("Summary one."));
    assert!((0..9).all(|n| pieces.concat().contains(&format!("Turn {n}."))));
}

#[tokio::test]
async fn a_summary_that_fails_or_is_empty_leaves_the_context_as_it_was() {
    let down = Error::new(ErrorKind::Unreachable, "it is down");
    let model = turns(4, 2000, 0)
        .say("Done.")
        .fail(down)
        .say(" ")
        .reply(Reply::new("The").with_finish(Finish::Stopped("content_filter".into())))
        .reply(Reply::default().with_finish(Finish::MaxTokens))
        .say("Summary.")
        .say("Ok.");
    let chat = model
        .client()
        .run(TASK, tools())
        .await
        .unwrap()
        .chat()
        .clone();
    for cause in [
        "could not be summarized: it is down",
        "is empty",
        "content_filter",
        "limit on a reply",
    ] {
        assert!(
            chat.compact(Context::new())
                .await
                .unwrap_err()
                .to_string()
                .contains(cause)
        );
        assert!(json!(chat.conversation()).get("window").is_none());
    }
    assert!(chat.compact(Context::new()).await.unwrap().is_some());
    assert!(chat.compact(Context::new()).await.unwrap().is_none());
    chat.run("More.").await.unwrap();
    assert!(!text(model.requests().last().unwrap()).contains("Turn 0."));
}

#[tokio::test]
async fn a_hook_that_hides_something_hides_it_from_the_summary_too() {
    struct Hide(Arc<Mutex<usize>>);
    #[async_trait]
    impl Hook for Hide {
        async fn before_model(&self, request: &mut ModelRequest) -> Result<(), Error> {
            request.messages_mut()[0] = Message::User(vec![Content::text("[hidden]")]);
            Ok(())
        }

        async fn after_model(&self, _: &Reply) -> Result<(), Error> {
            *self.0.lock() += 1;
            Ok(())
        }
    }
    let (model, replies) = (
        turns(4, 2000, 0).say("Done.").say("Summary."),
        Arc::default(),
    );
    let outcome = model
        .client()
        .hook(Hide(Arc::clone(&replies)))
        .run(TASK, tools())
        .await;
    outcome
        .unwrap()
        .chat()
        .compact(Context::new())
        .await
        .unwrap();
    assert!(model.requests().iter().all(|it| !text(it).contains(TASK)));
    assert_eq!(*replies.lock(), 6);
}

#[tokio::test]
async fn a_limit_that_cannot_be_kept_is_told_once_and_costs_no_summary_in_each_turn() {
    let model = turns(8, 0, 0).say("Done.");
    let client = long(&model, Compaction::new().limit(1000)).system("s".repeat(8000));
    let (seen, outcome) = super::watch(client.stream(TASK, tools())).await;
    assert_eq!(outcome.unwrap().text(), "Done.");
    assert!(matches!(&super::notices(&seen)[..], [it] if it.contains("over its limit of 1000")));
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(22), failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_compaction_frees_half_the_window_and_parts_no_call_from_its_result(
        sizes in prop::collection::vec((0..2500_usize, 0..5000_usize), 40..90),
    ) {
        let replies = sizes.iter().enumerate().map(|(n, (text, result))| turn(n, *text, *result));
        let model = replies.fold(ScriptedModel::new(), ScriptedModel::reply).say("Done.");
        let chat = long(&model, by_host().limit(20_000)).chat(tools());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let all = runtime.block_on(compactions(&chat, TASK));
        prop_assert!(!all.is_empty());
        for it in &all {
            prop_assert!(it.tokens_before() - it.tokens_after() >= 10_000, "{it:?}");
        }
        let (whole, requests) = (chat.conversation(), model.requests());
        for (n, request) in requests.iter().enumerate() {
            prop_assert!(Conversation::try_from(request.messages().to_vec()).is_ok());
            prop_assert!(text(request).contains(TASK) && text(request).len() < 4 * 23_000);
            prop_assert!(request.messages().ends_with(&whole.messages()[(2 * n).saturating_sub(1)..=2 * n]));
        }
        let breaks = requests.windows(2).filter(|it| !it[1].messages().starts_with(it[0].messages()));
        prop_assert_eq!(breaks.count(), all.len());
    }
}
