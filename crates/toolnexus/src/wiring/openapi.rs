use toolnexus_http::{OpenApiConfig, OpenApiSource};

use super::{Kind, Wired};
use crate::ToolkitBuilder;

impl ToolkitBuilder {
    /// Adds each operation of an OpenAPI document: a path, a URL or an [`OpenApiConfig`]. It comes
    /// before those under the `openapi` key of an MCP config.
    pub fn openapi(mut self, document: impl Into<OpenApiConfig>) -> Self {
        self.wiring.documents.push(document.into());
        self
    }
}

pub(super) fn wire(given: &[OpenApiConfig], mut wired: Wired) -> Wired {
    let written = wired.entries("openapi", OpenApiConfig::from_entry);
    for config in given.iter().cloned().chain(written) {
        wired.add(OpenApiSource::new(config), Kind::Http, None);
    }
    wired
}
