use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Chain;
use crate::{Arguments, Context, Error, ToolResult, ToolSpec};

pub(super) type Hook =
    Arc<dyn Fn(Call) -> BoxFuture<'static, Result<ToolResult, Error>> + Send + Sync>;

/// A call on its way to the tool, as an [`around`](crate::Guards::around) hook sees it.
///
/// Clone it to proceed more than once.
#[derive(Clone, Debug)]
pub struct Call {
    chain: Arc<Chain>,
    next_hook: usize,
    arguments: Arguments,
    context: Context,
}

impl Call {
    pub(super) fn new(chain: Arc<Chain>, arguments: Arguments, context: Context) -> Self {
        Self {
            chain,
            next_hook: 0,
            arguments,
            context,
        }
    }

    /// Returns the spec of the tool that is being called.
    pub fn spec(&self) -> &ToolSpec {
        self.chain.tool.spec()
    }

    /// Returns the arguments, which have not been validated yet.
    pub fn arguments(&self) -> &Arguments {
        &self.arguments
    }

    /// Returns the arguments mutably, so that a hook can change them.
    pub fn arguments_mut(&mut self) -> &mut Arguments {
        &mut self.arguments
    }

    /// Returns the call's context.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Changes the context that later hooks, the approval policy, the tool and its
    /// [`Credentials`](crate::Credentials) get.
    ///
    /// The tool has been chosen by now, so naming another caller does not choose another.
    ///
    /// ```
    /// use toolnexus_core::Guards;
    ///
    /// struct Tenant(u32);
    ///
    /// let guards = Guards::new()
    ///     .around(|call| call.map_context(|cx| cx.with_extension(Tenant(7))).proceed());
    /// ```
    pub fn map_context(mut self, change: impl FnOnce(Context) -> Context) -> Self {
        self.context = change(self.context);
        self
    }

    /// Hands the call to the next hook or, after the last, validates it and runs the tool.
    pub async fn proceed(mut self) -> Result<ToolResult, Error> {
        match self.chain.hook(self.next_hook) {
            Some(hook) => {
                self.next_hook += 1;
                hook(self).await
            }
            None => self.chain.run(self.arguments, &self.context).await,
        }
    }
}
