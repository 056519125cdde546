//! A toolkit in the hands of a model.

use serde_json::{Value, json};
use toolnexus::llm::Ending;
use toolnexus::llm::testing::ScriptedModel;
use toolnexus::skills::Skill;
use toolnexus::{Answer, Approval, FnTool, Preset, Request, Toolkit, ToolkitBuilder};

fn builder() -> ToolkitBuilder {
    Toolkit::builder().builtins(false).extra_tools([FnTool::new(
        "deploy",
        "Deploys.",
        |_: Value| "deployed",
    )])
}

#[tokio::test]
async fn a_mount_applies_to_the_next_turn_and_the_instructions_follow_the_system_prompt() {
    let skills = [Skill::new("review", "Reviews code.", "Read it all.")];
    let toolkit = builder()
        .skills(skills)
        .preset(Preset::Discover)
        .build()
        .await
        .unwrap();
    let model = ScriptedModel::new()
        .call("discover_tools", json!({"load": ["deploy"]}))
        .call("deploy", json!({}))
        .say("Done.");
    let outcome = model
        .client()
        .system("Be brief.")
        .run("Go.", toolkit.clone())
        .await
        .unwrap();

    assert_eq!(outcome.calls().last().unwrap().1.output(), "deployed");
    let [before, after] = [0, 1].map(|turn| model.requests()[turn].tools().to_vec());
    assert_eq!(after[..before.len()], before);
    assert_eq!(after[before.len()].name(), "deploy");
    assert_eq!(
        model.requests()[2].system(),
        format!("Be brief.\n\n{}", toolkit.instructions().unwrap())
    );
}

#[tokio::test]
async fn the_toolkits_wait_for_answers_and_without_one_an_approval_is_pending() {
    let careful = || builder().approval(Approval::ask_unless_read_only());
    let script = || {
        ScriptedModel::new()
            .call("deploy", json!({}))
            .say("Done.")
            .client()
    };
    let answered = careful().wait_for(async |request: Request| Answer::accept(request.id()));
    assert_eq!(
        script()
            .run("Go.", answered.build().await.unwrap())
            .await
            .unwrap()
            .ending(),
        &Ending::Done
    );
    let outcome = script()
        .run("Go.", careful().build().await.unwrap())
        .await
        .unwrap();
    assert!(matches!(outcome.ending(), Ending::Pending(_)));
}
