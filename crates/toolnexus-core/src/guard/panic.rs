use std::panic::AssertUnwindSafe;
use std::pin::Pin;

use futures_util::FutureExt;

use crate::{Error, ToolResult, ToolSpec};

/// Turns a panic into a failed result. It is not an `Err`, because the tool has run and may have
/// had effects.
pub(crate) async fn catch(
    spec: &ToolSpec,
    call: Pin<&mut impl Future<Output = Result<ToolResult, Error>>>,
) -> Result<ToolResult, Error> {
    let outcome = AssertUnwindSafe(call).catch_unwind().await;
    outcome.unwrap_or_else(|panic| {
        let owned = panic.downcast_ref::<String>().map(String::as_str);
        let message = owned.or(panic.downcast_ref::<&str>().copied());
        let message = message.unwrap_or("no message");
        let text = format!("`{}` panicked: {message}", spec.name());
        Ok(ToolResult::error(text))
    })
}
