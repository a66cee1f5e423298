//! Products of narrow numbers: bytes, or bf16. An instruction multiplies four bytes of depth, a *group*, at once.
//!
//! A convolution's task gathers the windows of some pixels as rows (im2col), which stay in L2 while panels of weights
//! pass over them. The sums of a few rows are handed on to be finished while they are in L1.

mod gather;
mod unit;
#[cfg(target_arch = "x86_64")]
mod vectors;

use std::ops::Range;

pub(crate) use self::gather::Windows;
pub(crate) use self::unit::Unit;
use crate::ahead::{Streams, share};
use crate::cpu::CHUNK;
use crate::parts::{PANEL, even_parts, panel_columns};
use crate::shared::Shared;
use crate::tiles::{GROUP, Operands, Row, SIDE, TILE};
use crate::{Buffer, Cpu, Image, Isa};

/// The groups in one sweep over the rows.
const SWEEP_GROUPS: usize = 256;
/// Weights of up to so many bytes stay in L2 from band to band.
const CACHED_WEIGHTS: usize = 256 << 10;
/// The most pixels in a band with such weights, and with others, whose way from memory it spreads over more.
const SHORT_BAND: usize = 96;
const LONG_BAND: usize = 256;
/// The most bytes of windows in a band, unless it would have fewer than [`MIN_BAND`] pixels.
const GATHERED: usize = 400 << 10;
const MIN_BAND: usize = 64;

/// A convolution with one group of channels, from its input to its sums.
///
/// Packed weights are panels of [`PANEL`] outputs. Each has some rows of its user's own, and then a row for each group
/// of depth, with zeros up to a whole tile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NarrowConv {
    pub unit: Unit,
    pub windows: Windows,
    pub outputs: usize,
    /// The rows that a panel starts with.
    pub header: usize,
    pub placement: Placement,
}

/// Where in the output each place of the window has its first channel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placement {
    pub start: usize,
    pub sample_step: usize,
    pub row_step: usize,
    pub pixel_step: usize,
}

impl Placement {
    /// Each pixel of these images, in order.
    pub(crate) fn whole(output: Image) -> Self {
        Self { start: 0, sample_step: output.size(), row_step: output.row(), pixel_step: output.channels }
    }
}

/// Fills the bytes with the narrow numbers for the floats.
pub(crate) type Rounding<'a> = &'a (dyn Fn(Isa, &[f32], &mut [u8]) + Sync);

#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    Narrow(&'a [u8]),
    Wide(&'a [f32], Rounding<'a>),
}

impl<'a> Input<'a> {
    /// As numbers of so many bytes, which are made in `room` unless they are there.
    pub(crate) fn narrow(self, cpu: &Cpu, size: usize, room: &'a mut Buffer) -> &'a [u8] {
        let len = if let Self::Wide(floats, _) = self { floats.len() * size } else { 0 };
        self.narrow_into(cpu, size, room.first(len.div_ceil(GROUP)))
    }

    /// The same with a `room` that is large enough.
    pub(crate) fn narrow_into(self, cpu: &Cpu, size: usize, room: &'a mut [f32]) -> &'a [u8] {
        let (floats, rounding) = match self {
            Self::Narrow(bytes) => return bytes,
            Self::Wide(floats, rounding) => (floats, rounding),
        };
        let bytes = &mut bytemuck::cast_slice_mut(room)[..floats.len() * size];
        cpu.for_chunks(bytes, CHUNK * size, |start, bytes| {
            rounding(cpu.isa(), &floats[start / size..][..bytes.len() / size], bytes);
        });
        bytes
    }

    fn bytes(self) -> &'a [u8] {
        match self {
            Self::Narrow(bytes) => bytes,
            Self::Wide(floats, _) => bytemuck::cast_slice(floats),
        }
    }
}

/// The complete sums of a few pixels for one panel.
pub(crate) struct Piece<'a> {
    pub sums: &'a mut [Row],
    pub header: &'a [Row],
    pub places: Places<'a>,
}

/// Where a piece's results go.
#[derive(Clone, Copy)]
pub(crate) struct Places<'a> {
    /// Of each row's pixel in the output.
    offsets: &'a [usize],
    first_column: usize,
    pub columns: usize,
    /// From an element to the one that the next piece is likely to have in its place.
    pub lead: usize,
}

impl<'a> Places<'a> {
    pub(crate) fn new(offsets: &'a [usize], columns: Range<usize>, lead: usize) -> Self {
        Self { offsets, first_column: columns.start, columns: columns.len(), lead }
    }

    /// Shows `visit` each row's offset in the output, and its columns. Those of a whole panel have a constant length there.
    #[inline(always)]
    pub(crate) fn each_row(self, rows: &mut [Row], mut visit: impl FnMut(usize, &mut [f32])) {
        let rows = rows.iter_mut().zip(self.offsets);
        if self.columns == PANEL {
            for (row, offset) in rows {
                visit(offset + self.first_column, row);
            }
        } else {
            for (row, offset) in rows {
                visit(offset + self.first_column, &mut row[..self.columns]);
            }
        }
    }
}

/// How the work is cut into tasks: bands of pixels, and in each band shares of the panels.
#[derive(Clone, Copy)]
struct Plan {
    pixels: usize,
    /// The rows that the unit takes at once.
    strip: usize,
    bands: usize,
    shares: usize,
}

impl Plan {
    fn band(self, index: usize) -> Range<usize> {
        let start = |index: usize| index * self.pixels.div_ceil(self.strip) / self.bands * self.strip;
        start(index)..start(index + 1).min(self.pixels)
    }

    fn most_rows(self) -> usize {
        self.pixels.div_ceil(self.strip).div_ceil(self.bands) * self.strip
    }
}

impl NarrowConv {
    fn groups(&self) -> usize {
        self.windows.row_bytes().div_ceil(GROUP)
    }

    /// The rows in a panel of packed weights.
    pub(crate) fn panel_height(&self) -> usize {
        self.header + self.groups().next_multiple_of(TILE)
    }

    /// The rows in all panels.
    pub(crate) fn packed_height(&self) -> usize {
        self.outputs.div_ceil(PANEL).strict_mul(self.panel_height())
    }

    /// Whether the input's pixels serve as the rows, just as they lie.
    fn reads_in_place(&self) -> bool {
        self.windows.is_pointwise()
            && self.windows.row_bytes().is_multiple_of(GROUP)
            && self.unit.reads_any_rows()
    }

    fn plan(&self, cpu: &Cpu, pixels: usize, is_wide: bool) -> Plan {
        let panels = self.outputs.div_ceil(PANEL);
        let is_cached = self.packed_height() * size_of::<Row>() <= CACHED_WEIGHTS;
        let longest = if is_cached { SHORT_BAND } else { LONG_BAND };
        let strip = self.unit.strip();
        let strips = pixels.div_ceil(strip);
        let most = (GATHERED / self.windows.row_bytes().max(1)).clamp(MIN_BAND, longest);
        let bands = strips.div_ceil(most / strip);
        let times = cpu.share_among(bands);
        if times > 1 && (is_cached || panels < times) && pixels >= SIDE * bands * times / 2 {
            return Plan { pixels, strip, bands: (bands * times).min(strips), shares: 1 };
        }
        // Each share gathers the windows again. Where there is nothing to gather, small tasks even out best.
        let is_free = self.reads_in_place() && !(is_wide && times == 1) && bands < 8 * cpu.threads();
        Plan { pixels, strip, bands, shares: if is_free { panels } else { times.min(panels) } }
    }

    /// Hands `finish` the sums of each pixel and panel once.
    pub(crate) fn run(
        &self,
        cpu: &Cpu,
        x: Input,
        samples: usize,
        packed: &[Row],
        finish: &(dyn Fn(Piece) + Sync),
    ) {
        assert!(packed.len() >= self.packed_height(), "the weights were not packed for {self:?}");
        let pixels = samples * self.windows.places();
        if pixels == 0 {
            return;
        }
        let plan = self.plan(cpu, pixels, matches!(x, Input::Wide(..)));
        let mut workspace;
        // A pixel that one task alone reads is rounded there, in cache.
        let x = match x {
            Input::Wide(..) if !(self.windows.is_pointwise() && plan.shares == 1) => {
                workspace = cpu.workspace();
                Input::Narrow(x.narrow(cpu, self.windows.number_size, &mut workspace))
            }
            _ => x,
        };
        let rows = plan.most_rows();
        let room = rows * self.windows.row_step() / GROUP;
        let scratch_len = rows * PANEL + room * if self.unit.is_wide() { 4 } else { 2 };
        cpu.run(plan.bands * plan.shares, scratch_len, |task, scratch| {
            let (sums, scratch) = scratch.split_at_mut(rows * PANEL);
            let band = plan.band(task / plan.shares);
            let (a, a_step) = self.rows(cpu.isa(), x, band.clone(), rows, bytemuck::cast_slice_mut(scratch));
            let mut offsets = [0; LONG_BAND];
            self.windows.offsets(self.placement, band.start, &mut offsets[..band.len()]);
            let pixel_bytes = x.bytes().len() / pixels;
            let next = band.end * pixel_bytes..pixels.min(band.end + band.len()) * pixel_bytes;
            let next_input =
                if self.windows.is_strided() || plan.shares > 1 { &[] } else { &x.bytes()[next] };
            let panels = self.outputs.div_ceil(PANEL);
            let own = task % plan.shares;
            let band = Band { a, a_step, offsets: &offsets[..band.len()], next_input };
            self.multiply(
                band,
                packed,
                own * panels / plan.shares..(own + 1) * panels / plan.shares,
                sums,
                finish,
            );
        });
    }

    /// The windows of a band's pixels in the form that the unit reads, and the bytes from one to the next.
    fn rows<'a>(
        &self,
        isa: Isa,
        x: Input<'a>,
        band: Range<usize>,
        most_rows: usize,
        scratch: &'a mut [u8],
    ) -> (&'a [u8], usize) {
        let row_bytes = self.windows.row_bytes();
        let step = self.windows.row_step();
        let (rounded, scratch) = scratch.split_at_mut(most_rows * step);
        let (gathered, widened) = scratch.split_at_mut(most_rows * step);
        let (x, band) = match x {
            Input::Narrow(x) => (x, band),
            Input::Wide(x, rounding) => {
                let channels = self.windows.input.channels;
                let x = &x[band.start * channels..band.end * channels];
                rounding(isa, x, &mut rounded[..band.len() * row_bytes]);
                (&*rounded, 0..band.len())
            }
        };
        if self.reads_in_place() {
            return (&x[band.start * row_bytes..], row_bytes);
        }
        self.windows.gather(isa, x, band, 0..self.windows.input.channels, gathered, step);
        if !self.unit.is_wide() {
            return (gathered, step);
        }
        isa.run(
            #[inline(always)]
            || {
                for (to, &byte) in bytemuck::cast_slice_mut::<u8, i16>(widened).iter_mut().zip(&*gathered) {
                    *to = byte.into();
                }
            },
        );
        (widened, 2 * step)
    }

    fn multiply(
        &self,
        band: Band,
        packed: &[Row],
        panels: Range<usize>,
        sums: &mut [f32],
        finish: &(dyn Fn(Piece) + Sync),
    ) {
        let strip = self.unit.strip();
        let count = band.offsets.len();
        let pieces = even_parts(count.div_ceil(strip), self.unit.piece() / strip);
        let pieces = pieces.map(|strips| strips.start * strip..strips.end * strip);
        let sweeps = self.groups().div_ceil(SWEEP_GROUPS).max(1);
        let sweep_groups = self.groups().div_ceil(sweeps).next_multiple_of(TILE);
        let ready = self.unit.set_up();
        for panel in panels.clone() {
            let (header, weights) = packed[panel * self.panel_height()..].split_at(self.header);
            let columns = panel_columns(panel, self.outputs);
            for sweep in 0..sweeps {
                let first = sweep * sweep_groups;
                let groups = sweep_groups.min(self.groups() - first);
                let (b, next) = weights[first..].split_at(groups.next_multiple_of(TILE));
                let next_weights = bytemuck::cast_slice(&next[..next.len().min(self.header + sweep_groups)]);
                let turn = (panel - panels.start) * sweeps + sweep;
                let next_input = share(band.next_input, turn, panels.len() * sweeps);
                let mut ahead = Streams::new([next_weights, next_input], self.unit.steps(count, groups));
                for rows in pieces.clone() {
                    let operands = Operands {
                        a: &band.a[rows.start * band.a_step + first * self.unit.group_bytes()..],
                        a_step: band.a_step,
                        rows: rows.len(),
                        b,
                        groups,
                        columns: columns.len(),
                        accumulate: sweep > 0,
                    };
                    // Sums that are finished at once all pass through the same lines of L1.
                    let sums = &mut sums[if sweeps == 1 { 0 } else { rows.start * PANEL }..];
                    self.unit.multiply(&ready, operands, &mut ahead, sums, PANEL);
                    if sweep + 1 == sweeps {
                        let offsets = &band.offsets[rows.start..rows.end.min(count)];
                        let lead = rows.len() * self.placement.pixel_step;
                        let places = Places::new(offsets, columns.clone(), lead);
                        finish(Piece { sums: &mut sums.as_chunks_mut().0[..offsets.len()], header, places });
                    }
                }
            }
        }
    }
}

/// One task's pixels.
struct Band<'a> {
    a: &'a [u8],
    a_step: usize,
    offsets: &'a [usize],
    /// What the next band will read.
    next_input: &'a [u8],
}

/// Packed weights, as rows.
pub(crate) fn rows(values: &[f32]) -> &[Row] {
    values.as_chunks().0
}

/// So many rows to pack weights into, which tasks write at once.
pub(crate) fn rows_to_fill(buffer: &mut Buffer, count: usize) -> Shared<'_, Row> {
    Shared::new(buffer.first(count.strict_mul(PANEL)).as_chunks_mut().0)
}

/// The rows that a vector unit holds the sums of.
const TILE_ROWS: usize = 6;
