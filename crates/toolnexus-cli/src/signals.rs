//! Listens for the signals that ask the command to stop. Child processes run in their own process
//! groups and do not receive these signals, so we have to catch them and shut the children down.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};

/// Installs the signal handlers now, and returns a future that completes on any signal to stop.
pub(crate) fn listen() -> io::Result<impl Future<Output = ()>> {
    let (interrupt, termination) = (interrupt()?, termination()?);
    Ok(async {
        tokio::select! {
            () = interrupt => {}
            () = termination => {}
        }
    })
}

/// Like [`listen`], but only for Ctrl-C.
pub(crate) fn interrupt() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let mut interrupt = signal(SignalKind::interrupt())?;
    #[cfg(windows)]
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

/// Like [`listen`], but only for SIGTERM and SIGHUP.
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
