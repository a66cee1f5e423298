//! An HTTP client that can misbehave.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::Value;

pub(super) struct Client(BufReader<TcpStream>);

#[derive(Debug)]
pub(super) struct Reply {
    pub status: u16,
    head: String,
    pub body: Vec<u8>,
}

/// `line` is as `POST /predict`, and further headers may follow it, each after a line break.
pub(super) fn head(line: &str, len: usize) -> String {
    let (line, headers) = line.split_once('\n').unwrap_or((line, "accept: */*"));
    format!(
        "{line} HTTP/1.1\r\nhost: test\r\n{}\r\ncontent-length: {len}\r\n\r\n",
        headers.replace('\n', "\r\n")
    )
}

/// One request on a connection of its own.
pub(super) fn ask(address: SocketAddr, line: &str, body: &[u8]) -> Reply {
    Client::new(address).request(line, body).reply().unwrap()
}

impl Client {
    pub(super) fn new(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(300))).unwrap();
        Self(BufReader::new(stream))
    }

    pub(super) fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    pub(super) fn request(&mut self, line: &str, body: &[u8]) -> &mut Self {
        self.send([head(line, body.len()).as_bytes(), body].concat())
    }

    /// An error if the server closes the connection first.
    pub(super) fn reply(&mut self) -> io::Result<Reply> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if self.0.read_line(&mut head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut reply = Reply { status: head[9..12].parse().unwrap(), head, body: Vec::new() };
        reply.body.resize(reply.header("content-length").map_or(0, |len| len.parse().unwrap()), 0);
        self.0.read_exact(&mut reply.body)?;
        Ok(reply)
    }
}

impl Reply {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub(super) fn json(&self) -> Value {
        assert_eq!(
            (self.status, self.header("content-type")),
            (200, Some("application/json")),
            "{}",
            self.text()
        );
        serde_json::from_slice(&self.body).unwrap()
    }

    #[track_caller]
    pub(super) fn assert_refused(&self, status: u16, says: &str) {
        let body: Value = serde_json::from_slice(&self.body).unwrap();
        let is_said = body["error"].as_str().is_some_and(|error| error.contains(says));
        assert!(self.status == status && is_said, "{}: {body}", self.status);
    }
}
