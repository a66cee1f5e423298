//! Sums down the columns of a matrix, in an order that no number of threads changes.

use std::ops::Range;

use crate::block::{BLOCK, Block, each_block, lanes, load, store};
use crate::convert::Converter;
use crate::shared::Shared;
use crate::{Cpu, Floats};

/// The most partial sums for each column.
const PARTS: usize = 32;
/// Rows summed in registers before they join a partial sum, which keeps rounding errors small.
const RUN: usize = 32;
/// The fewest values that are worth a task.
const TASK_VALUES: usize = 16_384;

/// Floats of scratch that [`sum`] needs for each column and term.
pub(crate) const SCRATCH: usize = PARTS;

/// Adds the sum of each column of `values` to `sums`, which says how many there are.
pub(crate) fn add_sums(cpu: &Cpu, values: Floats, sums: &mut [f32]) {
    let size = [values.len() / sums.len(), sums.len()];
    sum(
        cpu,
        cpu.workspace().first(SCRATCH * sums.len()),
        size,
        [values],
        |_| (),
        #[inline(always)]
        move |converter, at, _, len| [values.load(converter, at, len)],
        |column, [sum]| sums[column] += sum as f32,
    );
}

/// Sums `terms(converter, offset, column, len)` down each block of columns, and shows `total` each column's sums.
/// `terms` reads the matrices of `sources`, whose next rows are asked for meanwhile. `prepare` first sees the offsets of each run of rows, once, on the thread that sums it.
pub(crate) fn sum<const N: usize, const SOURCES: usize>(
    cpu: &Cpu,
    scratch: &mut [f32],
    [rows, columns]: [usize; 2],
    sources: [Floats; SOURCES],
    prepare: impl Fn(Range<usize>) + Sync,
    terms: impl Fn(Converter, usize, usize, usize) -> [Block; N] + Copy + Sync,
    mut total: impl FnMut(usize, [f64; N]),
) {
    let share = rows.div_ceil(PARTS).max(RUN).max(TASK_VALUES / columns);
    let partials = &mut scratch[..rows.div_ceil(share) * N * columns];
    let shared = Shared::new(partials);
    cpu.run(rows.div_ceil(share), 0, |task, _| {
        cpu.isa().run_converting(
            #[inline(always)]
            |converter| {
                // SAFETY: each task has its own partial sums.
                let partial = unsafe { shared.part(task * N * columns, N * columns) };
                // Copies that the loops keep in registers.
                #[allow(clippy::redundant_locals)]
                let terms = terms;
                #[allow(clippy::redundant_locals)]
                let sources = sources;
                partial.fill(0.0);
                let first = task * share;
                let end = rows.min(first + share);
                for top in (first..end).step_by(RUN) {
                    prepare(top * columns..end.min(top + RUN) * columns);
                    let mut ahead = (top + RUN) * columns;
                    each_block(
                        columns,
                        #[inline(always)]
                        |column, len| {
                            let mut sums = [[0.0; BLOCK]; N];
                            for row in top..end.min(top + RUN) {
                                sources.iter().for_each(|source| source.prefetch(ahead, 1));
                                ahead += len;
                                let terms = terms(converter, row * columns + column, column, len);
                                for n in 0..N {
                                    sums[n] = lanes(|i| sums[n][i] + terms[n][i]);
                                }
                            }
                            for (n, sum) in sums.iter().enumerate() {
                                let before = load(partial, n * columns + column, len);
                                store(partial, n * columns + column, len, lanes(|i| before[i] + sum[i]));
                            }
                        },
                    );
                }
            },
        );
    });
    let partials = &*partials;
    cpu.isa().run(
        #[inline(always)]
        || {
            each_block(
                columns,
                #[inline(always)]
                |first, len| {
                    let mut sums = [[0.0; BLOCK]; N];
                    for partial in partials.chunks(N * columns) {
                        for (n, sum) in sums.iter_mut().enumerate() {
                            let part = load(partial, n * columns + first, len);
                            *sum = lanes(|i| sum[i] + f64::from(part[i]));
                        }
                    }
                    (0..len).for_each(|i| total(first + i, sums.each_ref().map(|sum| sum[i])));
                },
            );
        },
    );
}
