//! Floats that a device has a copy of, and that cross over only when the other side asks for them.

use std::error::Error;
use std::fmt;
use std::ops::{DerefMut, Range};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

type Fault = Box<dyn Error + Send + Sync>;

/// A row of floats in a device's memory.
pub trait Remote: Send + Sync {
    /// Fills `to` with the floats from `start` on.
    fn read(&self, start: usize, to: &mut [f32]) -> Result<(), Fault>;

    /// Overwrites the floats from `start` on.
    fn write(&self, start: usize, from: &[f32]) -> Result<(), Fault>;
}

/// Floats that may have a copy in a [`Remote`] row. Only back ends for devices need this.
///
/// Once the device has [changed](Mirror::outdate) its copy, the next look at the floats fetches it. If that fails they
/// are NaN, and [`Mirror::fetch`] says why.
pub struct Mirror<T> {
    /// Empty while the floats are out of date, and wait in the link.
    floats: OnceLock<T>,
    link: Mutex<Option<Link<T>>>,
}

struct Link<T> {
    remote: Arc<dyn Remote>,
    /// Where the first floats lie in the remote row.
    place: Range<usize>,
    /// Whether the remote row has all that was written here.
    is_sent: bool,
    outdated: Option<T>,
    failure: Option<String>,
}

impl<T: DerefMut<Target = [f32]>> Mirror<T> {
    /// Floats that have no copy yet.
    pub fn new(floats: T) -> Self {
        Self { floats: floats.into(), link: Mutex::default() }
    }

    /// The floats.
    #[inline]
    pub fn get(&self) -> &T {
        self.floats.get_or_init(|| {
            let mut link = self.link();
            let link = link.as_mut().expect("only a link outdates the floats");
            let mut floats = link.outdated.take().expect("they wait in the link");
            let copied = &mut floats[..link.place.len()];
            if let Err(error) = link.remote.read(link.place.start, copied) {
                copied.fill(f32::NAN);
                link.failure = Some(error.to_string());
            }
            floats
        })
    }

    /// The floats, to change. They will have to be sent again.
    #[inline]
    pub fn get_mut(&mut self) -> &mut T {
        self.get();
        if let Some(link) = self.link.get_mut().unwrap_or_else(PoisonError::into_inner) {
            link.is_sent = false;
            link.failure = None;
        }
        self.floats.get_mut().expect("they were just fetched")
    }

    /// Brings the floats up to date, or says why the device could not give them.
    pub fn fetch(&self) -> Result<(), Fault> {
        self.get();
        self.link().as_ref().and_then(|link| link.failure.clone()).map_or(Ok(()), |fault| Err(fault.into()))
    }

    /// Whether `remote` is where they were last sent.
    pub fn is_linked(&self, remote: &Arc<dyn Remote>) -> bool {
        self.link().as_ref().is_some_and(|link| Arc::ptr_eq(&link.remote, remote))
    }

    /// Makes `place` in `remote` hold the first floats, and returns whether that took a copy. Nothing else may be linked
    /// to that place.
    pub fn send(&self, remote: &Arc<dyn Remote>, place: Range<usize>) -> Result<bool, Fault> {
        let is_there =
            |link: &Link<T>| link.is_sent && link.place == place && Arc::ptr_eq(&link.remote, remote);
        if self.link().as_ref().is_some_and(is_there) {
            return Ok(false);
        }
        self.fetch()?;
        remote.write(place.start, &self.get()[..place.len()])?;
        let remote = Arc::clone(remote);
        *self.link() = Some(Link { remote, place, is_sent: true, outdated: None, failure: None });
        Ok(true)
    }

    /// Notes that the device has changed what was sent.
    pub fn outdate(&mut self) {
        if let Some(link) = self.link.get_mut().unwrap_or_else(PoisonError::into_inner)
            && let Some(floats) = self.floats.take()
        {
            link.outdated = Some(floats);
        }
    }

    /// No panic can leave a link half changed.
    fn link(&self) -> MutexGuard<'_, Option<Link<T>>> {
        self.link.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: DerefMut<Target = [f32]> + Default> Default for Mirror<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> fmt::Debug for Mirror<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mirror").field("is_outdated", &self.floats.get().is_none()).finish_non_exhaustive()
    }
}
