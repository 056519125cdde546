//! The three transports, which are stdio, streamable HTTP and HTTP+SSE, and the interceptor on each.

mod child;
mod cookies;
mod events;
mod fault;
mod http;
mod interceptor;
mod lines;
mod message;
mod response;
mod sse;
mod stdin;
mod stdio;
pub(super) mod unparsed;
mod unreadable;

pub(super) use self::child::Child;
pub(super) use self::fault::{Fault, FaultKind};
pub(super) use self::http::{HttpClient, streamable};
pub(super) use self::interceptor::Interceptor;
pub(super) use self::message::{TOO_LARGE, unwrap_tool};
pub(super) use self::response::no_token;
pub(super) use self::sse::SseTransport;
pub(super) use self::stdio::StdioTransport;
pub(super) use self::unreadable::why_unreadable;
