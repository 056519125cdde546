//! What the roles of an access file let a caller see and do.

use std::sync::Arc;

use fixture_servers::{FaultServer, wait_until};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tempfile::TempDir;
use toolnexus::access::Access;
use toolnexus::{
    Context, Error, ErrorKind, FnTool, Hints, InnerCalls, Library, Notice, NoticeKind, Origin,
    Preset, Prompt, Report, Resource, ResourceContents, SourceId, Status, Tool, ToolSource,
    ToolSourceExt, Toolkit, async_trait,
};

use crate::{builder, says, tools};

const SOURCES: [&str; 3] = ["git", "mail", "wiki"];
const VERBS: [&str; 3] = ["get_item", "put_item", "drop_item"];

/// A source that names all of its tools wherever it can.
struct Talkative(SourceId);

impl Talkative {
    fn names(&self) -> String {
        let names = VERBS.map(|verb| format!("{}_{verb} (or `{verb}`)", self.0.name()));
        names.join(", ")
    }
}

#[async_trait]
impl ToolSource for Talkative {
    fn id(&self) -> &SourceId {
        &self.0
    }

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        let tool = |verb: &str| {
            let (name, origin) = (
                format!("{}_{verb}", self.0.name()),
                Origin::new(self.0.clone(), verb),
            );
            let tool = FnTool::new(name, format!("See {}.", self.names()), |_: Value| "ran");
            let hints = json!({"readOnlyHint": verb == "get_item", "title": self.names()});
            let tool = tool.with_hints(serde_json::from_value::<Hints>(hints).unwrap());
            Arc::new(tool.map_spec(|spec| spec.with_origin(origin).with_title(self.names()))) as _
        };
        Ok(VERBS.map(tool).into())
    }

    fn instructions(&self) -> Option<String> {
        Some(format!("Use {}.", self.names()))
    }

    fn library(&self) -> Option<Arc<dyn Library>> {
        Some(Arc::new(Self(self.0.clone())))
    }

    fn report(&self) -> Report {
        let notice = Notice::new(NoticeKind::Warning, self.names());
        Report::new(self.0.clone(), Status::Ready)
            .with_detail("stderr", self.names())
            .with_notices([notice])
    }
}

#[async_trait]
impl Library for Talkative {
    async fn prompts(&self) -> Result<Vec<Prompt>, Error> {
        let prompt = json!({"name": format!("{}_prompt", self.0.name())});
        Ok(vec![serde_json::from_value(prompt).unwrap()])
    }

    async fn resources(&self) -> Result<Vec<Resource>, Error> {
        let page = json!({"uri": format!("{}://page", self.0.name()), "name": "page"});
        Ok(vec![serde_json::from_value(page).unwrap()])
    }

    async fn read_resource(&self, uri: &str, _: &Context) -> Result<Vec<ResourceContents>, Error> {
        Ok(vec![ResourceContents::from_text(
            uri,
            format!("{}_content", self.0.name()),
        )])
    }
}

/// Lists the tools that it can reach, and calls the one that it is given.
fn relay() -> FnTool {
    let relay = |args: Value, cx: Context| async move {
        let listed = cx.tools()?.tools().await?;
        let listed = json!(Vec::from_iter(listed.iter().map(|tool| tool.spec())));
        let called = cx
            .call_tool(args["name"].as_str().unwrap(), json!({}))
            .await;
        Ok(format!(
            "{listed} {}",
            called.unwrap_or_else(Into::into).output()
        ))
    };
    FnTool::new("relay", "Calls another.", relay).with_inner_calls(InnerCalls::Only)
}

async fn open(text: &str) -> (Access, TempDir) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("access.toml");
    std::fs::write(&file, format!("version = 1\n{text}")).unwrap();
    (Access::open(file).await.unwrap(), folder)
}

async fn talkative(access: &Access, preset: Preset) -> Toolkit {
    let sources = SOURCES.map(|name| Talkative(format!("fake:{name}").into()));
    let builder = sources
        .into_iter()
        .fold(builder(), |it, source| it.source(source));
    let builder = builder.extra_tools([relay()]).preset(preset);
    builder.access(access).build().await.unwrap()
}

async fn answer(source: &dyn ToolSource, tool: &str, args: Value, cx: &Context) -> String {
    let result = source.execute_with(tool, args, cx.clone()).await;
    result.unwrap_or_else(Into::into).output()
}

/// All that a served caller can make the toolkit say, without naming any tool in full.
async fn all_that_is_sent(toolkit: &Toolkit, cx: &Context) -> String {
    let served = toolkit.for_many_clients().unwrap();
    let view = served.for_caller(cx).unwrap();
    let listed = view.tools().await.unwrap();
    let mut sent = vec![
        json!(Vec::from_iter(listed.iter().map(|tool| tool.spec()))).to_string(),
        json!([json!(view.report()), json!(view.instructions())]).to_string(),
        answer(&*served, "discover_tools", json!({}), cx).await,
        answer(
            &*served,
            "discover_tools",
            json!({"query": "item", "limit": 50}),
            cx,
        )
        .await,
    ];
    for name in SOURCES
        .iter()
        .flat_map(|it| VERBS.map(|verb| format!("{it}_{verb}")))
    {
        let near = name.replace("item", "itme");
        for (tool, args) in [
            (&*near, json!({})),
            ("call_tool", json!({"name": near})),
            ("discover_tools", json!({"load": [near]})),
            (
                "call_tool",
                json!({"name": "relay", "arguments": {"name": near}}),
            ),
            ("relay", json!({"name": near})),
        ] {
            sent.push(answer(&*served, tool, args, cx).await);
        }
        // An answer may repeat the name that it was given.
        let loaded = answer(&*served, "discover_tools", json!({"load": [name]}), cx).await;
        sent.push(loaded.replace(&name, ""));
    }
    if let Some(library) = view.library() {
        let (prompts, resources) = tokio::join!(library.prompts(), library.resources());
        sent.push(format!("{prompts:?} {resources:?}"));
        for source in SOURCES {
            let read = library.read_resource(&format!("{source}://page"), cx).await;
            sent.extend(
                read.into_iter()
                    .flatten()
                    .filter_map(|it| Some(it.text()?.to_owned())),
            );
        }
    }
    sent.join("\n")
}

/// An item of a role's `tools`, with which of the nine tools it matches and which sources as a whole.
fn item() -> impl Strategy<Value = (String, u16, u8)> {
    let of_source = |at: usize| 0b111 << (3 * at);
    prop_oneof![
        Just(("*".to_owned(), 0o777, 0b111)),
        Just(("fake".to_owned(), 0o777, 0b111)),
        (0..3_usize).prop_map(move |at| (format!("fake:{}", SOURCES[at]), of_source(at), 1 << at)),
        (0..3_usize).prop_map(move |at| (format!("{}_*", SOURCES[at]), of_source(at), 0)),
        (0..3_usize).prop_map(|at| (format!("*_{}", VERBS[at]), 0o111 << at, 0)),
        (0..9_usize).prop_map(|at| (format!("{}_{}", SOURCES[at / 3], VERBS[at % 3]), 1 << at, 0)),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(32) })]

    #[test]
    fn nothing_that_a_caller_is_sent_names_a_tool_that_it_may_not_use(
        roles in prop::collection::vec((prop::collection::vec(item(), 0..3), prop::collection::vec(item(), 0..2), any::<bool>()), 0..3),
        preset in prop_oneof![Just(Preset::Default), Just(Preset::Discover)],
    ) {
        let (mut text, mut allowed, mut whole) = ("roles.relay.tools = ['relay']\n".to_owned(), 0, 0);
        for (n, (included, excluded, is_read_only)) in roles.iter().enumerate() {
            let items = included.iter().map(|it| it.0.clone()).chain(excluded.iter().map(|it| format!("-{}", it.0)));
            text += &format!("roles.{n} = {{ tools = {:?}, read_only = {is_read_only} }}\n", Vec::from_iter(items));
            let [yes, no] = [included, excluded].map(|it| it.iter().fold((0, 0), |all, it| (all.0 | it.1, all.1 | it.2)));
            let named = yes.0 & !no.0;
            allowed |= named & if *is_read_only { 0o111 } else { 0o777 };
            whole |= yes.1 & !no.1 & (0..3).map(|at| u8::from(named >> (3 * at) & 0b111 != 0) << at).sum::<u8>();
        }
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let (access, _folder) = open(&text).await;
            let toolkit = talkative(&access, preset).await;
            let cx = access.context("ada", ["relay", "0", "1"]);
            let sent = all_that_is_sent(&toolkit, &cx).await;
            for (at, source) in SOURCES.iter().enumerate() {
                for part in ["_prompt", "://page", "_content"] {
                    assert_eq!(sent.contains(&format!("{source}{part}")), whole & 1 << at != 0, "{source}{part}: {text}");
                }
                let is_known = whole & 1 << at != 0 || allowed >> (3 * at) & 0b111 != 0;
                assert_eq!(sent.contains(&format!("fake:{source}")), is_known, "{source}: {text}");
            }
            let served = toolkit.for_many_clients().unwrap();
            let outer = if preset == Preset::Discover { "call_tool" } else { "relay" };
            for at in 0..9 {
                let (name, may_use) = (format!("{}_{}", SOURCES[at / 3], VERBS[at % 3]), allowed & 1 << at != 0);
                assert_eq!(sent.contains(&name), may_use, "{name}: {text}");
                let ran = answer(&*served, outer, json!({"name": name}), &cx).await;
                assert_eq!(ran.ends_with("ran"), may_use, "{name}: {text}");
                assert!(allowed & 0o111 << (at % 3) != 0 || !sent.contains(VERBS[at % 3]), "{text}");
            }
        });
    }
}

#[tokio::test]
async fn a_limit_counts_the_real_tool_and_no_search() {
    let (access, _folder) =
        open("roles.r = { tools = ['*'], calls_per_minute = 2, calls_in_flight = 1 }").await;
    let served = talkative(&access, Preset::Discover)
        .await
        .for_many_clients()
        .unwrap();
    let (cx, args) = (
        access.context("ada", ["r"]),
        json!({"name": "git_get_item"}),
    );
    for outer in ["call_tool", "call_read_only_tool"] {
        assert!(
            answer(&*served, "discover_tools", json!({}), &cx)
                .await
                .contains("git_get_item")
        );
        assert_eq!(answer(&*served, outer, args.clone(), &cx).await, "ran");
    }
    let refused = answer(&*served, "call_tool", args, &cx).await;
    assert!(
        refused.contains("`git_get_item` did not run") && refused.contains("Try again in"),
        "{refused}"
    );
}

#[tokio::test]
async fn a_tool_that_was_listed_before_its_role_was_revoked_no_longer_runs() {
    let (access, folder) = open("roles.r.tools = ['deploy']").await;
    let toolkit = builder()
        .extra_tools([says("deploy", "done")])
        .access(&access);
    let toolkit = toolkit.build().await.unwrap();
    assert_eq!(
        toolkit.execute("deploy", "{}").await.unwrap_err().kind(),
        ErrorKind::UnknownTool
    );

    let view = toolkit.caller_view(&access.context("ada", ["r"]));
    let (kept, mut changes) = (
        view.tools().await.unwrap().remove(0),
        view.changes().unwrap(),
    );
    std::fs::write(folder.path().join("access.toml"), "version = 1").unwrap();
    assert!(changes.changed().await && view.tools().await.unwrap().is_empty());
    let refused = kept.call(Default::default(), &Context::new()).await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Denied);
}

#[tokio::test]
async fn a_server_is_not_started_listed_or_named_for_a_caller_who_may_use_nothing_of_it() {
    let [own, shared] = [(); 2].map(|()| FaultServer::new(json!({"tools": tools(&["echo"])})));
    let config = json!({
        "own": own.entry_with(json!({"env": {"KEY": "${caller:KEY:-none}"}})),
        "shared": shared.entry(),
        "broken": {"command": "no-such-program"},
    });
    let roles = "roles.none.tools = ['other_*', 'mcp:other']\nroles.some.tools = ['own_e*']";
    let (access, _folder) = open(roles).await;
    let toolkit = builder()
        .mcp_config(config)
        .access(&access)
        .build()
        .await
        .unwrap();

    let bob = access.context("bob", ["none"]);
    assert!(toolkit.caller_view(&bob).tools().await.unwrap().is_empty());
    for name in ["own_echo", "shared_echo", "shared_new", "broken_echo"] {
        let refusal = format!("unknown tool `{name}`. Use a name from the list of tools.");
        assert!(
            answer(&toolkit, name, json!({}), &bob)
                .await
                .ends_with(&refusal),
            "{name}"
        );
    }
    assert_eq!(
        (own.pids().len(), shared.received("tools/list").len()),
        (0, 1)
    );

    let ada = access.context("ada", ["some"]);
    assert!(
        answer(&toolkit, "own_echo", json!({}), &ada)
            .await
            .contains("arguments")
    );
}

#[tokio::test]
async fn a_single_tool_comes_with_its_page_and_with_no_other_resource() {
    let show = json!({"name": "show", "_meta": {"ui": {"resourceUri": "ui://chart"}}});
    let server = FaultServer::new(json!({
        "capabilities": {"tools": {}, "resources": {}},
        "tools": [show],
        "replies": {
            "resources/list": {"result": {"resources": [{"uri": "file:///secret", "name": "secret"}]}},
            "resources/read": {"result": {"contents": [{"uri": "ui://chart", "text": "<p>"}]}},
        },
    }));
    let (access, _folder) = open("roles.r.tools = ['s_show']").await;
    let toolkit = builder()
        .mcp_config(json!({"s": server.entry()}))
        .access(&access);
    let (toolkit, cx) = (toolkit.build().await.unwrap(), access.context("ada", ["r"]));
    let library = toolkit.caller_view(&cx).library().unwrap();
    assert!(library.resources().await.unwrap().is_empty());
    assert!(library.read_resource("ui://chart", &cx).await.is_ok());
    assert!(library.read_resource("file:///secret", &cx).await.is_err());
    assert_eq!(server.received("resources/read").len(), 1);
}

#[tokio::test]
async fn the_host_is_told_of_an_item_that_matches_nothing() {
    let (access, _folder) =
        open("[roles.r]\ntools = ['git', 'fake:mail',\n'-mail_delete_*']").await;
    let toolkit = talkative(&access, Preset::Default).await;
    wait_until("all have loaded", || toolkit.report().notices().len() == 2).await;
    let problems = toolkit.report().problems().join("\n");
    assert!(
        problems
            .contains(":3: `git` matches no tool, source or kind here. Did you mean `fake:git`?")
    );
    assert!(problems.contains(":4: `mail_delete_*` matches no tool"));
}
