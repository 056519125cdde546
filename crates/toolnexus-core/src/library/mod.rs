//! The prompts and resources that a source offers besides its tools. The types serialize as MCP's
//! do, and keep unknown fields.

mod completion;
mod prompt;
mod resource;

use std::fmt;

use async_trait::async_trait;

pub use self::completion::{Completion, CompletionRequest};
pub use self::prompt::{Prompt, PromptArgument, PromptMessage, PromptMessages};
pub use self::resource::{Resource, ResourceTemplate};
use crate::{Arguments, Context, Error, ErrorKind, ResourceContents};

/// The prompts and resources of a source, which it returns from
/// [`ToolSource::library`](crate::ToolSource::library).
///
/// A prompt is a template of messages that a user can choose. A resource is data that can be read
/// by its URI. By default the lists are empty and every lookup fails, so implement only what you
/// offer.
///
/// # Examples
///
/// ```
/// use serde_json::json;
/// use toolnexus_core::{Context, Error, ErrorKind, Library, Resource, ResourceContents, async_trait};
///
/// struct Notes;
///
/// #[async_trait]
/// impl Library for Notes {
///     async fn resources(&self) -> Result<Vec<Resource>, Error> {
///         let todo = serde_json::from_value(json!({"uri": "notes://todo", "name": "To do"}));
///         Ok(vec![todo.map_err(anyhow::Error::from)?])
///     }
///
///     async fn read_resource(&self, uri: &str, _: &Context) -> Result<Vec<ResourceContents>, Error> {
///         match uri {
///             "notes://todo" => Ok(vec![ResourceContents::from_text(uri, "Buy milk.")]),
///             _ => Err(Error::new(ErrorKind::InvalidArguments, "there is no such note")),
///         }
///     }
/// }
///
/// # #[tokio::main] async fn main() -> anyhow::Result<()> {
/// let listed = Notes.resources().await?;
/// let contents = Notes.read_resource(listed[0].uri(), &Context::new()).await?;
/// assert_eq!(contents[0].text(), Some("Buy milk."));
/// assert!(Notes.prompts().await?.is_empty());
/// # Ok(()) }
/// ```
#[async_trait]
pub trait Library: Send + Sync {
    /// Lists the prompts that a user can choose from.
    async fn prompts(&self) -> Result<Vec<Prompt>, Error> {
        Ok(Vec::new())
    }

    /// Returns the messages of a prompt, with `args` filled in.
    ///
    /// # Errors
    ///
    /// [`InvalidArguments`](ErrorKind::InvalidArguments) if there is no prompt of this name.
    async fn get_prompt(
        &self,
        name: &str,
        args: Arguments,
        cx: &Context,
    ) -> Result<PromptMessages, Error> {
        let _ = (args, cx);
        Err(Error::new(
            ErrorKind::InvalidArguments,
            format!("unknown prompt `{name}`"),
        ))
    }

    /// Lists the resources that have a fixed URI.
    async fn resources(&self) -> Result<Vec<Resource>, Error> {
        Ok(Vec::new())
    }

    /// Lists the URI patterns of other resources that can be read.
    async fn resource_templates(&self) -> Result<Vec<ResourceTemplate>, Error> {
        Ok(Vec::new())
    }

    /// Reads the contents of the resource at `uri`.
    ///
    /// # Errors
    ///
    /// [`InvalidArguments`](ErrorKind::InvalidArguments) if there is no such resource.
    async fn read_resource(&self, uri: &str, cx: &Context) -> Result<Vec<ResourceContents>, Error> {
        let _ = cx;
        Err(Error::new(
            ErrorKind::InvalidArguments,
            format!("unknown resource `{uri}`"),
        ))
    }

    /// Suggests values for an argument of a prompt or of a resource template. By default there
    /// are none.
    async fn complete_argument(
        &self,
        request: CompletionRequest,
        cx: &Context,
    ) -> Result<Completion, Error> {
        let _ = (request, cx);
        Ok(Completion::default())
    }
}

impl fmt::Debug for dyn Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library").finish_non_exhaustive()
    }
}
