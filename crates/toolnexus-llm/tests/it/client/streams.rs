use fixture_servers::Sent;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use toolnexus_llm::{Ending, Reason, Style};

use super::{client, echo, fixture, messages, outputs, provider, stream, watch};

#[tokio::test]
async fn a_stream_split_at_every_byte_arrives_whole_and_goes_back_unchanged() {
    for &style in Style::ALL {
        let server = provider(
            style,
            ["calling", "answering"].map(|turn| stream(style, turn).byte_by_byte()),
        );
        let source = echo();
        let (seen, outcome) = watch(client(style, &server).stream("Go.", source.clone())).await;
        assert_eq!(
            seen.join("|"),
            "reasoning Two |reasoning echoes.|text Voi|text là.|usage|call echo|result one|call echo|result two|text Done.|usage",
            "{style}"
        );
        assert_eq!(
            json!(source.calls()),
            json!([["echo", {"text": "été"}], ["echo", {"text": "b"}]])
        );

        let (outcome, sent_back) = (
            outcome.unwrap(),
            fixture(style)["sentBack"].as_array().unwrap().clone(),
        );
        assert_eq!((outcome.ending(), outcome.text()), (&Ending::Done, "Done."));
        assert_eq!(
            messages(&server.received()[1].json())[1..=sent_back.len()],
            sent_back,
            "{style}"
        );
        let usage = outcome.usage();
        assert_eq!(
            [
                usage.input_tokens(),
                usage.cached_tokens(),
                usage.output_tokens(),
                usage.reasoning_tokens()
            ],
            [100, 60, 20, 5],
            "{style}"
        );
    }
}

#[tokio::test]
async fn a_stream_that_ends_early_runs_no_tool() {
    for &style in Style::ALL {
        let events = fixture(style)["calling"].as_array().unwrap().clone();
        let is_last = |event: &Value| {
            [
                "finish_reason\":\"",
                "stop_reason\":\"",
                "finishReason",
                "response.completed",
            ]
            .iter()
            .any(|sign| event.to_string().contains(sign))
        };
        for length in 0..=events.iter().position(is_last).unwrap() {
            let start = Sent::events(&events[..length]);
            for sent in [start.clone(), start.cut()] {
                let (server, source) = (provider(style, [sent]), echo());
                let outcome = client(style, &server)
                    .max_retries(0)
                    .run("Go.", source.clone())
                    .await;
                assert!(
                    outcome.is_err() && source.calls().is_empty(),
                    "{style} {length}"
                );
            }
        }
    }
}

#[tokio::test]
async fn an_error_after_status_200_is_an_error() {
    for &style in Style::ALL {
        let fixture = fixture(style);
        for sent in [
            Sent::events([&fixture["answering"][0], &fixture["error"]]),
            Sent::json(&fixture["error"]),
        ] {
            let server = provider(style, [sent]);
            let error = client(style, &server)
                .max_retries(0)
                .run("Go.", echo())
                .await
                .unwrap_err();
            assert!(
                error.to_string().ends_with("failed: Overloaded"),
                "{style}: {error}"
            );
        }
    }
    let failed = json!({"type": "response.failed", "response": {"output": [], "error": {"code": "invalid_prompt", "message": "No."}}});
    let server = provider(Style::OpenAiResponses, [Sent::events([&failed])]);
    let error = client(Style::OpenAiResponses, &server)
        .run("Go.", echo())
        .await
        .unwrap_err();
    assert!(error.to_string().ends_with("failed: No."), "{error}");
}

fn chunk(call: Value, finish: Value) -> Value {
    json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": finish}]})
}

/// The arguments that the tool gets from these chunks, and the calls as they are sent back.
async fn assembled(calls: Value, finish: Value) -> (Value, Value) {
    let mut events: Vec<Value> = calls
        .as_array()
        .unwrap()
        .iter()
        .map(|call| chunk(call.clone(), finish.clone()))
        .collect();
    events.push("[DONE]".into());
    let server = provider(
        Style::OpenAi,
        [Sent::events(&events), stream(Style::OpenAi, "answering")],
    );
    let source = echo();
    client(Style::OpenAi, &server)
        .run("Go.", source.clone())
        .await
        .unwrap();
    let sent = messages(&server.received()[1].json());
    for (call, result) in sent[1]["tool_calls"]
        .as_array()
        .unwrap()
        .iter()
        .zip(&sent[2..])
    {
        assert!(
            call["id"].as_str().is_some_and(|id| !id.is_empty())
                && call["id"] == result["tool_call_id"]
        );
    }
    (
        source
            .calls()
            .into_iter()
            .map(|(_, args)| Value::from(args))
            .collect(),
        sent[1]["tool_calls"].clone(),
    )
}

#[tokio::test]
async fn calls_stay_apart_however_a_server_numbers_their_chunks() {
    let start = |id: Value, index: Value| json!({"id": id, "index": index, "function": {"name": "echo", "arguments": "{\"n\":"}});
    let more = |id: Value, index: Value, text| json!({"id": id, "index": index, "function": {"arguments": text}});
    let null = || Value::Null;
    let cases = [
        json!([
            start("a".into(), null()),
            more(null(), null(), "1}"),
            start("b".into(), null()),
            more(null(), null(), "2}")
        ]),
        json!([
            start("a".into(), 0.into()),
            more(null(), 0.into(), "1}"),
            start("b".into(), 0.into()),
            more("".into(), 0.into(), "2}")
        ]),
        json!([
            start("a".into(), 0.into()),
            start("b".into(), 1.into()),
            more(null(), 0.into(), "1}"),
            more(null(), 1.into(), "2}")
        ]),
        json!([
            start("a".into(), null()),
            start("b".into(), null()),
            more("a".into(), null(), "1}"),
            more("b".into(), null(), "2}")
        ]),
        json!([
            start("a".into(), 0.into()),
            more(null(), 0.into(), "1}"),
            start("a".into(), 1.into()),
            more(null(), 1.into(), "2}")
        ]),
        json!([
            start(null(), null()),
            more(null(), null(), "1}"),
            start(null(), null()),
            more(null(), null(), "2}")
        ]),
        json!([{"function": {"name": "echo", "arguments": {"n": 1}}}, {"function": {"name": "echo", "arguments": {"n": 2}}}]),
    ];
    for case in cases {
        for finish in [null(), "stop".into()] {
            let (arguments, sent) = assembled(case.clone(), finish).await;
            assert_eq!(arguments, json!([{"n": 1}, {"n": 2}]), "{case}");
            assert_ne!(sent[0]["id"], sent[1]["id"]);
        }
    }
}

#[tokio::test]
async fn empty_arguments_are_an_empty_object_and_broken_ones_run_nothing() {
    let call = |arguments| json!([{"id": "a", "function": {"name": "echo", "arguments": arguments}, "extra_content": {"google": {"thought_signature": "c2ln"}}}]);
    let mut mended = call("{}");
    mended[0]["type"] = "function".into();
    assert_eq!(
        assembled(call(""), "tool_calls".into()).await,
        (json!([{}]), mended.clone())
    );
    assert_eq!(
        assembled(call("{\"n\":"), "tool_calls".into()).await,
        (json!([]), mended)
    );
}

#[tokio::test]
async fn a_finish_reason_does_not_make_a_cut_call_whole() {
    let cut = chunk(
        json!({"id": "a", "function": {"name": "echo", "arguments": ""}}),
        "stop".into(),
    );
    let (server, source) = (provider(Style::OpenAi, [Sent::events([&cut])]), echo());
    let outcome = client(Style::OpenAi, &server)
        .max_retries(0)
        .run("Go.", source.clone())
        .await;
    assert!(outcome.is_err() && source.calls().is_empty());
}

#[tokio::test]
async fn reasoning_details_are_joined_and_sent_back() {
    let detail = |detail| json!({"choices": [{"delta": {"reasoning_details": [detail]}}]});
    let sealed = json!({"type": "reasoning.encrypted", "index": 0, "data": "c2ln"});
    let mut events = vec![
        detail(json!({"type": "reasoning.text", "index": 0, "text": "Two "})),
        detail(json!({"type": "reasoning.text", "index": 0, "text": "echoes.", "signature": "s"})),
        detail(sealed.clone()),
    ];
    events.extend(
        fixture(Style::OpenAi)["calling"]
            .as_array()
            .unwrap()
            .clone(),
    );
    let server = provider(
        Style::OpenAi,
        [Sent::events(&events), stream(Style::OpenAi, "answering")],
    );
    client(Style::OpenAi, &server)
        .run("Go.", echo())
        .await
        .unwrap();
    assert_eq!(
        messages(&server.received()[1].json())[1]["reasoning_details"],
        json!([{"type": "reasoning.text", "index": 0, "text": "Two echoes.", "signature": "s"}, sealed])
    );
}

#[tokio::test]
async fn a_reply_that_is_cut_or_stopped_is_incomplete_and_its_calls_do_not_run() {
    let stopped = |reason: &str| Reason::Stopped(reason.to_owned());
    let cut_response = r#""type":"response.incomplete","response":{"incomplete_details":{"reason":"max_output_tokens"},"#;
    for (style, from, to, reason) in [
        (
            Style::OpenAi,
            ":\"tool_calls\"",
            ":\"length\"",
            Reason::MaxTokens,
        ),
        (
            Style::OpenAi,
            ":\"tool_calls\"",
            ":\"content_filter\"",
            stopped("content_filter"),
        ),
        (
            Style::OpenAiResponses,
            r#""type":"response.completed","response":{"#,
            cut_response,
            Reason::MaxTokens,
        ),
        (
            Style::Anthropic,
            "reason\":\"tool_use",
            "reason\":\"max_tokens",
            Reason::MaxTokens,
        ),
        (
            Style::Anthropic,
            "reason\":\"tool_use",
            "reason\":\"refusal",
            stopped("refusal"),
        ),
        (Style::Gemini, "STOP", "MAX_TOKENS", Reason::MaxTokens),
        (Style::Gemini, "STOP", "SAFETY", stopped("SAFETY")),
    ] {
        let events: Vec<Value> =
            serde_json::from_str(&fixture(style)["calling"].to_string().replace(from, to)).unwrap();
        let (server, source) = (provider(style, [Sent::events(&events)]), echo());
        let outcome = client(style, &server)
            .run("Go.", source.clone())
            .await
            .unwrap();
        assert_eq!(outcome.ending(), &Ending::Incomplete(reason));
        assert!(source.calls().is_empty() && outputs(&outcome)[1].contains("did not run"));
    }
}

fn places(value: &Value, pointer: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| places(value, format!("{pointer}/{key}"), all)),
        Value::Array(items) => (0..)
            .zip(items)
            .for_each(|(index, value)| places(value, format!("{pointer}/{index}"), all)),
        _ => {}
    }
    all.push(pointer);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_stream_with_values_of_any_other_type_never_panics(
        style in prop::sample::select(Style::ALL),
        changes in prop::collection::vec(any::<(prop::sample::Index, prop::sample::Index)>(), 1..6),
    ) {
        let others = [json!(null), json!(u64::MAX), json!(-1), json!("x"), json!([]), json!([1]), json!({}), json!(true)];
        let mut events = fixture(style)["calling"].take();
        for (place, other) in changes {
            let mut all = Vec::new();
            places(&events, String::new(), &mut all);
            all.pop();
            *events.pointer_mut(place.get::<String>(&all)).unwrap() = other.get(&others).clone();
        }
        let (provider, mut response) = (style.provider(), Value::Null);
        for event in events.as_array().unwrap() {
            provider.fold(&mut response, event.clone(), &mut drop);
        }
        provider.is_whole(&response);
        let calls = provider.decode(response).map(|reply| reply.calls().to_vec()).unwrap_or_default();
        prop_assert!(calls.iter().all(|call| call.id().is_some()));
    }
}

#[tokio::test]
async fn what_follows_the_end_of_a_stream_is_ignored_wherever_the_stream_is_cut() {
    let event = json!({"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}]});
    let body = format!("data: {event}\n\ndata: [DONE]\n\nnot an event\n");
    let whole = Sent::new(200, "text/event-stream", body);
    for sent in [whole.clone(), whole.byte_by_byte()] {
        let server = provider(Style::OpenAi, [sent]);
        let outcome = client(Style::OpenAi, &server).run("Go.", echo()).await;
        assert_eq!(outcome.unwrap().text(), "Hi.");
    }
}
