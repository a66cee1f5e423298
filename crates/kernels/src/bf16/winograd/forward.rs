//! A task transforms a band of tiles, which stays in L2 while panels of weights pass over it.

use std::ops::Range;

use super::transforms::{self, Channels, ZERO};
use super::{ALL_POINTS, Halves, POINTS, SIDE, Source, Tile, Winograd};
use crate::ahead::{Streams, share};
use crate::bf16::finish::Finish;
use crate::bf16::matrices::take;
use crate::block::{BLOCK, Block};
use crate::narrow::{Input, Piece, Places};
use crate::parts::{PANEL, even_parts, panel_columns};
use crate::separable::{both_axes, inlined};
use crate::tiles::{Operands, Row};
use crate::{Cpu, Isa};

/// The fewest and the most tiles in a band.
const MIN_BAND: usize = 24;
const MAX_BAND: usize = 66;
/// The most bytes of transformed inputs in a band, unless it would have too few tiles.
const TRANSFORMED: usize = 640 << 10;
/// Weights of up to so many bytes stay in L2 from band to band.
const CACHED_WEIGHTS: usize = 512 << 10;
/// The tiles whose outputs are finished together.
const PIECE: usize = 7;
/// Their outputs, and one more row for those that overhang the image.
const PIECE_ROWS: usize = PIECE * SIDE * SIDE + 1;
/// The blocks in a row of sums.
const BLOCKS: usize = PANEL / BLOCK;

/// For each point, a matrix with a row of blocks for each tile.
struct Points<'a, T> {
    blocks: &'a mut [T],
    /// From one matrix to the next.
    step: usize,
}

impl<'a, T: bytemuck::Pod> Points<'a, T> {
    /// One more cache line than an even number, so that a tile's points fall into different sets of the cache.
    fn step(blocks: usize) -> usize {
        let line = size_of::<Block>() / size_of::<T>();
        blocks.next_multiple_of(2 * line) + line
    }

    /// The floats that matrices of so many blocks take.
    fn len(blocks: usize) -> usize {
        ALL_POINTS * Self::step(blocks) * size_of::<T>() / size_of::<f32>()
    }

    fn new(blocks: usize, scratch: &mut &'a mut [f32]) -> Self {
        Self { blocks: bytemuck::cast_slice_mut(take(scratch, Self::len(blocks))), step: Self::step(blocks) }
    }

    fn matrix(&mut self, point: usize) -> &mut [T] {
        &mut self.blocks[point * self.step..][..self.step]
    }
}

impl Winograd {
    /// Hands `finish` the sums of each pixel and panel once.
    pub(in crate::bf16) fn run(&self, cpu: &Cpu, x: Input, samples: usize, packed: &[Row], finish: &Finish) {
        let tiles = samples * self.tiles_per_sample();
        if tiles == 0 {
            return;
        }
        let mut workspace = cpu.workspace();
        let x: &[Halves] = bytemuck::cast_slice(x.narrow(cpu, size_of::<u16>(), &mut workspace));
        let panels = self.output.channels.div_ceil(PANEL);
        let (bands, shares) = self.plan(cpu, tiles);
        let rows = tiles.div_ceil(bands);
        let blocks = self.input.channels / BLOCK;
        let scratch_len = Points::<Halves>::len(rows * blocks)
            + Points::<Block>::len(rows * BLOCKS)
            + PIECE_ROWS * PANEL
            + self.input.channels / 2;
        cpu.run(bands * shares, scratch_len, |task, mut scratch| {
            let mut inputs = Points::new(rows * blocks, &mut scratch);
            let mut sums = Points::new(rows * BLOCKS, &mut scratch);
            let outputs = take(&mut scratch, PIECE_ROWS * PANEL).as_chunks_mut().0;
            scratch.fill(0.0);
            let zeros = bytemuck::cast_slice(scratch);
            let source = Source { values: x, image: self.input, margin: self.padding, zeros };

            let index = task / shares;
            let numbers = index * tiles / bands..(index + 1) * tiles / bands;
            let band = &mut [Tile::default(); MAX_BAND][..numbers.len()];
            band.iter_mut().zip(numbers.clone()).for_each(|(tile, number)| *tile = self.tile(number));
            transform_inputs(cpu.isa(), source, band, &mut inputs);

            let next_input = self.rows_under(x, numbers.end..numbers.end + band.len());
            let own = task % shares;
            let own = own * panels / shares..(own + 1) * panels / shares;
            for panel in own.clone() {
                let (header, weights) = packed[panel * self.panel_height()..].split_at(1);
                let columns = panel_columns(panel, self.output.channels);
                let next_input = share(next_input, panel - own.start, own.len());
                self.multiply(&mut inputs, band.len(), weights, columns.len(), next_input, &mut sums);
                for piece in even_parts(band.len(), PIECE) {
                    let mut offsets = [0; PIECE_ROWS];
                    let count = self.transform_outputs(cpu.isa(), &sums, band, piece, outputs, &mut offsets);
                    let lead = PIECE * SIDE * self.output.channels;
                    let places = Places::new(&offsets[..count], columns.clone(), lead);
                    // SAFETY: each piece has its own places.
                    unsafe { finish.apply(Piece { sums: &mut outputs[..count], header, places }) };
                }
            }
        });
    }

    /// The number of bands, and of the shares that each band's panels are cut into.
    fn plan(&self, cpu: &Cpu, tiles: usize) -> (usize, usize) {
        let tile_bytes = ALL_POINTS * self.input.channels * size_of::<u16>();
        let is_cached = self.packed_height() * size_of::<Row>() <= CACHED_WEIGHTS;
        let bands = tiles.div_ceil((TRANSFORMED / tile_bytes).clamp(MIN_BAND, MAX_BAND));
        let times = cpu.share_among(bands);
        let panels = self.output.channels.div_ceil(PANEL);
        // Each share transforms the inputs again, and each band reads the weights again.
        if is_cached || panels < times { ((bands * times).min(tiles), 1) } else { (bands, times) }
    }

    /// About the rows of `x` that these tiles read. They need not exist.
    fn rows_under<'a>(&self, x: &'a [Halves], tiles: Range<usize>) -> &'a [u8] {
        let start_of = |number: usize, down: usize| {
            let Tile { sample, top, .. } = self.tile(number);
            ((sample * self.input.size() + (top + down) * self.input.row()) / BLOCK).min(x.len())
        };
        let end = start_of(tiles.end, POINTS - 1);
        bytemuck::cast_slice(&x[start_of(tiles.start, 1).min(end)..end])
    }

    /// At each point, mixes the channels of so many `tiles` into a panel's `columns`.
    fn multiply(
        &self,
        inputs: &mut Points<Halves>,
        tiles: usize,
        weights: &[Row],
        columns: usize,
        next_input: &[u8],
        sums: &mut Points<Block>,
    ) {
        let groups = self.groups();
        let ready = self.unit.set_up();
        for point in 0..ALL_POINTS {
            let (b, next) = weights[point * groups..].split_at(groups);
            let next_weights = bytemuck::cast_slice(&next[..next.len().min(groups)]);
            let next = [next_weights, share(next_input, point, ALL_POINTS)];
            let mut ahead = Streams::new(next, self.unit.steps(tiles, groups));
            let operands = Operands {
                a: bytemuck::cast_slice(inputs.matrix(point)),
                a_step: self.input.channels * size_of::<u16>(),
                rows: tiles,
                b,
                groups,
                columns,
                accumulate: false,
            };
            self.unit.multiply(&ready, operands, &mut ahead, sums.matrix(point).as_flattened_mut(), PANEL);
        }
    }

    /// Writes a row of `outputs` and its offset for each pixel of a `piece` of the band, and returns their number.
    fn transform_outputs(
        &self,
        isa: Isa,
        sums: &Points<Block>,
        band: &[Tile],
        piece: Range<usize>,
        outputs: &mut [Row],
        offsets: &mut [usize],
    ) -> usize {
        let image = self.output;
        let outputs: &mut [[Block; BLOCKS]] = bytemuck::cast_slice_mut(outputs);
        let step = sums.step;
        let sums = &*sums.blocks;
        let mut count = 0;
        isa.run_with_avx512_bf16(
            #[inline(always)]
            |_| {
                for number in piece {
                    let Tile { sample, top, left } = band[number];
                    let mut rows = [[PIECE_ROWS - 1; SIDE]; SIDE];
                    for i in 0..SIDE.min(image.height - top) {
                        for j in 0..SIDE.min(image.width - left) {
                            rows[i][j] = count;
                            offsets[count] =
                                sample * image.size() + (top + i) * image.row() + (left + j) * image.channels;
                            count += 1;
                        }
                    }
                    for block in 0..BLOCKS {
                        both_axes(
                            ZERO,
                            inlined!(transforms::output),
                            #[inline(always)]
                            |i, j| Channels(sums[(i * POINTS + j) * step + number * BLOCKS + block]),
                            #[inline(always)]
                            |i, j, value| outputs[rows[i][j]][block] = value.0,
                        );
                    }
                }
            },
        );
        count
    }
}

#[inline(never)]
fn transform_inputs(isa: Isa, source: Source, band: &[Tile], inputs: &mut Points<Halves>) {
    let blocks = source.zeros.len();
    let step = inputs.step;
    let points = &mut *inputs.blocks;
    isa.run_with_avx512_bf16(
        #[inline(always)]
        move |converter| {
            for (number, &tile) in band.iter().enumerate() {
                let square = source.square(tile);
                for block in 0..blocks {
                    square.transform(
                        converter,
                        block,
                        inlined!(transforms::input),
                        #[inline(always)]
                        |point, value| {
                            points[point * step + number * blocks + block] = converter.round(value)
                        },
                    );
                }
            }
        },
    );
}
