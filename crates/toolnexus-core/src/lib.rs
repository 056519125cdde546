#![doc = include_str!("../README.md")]
//!
//! # Where to start
//!
//! - A [`Tool`] has a [`ToolSpec`], takes [`Arguments`] and a [`Context`], and gives a
//!   [`ToolResult`]. [`FnTool`] makes one from a function.
//! - A [`ToolSource`] offers a list of tools. [`ToolSourceExt`] calls them by name, in one go or
//!   step by step through a [`Handler`].
//! - [`Guards`] check and limit each call, and [`Bounded`] fits results into a model's context.
//! - The [`Context`] says who is calling. A source can [depend on that](ToolSource::for_caller),
//!   and so can the [`Credentials`] of an HTTP request.

#[cfg(feature = "macros")]
mod annotated;
mod ask;
mod bounded;
mod changes;
mod clock;
mod content;
mod context;
mod credentials;
mod embedder;
mod error;
mod function;
mod guard;
mod handler;
mod hints;
mod inner;
mod library;
mod list;
mod literal;
mod load_policy;
#[cfg(feature = "testing")]
mod mock;
pub mod name;
mod name_filter;
mod output;
mod overrides;
mod progress;
mod report;
mod result;
mod resume;
mod schema;
mod search_entry;
mod source;
mod source_ext;
mod source_id;
mod spec;
mod structured;
#[cfg(feature = "testing")]
pub mod testing;
mod tool;
mod tool_filter;
pub mod trace;

pub use async_trait::async_trait;
pub use tokio_util::sync::CancellationToken;
#[cfg(feature = "macros")]
pub use toolnexus_macros::{tool, tools};

#[cfg(feature = "macros")]
pub use crate::annotated::{__private, Annotated};
pub use crate::ask::{Answer, Request, RequestKind};
pub use crate::bounded::Bounded;
pub use crate::changes::{ChangeNotifier, Changes};
pub use crate::content::{Content, ResourceContents};
pub use crate::context::Context;
pub use crate::credentials::{CallerToken, Credentials, HttpRequest};
pub use crate::embedder::Embedder;
pub use crate::error::{Error, ErrorKind};
pub use crate::function::{FnTool, ToolFn};
pub use crate::guard::{Approval, Call, Decision, Guards};
pub use crate::handler::{Handler, Step};
pub use crate::hints::Hints;
pub use crate::inner::{InnerCall, InnerCalls, InnerTools};
pub use crate::library::{
    Completion, CompletionRequest, Library, Prompt, PromptArgument, PromptMessage, PromptMessages,
    Resource, ResourceTemplate,
};
pub use crate::list::ToolList;
pub use crate::literal::literal;
pub use crate::load_policy::LoadPolicy;
pub use crate::name_filter::NameFilter;
pub use crate::output::IntoToolResult;
pub use crate::overrides::Override;
pub use crate::progress::Progress;
pub use crate::report::{Notice, NoticeKind, Report, Status};
pub use crate::result::ToolResult;
#[doc(hidden)]
pub use crate::schema::{LazySchema, is_valid_pattern};
pub use crate::search_entry::SearchEntry;
pub use crate::source::ToolSource;
pub use crate::source_ext::ToolSourceExt;
pub use crate::source_id::SourceId;
pub use crate::spec::{Origin, ToolSpec};
pub use crate::tool::{Arguments, Metadata, Tool};
pub use crate::tool_filter::{Filtered, ToolFilter};
