//! One tiled product, `C = A · B`, behind linear layers, matrix products and all three passes of a convolution.
//!
//! A group of threads makes one tile of `C`. It takes the depth 16 at a time: the threads fetch the next slices of both
//! factors into registers, multiply the present ones out of shared memory, and then put the next ones there.

mod factor;
mod output;
mod tile;
mod units;

use std::fmt::Write;

pub(super) use self::factor::{Factor, Patches, Runs};
pub(super) use self::output::{Output, Spacing};
pub(super) use self::units::measure;
use crate::code::Builder;
use crate::kernel::{Element, Kernel};
use crate::tile::Tile;

/// The depth of a slice.
const STEP: usize = 16;
/// So many groups keep a large GPU busy. A product with fewer tiles has its depth split.
const BUSY: usize = 256;
/// The depth that one group takes: at least the first if it is split, and at most the second.
const DEPTHS: [usize; 2] = [256, 16_384];

/// The lengths of a product.
#[derive(Clone, Copy)]
pub(crate) struct Size {
    /// So many products are made at once.
    pub batches: usize,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
}

impl Size {
    fn tiles(self, [rows, columns]: [usize; 2]) -> usize {
        self.batches * self.rows.div_ceil(rows) * self.columns.div_ceil(columns)
    }

    /// Into how many parts the depth is split, for tiles of this shape.
    fn parts(self, tile: [usize; 2]) -> usize {
        (BUSY / self.tiles(tile)).min(self.depth / DEPTHS[0]).max(self.depth.div_ceil(DEPTHS[1])).max(1)
    }
}

pub(super) struct Product {
    pub size: Size,
    /// Its outer axis is the rows.
    pub a: Factor,
    /// Its outer axis is the columns.
    pub b: Factor,
    pub output: Output,
}

/// How a group multiplies slices that are in shared memory.
struct Multiplier {
    /// The rows and columns of its tile.
    shape: [usize; 2],
    threads: usize,
    uses_units: bool,
    /// They include `stash_a(line, run, vector)` and `stash_b`, which put a part of a slice in shared memory.
    declarations: String,
    /// The statements before the loop, in it, and after it. Those in it do nothing until `has_slice`, and the last call
    /// `put(batch, row, column, vector)`.
    start: String,
    step: String,
    finish: String,
}

impl Product {
    pub(super) fn launch(self, builder: &mut Builder) {
        let Self { size, a, b, output } = self;
        let runs = [a.runs, b.runs];
        let multiplier = match builder.settings.units {
            Some(units) => units::multiplier(units, runs),
            None => builder.settings.tile.unwrap_or_else(|| Tile::for_size(size)).multiplier(runs),
        };
        let parts = size.parts(multiplier.shape);
        if parts == 1 {
            return builder.launch(tiled(size, [&a, &b], &multiplier, &output));
        }
        // Each part is stored as a batch of its own, and a second kernel adds them up in order.
        let len = size.batches * size.rows * size.columns;
        let partial = builder.scratch(parts * len);
        builder.launch(tiled(size, [&a, &b], &multiplier, &Output::matrices(partial, size)));
        let kernel = output.putting(Kernel::new(), size, Element::Float).reads("partial", partial);
        let body = "
            var sum = 0.0;
            for (var part = 0; part < p.parts; part++) { sum += partial(part * p.count + i); }
            let row = i / p.columns;
            put_one(row / p.rows, row % p.rows, i % p.columns, sum);";
        builder.launch(kernel.int("parts", parts).turning(parts).for_each(len, body));
    }
}

fn tiled(size: Size, [a, b]: [&Factor; 2], multiplier: &Multiplier, output: &Output) -> Kernel {
    let Multiplier { shape, threads, uses_units, declarations, start, step, finish } = multiplier;
    let [height, width] = *shape;
    let parts = size.parts(*shape);
    let mut kernel = output.putting(Kernel::new(), size, output.element(size));
    let [mut before, mut fetch, mut stash] = [const { String::new() }; 3];
    for (name, factor, outer, first, side) in
        [("a", a, size.rows, "top", height), ("b", b, size.columns, "left", width)]
    {
        let lens = factor.lens(outer, size.depth);
        kernel = factor.addressing(kernel, name, lens, factor.element(lens));
        if *uses_units {
            kernel =
                kernel.using_units().may_read(&format!("{name}_largest"), factor.largest, Element::Float);
        }
        // Each thread fetches the same run of four from several lines.
        let across = if factor.runs == Runs::Depth { STEP } else { side } / 4;
        let (line_start, run_start) =
            if factor.runs == Runs::Depth { (first, "next") } else { ("next", first) };
        let places = if factor.element(lens) == Element::Vector { 1 } else { 4 };
        let mut runs = String::new();
        for place in 0..places {
            _ = writeln!(
                runs,
                "let {name}_run{place} = {name}_run({run_start} + t % {across} * 4 + {place});"
            );
        }
        let mut lines = String::new();
        let mut takes = String::new();
        for number in 0..side * STEP / 4 / threads {
            let line = format!("t / {across} + {}", number * threads / across);
            _ = writeln!(lines, "let {name}_line{number} = {name}_line({line_start} + {line}, batch);");
            let taken =
                (0..places).map(|place| format!("{name}_take({name}_line{number} + {name}_run{place})"));
            _ = writeln!(takes, "{name}_next{number} = vec4f({});", taken.collect::<Vec<_>>().join(", "));
            _ = writeln!(before, "var {name}_next{number} = vec4f();");
            _ = writeln!(stash, "stash_{name}({line}, t % {across}, {name}_next{number});");
        }
        let (fixed, moving) = if factor.runs == Runs::Depth { (lines, runs) } else { (runs, lines) };
        before += &fixed;
        fetch += &(moving + &takes);
    }
    let body = format!(
        "let left = group % p.across * {width};
        let top = group / p.across % p.down * {height};
        let layer = group / p.across / p.down;
        let batch = layer % p.batches;
        let begin = layer / p.batches * p.part;
        let end = min(begin + p.part, p.depth);
        {before}{start}
        for (var next = begin; next < end + {STEP}; next += {STEP}) {{
            if next < end {{ {fetch} }}
            let has_slice = next > begin;
            {step}
            workgroupBarrier();
            {stash}
            workgroupBarrier();
        }}
        {finish}"
    );
    let kernel = kernel.int("across", size.columns.div_ceil(width)).int("down", size.rows.div_ceil(height));
    let kernel = kernel.int("batches", size.batches).int("depth", size.depth);
    let kernel = kernel.int("part", size.depth.div_ceil(parts).next_multiple_of(STEP));
    kernel.with(declarations).in_groups(parts * size.tiles(*shape), *threads, &body)
}
