//! The three wires, and the tap that sits on each.

mod child;
mod fault;
mod http;
mod lines;
mod sse;
mod tap;

pub(super) use self::child::Child;
pub(super) use self::fault::{Fault, FaultKind};
pub(super) use self::http::{HttpClient, streamable};
pub(super) use self::sse::SseTransport;
pub(super) use self::tap::Tap;
