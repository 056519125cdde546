//! What a run costs, and what a host can see of it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use fixture_providers::{Service, Turn};
use fixture_servers::Sent;
use parking_lot::Mutex;
use serde_json::{Value, json};
use toolnexus_core::{
    CancellationToken, Context, Error, ErrorKind, ToolList, ToolResult, async_trait,
};
use toolnexus_llm::testing::ScriptedModel;
use toolnexus_llm::{
    Budget, Ending, Event, Finish, Hook, Input, Message, ModelRequest, Reason, Reply, ToolCall,
    Usage,
};
use tracing::span::{Attributes, Id, Record};
use tracing::{Instrument, Subscriber, field};
use tracing_subscriber::layer::{self, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use super::{calling, echo, outputs, scripted, watch};

fn start_of_reply() -> Sent {
    Sent::events([&json!({"choices": [{"delta": {"content": "Once upon a time"}}]})])
}

#[tokio::test]
async fn an_attempt_that_broke_off_is_estimated_and_one_that_was_refused_is_free() {
    let (provider, client) = scripted(Service::Vllm, []);
    let busy = || Sent::new(503, "text/plain", "Busy.").header("retry-after-ms", "1");
    provider.send([busy()]).say([Turn::say("Hi.")]);
    assert!(
        !client
            .run("Go.", echo())
            .await
            .unwrap()
            .usage()
            .is_estimate()
    );

    provider
        .send([start_of_reply().cut()])
        .say([Turn::say("Hi.")]);
    let chat = client.chat(echo());
    let (mut events, mut sum) = (chat.stream("Go."), Usage::default());
    while let Some(event) = events.next().await {
        match event.unwrap() {
            Event::Retry { usage, .. } => {
                assert!(
                    usage.is_estimate() && usage.input_tokens() > 0 && usage.output_tokens() == 4
                );
                sum += usage;
            }
            Event::Usage(usage) => {
                assert!(!usage.is_estimate());
                sum += usage;
            }
            Event::Done(outcome) => assert_eq!((outcome.usage(), outcome.text()), (sum, "Hi.")),
            _ => {}
        }
    }
    assert!(sum.is_estimate() && chat.conversation().usage() == sum);
}

#[tokio::test]
async fn text_that_was_shown_before_a_cancellation_stays_and_every_provider_takes_it() {
    for is_dropped in [false, true] {
        let (provider, client) = scripted(Service::Vllm, []);
        provider.send([start_of_reply().stalled()]);
        let (chat, stop) = (client.chat(echo()), CancellationToken::new());
        let mut events = chat.stream_with("Go.", Context::new().with_cancellation(stop.clone()));
        assert!(matches!(events.next().await, Some(Ok(Event::Text(_)))));
        if is_dropped {
            drop(events);
        } else {
            stop.cancel();
            let outcome = watch(events).await.1.unwrap();
            assert_eq!(outcome.ending(), &Ending::Incomplete(Reason::Cancelled));
            assert_eq!(
                (outcome.text(), outcome.usage()),
                ("Once upon a time", chat.conversation().usage())
            );
        }
        let conversation = chat.conversation();
        let [_, Message::Assistant(reply)] = conversation.messages() else {
            panic!("{conversation:?}")
        };
        assert_eq!(
            (reply.text(), reply.finish()),
            ("Once upon a time", &Finish::Stopped("cancelled".into()))
        );
        assert!(reply.usage().is_estimate() && reply.usage() == conversation.usage());
        let next = super::checked(&ScriptedModel::new().say("there was."));
        next.chat_from(conversation, echo())
            .run(Input::Continue)
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn a_reply_that_a_hook_discards_is_still_paid_for() {
    struct Discard;
    #[async_trait]
    impl Hook for Discard {
        async fn after_model(&self, _: &Reply) -> Result<(), Error> {
            Err(Error::new(ErrorKind::Denied, "no"))
        }
    }
    let model = ScriptedModel::new().reply(Reply::new("Hi.").with_usage(Usage::new(5, 1)));
    let chat = model.client().hook(Discard).chat(echo());
    chat.run("Go.").await.unwrap_err();
    assert_eq!(
        (
            chat.conversation().messages().len(),
            chat.conversation().usage()
        ),
        (1, Usage::new(5, 1))
    );
}

#[tokio::test]
async fn a_budget_ends_a_run_as_incomplete_and_the_next_has_a_new_one() {
    let work = || calling(&["echo", "echo"]).with_usage(Usage::new(40, 10));
    for (budget, requests, calls) in [
        (Budget::new().tokens(51), 2, 4),
        (Budget::new().model_calls(1), 1, 2),
        (Budget::new().tool_calls(3), 2, 3),
    ] {
        let model = (0..requests)
            .fold(ScriptedModel::new(), |it, _| it.reply(work()))
            .say("Done.");
        let outcome = model
            .client()
            .budget(budget)
            .run("Go.", echo())
            .await
            .unwrap();
        assert_eq!(outcome.ending(), &Ending::Incomplete(Reason::Budget));
        let ran = outputs(&outcome)
            .iter()
            .filter(|it| !it.contains("did not run"))
            .count();
        assert_eq!(
            (model.requests().len(), ran),
            (requests, calls),
            "{budget:?}"
        );
        assert_eq!(
            outcome.chat().run(Input::Continue).await.unwrap().text(),
            "Done."
        );
    }
}

#[tokio::test]
async fn a_provider_that_reports_no_usage_does_not_get_around_a_budget() {
    let model = (0..9).fold(ScriptedModel::new(), |it, _| it.reply(calling(&["echo"])));
    let outcome = model
        .client()
        .budget(Budget::new().tokens(300))
        .run("Go.", echo())
        .await
        .unwrap();
    assert_eq!(outcome.ending(), &Ending::Incomplete(Reason::Budget));
    assert!(outcome.usage().is_estimate());
}

#[tokio::test]
async fn each_hook_sees_the_context() {
    #[derive(Clone, Default)]
    struct Callers(Arc<Mutex<String>>);
    #[async_trait]
    impl Hook for Callers {
        async fn before_model_with(&self, _: &mut ModelRequest, cx: &Context) -> Result<(), Error> {
            *self.0.lock() += cx.caller().unwrap();
            Ok(())
        }

        async fn after_model_with(&self, _: &Reply, cx: &Context) -> Result<(), Error> {
            *self.0.lock() += cx.caller().unwrap();
            Ok(())
        }

        async fn before_tool_with(&self, _: &mut ToolCall, cx: &Context) -> Option<ToolResult> {
            Some(ToolResult::text(cx.caller().unwrap()))
        }

        async fn after_tool_with(&self, _: &ToolCall, result: &mut ToolResult, cx: &Context) {
            *result = ToolResult::text(result.output() + cx.caller().unwrap());
        }
    }
    let (model, hook) = (
        ScriptedModel::new().reply(calling(&["echo"])).say("Done."),
        Callers::default(),
    );
    let chat = model.client().hook(hook.clone()).chat(echo());
    let outcome = chat
        .run_with("Go.", Context::new().with_caller("a"))
        .await
        .unwrap();
    assert_eq!(
        (&*outputs(&outcome)[0], hook.0.lock().as_str()),
        ("aa", "aaaa")
    );
}

#[derive(Default)]
struct Fields(BTreeMap<&'static str, Value>);

impl field::Visit for Fields {
    fn record_debug(&mut self, field: &field::Field, value: &dyn Debug) {
        self.0.insert(field.name(), format!("{value:?}").into());
    }

    fn record_str(&mut self, field: &field::Field, value: &str) {
        self.0.insert(field.name(), value.into());
    }

    fn record_i64(&mut self, field: &field::Field, value: i64) {
        self.0.insert(field.name(), value.into());
    }
}

/// Each span under one that is called `host`, as its path and its fields, in the order of their ends.
#[derive(Clone, Default)]
struct Spans(Arc<Mutex<Vec<(String, Value)>>>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> layer::Layer<S> for Spans {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, cx: layer::Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        cx.span(id).unwrap().extensions_mut().insert(fields);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, cx: layer::Context<'_, S>) {
        values.record(
            cx.span(id)
                .unwrap()
                .extensions_mut()
                .get_mut::<Fields>()
                .unwrap(),
        );
    }

    fn on_close(&self, id: Id, cx: layer::Context<'_, S>) {
        let span = cx.span(&id).unwrap();
        let path = Vec::from_iter(span.scope().from_root().map(|it| it.name())).join("/");
        if let Some(path) = path.strip_prefix("host/") {
            let fields = json!(span.extensions().get::<Fields>().unwrap().0);
            self.0.lock().push((path.to_owned(), fields));
        }
    }
}

#[tokio::test]
async fn a_run_and_each_model_call_have_a_span_under_the_hosts_own() {
    // Global, since tracing caches per call site whether anyone listens.
    let spans = Spans::default();
    let ours = tracing_subscriber::filter::filter_fn(|it| {
        it.is_span() && it.level() == &tracing::Level::INFO
    });
    tracing_subscriber::registry()
        .with(layer::Layer::with_filter(spans.clone(), ours))
        .init();

    for how in ["run", "made in the span", "polled in the span"] {
        let turns = [
            Turn::call("helper", json!({"task": "hunter2"})),
            Turn::say("Helped."),
            Turn::say("Done."),
        ];
        let (_provider, client) = scripted(Service::Anthropic, turns);
        let tools = ToolList::new("t", [client.agent_tool("helper", "", echo())]);
        let (chat, host) = (client.chat(tools), tracing::info_span!("host"));
        let outcome = match how {
            "run" => chat.run("hunter2").instrument(host).await,
            "made in the span" => watch(host.in_scope(|| chat.stream("hunter2"))).await.1,
            _ => watch(chat.stream("hunter2")).instrument(host).await.1,
        };
        let spans = std::mem::take(&mut *spans.0.lock());
        let expected = [
            "/chat",
            "/execute_tool/invoke_agent/chat",
            "/execute_tool/invoke_agent",
            "/execute_tool",
            "/chat",
            "",
        ];
        let paths = Vec::from_iter(
            spans
                .iter()
                .map(|it| it.0.strip_prefix("invoke_agent").unwrap()),
        );
        assert_eq!(paths, expected, "{how}");
        assert!(!json!(spans).to_string().contains("hunter2"));

        let (first, run, model) = (&spans[0].1, &spans[5].1, Service::Anthropic.models()[0]);
        assert_eq!(first["otel.name"], format!("chat {model}"));
        assert_eq!(first["gen_ai.provider.name"], "anthropic");
        assert_eq!(first["gen_ai.response.finish_reasons"], r#"["tool_call"]"#);
        assert_eq!(first["gen_ai.usage.input_tokens"], 10);
        assert_eq!(spans[2].1["otel.name"], "invoke_agent helper");
        assert_eq!(
            run["gen_ai.usage.output_tokens"],
            outcome.unwrap().usage().output_tokens()
        );
    }
}
