//! At each point, the weights' gradient is a sum over tiles of the transformed input times the transformed gradient.

use std::ops::Range;

use super::transforms::{self, Channels, ZERO};
use super::{ALL_POINTS, Halves, POINTS, Source, Square, Winograd};
use crate::Isa;
use crate::ahead::{Streams, prefetch_run};
use crate::bf16::matrices::{Sums, take};
use crate::bf16::part::Part;
use crate::block::{BLOCK, load, store};
use crate::parts::{PANEL, even_parts};
use crate::separable::{both_axes, inlined};
use crate::tiles::{GROUP, Operands, Row};

/// The most tiles that are transformed at once.
const CHUNK: usize = 96;
/// The rows from one point's pairs of tiles to the next's. An odd number keeps them in different sets of the cache.
const HEIGHT: usize = CHUNK / 2 + 1;
/// How many tiles ahead the transforms ask for memory.
const LEAD: usize = 8;

impl Winograd {
    /// The scratch memory of [`Winograd::sum_part`].
    pub(in crate::bf16) fn part_scratch() -> usize {
        ALL_POINTS * (Sums::len([PANEL, PANEL]) + 2 * HEIGHT * PANEL)
    }

    /// Overwrites `sums` with a row for each of the part's outputs, which has tap after tap. The part's places are tiles, and
    /// it has at most a panel of inputs and one of outputs.
    pub(in crate::bf16) fn sum_part(
        &self,
        isa: Isa,
        x: &[u16],
        dy: &[u16],
        part: &Part,
        sums: &mut Sums,
        mut scratch: &mut [f32],
    ) {
        let zeros = [[0; BLOCK]; PANEL / BLOCK];
        let source = |values, image, margin, channels: &Range<usize>| Source {
            values: &<[u16]>::as_chunks(values).0[channels.start / BLOCK..],
            image,
            margin,
            zeros: &zeros[..channels.len() / BLOCK],
        };
        let x = source(x, self.input, self.padding, &part.inputs);
        let dy = source(dy, self.output, [0, 0], &part.outputs);
        let mut points: [_; ALL_POINTS] = std::array::from_fn(|_| Sums::new([PANEL, PANEL], &mut scratch));
        let inputs = take(&mut scratch, ALL_POINTS * HEIGHT * PANEL).as_chunks_mut().0;
        let gradients = take(&mut scratch, ALL_POINTS * HEIGHT * PANEL).as_chunks_mut().0;
        for chunk in even_parts(part.places.len(), CHUNK) {
            let tiles = part.places.start + chunk.start..part.places.start + chunk.end;
            self.transform_pairs(isa, x, tiles.clone(), inlined!(transforms::input), inputs);
            self.transform_pairs(isa, dy, tiles.clone(), inlined!(transforms::output_gradient), gradients);
            for (point, sums) in points.iter_mut().enumerate() {
                let operands = Operands {
                    a: bytemuck::cast_slice(&gradients[point * HEIGHT..]),
                    a_step: GROUP,
                    rows: part.outputs.len(),
                    b: &inputs[point * HEIGHT..],
                    groups: tiles.len().div_ceil(2),
                    columns: part.inputs.len(),
                    accumulate: chunk.start > 0,
                };
                self.unit.multiply_transposed(operands, &mut Streams::none(), sums.values, sums.step);
            }
        }
        to_taps(isa, &points, part, sums);
    }

    /// Writes, for each point, a row for each pair of `tiles`.
    #[inline(never)]
    fn transform_pairs<const N: usize>(
        &self,
        isa: Isa,
        source: Source,
        tiles: Range<usize>,
        map: impl Fn([Channels; N]) -> [Channels; POINTS] + Copy,
        rows: &mut [Row],
    ) {
        let rows = &mut rows[..ALL_POINTS * HEIGHT];
        let blocks = source.zeros.len().min(PANEL / BLOCK);
        isa.run_with_avx512_bf16(
            #[inline(always)]
            move |converter| {
                for (group, number) in (0..HEIGHT).zip(tiles.clone().step_by(2)) {
                    let even = source.square(self.tile(number));
                    let odd = match number + 1 < tiles.end {
                        true => source.square(self.tile(number + 1)),
                        false => Square([[source.zeros; N]; N]),
                    };
                    even.prefetch(source.image.channels);
                    odd.prefetch(source.image.channels);
                    for block in 0..blocks {
                        let mut evens = [ZERO.0; ALL_POINTS];
                        even.transform(
                            converter,
                            block,
                            map,
                            #[inline(always)]
                            |point, value| evens[point] = value,
                        );
                        odd.transform(
                            converter,
                            block,
                            map,
                            #[inline(always)]
                            |point, value| {
                                let pairs = bytemuck::cast(converter.round_pairs(evens[point], value));
                                store(&mut rows[point * HEIGHT + group], block * BLOCK, BLOCK, pairs);
                            },
                        );
                    }
                }
            },
        );
    }
}

impl<const N: usize> Square<'_, N> {
    /// Asks for the pixels that are new in a square some tiles on, in an image of so many `channels`.
    #[inline(always)]
    fn prefetch(&self, channels: usize) {
        for row in &self.0[N - 2..] {
            for pixel in &row[N - 2..] {
                let ahead: *const Halves = pixel.as_ptr().wrapping_add(2 * LEAD * channels / BLOCK);
                prefetch_run(ahead, PANEL / BLOCK);
            }
        }
    }
}

/// Transforms the sums at the `points` back.
#[inline(never)]
fn to_taps(isa: Isa, points: &[Sums; ALL_POINTS], part: &Part, taps: &mut Sums) {
    let inputs = part.inputs.len();
    isa.run_with_avx512_bf16(
        #[inline(always)]
        |_| {
            for (output, taps) in taps.values.chunks_mut(taps.step).take(part.outputs.len()).enumerate() {
                for input in (0..inputs).step_by(BLOCK) {
                    both_axes(
                        ZERO,
                        inlined!(transforms::weight_gradient),
                        #[inline(always)]
                        |i, j| {
                            let sums = &points[i * POINTS + j];
                            Channels(load(sums.values, output * sums.step + input, BLOCK))
                        },
                        #[inline(always)]
                        |i, j, value| store(taps, (3 * i + j) * inputs + input, BLOCK, value.0),
                    );
                }
            }
        },
    );
}
