//! Final answers of a type.

use std::collections::BTreeMap;
use std::fmt::Debug;

use fixture_providers::{ScriptedProvider, Service, Turn};
use fixture_servers::Sent;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use toolnexus_core::testing::MockSource;
use toolnexus_core::{ErrorKind, ToolList, ToolSourceExt};
use toolnexus_llm::testing::ScriptedModel;
use toolnexus_llm::{Ending, Reason};

use super::{echo, scripted};

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Review {
    /// From one to five.
    #[schemars(range(min = 1, max = 5))]
    stars: u8,
    verdict: Option<Verdict>,
    #[serde(default)]
    findings: Vec<Finding>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
enum Verdict {
    Merge,
    Reject,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
enum Finding {
    Bug { line: u32 },
    Praise,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Tree {
    children: Vec<Tree>,
}

const REVIEW: &str =
    r#"{"stars": 4, "verdict": "Merge", "findings": [{"kind": "Bug", "line": 7}]}"#;

fn review() -> Review {
    Review {
        stars: 4,
        verdict: Some(Verdict::Merge),
        findings: vec![Finding::Bug { line: 7 }],
    }
}

fn enforced_schema(body: &Value) -> Option<&Value> {
    let places = [
        "/output_config/format/schema",
        "/generationConfig/responseJsonSchema",
        "/text/format/schema",
        "/response_format/json_schema/schema",
    ];
    places.iter().find_map(|it| body.pointer(it))
}

#[tokio::test]
async fn each_provider_holds_the_model_to_the_schema_where_it_can() {
    let (mut with_tools, mut without) = (Vec::new(), Vec::new());
    for &service in Service::ALL {
        for (index, model) in service.models().iter().enumerate() {
            for (tools, enforcing) in [
                (echo(), &mut with_tools),
                (MockSource::new([]), &mut without),
            ] {
                let provider = ScriptedProvider::start(service);
                let client = provider
                    .say([Turn::say(REVIEW)])
                    .client(model)
                    .answer_type::<Review>();
                assert_eq!(
                    client
                        .run("Go.", tools)
                        .await
                        .unwrap()
                        .answer::<Review>()
                        .unwrap(),
                    review()
                );
                let body = provider.received()[0].json();
                assert!(body.to_string().contains("From one to five."), "{model}");
                if let Some(schema) = enforced_schema(&body) {
                    assert!(jsonschema::is_valid(
                        schema,
                        &serde_json::from_str(REVIEW).unwrap()
                    ));
                    assert!(jsonschema::is_valid(
                        schema,
                        &json!({"stars": 1, "verdict": null, "findings": []})
                    ));
                    assert!(!jsonschema::is_valid(
                        schema,
                        &json!({"stars": 1, "verdict": "Maybe", "findings": []})
                    ));
                    enforcing.extend((index == 0).then_some(service));
                }
            }
        }
    }
    assert_eq!(with_tools, Service::ALL[..6]);
    assert_eq!(
        without.len(),
        Service::ALL.len() - 1,
        "all but DeepSeek: {without:?}"
    );
}

#[tokio::test]
async fn any_type_can_be_an_answer() {
    async fn check<T: DeserializeOwned + JsonSchema + Debug + PartialEq + 'static>(
        said: &str,
        value: T,
        is_enforced: bool,
    ) {
        for service in [Service::Anthropic, Service::OpenAiResponses] {
            let (provider, client) = scripted(service, [Turn::say(said)]);
            let outcome = client.answer_type::<T>().run("Go.", echo()).await.unwrap();
            assert_eq!(outcome.answer::<T>().unwrap(), value);
            assert_eq!(
                enforced_schema(&provider.received()[0].json()).is_some(),
                is_enforced,
                "{said}"
            );
        }
    }
    check(r#"{"answer": ["a"]}"#, vec!["a".to_owned()], true).await;
    check("```json\n[1, 2]\n```", vec![1_u8, 2], true).await;
    check(r#"{"answer": "Reject"}"#, Verdict::Reject, true).await;
    check(r#"{"answer": {"kind": "Praise"}}"#, Finding::Praise, true).await;
    let both = json!({"answer": 42, "why": "because"});
    check(&both.to_string(), both.clone(), false).await;
    check(r#"{"answer": null}"#, None::<Review>, true).await;
    check(
        r#"{"answer": {"a": 1}}"#,
        BTreeMap::from([("a".to_owned(), 1_u8)]),
        false,
    )
    .await;
    check(r#"{"answer": [1, true]}"#, (1_u8, true), false).await;
    check(
        r#"{"children": [{"children": []}]}"#,
        Tree {
            children: vec![Tree { children: vec![] }],
        },
        false,
    )
    .await;
}

#[tokio::test]
async fn the_model_is_told_what_is_wrong_and_asked_again_twice() {
    let model = ScriptedModel::new()
        .say("Four stars.")
        .say(r#"{"stars": 9}"#)
        .say(REVIEW);
    let client = super::checked(&model).answer_type::<Review>();
    assert_eq!(
        client
            .run("Go.", echo())
            .await
            .unwrap()
            .answer::<Review>()
            .unwrap(),
        review()
    );
    let told = |at: usize| json!(model.requests()[at].messages().last()).to_string();
    assert!(
        told(1).contains("not JSON") && told(2).contains("stars"),
        "{}",
        told(2)
    );

    let _ = model.say("No.").say("No.").say("[]");
    let outcome = client.run("Go.", echo()).await.unwrap();
    assert_eq!(
        outcome.ending(),
        &Ending::Incomplete(Reason::InvalidAnswer("it is not a JSON object".into()))
    );
    assert_eq!(
        outcome.answer::<Review>().unwrap_err().kind(),
        ErrorKind::InvalidStep
    );
}

#[tokio::test]
async fn a_server_that_refuses_the_schema_is_asked_without_it() {
    let (provider, client) = scripted(Service::OpenAiChat, []);
    let refusal = json!({"error": {"message": "Invalid parameter: 'response_format' of type 'json_schema' is not supported with this model."}});
    provider
        .send([Sent::new(400, "application/json", refusal.to_string())])
        .say([Turn::say(REVIEW)]);
    let outcome = client
        .answer_type::<Review>()
        .run("Go.", echo())
        .await
        .unwrap();
    assert_eq!(outcome.answer::<Review>().unwrap(), review());
    assert_eq!(enforced_schema(&provider.received()[1].json()), None);
}

#[tokio::test]
async fn an_agents_answer_is_structured_content() {
    let client = ScriptedModel::new()
        .say(REVIEW)
        .client()
        .answer_type::<Review>();
    let team = ToolList::new("team", [client.agent_tool("review", "", echo())]);
    let result = team
        .execute("review", json!({"task": "Go."}))
        .await
        .unwrap();
    assert_eq!(result.structured_content().unwrap()["stars"], 4);
}
