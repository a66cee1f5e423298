//! An HTTP server that misbehaves to order.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;

use fatwood_fetch::Source;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::{DATA, NAME};

/// A request as the server saw it.
#[derive(Clone, Debug)]
pub(crate) struct Asked {
    /// How many requests came before.
    pub(crate) number: usize,
    pub(crate) target: String,
    headers: Vec<(String, String)>,
}

impl Asked {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// The first byte wanted.
    pub(crate) fn offset(&self) -> usize {
        self.header("range").map_or(0, |range| range["bytes=".len()..range.len() - 1].parse().unwrap())
    }
}

pub(crate) struct Answer {
    head: String,
    body: Vec<u8>,
    stalls: bool,
}

impl Answer {
    /// With no `Content-Length`: the body ends with the connection.
    pub(crate) fn bare(status: u16, body: &[u8]) -> Self {
        Self {
            head: format!("HTTP/1.1 {status} Test\r\nConnection: close\r\n"),
            body: body.into(),
            stalls: false,
        }
    }

    pub(crate) fn new(status: u16, body: &[u8]) -> Self {
        Self::bare(status, body).header("Content-Length", &body.len().to_string())
    }

    /// `content`, or the range of it that was asked for.
    pub(crate) fn file(asked: &Asked, content: &[u8]) -> Self {
        match asked.offset() {
            0 => Self::new(200, content),
            start if start >= content.len() => Self::new(416, b""),
            start => Self::range(content, start, content.len()),
        }
    }

    pub(crate) fn range(content: &[u8], start: usize, end: usize) -> Self {
        let range = format!("bytes {start}-{}/{}", end - 1, content.len());
        Self::new(206, &content[start..end]).header("Content-Range", &range)
    }

    /// Says nothing at all, and keeps the connection open.
    pub(crate) fn silence() -> Self {
        Self { head: String::new(), body: Vec::new(), stalls: true }
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.head += &format!("{name}: {value}\r\n");
        self
    }

    /// Hangs up after half of the body.
    pub(crate) fn halved(mut self) -> Self {
        self.body.truncate(self.body.len() / 2);
        self
    }

    /// Falls silent after half of the body.
    pub(crate) fn stalled(self) -> Self {
        Self { stalls: true, ..self.halved() }
    }
}

type Script = dyn Fn(&Asked) -> Answer + Send + Sync;

/// Serves until the test process ends.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    log: Arc<Mutex<Vec<Asked>>>,
}

impl Server {
    pub(crate) fn new(script: impl Fn(&Asked) -> Answer + Send + Sync + 'static) -> Self {
        Self::start(None, Arc::new(script))
    }

    /// Serves [`DATA`] faultlessly.
    pub(crate) fn good() -> Self {
        Self::new(|asked| Answer::file(asked, &DATA))
    }

    pub(crate) fn good_with_tls(config: ServerConfig) -> Self {
        Self::start(Some(Arc::new(config)), Arc::new(|asked| Answer::file(asked, &DATA)))
    }

    fn start(tls: Option<Arc<ServerConfig>>, script: Arc<Script>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), log: Arc::default() };
        let log = server.log.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let tls = tls.clone();
                let script = script.clone();
                let log = log.clone();
                // An error here is a client that hung up, which it may.
                thread::spawn(move || match tls {
                    Some(tls) => {
                        serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), socket), &*script, &log)
                    }
                    None => serve(socket, &*script, &log),
                });
            }
        });
        server
    }

    pub(crate) fn origin(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/{NAME}", self.origin())
    }

    pub(crate) fn source(&self) -> Source {
        self.url().parse().unwrap()
    }

    pub(crate) fn asked(&self) -> Vec<Asked> {
        self.log.lock().unwrap().clone()
    }

    /// Where each request wanted to start.
    pub(crate) fn offsets(&self) -> Vec<usize> {
        self.asked().iter().map(Asked::offset).collect()
    }
}

fn serve(mut stream: impl Read + Write, script: &Script, log: &Mutex<Vec<Asked>>) -> io::Result<()> {
    let mut lines =
        BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let Some(first) = lines.next() else { return Ok(()) };
    let target = first.split(' ').nth(1).unwrap().into();
    let headers =
        lines.filter_map(|line| line.split_once(": ").map(|(key, value)| (key.into(), value.into())));
    let mut asked = Asked { number: 0, target, headers: headers.collect() };
    {
        let mut log = log.lock().unwrap();
        asked.number = log.len();
        log.push(asked.clone());
    }
    let answer = script(&asked);
    if !answer.head.is_empty() {
        stream.write_all(&[answer.head.as_bytes(), b"\r\n", &answer.body].concat())?;
        stream.flush()?;
    }
    if answer.stalls {
        io::copy(&mut stream, &mut io::sink())?;
    }
    Ok(())
}
