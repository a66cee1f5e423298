mod finish;
mod packed;
mod stack;
mod weight_gradient;

use self::finish::Finish;
pub use self::packed::PackedLinear;
pub use self::stack::matmul;
use crate::activation::Rows;
use crate::panels::Matrix;
use crate::parts::{PANEL, panel_columns};
use crate::product::{Addend, Product, Walk, bias_row};
use crate::shared::Shared;
use crate::{Activation, Cpu, Ending, Floats};

/// Rows of `B` packed at once: long enough runs for the prefetcher, and well inside L2.
const PACKED_DEPTH: usize = 384;
/// A task has at least this many rows, over which it spreads the cost of packing.
const MIN_ROWS: usize = 24;
/// A task has at most this many rows, so that its part of `A` stays in L2 from one sweep to the next.
const MAX_ROWS: usize = 512;

/// `y = x · weightᵀ + bias`, where `x` is `[batch, inputs]` and `weight` is `[outputs, inputs]`.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    inputs: usize,
    outputs: usize,
    relu: bool,
    /// What follows the ReLU.
    activation: Activation,
}

impl Linear {
    /// A layer with so many features on each side; neither may be zero.
    pub fn new(inputs: usize, outputs: usize) -> Self {
        assert!(inputs > 0 && outputs > 0, "a linear layer needs inputs and outputs");
        Self { inputs, outputs, relu: false, activation: Activation::Identity }
    }

    /// Makes [`Linear::forward`] apply ReLU. Pass the output's gradient through
    /// [`relu_backward`](crate::relu_backward) before the other methods.
    #[must_use]
    pub fn relu(self, relu: bool) -> Self {
        Self { relu, ..self }
    }

    /// Makes the forward pass end with `activation`.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { relu: activation == Activation::Relu, activation: activation.after_product(), ..self }
    }

    /// The multiplications and additions in a forward pass over so many input values.
    pub fn operations(&self, values: usize) -> usize {
        2 * values * self.outputs
    }

    /// Overwrites `y`.
    pub fn forward(&self, cpu: &Cpu, x: &[f32], weight: &[f32], bias: Option<&[f32]>, y: &mut [f32]) {
        self.forward_with(cpu, x, weight, bias, Ending::default(), y);
    }

    /// The same with an `ending`, whose tensors must be `f32`.
    pub fn forward_with(
        &self,
        cpu: &Cpu,
        x: &[f32],
        weight: &[f32],
        bias: Option<&[f32]>,
        ending: Ending,
        y: &mut [f32],
    ) {
        assert!(bias.is_none_or(|bias| bias.len() == self.outputs), "the bias has the wrong length");
        self.batch(x, weight, y);
        self.times(cpu, x, Matrix::Columns(weight, self.inputs), bias, ending, y);
    }

    /// Overwrites `dx` with the input's gradient.
    pub fn input_gradient(&self, cpu: &Cpu, weight: &[f32], dy: &[f32], dx: &mut [f32]) {
        self.input_gradient_with(cpu, weight, dy, Ending::default(), dx);
    }

    /// The same with an `ending`, whose tensors must be `f32`.
    pub fn input_gradient_with(&self, cpu: &Cpu, weight: &[f32], dy: &[f32], ending: Ending, dx: &mut [f32]) {
        self.batch(dx, weight, dy);
        Self::new(self.outputs, self.inputs).times(
            cpu,
            dy,
            Matrix::Rows(weight, self.inputs),
            None,
            ending,
            dx,
        );
    }

    /// The forward pass with a `weight` that has a row for each input.
    fn times(
        &self,
        cpu: &Cpu,
        x: &[f32],
        weight: Matrix,
        bias: Option<&[f32]>,
        ending: Ending,
        y: &mut [f32],
    ) {
        let finish = Finish::new(self.relu, self.activation, ending, y.len());
        let size = [x.len() / self.inputs, self.inputs, self.outputs];
        if size[0] > 2 * MAX_ROWS {
            return self.pack_and_multiply(cpu, x, weight, bias, &finish, y);
        }
        MatMul { bias, finish, ..MatMul::new(size, Matrix::Rows(x, self.inputs), weight) }.run(cpu, y);
    }

    /// Adds to the gradients of the weight and the bias.
    pub fn add_weight_gradient(
        &self,
        cpu: &Cpu,
        x: &[f32],
        dy: &[f32],
        dw: &mut [f32],
        db: Option<&mut [f32]>,
    ) {
        self.batch(x, dw, dy);
        self.add_outer_products(cpu, x, dy, dw);
        let Some(db) = db else { return };
        assert_eq!(db.len(), self.outputs, "the bias has the wrong length");
        crate::columns::add_sums(cpu, Floats::F32(dy), db);
    }

    fn batch(&self, x: &[f32], weight: &[f32], y: &[f32]) -> usize {
        let batch = x.len() / self.inputs;
        let expected =
            [batch * self.inputs, self.outputs.strict_mul(self.inputs), batch.strict_mul(self.outputs)];
        assert_eq!(
            [x.len(), weight.len(), y.len()],
            expected,
            "input, weight and output do not fit {self:?}"
        );
        batch
    }
}

/// The rows in a task, at most `limit`, for a result with so many `rows` and `panels` of columns.
fn band(cpu: &Cpu, rows: usize, panels: usize, limit: usize) -> usize {
    let most = rows.div_ceil(cpu.threads().div_ceil(panels)).clamp(MIN_ROWS, limit);
    rows.div_ceil(rows.div_ceil(most).max(1)).max(1)
}

/// `C = A · B` on all threads. Each element is summed by one task, in order, so the split changes no bit.
struct MatMul<'a> {
    /// Rows, depth and columns.
    size: [usize; 3],
    a: Matrix<'a>,
    b: Matrix<'a>,
    bias: Option<&'a [f32]>,
    finish: Finish<'a>,
}

impl<'a> MatMul<'a> {
    fn new(size: [usize; 3], a: Matrix<'a>, b: Matrix<'a>) -> Self {
        Self { size, a, b, bias: None, finish: Finish::default() }
    }

    fn run(&self, cpu: &Cpu, c: &mut [f32]) {
        let [m, k, n] = self.size;
        if m == 0 || k == 0 {
            return;
        }
        let panels = n.div_ceil(PANEL);
        let band = band(cpu, m, panels, MAX_ROWS);
        let run = k.div_ceil(k.div_ceil(PACKED_DEPTH)).next_multiple_of(8);
        let c = Shared::new(c);
        cpu.run(m.div_ceil(band) * panels, run * PANEL, |task, packed| {
            let top = task / panels * band;
            let columns = panel_columns(task % panels, n);
            let rows = band.min(m - top);
            let bias = bias_row(self.bias.map(|bias| &bias[columns.clone()]));
            for first in (0..k).step_by(run) {
                let depth = run.min(k - first);
                self.b.from(first, columns.start).pack(cpu.isa(), [depth, columns.len()], packed);
                let addend = if first == 0 { self.finish.addend } else { Addend::Output };
                let relu = self.finish.relu && first + depth == k;
                let product = self.a.from(top, first).times([rows, depth], packed, columns.len());
                let bias = if first == 0 { &bias } else { product.bias };
                let product = Product { bias, addend, relu, ..product };
                // SAFETY: each task has its own band of rows in its own panel of columns.
                unsafe { product.write(cpu.isa(), &c, top * n + columns.start, Walk::line(rows, n)) };
            }
            let rows = Rows { start: top * n + columns.start, count: rows, step: n, len: columns.len() };
            // SAFETY: as above.
            unsafe { self.finish.apply(cpu.isa(), &c, rows) };
        });
    }
}
