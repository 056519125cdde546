//! What a source offers beside tools. The types serialize as MCP's, and keep unknown fields.

mod prompt;
mod resource;

use std::fmt;

use async_trait::async_trait;

pub use self::prompt::{Prompt, PromptArgument, PromptMessage, PromptMessages};
pub use self::resource::{Resource, ResourceTemplate};
use crate::{Arguments, Context, Error, ErrorKind, ResourceContents};

/// The prompts and resources of a source. Every method is provided, and has nothing to offer.
#[async_trait]
pub trait Library: Send + Sync {
    /// The prompts that a user can choose from.
    async fn prompts(&self) -> Result<Vec<Prompt>, Error> {
        Ok(Vec::new())
    }

    /// The messages of a prompt, with these arguments filled in.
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

    /// The resources that have a fixed URI.
    async fn resources(&self) -> Result<Vec<Resource>, Error> {
        Ok(Vec::new())
    }

    /// The patterns of the other URIs that can be read.
    async fn resource_templates(&self) -> Result<Vec<ResourceTemplate>, Error> {
        Ok(Vec::new())
    }

    /// What is behind a URI.
    async fn read_resource(&self, uri: &str, cx: &Context) -> Result<Vec<ResourceContents>, Error> {
        let _ = cx;
        Err(Error::new(
            ErrorKind::InvalidArguments,
            format!("unknown resource `{uri}`"),
        ))
    }
}

impl fmt::Debug for dyn Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Library").finish_non_exhaustive()
    }
}
