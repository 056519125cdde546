//! Reduces a tool result or a prompt to what every provider accepts: text, and images in the common
//! formats.

use toolnexus_core::{Content, ToolResult};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub(crate) struct Parts<'a> {
    /// This is never blank, because Anthropic rejects a blank text block.
    pub(crate) text: String,
    pub(crate) images: Vec<Image<'a>>,
}

pub(crate) struct Image<'a> {
    pub(crate) mime_type: &'a str,
    pub(crate) data: &'a str,
}

impl<'a> Parts<'a> {
    pub(crate) fn of(result: &'a ToolResult) -> Self {
        Self::new(result.output(), result.content())
    }

    #[cfg(feature = "client")]
    pub(crate) fn of_prompt(content: &'a [Content]) -> Self {
        let texts: Vec<&str> = content.iter().filter_map(Content::as_text).collect();
        Self::new(texts.join("\n"), content)
    }

    fn new(text: String, content: &'a [Content]) -> Self {
        let (mut lines, mut images) = (vec![text], Vec::new());
        for content in content {
            match content {
                Content::Text { .. } => {}
                Content::Image {
                    data, mime_type, ..
                } if IMAGE_TYPES.contains(&&**mime_type) => {
                    images.push(Image { mime_type, data });
                }
                Content::Image { mime_type, .. } | Content::Audio { mime_type, .. } => {
                    lines.push(format!("[{mime_type} content, which cannot be shown]"));
                }
                Content::Resource { resource, .. } => lines.push(match resource.text() {
                    Some(text) => format!("[resource {}]\n{text}", resource.uri()),
                    None => format!("[binary resource {}]", resource.uri()),
                }),
                Content::ResourceLink { uri, name, .. } => {
                    lines.push(format!("[link to {name}: {uri}]"))
                }
                _ => lines.push("[content that cannot be shown]".to_owned()),
            }
        }
        lines.retain(|line| !line.trim().is_empty());
        let text = match (lines.is_empty(), images.is_empty()) {
            (true, true) => "[no output]".to_owned(),
            (true, false) => "[see the image]".to_owned(),
            (false, _) => lines.join("\n"),
        };
        Self { text, images }
    }

    /// Like [`Self::of`], but marks a failed result in its text, for APIs that have no error flag.
    pub(crate) fn with_failure_in_text(result: &'a ToolResult) -> Self {
        let mut parts = Self::of(result);
        if result.is_error() {
            parts.text.insert_str(0, "Error: ");
        }
        parts
    }
}

impl Image<'_> {
    pub(crate) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.mime_type, self.data)
    }
}
