use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::{agent, call, card, chunk, message, reply, stream, task, update};

fn event() -> impl Strategy<Value = Value> {
    let part = (
        prop::sample::select(&["text", "data", "raw", "url", "filename", "file"]),
        prop::sample::select(vec![
            json!("é"),
            json!("QQ"),
            json!({}),
            json!([1]),
            json!(null),
        ]),
    );
    let part = prop::collection::vec(part, 0..3).prop_map(Value::from_iter);
    let state = || prop::sample::select(&["WORKING", "INPUT_REQUIRED", "COMPLETED", "FAILED", "é"]);
    prop_oneof![
        2 => (state(), "é?").prop_map(|(state, text)| task(state, &text)),
        2 => (state(), "é?").prop_map(|(state, text)| update(state, &text)),
        4 => (prop::collection::vec(part, 0..3), any::<bool>()).prop_map(|(parts, append)| chunk(parts.into(), append)),
        1 => Just(json!({"message": message("hi")})),
        1 => prop::sample::select(vec![json!(null), json!([]), json!({"task": {}}), json!({"statusUpdate": {"status": 1}})]),
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(100) })]

    #[test]
    fn any_stream_ends_in_a_result_or_an_error(events in prop::collection::vec(event(), 0..6)) {
        let agent = agent(card(true), [stream(events), reply(task("COMPLETED", "done"))]);
        let in_time = async { tokio::time::timeout(Duration::from_secs(30), call(&agent)).await };
        let outcome = tokio::runtime::Runtime::new().unwrap().block_on(in_time).unwrap();
        prop_assert!(!format!("{outcome:?}").contains("panic"), "{outcome:?}");
    }
}
