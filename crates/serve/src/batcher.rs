//! Decoded requests wait here, and the network's threads take them in batches. None waits for a batch to fill.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::body::Room;
use crate::metrics::Metrics;
use crate::model::{Lane, Model, Work};
use crate::refusal::{Answer, contain};

pub(crate) struct Job {
    pub work: Work,
    pub reply: Reply,
}

/// The way back to one request, with all that it counts against the limits.
pub(crate) struct Reply {
    sender: oneshot::Sender<Answer>,
    pub room: Room,
    permits: [OwnedSemaphorePermit; 2],
}

impl Reply {
    pub(crate) fn new(
        sender: oneshot::Sender<Answer>,
        room: Room,
        permits: [OwnedSemaphorePermit; 2],
    ) -> Self {
        Self { sender, room, permits }
    }

    pub(crate) fn is_awaited(&self) -> bool {
        !self.sender.is_closed()
    }

    pub(crate) fn send(self, answer: Answer) {
        // First, so that the client's next request does not find this one in its way.
        drop((self.room, self.permits));
        _ = self.sender.send(answer);
    }
}

pub(crate) struct Batcher {
    model: Arc<Model>,
    metrics: Arc<Metrics>,
    /// A permit for each request that may be decoded, or on its way to that. The others stay as their bytes.
    turns: Arc<Semaphore>,
    all_turns: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Job>,
    /// Workers that have a batch.
    busy: usize,
    /// Whether one of them runs on all threads.
    is_shared_busy: bool,
    is_closed: bool,
}

/// What an idle worker sees.
#[derive(Clone, Copy)]
struct Load {
    workers: usize,
    /// Itself included.
    idle: usize,
    /// Requests that are being decoded, are decoded or are running.
    requests: usize,
    decoded: usize,
    is_shared_busy: bool,
}

impl Load {
    /// Where this `worker` should run now, and how many requests at most.
    ///
    /// All threads on one batch answer soonest. A batch for each thread gets more done, once there are requests for all.
    fn plan(self, worker: usize) -> Option<(Lane, usize)> {
        if self.decoded == 0 {
            None
        } else if self.requests >= self.workers {
            Some((Lane::Own(worker), self.decoded.div_ceil(self.idle)))
        } else {
            (!self.is_shared_busy).then_some((Lane::Shared, self.decoded))
        }
    }
}

impl Batcher {
    pub(crate) fn new(model: Arc<Model>, metrics: Arc<Metrics>) -> Self {
        // Each worker's next batch is decoded while it runs this one.
        let all_turns = (2 * model.workers() * model.sizes.most()).max(model.decoders());
        let turns = Semaphore::new(all_turns).into();
        Self { model, metrics, turns, all_turns, state: Mutex::default(), changed: Condvar::new() }
    }

    /// Waits, in the order of arrival, until there is room for one more decoded request.
    pub(crate) async fn turn(&self) -> OwnedSemaphorePermit {
        Arc::clone(&self.turns).acquire_owned().await.expect("nothing closes it")
    }

    pub(crate) fn push(&self, job: Job) {
        self.lock().waiting.push_back(job);
        self.changed.notify_one();
    }

    pub(crate) fn close(&self) {
        self.lock().is_closed = true;
        self.changed.notify_all();
    }

    /// A worker's life.
    pub(crate) fn work(&self, worker: usize) {
        while let Some((lane, jobs)) = self.next_batch(worker) {
            let began = Instant::now();
            let answers = self.answer(lane, &jobs.iter().map(|job| &job.work).collect::<Vec<_>>());
            self.metrics.batch_seconds.observe(began.elapsed().as_secs_f64());
            self.metrics.batch_size.observe(jobs.len() as f64);
            let mut state = self.lock();
            state.busy -= 1;
            state.is_shared_busy &= lane != Lane::Shared;
            drop(state);
            jobs.into_iter().zip(answers).for_each(|(job, answer)| job.reply.send(answer));
        }
    }

    /// One request can fail a whole batch. Each then runs by itself, so that the others do not suffer.
    fn answer(&self, lane: Lane, batch: &[&Work]) -> Vec<Answer> {
        match contain(|| self.model.answer(lane, batch)) {
            Ok(answers) => answers,
            Err(refusal) if batch.len() == 1 => vec![Err(refusal)],
            Err(_) => batch.chunks(1).flat_map(|alone| self.answer(lane, alone)).collect(),
        }
    }

    fn next_batch(&self, worker: usize) -> Option<(Lane, Vec<Job>)> {
        let mut state = self.lock();
        while !state.is_closed {
            state.waiting.retain(|job| job.reply.is_awaited());
            let load = Load {
                workers: self.model.workers(),
                idle: self.model.workers() - state.busy,
                requests: self.all_turns - self.turns.available_permits(),
                decoded: state.waiting.len(),
                is_shared_busy: state.is_shared_busy,
            };
            let Some((lane, most)) = load.plan(worker) else {
                state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            let jobs = self.take(&mut state.waiting, most);
            state.busy += 1;
            state.is_shared_busy |= lane == Lane::Shared;
            if !state.waiting.is_empty() {
                self.changed.notify_one();
            }
            return Some((lane, jobs));
        }
        None
    }

    /// The oldest job, and the next ones that can share its pass of the network.
    fn take(&self, waiting: &mut VecDeque<Job>, most: usize) -> Vec<Job> {
        let first = &waiting[0].work;
        let joins = |&index: &usize| index == 0 || self.model.can_join(first, &waiting[index].work);
        let mut places: Vec<_> = (0..waiting.len()).filter(joins).take(most).collect();
        places.truncate(self.model.sizes.part_of(places.len()));
        places.iter().enumerate().filter_map(|(taken, place)| waiting.remove(place - taken)).collect()
    }

    /// No panic can leave the state half changed.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Batcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batcher").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_requests_get_all_threads_and_many_get_one_each() {
        let lone = Load { workers: 4, idle: 4, requests: 1, decoded: 1, is_shared_busy: false };
        assert_eq!(lone.plan(2), Some((Lane::Shared, 1)));
        assert_eq!(Load { decoded: 0, ..lone }.plan(2), None);
        assert_eq!(Load { requests: 3, decoded: 2, ..lone }.plan(2), Some((Lane::Shared, 2)));
        assert_eq!(Load { requests: 2, idle: 3, is_shared_busy: true, ..lone }.plan(2), None);
        assert_eq!(Load { requests: 9, decoded: 7, ..lone }.plan(2), Some((Lane::Own(2), 2)));
        assert_eq!(Load { requests: 30, decoded: 7, idle: 1, ..lone }.plan(2), Some((Lane::Own(2), 7)));
    }
}
