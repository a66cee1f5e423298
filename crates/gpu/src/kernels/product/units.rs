//! The inner loop of a product on a GPU's matrix units, which multiply `f16` and add in `f32`.
//!
//! Gradients are often far below the smallest `f16`. Each is measured before its products, multiplied by the power of two
//! that brings its largest element near the largest `f16`, and the sums are divided by that again. This is loss scaling for
//! each tensor and step by itself: it has no state to save, and never skips a step.

use std::fmt::Write;

use fatwood_graph::Span;

use super::{Multiplier, Runs, STEP};
use crate::code::Builder;
use crate::kernel::Kernel;
use crate::kernels::Site;
use crate::kernels::reduce::{Combine, Reduction};
use crate::settings::Units;
use crate::slot::Slot;
use crate::tile::pairs;

/// The side of a tile. Each of four subgroups has a quarter.
const SIDE: usize = 64;
/// The halves that are added to each line in shared memory, to spread it over the banks.
const GAP: usize = 8;

/// The slot of the largest size in a node's input, if that may be a gradient that has to fit `f16`.
pub(crate) fn measure(builder: &mut Builder, site: &Site<'_>, input: usize) -> Option<Slot> {
    builder.settings.units.filter(|_| site.node.source.backward)?;
    let largest = builder.scratch(1);
    let span = Span { outer: 1, len: site.input(input).size(), inner: 1 };
    let kernel = Kernel::new().reads("x", site.slot(site.node.inputs[input])).writes("largest", largest);
    Reduction {
        span,
        combine: Combine::Largest,
        term: "return vec4f(abs(x(i)));",
        finish: "set_largest(0, total.x);",
    }
    .launch(builder, kernel);
    Some(largest)
}

pub(super) fn multiplier(Units { side, lanes }: Units, runs: [Runs; 2]) -> Multiplier {
    let count = SIDE / 2 / side;
    let matrix = format!("coop_mat{side}x{side}");
    let mut declarations = format!("var<workgroup> sums: array<f32, {}>;", SIDE * SIDE);
    let mut start =
        format!("let a_first = subgroup / 2u * {0}u; let b_first = subgroup % 2u * {0}u;", SIDE / 2);
    // naga refuses matrices under an `if` that it cannot prove to be the same for all threads.
    let mut step =
        format!("for (var depth = select({STEP}u, 0u, has_slice); depth < {STEP}u; depth += {side}u) {{");
    for (name, role, runs, row_major) in [("a", "A", runs[0], Runs::Depth), ("b", "B", runs[1], Runs::Outer)]
    {
        let [lines, pitch] = if runs == Runs::Depth { [SIDE, STEP + GAP] } else { [STEP, SIDE + GAP] };
        _ = writeln!(
            declarations,
            "var<workgroup> {name}_slice: array<f16, {}>;
            var<private> {name}_boost = 1.0;
            fn stash_{name}(line: i32, run: i32, vector: vec4f) {{
                let halves = vec4h(vector * {name}_boost);
                let at = line * {pitch} + 4 * run;
                {name}_slice[at] = halves.x; {name}_slice[at + 1] = halves.y;
                {name}_slice[at + 2] = halves.z; {name}_slice[at + 3] = halves.w;
            }}",
            lines * pitch
        );
        // The largest size then lies from 2¹³ to 2¹⁴.
        _ = writeln!(
            start,
            "if p.has_{name}_largest != 0 {{
                {name}_boost = bitcast<f32>(min(267u - (bitcast<u32>({name}_largest(0)) >> 23u) % 256u, 253u) << 23u);
            }}"
        );
        for block in 0..count {
            let outer = format!("({name}_first + {}u)", block * side);
            let at = match runs {
                Runs::Depth => format!("{outer} * {pitch}u + depth"),
                Runs::Outer => format!("depth * {pitch}u + {outer}"),
            };
            let load = if runs == row_major { "coopLoadT" } else { "coopLoad" };
            _ = writeln!(
                step,
                "let {name}_at{block} = {at};
                let {name}{block} = {load}<{matrix}<f16, {role}>>(&{name}_slice[{name}_at{block}], {pitch}u);"
            );
        }
    }
    let mut finish = String::new();
    for (row, column) in pairs(count, count) {
        _ = write!(start, "var c{row}_{column} = {matrix}<f32, C>();");
        _ = write!(step, "c{row}_{column} = coopMultiplyAdd(a{row}, b{column}, c{row}_{column});");
        let at = format!("(a_first + {}u) * {SIDE}u + b_first + {}u", row * side, column * side);
        _ = write!(finish, "coopStoreT(c{row}_{column}, &sums[{at}], {SIDE}u);");
    }
    let threads = 4 * lanes;
    _ = write!(
        finish,
        "workgroupBarrier();
        for (var at = 4 * t; at < {SIDE} * {SIDE}; at += 4 * {threads}) {{
            let vector = vec4f(sums[at], sums[at + 1], sums[at + 2], sums[at + 3]);
            put(layer, top + at / {SIDE}, left + at % {SIDE}, vector / a_boost / b_boost);
        }}"
    );
    Multiplier { shape: [SIDE; 2], threads, uses_units: true, declarations, start, step: step + "}", finish }
}
