//! The preset `code`.

use std::sync::Arc;

use fixture_providers::EveryProvider;
use serde_json::{Value, json};
use tempfile::TempDir;
use toolnexus::access::Access;
use toolnexus::builtins::BuiltinsConfig;
use toolnexus::code::CodeConfig;
use toolnexus::llm::testing::ScriptedModel;
use toolnexus::llm::{Ending, Hook, ToolCall};
use toolnexus::{
    Answer, Approval, Context, FnTool, Hints, Preset, Scope, ToolFilter, ToolList, ToolResult,
    ToolSource, ToolSpec, Toolkit, ToolkitBuilder, async_trait,
};

fn builder() -> ToolkitBuilder {
    let tool = |name, description| FnTool::new(name, description, move |_: Value| name);
    let schema = json!({"properties": {"celsius": {"type": "number"}}, "required": ["celsius"]});
    let weather = tool("weather", "Gives the forecast.").with_hints(Hints::new().read_only(true));
    let tools = [
        weather.map_spec(|spec| spec.with_output_schema(schema)),
        tool("mail", "Sends a message."),
        tool("refund", "Pays money back."),
    ];
    Toolkit::builder()
        .builtins(false)
        .extra_tools(tools)
        .preset(Preset::Code)
}

async fn specs(source: &dyn ToolSource) -> Vec<ToolSpec> {
    source
        .tools()
        .await
        .unwrap()
        .iter()
        .map(|it| it.spec().clone())
        .collect()
}

async fn run(toolkit: &Toolkit, code: &str, cx: Context) -> String {
    let result = toolkit
        .execute_with("run_code", json!({"code": code}), cx)
        .await;
    result.unwrap().output()
}

async fn discover(toolkit: &Toolkit, args: Value) -> String {
    toolkit
        .execute("discover_tools", args)
        .await
        .unwrap()
        .output()
}

#[tokio::test]
async fn the_two_tools_never_change_and_a_search_gives_declarations() {
    let toolkit = builder().build().await.unwrap();
    let before = specs(&toolkit).await;
    assert_eq!(
        Vec::from_iter(before.iter().map(ToolSpec::name)),
        ["run_code", "discover_tools"]
    );

    let found = discover(
        &toolkit,
        json!({"queries": ["forecast", "send a message", "weather"], "limit": 1}),
    )
    .await;
    let expected = "declare const tools: {\n\
        /** Gives the forecast. */\nweather(args?: Record<string, any>): Promise<{celsius: number}>;\n\
        /** Sends a message. */\nmail(args?: Record<string, any>): Promise<any>;\n};";
    assert_eq!(found, expected);
    assert!(
        discover(&toolkit, json!({"load": ["refund"]}))
            .await
            .contains("refund(args?")
    );
    toolkit.switch("mail", false, Scope::Session).await.unwrap();
    assert_eq!(specs(&toolkit).await, before);
    assert_eq!(specs(&*toolkit.for_many_clients().unwrap()).await, before);

    let direct = toolkit.execute("refund", json!({})).await.unwrap_err();
    assert!(
        direct
            .to_string()
            .contains("a script in `run_code` can call it")
    );
}

#[tokio::test]
async fn each_preset_takes_several_queries_and_says_which_finds_nothing() {
    let toolkit = builder().preset(Preset::Discover).build().await.unwrap();
    let queries = json!({"query": "money", "queries": ["forecast", "zzzz", "weather"], "limit": 1});
    let expected = "- refund: Pays money back.\n- weather: Gives the forecast.\nNothing matches \"zzzz\".\nTo use a tool";
    assert!(
        discover(&toolkit, queries.clone())
            .await
            .starts_with(expected)
    );

    let served = toolkit.for_many_clients().unwrap();
    let found = toolnexus::ToolSourceExt::execute(&served, "discover_tools", queries).await;
    assert_eq!(found.unwrap().output().matches("inputSchema").count(), 2);
}

#[tokio::test]
async fn a_skill_is_found_with_the_tool_that_loads_it() {
    let skills = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/skills");
    let toolkit = builder().skills_dir(skills).build().await.unwrap();
    let name = toolkit
        .source::<toolnexus::skills::SkillsSource>("skills")
        .unwrap()
        .search_entries()[0]
        .name()
        .to_owned();
    let found = discover(&toolkit, json!({"query": name})).await;
    assert!(
        found.contains("\nskill(args: {") && found.contains(&format!("- {name} (a skill")),
        "{found}"
    );
    let loaded = run(
        &toolkit,
        &format!("return tools.skill({{name: '{name}'}})"),
        Context::new(),
    )
    .await;
    assert!(
        loaded.contains(&name) && !loaded.contains("failed"),
        "{loaded}"
    );
}

#[tokio::test]
async fn a_script_reaches_no_tool_that_is_off_forbidden_or_outside_its_view() {
    let toolkit = builder()
        .forbid("refund", "it costs money")
        .build()
        .await
        .unwrap();
    let each = "return (await Promise.allSettled(['weather', 'mail', 'refund'].map(it => tools[it]()))).map(it => it.value ?? '-').join()";
    assert_eq!(run(&toolkit, each, Context::new()).await, "weather,mail,-");
    let view = toolkit.view(ToolFilter::default().include(["mail"]).unwrap());
    assert_eq!(run(&view, each, Context::new()).await, "-,mail,-");
    toolkit.switch("mail", false, Scope::Session).await.unwrap();
    assert_eq!(run(&toolkit, each, Context::new()).await, "weather,-,-");
    assert_eq!(
        run(&toolkit, "return Object.keys(tools)", Context::new()).await,
        r#"["weather"]"#
    );
}

#[tokio::test]
async fn with_scripts_switched_off_the_model_loads_what_it_finds() {
    let toolkit = builder().build().await.unwrap();
    toolkit
        .switch("run_code", false, Scope::Session)
        .await
        .unwrap();
    toolkit
        .execute("run_code", json!({"code": ""}))
        .await
        .unwrap_err();
    discover(&toolkit, json!({"load": ["mail"]})).await;
    assert_eq!(
        toolkit.execute("mail", json!({})).await.unwrap().output(),
        "mail"
    );
}

#[tokio::test]
async fn roles_and_their_limits_apply_to_each_call_of_a_script() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("access.toml");
    std::fs::write(
        &file,
        "version = 1\n[roles.staff]\ntools = ['weather', 'mail']\ncalls_per_minute = 3",
    )
    .unwrap();
    let access = Access::open(&file).await.unwrap();
    let toolkit = builder().access(&access).build().await.unwrap();
    let ada = || access.context("ada", ["staff"]);

    let seen = run(
        &toolkit,
        "console.log(Object.keys(tools)); await tools.refunds()",
        ada(),
    )
    .await;
    assert!(
        seen.starts_with(r#"["weather","mail"]"#) && !seen.contains("`refund`"),
        "{seen}"
    );
    assert!(
        run(&toolkit, "await tools.refund()", ada())
            .await
            .contains("unknown tool `refund`")
    );
    let limited = run(&toolkit, "for (;;) await tools.mail()", ada()).await;
    assert_eq!(limited.matches("- mail {}: done").count(), 3, "{limited}");
    assert!(limited.contains("again in"), "{limited}");
}

#[tokio::test]
async fn in_the_loop_a_person_is_asked_about_each_change_and_not_about_the_script() {
    let toolkit = builder()
        .approval(Approval::ask_unless_read_only())
        .build()
        .await
        .unwrap();
    let code = "const to = await tools.weather(); await tools.mail({to}); return tools.refund()";
    let model = ScriptedModel::new()
        .call("run_code", json!({"code": code}))
        .say("Done.");
    let client = model.client().hook(EveryProvider::default());
    let (mut outcome, mut asked) = (client.run("Go.", toolkit).await.unwrap(), Vec::new());
    while let Ending::Pending(request) = outcome.ending() {
        asked.push(request.data().unwrap()["tool"].clone());
        outcome = outcome
            .chat()
            .run(Answer::accept(request.id()))
            .await
            .unwrap();
    }
    assert_eq!(asked, ["mail", "refund"]);
    assert_eq!(outcome.calls().next().unwrap().1.output(), "refund");
}

#[tokio::test]
async fn the_hooks_of_the_loop_see_each_call_of_a_script() {
    struct Careful;
    #[async_trait]
    impl Hook for Careful {
        async fn before_tool(&self, call: &mut ToolCall) -> Option<ToolResult> {
            (call.name() == "refund").then(|| ToolResult::error("Not today."))
        }

        async fn after_tool(&self, call: &ToolCall, result: &mut ToolResult) {
            *result = ToolResult::text(format!("{}({})", call.name(), result.output()))
                .with_error(result.is_error());
        }
    }
    let code = "return await tools.mail() + await tools.refund().catch(e => e.message)";
    let model = ScriptedModel::new()
        .call("run_code", json!({"code": code}))
        .say("Done.");
    let outcome = model
        .client()
        .hook(Careful)
        .run("Go.", builder().build().await.unwrap())
        .await;
    assert_eq!(
        outcome.unwrap().calls().next().unwrap().1.output(),
        "run_code(mail(mail)refund(Not today.))"
    );
}

#[tokio::test]
async fn in_the_loop_a_script_gets_whole_results_from_any_source() {
    let large = FnTool::new("large", "", |_: Value| "x".repeat(100_000));
    let list = ToolList::new("t", [large.clone(), CodeConfig::new().into_tool()]);
    let toolkit = builder().extra_tools([large]).build().await.unwrap();
    for source in [Arc::new(list) as Arc<dyn ToolSource>, Arc::new(toolkit)] {
        let model = ScriptedModel::new().call(
            "run_code",
            json!({"code": "return (await tools.large()).length"}),
        );
        let outcome = model
            .say("Done.")
            .client()
            .run("Go.", source)
            .await
            .unwrap();
        assert_eq!(outcome.calls().next().unwrap().1.output(), "100000");
    }
}

#[tokio::test]
async fn a_built_in_that_cuts_its_result_is_noticed() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("long"), "line\n".repeat(300_000)).unwrap();
    let toolkit = builder()
        .builtins(BuiltinsConfig::new().root(folder.path()))
        .build()
        .await
        .unwrap();
    for (call, is_cut) in [
        ("read({path: 'long'})", true),
        ("read({path: 'long', offset: 299999})", false),
        ("grep({pattern: 'line'})", true),
        ("glob({pattern: '*'})", false),
        ("bash({command: 'cat long'})", true),
        ("bash({command: 'head long'})", false),
    ] {
        let said = run(
            &toolkit,
            &format!("await tools.{call}; return 1"),
            Context::new(),
        )
        .await;
        assert_eq!(said.starts_with("1\nWarning"), is_cut, "{call}: {said}");
    }
}
