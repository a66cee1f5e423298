//! Fetching in another process, whose environment holds only what the test puts there.

use std::env;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fatwood_fetch::{Fetcher, Request};

use super::{Cache, data_check};

pub(crate) struct Process(Child);

impl Process {
    /// Starts fetching [`DATA`](super::DATA) from `source`, with no retries.
    pub(crate) fn start(cache: &Cache, source: &str, variables: &[(&str, &str)]) -> Self {
        let child = Command::new(env::current_exe().unwrap())
            .args(["--exact", "support::child::main", "--ignored", "--nocapture"])
            .env_clear()
            .envs(env::var_os("SYSTEMROOT").map(|root| ("SYSTEMROOT", root)))
            .env("HOME", cache.folder())
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("FETCH_FROM", source)
            .env("FETCH_TO", cache.file())
            .envs(variables.iter().copied())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn();
        Self(child.unwrap())
    }

    /// An error is its kind and message.
    pub(crate) fn finish(self) -> Result<(), String> {
        let output = self.0.wait_with_output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
    }

    pub(crate) fn kill(mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

pub(crate) fn fetch(cache: &Cache, source: &str, variables: &[(&str, &str)]) -> Result<(), String> {
    Process::start(cache, source, variables).finish()
}

#[track_caller]
pub(crate) fn assert_fails(outcome: Result<(), String>, says: &[&str]) {
    let message = outcome.unwrap_err();
    for part in says {
        assert!(message.contains(part), "no {part:?} in: {message}");
    }
}

#[test]
#[ignore = "the entry point of the processes that other tests start"]
fn main() {
    let (Ok(source), Some(destination)) = (env::var("FETCH_FROM"), env::var_os("FETCH_TO")) else { return };
    let request = Request::new(destination).source(source.parse().unwrap()).check(data_check());
    let mut fetcher = Fetcher::new().retries(0);
    if let Ok(milliseconds) = env::var("FETCH_STALL_MS") {
        fetcher = fetcher.stall_timeout(Duration::from_millis(milliseconds.parse().unwrap()));
    }
    if let Err(error) = fetcher.fetch(&request) {
        eprintln!("{:?}: {error}", error.kind());
        std::process::exit(1);
    }
}
