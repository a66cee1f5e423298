//! The choice of a tile, and its inner loop in `f32`.

use std::fmt::Write;

use super::{BUSY, Multiplier, Runs, STEP, Size};
use crate::tile::{Tile, pairs};

impl Tile {
    /// The blocks of 4 × 4 along each side of a thread's share.
    fn blocks(self) -> usize {
        if matches!(self, Self::Large | Self::Tall) { 2 } else { 1 }
    }

    /// The largest that wastes little beyond the edges, and still leaves work for the whole device.
    pub(super) fn for_size(size: Size) -> Self {
        let covered = |tile: Self| size.tiles(tile.shape()) * tile.shape().iter().product::<usize>();
        let suits = |&tile: &Self| {
            4 * covered(tile) <= 5 * covered(Self::Small)
                && size.tiles(tile.shape()) * size.parts(tile.shape()) >= BUSY / 2
        };
        Self::ALL.into_iter().find(suits).unwrap_or(Self::Small)
    }

    /// A slice lies in shared memory as vectors of four, which run as they do in its factor. Either way a thread reads a
    /// block of 4 × 4 as four vectors, and neighbouring threads read neighbouring vectors.
    pub(super) fn multiplier(self, runs: [Runs; 2]) -> Multiplier {
        let shape = self.shape();
        let blocks = self.blocks();
        let [down, across] = shape.map(|side| side / 4 / blocks);
        let mut declarations = String::new();
        let mut step = format!("if has_slice {{ for (var chunk = 0; chunk < {}; chunk++) {{", STEP / 4);
        for (name, side, runs, own) in [
            ("a", shape[0], runs[0], format!("t / {across}")),
            ("b", shape[1], runs[1], format!("t % {across}")),
        ] {
            // One vector more than a side needs puts the rows in different banks.
            let pitch = side / 4 + 1;
            let place = match runs {
                Runs::Depth => format!("(line % 4 * 4 + run) * {pitch} + line / 4"),
                Runs::Outer => format!("line * {pitch} + run"),
            };
            _ = writeln!(
                declarations,
                "var<workgroup> {name}_slice: array<vec4f, {}>;
                fn stash_{name}(line: i32, run: i32, vector: vec4f) {{ {name}_slice[{place}] = vector; }}",
                STEP * pitch
            );
            for (block, vector) in pairs(blocks, 4) {
                let row = match runs {
                    Runs::Depth => format!("{} + chunk", 4 * vector),
                    Runs::Outer => format!("4 * chunk + {vector}"),
                };
                let column = block * side / 4 / blocks;
                _ = writeln!(
                    step,
                    "let {name}{block}_{vector} = {name}_slice[({row}) * {pitch} + {own} + {column}];"
                );
            }
        }

        let element = |name: &str, runs: Runs, block: usize, outer: usize, depth: usize| match runs {
            Runs::Depth => format!("{name}{block}_{outer}[{depth}]"),
            Runs::Outer => format!("{name}{block}_{depth}[{outer}]"),
        };
        let mut start = String::new();
        let mut sums = Vec::new();
        for (row, column) in pairs(4 * blocks, blocks) {
            _ = write!(start, "var c{row}_{column} = vec4f();");
            sums.push(format!("c{row}_{column}"));
        }
        for (depth, column) in pairs(4, blocks) {
            let right: Vec<_> = (0..4).map(|outer| element("b", runs[1], column, outer, depth)).collect();
            _ = writeln!(step, "let right{depth}_{column} = vec4f({});", right.join(", "));
            for row in 0..4 * blocks {
                let left = element("a", runs[0], row / 4, row % 4, depth);
                _ = writeln!(
                    step,
                    "c{row}_{column} = fma(vec4f({left}), right{depth}_{column}, c{row}_{column});"
                );
            }
        }
        // A loop compiles the epilogue once, and not for each vector.
        let finish = format!(
            "var sums = array({});
            for (var number = 0; number < {}; number++) {{
                let row = number / {blocks};
                let down = (row / 4 * {down} + t / {across}) * 4 + row % 4;
                put(layer, top + down, left + (number % {blocks} * {across} + t % {across}) * 4, sums[number]);
            }}",
            sums.join(", "),
            sums.len()
        );
        Multiplier {
            shape,
            threads: down * across,
            uses_units: false,
            declarations,
            start,
            step: step + "}}",
            finish,
        }
    }
}
