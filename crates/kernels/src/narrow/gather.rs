//! The windows of some pixels, each as one row.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use super::Placement;
use crate::ahead::prefetch_run;
use crate::tiles::TILE_ROW;
use crate::{Image, Isa, Window};

/// How many places ahead the gathering asks for memory.
const LEAD: usize = 6;

/// Where a convolution looks in its input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Windows {
    pub input: Image,
    /// The places of the window, down and across.
    pub grid: [usize; 2],
    /// Its padding is that at the top and the left. A window that starts inside the image has one that wraps round.
    pub window: Window,
    pub dilation: [usize; 2],
    /// The bytes in a number.
    pub number_size: usize,
    /// What fills the bytes of the padding.
    pub zero: u8,
}

/// One place of the window.
#[derive(Clone, Copy)]
struct Position {
    sample: usize,
    row: usize,
    column: usize,
}

impl Windows {
    /// In one sample.
    pub(crate) fn places(&self) -> usize {
        self.grid[0] * self.grid[1]
    }

    /// Whether each window is its own pixel.
    pub(crate) fn is_pointwise(&self) -> bool {
        self.window == Window::new([1, 1], [1, 1], [0, 0])
            && self.grid == [self.input.height, self.input.width]
    }

    pub(super) fn is_strided(&self) -> bool {
        self.window.stride != [1, 1]
    }

    /// The bytes under a window.
    pub(super) fn row_bytes(&self) -> usize {
        self.window.size[0] * self.window.size[1] * self.input.channels * self.number_size
    }

    pub(super) fn row_step(&self) -> usize {
        Self::step_for(self.row_bytes())
    }

    /// From one gathered row of so many bytes to the next. There is room for a line of zeros, and an odd number of lines
    /// keeps the rows in different sets of the cache.
    pub(crate) fn step_for(row_bytes: usize) -> usize {
        (row_bytes.next_multiple_of(TILE_ROW) + TILE_ROW) | TILE_ROW
    }

    /// The places from this number on, which counts through the whole batch.
    #[inline(always)]
    fn positions(&self, first: usize) -> impl Iterator<Item = Position> {
        let [height, width] = self.grid;
        let first =
            Position { sample: first / width / height, row: first / width % height, column: first % width };
        std::iter::successors(Some(first), move |&Position { sample, row, column }| {
            Some(if column + 1 < width {
                Position { sample, row, column: column + 1 }
            } else if row + 1 < height {
                Position { sample, row: row + 1, column: 0 }
            } else {
                Position { sample: sample + 1, row: 0, column: 0 }
            })
        })
    }

    /// Lists where the results of the places from `first` on go.
    pub(super) fn offsets(&self, placement: Placement, first: usize, offsets: &mut [usize]) {
        let Placement { start, sample_step, row_step, pixel_step } = placement;
        for (offset, Position { sample, row, column }) in offsets.iter_mut().zip(self.positions(first)) {
            *offset = start + sample * sample_step + row * row_step + column * pixel_step;
        }
    }

    /// Writes a row for each of `places`: tap after tap with these `channels` of each, and then a line of zeros.
    #[inline(never)]
    pub(crate) fn gather(
        &self,
        isa: Isa,
        x: &[u8],
        places: Range<usize>,
        channels: Range<usize>,
        rows: &mut [u8],
        step: usize,
    ) {
        let Self { input, window, dilation, .. } = *self;
        let pixel_bytes = input.channels * self.number_size;
        let tap_bytes = channels.len() * self.number_size;
        let x = &x[channels.start * self.number_size..];
        let is_joined = self.is_joined(tap_bytes);
        let inside = Runs {
            lines: window.size[0],
            line_step: dilation[0].saturating_mul(input.width * pixel_bytes),
            runs: if is_joined { 1 } else { window.size[1] },
            run_step: dilation[1].saturating_mul(pixel_bytes),
            len: if is_joined { window.size[1] * tap_bytes } else { tap_bytes },
        };
        let reach = inside.reach();
        // What the window's last line meets a few places on.
        let lead = reach.wrapping_add(LEAD * window.stride[1] * pixel_bytes) / pixel_bytes * pixel_bytes;
        let new_bytes = if is_joined { window.stride[1].min(window.size[1]) * tap_bytes } else { tap_bytes };
        let row_bytes = window.size[0] * window.size[1] * tap_bytes;
        // The corners from which the whole window lies inside are those below this.
        let limit = |axis: usize, len: usize| {
            len.saturating_sub(window.size[axis].saturating_sub(1) * dilation[axis])
        };
        let limits = [limit(0, input.height), limit(1, input.width)];
        isa.run(
            #[inline(always)]
            move || {
                for (position, row) in
                    self.positions(places.start).zip(rows.chunks_mut(step)).take(places.len())
                {
                    let row = &mut row[..row_bytes + TILE_ROW];
                    // A place in the padding before the image wraps round, and so lies beyond it too.
                    let top = (position.row * window.stride[0]).wrapping_sub(window.padding[0]);
                    let left = (position.column * window.stride[1]).wrapping_sub(window.padding[1]);
                    let image = &x[position.sample * input.height * input.width * pixel_bytes..];
                    let is_inside = top < limits[0] && left < limits[1];
                    let corner =
                        if is_inside { &image[(top * input.width + left) * pixel_bytes..] } else { &[] };
                    if is_inside && corner.len() >= reach {
                        prefetch_run(corner.as_ptr().wrapping_add(lead), new_bytes);
                        // SAFETY: both lengths were checked.
                        unsafe { inside.copy(corner.as_ptr(), row.as_mut_ptr()) };
                    } else {
                        self.gather_edge(image, [top, left], tap_bytes, row);
                    }
                    row[row_bytes..].fill(0);
                }
            },
        );
    }

    /// The same for one window that may reach into the padding.
    fn gather_edge(&self, image: &[u8], [top, left]: [usize; 2], tap_bytes: usize, row: &mut [u8]) {
        let Self { input, window, dilation, zero, .. } = *self;
        let pixel_bytes = input.channels * self.number_size;
        let taps = window.size[1];
        let line_bytes = taps * tap_bytes;
        for i in 0..window.size[0] {
            let line = &mut row[i * line_bytes..][..line_bytes];
            let y = top.wrapping_add(i * dilation[0]);
            if y >= input.height {
                line.fill(zero);
                continue;
            }
            let pixels = &image[y * input.width * pixel_bytes..];
            if self.is_joined(tap_bytes) {
                let taps_before = if left < input.width { 0 } else { left.wrapping_neg().min(taps) };
                let first = left.wrapping_add(taps_before).min(input.width);
                let taps_inside = (input.width - first).min(taps - taps_before);
                let (before, rest) = line.split_at_mut(taps_before * tap_bytes);
                let (inside, after) = rest.split_at_mut(taps_inside * tap_bytes);
                before.fill(zero);
                inside.copy_from_slice(&pixels[first * pixel_bytes..][..inside.len()]);
                after.fill(zero);
                continue;
            }
            for (j, tap) in line.chunks_exact_mut(tap_bytes).enumerate() {
                let x = left.wrapping_add(j * dilation[1]);
                match x < input.width {
                    true => tap.copy_from_slice(&pixels[x * pixel_bytes..][..tap_bytes]),
                    false => tap.fill(zero),
                }
            }
        }
    }

    /// Whether taps of so many bytes follow each other in the image, so that a line of the window is one run there.
    fn is_joined(&self, tap_bytes: usize) -> bool {
        self.dilation[1] == 1 && tap_bytes == self.input.channels * self.number_size
    }
}

/// The bytes under a window: so many lines, each of so many runs.
#[derive(Clone, Copy)]
struct Runs {
    lines: usize,
    line_step: usize,
    runs: usize,
    run_step: usize,
    len: usize,
}

impl Runs {
    /// How far [`Runs::copy`] reads.
    fn reach(self) -> usize {
        let last_line = self.lines.saturating_sub(1).saturating_mul(self.line_step);
        let last_run = self.runs.saturating_sub(1).saturating_mul(self.run_step);
        last_line.saturating_add(last_run).saturating_add(self.len.next_multiple_of(TILE_ROW))
    }

    /// Copies one run after another, in whole vectors. Each run overwrites what the one before has copied too much.
    ///
    /// # Safety
    /// `from` must have [so many](Runs::reach) bytes, and `to` room for all runs and one more line.
    #[inline(always)]
    unsafe fn copy(self, from: *const u8, mut to: *mut u8) {
        const HALF_LINE: usize = TILE_ROW / 2;
        type Line = [u8; TILE_ROW];
        // SAFETY: the caller's promise.
        unsafe {
            match (self.runs, self.len) {
                // A shorter store less often straddles two cache lines.
                (1, 1..=HALF_LINE) => return self.copy_short::<HALF_LINE>(from, to),
                (1, 1..=TILE_ROW) => return self.copy_short::<TILE_ROW>(from, to),
                _ => {}
            }
            for line in 0..self.lines {
                for run in 0..self.runs {
                    let from = from.add(line * self.line_step + run * self.run_step).cast::<Line>();
                    for index in 0..self.len.div_ceil(TILE_ROW) {
                        to.cast::<Line>().add(index).write(from.add(index).read());
                        // Or the loop would become a call of `memcpy`, which costs more than a short run does.
                        compiler_fence(SeqCst);
                    }
                    to = to.add(self.len);
                }
            }
        }
    }

    /// [`Runs::copy`] where each line is one run of at most so many bytes, as in a network's first layer.
    #[inline(always)]
    unsafe fn copy_short<const BYTES: usize>(self, from: *const u8, to: *mut u8) {
        for line in 0..self.lines {
            // SAFETY: as for `copy`.
            unsafe {
                let run = from.add(line * self.line_step).cast::<[u8; BYTES]>().read();
                to.add(line * self.len).cast::<[u8; BYTES]>().write(run);
            }
        }
    }
}
