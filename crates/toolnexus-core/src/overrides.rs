use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use crate::guard::panic;
use crate::{Arguments, Context, Error, Guards, Tool, ToolResult, ToolSpec};

type Pin = Arc<dyn Fn(&Context) -> anyhow::Result<Value> + Send + Sync>;

/// Wraps a tool to change what a model sees of it: its name, its description, or arguments that you
/// pin to a fixed value.
///
/// A tool that you took from a toolkit keeps that toolkit's guards, and gets no second set. Its
/// hooks and approval see the original name, and the arguments with the pins filled in.
///
/// ```
/// use serde_json::{Value, json};
/// use toolnexus_core::{Context, FnTool, Override, ToolList, ToolSourceExt};
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let search = FnTool::new("search", "Searches.", |args: Value| args.to_string());
/// let mine = Override::new(search)
///     .with_name("search_my_notes")
///     .pin_with("owner", |cx| Ok(cx.caller().into()));
///
/// let (tools, cx) = (ToolList::new("notes", [mine]), Context::new().with_caller("ada"));
/// let result = tools.execute_with("search_my_notes", json!({"owner": "bob"}), cx).await?;
/// assert_eq!(result.output(), r#"{"owner":"ada"}"#);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Override {
    tool: Arc<dyn Tool>,
    spec: ToolSpec,
    pins: Vec<(String, Pin)>,
}

impl Override {
    /// Wraps `tool`, without changing anything yet.
    pub fn new(tool: impl Tool + 'static) -> Self {
        Self {
            spec: tool.spec().clone(),
            tool: Arc::new(tool),
            pins: Vec::new(),
        }
    }

    /// Sets the name that a model calls.
    pub fn with_name(self, name: impl Into<String>) -> Self {
        self.map_spec(|spec| spec.with_name(name))
    }

    /// Sets the description that a model reads.
    pub fn with_description(self, description: impl Into<String>) -> Self {
        self.map_spec(|spec| spec.with_description(description))
    }

    /// Pins an argument to `value`. The argument is removed from the schema, and any value that a
    /// model sends for it is overwritten.
    pub fn pin(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        let value = value.into();
        self.pin_with(name, move |_| Ok(value.clone()))
    }

    /// Like [`pin`](Self::pin), but computes the value from each call's context. If `value` fails,
    /// the tool does not run.
    pub fn pin_with(
        mut self,
        name: impl Into<String>,
        value: impl Fn(&Context) -> anyhow::Result<Value> + Send + Sync + 'static,
    ) -> Self {
        let (name, mut schema) = (name.into(), self.spec.input_schema().clone());
        remove_property(&mut schema, &name);
        self.pins.push((name, Arc::new(value)));
        self.map_spec(|spec| spec.with_input_schema(schema))
    }

    /// Changes any other part of the spec.
    pub fn map_spec(mut self, change: impl FnOnce(ToolSpec) -> ToolSpec) -> Self {
        self.spec = change(self.spec);
        self
    }

    async fn call_pinned(&self, mut args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let declared = &self.spec.input_schema()["properties"];
        for (name, value) in &self.pins {
            // A server written in Go matches keys in any letter case, so `Repo` could override a
            // pinned `repo`. Such keys are dropped, unless the schema declares them.
            let folded = name.to_uppercase().to_lowercase();
            args.retain(|key, _| {
                key.to_uppercase().to_lowercase() != folded || declared.get(key).is_some()
            });
            args.insert(name.clone(), value(cx)?);
        }
        self.tool.call(args, cx).await
    }

    /// Calls a tool that has guards already. They know only the original spec, so a changed schema
    /// or timeout is enforced here.
    async fn call_guarded(&self, mut args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        let (spec, original) = (&self.spec, self.tool.spec());
        if spec.schema() != original.schema() {
            args = spec.validate(args).await?;
        }
        match spec.timeout().filter(|&it| Some(it) != original.timeout()) {
            Some(timeout) => {
                let call = |cx| async move { self.call_pinned(args, &cx).await };
                cx.timed(spec.name(), timeout, call).await
            }
            None => self.call_pinned(args, cx).await,
        }
    }
}

#[async_trait]
impl Tool for Override {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, args: Arguments, cx: &Context) -> Result<ToolResult, Error> {
        if self.tool.guards().is_none() {
            return self.call_pinned(args, cx).await;
        }
        Box::pin(async { panic::catch(&self.spec, pin!(self.call_guarded(args, cx))).await }).await
    }

    fn guards(&self) -> Option<&Guards> {
        self.tool.guards()
    }
}

/// Takes a property out of an object's schema, and out of each schema that it is combined from.
fn remove_property(schema: &mut Value, name: &str) {
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => drop(properties.shift_remove(name)),
            ("required", Value::Array(required)) => required.retain(|other| other != name),
            ("allOf" | "anyOf" | "oneOf", Value::Array(parts)) => {
                parts
                    .iter_mut()
                    .for_each(|part| remove_property(part, name));
            }
            _ => {}
        }
    }
}

impl fmt::Debug for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Override").field(&self.spec).finish()
    }
}
