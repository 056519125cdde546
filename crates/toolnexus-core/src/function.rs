//! Tools from plain and async functions.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RestrictFormats;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Arguments, Context, Error, Hints, InnerCalls, IntoToolResult, Tool, ToolResult, ToolSpec,
};

type Outcome = BoxFuture<'static, Result<ToolResult, Error>>;
type Erased = dyn Fn(&str, Arguments, &Context) -> Result<Outcome, Error> + Send + Sync;

/// A tool made from a function or a closure.
///
/// The function takes its arguments as one value, and may take a [`Context`] after it. It may be
/// async or plain; a plain one runs on tokio's blocking pool. It returns anything that is
/// [`IntoToolResult`].
///
/// ```
/// use serde_json::{Value, json};
/// use toolnexus_core::FnTool;
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Greet {
///     /// Whom to greet.
///     name: String,
/// }
///
/// // Typed: the schema comes from the struct and its doc comments.
/// let greet = FnTool::new("greet", "Greets someone.", |args: Greet| async move {
///     anyhow::ensure!(!args.name.is_empty(), "the name is empty");
///     Ok(format!("Hello, {}!", args.name))
/// });
///
/// // Raw JSON, with a schema of your own or with none.
/// let echo = FnTool::new("echo", "Repeats a text.", |args: Value| args["text"].clone())
///     .with_input_schema(json!({"properties": {"text": {"type": "string"}}}));
/// ```
#[derive(Clone)]
pub struct FnTool {
    spec: ToolSpec,
    function: Arc<Erased>,
}

impl FnTool {
    /// Creates a tool that runs `function`. Its input schema is derived from the type of the
    /// function's first parameter.
    pub fn new<F: ToolFn<Shape>, Shape>(
        name: impl Into<String>,
        description: impl Into<String>,
        function: F,
    ) -> Self {
        let function = Arc::new(function);
        Self {
            spec: ToolSpec::new(name, description)
                .with_input_schema(schema_for::<F::Args>(schema_settings())),
            function: Arc::new(move |name, args, cx| {
                let args = serde_path_to_error::deserialize(Value::Object(args))
                    .map_err(|problem| Error::invalid_arguments(name, problem))?;
                Ok(Arc::clone(&function).run(args, cx))
            }),
        }
    }

    /// Sets the JSON Schema of the arguments, in place of the derived one.
    pub fn with_input_schema(self, schema: Value) -> Self {
        self.map_spec(|spec| spec.with_input_schema(schema))
    }

    /// Sets the [`Hints`] that describe the tool's effects. By default there are none.
    pub fn with_hints(self, hints: Hints) -> Self {
        self.map_spec(|spec| spec.with_hints(hints))
    }

    /// Sets how long a call may go without progress. By default the timeout of the
    /// [`Guards`](crate::Guards) applies.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        self.map_spec(|spec| spec.with_timeout(timeout))
    }

    /// Declares that the tool [calls other tools](Context::call_tool). By default it may not.
    pub fn with_inner_calls(self, inner_calls: InnerCalls) -> Self {
        self.map_spec(|spec| spec.with_inner_calls(inner_calls))
    }

    /// Changes any other part of the spec.
    pub fn map_spec(mut self, change: impl FnOnce(ToolSpec) -> ToolSpec) -> Self {
        self.spec = change(self.spec);
        self
    }
}

#[async_trait]
impl Tool for FnTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        (self.function)(self.spec.name(), args, cx)?.await
    }
}

impl fmt::Debug for FnTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FnTool").field(&self.spec).finish()
    }
}

/// Returns the settings for schemas that a model reads: subschemas are inlined, and formats that
/// only Rust knows, such as `uint32`, are removed.
pub(crate) fn schema_settings() -> SchemaSettings {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.with_transform(without_rust_formats())
}

pub(crate) fn schema_for<T: JsonSchema>(settings: SchemaSettings) -> Value {
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}

fn without_rust_formats() -> RestrictFormats {
    let mut formats = RestrictFormats::default();
    formats.infer_from_meta_schema = false;
    let standard = "date date-time duration email hostname ipv4 ipv6 time uri uuid";
    formats.allowed_formats = standard.split(' ').map(Into::into).collect();
    formats
}

/// A function that [`FnTool::new`] accepts: async or plain, and with or without a [`Context`].
///
/// The compiler infers `Shape`, which exists only to keep those four implementations apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool",
    note = "a tool is `|args: A|` or `|args: A, cx: Context|`, async or plain, with the types written out",
    note = "`A` derives `serde::Deserialize` and `schemars::JsonSchema`, or is `serde_json::Value`",
    note = "it returns text, a number, a `Value`, a `ToolResult`, or an `anyhow::Result` of one"
)]
pub trait ToolFn<Shape>: Send + Sync + 'static {
    #[doc(hidden)]
    type Args: DeserializeOwned + JsonSchema;

    #[doc(hidden)]
    fn run(self: Arc<Self>, args: Self::Args, cx: &Context) -> Outcome;
}

mod shape {
    #[derive(Debug)]
    pub enum Async {}
    #[derive(Debug)]
    pub enum Plain {}
}

impl<F, A, Fut> ToolFn<(shape::Async, A)> for F
where
    F: Fn(A) -> Fut + Send + Sync + 'static,
    A: DeserializeOwned + JsonSchema,
    Fut: Future<Output: IntoToolResult> + Send + 'static,
{
    type Args = A;

    fn run(self: Arc<Self>, args: A, _: &Context) -> Outcome {
        awaited(self(args))
    }
}

impl<F, A, Fut> ToolFn<(shape::Async, A, Context)> for F
where
    F: Fn(A, Context) -> Fut + Send + Sync + 'static,
    A: DeserializeOwned + JsonSchema,
    Fut: Future<Output: IntoToolResult> + Send + 'static,
{
    type Args = A;

    fn run(self: Arc<Self>, args: A, cx: &Context) -> Outcome {
        awaited(self(args, cx.clone()))
    }
}

impl<F, A, R> ToolFn<(shape::Plain, A)> for F
where
    F: Fn(A) -> R + Send + Sync + 'static,
    A: DeserializeOwned + JsonSchema + Send + 'static,
    R: IntoToolResult,
{
    type Args = A;

    fn run(self: Arc<Self>, args: A, _: &Context) -> Outcome {
        on_thread(move || self(args))
    }
}

impl<F, A, R> ToolFn<(shape::Plain, A, Context)> for F
where
    F: Fn(A, Context) -> R + Send + Sync + 'static,
    A: DeserializeOwned + JsonSchema + Send + 'static,
    R: IntoToolResult,
{
    type Args = A;

    fn run(self: Arc<Self>, args: A, cx: &Context) -> Outcome {
        let cx = cx.clone();
        on_thread(move || self(args, cx))
    }
}

fn awaited(work: impl Future<Output: IntoToolResult> + Send + 'static) -> Outcome {
    Box::pin(async move { work.await.into_tool_result() })
}

fn on_thread<R: IntoToolResult>(work: impl FnOnce() -> R + Send + 'static) -> Outcome {
    let span = tracing::Span::current();
    let work = move || span.in_scope(|| work().into_tool_result());
    Box::pin(async move {
        match tokio::task::spawn_blocking(work).await {
            Ok(outcome) => outcome,
            Err(stopped) => match stopped.try_into_panic() {
                Ok(panic) => std::panic::resume_unwind(panic),
                Err(_) => Err(Error::cancelled()),
            },
        }
    })
}
