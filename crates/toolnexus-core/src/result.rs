use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::spec::null_as_default;
use crate::structured::{Structured, keep_null};
use crate::{Content, Error, Metadata};

const LOADED_TOOLS: &str = "toolnexus/loadedTools";
const PARTIAL: &str = "toolnexus/partial";

/// The result of a tool that ran, whether it succeeded or failed.
///
/// A result has [content](Self::content) for a model, and may have [structured
/// content](Self::structured_content) for a program. Check [`is_error`](Self::is_error) to see
/// whether the tool failed. A tool that could not run at all gives an [`Error`] instead. A result
/// serializes as an MCP tool result.
///
/// # Examples
///
/// ```
/// use serde_json::json;
/// use toolnexus_core::ToolResult;
///
/// let weather = ToolResult::text("It is 21 °C.").with_structured_content(json!({"celsius": 21}));
/// assert_eq!(weather.output(), "It is 21 °C.");
/// assert_eq!(weather.structured_content(), Some(&json!({"celsius": 21})));
///
/// assert!(ToolResult::error("There is no such city. Check the spelling.").is_error());
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolResult {
    #[serde(default, deserialize_with = "null_as_default")]
    content: Vec<Content>,
    #[serde(default, deserialize_with = "keep_null")]
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<Structured>,
    // An `Option`, so that a result which leaves the flag out passes through unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    is_error: Option<bool>,
    #[serde(rename = "_meta", default, deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "Metadata::is_empty")]
    metadata: Metadata,
}

impl ToolResult {
    /// Creates a successful result from its parts.
    pub fn new(content: impl IntoIterator<Item = Content>) -> Self {
        Self {
            content: content.into_iter().collect(),
            structured_content: None,
            is_error: Some(false),
            metadata: Metadata::new(),
        }
    }

    /// Creates a successful result with one text part.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new([Content::text(text)])
    }

    /// Creates a failed result with one text part. A model reads the text, so say what went wrong
    /// and what to try next.
    pub fn error(text: impl Into<String>) -> Self {
        Self::text(text).with_error(true)
    }

    /// Marks the result as a failure or a success.
    pub fn with_error(mut self, is_error: bool) -> Self {
        self.is_error = Some(is_error);
        self
    }

    /// Sets the result as JSON, for a program to use. By default there is none. The content parts
    /// are not changed.
    pub fn with_structured_content(mut self, value: Value) -> Self {
        self.structured_content = Some(Structured::Parsed(value));
        self
    }

    /// Removes the structured content, and returns it.
    pub fn take_structured_content(&mut self) -> Option<Value> {
        self.structured_content.take().map(Structured::into_value)
    }

    /// Sets the structured content as text, which is parsed only if somebody asks for its value.
    /// The text must be one line that `serde_json` can read.
    #[doc(hidden)]
    pub fn with_unparsed_content(mut self, json: String) -> Self {
        self.structured_content = Some(Structured::unparsed(json));
        self
    }

    /// Removes the structured content and returns its text, if it was set as text.
    #[doc(hidden)]
    pub fn take_unparsed_content(&mut self) -> Option<String> {
        match self.structured_content.take() {
            Some(Structured::Unparsed(both)) => Some(both.0),
            parsed => {
                self.structured_content = parsed;
                None
            }
        }
    }

    /// Returns whether the result has more than about `bytes` bytes. It counts no further than
    /// that, so it is quick for a result of any size.
    #[doc(hidden)]
    pub fn is_larger_than(&self, bytes: usize) -> bool {
        let mut left = Allowance(bytes);
        let part_fits = |part: &Content| match part {
            Content::Text { text, .. } => left.take(text.len()),
            Content::Image { data, .. } | Content::Audio { data, .. } => left.take(data.len()),
            Content::Resource { resource, .. } => {
                left.take(resource.text().or(resource.blob()).map_or(0, str::len))
            }
            Content::ResourceLink { uri, .. } => left.take(uri.len()),
            Content::Other(value) => left.take_value(value),
        };
        let fits = self.content.iter().all(part_fits)
            && self.metadata.values().all(|value| left.take_value(value))
            && self.structured_content.as_ref().is_none_or(|it| match it {
                Structured::Parsed(value) => left.take_value(value),
                Structured::Unparsed(both) => left.take(both.0.len()),
            });
        !fits
    }

    pub(crate) fn without_structured_content(mut self) -> Self {
        self.structured_content = None;
        self
    }

    /// Sets one entry of the metadata, which is for the host and not for the model. It serializes
    /// under `_meta`.
    pub fn with_metadata(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Returns the text for a model, which is the text parts joined by newlines.
    ///
    /// If there is no text part, it returns the structured content as JSON, or else an empty
    /// string. Images and other parts are left out.
    pub fn output(&self) -> String {
        let texts: Vec<&str> = self.content.iter().filter_map(Content::as_text).collect();
        match &self.structured_content {
            Some(data) if texts.is_empty() => data.value().to_string(),
            _ => texts.join("\n"),
        }
    }

    /// Returns all the parts, in order.
    pub fn content(&self) -> &[Content] {
        &self.content
    }

    /// Returns the parts mutably, so that a hook can rewrite them.
    pub fn content_mut(&mut self) -> &mut Vec<Content> {
        &mut self.content
    }

    /// Returns the result as JSON, if the tool gave it in that form.
    pub fn structured_content(&self) -> Option<&Value> {
        self.structured_content.as_ref().map(Structured::value)
    }

    /// Returns the structured content, unless the text holds the same data. A model needs this
    /// beside the text parts to have the whole result.
    ///
    /// The text holds it if it is the same JSON. SDKs wrap a value that is no object, as in
    /// `{"result": 3}`, so the value inside an object with a single key counts as well.
    ///
    /// ```
    /// use serde_json::json;
    /// use toolnexus_core::ToolResult;
    ///
    /// let hits = json!({"hits": ["a", "b"]});
    /// let result = |text| ToolResult::text(text).with_structured_content(hits.clone());
    /// assert_eq!(result("2 hits").data_beyond_text(), Some(&hits));
    /// assert_eq!(result(r#"{ "hits": ["a", "b"] }"#).data_beyond_text(), None);
    /// ```
    pub fn data_beyond_text(&self) -> Option<&Value> {
        let data = self.structured_content()?;
        let texts: Vec<&str> = self.content.iter().filter_map(Content::as_text).collect();
        let says = |text: &str, value: &Value| {
            value.as_str() == Some(text)
                || serde_json::from_str::<Value>(text).is_ok_and(|it| it == *value)
        };
        let is_said = |value: &Value| {
            let items = value.as_array().filter(|it| !it.is_empty());
            texts.iter().any(|text| says(text, value))
                || items.is_some_and(|items| {
                    items.len() == texts.len() && texts.iter().zip(items).all(|(a, b)| says(a, b))
                })
        };
        let wrapped = data.as_object().filter(|it| it.len() == 1);
        let wrapped = wrapped.and_then(|it| it.values().next());
        (!is_said(data) && !wrapped.is_some_and(is_said)).then_some(data)
    }

    /// Names the tools that this call has added to the model's list. It counts only for a tool that
    /// [declares it](crate::ToolSpec::with_loads_tools), and is kept in the metadata.
    pub fn with_loaded_tools(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let names = Vec::from_iter(names.into_iter().map(Into::<String>::into));
        match names.is_empty() {
            true => self,
            false => self.with_metadata(LOADED_TOOLS, names),
        }
    }

    /// Returns the names of the tools that this call has added to the model's list.
    pub fn loaded_tools(&self) -> impl Iterator<Item = &str> {
        let names = self.metadata.get(LOADED_TOOLS).and_then(Value::as_array);
        names.into_iter().flatten().filter_map(Value::as_str)
    }

    /// Says that the tool has left out a part of what was asked for, such as the rest of a long file.
    /// It is kept in the metadata.
    ///
    /// Say so in the text too, for a model. This is for a program, which would not read that.
    pub fn with_partial(mut self, is_partial: bool) -> Self {
        match is_partial {
            true => self.metadata.insert(PARTIAL.to_owned(), true.into()),
            false => self.metadata.shift_remove(PARTIAL),
        };
        self
    }

    /// Returns whether the tool has [left something out](Self::with_partial).
    pub fn is_partial(&self) -> bool {
        self.metadata.get(PARTIAL).is_some_and(|it| *it == true)
    }

    /// Returns the metadata, which is empty by default.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// Returns whether the tool ran and failed.
    pub fn is_error(&self) -> bool {
        self.is_error.unwrap_or(false)
    }

    /// Returns `None` for a server's result that left `isError` out.
    #[doc(hidden)]
    pub fn error_flag(&self) -> Option<bool> {
        self.is_error
    }
}

/// Turns the error of a call that could not run into a failed result, so that a model can read it
/// and correct the call.
impl From<Error> for ToolResult {
    fn from(error: Error) -> Self {
        Self::error(format!("{error:#}"))
    }
}

/// The bytes that a result may still have.
struct Allowance(usize);

impl Allowance {
    /// Handling one part or value takes about as long as handling this many bytes of text.
    const OVERHEAD: usize = 32;

    /// Counts one item of this length, and returns whether it fits.
    fn take(&mut self, length: usize) -> bool {
        let left = self.0.checked_sub(Self::OVERHEAD + length);
        left.inspect(|left| self.0 = *left).is_some()
    }

    fn take_value(&mut self, value: &Value) -> bool {
        self.take(value.as_str().map_or(0, str::len))
            && match value {
                Value::Array(items) => items.iter().all(|item| self.take_value(item)),
                Value::Object(fields) => fields.values().all(|field| self.take_value(field)),
                _ => true,
            }
    }
}
