//! The innermost loops of depthwise convolution. Channels lie in the lanes, and a tile of neighbouring pixels stays in
//! registers with one row of the window, so that each input is loaded once for all the taps that read it.

use pulp::{Simd, WithSimd};

use super::line::Line;
use crate::ahead::Ahead;
use crate::block::{BLOCK, padded};
use crate::simd::Lanes;
use crate::{Image, Isa};

/// One row of outputs, and the sample that it reads.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    pub x: &'a [f32],
    pub image: Image,
    pub down: Line,
    /// Which of the outputs of `down` it is.
    pub number: usize,
    pub across: Line,
    /// Of the whole window, of which the lines may use a part.
    pub size: [usize; 2],
    /// What the next row reads or writes, and this one does not.
    pub ahead: [Ahead; 2],
}

/// Overwrites the row's outputs in `y`.
pub(super) struct Convolve<'a> {
    pub weights: &'a [f32],
    pub y: &'a mut [f32],
}

/// Adds the products of inputs and `dy` to `sums`, which are laid out as packed weights.
pub(super) struct Correlate<'a> {
    pub dy: &'a [f32],
    pub sums: &'a mut [f32],
}

/// What is done with a tile of `T` pixels. The window has `K` taps in a row and moves by `STRIDE`; if `K` is zero, those
/// are only known from the row.
pub(super) trait Job {
    /// The floats in the row of outputs, and in the packed weights.
    fn lens(&self) -> [usize; 2];

    /// # Safety
    /// [`Row::run`] must have checked the row, and the tile must lie in it.
    unsafe fn tile<S: Simd, const T: usize, const K: usize, const STRIDE: usize>(&mut self, tile: &Tile<S>);
}

impl Row<'_> {
    pub(super) fn run(self, isa: Isa, job: impl Job) {
        let Self { across, image, size, .. } = self;
        let [outputs, weights] = job.lens();
        let last =
            (across.outputs.strict_sub(1)).strict_mul(across.output_step).strict_add(across.first_output);
        assert!(self.x.len() == image.size() && last.strict_add(1).strict_mul(image.channels) <= outputs);
        assert!(padded(image.channels).strict_mul(size[0].strict_mul(size[1]).strict_add(1)) <= weights);
        for (line, size) in [(self.down, size[0]), (across, size[1])] {
            assert!(line.taps == 0 || line.first_tap < size && line.tap(line.taps - 1) < size);
        }
        isa.run_with_simd(Checked { row: self, job });
    }
}

/// A row whose every bound [`Row::run`] has checked.
struct Checked<'a, J> {
    row: Row<'a>,
    job: J,
}

impl<J: Job> WithSimd for Checked<'_, J> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // Either tile leaves room for a row of seven taps in 16 registers. Take the one that overhangs less.
        let outputs = self.row.across.outputs;
        match outputs.next_multiple_of(7) < outputs.next_multiple_of(8) {
            true => self.by_window::<S, 7>(simd),
            false => self.by_window::<S, 8>(simd),
        }
    }
}

impl<J: Job> Checked<'_, J> {
    #[inline(always)]
    fn by_window<S: Simd, const T: usize>(mut self, simd: S) {
        let Line { taps, stride, dilation, .. } = self.row.across;
        let channels = self.row.image.channels;
        let mut whole = 0..channels - channels % S::F32_LANES;
        macro_rules! unrolled {
            ($(($taps:literal, $stride:literal))*) => {
                match (taps, stride, dilation) {
                    $(($taps, $stride, 1) => self.tiles::<S, T, $taps, $stride>(simd, whole.clone()),)*
                    _ => whole = 0..0,
                }
            };
        }
        unrolled!((1, 1)(2, 1)(3, 1)(5, 1)(7, 1)(3, 2)(5, 2));
        self.tiles::<S, T, 0, 0>(simd, whole.end..channels);
    }

    #[inline(always)]
    fn tiles<S: Simd, const T: usize, const K: usize, const STRIDE: usize>(
        &mut self,
        simd: S,
        channels: std::ops::Range<usize>,
    ) {
        let row = self.row;
        let outputs = if channels.is_empty() { 0 } else { row.across.outputs };
        let tiles = outputs.div_ceil(T) * channels.len().div_ceil(S::F32_LANES);
        // The call that has the first channel has most of them.
        let mut ahead =
            row.ahead.map(|ahead| if channels.start == 0 { ahead.over(tiles) } else { Ahead::NOTHING });
        for first in (0..outputs).step_by(T) {
            let is_inside = |j: usize| row.across.input(first, j) < row.image.width;
            let columns = if K > 0 { (T - 1) * STRIDE + K } else { 0 };
            let inside = (0..columns).fold(0, |mask, j| mask | u32::from(is_inside(j)) << j);
            let pixels = T.min(outputs - first);
            for channel in channels.clone().step_by(S::F32_LANES) {
                let len = if K > 0 { S::F32_LANES } else { S::F32_LANES.min(channels.end - channel) };
                ahead.iter_mut().for_each(Ahead::turn);
                let tile = Tile { simd, row: &row, first, pixels, inside, channel, len };
                // SAFETY: the row is checked, and the loops stay within its outputs and channels.
                unsafe { self.job.tile::<S, T, K, STRIDE>(&tile) };
            }
        }
    }
}

/// A register of channels of some neighbouring outputs.
pub(super) struct Tile<'a, S> {
    simd: S,
    row: &'a Row<'a>,
    /// The number of its first output, and how many there are.
    first: usize,
    pixels: usize,
    /// A bit for each column of input under it, which is set unless that is padding.
    inside: u32,
    channel: usize,
    len: usize,
}

impl<S: Simd> Tile<'_, S> {
    /// Where its bias lies in the packed weights.
    #[inline(always)]
    fn bias(&self) -> usize {
        let [height, width] = self.row.size;
        self.channel / BLOCK * (1 + height * width) * BLOCK + self.channel % BLOCK
    }

    /// Where the tap of step `i` down and `k` across lies in the packed weights.
    #[inline(always)]
    fn tap(&self, i: usize, k: usize) -> usize {
        self.bias() + (1 + self.row.down.tap(i) * self.row.size[1] + self.row.across.tap(k)) * BLOCK
    }

    /// Where its pixel `t` lies in the row of outputs.
    #[inline(always)]
    fn output(&self, t: usize) -> usize {
        let Line { first_output, output_step, .. } = self.row.across;
        (first_output + (self.first + t) * output_step) * self.row.image.channels + self.channel
    }

    /// Its channels of the first pixel in the row of input under step `i`, unless that is padding.
    #[inline(always)]
    fn line(&self, i: usize) -> Option<*const f32> {
        let Row { x, image, down, number, .. } = self.row;
        let line = down.input(*number, i);
        (line < image.height)
            .then(|| x.as_ptr().wrapping_add(line * image.width * image.channels + self.channel))
    }

    /// The input under step `k` of pixel `t`, unless that is padding.
    ///
    /// # Safety
    /// `line` must come from [`Tile::line`].
    #[inline(always)]
    unsafe fn input(&self, line: *const f32, t: usize, k: usize) -> Option<Lanes<S>> {
        let column = self.row.across.input(self.first + t, k);
        if column >= self.row.image.width {
            return None;
        }
        // SAFETY: the column lies in the image.
        Some(unsafe { Lanes::read(self.simd, line.add(column * self.row.image.channels), self.len) })
    }

    /// Calls `visit(t, k, input)` for each step `k` of each pixel `t` whose input is no padding. The calls unroll, so
    /// `t` and `k` are constants in each.
    ///
    /// # Safety
    /// As for [`Tile::input`].
    #[inline(always)]
    unsafe fn each_input<const T: usize, const K: usize, const STRIDE: usize>(
        &self,
        line: *const f32,
        mut visit: impl FnMut(usize, usize, Lanes<S>),
    ) {
        let channels = self.row.image.channels;
        let mut next = line.wrapping_add(self.row.across.input(self.first, 0).wrapping_mul(channels));
        macro_rules! columns {
            ($($j:literal)*) => {
                const { assert!(K == 0 || (T - 1) * STRIDE + K <= [$($j),*].len()) };
                $(if $j < (T - 1) * STRIDE + K && self.inside & 1 << $j != 0 {
                    // SAFETY: the mask says that the column lies in the image.
                    let input = unsafe { Lanes::read(self.simd, next, S::F32_LANES) };
                    for k in 0..K {
                        let travel = usize::wrapping_sub($j, k);
                        if travel.is_multiple_of(STRIDE) && travel / STRIDE < T {
                            visit(travel / STRIDE, k, input);
                        }
                    }
                }
                next = next.wrapping_add(channels);)*
            };
        }
        columns!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18);
        _ = next;
    }
}

impl Job for Convolve<'_> {
    fn lens(&self) -> [usize; 2] {
        [self.y.len(), self.weights.len()]
    }

    #[inline(always)]
    unsafe fn tile<S: Simd, const T: usize, const K: usize, const STRIDE: usize>(&mut self, tile: &Tile<S>) {
        let weights = self.weights.as_ptr();
        // SAFETY: the caller's promise. The weights are padded to whole blocks.
        unsafe {
            let bias = Lanes::read(tile.simd, weights.add(tile.bias()), S::F32_LANES);
            let mut sums = [bias; T];
            for i in 0..tile.row.down.taps {
                let Some(line) = tile.line(i) else { continue };
                if K > 0 {
                    let mut taps = [bias; K];
                    for k in 0..K {
                        taps[k] = Lanes::read(tile.simd, weights.add(tile.tap(i, k)), S::F32_LANES);
                    }
                    tile.each_input::<T, K, STRIDE>(
                        line,
                        #[inline(always)]
                        |t, k, input| sums[t] = sums[t].plus_product(input, taps[k]),
                    );
                    continue;
                }
                for k in 0..tile.row.across.taps {
                    let tap = Lanes::read(tile.simd, weights.add(tile.tap(i, k)), S::F32_LANES);
                    for t in 0..T {
                        if let Some(input) = tile.input(line, t, k) {
                            sums[t] = sums[t].plus_product(input, tap);
                        }
                    }
                }
            }
            for t in 0..T {
                if t < tile.pixels {
                    sums[t].write(self.y.as_mut_ptr().add(tile.output(t)), tile.len);
                }
            }
        }
    }
}

impl Job for Correlate<'_> {
    fn lens(&self) -> [usize; 2] {
        [self.dy.len(), self.sums.len()]
    }

    #[inline(always)]
    unsafe fn tile<S: Simd, const T: usize, const K: usize, const STRIDE: usize>(&mut self, tile: &Tile<S>) {
        let zero = Lanes::zero(tile.simd);
        let totals = self.sums.as_mut_ptr();
        // SAFETY: the caller's promise. The sums are padded to whole blocks.
        unsafe {
            let mut dy = [zero; T];
            for t in 0..T {
                if t < tile.pixels {
                    dy[t] = Lanes::read(tile.simd, self.dy.as_ptr().add(tile.output(t)), tile.len);
                }
            }
            for i in 0..tile.row.down.taps {
                let Some(line) = tile.line(i) else { continue };
                if K > 0 {
                    let mut sums = [zero; K];
                    tile.each_input::<T, K, STRIDE>(
                        line,
                        #[inline(always)]
                        |t, k, input| sums[k] = sums[k].plus_product(input, dy[t]),
                    );
                    for k in 0..K {
                        sums[k].finish(totals, false, totals, tile.tap(i, k), S::F32_LANES);
                    }
                    continue;
                }
                for k in 0..tile.row.across.taps {
                    let mut sum = zero;
                    for t in 0..T {
                        if let Some(input) = tile.input(line, t, k) {
                            sum = sum.plus_product(input, dy[t]);
                        }
                    }
                    sum.finish(totals, false, totals, tile.tap(i, k), S::F32_LANES);
                }
            }
        }
    }
}
