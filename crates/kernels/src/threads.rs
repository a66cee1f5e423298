//! A fork-join pool for jobs that last tens of microseconds.
//!
//! Each thread has a share of a job's tasks, the same share from job to job, so data tends to stay in one
//! core's cache. A thread that runs out takes tasks from the others (work stealing). The caller works too, and waits only for
//! tasks that were begun, so a worker that the system has put aside delays nothing that it has not claimed.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Instant;

use crate::sync::thread::{self, JoinHandle};
use crate::sync::{Arc, AtomicBool, AtomicUsize, Mutex, STAY_AWAKE, UnsafeCell, spin};

/// Called with a thread's number and a task's.
type Work<'a> = &'a (dyn Fn(usize, usize) + Sync);

/// A counter on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Counter(AtomicUsize);

/// The current job, as the workers see it.
struct SharedJob {
    /// The work and its number of tasks. Written only while no task is unfinished.
    job: UnsafeCell<(Work<'static>, usize)>,
    /// For each thread, how many tasks of its share nobody has claimed.
    unclaimed: Box<[Counter]>,
    unfinished: Counter,
    /// Counts jobs; idle workers watch it.
    posted: Counter,
    closed: AtomicBool,
    /// All are kept until the job is over: dropping one runs foreign code, which may panic in turn.
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

// SAFETY: `job` is read only by a thread that holds an unfinished task, and written only when there is none.
unsafe impl Sync for SharedJob {}

impl SharedJob {
    /// Where the share of `thread` starts.
    fn share(&self, thread: usize, tasks: usize) -> usize {
        // The shares must add up to `tasks` even where `thread * tasks` would overflow.
        let threads = self.unclaimed.len();
        thread * (tasks / threads) + (thread * (tasks % threads)).div_ceil(threads)
    }

    /// Runs tasks, from the thread's own share first, until none is left to claim.
    fn drain(&self, thread: usize) {
        for owner in (thread..self.unclaimed.len()).chain(0..thread) {
            while let Ok(left) = self.unclaimed[owner].0.fetch_update(AcqRel, Relaxed, |n| n.checked_sub(1)) {
                // SAFETY: the claim was released after `job` was written, and until this task is counted as
                // finished, `run` neither returns nor posts another job.
                let (work, tasks) = self.job.with(|job| unsafe { *job });
                let task = self.share(owner + 1, tasks) - left;
                if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(thread, task))) {
                    self.panics.lock().unwrap_or_else(PoisonError::into_inner).push(panic);
                }
                self.unfinished.0.fetch_sub(1, Release);
            }
        }
    }

    fn serve(&self, thread: usize) {
        let mut seen = 0;
        loop {
            let idle_since = Instant::now();
            while !spin(|| self.posted.0.load(Acquire) != seen) {
                if self.closed.load(Acquire) {
                    return;
                }
                if idle_since.elapsed() < STAY_AWAKE { thread::yield_now() } else { thread::park() }
            }
            seen = self.posted.0.load(Acquire);
            self.drain(thread);
        }
    }
}

pub(crate) struct Threads {
    shared: Arc<SharedJob>,
    workers: Vec<JoinHandle<()>>,
}

impl Threads {
    /// A pool of `count` threads, the caller's included. If the system refuses one, the others do its share.
    pub(crate) fn new(count: usize) -> Self {
        let shared = Arc::new(SharedJob {
            job: UnsafeCell::new((&|_, _| {}, 0)),
            unclaimed: (0..count).map(|_| Counter::default()).collect(),
            unfinished: Counter::default(),
            posted: Counter::default(),
            closed: AtomicBool::new(false),
            panics: Mutex::new(Vec::new()),
        });
        let spawn = |thread| {
            let shared = Arc::clone(&shared);
            thread::Builder::new().name(format!("fatwood-{thread}")).spawn(move || shared.serve(thread)).ok()
        };
        let workers = (1..count).map_while(spawn).collect();
        Self { shared, workers }
    }

    /// Calls `work(thread, task)` once for each task, and returns when all are done. Calls with the same
    /// `thread` never overlap.
    pub(crate) fn run(&mut self, tasks: usize, work: Work<'_>) {
        if tasks <= 1 || self.workers.is_empty() {
            return (0..tasks).for_each(|task| work(0, task));
        }
        let shared = &*self.shared;
        // SAFETY: no task is unfinished, so nobody reads `job`. The borrow is used only by tasks, and this
        // function does not return or unwind before the last one is done.
        shared
            .job
            .with_mut(|job| unsafe { *job = (std::mem::transmute::<Work<'_>, Work<'static>>(work), tasks) });
        shared.unfinished.0.store(tasks, Relaxed);
        for (thread, unclaimed) in shared.unclaimed.iter().enumerate() {
            unclaimed.0.store(shared.share(thread + 1, tasks) - shared.share(thread, tasks), Release);
        }
        shared.posted.0.fetch_add(1, Release);
        // This is one atomic swap for a worker that is awake.
        self.workers.iter().take(tasks - 1).for_each(|worker| worker.thread().unpark());

        shared.drain(0);
        while !spin(|| shared.unfinished.0.load(Acquire) == 0) {
            thread::yield_now();
        }
        let mut panics = std::mem::take(&mut *shared.panics.lock().unwrap_or_else(PoisonError::into_inner));
        let Some(last) = panics.pop() else { return };
        for other in panics {
            if let Err(again) = catch_unwind(AssertUnwindSafe(|| drop(other))) {
                std::mem::forget(again);
            }
        }
        resume_unwind(last);
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.shared.closed.store(true, Release);
        self.workers.iter().for_each(|worker| worker.thread().unpark());
        for worker in self.workers.drain(..) {
            // Workers catch their tasks' panics, so there is none to pass on.
            let _ = worker.join();
        }
    }
}
