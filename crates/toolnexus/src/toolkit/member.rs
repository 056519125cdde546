//! One source inside a toolkit, and what it last listed.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::watch;
use toolnexus_core::{
    CancellationToken, Error, Guards, Notice, NoticeKind, Origin, Override, Report, SourceId,
    Status, Tool, ToolSource, name,
};

use crate::wiring::Kind;

const CUSTOM_LOAD_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Member {
    pub(crate) source: Arc<dyn ToolSource>,
    /// The same source.
    pub(crate) concrete: Arc<dyn Any + Send + Sync>,
    pub(crate) kind: Kind,
    /// A reload keeps a member whose successor has the same. With none, it is always replaced.
    pub(crate) version: Option<String>,
    /// It has left the toolkit, or the toolkit is closed.
    pub(super) dismissed: CancellationToken,
    /// `None` until the first load has ended.
    listing: watch::Sender<Option<Listing>>,
}

struct Listing {
    /// With valid names, and guarded.
    tools: Vec<Arc<dyn Tool>>,
    /// Why the last load failed. The tools are then those of the load before.
    failure: Option<String>,
}

impl Member {
    pub(crate) fn new(source: impl ToolSource + 'static, kind: Kind) -> Self {
        Self::shared(Arc::new(source), kind)
    }

    pub(crate) fn shared(source: Arc<impl ToolSource + 'static>, kind: Kind) -> Self {
        Self {
            concrete: source.clone(),
            source,
            kind,
            version: None,
            dismissed: CancellationToken::new(),
            listing: watch::Sender::new(None),
        }
    }

    pub(super) fn id(&self) -> &SourceId {
        self.source.id()
    }

    pub(super) async fn close(&self) -> Result<(), Error> {
        self.dismissed.cancel();
        self.source.close().await
    }

    pub(super) fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.listing
            .borrow()
            .iter()
            .flat_map(|listing| listing.tools.clone())
            .collect()
    }

    /// Whether its load has failed for good. A server tries again by itself.
    pub(super) fn is_stuck(&self) -> bool {
        self.kind != Kind::Server
            && self
                .listing
                .borrow()
                .as_ref()
                .is_some_and(|listing| listing.failure.is_some())
    }

    pub(super) async fn loaded(&self) {
        let mut listing = self.listing.subscribe();
        drop(
            self.dismissed
                .run_until_cancelled(listing.wait_for(Option::is_some))
                .await,
        );
    }

    /// Asks the source for its tools. Nothing that the source does gets past this.
    pub(super) async fn list(&self) -> Result<Vec<Arc<dyn Tool>>, String> {
        let limit = match self.kind {
            Kind::Custom => CUSTOM_LOAD_TIMEOUT,
            _ => Duration::MAX,
        };
        match tokio::time::timeout(limit, AssertUnwindSafe(self.source.tools()).catch_unwind())
            .await
        {
            Ok(Ok(listed)) => listed.map_err(|error| format!("{error:#}")),
            Ok(Err(_)) => Err("it panicked while it listed its tools".to_owned()),
            Err(_) => Err(format!("it did not list its tools within {limit:?}")),
        }
    }

    /// Keeps the outcome of [`list`](Self::list).
    pub(super) fn keep(&self, listed: Result<Vec<Arc<dyn Tool>>, String>, guards: &Guards) {
        let (tools, failure) = match listed {
            Ok(tools) => (self.prepare(tools, guards), None),
            Err(failure) => (self.tools(), Some(failure)),
        };
        self.listing.send_replace(Some(Listing { tools, failure }));
    }

    fn prepare(&self, tools: Vec<Arc<dyn Tool>>, guards: &Guards) -> Vec<Arc<dyn Tool>> {
        let names: Vec<&str> = tools.iter().map(|tool| tool.spec().name()).collect();
        let prepare = |(tool, name): (&Arc<dyn Tool>, String)| {
            let spec = tool.spec();
            if spec.name() == name && spec.origin().is_some() {
                return guards.wrap(Arc::clone(tool));
            }
            let origin = spec.origin().cloned();
            let origin =
                origin.unwrap_or_else(|| Origin::new(self.source.id().clone(), spec.name()));
            let named = Override::new(Arc::clone(tool)).with_name(name);
            guards.wrap(Arc::new(named.map_spec(|spec| spec.with_origin(origin))))
        };
        tools
            .iter()
            .zip(name::expose(&names))
            .map(prepare)
            .collect()
    }

    /// The source's own report, and what it cannot know: a custom source need not report at all.
    pub(super) fn report(&self) -> Report {
        let report = self.source.report();
        let Some(listing) = &*self.listing.borrow() else {
            return match report.status() {
                Status::Ready | Status::Connected => report.with_status(Status::Connecting),
                _ => report,
            };
        };
        let unchecked = listing.tools.iter().filter_map(|tool| {
            let (name, fault) = (tool.spec().name(), tool.spec().schema_fault()?);
            let message =
                format!("`{name}` runs unchecked, since its schema does not compile: {fault}");
            Some(Notice::new(NoticeKind::Warning, message))
        });
        let report = report.with_notices(unchecked);
        match (&listing.failure, report.status()) {
            (Some(failure), Status::Ready | Status::Closed) => {
                report.with_status(Status::Failed(failure.clone()))
            }
            (Some(failure), Status::Connecting | Status::Connected)
                if self.kind != Kind::Server =>
            {
                report.with_status(Status::Failed(failure.clone()))
            }
            _ => report,
        }
    }
}
