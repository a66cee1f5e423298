//! Listening, on a runtime of the server's own.

use std::fmt::Display;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use axum::Router;
use tokio::net::{TcpListener, TcpSocket};
use tokio::runtime::Runtime;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::sleep;

use crate::refusal::Refusal;
use crate::{Error, ErrorKind, Service, connection};

/// Further connections wait in the system's backlog, which holds as many.
const MAX_CONNECTIONS: u32 = 4096;
/// How long after a stop requests are still taken: those that were sent before it may be on their way.
const GRACE: Duration = Duration::from_millis(200);
/// The wait after a failure to accept, as for lack of file descriptors.
const PAUSE: Duration = Duration::from_millis(50);
/// One thread moves the bytes for so many that compute.
const CORES_PER_THREAD: usize = 16;

/// A [`Service`] that listens. Dropping it [stops](Server::stop) it.
#[derive(Debug)]
#[must_use = "a server stops when it is dropped"]
pub struct Server {
    address: SocketAddr,
    stop: Option<oneshot::Sender<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Service {
    /// Answers HTTP/1.1 at `address`, in the background. With port 0 the system picks a free one.
    pub fn listen(&self, address: impl ToSocketAddrs) -> Result<Server, Error> {
        let failed = |place: &dyn Display, error: io::Error| {
            Error::new(ErrorKind::Io, format_args!("cannot listen on {place}: {error}"))
        };
        let first =
            address.to_socket_addrs().and_then(|mut all| all.next().ok_or(io::ErrorKind::NotFound.into()));
        let address = first.map_err(|error| failed(&"that host", error))?;
        let unknown = async || {
            Refusal::missing("there is no such route; see /predict, /embed, /v2 and /metrics").closing()
        };
        let server = Server::start(address, self.router().fallback(unknown), self.timeout());
        let server = server.map_err(|error| failed(&address, error))?;
        if !address.ip().is_loopback() && !self.has_token() {
            log::warn!("no token is set, so anyone who can reach {} can use the model", server.address);
        }
        Ok(server)
    }
}

impl Server {
    /// The runtime lives and dies on a thread of its own, so the caller may be inside another.
    fn start(address: SocketAddr, router: Router, timeout: Duration) -> io::Result<Self> {
        let (stop, stopped) = oneshot::channel();
        let (tell, told) = mpsc::channel();
        let run = move || match bind(address) {
            Ok((runtime, listener)) => {
                _ = tell.send(listener.local_addr());
                runtime.block_on(accept_all(listener, router, timeout, stopped));
            }
            Err(error) => _ = tell.send(Err(error)),
        };
        let thread = thread::Builder::new().name("fatwood-listener".into()).spawn(run)?;
        let address = told.recv().map_err(io::Error::other)??;
        Ok(Self { address, stop: Some(stop), thread: Some(thread) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Takes no more connections, and returns once the requests that it has accepted are answered.
    pub fn stop(self) {}

    /// Serves for as long as the process lives.
    pub fn wait(mut self) {
        self.join();
    }

    fn join(&mut self) {
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            log::warn!("the server's listener panicked");
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop = None;
        self.join();
    }
}

fn bind(address: SocketAddr) -> io::Result<(Runtime, TcpListener)> {
    let threads = thread::available_parallelism()?.get().div_ceil(CORES_PER_THREAD);
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(threads).thread_name("fatwood-http").enable_all().build()?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // A restart need not wait for the old connections. On Windows the option would let another program take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let listener = runtime.block_on(async { socket.listen(MAX_CONNECTIONS) })?;
    Ok((runtime, listener))
}

async fn accept_all(
    listener: TcpListener,
    router: Router,
    timeout: Duration,
    stopped: oneshot::Receiver<()>,
) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    let (closing, _) = watch::channel(false);
    let accept = async {
        while let Ok(place) = Arc::clone(&places).acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let serve = connection::serve(stream, router.clone(), timeout, closing.subscribe());
                    tokio::spawn(async move { (serve.await, drop(place)) });
                }
                Err(error) => {
                    log::debug!("cannot accept a connection: {error}");
                    sleep(PAUSE).await;
                }
            }
        }
    };
    tokio::select! {
        () = accept => {}
        () = async { _ = stopped.await; sleep(GRACE).await } => {}
    }
    drop(listener);
    closing.send_replace(true);
    closing.closed().await;
}
