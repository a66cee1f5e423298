//! A caller's view of a long job.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

type Callback = Box<dyn Fn(usize, usize) + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Progress(Option<Arc<AssertUnwindSafe<Callback>>>);

impl Progress {
    pub(crate) fn new(callback: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(AssertUnwindSafe(Box::new(callback)))))
    }

    /// Gives what to call after each of `total` frames.
    pub(crate) fn counter(&self, total: usize) -> impl FnMut() {
        let mut done = 0;
        move || {
            done += 1;
            if let Some(callback) = &self.0 {
                (callback.0)(done, total);
            }
        }
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Some(..)" } else { "None" })
    }
}
