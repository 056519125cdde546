//! An input is a JSON array of a provider's events, or else the bytes of an event stream.
//!
//! Neither the cuts between chunks nor those between deltas change the reply. Each call has an id
//! of its own, and a reply can be stored.

use std::collections::HashSet;
use std::io;
use std::pin::pin;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use toolnexus_io::http::Limits;
use toolnexus_llm::{Reply, Style};

use super::block_on;

pub(super) fn check(input: &[u8]) {
    let events: Vec<Value> = serde_json::from_slice(input).unwrap_or_else(|_| {
        let whole = read_events(input, usize::MAX);
        for size in [1, 2 + input.len() % 61] {
            assert_eq!(read_events(input, size), whole, "in chunks of {size}");
        }
        let events = whole.iter().flatten();
        Vec::from_iter(events.filter_map(|it| serde_json::from_str(it).ok()))
    });
    for &style in Style::ALL {
        let whole = fold(style, events.iter().cloned());
        let halved = fold(style, events.iter().flat_map(|it| halves(style, it)));
        assert_eq!(whole.as_ref().map(meaning), halved.as_ref().map(meaning));
        if let Some(reply) = whole {
            let ids = reply.calls().iter().filter_map(|call| call.id());
            let ids = HashSet::<&str>::from_iter(ids.filter(|id| !id.is_empty()));
            assert_eq!(ids.len(), reply.calls().len(), "{reply:?}");
            let stored = serde_json::to_value(&reply).unwrap();
            let restored: Reply = serde_json::from_value(stored).unwrap();
            assert_eq!(meaning(&restored), meaning(&reply));
        }
    }
}

/// The data of each event, up to the first error.
fn read_events(body: &[u8], chunk_size: usize) -> Vec<Result<String, String>> {
    let chunks = body
        .chunks(chunk_size)
        .map(|it| io::Result::Ok(it.to_vec()));
    let body = reqwest::Body::wrap_stream(stream::iter(Vec::from_iter(chunks)));
    let response = http::Response::new(body).into();
    block_on(async {
        let events = toolnexus_io::http::events(response, Limits::of_size(usize::MAX));
        let (mut events, mut read) = (pin!(events), Vec::new());
        while read.last().is_none_or(Result::is_ok)
            && let Some(event) = events.next().await
        {
            read.push(event.map_err(|error| error.to_string()));
        }
        read
    })
}

fn fold(style: Style, events: impl Iterator<Item = Value>) -> Option<Reply> {
    let (provider, mut response) = (style.provider(), Value::Null);
    events.for_each(|event| provider.fold(&mut response, event, &mut drop));
    // After `[DONE]`, a response is decoded whatever this says.
    provider.is_whole(&response);
    provider.decode(response)
}

/// Cuts an event in two, if it only adds to a text or to arguments.
fn halves(style: Style, event: &Value) -> Vec<Value> {
    let has_only = |pointer: &str, keys: &[&str]| {
        let fields = event.pointer(pointer).and_then(Value::as_object);
        fields.is_some_and(|it| it.keys().all(|key| keys.contains(&key.as_str())))
    };
    let is_delta = |kind: &str| event["type"] == kind;
    let pointer = match style {
        Style::OpenAi if has_only("/choices/0/delta", &["content"]) => "/choices/0/delta/content",
        Style::OpenAiResponses if is_delta("response.function_call_arguments.delta") => "/delta",
        Style::Anthropic
            if is_delta("content_block_delta") && has_only("/delta", &["type", "partial_json"]) =>
        {
            "/delta/partial_json"
        }
        _ => return vec![event.clone()],
    };
    let text = event.pointer(pointer).and_then(Value::as_str);
    let is_first = |_: &&str| event["choices"][0]["index"].as_u64().unwrap_or_default() == 0;
    let cut = text.filter(is_first);
    let Some((start, end)) = cut.and_then(|it| it.split_at_checked(it.len() / 2)) else {
        return vec![event.clone()];
    };
    Vec::from_iter([start, end].map(|half| {
        let mut event = event.clone();
        *event.pointer_mut(pointer).unwrap() = half.into();
        event
    }))
}

/// A reply without its ids, of which some are random.
fn meaning(reply: &Reply) -> Value {
    let calls = reply.calls().iter().map(|it| (it.name(), it.arguments()));
    let calls = Vec::from_iter(calls);
    json!([reply.text(), reply.reasoning(), calls, reply.finish()])
}
