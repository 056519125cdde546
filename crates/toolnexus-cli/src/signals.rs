//! Children are in process groups of their own, so a signal to us does not reach them.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};

/// Starts to listen now, and gives what waits for any request to stop.
pub(crate) fn listen() -> io::Result<impl Future<Output = ()>> {
    let (interrupt, termination) = (interrupt()?, termination()?);
    Ok(async {
        tokio::select! {
            () = interrupt => {}
            () = termination => {}
        }
    })
}

/// The same, for Ctrl-C alone.
pub(crate) fn interrupt() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut interrupt = signal(SignalKind::interrupt())?;
    #[cfg(windows)]
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

/// The same, for all but Ctrl-C.
#[cfg(unix)]
pub(crate) fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

#[cfg(windows)]
pub(crate) fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut close = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        close.recv().await;
    })
}
