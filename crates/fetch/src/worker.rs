//! Work that runs beside a download, so that it does not hold the receiving up.

use std::sync::mpsc::{self, SyncSender, TrySendError};
use std::thread::{self, JoinHandle};
use std::{io, panic};

type Step<State, Item> = fn(&mut State, Item) -> io::Result<()>;

/// Applies a step to a state for each item, in order, on a thread that starts with the first item.
pub(crate) struct Worker<State, Item> {
    step: Step<State, Item>,
    /// How many items may wait.
    queue: usize,
    /// The state is here or on the thread, unless a step has failed.
    idle: Option<State>,
    busy: Option<(SyncSender<Item>, JoinHandle<io::Result<State>>)>,
}

impl<State: Send + 'static, Item: Send + 'static> Worker<State, Item> {
    pub(crate) fn new(state: State, queue: usize, step: Step<State, Item>) -> Self {
        Self { step, queue, idle: Some(state), busy: None }
    }

    /// Queues `item`, waiting for room.
    pub(crate) fn send(&mut self, item: Item) -> io::Result<()> {
        self.sender()?.send(item).or_else(|_| self.settle().map(drop))
    }

    /// Queues `item` if there is room, and else drops it.
    pub(crate) fn offer(&mut self, item: Item) -> io::Result<()> {
        match self.sender()?.try_send(item) {
            Ok(()) | Err(TrySendError::Full(_)) => Ok(()),
            Err(TrySendError::Disconnected(_)) => self.settle().map(drop),
        }
    }

    /// Waits for all queued items. Returns the state, or the error of the step that failed.
    pub(crate) fn settle(&mut self) -> io::Result<&State> {
        if let Some((sender, thread)) = self.busy.take() {
            drop(sender);
            self.idle = Some(thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?);
        }
        self.idle.as_ref().ok_or_else(failed_earlier)
    }

    fn sender(&mut self) -> io::Result<&SyncSender<Item>> {
        if let Some(mut state) = self.idle.take() {
            let step = self.step;
            let (sender, items) = mpsc::sync_channel(self.queue);
            let work = move || items.iter().try_for_each(|item| step(&mut state, item)).map(|()| state);
            self.busy = Some((sender, thread::Builder::new().name("fatwood-fetch".into()).spawn(work)?));
        }
        self.busy.as_ref().map(|(sender, _)| sender).ok_or_else(failed_earlier)
    }
}

fn failed_earlier() -> io::Error {
    io::Error::other("an earlier step failed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_arrive_in_order_and_a_failure_is_not_lost() {
        let mut worker = Worker::new(Vec::new(), 2, |seen, item: u32| {
            seen.push(item);
            if item < 100 { Ok(()) } else { Err(io::Error::other("too big")) }
        });
        for end in [50, 100] {
            (end - 50..end).for_each(|item| worker.send(item).unwrap());
            assert_eq!(*worker.settle().unwrap(), Vec::from_iter(0..end));
        }
        worker.send(100).unwrap();
        assert_eq!(worker.settle().unwrap_err().to_string(), "too big");
        assert!(worker.send(0).is_err());
    }
}
