use std::time::Duration;

use crate::clock::Clock;
use crate::{Arguments, Context, Error, Tool, ToolResult};

/// How long a cancelled tool gets to return what it has, before it is dropped.
const CANCEL_GRACE: Duration = Duration::from_secs(1);

/// Runs a tool until it returns, its time is up, or the caller cancels it.
pub(super) async fn call(
    tool: &dyn Tool,
    args: Arguments,
    outer: &Context,
    timeout: Duration,
    ceiling: Duration,
) -> Result<ToolResult, Error> {
    if outer.is_cancelled() {
        return Err(Error::cancelled());
    }
    let clock = Clock::start(outer.clock.clone());
    let (mut cx, token) = outer.child();
    cx.clock = Some(clock.clone());
    // A tool that has other guards has not begun its work until it has passed those too.
    cx.depth += usize::from(tool.guards().is_none());
    // Dropping this future does not stop work that the tool moved to a thread. Cancelling the token
    // on drop tells that work to stop.
    let cancel_if_dropped = token.drop_guard();

    let mut call = tool.call(args, &cx);
    let stopped = tokio::select! {
        biased;
        outcome = &mut call => {
            cancel_if_dropped.disarm();
            return outcome;
        }
        () = cx.cancelled() => Error::cancelled(),
        limit = clock.expired(timeout, ceiling.max(timeout)) => {
            Error::timed_out(tool.spec().name(), limit)
        }
    };
    drop(cancel_if_dropped);
    match tokio::time::timeout(CANCEL_GRACE, call).await {
        Ok(Ok(partial)) => Ok(partial),
        Ok(Err(_)) | Err(_) => Err(stopped),
    }
}
