use toolnexus_core::Annotated;

use crate::ToolkitBuilder;

impl ToolkitBuilder {
    /// Adds the tools of objects whose `impl` block has [`#[tools]`](macro@crate::tools), as
    /// [`extra_tools`](Self::extra_tools). For objects of another type, call it again.
    pub fn annotated_objects(self, objects: impl IntoIterator<Item: Annotated>) -> Self {
        self.extra_tools(objects.into_iter().flat_map(Annotated::into_tools))
    }
}
