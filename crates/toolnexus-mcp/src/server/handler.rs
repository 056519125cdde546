//! The protocol's methods, for one client. Without a session, that is for one request.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CustomRequest, CustomResult, DiscoverResult,
    ErrorCode, ErrorData, GetPromptRequestParams, GetPromptResponse, GetPromptResult,
    Implementation, InitializeRequestParams, InitializeResult, ListPromptsResult,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ServerCapabilities,
    ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{RoleServer, ServerHandler};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::AbortOnDropHandle;
use toolnexus_core::{Context, ErrorKind, Library};

use super::announcements::Announcements;
use super::call::{Call, Client};
use super::gateway::{Admission, Gateway};
use super::{stdio, wire};

type Request = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;
type Reply<T> = Result<T, ErrorData>;

pub(super) struct Handler {
    gateway: Arc<Gateway>,
    number: u64,
    session: OnceLock<OwnedSemaphorePermit>,
    announcer: OnceLock<AbortOnDropHandle<()>>,
}

/// The library of a source that has none.
struct Nothing;

impl Library for Nothing {}

impl Handler {
    pub(super) fn new(gateway: &Arc<Gateway>) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self {
            gateway: Arc::clone(gateway),
            number: NEXT.fetch_add(1, Ordering::Relaxed),
            session: OnceLock::new(),
            announcer: OnceLock::new(),
        }
    }

    fn take_session(&self) -> Reply<OwnedSemaphorePermit> {
        let limit = self.gateway.settings.max_sessions;
        let full = |_| {
            ErrorData::new(
                ErrorCode(-32000),
                format!("{limit} sessions are open, which is the limit"),
                None,
            )
        };
        Arc::clone(&self.gateway.sessions)
            .try_acquire_owned()
            .map_err(full)
    }

    fn client(&self, request: &Request) -> Client {
        // Where nobody has said who the client is, rmcp names itself.
        let of_session = || self.session.get().and_then(|_| request.client_info());
        let info = request.meta.client_info().or_else(of_session);
        let name = info.map_or("unknown".to_owned(), |info| info.name);
        Client {
            name,
            number: self.number,
        }
    }

    /// A request to the library counts as a call.
    async fn library(&self) -> Reply<(Arc<dyn Library>, Admission)> {
        let admission = self.gateway.admit().map_err(wire::error)?;
        self.gateway.loaded().await;
        Ok((
            self.gateway.source.library().unwrap_or(Arc::new(Nothing)),
            admission,
        ))
    }

    fn context(&self, request: &Request) -> Context {
        self.client(request)
            .context()
            .with_cancellation(request.ct.clone())
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let offers = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed();
        let offers = offers.enable_prompts().enable_prompts_list_changed();
        let offers = offers.enable_resources().enable_resources_list_changed();
        let us = Implementation::new(&self.gateway.settings.name, env!("CARGO_PKG_VERSION"));
        let mut info = ServerConfig::new(offers.build()).with_server_info(us);
        info.instructions = self.gateway.source.instructions();
        info
    }

    async fn initialize(
        &self,
        params: InitializeRequestParams,
        request: Request,
    ) -> Reply<InitializeResult> {
        drop(self.session.set(self.take_session()?));
        request.peer.set_peer_info(params.clone());
        self.gateway.loaded().await;
        let mut info = self.negotiate_initialize(&params)?;
        if self.gateway.settings.is_stateless {
            info.capabilities = ServerCapabilities::builder()
                .enable_tools()
                .enable_prompts()
                .enable_resources()
                .build();
        }
        Ok(info)
    }

    async fn discover(&self, _: Request) -> Reply<DiscoverResult> {
        self.gateway.loaded().await;
        Ok(DiscoverResult::from_server_info(
            self.supported_protocol_versions().into_owned(),
            self.get_info(),
        ))
    }

    /// All on one page, since some clients read only the first.
    async fn list_tools(&self, _: Page, _: Request) -> Reply<ListToolsResult> {
        self.gateway.loaded().await;
        let tools = self.gateway.source.tools().await.map_err(wire::error)?;
        let specs = tools.iter().map(|tool| tool.spec());
        let tools = specs.filter_map(|spec| wire::tool(spec, self.gateway.exposed(spec.name())));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: Request,
    ) -> Reply<CallToolResponse> {
        let call = match &params.request_state {
            Some(state) => self.gateway.parked.resume(state, &params),
            None => Ok(Call::start(
                &self.gateway,
                self.client(&request),
                params,
                &request,
            )),
        };
        Ok(match call {
            Ok(call) => call.drive(&self.gateway, &request).await,
            Err(error) => wire::result(error.into()).into(),
        })
    }

    async fn list_prompts(&self, _: Page, _: Request) -> Reply<ListPromptsResult> {
        let (library, _admission) = self.library().await?;
        wire::items(library.prompts().await).map(ListPromptsResult::with_all_items)
    }

    async fn get_prompt(
        &self,
        params: GetPromptRequestParams,
        request: Request,
    ) -> Reply<GetPromptResponse> {
        let ((library, _admission), cx) = (self.library().await?, self.context(&request));
        let prompt = library
            .get_prompt(&params.name, params.arguments.unwrap_or_default(), &cx)
            .await;
        wire::convert::<GetPromptResult>(prompt.map_err(wire::error)?).map(Into::into)
    }

    async fn list_resources(&self, _: Page, _: Request) -> Reply<ListResourcesResult> {
        let (library, _admission) = self.library().await?;
        wire::items(library.resources().await).map(ListResourcesResult::with_all_items)
    }

    async fn list_resource_templates(
        &self,
        _: Page,
        _: Request,
    ) -> Reply<ListResourceTemplatesResult> {
        let (library, _admission) = self.library().await?;
        wire::items(library.resource_templates().await)
            .map(ListResourceTemplatesResult::with_all_items)
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        request: Request,
    ) -> Reply<ReadResourceResponse> {
        let (library, _admission) = self.library().await?;
        match library
            .read_resource(&params.uri, &self.context(&request))
            .await
        {
            Ok(contents) => {
                wire::convert::<ReadResourceResult>(json!({"contents": contents})).map(Into::into)
            }
            Err(error) if error.kind() == ErrorKind::InvalidArguments => {
                Err(ErrorData::resource_not_found(error.to_string(), None))
            }
            Err(error) => Err(wire::error(error)),
        }
    }

    async fn on_custom_request(&self, custom: CustomRequest, _: Request) -> Reply<CustomResult> {
        Err(match custom.method.as_str() {
            stdio::UNREADABLE => {
                let cause = custom
                    .params
                    .as_ref()
                    .and_then(|params| params["cause"].as_str());
                ErrorData::parse_error(
                    format!("the message cannot be read: {}", cause.unwrap_or_default()),
                    None,
                )
            }
            _ => ErrorData::new(ErrorCode::METHOD_NOT_FOUND, custom.method, None),
        })
    }

    async fn on_initialized(&self, session: NotificationContext<RoleServer>) {
        let mut announcements = Announcements::new(&self.gateway);
        let announce = async move {
            loop {
                for notification in announcements.next().await {
                    drop(session.peer.send_notification(notification).await);
                }
            }
        };
        drop(
            self.announcer
                .set(AbortOnDropHandle::new(tokio::spawn(announce))),
        );
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Reply<()> {
        let (_session, mut announcements) =
            (self.take_session()?, Announcements::new(&self.gateway));
        loop {
            let notifications = tokio::select! {
                notifications = announcements.next() => notifications,
                () = subscription.cancelled() => return Ok(()),
                () = self.gateway.draining.cancelled() => return Ok(()),
            };
            for notification in notifications {
                // It refuses those that the client did not ask for.
                drop(subscription.sink().send(notification).await);
            }
        }
    }
}
