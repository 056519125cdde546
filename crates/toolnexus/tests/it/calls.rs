use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fixture_servers::FaultServer;
use serde_json::{Value, json};
use toolnexus::builtins::BuiltinsConfig;
use toolnexus::{Answer, Approval, Context, ErrorKind, FnTool, Step, Toolkit};

use crate::{builder, notices, output, says};

#[tokio::test]
async fn every_door_goes_through_the_hooks_exactly_once() {
    let count = Arc::new(AtomicUsize::new(0));
    let counter = count.clone();
    let toolkit = builder()
        .extra_tools([says("hi", "hi")])
        .around(move |call| {
            counter.fetch_add(1, Ordering::SeqCst);
            async move { call.proceed().await }
        });
    let toolkit = toolkit.build().await.unwrap();

    output(&toolkit, "hi").await;
    toolkit
        .handler("hi")
        .await
        .unwrap()
        .start(json!({}))
        .await
        .unwrap();
    toolkit
        .get("hi")
        .unwrap()
        .call(Default::default(), &Context::new())
        .await
        .unwrap();
    assert_eq!(count.load(Ordering::SeqCst), 3);
}

#[tokio::test]
async fn a_question_goes_to_wait_for_or_to_the_handler_or_fails_at_once() {
    let args = json!({"questions": [{"question": "Tea?"}]});
    let answering = Toolkit::builder()
        .wait_for(|request| async move { Answer::accept(request.id()).with_data(json!("yes")) });
    let answering = answering.build().await.unwrap();
    assert_eq!(
        answering
            .execute("question", args.clone())
            .await
            .unwrap()
            .output(),
        "yes"
    );

    let alone = Toolkit::builder().build().await.unwrap();
    assert_eq!(
        alone
            .execute("question", args.clone())
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::CannotAsk
    );
    let step = alone
        .handler("question")
        .await
        .unwrap()
        .start(args)
        .await
        .unwrap();
    assert!(matches!(step, Step::Ask(request) if request.prompt() == "Tea?"));
}

#[tokio::test]
async fn wait_for_offers_elicitation_to_servers_and_answers_it() {
    let server = FaultServer::new(json!({}));
    let toolkit = builder()
        .mcp_config(json!({"s": server.entry()}))
        .wait_for(|request| async move { Answer::accept(request.id()) });
    let params =
        json!({"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}});
    let result = toolkit
        .build()
        .await
        .unwrap()
        .execute(
            "s_request",
            json!({"method": "elicitation/create", "params": params}),
        )
        .await;
    assert_eq!(
        result.unwrap().output(),
        r#"{"action":"accept","content":{}}"#
    );
}

#[tokio::test]
async fn a_confined_toolkit_reads_its_skills_and_asks_before_it_writes() {
    let (root, skills) = (
        tempfile::tempdir().unwrap(),
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/skills"),
    );
    let confined = |root| {
        Toolkit::builder()
            .builtins(BuiltinsConfig::new().root(root))
            .skills_dir(skills)
    };
    let toolkit = confined(root.path())
        .approval(Approval::ask_unless_read_only())
        .build()
        .await
        .unwrap();

    let read = async |path: &str| {
        toolkit
            .execute("read", json!({"path": path}))
            .await
            .unwrap()
    };
    assert!(
        !read(&format!("{skills}/hello-world/scripts/hello.sh"))
            .await
            .is_error()
    );
    assert!(
        read(env!("CARGO_MANIFEST_PATH"))
            .await
            .output()
            .contains("is outside")
    );
    let write = toolkit
        .execute("write", json!({"path": "a", "content": ""}))
        .await;
    assert_eq!(
        (write.unwrap_err().kind(), root.path().join("a").exists()),
        (ErrorKind::Denied, false)
    );
    assert_eq!(
        confined("/no/such/root".as_ref())
            .build()
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::InvalidConfig
    );
}

#[tokio::test(start_paused = true)]
async fn the_toolkit_s_timeout_holds_for_a_tool_without_one() {
    let hangs = FnTool::new("hangs", "Hangs.", |_: Value| std::future::pending::<&str>());
    let toolkit = builder()
        .extra_tools([hangs])
        .timeout(Duration::from_secs(7))
        .build()
        .await
        .unwrap();
    assert_eq!(
        toolkit
            .execute("hangs", json!({}))
            .await
            .unwrap_err()
            .to_string(),
        "`hangs` timed out after 7s"
    );
}

#[tokio::test]
async fn a_schema_that_does_not_compile_is_reported_and_its_tool_runs() {
    let odd = says("odd", "ran")
        .with_input_schema(json!({"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}}));
    let toolkit = builder().extra_tools([odd]).build().await.unwrap();
    assert_eq!(output(&toolkit, "odd").await, "ran");
    assert!(notices(&toolkit, "extra")[0].starts_with("`odd` runs unchecked"));
}
