//! What to fetch.

use std::path::PathBuf;

use crate::{Check, Source};

/// One file: where it belongs, where it can be had, and how to recognise it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request {
    pub(crate) destination: PathBuf,
    pub(crate) sources: Vec<Source>,
    pub(crate) check: Check,
    pub(crate) max_bytes: u64,
    pub(crate) refresh: bool,
    label: Option<String>,
}

impl Request {
    /// Asks for a file at `destination`, so far with no source, check or size limit.
    pub fn new(destination: impl Into<PathBuf>) -> Self {
        Self {
            destination: destination.into(),
            sources: Vec::new(),
            check: Check::none(),
            max_bytes: u64::MAX,
            refresh: false,
            label: None,
        }
    }

    /// Adds the full address of the file. Sources are tried in the order they were added.
    pub fn source(mut self, source: Source) -> Self {
        self.sources.push(source);
        self
    }

    /// Sets the test that the file must pass, in place of any earlier one.
    pub fn check(mut self, check: Check) -> Self {
        self.check = check;
        self
    }

    /// Gives up on a source that announces or sends more than `limit` bytes.
    pub fn max_bytes(mut self, limit: u64) -> Self {
        self.max_bytes = limit;
        self
    }

    /// Downloads the file even if the cache has a good one, which stays until the new one has passed.
    pub fn refresh(mut self, refresh: bool) -> Self {
        self.refresh = refresh;
        self
    }

    /// Names the file in progress reports. The default is the destination's file name.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = Some(label.into());
        self
    }

    pub(crate) fn name(&self) -> String {
        let file_name = || self.destination.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.label.clone().unwrap_or_else(file_name)
    }

    /// The hidden file `.NAME.extension` beside the destination.
    pub(crate) fn companion(&self, extension: &str) -> PathBuf {
        let mut name = std::ffi::OsString::from(".");
        name.extend([self.destination.file_name().unwrap_or_default(), ".".as_ref(), extension.as_ref()]);
        self.destination.with_file_name(name)
    }
}
