use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Metadata;

/// One part of a [`ToolResult`](crate::ToolResult), such as a text or an image.
///
/// It serializes as an MCP content block. Binary data is kept in base64, which is the form that MCP
/// and the model providers use. The `extra` field of each variant holds the block's other fields,
/// such as `annotations` and `_meta`.
///
/// # Examples
///
/// ```
/// use serde_json::json;
/// use toolnexus_core::Content;
///
/// let text = Content::text("Here is the chart.");
/// assert_eq!(json!(text), json!({"type": "text", "text": "Here is the chart."}));
///
/// let chart = Content::file("file:///chart.png", "image/png", b"\x89PNG");
/// assert!(matches!(chart, Content::Image { .. }));
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are MCP's, and are explained above")]
pub enum Content {
    /// Text.
    #[non_exhaustive]
    Text {
        text: String,
        #[serde(flatten)]
        extra: Metadata,
    },
    /// An image.
    #[non_exhaustive]
    Image {
        data: String,
        mime_type: String,
        #[serde(flatten)]
        extra: Metadata,
    },
    /// A sound.
    #[non_exhaustive]
    Audio {
        data: String,
        mime_type: String,
        #[serde(flatten)]
        extra: Metadata,
    },
    /// A resource, with its contents.
    #[non_exhaustive]
    Resource {
        resource: ResourceContents,
        #[serde(flatten)]
        extra: Metadata,
    },
    /// A resource that can be fetched by its URI.
    #[non_exhaustive]
    ResourceLink {
        uri: String,
        name: String,
        #[serde(flatten)]
        extra: Metadata,
    },
    /// A block of a kind that this version does not know. Its JSON is kept unchanged.
    #[serde(untagged)]
    Other(Value),
}

impl Content {
    /// Creates a text part.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text {
            text: text.into(),
            extra: Metadata::new(),
        }
    }

    /// Creates an image part from data that is already in base64.
    pub fn image(data: impl Into<String>, mime_type: impl Into<String>) -> Self {
        Self::Image {
            data: data.into(),
            mime_type: mime_type.into(),
            extra: Metadata::new(),
        }
    }

    /// Creates an audio part from data that is already in base64.
    pub fn audio(data: impl Into<String>, mime_type: impl Into<String>) -> Self {
        Self::Audio {
            data: data.into(),
            mime_type: mime_type.into(),
            extra: Metadata::new(),
        }
    }

    /// Creates the part that best suits the bytes of a file.
    ///
    /// An `image/*` type other than SVG gives an image, and an `audio/*` type gives audio. Anything
    /// else gives a resource at `uri`, which holds text if the bytes are UTF-8 without a NUL, and
    /// base64 otherwise.
    pub fn file(uri: impl Into<String>, mime_type: &str, bytes: &[u8]) -> Self {
        let (text, base64) = (
            str::from_utf8(bytes)
                .ok()
                .filter(|text| !text.contains('\0')),
            || BASE64_STANDARD.encode(bytes),
        );
        match (mime_type.split_once('/'), text) {
            (Some(("image", kind)), _) if kind != "svg+xml" => Self::image(base64(), mime_type),
            (Some(("audio", _)), _) => Self::audio(base64(), mime_type),
            (_, Some(text)) => {
                Self::resource(ResourceContents::from_text(uri, text).with_mime_type(mime_type))
            }
            (_, None) => {
                Self::resource(ResourceContents::from_blob(uri, base64()).with_mime_type(mime_type))
            }
        }
    }

    /// Creates a part that embeds the contents of a resource.
    pub fn resource(resource: ResourceContents) -> Self {
        let extra = Metadata::new();
        Self::Resource { resource, extra }
    }

    /// Creates a part that links to a resource without embedding it.
    pub fn resource_link(uri: impl Into<String>, name: impl Into<String>) -> Self {
        Self::ResourceLink {
            uri: uri.into(),
            name: name.into(),
            extra: Metadata::new(),
        }
    }

    /// Returns the text, if this is a text part.
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text, .. } => Some(text),
            _ => None,
        }
    }
}

/// The text or the bytes behind a URI. Serializes as MCP's resource contents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResourceContents {
    uri: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    mime_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    blob: Option<String>,
    #[serde(flatten)]
    extra: Metadata,
}

impl ResourceContents {
    /// Creates contents that hold text.
    pub fn from_text(uri: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            uri: uri.into(),
            text: Some(text.into()),
            ..Self::default()
        }
    }

    /// Creates contents that hold bytes, which you give in base64.
    pub fn from_blob(uri: impl Into<String>, blob: impl Into<String>) -> Self {
        Self {
            uri: uri.into(),
            blob: Some(blob.into()),
            ..Self::default()
        }
    }

    /// Sets the media type.
    pub fn with_mime_type(mut self, mime_type: impl Into<String>) -> Self {
        self.mime_type = Some(mime_type.into());
        self
    }

    /// Sets the URI of the resource.
    pub fn with_uri(mut self, uri: impl Into<String>) -> Self {
        self.uri = uri.into();
        self
    }

    /// Returns the URI of the resource.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// Returns the media type, if it is known.
    pub fn mime_type(&self) -> Option<&str> {
        self.mime_type.as_deref()
    }

    /// Returns the text, if the resource holds text.
    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    /// Returns the bytes in base64, if the resource holds bytes.
    pub fn blob(&self) -> Option<&str> {
        self.blob.as_deref()
    }
}
