//! One connection, with a deadline on each thing that its client does.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Sleep, sleep, timeout};

/// The most that a connection buffers, and so the most that a request's headers may have.
const BUFFER_BYTES: usize = 64 << 10;
/// How long a client that was refused may go on sending before it is cut off.
const LINGER: Duration = Duration::from_secs(5);
/// How soon it is cut off if it sends nothing.
const SILENCE: Duration = Duration::from_millis(500);

/// Answers requests until the client leaves, takes longer than `patience`, or is idle when the server is `closing`.
pub(crate) async fn serve(
    stream: TcpStream,
    router: Router,
    patience: Duration,
    mut closing: watch::Receiver<bool>,
) {
    // Without it, the end of an answer may wait for the client's delayed acknowledgement.
    _ = stream.set_nodelay(true);
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(BUFFER_BYTES);
    // The buffer may outgrow its size by one read, so it bounds the headers only roughly.
    builder.max_header_size(BUFFER_BYTES);
    let socket = TokioIo::new(Socket { stream, patience, deadline: None });
    let mut connection = builder.serve_connection(socket, TowerToHyperService::new(router));
    let ended = tokio::select! {
        biased;
        ended = &mut connection => Some(ended),
        _ = closing.wait_for(|&closing| closing) => None,
    };
    let ended = match ended {
        Some(ended) => ended,
        None => {
            Pin::new(&mut connection).graceful_shutdown();
            (&mut connection).await
        }
    };
    let parts = connection.into_parts();
    // A connection that was only idle has no request to answer.
    let has_late_headers = ended.is_err_and(|error| error.is_timeout()) && !parts.read_buf.is_empty();
    _ = timeout(LINGER, close(parts.io.into_inner().stream, has_late_headers.then_some(patience))).await;
}

/// Closing a socket with unread bytes resets it, and the client then loses the answer that says why. So this reads on.
async fn close(mut stream: TcpStream, missed: Option<Duration>) -> io::Result<()> {
    if let Some(patience) = missed {
        let body = format!(r#"{{"error":"the request's headers did not arrive within {patience:?}"}}"#);
        let head = "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json";
        stream
            .write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .await?;
    }
    stream.shutdown().await?;
    let mut unwanted = vec![0; BUFFER_BYTES];
    while timeout(SILENCE, stream.read(&mut unwanted)).await?? > 0 {}
    Ok(())
}

/// A stream whose writes fail if the client does not take a whole answer in time.
struct Socket {
    stream: TcpStream,
    patience: Duration,
    /// Runs from the first write that has to wait, to the flush at the answer's end.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, parts);
        if written.is_ready() {
            return written;
        }
        let patience = self.patience;
        ready!(self.deadline.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(cx));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.deadline = None;
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    /// [`close`] does it.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
