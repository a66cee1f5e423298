//! A server with scripted answers, and hubs that know nothing of the developer's set-up.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Debug;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use fatwood_hub::{Error, ErrorKind, Fetcher, Hub, Weights};
use fatwood_weights::Tensor;
use sha2::{Digest, Sha256};
use tiny_http::{Header, Response};

#[derive(Clone)]
pub(crate) struct Answer {
    status: u16,
    headers: Vec<Header>,
    body: Vec<u8>,
}

impl Answer {
    pub(crate) fn ok(body: impl AsRef<[u8]>) -> Self {
        Self { status: 200, headers: Vec::new(), body: body.as_ref().into() }
    }

    pub(crate) fn status(status: u16) -> Self {
        Self { status, ..Self::ok("") }
    }

    pub(crate) fn redirect(to: &str) -> Self {
        Self::status(302).header("Location", to)
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push(Header::from_bytes(name, value).unwrap());
        self
    }
}

#[derive(Debug)]
pub(crate) struct Asked {
    /// Method and path.
    pub(crate) line: String,
    pub(crate) authorization: Option<String>,
}

/// The route of every request that has a token.
const WITH_TOKEN: &str = "with token";

/// Answers 404 for a path that was not [`set`](Self::set). Serves until the test process ends.
pub(crate) struct Server {
    pub(crate) url: String,
    routes: Arc<Mutex<HashMap<String, Answer>>>,
    log: Arc<Mutex<Vec<Asked>>>,
}

impl Server {
    pub(crate) fn new() -> Self {
        let listener = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.server_addr());
        let server = Self { url, routes: Arc::default(), log: Arc::default() };
        let routes = server.routes.clone();
        let log = server.log.clone();
        thread::spawn(move || {
            for request in listener.incoming_requests() {
                let token = request.headers().iter().find(|header| header.field.equiv("authorization"));
                log.lock().unwrap().push(Asked {
                    line: format!("{} {}", request.method(), request.url()),
                    authorization: token.map(|header| header.value.to_string()),
                });
                let routes = routes.lock().unwrap().clone();
                let answer = token.and(routes.get(WITH_TOKEN)).or(routes.get(request.url()));
                let answer = answer.cloned().unwrap_or(Answer::status(404));
                let status = answer.status.into();
                let size = Some(answer.body.len());
                // An error here is a client that hung up, which it may.
                let _ = request.respond(Response::new(status, answer.headers, &*answer.body, size, None));
            }
        });
        server
    }

    /// Returns the path's URL.
    pub(crate) fn set(&self, path: &str, answer: Answer) -> String {
        self.routes.lock().unwrap().insert(path.into(), answer);
        format!("{}{path}", self.url)
    }

    pub(crate) fn refuse_tokens(&self, answer: Answer) {
        self.set(WITH_TOKEN, answer);
    }

    /// The requests since the last look.
    pub(crate) fn asked(&self) -> Vec<Asked> {
        std::mem::take(&mut self.log.lock().unwrap())
    }

    pub(crate) fn lines(&self) -> Vec<String> {
        self.asked().into_iter().map(|asked| asked.line).collect()
    }

    pub(crate) fn tokens(&self) -> Vec<Option<String>> {
        self.asked().into_iter().map(|asked| asked.authorization).collect()
    }
}

/// An empty home folder, and a server that stands in for GitHub, Hugging Face and any download host.
pub(crate) struct World {
    pub(crate) home: tempfile::TempDir,
    pub(crate) server: Server,
}

impl World {
    pub(crate) fn new() -> Self {
        Self { home: tempfile::tempdir().unwrap(), server: Server::new() }
    }

    pub(crate) fn hub(&self) -> Hub {
        self.hub_with(&[])
    }

    pub(crate) fn hub_with(&self, variables: &[(&str, &str)]) -> Hub {
        let home = self.home.path().to_str().unwrap();
        let url = &*self.server.url;
        let usual = [("HOME", home), ("FATWOOD_GITHUB_URL", url), ("HF_ENDPOINT", url)];
        Hub::from_variables(usual.iter().chain(variables).copied())
            .fetcher(Fetcher::new().ignore_proxies().retries(1).backoff(Duration::ZERO))
    }

    /// A path under `~/.cache`.
    pub(crate) fn cache(&self, path: &str) -> std::path::PathBuf {
        self.home.path().join(".cache").join(path)
    }
}

pub(crate) fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub(crate) fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

/// Sorted, without the lock files on systems where they stay.
pub(crate) fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| cfg!(unix) || !name.ends_with("lock")).collect();
    names.sort();
    names
}

pub(crate) fn sha256(content: impl AsRef<[u8]>) -> String {
    Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A safetensors file with one tensor.
pub(crate) fn safetensors(name: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    fatwood_weights::save(&path, [(name, Tensor::from_slice(&[2], &[1f32, 2.]).unwrap())]).unwrap();
    fs::read(path).unwrap()
}

pub(crate) fn tensor_names(weights: Result<Weights, Error>) -> Vec<String> {
    let mut names: Vec<_> = weights.unwrap().iter().map(|(name, _)| name.to_owned()).collect();
    names.sort();
    names
}

#[track_caller]
pub(crate) fn assert_fails<T: Debug>(outcome: Result<T, Error>, kind: ErrorKind, says: &str) {
    let error = outcome.unwrap_err();
    let message = error.to_string();
    assert!(message.contains(says) && !message.contains('\n'), "no {says:?} in one line: {message}");
    assert_eq!(error.kind(), kind, "{message}");
}

/// What `work` logs on this thread, as `LEVEL: message` lines.
pub(crate) fn logged<T>(work: impl FnOnce() -> T) -> String {
    thread_local!(static LINES: RefCell<String> = RefCell::default());
    struct Recorder;
    impl log::Log for Recorder {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            LINES.with_borrow_mut(|lines| *lines += &format!("{}: {}\n", record.level(), record.args()));
        }
        fn flush(&self) {}
    }
    // Only the first call can set it.
    let _ = log::set_logger(&Recorder);
    log::set_max_level(log::LevelFilter::Info);
    LINES.take();
    work();
    LINES.take()
}
