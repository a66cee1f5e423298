//! The nodes that can run in integers.

use fatwood_graph::ops::IntegerProduct;
use ndarray::{Array1, ArrayD, ArrayView1, Axis};
use rten_onnx::onnx::NodeProto;

use super::draft::{Constants, Draft, float, int, operator};

/// The weights of a convolution with one group, or of a linear layer.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a> {
    pub weight: &'a ArrayD<f32>,
    /// That of the outputs.
    pub axis: usize,
    pub bias: Option<&'a ArrayD<f32>>,
}

impl<'a> Weights<'a> {
    /// Those of a node that can run in integers.
    pub(super) fn of(node: &NodeProto, constants: &'a Constants) -> Option<Self> {
        let weight = constants.get(node.input.get(1)?)?;
        let is_plain_gemm = || {
            int(node, "transA", 0) == 0 && ["alpha", "beta"].map(|name| float(node, name, 1.0)) == [1.0; 2]
        };
        let axis = match (operator(node), weight.ndim()) {
            ("Conv", 4) if int(node, "group", 1) == 1 => 0,
            ("Gemm", 2) if is_plain_gemm() => usize::from(int(node, "transB", 0) == 0),
            ("MatMul", 2) => 1,
            _ => return None,
        };
        let outputs = weight.len_of(Axis(axis));
        let bias = match node.input.get(2).filter(|name| !name.is_empty()) {
            Some(name) => Some(constants.get(name).filter(|bias| bias.shape() == [outputs])?),
            None => None,
        };
        let fits = node.output.len() == 1 && weight.len() / outputs <= IntegerProduct::MAX_DEPTH;
        fits.then_some(Self { weight, axis, bias })
    }
}

/// Multiplies each slice along `axis` by its factor.
pub(super) fn scaled(weight: &ArrayD<f32>, axis: usize, factors: &Array1<f32>) -> ArrayD<f32> {
    let mut scaled = weight.clone();
    for (mut slice, &factor) in scaled.axis_iter_mut(Axis(axis)).zip(factors) {
        slice *= factor;
    }
    scaled
}

/// The largest magnitude in each slice along `axis`.
pub(super) fn magnitudes(weight: &ArrayD<f32>, axis: usize) -> Array1<f32> {
    weight
        .axis_iter(Axis(axis))
        .map(|slice| slice.fold(0.0, |most: f32, number| most.max(number.abs())))
        .collect()
}

/// Moves each batch normalization into the convolution before it, so that no runtime needs floats between the two.
pub(super) fn fold_norms(draft: &mut Draft, constants: &mut Constants) {
    let readers = draft.readers();
    for conv in 0..draft.graph.node.len() {
        let node = &draft.graph.node[conv];
        let Some(&[norm]) = node.output.first().and_then(|output| readers.get(output)).map(Vec::as_slice)
        else {
            continue;
        };
        let Some((weight, bias)) = folded(node, &draft.graph.node[norm], constants) else { continue };
        draft.replace(conv, 1, weight, constants);
        draft.replace(conv, 2, bias.into_dyn(), constants);
        // The normalization is left with no output, and is pruned.
        draft.graph.node[conv].output = std::mem::take(&mut draft.graph.node[norm].output);
    }
    draft.prune();
}

/// The weight and the bias that do the work of both nodes, if those are a convolution and a batch normalization.
fn folded(conv: &NodeProto, norm: &NodeProto, constants: &Constants) -> Option<(ArrayD<f32>, Array1<f32>)> {
    let is_pair = operator(conv) == "Conv" && operator(norm) == "BatchNormalization";
    if !is_pair || norm.output.len() != 1 || int(norm, "training_mode", 0) != 0 {
        return None;
    }
    let weight = constants.get(conv.input.get(1)?)?;
    let outputs = *weight.shape().first()?;
    let row = |name: Option<&String>| -> Option<ArrayView1<'_, f32>> {
        constants
            .get(name?)?
            .view()
            .into_dimensionality()
            .ok()
            .filter(|row: &ArrayView1<'_, f32>| row.len() == outputs)
    };
    let deviation = (&row(norm.input.get(4))? + float(norm, "epsilon", 1e-5)).sqrt();
    let factors = &row(norm.input.get(1))? / deviation;
    let mut centred = -&row(norm.input.get(3))?;
    if let Some(bias) = conv.input.get(2).filter(|name| !name.is_empty()) {
        centred += &row(Some(bias))?;
    }
    Some((scaled(weight, 0, &factors), centred * &factors + row(norm.input.get(2))?))
}
