use std::ops::Range;

use crate::block::padded;
use crate::math::sum_of;
use crate::panels::{Matrix, Panels};
use crate::parts::even_parts;
use crate::product::Addend;
use crate::reduce::softmax_row;
use crate::shared::Shared;
use crate::{Cpu, Isa};

/// The most queries whose scores are held at once, so that they stay in cache and memory is linear in the tokens.
const QUERIES: usize = 48;

/// Multi-head self-attention, `softmax(q · kᵀ / √depth) · v`, a head at a time.
///
/// An input row is one token's query, key and value, and each of those is one head after another. An output row is
/// the heads' results.
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    pub(crate) tokens: usize,
    pub(crate) heads: usize,
    pub(crate) depth: usize,
}

impl Attention {
    /// For samples of so many `tokens`, and heads of `depth` values. None may be zero.
    pub fn new(tokens: usize, heads: usize, depth: usize) -> Self {
        assert!(tokens > 0 && heads > 0 && depth > 0, "attention needs tokens and heads");
        // Offsets and scratch are small multiples of this, so none of them can overflow.
        let size = tokens.strict_mul(heads).strict_mul(depth);
        assert!(size <= usize::MAX >> 12, "a sample of {size} values is too large");
        Self { tokens, heads, depth }
    }

    /// The multiplications and additions in one sample's products.
    pub fn operations(&self) -> usize {
        4 * self.tokens * self.tokens * self.width()
    }

    /// Overwrites `y`.
    pub fn forward(&self, cpu: &Cpu, x: &[f32], y: &mut [f32]) {
        let Self { tokens, depth, .. } = *self;
        let isa = cpu.isa();
        let width = self.width();
        let heads = self.batch(x.len(), y.len()) * self.heads;
        let band = tokens.div_ceil(cpu.share_among(heads));
        let bands = tokens.div_ceil(band);
        let scratch = Panels::len([depth, tokens]) + Panels::len([tokens, depth]) + QUERIES * padded(tokens);
        let y = Shared::new(y);
        cpu.run(heads * bands, scratch, |task, mut scratch| {
            let (input, output) = self.offsets(task / bands);
            let top = task % bands * band;
            let [q, k, v] = self.parts(&x[input..]);
            let keys = Panels::new(isa, k.transposed(), [depth, tokens], &mut scratch);
            let values = Panels::new(isa, v, [tokens, depth], &mut scratch);
            for rows in even_parts(band.min(tokens - top), QUERIES) {
                let rows = top + rows.start..top + rows.end;
                let weights = self.weights(isa, q, &rows, keys, scratch);
                let to = (&y, output + rows.start * width, width);
                // SAFETY: each task has its own band of rows in its own head's columns.
                unsafe { values.multiply(isa, (self.scores(weights), rows.len()), Addend::None, to) };
            }
        });
    }

    /// Overwrites `dx` with the input's gradient. The attention weights are computed again, not stored.
    pub fn backward(&self, cpu: &Cpu, x: &[f32], dy: &[f32], dx: &mut [f32]) {
        assert_eq!(x.len(), dx.len(), "slices differ in length");
        let Self { tokens, depth, .. } = *self;
        let isa = cpu.isa();
        let width = self.width();
        let wide = [depth, tokens];
        let tall = [tokens, depth];
        let scores = QUERIES * padded(tokens);
        let scratch = 2 * Panels::len(wide) + Panels::len(tall) + 2 * scores + Panels::len([QUERIES, depth]);
        let dx = Shared::new(dx);
        cpu.run(self.batch(x.len(), dy.len()) * self.heads, scratch, |head, mut scratch| {
            let (input, output) = self.offsets(head);
            let [q, k, v] = self.parts(&x[input..]);
            let dy = Matrix::Rows(&dy[output..], width);
            let [keys, values] = [k, v].map(|part| Panels::new(isa, part.transposed(), wide, &mut scratch));
            let key_rows = Panels::new(isa, k, tall, &mut scratch);
            let (weights, scratch) = scratch.split_at_mut(scores);
            let (gradient, scratch) = scratch.split_at_mut(scores);
            let to = |part: usize, row: usize| (&dx, input + (3 * row + part) * width, 3 * width);

            for rows in even_parts(tokens, QUERIES) {
                let top = rows.start;
                let count = rows.len();
                let weights = self.weights(isa, q, &rows, keys, weights);
                values.multiply_padded(isa, (dy.from(top, 0), count), gradient);
                self.softmax_backward(isa, weights, gradient, padded(tokens));
                // SAFETY: each task has its own head's columns in its own sample's rows.
                unsafe { key_rows.multiply(isa, (self.scores(gradient), count), Addend::None, to(0, top)) };
                for (part, left, right) in [(1, &*gradient, q), (2, weights, dy)] {
                    let right = Panels::new(isa, right.from(top, 0), [count, depth], &mut &mut *scratch);
                    let left = (self.scores(left).transposed(), tokens);
                    // SAFETY: as above.
                    unsafe { right.multiply(isa, left, Addend::output_if(top > 0), to(part, 0)) };
                }
            }
        });
    }

    /// The attention that these `rows` of the queries pay to each token, in padded rows.
    fn weights<'a>(
        &self,
        isa: Isa,
        q: Matrix,
        rows: &Range<usize>,
        keys: Panels,
        to: &'a mut [f32],
    ) -> &'a [f32] {
        let step = padded(self.tokens);
        let scores = &mut to[..rows.len() * step];
        keys.multiply_padded(isa, (q.from(rows.start, 0), rows.len()), scores);
        self.softmax(isa, scores, step);
        scores
    }

    /// Turns rows of scores, which lie `step` apart, into weights.
    #[inline(never)]
    pub(crate) fn softmax(&self, isa: Isa, scores: &mut [f32], step: usize) {
        let tokens = self.tokens;
        let scale = self.scale();
        isa.run(
            #[inline(always)]
            || {
                for row in scores.chunks_exact_mut(step) {
                    row[tokens..padded(tokens)].fill(f32::NEG_INFINITY);
                }
                for row in scores.chunks_exact_mut(step) {
                    softmax_row(&mut row[..padded(tokens)], scale);
                }
            },
        );
    }

    /// Turns the gradient of the `weights` into that of the scores.
    #[inline(never)]
    pub(crate) fn softmax_backward(&self, isa: Isa, weights: &[f32], gradient: &mut [f32], step: usize) {
        let tokens = self.tokens;
        let scale = self.scale();
        isa.run(
            #[inline(always)]
            || {
                for gradient in gradient[..weights.len()].chunks_exact_mut(step) {
                    gradient[tokens..padded(tokens)].fill(0.0);
                }
                for (weights, gradient) in weights.chunks_exact(step).zip(gradient.chunks_exact_mut(step)) {
                    let gradient = &mut gradient[..padded(tokens)];
                    let mean =
                        sum_of([&weights[..gradient.len()], gradient], |weight, gradient| weight * gradient);
                    for (gradient, weight) in gradient.iter_mut().zip(weights) {
                        *gradient = scale * weight * (*gradient - mean);
                    }
                }
            },
        );
    }

    fn scores<'a>(&self, padded_rows: &'a [f32]) -> Matrix<'a> {
        Matrix::Rows(padded_rows, padded(self.tokens))
    }

    /// The queries, keys and values of the head that starts `x`.
    fn parts<'a>(&self, x: &'a [f32]) -> [Matrix<'a>; 3] {
        [0, 1, 2].map(|part| Matrix::Rows(&x[part * self.width()..], 3 * self.width()))
    }

    /// Where a head, counted through the whole batch, starts in the input and in the output.
    pub(crate) fn offsets(&self, head: usize) -> (usize, usize) {
        let sample = head / self.heads * self.tokens * self.width();
        let column = head % self.heads * self.depth;
        (3 * sample + column, sample + column)
    }

    pub(crate) fn width(&self) -> usize {
        self.heads * self.depth
    }

    fn scale(&self) -> f32 {
        (self.depth as f32).sqrt().recip()
    }

    /// The samples in an input and an output of these lengths.
    pub(crate) fn batch(&self, inputs: usize, outputs: usize) -> usize {
        let size = self.tokens * self.width();
        assert!(
            outputs.is_multiple_of(size) && inputs == 3 * outputs,
            "input and output do not fit {self:?}"
        );
        outputs / size
    }
}
