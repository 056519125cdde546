//! Run-time support for the code that `#[tool]` and `#[tools]` generate.

#[expect(missing_docs, reason = "only the macros' code names these")]
mod arguments;
#[expect(missing_docs, reason = "only the macros' code names these")]
mod returns;

use std::sync::Arc;

use crate::FnTool;

/// An object whose methods are tools. `#[tools]` on its `impl` block implements this.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no tools",
    note = "put `#[tools]` on its `impl` block, and `#[tool]` on each method that a model may call"
)]
pub trait Annotated: Send + Sync + Sized + 'static {
    #[doc(hidden)]
    fn shared_tools(this: Arc<Self>) -> Vec<FnTool>;

    /// Returns one tool for each method marked `#[tool]`, in the order of declaration. The tools
    /// share this object.
    fn into_tools(self) -> Vec<FnTool> {
        Self::shared_tools(Arc::new(self))
    }
}

impl<T: Annotated> Annotated for Arc<T> {
    fn shared_tools(this: Arc<Self>) -> Vec<FnTool> {
        T::shared_tools(Arc::unwrap_or_clone(this))
    }
}

/// Items for generated code only. They are not part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use super::arguments::{ObjectSchema, take};
    pub use super::returns::{Probe, probes};
}
