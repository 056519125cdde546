//! The three transports, which are stdio, streamable HTTP and HTTP+SSE, and the interceptor on each.

mod child;
mod fault;
mod http;
mod interceptor;
mod lines;
mod sse;

pub(super) use self::child::Child;
pub(super) use self::fault::{Fault, FaultKind};
pub(super) use self::http::{HttpClient, streamable};
pub(super) use self::interceptor::Interceptor;
pub(super) use self::sse::SseTransport;
