//! Receiving a request's body, in bounded time and memory.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, StatusCode};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::refusal::Refusal;

/// What the bodies of all requests may take together, unless two of the largest need more.
const ALL_BYTES: usize = 512 << 20;
/// The most that is reserved on a header's word.
const FIRST_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(crate) struct Intake {
    max_bytes: usize,
    pub timeout: Duration,
    /// A permit for each byte. They are taken as bytes arrive, so a client that stalls holds only what it has sent.
    room: Arc<Semaphore>,
}

/// A whole request.
pub(crate) struct Received {
    pub headers: HeaderMap,
    pub bytes: Bytes,
    pub room: Room,
}

/// The memory that one request's body counts for, until this is dropped.
pub(crate) struct Room {
    held: OwnedSemaphorePermit,
    max_bytes: usize,
}

impl Intake {
    pub(crate) fn new(max_bytes: usize, timeout: Duration) -> Self {
        let all = ALL_BYTES.max(2 * max_bytes).min(Semaphore::MAX_PERMITS);
        Self { max_bytes, timeout, room: Semaphore::new(all).into() }
    }

    pub(crate) async fn receive(&self, request: Request) -> Result<Received, Refusal> {
        let (parts, body) = request.into_parts();
        let mut room = Room { held: take(&self.room, 0)?, max_bytes: self.max_bytes };
        let late = |_| {
            let fault = format!("the request's body did not arrive within {:?}", self.timeout);
            Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, fault))
        };
        let bytes = tokio::time::timeout(self.timeout, room.collect(body)).await.unwrap_or_else(late);
        Ok(Received { headers: parts.headers, bytes: bytes.map_err(Refusal::closing)?, room })
    }
}

fn take(room: &Arc<Semaphore>, bytes: usize) -> Result<OwnedSemaphorePermit, Refusal> {
    let held =
        u32::try_from(bytes).ok().and_then(|bytes| Arc::clone(room).try_acquire_many_owned(bytes).ok());
    held.ok_or_else(|| Refusal::busy("the requests that it holds fill their memory"))
}

impl Room {
    async fn collect(&mut self, mut body: Body) -> Result<Bytes, Refusal> {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        self.check(declared)?;
        let mut bytes = Vec::with_capacity(declared.min(FIRST_BYTES));
        while let Some(frame) = body.frame().await {
            let frame =
                frame.map_err(|error| Refusal::bad(format_args!("the request is cut off: {error}")))?;
            self.append(&mut bytes, &frame.into_data().unwrap_or_default())?;
        }
        Ok(bytes.into())
    }

    fn check(&self, len: usize) -> Result<(), Refusal> {
        if len > self.max_bytes {
            return Err(Refusal::too_large(format_args!(
                "the body is over the limit of {} bytes",
                self.max_bytes
            )));
        }
        Ok(())
    }

    fn append(&mut self, bytes: &mut Vec<u8>, more: &[u8]) -> Result<(), Refusal> {
        self.check(bytes.len() + more.len())?;
        self.held.merge(take(self.held.semaphore(), more.len())?);
        bytes.try_reserve(more.len()).map_err(|_| Refusal::busy("it is out of memory"))?;
        bytes.extend_from_slice(more);
        Ok(())
    }

    /// The body without its `Content-Encoding`. The limits hold for the result too.
    pub(crate) fn inflate(&mut self, headers: &HeaderMap, body: Bytes) -> Result<Bytes, Refusal> {
        let coding = headers.get(CONTENT_ENCODING).map(|coding| coding.as_bytes().to_ascii_lowercase());
        let mut reader: Box<dyn Read> = match coding.as_deref() {
            None | Some(b"identity") => return Ok(body),
            Some(b"gzip") => Box::new(MultiGzDecoder::new(&body[..])),
            Some(b"deflate") => Box::new(ZlibDecoder::new(&body[..])),
            Some(_) => {
                let fault = "the Content-Encoding is neither gzip nor deflate";
                return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, fault));
            }
        };
        let mut bytes = Vec::new();
        let mut chunk = [0; 1 << 16];
        loop {
            match reader.read(&mut chunk) {
                Ok(0) => return Ok(bytes.into()),
                Ok(len) => self.append(&mut bytes, &chunk[..len])?,
                Err(error) => return Err(Refusal::bad(format_args!("the body cannot be inflated: {error}"))),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn bodies_share_their_memory_and_give_it_back() {
        let intake = Intake { room: Semaphore::new(10).into(), ..Intake::new(8, Duration::from_secs(60)) };
        let receive = async |len| intake.receive(Request::new(vec![0; len].into())).await;
        let first = receive(8).await.unwrap();
        assert!(receive(3).await.is_err_and(|refusal| refusal.message.contains("busy")));
        assert!(receive(2).await.is_ok());
        drop(first);
        assert!(receive(8).await.is_ok());
    }
}
