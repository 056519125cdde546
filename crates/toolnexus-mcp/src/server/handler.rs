//! Implements MCP's methods for one session, or for one request if there are no sessions.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use axum::http::request::Parts;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CancelledNotificationParam, CompleteRequestParams,
    CompleteResult, CustomRequest, CustomResult, DiscoverResult, ErrorCode, ErrorData,
    GetPromptRequestParams, GetPromptResponse, GetPromptResult, Implementation,
    InitializeRequestParams, InitializeResult, ListPromptsResult, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, PaginatedRequestParams, ProtocolVersion,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, RequestMetaObject,
    ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{Peer, RoleServer, ServerHandler};
use serde_json::{Map, json};
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::AbortOnDropHandle;
use toolnexus_core::{Context, ErrorKind, Library, ToolSource};

use super::apps::{self, PageTools};
use super::call::ClientCall;
use super::caller::{Client, Identity};
use super::direct::{CallMessage, DirectCall, DirectCalls, HandOver};
use super::envelope::{Envelope, attached};
use super::gateway::Gateway;
use super::http::{LargeReply, Opened};
use super::metrics::Reason;
use super::tool_list::ToolList;
use super::{convert, span, stdio};

/// After this many tools of a list, other clients get a turn.
const TOOLS_PER_TURN: usize = 100;
/// The most values that MCP allows in one completion.
const MAX_COMPLETIONS: usize = 100;

type Request = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;
type Reply<T> = Result<T, ErrorData>;

pub(super) struct Handler {
    this: Weak<Self>,
    gateway: Arc<Gateway>,
    number: u64,
    direct_calls: Arc<DirectCalls>,
    session: OnceLock<Session>,
    /// The task that announces changes of the lists, and the caller whose lists those are.
    notifier: Mutex<Option<(Context, AbortOnDropHandle<()>)>>,
}

/// What a session holds for as long as it lasts.
struct Session {
    _permit: OwnedSemaphorePermit,
    peer: Peer<RoleServer>,
    opener: Client,
}

/// The library of a source that has none.
struct EmptyLibrary;

impl Library for EmptyLibrary {}

impl Handler {
    pub(super) fn new(gateway: &Arc<Gateway>) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Arc::new_cyclic(|this| Self {
            this: Weak::clone(this),
            direct_calls: Arc::default(),
            gateway: Arc::clone(gateway),
            number: NEXT.fetch_add(1, Ordering::Relaxed),
            session: OnceLock::new(),
            notifier: Mutex::default(),
        })
    }

    /// Prepares a call that rmcp has not seen, or returns `None` if rmcp must judge the message.
    ///
    /// `sessionless` is the revision that a request over HTTP names in its header, if it belongs to
    /// no session.
    pub(super) fn direct_call(
        &self,
        message: CallMessage,
        http: Option<&Parts>,
        identity: Option<&Identity>,
        sessionless: Option<ProtocolVersion>,
    ) -> Option<DirectCall> {
        let (id, params) = (message.id, message.params);
        let meta = &params.meta;
        let direct_calls = sessionless.is_none().then_some(&self.direct_calls);
        let session = self.session.get().and_then(|it| it.peer.peer_info());
        let of_session = || Some(session.as_ref()?.capabilities.clone());
        let (version, capabilities) = match meta.protocol_version() {
            Some(own) if own == ProtocolVersion::V_2026_07_28 => {
                (own, Some(meta.client_capabilities()?))
            }
            Some(_) => return None,
            None => (
                sessionless.or_else(|| Some(session.as_ref()?.protocol_version.clone()))?,
                meta.client_capabilities().or_else(of_session),
            ),
        };
        let request = Envelope {
            meta,
            http,
            identity,
            version: Some(version),
            capabilities,
        };
        let client = self.client_of(meta, identity);
        let call = (params.name, params.arguments);
        let call = ClientCall::new(&self.gateway, client, call, &request);
        let mut call = DirectCall::new(&self.gateway, (id, call), request, direct_calls)?;
        call.meta = params.meta;
        Some(call)
    }

    /// rmcp would let the calls of a closed session run for five more seconds.
    pub(super) fn cancel_direct_calls(&self) {
        self.direct_calls.cancel_all();
    }

    fn take_session(&self) -> Reply<OwnedSemaphorePermit> {
        let limit = self.gateway.settings.max_sessions;
        let full = |_| {
            self.gateway.count_refusal(Reason::SessionLimit);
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
        self.client_of(&request.meta, attached(request))
    }

    fn client_of(&self, meta: &RequestMetaObject, identity: Option<&Identity>) -> Client {
        let (session, own_name) = (self.session.get(), meta.client_info().map(|it| it.name));
        let client = match (session, own_name, identity) {
            (Some(session), None, None) => session.opener.clone(),
            (_, own_name, _) => {
                let name = own_name.or_else(|| Some(session?.opener.name.clone()));
                let name = name.unwrap_or_else(|| "unknown".to_owned());
                Client::new(name, self.number, identity)
            }
        };
        // A caller may go on with its session after the identity that opened it has been replaced.
        let outdated = self.notifier.lock().take_if(|(of, _)| of.is_cancelled());
        if let Some((_, session)) = outdated.zip(session) {
            self.announce_changes(client.context.clone(), session.peer.clone());
        }
        client
    }

    fn announce_changes(&self, caller: Context, client: Peer<RoleServer>) {
        let mut list_changes = self.gateway.list_changes(&caller);
        let notify = tokio::spawn(async move {
            loop {
                for notification in list_changes.next().await {
                    drop(client.send_notification(notification).await);
                }
            }
        });
        *self.notifier.lock() = Some((caller, AbortOnDropHandle::new(notify)));
    }

    /// The source as the sender of a request sees it, once it has had its time to load.
    async fn source(&self, request: &Request) -> Arc<dyn ToolSource> {
        self.gateway.loaded().await;
        let Some(own) = self
            .gateway
            .source
            .for_caller(&self.client(request).context)
        else {
            return Arc::clone(&self.gateway.source);
        };
        // A source knows its instructions and its library only once it has listed its tools.
        drop(own.tools().await);
        own
    }

    /// Returns the caller's library, and a guard to hold during the request. The request counts
    /// against the limit on calls.
    async fn library(&self, request: &Request) -> Reply<(Arc<dyn Library>, impl Send + use<>)> {
        let permit = self.gateway.admit().map_err(convert::error)?;
        let source = self.source(request).await;
        let library = source.library().unwrap_or(Arc::new(EmptyLibrary));
        // A source that was made for this caller may stop working when it is dropped.
        Ok((library, (permit, source)))
    }

    fn context(&self, request: &Request) -> Context {
        let context = self.client(request).context;
        context.with_cancellation(request.ct.clone())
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
        let mut offers = offers.enable_completions().build();
        let pages = Map::from_iter([("mimeTypes".to_owned(), json!([crate::APP_MEDIA_TYPE]))]);
        offers.extensions = Some([(crate::APPS.to_owned(), pages)].into());
        ServerConfig::new(offers).with_server_info(us)
    }

    async fn initialize(
        &self,
        params: InitializeRequestParams,
        request: Request,
    ) -> Reply<InitializeResult> {
        let identity = attached(&request);
        let name = params.client_info.name.clone();
        drop(self.session.set(Session {
            _permit: self.take_session()?,
            peer: request.peer.clone(),
            opener: Client::new(name, self.number, identity),
        }));
        if let Some(opened) = attached::<Opened>(&request) {
            opened.set(&self.this);
        }
        request.peer.set_peer_info(params.clone());
        let mut info = self.negotiate_initialize(&params)?;
        info.instructions = self.source(&request).await.instructions();
        if self.gateway.settings.is_stateless {
            // Without a session, there is no way to announce a change.
            let offers = &mut info.capabilities;
            (offers.tools, offers.prompts, offers.resources) = (
                Some(Default::default()),
                Some(Default::default()),
                Some(Default::default()),
            );
        }
        Ok(info)
    }

    async fn discover(&self, request: Request) -> Reply<DiscoverResult> {
        let mut info = self.get_info();
        info.instructions = self.source(&request).await.instructions();
        let versions = self.supported_protocol_versions().into_owned();
        Ok(DiscoverResult::from_server_info(versions, info))
    }

    async fn list_tools(&self, page: Page, request: Request) -> Reply<ListToolsResult> {
        self.gateway.loaded().await;
        let source = self.gateway.source_for(&self.client(&request).context);
        let tools = span::record("tools/list", &request, source.tools()).await;
        let tools = tools.map_err(convert::error)?;
        let exposed = |name: &str| self.gateway.exposed(name);
        let specs = tools
            .iter()
            .map(|tool| tool.spec())
            .filter(|spec| spec.is_for_models());
        let mut list = ToolList::new(request.protocol_version().as_ref());
        let start = ToolList::start(page.and_then(|page| page.cursor), specs.clone())?;
        for (index, spec) in specs.clone().enumerate().skip(start) {
            if !list.has_room_for(spec) {
                break;
            }
            list.add(spec, exposed(spec.name()));
            if index % TOOLS_PER_TURN == TOOLS_PER_TURN - 1 {
                tokio::task::yield_now().await;
            }
        }
        list.move_repairs_to(&mut self.gateway.repairs.lock(), start == 0);
        if list.is_last_page() && apps::are_shown_by(request.client_capabilities().as_ref()) {
            let listed = HashSet::from_iter(specs.map(|spec| exposed(spec.name())));
            let pages = PageTools::of(source).await.map_err(convert::error)?;
            pages.add_to(&mut list, &listed, exposed);
        }
        Ok(list.wrap())
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: Request,
    ) -> Reply<CallToolResponse> {
        let hand_over = request.extensions.get().or(attached(&request));
        if let Some((call, _direct)) = hand_over.and_then(HandOver::take) {
            return Ok(call.drive(&self.gateway, &request).await);
        }
        let client = self.client(&request);
        let call = match &params.request_state {
            Some(state) => self.gateway.suspended.resume(state, &client, &params),
            None => {
                let call = (params.name.into(), params.arguments.unwrap_or_default());
                Ok(ClientCall::new(
                    &self.gateway,
                    client,
                    call,
                    &Envelope::of(&request),
                ))
            }
        };
        Ok(match call {
            Ok(call) => call.drive(&self.gateway, &request).await,
            Err(error) => convert::result(error.into(), None).into(),
        })
    }

    async fn list_prompts(&self, _: Page, request: Request) -> Reply<ListPromptsResult> {
        let (library, _held) = self.library(&request).await?;
        convert::items(library.prompts().await).map(ListPromptsResult::with_all_items)
    }

    async fn get_prompt(
        &self,
        params: GetPromptRequestParams,
        request: Request,
    ) -> Reply<GetPromptResponse> {
        let ((library, _held), cx) = (self.library(&request).await?, self.context(&request));
        let prompt = library.get_prompt(&params.name, params.arguments.unwrap_or_default(), &cx);
        let prompt = span::record("prompts/get", &request, prompt).await;
        let (mut prompt, version) = (prompt.map_err(convert::error)?, request.protocol_version());
        prompt
            .contents_mut()
            .for_each(|part| convert::fit_content(part, version.as_ref()));
        convert::via_json::<GetPromptResult>(prompt).map(Into::into)
    }

    async fn complete(
        &self,
        params: CompleteRequestParams,
        request: Request,
    ) -> Reply<CompleteResult> {
        let ((library, _held), cx) = (self.library(&request).await?, self.context(&request));
        let completion = library
            .complete_argument(convert::via_json(params)?, &cx)
            .await;
        let mut completion = json!(completion.map_err(convert::error)?);
        if let Some(values) = completion["values"]
            .as_array_mut()
            .filter(|it| it.len() > MAX_COMPLETIONS)
        {
            values.truncate(MAX_COMPLETIONS);
            completion["hasMore"] = true.into();
        }
        convert::via_json(json!({"completion": completion}))
    }

    async fn list_resources(&self, _: Page, request: Request) -> Reply<ListResourcesResult> {
        let (library, _held) = self.library(&request).await?;
        convert::items(library.resources().await).map(ListResourcesResult::with_all_items)
    }

    async fn list_resource_templates(
        &self,
        _: Page,
        request: Request,
    ) -> Reply<ListResourceTemplatesResult> {
        let (library, _held) = self.library(&request).await?;
        convert::items(library.resource_templates().await)
            .map(ListResourceTemplatesResult::with_all_items)
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        request: Request,
    ) -> Reply<ReadResourceResponse> {
        let (library, _held) = self.library(&request).await?;
        let cx = self.context(&request);
        let read = library.read_resource(&params.uri, &cx);
        match span::record("resources/read", &request, read).await {
            Ok(contents) => {
                let read: ReadResourceResult = convert::via_json(json!({"contents": contents}))?;
                let http = attached::<LargeReply>(&request);
                http.inspect(|reply| reply.check_resource(&read.contents));
                Ok(read.into())
            }
            Err(error) if error.kind() == ErrorKind::InvalidArguments => {
                Err(ErrorData::resource_not_found(error.to_string(), None))
            }
            Err(error) => Err(convert::error(error)),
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

    async fn on_cancelled(
        &self,
        cancelled: CancelledNotificationParam,
        _: NotificationContext<RoleServer>,
    ) {
        (cancelled.request_id).inspect(|id| self.direct_calls.cancel(id));
    }

    async fn on_initialized(&self, session: NotificationContext<RoleServer>) {
        if let Some(Session { opener, .. }) = self.session.get() {
            self.announce_changes(opener.context.clone(), session.peer);
        }
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, subscription: SubscriptionContext) -> Reply<()> {
        let _session = self.take_session()?;
        let caller = self.client(subscription.request_context()).context;
        let mut list_changes = self.gateway.list_changes(&caller);
        loop {
            let notifications = tokio::select! {
                notifications = list_changes.next() => notifications,
                () = subscription.cancelled() => return Ok(()),
                () = caller.cancelled() => return Ok(()),
                () = self.gateway.draining.cancelled() => return Ok(()),
            };
            for notification in notifications {
                // The sink refuses a notification that the client did not subscribe to, so errors
                // are ignored.
                drop(subscription.sink().send(notification).await);
            }
        }
    }
}
