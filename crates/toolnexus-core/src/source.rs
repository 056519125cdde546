use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    Changes, Context, Error, Library, LoadPolicy, Report, SearchEntry, SourceId, Status, Tool,
};

/// A list of tools: one MCP server, a set of skills, or a whole toolkit.
///
/// Only [`id`](Self::id) and [`tools`](Self::tools) are required. Every other method has a default
/// that suits a fixed list which is the same for everybody. A toolkit knows its sources through
/// this trait alone, so a source of yours can do all that one of ours does.
///
/// To call a tool by name, import [`ToolSourceExt`](crate::ToolSourceExt).
///
/// ```
/// use std::sync::Arc;
/// use toolnexus_core::{Arguments, Error, FnTool, SourceId, Tool, ToolSource, async_trait};
///
/// struct Dice;
///
/// #[async_trait]
/// impl ToolSource for Dice {
///     fn id(&self) -> &SourceId {
///         const { &SourceId::from_static("dice") }
///     }
///
///     async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
///         let roll = FnTool::new("roll", "Rolls a die.", |_: Arguments| 4);
///         Ok(vec![Arc::new(roll)])
///     }
/// }
/// ```
///
/// # Wrapping another source
///
/// Pass on each provided method that should still work. Where a method returns a source, as
/// [`for_caller`](Self::for_caller) does, wrap that source too, or it would get around your wrapper.
#[async_trait]
#[diagnostic::on_unimplemented(
    note = "in place of `&toolkit`, pass `toolkit.clone()`, which is cheap; put any other source into an `Arc`"
)]
pub trait ToolSource: Send + Sync {
    /// The name of this source in reports and switches. It must be unique within a toolkit.
    fn id(&self) -> &SourceId;

    /// Lists the tools, in an order that is the same on every run.
    ///
    /// A source that has to connect or scan does so on the first call.
    ///
    /// # Errors
    ///
    /// If the source cannot load. A toolkit then keeps the last list that it got, and asks again
    /// after a growing pause. It does not ask again after
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig), which waiting cannot fix.
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error>;

    /// Finds the tool of this name. By default it searches the list.
    ///
    /// Implement it to offer a tool that is not listed, or to explain why a name cannot be called.
    /// A toolkit asks its sources about each name that is in none of their lists. A name that is
    /// listed must resolve to the listed tool.
    ///
    /// # Errors
    ///
    /// [`UnknownTool`](crate::ErrorKind::UnknownTool) for a name that is not this source's. Any
    /// other error is shown to the model as the reason why the tool cannot be called.
    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        let tools = self.tools().await?;
        match tools.iter().find(|tool| tool.spec().name() == name) {
            Some(tool) => Ok(Arc::clone(tool)),
            None => Err(Error::unknown_tool(name, &tools)),
        }
    }

    /// Returns whether `name` can be recognized as this source's without loading its list, for
    /// example by a prefix. The default is `false`.
    ///
    /// A toolkit hands such a name to [`resolve`](Self::resolve) even when the source has failed
    /// to load, so the model learns of that failure rather than of an unknown tool.
    fn claims_tool(&self, name: &str) -> bool {
        let _ = name;
        false
    }

    /// Text for the system prompt, known once [`tools`](Self::tools) has returned. By default
    /// there is none.
    fn instructions(&self) -> Option<String> {
        None
    }

    /// What a search should find beside the tools, such as skills. By default there is nothing.
    ///
    /// The source's [`instructions`](Self::instructions) are taken to list these entries. When a
    /// model can search and that list is long, a toolkit replaces it with the advice to search.
    fn search_entries(&self) -> Vec<SearchEntry> {
        Vec::new()
    }

    /// The source's prompts and resources, known once [`tools`](Self::tools) has returned. By
    /// default there are none.
    fn library(&self) -> Option<Arc<dyn Library>> {
        None
    }

    /// Subscribes to changes of the tools or the [`library`](Self::library). The default is
    /// `None`, which says that they never change by themselves.
    fn changes(&self) -> Option<Changes> {
        None
    }

    /// The source's status, and what it skipped and why. By default it is ready.
    fn report(&self) -> Report {
        Report::new(self.id().clone(), Status::Ready)
    }

    /// How long a toolkit waits for this source to load. By default it waits for a minute.
    fn load_policy(&self) -> LoadPolicy {
        LoadPolicy::new()
    }

    /// Reads again whatever the source has loaded and kept, such as a folder or a document. By
    /// default it does nothing.
    ///
    /// A toolkit calls this on a reload, and [`tools`](Self::tools) afterwards.
    ///
    /// # Errors
    ///
    /// If the new state cannot be loaded. The source should then keep the tools that it has.
    async fn reload_tools(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Whether the files behind this source have changed since it read them. The default is
    /// `false`.
    ///
    /// A toolkit that watches its files asks this about twice a second, and calls
    /// [`reload_tools`](Self::reload_tools) when the answer is yes.
    async fn tools_outdated(&self) -> bool {
        false
    }

    /// What one caller sees of this source: its tools, instructions, prompts and resources. The
    /// default is `None`, which says that this caller sees the source itself.
    ///
    /// Calls by name, the model loop and the MCP server all go through this method, on each call,
    /// run or request. It must not block: leave slow work to the `tools` of the source that you
    /// return. Return the same `Arc` again for as long as it is right, and a toolkit keeps its list.
    ///
    /// Nobody closes the source that you return. Release what it holds when it is dropped, or in
    /// your own [`close`](Self::close).
    ///
    /// ```
    /// use std::sync::Arc;
    /// use toolnexus_core::*;
    ///
    /// /// Everybody has `read`, and only Ada has `deploy` too.
    /// struct Ops { everybody: ToolList, ada: Arc<ToolList> }
    ///
    /// #[async_trait]
    /// impl ToolSource for Ops {
    ///     fn id(&self) -> &SourceId {
    ///         self.everybody.id()
    ///     }
    ///
    ///     async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
    ///         self.everybody.tools().await
    ///     }
    ///
    ///     fn for_caller(&self, cx: &Context) -> Option<Arc<dyn ToolSource>> {
    ///         (cx.caller() == Some("ada")).then(|| self.ada.clone() as _)
    ///     }
    /// }
    ///
    /// # #[tokio::main] async fn main() {
    /// let tool = |name| FnTool::new(name, "Does it.", |_: Arguments| "done");
    /// let ops = Ops {
    ///     everybody: ToolList::new("ops", [tool("read")]),
    ///     ada: Arc::new(ToolList::new("ops", [tool("read"), tool("deploy")])),
    /// };
    /// let deploy = |caller| ops.execute_with("deploy", "{}", Context::new().with_caller(caller));
    /// assert!(deploy("ada").await.is_ok() && deploy("bob").await.is_err());
    /// # }
    /// ```
    fn for_caller(&self, cx: &Context) -> Option<Arc<dyn ToolSource>> {
        let _ = cx;
        None
    }

    /// Returns the source that a server should offer in place of this one. Implement it if a call
    /// can change this source's list.
    ///
    /// The clients of a server share one list, and one of them must not change what another sees.
    /// The default is `None`, which says that no call does.
    fn for_many_clients(&self) -> Option<Arc<dyn ToolSource>> {
        None
    }

    /// Returns the source that a tool of this source reaches when it [calls other
    /// tools](Context::call_tool).
    ///
    /// The default is `None`, which gives the tool a copy of the list from when its call began.
    /// Implement it to follow changes, or to let a tool reach more than is listed. A running call
    /// holds the source that you return, so that should not keep child processes alive.
    fn for_inner_calls(&self) -> Option<Arc<dyn ToolSource>> {
        None
    }

    /// Returns the source whose tools the page of an MCP App may call.
    ///
    /// Implement it if this source does not list the tools that are
    /// [only for such pages](crate::ToolSpec::is_for_models). The default is `None`, which says
    /// that pages see this source itself.
    fn for_app_pages(&self) -> Option<Arc<dyn ToolSource>> {
        None
    }

    /// Puts these tools on the list, as the tool that [loads tools](crate::ToolSpec::with_loads_tools)
    /// has done in a conversation that now goes on. By default it does nothing.
    ///
    /// Ignore a name that the model could not load now.
    fn restore_loaded_tools(&self, names: &[String]) {
        let _ = names;
    }

    /// Releases connections and child processes. Closing twice is harmless.
    ///
    /// # Errors
    ///
    /// If something could not be released in an orderly way.
    async fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// Implements the methods that every wrapper passes on unchanged to the source that it wraps.
///
/// `async_trait` does not look inside a macro, so the async methods are written as it would.
macro_rules! forward_to {
    ($this:ident => $source:expr) => {
        fn id(&$this) -> &$crate::SourceId {
            $source.id()
        }

        fn claims_tool(&$this, name: &str) -> bool {
            $source.claims_tool(name)
        }

        fn instructions(&$this) -> Option<String> {
            $source.instructions()
        }

        fn search_entries(&$this) -> Vec<$crate::SearchEntry> {
            $source.search_entries()
        }

        fn library(&$this) -> Option<std::sync::Arc<dyn $crate::Library>> {
            $source.library()
        }

        fn changes(&$this) -> Option<$crate::Changes> {
            $source.changes()
        }

        fn report(&$this) -> $crate::Report {
            $source.report()
        }

        fn load_policy(&$this) -> $crate::LoadPolicy {
            $source.load_policy()
        }

        fn restore_loaded_tools(&$this, names: &[String]) {
            $source.restore_loaded_tools(names)
        }

        forward_to!($this => $source, async fn reload_tools -> Result<(), $crate::Error>);
        forward_to!($this => $source, async fn tools_outdated -> bool);
        forward_to!($this => $source, async fn close -> Result<(), $crate::Error>);
    };
    ($this:ident => $source:expr, async fn $name:ident -> $output:ty) => {
        fn $name<'source: 'call, 'call>(
            &'source $this,
        ) -> futures_util::future::BoxFuture<'call, $output>
        where
            Self: 'call,
        {
            $source.$name()
        }
    };
}
pub(crate) use forward_to;

#[async_trait]
impl<S: ToolSource + ?Sized> ToolSource for Arc<S> {
    forward_to!(self => (**self));

    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, Error> {
        S::tools(self).await
    }

    async fn resolve(&self, name: &str) -> Result<Arc<dyn Tool>, Error> {
        S::resolve(self, name).await
    }

    fn for_caller(&self, cx: &Context) -> Option<Arc<dyn ToolSource>> {
        S::for_caller(self, cx)
    }

    fn for_many_clients(&self) -> Option<Arc<dyn ToolSource>> {
        S::for_many_clients(self)
    }

    fn for_inner_calls(&self) -> Option<Arc<dyn ToolSource>> {
        S::for_inner_calls(self)
    }

    fn for_app_pages(&self) -> Option<Arc<dyn ToolSource>> {
        S::for_app_pages(self)
    }
}

impl fmt::Debug for dyn ToolSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ToolSource").field(self.id()).finish()
    }
}
