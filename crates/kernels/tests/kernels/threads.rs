use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Barrier;
use std::time::Duration;

use fatwood_kernels::Cpu;

#[test]
fn every_task_runs_once() {
    let cpu = Cpu::with_threads(4);
    for job in 0..3000 {
        let mut counts = vec![0; job % 23];
        cpu.for_chunks(&mut counts, 1, |start, chunk| chunk[0] += start + 1);
        assert_eq!(counts, (1..=job % 23).collect::<Vec<_>>());
    }
}

#[test]
fn sleeping_workers_wake_for_a_job() {
    let cpu = Cpu::with_threads(3);
    let barrier = Barrier::new(3);
    for _ in 0..3 {
        std::thread::sleep(Duration::from_millis(20));
        let mut threads = [None; 3];
        cpu.for_chunks(&mut threads, 1, |_, slot| {
            barrier.wait();
            slot[0] = Some(std::thread::current().id());
        });
        assert!(threads[0] != threads[1] && threads[1] != threads[2] && threads[0] != threads[2]);
    }
}

#[test]
fn a_panic_reaches_the_caller_and_the_pool_lives_on() {
    let cpu = Cpu::with_threads(3);
    let mut values = [0; 9];
    let failing = AssertUnwindSafe(|| cpu.for_chunks(&mut values, 1, |start, _| assert_ne!(start, 8)));
    assert!(catch_unwind(failing).is_err());
    cpu.for_chunks(&mut values, 2, |_, chunk| chunk.fill(1));
    assert_eq!(values, [1; 9]);
}

#[test]
fn a_payload_that_panics_when_dropped_does_not_end_the_job_early() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            resume_unwind(Box::new(()));
        }
    }

    let cpu = Cpu::with_threads(2);
    let mut done = [false; 8];
    let work = |_, done: &mut [bool]| {
        done[0] = true;
        resume_unwind(Box::new(Bomb));
    };
    let payload = catch_unwind(AssertUnwindSafe(|| cpu.for_chunks(&mut done, 1, work))).unwrap_err();
    let is_ours = payload.is::<Bomb>();
    std::mem::forget(payload);
    assert!(is_ours);
    assert_eq!(done, [true; 8]);
}
