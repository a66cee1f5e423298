//! Telling the caller how far a download is.

/// The state of a download, as given to [`Fetcher::on_progress`](crate::Fetcher::on_progress).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The request's label, or else the destination's file name.
    pub name: String,
    /// Bytes held so far, resumed ones included. It falls when a download has to start over.
    pub done: u64,
    /// The file's size, if the source announced it.
    pub total: Option<u64>,
    /// Set on the last report for this file, whether the fetch succeeded or not.
    pub finished: bool,
}

pub(crate) type Callback = dyn Fn(&Progress) + Send + Sync;

/// Reports on one download.
pub(crate) struct Reporter<'a> {
    callback: Option<&'a Callback>,
    progress: Progress,
    started: bool,
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(name: String, callback: Option<&'a Callback>) -> Self {
        Self { callback, progress: Progress { name, done: 0, total: None, finished: false }, started: false }
    }

    pub(crate) fn report(&mut self, done: u64, total: Option<u64>) {
        (self.started, self.progress.done, self.progress.total) = (true, done, total);
        if let Some(callback) = self.callback {
            callback(&self.progress);
        }
    }

    /// Sends the last report, unless there was no first.
    pub(crate) fn finish(mut self) {
        if self.started {
            self.progress.finished = true;
            self.report(self.progress.done, self.progress.total);
        }
    }
}
