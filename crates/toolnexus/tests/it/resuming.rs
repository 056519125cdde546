//! A conversation that goes on with another toolkit, as it would in another process.

use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;
use toolnexus::builtins::BuiltinsConfig;
use toolnexus::llm::testing::ScriptedModel;
use toolnexus::llm::{Chat, Conversation, Ending, Outcome};
use toolnexus::{
    Answer, Approval, FnTool, Preset, Request, Scope, ToolFilter, Toolkit, ToolkitBuilder,
};

fn builder(root: &Path) -> ToolkitBuilder {
    let tool = |name| FnTool::new(name, "Does it.", move |_: Value| name);
    Toolkit::builder()
        .builtins(BuiltinsConfig::new().root(root))
        .extra_tools([tool("deploy"), tool("rollback")])
        .approval(Approval::ask_unless_read_only())
}

fn reload(model: &ScriptedModel, from: &Outcome, toolkit: Toolkit) -> Chat {
    let saved = serde_json::to_string(&from.chat().conversation()).unwrap();
    let conversation: Conversation = serde_json::from_str(&saved).unwrap();
    model.client().chat_from(conversation, toolkit)
}

fn request(outcome: &Outcome) -> &Request {
    match outcome.ending() {
        Ending::Pending(request) => request,
        other => panic!("{other:?}"),
    }
}

fn last_result(outcome: &Outcome) -> String {
    outcome.calls().last().unwrap().1.output()
}

async fn with_discovery(root: &Path) -> Toolkit {
    let builder = builder(root).preset(Preset::Discover);
    builder.build().await.unwrap()
}

#[tokio::test]
async fn a_question_is_answered_in_another_process() {
    let root = TempDir::new().unwrap();
    let toolkit = async || builder(root.path()).build().await.unwrap();
    let questions = json!({"questions": [{"question": "Which?"}]});
    let model = ScriptedModel::new().call("question", questions).say("Ok.");
    let asked = model.client().run("Go.", toolkit().await).await.unwrap();
    let answer = Answer::accept(request(&asked).id()).with_data(json!({"answers": ["Blue"]}));
    let done = reload(&model, &asked, toolkit().await).run(answer).await;
    assert!(last_result(&done.unwrap()).contains("Blue"));
}

#[tokio::test]
async fn a_file_that_has_changed_since_its_diff_was_shown_needs_a_new_approval() {
    let root = TempDir::new().unwrap();
    let (file, toolkit) = (root.path().join("a"), async || {
        builder(root.path()).build().await.unwrap()
    });
    std::fs::write(&file, "shown\n").unwrap();
    let model = ScriptedModel::new()
        .call("write", json!({"path": "a", "content": "new\n"}))
        .say("Ok.");
    let asked = model.client().run("Go.", toolkit().await).await.unwrap();

    std::fs::write(&file, "never shown\n").unwrap();
    let chat = reload(&model, &asked, toolkit().await);
    let again = chat
        .run(Answer::accept(request(&asked).id()))
        .await
        .unwrap();
    assert!(
        request(&again).data().unwrap()["preview"]
            .as_str()
            .unwrap()
            .contains("-never shown")
    );
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "never shown\n");

    let chat = reload(&model, &again, toolkit().await);
    chat.run(Answer::accept(request(&again).id()))
        .await
        .unwrap();
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "new\n");
}

#[tokio::test]
async fn discovered_tools_come_back_in_their_order_unless_they_are_off_by_then() {
    let root = TempDir::new().unwrap();
    let toolkit = || with_discovery(root.path());
    let model = ScriptedModel::new()
        .call("discover_tools", json!({"load": ["rollback", "deploy"]}))
        .call("deploy", json!({}))
        .say("Ok.")
        .say("Ok.");
    let asked = model.client().run("Go.", toolkit().await).await.unwrap();
    let yes = Answer::accept(request(&asked).id());

    let done = reload(&model, &asked, toolkit().await)
        .run(yes.clone())
        .await;
    assert_eq!(last_result(&done.unwrap()), "deploy");
    assert_eq!(model.requests()[2].tools(), model.requests()[1].tools());

    let without = toolkit().await;
    without
        .switch("deploy", false, Scope::Session)
        .await
        .unwrap();
    let refused = reload(&model, &asked, without).run(yes).await.unwrap();
    assert!(last_result(&refused).contains("is off"), "{refused:?}");
}

#[tokio::test]
async fn a_tool_that_another_chat_had_discovered_comes_back_too() {
    let root = TempDir::new().unwrap();
    let toolkit = || with_discovery(root.path());
    let shared = toolkit().await;
    shared
        .execute("discover_tools", json!({"load": ["deploy"]}))
        .await
        .unwrap();
    let model = ScriptedModel::new().call("deploy", json!({})).say("Ok.");
    let asked = model.client().run("Go.", shared).await.unwrap();
    let chat = reload(&model, &asked, toolkit().await);
    let done = chat
        .run(Answer::accept(request(&asked).id()))
        .await
        .unwrap();
    assert_eq!(last_result(&done), "deploy");
}

#[tokio::test]
async fn the_approval_of_a_toolkit_within_a_toolkit_is_resumed() {
    let root = TempDir::new().unwrap();
    let toolkit = async || {
        let outer = Toolkit::builder().builtins(false).build().await.unwrap();
        let inner = builder(root.path()).build().await.unwrap();
        outer.add_source(inner.with_id("inner")).await.unwrap();
        outer
    };
    let model = ScriptedModel::new().call("deploy", json!({})).say("Ok.");
    let asked = model.client().run("Go.", toolkit().await).await.unwrap();
    let chat = reload(&model, &asked, toolkit().await);
    let done = chat
        .run(Answer::accept(request(&asked).id()))
        .await
        .unwrap();
    assert_eq!(
        (done.ending(), &*last_result(&done)),
        (&Ending::Done, "deploy")
    );
}

#[tokio::test]
async fn an_agent_within_a_toolkit_has_its_tools_under_its_approval() {
    let root = TempDir::new().unwrap();
    let helper = ScriptedModel::new()
        .call("rollback", json!({}))
        .call("deploy", json!({}))
        .say("Live.");
    let only = ToolFilter::default().include(["deploy"]).unwrap();
    let agent = helper.client().inner_agent_tool("helper", "Helps.", only);
    let toolkit = builder(root.path())
        .extra_tools([agent])
        .build()
        .await
        .unwrap();
    let model = ScriptedModel::new()
        .call("helper", json!({"task": "Deploy."}))
        .say("Ok.");

    let (mut outcome, mut asked) = (
        model.client().run("Go.", toolkit).await.unwrap(),
        Vec::new(),
    );
    while let Ending::Pending(request) = outcome.ending() {
        let is_saved = outcome.chat().conversation().open_requests().count() == 1;
        asked.push((request.data().unwrap()["tool"].clone(), is_saved));
        outcome = outcome
            .chat()
            .run(Answer::accept(request.id()))
            .await
            .unwrap();
    }
    assert_eq!(asked, [(json!("helper"), true), (json!("deploy"), false)]);
    assert_eq!(last_result(&outcome), "Live.");
    let seen = format!("{:?}", helper.requests()[2].messages());
    assert!(seen.contains("unknown tool `rollback`"), "{seen}");
}
