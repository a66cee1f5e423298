//! The thread pool's own source under loom, which tries the interleavings of its threads and the reorderings that
//! its atomics allow, and fails on a data race or a deadlock.

#[path = "../src/threads.rs"]
mod threads;

mod sync {
    pub(crate) use loom::cell::UnsafeCell;
    pub(crate) use loom::sync::atomic::{AtomicBool, AtomicUsize};
    pub(crate) use loom::sync::{Arc, Mutex};
    pub(crate) use loom::thread;

    /// Workers park at once, so that a lost wake-up is a deadlock.
    pub(crate) const STAY_AWAKE: std::time::Duration = std::time::Duration::ZERO;

    pub(crate) fn spin(ready: impl Fn() -> bool) -> bool {
        ready()
    }
}

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use loom::cell::Cell;
use threads::Threads;

/// Counters that are not synchronized, so that loom reports any two uses which the pool has not put in order.
struct Counters(Vec<Cell<usize>>);

// SAFETY: loom runs one thread at a time, and checks every access.
unsafe impl Sync for Counters {}

impl Counters {
    fn new(count: usize) -> Self {
        Self((0..count).map(|_| Cell::new(0)).collect())
    }

    fn bump(&self, index: usize) {
        self.0[index].set(self.0[index].get() + 1);
    }

    fn counts(&self) -> Vec<usize> {
        self.0.iter().map(Cell::get).collect()
    }
}

fn check(preemptions: usize, test: impl Fn() + Sync + Send + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(test);
}

/// Each task and each thread's scratch is a counter.
fn run_jobs(threads: usize, jobs: &[usize]) {
    let mut pool = Threads::new(threads);
    let scratch = Counters::new(threads);
    for &tasks in jobs {
        let done = Counters::new(tasks);
        pool.run(tasks, &|thread, task| {
            scratch.bump(thread);
            done.bump(task);
        });
        assert_eq!(done.counts(), vec![1; tasks]);
    }
    assert_eq!(scratch.counts().iter().sum::<usize>(), jobs.iter().sum::<usize>());
}

#[test]
fn each_task_of_two_jobs_runs_once_and_before_its_job_returns() {
    check(3, || run_jobs(2, &[2, 3]));
}

#[test]
fn three_threads_share_a_job() {
    check(2, || run_jobs(3, &[3]));
}

#[test]
fn a_job_whose_tasks_panic_still_waits_for_them() {
    check(3, || {
        let mut pool = Threads::new(2);
        let done = Counters::new(2);
        let work = |_, task| {
            done.bump(task);
            resume_unwind(Box::new(task))
        };
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(2, &work))).is_err());
        assert_eq!(done.counts(), [1, 1]);
    });
}
