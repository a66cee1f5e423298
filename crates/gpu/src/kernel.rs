//! One run of a WGSL program: its text, its operands and its numbers.
//!
//! Sizes and offsets are numbers in a uniform `p`, and no part of the text. So one compiled program serves every batch
//! and picture size, and a network needs a few dozen.

use std::fmt::Write;

use crate::slot::Slot;

/// The groups in a row of the grid. Devices allow 65,535.
pub(crate) const GRID: u32 = 32_768;
/// The threads in a group, unless a kernel says otherwise.
pub(crate) const THREADS: usize = 256;

/// Compilers may assume that no float is NaN or infinite, so these look at the bits.
const PRELUDE: &str = "
fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }
fn is_finite(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) < 0x7f800000u; }
fn larger(a: f32, b: f32) -> f32 { return select(b, a, (a > b || is_nan(a)) && !is_nan(b)); }
fn smaller(a: f32, b: f32) -> f32 { return select(b, a, (a < b || is_nan(a)) && !is_nan(b)); }
";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Operand {
    pub slot: Slot,
    pub is_written: bool,
}

/// What a kernel reads or writes at one index. Indices always count floats.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Element {
    Float,
    /// Four floats. The slot and the index must be multiples of four.
    Vector,
    /// The bits of a float.
    Word,
}

#[derive(Clone, Default)]
pub(crate) struct Kernel {
    pub operands: Vec<Operand>,
    /// The fields of `p`, which has the operands' offsets before them.
    pub numbers: Vec<u32>,
    offsets: String,
    fields: String,
    code: String,
    pub groups: usize,
    /// The most turns that one thread's loops make in all.
    pub turns: usize,
    /// Whether a number was too large for its field.
    pub has_overflowed: bool,
    uses_units: bool,
}

impl Kernel {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    /// Gives the text `name(i)`.
    pub(crate) fn reads(self, name: &str, slot: Slot) -> Self {
        self.operand(name, Operand { slot, is_written: false }, Element::Float)
    }

    pub(crate) fn reads_as(self, name: &str, slot: Slot, element: Element) -> Self {
        self.operand(name, Operand { slot, is_written: false }, element)
    }

    /// Also gives it `p.has_name`, which is 0 if there is no such operand.
    pub(crate) fn may_read(self, name: &str, slot: Option<Slot>, element: Element) -> Self {
        self.reads_as(name, slot.unwrap_or(Slot::NOTHING), element)
            .flag(&format!("has_{name}"), slot.is_some())
    }

    /// Gives the text `name(i)` and `set_name(i, value)`.
    pub(crate) fn writes(self, name: &str, slot: Slot) -> Self {
        self.writes_as(name, slot, Element::Float)
    }

    pub(crate) fn writes_as(self, name: &str, slot: Slot, element: Element) -> Self {
        self.operand(name, Operand { slot, is_written: true }, element)
    }

    /// Gives the text `give_name(i, value)`, which adds to the gradient row, and overwrites anything else.
    pub(crate) fn gives(self, name: &str, slot: Slot) -> Self {
        self.writes(name, slot).flag(&format!("{name}_adds"), slot.is_gradient()).with(&format!(
            "fn give_{name}(i: i32, value: f32) {{
                if p.{name}_adds != 0 {{ set_{name}(i, {name}(i) + value); }} else {{ set_{name}(i, value); }}
            }}"
        ))
    }

    fn operand(mut self, name: &str, operand: Operand, element: Element) -> Self {
        self.operands.push(operand);
        let binding = self.operands.len();
        let (element, shift) = match element {
            Element::Float => ("f32", ""),
            Element::Vector => ("vec4f", ">> 2u"),
            Element::Word => ("u32", ""),
        };
        let place = format!("{name}_page[(p.{name}_start + i) {shift}]");
        _ = write!(self.offsets, "{name}_start: i32, ");
        _ = writeln!(
            self.code,
            "@group(0) @binding({binding}) var<storage, read_write> {name}_page: array<{element}>;
            fn {name}(i: i32) -> {element} {{ return {place}; }}"
        );
        if operand.is_written {
            _ = writeln!(self.code, "fn set_{name}(i: i32, value: {element}) {{ {place} = value; }}");
        }
        self
    }

    /// Gives the text `p.name`, as the next three do.
    pub(crate) fn int(mut self, name: &str, value: impl TryInto<i32>) -> Self {
        let value = value.try_into().ok();
        self.has_overflowed |= value.is_none();
        self.field(name, "i32", value.unwrap_or(1).cast_unsigned())
    }

    pub(crate) fn flag(self, name: &str, value: bool) -> Self {
        self.int(name, value)
    }

    pub(crate) fn float(self, name: &str, value: f32) -> Self {
        self.field(name, "f32", value.to_bits())
    }

    pub(crate) fn word(self, name: &str, value: u32) -> Self {
        self.field(name, "u32", value)
    }

    /// Gives the text `p.name_y` and `p.name_x`.
    pub(crate) fn pair<T: TryInto<i32>>(self, name: &str, [y, x]: [T; 2]) -> Self {
        self.int(&format!("{name}_y"), y).int(&format!("{name}_x"), x)
    }

    fn field(mut self, name: &str, kind: &str, bits: u32) -> Self {
        _ = write!(self.fields, "{name}: {kind}, ");
        self.numbers.push(bits);
        self
    }

    /// Adds declarations to the text.
    pub(crate) fn with(mut self, code: &str) -> Self {
        _ = writeln!(self.code, "{code}");
        self
    }

    /// Lets the text use `f16` and the matrix units, and gives its body the number of its `subgroup`.
    pub(crate) fn using_units(self) -> Self {
        Self { uses_units: true, ..self }
    }

    pub(crate) fn turning(self, turns: usize) -> Self {
        Self { turns, ..self }
    }

    /// Runs `body` in so many groups of so many threads. It sees their numbers as `group` and `t`.
    pub(crate) fn in_groups(self, groups: usize, threads: usize, body: &str) -> Self {
        let subgroup = if self.uses_units { "@builtin(subgroup_id) subgroup: u32" } else { "" };
        Self { groups, ..self }.int("groups", groups).with(&format!(
            "@compute @workgroup_size({threads})
            fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32, {subgroup}) {{
                let group = i32(id.y * {GRID}u + id.x);
                let t = i32(local);
                if group < p.groups {{ {body} }}
            }}"
        ))
    }

    /// Runs `body` on a thread of its own for each `i` below `count`.
    pub(crate) fn for_each(self, count: usize, body: &str) -> Self {
        let call = format!("let i = group * {THREADS} + t; if i < p.count {{ one(i); }}");
        self.int("count", count).with(&format!("fn one(i: i32) {{ {body} }}")).in_groups(
            count.div_ceil(THREADS),
            THREADS,
            &call,
        )
    }

    pub(crate) fn source(&self) -> String {
        let Self { offsets, fields, code, .. } = self;
        let enabled = if self.uses_units { "enable f16; enable wgpu_cooperative_matrix;" } else { "" };
        format!(
            "{enabled}struct Numbers {{ {offsets}{fields} }}\n@group(0) @binding(0) var<uniform> p: Numbers;{PRELUDE}{code}"
        )
    }
}
