use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, stream};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use sse_stream::SseStream;

use super::failure;

/// How much of a reply to take, and how long to wait for it.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most bytes in total. A longer body fails with
    /// [`FileTooLarge`](io::ErrorKind::FileTooLarge).
    pub size: usize,
    /// The longest wait for the next chunk. A longer one fails with
    /// [`TimedOut`](io::ErrorKind::TimedOut).
    pub silence: Duration,
}

impl Limits {
    /// Limits only the size, for a caller that has a deadline of its own.
    pub const fn of_size(size: usize) -> Self {
        Self {
            size,
            silence: Duration::MAX,
        }
    }
}

/// Reads the whole body, within `limits`.
pub async fn read(response: Response, limits: Limits) -> io::Result<Vec<u8>> {
    let (mut chunks, mut body) = (pin!(chunks(response, limits)), Vec::new());
    while let Some(chunk) = chunks.try_next().await? {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Reads the first `size` bytes of the body, and returns them with whether more follow.
pub async fn head(mut response: Response, size: usize) -> io::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while body.len() <= size
        && let Some(chunk) = response.chunk().await.map_err(failure)?
    {
        body.extend_from_slice(&chunk);
    }
    let is_cut = body.len() > size;
    crate::secrets::truncate(&mut body, size);
    Ok((body, is_cut))
}

/// Whether the body is server-sent events.
pub fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE);
    kind.is_some_and(|kind| {
        kind.as_bytes()
            .to_ascii_lowercase()
            .starts_with(b"text/event-stream")
    })
}

/// Streams the data of each server-sent event. Events without data are skipped.
pub fn events(response: Response, limits: Limits) -> impl Stream<Item = io::Result<String>> + Send {
    let unwrap = |error| match error {
        sse_stream::Error::Body(cause) => {
            cause.downcast().map_or_else(io::Error::other, |ours| *ours)
        }
        other => io::Error::new(
            io::ErrorKind::InvalidData,
            format!("its event stream is malformed: {other}"),
        ),
    };
    // At a malformed line, the parser fails before it gives the earlier events of that chunk. Fed
    // line by line, it gives the same events wherever the network has cut the stream.
    let lines =
        chunks(response, limits).map_ok(|chunk| stream::iter(lines(chunk).map(io::Result::Ok)));
    SseStream::from_bytes_stream(lines.try_flatten())
        .map_err(unwrap)
        .try_filter_map(|event| async { Ok(event.data.filter(|data| !data.is_empty())) })
}

/// Cuts a chunk after each line break, without copying it.
fn lines(mut chunk: Bytes) -> impl Iterator<Item = Bytes> {
    std::iter::from_fn(move || {
        let mut lines = chunk.split_inclusive(|byte| matches!(byte, b'\n' | b'\r'));
        let length = lines.next()?.len();
        Some(chunk.split_to(length))
    })
}

fn chunks(response: Response, limits: Limits) -> impl Stream<Item = io::Result<Bytes>> + Send {
    let Limits { size, silence } = limits;
    stream::try_unfold((response, size), move |(mut response, left)| async move {
        let stalled = |_| {
            io::Error::new(
                io::ErrorKind::TimedOut,
                format!("it was silent for {silence:?}"),
            )
        };
        let chunk = tokio::time::timeout(silence, response.chunk())
            .await
            .map_err(stalled)?;
        let Some(chunk) = chunk.map_err(failure)? else {
            return Ok(None);
        };
        let left = left.checked_sub(chunk.len()).ok_or_else(|| {
            let message = format!("its reply is larger than the limit of {} MiB", size >> 20);
            io::Error::new(io::ErrorKind::FileTooLarge, message)
        })?;
        Ok(Some((chunk, (response, left))))
    })
}
