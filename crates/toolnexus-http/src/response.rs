//! From a response to a result. No I/O.

use encoding_rs::Encoding;
use mime::Mime;
use reqwest::StatusCode;
use serde_json::Value;
use toolnexus_core::{Content, ToolResult};
use toolnexus_io::secrets::Secrets;

/// How an [`HttpTool`](crate::HttpTool) turns a successful response into a result.
///
/// It applies to a body of text. A binary body, such as an image, becomes [file
/// content](Content::file) in every mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Output {
    /// The result is the body, as text.
    #[default]
    Text,
    /// The body must be JSON, or the result is a failure. An object also becomes the structured
    /// content.
    Json,
    /// The result is a line such as `HTTP 201`, followed by the body.
    StatusAndText,
}

pub(crate) struct Response {
    pub(crate) status: StatusCode,
    pub(crate) media_type: Option<Mime>,
    /// The URL of the response, without its query.
    pub(crate) url: String,
    pub(crate) encoding: &'static Encoding,
    pub(crate) body: Vec<u8>,
    pub(crate) is_cut: bool,
}

impl Response {
    /// Converts the response to a result. `secrets` are hidden in its text, because servers often
    /// quote a key that they refuse.
    pub(crate) fn result(&self, output: Output, secrets: &Secrets) -> ToolResult {
        let (status, size) = (self.status.as_u16(), self.body.len());
        let result = match self
            .text()
            .map(|text| secrets.hide_in_result(text, !self.status.is_success()))
        {
            text if !self.status.is_success() => ToolResult::error(format!(
                "HTTP {status}: {}",
                text.unwrap_or_else(|| format!("[{size} bytes]"))
            )),
            None if self.is_cut => ToolResult::text(format!(
                "HTTP {status}: [{}, which is of no use in part]",
                self.essence()
            )),
            None => ToolResult::new([Content::file(
                secrets.hide_in_result(&*self.url, true),
                self.essence(),
                &self.body,
            )]),
            Some(text) if text.is_empty() => ToolResult::text(format!("HTTP {status}")),
            Some(text) if output == Output::StatusAndText => {
                ToolResult::text(format!("HTTP {status}\n{text}"))
            }
            Some(text) if output == Output::Json && !self.is_cut => {
                match serde_json::from_str(&text) {
                    Ok(object @ Value::Object(_)) => {
                        ToolResult::text(text).with_structured_content(object)
                    }
                    Ok(_) => ToolResult::text(text),
                    Err(error) => {
                        ToolResult::error(format!("the response is not JSON ({error}): {text}"))
                    }
                }
            }
            Some(text) => ToolResult::text(text),
        };
        let mut result = result
            .with_metadata("status", status)
            .with_partial(self.is_cut);
        result.content_mut().extend(
            self.is_cut
                .then(|| Content::text(format!("[the response was cut after {size} bytes]"))),
        );
        result
    }

    fn essence(&self) -> &str {
        self.media_type
            .as_ref()
            .map_or("application/octet-stream", Mime::essence_str)
    }

    fn text(&self) -> Option<String> {
        let essence = self.essence();
        let (text, _, is_invalid) = self.encoding.decode(&self.body);
        let says_text =
            essence.starts_with("text/") || essence.ends_with("json") || essence.ends_with("xml");
        let is_media = essence.starts_with("image/") || essence.starts_with("audio/");
        (says_text || text.is_empty() || !is_media && !is_invalid && !text.contains('\0'))
            .then(|| text.into_owned())
    }
}
