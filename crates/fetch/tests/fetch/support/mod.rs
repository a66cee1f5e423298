//! The file under test, and a cache to fetch it into.

pub(crate) mod child;
pub(crate) mod server;

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use fatwood_fetch::{Check, Error, ErrorKind, Fetcher, Request, Source};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

pub(crate) const NAME: &str = "data.bin";
pub(crate) const SIZE: usize = 300_000;
pub(crate) const HALF: usize = SIZE / 2;

/// No stretch of it repeats, so a piece in the wrong place shows.
pub(crate) static DATA: LazyLock<Vec<u8>> =
    LazyLock::new(|| (0..SIZE as u32 / 4).flat_map(u32::to_le_bytes).collect());
/// Another version of the same size.
pub(crate) static OTHER: LazyLock<Vec<u8>> = LazyLock::new(|| DATA.iter().map(|byte| !byte).collect());

pub(crate) fn sha256(content: impl AsRef<[u8]>) -> String {
    Sha256::digest(content).iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn data_check() -> Check {
    Check::sha256(sha256(&*DATA)).unwrap()
}

/// Makes three attempts without pausing, whatever the developer's proxy settings.
pub(crate) fn fetcher() -> Fetcher {
    Fetcher::new().ignore_proxies().retries(2).backoff(Duration::ZERO)
}

pub(crate) struct Cache(TempDir);

impl Cache {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn holding(content: &[u8]) -> Self {
        let cache = Self::new();
        fs::create_dir(cache.folder()).unwrap();
        fs::write(cache.file(), content).unwrap();
        cache
    }

    /// It does not exist until something is fetched.
    pub(crate) fn folder(&self) -> PathBuf {
        self.0.path().join("cache")
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.folder().join(NAME)
    }

    /// A request that only [`DATA`] satisfies.
    pub(crate) fn request(&self, source: Source) -> Request {
        Request::new(self.file()).source(source).check(data_check())
    }

    /// Sorted, without the lock file on systems where it stays.
    pub(crate) fn names(&self) -> Vec<String> {
        let names = fs::read_dir(self.folder())
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| cfg!(unix) || !name.ends_with(".lock")).collect();
        names.sort();
        names
    }

    #[track_caller]
    pub(crate) fn assert_holds_only(&self, content: &[u8]) {
        assert_eq!(self.names(), [NAME]);
        assert!(fs::read(self.file()).unwrap() == content, "the cached file has other content");
    }
}

#[track_caller]
pub(crate) fn assert_fails(outcome: Result<PathBuf, Error>, kind: ErrorKind, says: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for part in says.iter().chain(&[NAME]) {
        assert!(error.to_string().contains(part), "no {part:?} in: {error}");
    }
}
