//! Where the elements of a product's factors lie.
//!
//! A factor is made of lines, along each of which its elements run next to each other in memory, at least for a while.
//! A line and a place along it each give an offset and two coordinates in an image. Their sum names an element, or the
//! padding. So a convolution is a product with no copy of its patches, and the divisions stay out of the inner loop.

use crate::kernel::{Element, Kernel};
use crate::slot::Slot;

/// The axis of a factor along which its lines run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Runs {
    Depth,
    /// The product's rows or columns.
    Outer,
}

/// A window's patches of N,H,W,C images. Each is a line, which has the channels of one tap after those of another.
#[derive(Clone, Copy)]
pub(crate) struct Patches {
    pub image: [usize; 2],
    pub channels: usize,
    /// Those that one product of a batch sees.
    pub group: usize,
    /// The window's places in an image.
    pub places: [usize; 2],
    pub stride: [usize; 2],
    pub taps: [usize; 2],
    /// Where the first tap lies at the first place.
    pub origin: [i64; 2],
    /// From one tap to the next.
    pub spacing: [i64; 2],
}

#[derive(Clone, Copy)]
enum Lines {
    /// Each line starts so many floats after the last.
    Even(usize),
    Patches(Patches),
}

#[derive(Clone, Copy)]
pub(crate) struct Factor {
    slot: Slot,
    pub runs: Runs,
    lines: Lines,
    /// From one product of a batch to the next.
    batch: usize,
    /// Where its largest size is, if it was [measured](super::measure).
    pub largest: Option<Slot>,
}

/// Coordinates that lie outside any image, whatever is added to them.
const OUTSIDE: &str = "vec3i(0, -0x3fffffff, 0)";

impl Factor {
    /// A matrix whose lines start `pitch` floats apart.
    pub(crate) fn matrix(slot: Slot, runs: Runs, pitch: usize) -> Self {
        Self { slot, runs, lines: Lines::Even(pitch), batch: 0, largest: None }
    }

    pub(crate) fn patches(slot: Slot, runs: Runs, patches: Patches) -> Self {
        let Patches { image, places, stride, taps, origin, .. } = patches;
        let is_pointwise = taps == [1, 1] && stride == [1, 1] && origin == [0, 0] && places == image;
        let lines = if is_pointwise { Lines::Even(patches.channels) } else { Lines::Patches(patches) };
        Self { slot, runs, lines, batch: patches.group, largest: None }
    }

    /// The same, for a batch of products whose factors start so many floats apart.
    pub(crate) fn every(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    pub(crate) fn measured(self, largest: Option<Slot>) -> Self {
        Self { largest, ..self }
    }

    /// The number of lines, and the length of each.
    pub(super) fn lens(&self, outer: usize, depth: usize) -> [usize; 2] {
        if self.runs == Runs::Depth { [outer, depth] } else { [depth, outer] }
    }

    /// Vectors, if no run of four can be broken or askew.
    pub(super) fn element(&self, [_, run]: [usize; 2]) -> Element {
        let unit = match self.lines {
            Lines::Even(pitch) => pitch,
            Lines::Patches(patches) => patches.group,
        };
        let is_whole =
            self.slot.is_aligned() && [unit, run, self.batch].iter().all(|len| len.is_multiple_of(4));
        if is_whole { Element::Vector } else { Element::Float }
    }

    /// Gives a kernel `name_line(line, batch)`, `name_run(place)`, and `name_take(sum)` for the sum of the two.
    pub(crate) fn addressing(
        &self,
        kernel: Kernel,
        name: &str,
        [lines, run]: [usize; 2],
        element: Element,
    ) -> Kernel {
        let field = |field: &str| format!("{name}_{field}");
        let kernel = kernel.reads_as(name, self.slot, element).int(&field("batch"), self.batch);
        let kernel = kernel.int(&field("lines"), lines).int(&field("len"), run);
        let (kernel, [line, place, is_inside]) = match self.lines {
            Lines::Even(pitch) => (
                kernel.int(&field("pitch"), pitch),
                ["let at = vec3i(line * p.#_pitch, 0, 0);", "let at = vec3i(place, 0, 0);", "at.y >= 0"],
            ),
            Lines::Patches(patches) => (
                kernel
                    .pair(&field("image"), patches.image)
                    .int(&field("channels"), patches.channels)
                    .int(&field("group"), patches.group)
                    .pair(&field("places"), patches.places)
                    .pair(&field("stride"), patches.stride)
                    .int(&field("taps"), patches.taps[1].max(1))
                    .pair(&field("origin"), patches.origin)
                    .pair(&field("spacing"), patches.spacing),
                PATCHES,
            ),
        };
        let kind = if element == Element::Vector { "vec4f" } else { "f32" };
        let functions = format!(
            "fn #_line(line: i32, batch: i32) -> vec3i {{
                {line}
                return select(at + vec3i(batch * p.#_batch, 0, 0), {OUTSIDE}, line >= p.#_lines);
            }}
            fn #_run(place: i32) -> vec3i {{ {place} return select(at, {OUTSIDE}, place >= p.#_len); }}
            fn #_take(at: vec3i) -> {kind} {{ if {is_inside} {{ return #(at.x); }} return {kind}(); }}"
        );
        kernel.with(&functions.replace('#', name))
    }
}

/// The three parts of the text for patches, with `#` for the factor's name.
const PATCHES: [&str; 3] = [
    "let row = line / p.#_places_x;
    let sample = row / p.#_places_y;
    let down = (row - sample * p.#_places_y) * p.#_stride_y + p.#_origin_y;
    let across = (line - row * p.#_places_x) * p.#_stride_x + p.#_origin_x;
    let at = vec3i(((sample * p.#_image_y + down) * p.#_image_x + across) * p.#_channels, down, across);",
    "let tap = place / p.#_group;
    let row = tap / p.#_taps;
    let down = row * p.#_spacing_y;
    let across = (tap - row * p.#_taps) * p.#_spacing_x;
    let at = vec3i((down * p.#_image_x + across) * p.#_channels + place - tap * p.#_group, down, across);",
    "all(vec2u(at.yz) < vec2u(vec2i(p.#_image_y, p.#_image_x)))",
];
