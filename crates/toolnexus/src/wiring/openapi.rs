use std::sync::Arc;

use toolnexus_http::{OpenApiConfig, OpenApiSource};

use super::{Wired, Wiring};
use crate::ToolkitBuilder;
use crate::toolkit::Rank;

impl ToolkitBuilder {
    /// Adds each operation of an OpenAPI document: a path, a URL or an [`OpenApiConfig`]. It comes
    /// before those under the `openapi` key of a config.
    ///
    /// Variables in a path or a URL are expanded, unless you use [`literal`](crate::literal).
    pub fn openapi(mut self, document: impl Into<OpenApiConfig>) -> Self {
        self.wiring.documents.push(document.into());
        self
    }
}

pub(super) fn wire(wiring: &Wiring, mut wired: Wired) -> Wired {
    let documents = wired.entries(&wiring.documents, "openapi", OpenApiConfig::from_entry);
    for (config, definition) in documents {
        let source = OpenApiSource::new(config.or_http(|id| wiring.http.of(id)));
        wired.add(Arc::new(source), Rank::Configured, Some(definition));
    }
    wired
}
