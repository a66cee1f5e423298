use crate::Cpu;
use crate::block::{each_block, load, padded, store};
use crate::product::{Addend, PANEL, Product, Walk, bias_row, panel_columns};
use crate::shared::Shared;
use crate::transpose::transpose_into;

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
}

impl Linear {
    /// A layer with so many features on each side; neither may be zero.
    pub fn new(inputs: usize, outputs: usize) -> Self {
        assert!(inputs > 0 && outputs > 0, "a linear layer needs inputs and outputs");
        Self { inputs, outputs, relu: false }
    }

    /// Makes [`Linear::forward`] apply ReLU. Pass the output's gradient through
    /// [`relu_backward`](crate::relu_backward) before the other methods.
    #[must_use]
    pub fn relu(self, relu: bool) -> Self {
        Self { relu, ..self }
    }

    /// Overwrites `y`.
    pub fn forward(&self, cpu: &Cpu, x: &[f32], weight: &[f32], bias: Option<&[f32]>, y: &mut [f32]) {
        assert!(bias.is_none_or(|bias| bias.len() == self.outputs), "the bias has the wrong length");
        let size = [self.batch(x, weight, y), self.inputs, self.outputs];
        MatMul { bias, relu: self.relu, ..MatMul::new(size, Matrix::Plain(x), Matrix::Transposed(weight)) }
            .run(cpu, y);
    }

    /// Overwrites `dx` with the input's gradient.
    pub fn input_gradient(&self, cpu: &Cpu, weight: &[f32], dy: &[f32], dx: &mut [f32]) {
        let size = [self.batch(dx, weight, dy), self.outputs, self.inputs];
        MatMul::new(size, Matrix::Plain(dy), Matrix::Plain(weight)).run(cpu, dx);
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
        let size = [self.outputs, self.batch(x, dw, dy), self.inputs];
        MatMul { accumulate: true, ..MatMul::new(size, Matrix::Transposed(dy), Matrix::Plain(x)) }
            .run(cpu, dw);
        let Some(db) = db else { return };
        assert_eq!(db.len(), self.outputs, "the bias has the wrong length");
        crate::columns::add_sums(cpu, dy, db);
    }

    fn batch(&self, x: &[f32], weight: &[f32], y: &[f32]) -> usize {
        let batch = x.len() / self.inputs;
        let expected = [batch * self.inputs, self.outputs * self.inputs, batch * self.outputs];
        assert_eq!(
            [x.len(), weight.len(), y.len()],
            expected,
            "input, weight and output do not fit {self:?}"
        );
        batch
    }
}

#[derive(Clone, Copy)]
enum Matrix<'a> {
    /// Stored row after row.
    Plain(&'a [f32]),
    /// Stored column after column.
    Transposed(&'a [f32]),
}

/// `C = A · B` on all threads. Each element is summed by one task, in order, so the split changes no bit.
struct MatMul<'a> {
    /// Rows, depth and columns.
    size: [usize; 3],
    a: Matrix<'a>,
    b: Matrix<'a>,
    bias: Option<&'a [f32]>,
    accumulate: bool,
    relu: bool,
}

impl<'a> MatMul<'a> {
    fn new(size: [usize; 3], a: Matrix<'a>, b: Matrix<'a>) -> Self {
        Self { size, a, b, bias: None, accumulate: false, relu: false }
    }

    fn run(&self, cpu: &Cpu, c: &mut [f32]) {
        let [m, k, n] = self.size;
        if m == 0 || k == 0 {
            return;
        }
        let panels = n.div_ceil(PANEL);
        let band = m.div_ceil(cpu.threads().div_ceil(panels)).clamp(MIN_ROWS, MAX_ROWS);
        let band = m.div_ceil(m.div_ceil(band));
        let run = k.div_ceil(k.div_ceil(PACKED_DEPTH)).next_multiple_of(8);
        let (a, row_step, depth_step) = match self.a {
            Matrix::Plain(a) => (a, k, 1),
            Matrix::Transposed(a) => (a, 1, m),
        };
        let c = Shared::new(c);
        cpu.run(m.div_ceil(band) * panels, run * PANEL, |task, packed| {
            let (top, columns) = (task / panels * band, panel_columns(task % panels, n));
            let rows = band.min(m - top);
            let bias = bias_row(self.bias.map(|bias| &bias[columns.clone()]));
            for first in (0..k).step_by(run) {
                let depth = run.min(k - first);
                self.pack(cpu, [first, columns.start], [depth, columns.len()], packed);
                let (a, walks) = (
                    &a[top * row_step + first * depth_step..],
                    [Walk::line(rows, row_step), Walk::line(depth, depth_step)],
                );
                let (addend, relu) =
                    (Addend::output_if(first > 0 || self.accumulate), self.relu && first + depth == k);
                let product = Product { addend, relu, ..Product::new(a, walks, packed, columns.len()) };
                let product = if first == 0 { Product { bias: &bias, ..product } } else { product };
                // SAFETY: each task has its own band of rows in its own panel of columns.
                unsafe { product.write(cpu.isa(), &c, top * n + columns.start, Walk::line(rows, n)) };
            }
        });
    }

    /// Copies a rectangle of `B` into padded rows. What the padding holds reaches no result.
    fn pack(&self, cpu: &Cpu, [top, left]: [usize; 2], [rows, columns]: [usize; 2], packed: &mut [f32]) {
        let ([_, k, n], width) = (self.size, padded(columns));
        match self.b {
            Matrix::Transposed(b) => {
                transpose_into(
                    cpu.isa(),
                    &b[left * k + top..],
                    k,
                    [columns, rows],
                    packed,
                    (0..).step_by(width),
                );
            }
            Matrix::Plain(b) => cpu.isa().run(
                #[inline(always)]
                || {
                    for (row, to) in packed.chunks_exact_mut(width).take(rows).enumerate() {
                        let from = &b[(top + row) * n + left..];
                        each_block(
                            columns,
                            #[inline(always)]
                            |start, len| store(to, start, len, load(from, start, len)),
                        );
                    }
                },
            ),
        }
    }
}
