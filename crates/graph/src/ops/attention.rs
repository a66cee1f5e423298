//! Multi-head self-attention.

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, Slice};

use super::reduce::softmax;
use super::rules::{Array, Backprop, Checked, Differentiable, Rules, exactly};
use crate::error::Error;
use crate::value::ValueId;

/// `(qkv)`: `softmax(q · kᵀ / √depth) · v` for each head.
///
/// The input is N,T,3·D: each token's query, key and value, and each of those one head after another. The output is
/// N,T,D.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attention {
    /// How many heads share the features.
    pub heads: usize,
}

/// One head of one sample.
struct Head {
    sample: usize,
    index: usize,
    heads: usize,
    depth: usize,
}

impl Head {
    /// Its columns in the queries, keys or values, which are parts 0, 1 and 2, or in the output, as part 0.
    fn columns(&self, part: usize) -> Slice {
        let start = (part * self.heads + self.index) * self.depth;
        Slice::from(start..start + self.depth)
    }

    fn read<'a>(&self, array: &'a Array, part: usize) -> ArrayView2<'a, f64> {
        let tokens = array.index_axis(Axis(0), self.sample).slice_axis_move(Axis(1), self.columns(part));
        tokens.into_dimensionality().expect("a sample is a matrix")
    }

    fn write<'a>(&self, array: &'a mut Array, part: usize) -> ArrayViewMut2<'a, f64> {
        let tokens = array.index_axis_mut(Axis(0), self.sample).slice_axis_move(Axis(1), self.columns(part));
        tokens.into_dimensionality().expect("a sample is a matrix")
    }

    fn scale(&self) -> f64 {
        (self.depth as f64).sqrt().recip()
    }

    /// The attention that each token pays to each.
    fn weights(&self, qkv: &Array) -> Array2<f64> {
        softmax(self.read(qkv, 0).dot(&self.read(qkv, 1).t()) * self.scale(), 1)
    }
}

impl Attention {
    fn each_head(self, qkv: &[usize]) -> impl Iterator<Item = Head> + use<> {
        let Self { heads } = self;
        let depth = qkv[2] / 3 / heads;
        ndarray::indices((qkv[0], heads)).into_iter().map(move |(sample, index)| Head {
            sample,
            index,
            heads,
            depth,
        })
    }
}

impl Rules for Attention {
    fn name(&self) -> &str {
        "attention"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        match exactly(inputs)? {
            [&[batch, tokens, width]] if width.is_multiple_of(self.heads.saturating_mul(3)) => {
                Ok(vec![vec![batch, tokens, width / 3]])
            }
            [qkv] => Err(format!(
                "cannot share {qkv:?} among the queries, keys and values of {} heads",
                self.heads
            )),
        }
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [qkv] = exactly(inputs)?;
        let mut y = Array::zeros(self.shapes(&[qkv.shape()])?.remove(0));
        for head in self.each_head(qkv.shape()) {
            head.write(&mut y, 0).assign(&head.weights(qkv).dot(&head.read(qkv, 2)));
        }
        Ok(vec![y])
    }

    fn operations(&self, inputs: &[&[usize]], outputs: f64) -> f64 {
        4.0 * outputs * inputs[0][1] as f64
    }
}

impl Differentiable for Attention {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let [qkv] = back.inputs();
        back.give(qkv, |graph| graph.add(AttentionGradient(*self), &[qkv, dy]))
    }
}

/// `(qkv, dy)`: the gradient of an [`Attention`]'s input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AttentionGradient(pub Attention);

impl Rules for AttentionGradient {
    fn name(&self) -> &str {
        "attention gradient"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [qkv, _] = exactly(inputs)?;
        Ok(vec![qkv.into()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let [qkv, dy] = exactly(inputs)?;
        let mut dx = Array::zeros(qkv.shape());
        for head in self.0.each_head(qkv.shape()) {
            let [queries, keys, values] = [0, 1, 2].map(|part| head.read(qkv, part));
            let dy = head.read(dy, 0);
            let weights = head.weights(qkv);
            let weighted = dy.dot(&values.t()) * &weights;
            let totals = weighted.sum_axis(Axis(1)).insert_axis(Axis(1));
            let scores = (weighted - &weights * &totals) * head.scale();
            head.write(&mut dx, 0).assign(&scores.dot(&keys));
            head.write(&mut dx, 1).assign(&scores.t().dot(&queries));
            head.write(&mut dx, 2).assign(&weights.t().dot(&dy));
        }
        Ok(vec![dx])
    }

    /// Twice the forward pass's. That kernels compute the weights again does not count.
    fn operations(&self, inputs: &[&[usize]], outputs: f64) -> f64 {
        2.0 * self.0.operations(inputs, outputs / 3.0)
    }
}
