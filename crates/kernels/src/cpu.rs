use std::fmt;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::buffer::HUGE_PAGE;
use crate::isa::Bf16Unit;
use crate::shared::Shared;
use crate::threads::Threads;
use crate::tiles::Tiles;
use crate::{Buffer, Isa, Precision, Unsupported};

/// Elements in a task of an element-wise kernel: a few microseconds of work.
pub(crate) const CHUNK: usize = 8192;

/// The threads, instruction set and scratch memory that kernels run on.
///
/// Clones share all three, and take turns.
#[derive(Clone)]
pub struct Cpu {
    isa: Isa,
    threads: usize,
    pool: Arc<Mutex<Pool>>,
    workspace: Arc<Mutex<Buffer>>,
}

struct Pool {
    threads: Threads,
    /// One for each thread.
    scratch: Vec<Buffer>,
    /// Each thread as a `Cpu` of its own, once that has been asked for.
    alone: Vec<Cpu>,
}

impl Cpu {
    /// The most threads that a `Cpu` starts.
    pub const MAX_THREADS: usize = 1024;

    /// All the cores that this process may use, and the instruction set of [`Isa::from_env`], or else the best.
    pub fn new() -> Self {
        Self::with_threads(std::thread::available_parallelism().map_or(1, NonZeroUsize::get))
    }

    /// So many threads, counting the caller's: at least one, and at most [`Cpu::MAX_THREADS`].
    pub fn with_threads(threads: usize) -> Self {
        let threads = threads.clamp(1, Self::MAX_THREADS);
        let pool = Pool {
            threads: Threads::new(threads),
            scratch: vec![Buffer::default(); threads],
            alone: Vec::new(),
        };
        let isa = Isa::from_env().unwrap_or_else(|_| Isa::best());
        Self { isa, threads, pool: Arc::new(Mutex::new(pool)), workspace: Arc::default() }
    }

    /// Multiplies in `precision`, where that is faster than `f32`. Every CPU takes both of today's.
    pub fn with_precision(self, precision: Precision) -> Result<Self, Unsupported> {
        let bf16 = (precision == Precision::Bf16).then(|| Bf16Unit::of(self.isa));
        Ok(Self { isa: self.isa.with_bf16(bf16), ..self })
    }

    /// Multiplies in bf16 on a slow twin of AMX's tiles, so that any CPU can test what feeds them.
    #[doc(hidden)]
    #[must_use]
    pub fn with_emulated_tiles(self) -> Self {
        Self { isa: self.isa.with_bf16(Some(Bf16Unit::Tiles(Tiles::TWIN))), ..self }
    }

    /// The precision that was asked for.
    pub fn precision(&self) -> Precision {
        self.isa.bf16().map_or(Precision::F32, |_| Precision::Bf16)
    }

    /// Uses `isa`, in `f32`.
    #[must_use]
    pub fn with_isa(self, isa: Isa) -> Self {
        Self { isa: isa.exact(), ..self }
    }

    /// The instruction set in use.
    pub fn isa(&self) -> Isa {
        self.isa
    }

    /// The number of threads, counting the caller's.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `work(start, chunk)` in parallel for each chunk of `values`, where `start` is the chunk's offset.
    ///
    /// `work` must not use this `Cpu` or a clone of it: it would wait for itself.
    pub fn for_chunks<T: Send>(&self, values: &mut [T], size: usize, work: impl Fn(usize, &mut [T]) + Sync) {
        self.for_rows(
            [values],
            size,
            #[inline(always)]
            |start, [chunk]| work(start, chunk),
        );
    }

    /// Calls `work(task, cpu, state)` in parallel for each of so many `tasks`. `cpu` is that thread alone, and `state` its
    /// own one of `states`, which has one for each thread. Threads that run whole jobs never wait for each other.
    ///
    /// `work` must not use this `Cpu` or a clone of it.
    pub fn side_by_side<T: Send>(
        &self,
        tasks: usize,
        states: &mut [T],
        work: impl Fn(usize, &Cpu, &mut T) + Sync,
    ) {
        assert_eq!(states.len(), self.threads, "each thread needs a state");
        let Pool { threads, alone, .. } = &mut *lock(&self.pool);
        alone.resize_with(self.threads, || Self::with_threads(1));
        alone.iter_mut().for_each(|cpu| cpu.isa = self.isa);
        let states = Shared::new(states);
        threads.run(tasks, &|thread, task| {
            // SAFETY: calls with the same thread number never overlap.
            work(task, &alone[thread], unsafe { &mut states.part(thread, 1)[0] });
        });
    }

    /// [`Cpu::for_chunks`] over several rows of one length, with `work` compiled for the instruction set.
    pub(crate) fn for_rows<T: Send, const N: usize>(
        &self,
        rows: [&mut [T]; N],
        size: usize,
        work: impl Fn(usize, [&mut [T]; N]) + Sync,
    ) {
        let len = rows[0].len();
        let size = size.max(1);
        assert!(rows.iter().all(|row| row.len() == len), "rows differ in length");
        let rows = rows.map(Shared::new);
        self.run(len.div_ceil(size), 0, |task, _| {
            let start = task * size;
            // SAFETY: each task has its own chunk of each row.
            let chunks = rows.each_ref().map(|row| unsafe { row.part(start, size.min(len - start)) });
            self.isa.run(
                #[inline(always)]
                || work(start, chunks),
            );
        });
    }

    /// Calls `work(task, scratch)` for each task, with `scratch_len` floats left over from earlier tasks.
    pub(crate) fn run(&self, tasks: usize, scratch_len: usize, work: impl Fn(usize, &mut [f32]) + Sync) {
        let Pool { threads, scratch, .. } = &mut *lock(&self.pool);
        for buffer in scratch.iter_mut() {
            // Scratch that nearly fills the L2 cache only fits it on a huge page.
            buffer.first(if scratch_len > HUGE_PAGE / 8 { scratch_len.max(HUGE_PAGE) } else { scratch_len });
        }
        let scratch = Shared::new(scratch);
        threads.run(tasks, &|thread, task| {
            // SAFETY: calls with the same thread number never overlap.
            let buffer = unsafe { &mut scratch.part(thread, 1)[0] };
            work(task, &mut buffer[..scratch_len]);
        });
    }

    /// How many times `tasks` must be multiplied for each thread to get the same number. Many tasks even out by
    /// themselves.
    pub(crate) fn share_among(&self, tasks: usize) -> usize {
        let even =
            |times: &usize| (times * tasks).is_multiple_of(self.threads) || times * tasks >= 8 * self.threads;
        (1..self.threads).find(even).unwrap_or(self.threads)
    }

    /// Memory that one kernel keeps between its parallel phases.
    pub(crate) fn workspace(&self) -> MutexGuard<'_, Buffer> {
        lock(&self.workspace)
    }
}

/// Scratch memory has no invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Default for Cpu {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cpu").field("isa", &self.isa.name()).field("threads", &self.threads).finish()
    }
}
