//! What each operation must say about itself.

use ndarray::ArrayD;

use crate::error::Error;
use crate::graph::Graph;
use crate::layout::Layout;
use crate::node::Node;
use crate::ops::Binary;
use crate::value::{DType, Origin, Value, ValueId};

/// What the interpreter computes with.
pub(crate) type Array = ArrayD<f64>;

/// A fault reads on from the layer's name: "needs images, but gets [2, 9]".
pub(crate) type Checked<T> = Result<T, String>;

pub(crate) trait Rules {
    /// What it is called, in words for people.
    fn name(&self) -> &str;

    /// The shape of each output, if the inputs fit.
    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>>;

    /// The outputs, computed in the most obvious way. The inputs fit. `seed` is that of the pass.
    fn evaluate(&self, inputs: &[&Array], seed: u64) -> Checked<Vec<Array>>;

    /// The layouts that its kernels want, given those that the inputs have. By default all are plain.
    fn layouts(&self, inputs: &[&Value], output: &[usize]) -> Layouts {
        Layouts::images(inputs, &[], Layout::plain(output.len()))
    }

    /// The multiplications and additions in its products, for so many `outputs`.
    fn operations(&self, _inputs: &[&[usize]], _outputs: f64) -> f64 {
        0.0
    }

    /// The type of the output of this number.
    fn dtype(&self, _output: usize) -> DType {
        DType::F32
    }

    /// The axis of an output of this rank along which an epilogue's scale and bias run, if it can have them.
    fn channel_axis(&self, _rank: usize) -> Option<usize> {
        None
    }

    /// Whether the same inputs are known to give the same outputs in each pass.
    fn is_pure(&self) -> bool {
        true
    }
}

pub(crate) trait Differentiable {
    /// [Gives](Backprop::give) each input its gradient, from `dy`, that of the first output before any epilogue.
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error>;
}

/// The inputs of an operation that takes `N`.
pub(crate) fn exactly<T: Copy, const N: usize>(inputs: &[T]) -> Checked<[T; N]> {
    inputs.try_into().map_err(|_| format!("takes {N} inputs, not {}", inputs.len()))
}

pub(crate) fn check_axis(axis: usize, shape: &[usize]) -> Checked<()> {
    if axis < shape.len() { Ok(()) } else { Err(format!("gets {shape:?}, which has no axis {axis}")) }
}

/// The same elements, row-major, in another shape.
pub(crate) fn reshaped(array: &Array, shape: &[usize]) -> Array {
    array.to_shape(shape).expect("the shape rule has counted the elements").into_owned()
}

pub(crate) struct Layouts {
    pub inputs: Vec<Layout>,
    /// Of each output that has its rank, and of an addend. Other outputs are plain.
    pub output: Layout,
}

impl Layouts {
    /// The inputs of these numbers have their channels last, and the others are plain.
    pub(crate) fn images(inputs: &[&Value], images: &[usize], output: Layout) -> Self {
        let layout = |(index, input): (usize, &&Value)| match images.contains(&index) {
            true => Layout::channels_last(input.shape.len()),
            false => Layout::plain(input.shape.len()),
        };
        Self { inputs: inputs.iter().enumerate().map(layout).collect(), output }
    }

    /// One layout for all inputs and the output.
    pub(crate) fn all(inputs: &[&Value], layout: Layout) -> Self {
        Self { inputs: vec![layout.clone(); inputs.len()], output: layout }
    }

    /// The layout in which to bring these values together. One that is not plain was chosen for some kernel, and
    /// is the likeliest to be wanted again.
    pub(crate) fn common<'a>(values: impl Iterator<Item = &'a Value>, rank: usize) -> Layout {
        let mut chosen = values.filter(|value| !value.layout.is_plain(&value.shape));
        chosen.next().map_or_else(|| Layout::plain(rank), |value| value.layout.clone())
    }
}

/// The backward pass while it is being built, at one node of the forward pass.
pub(crate) struct Backprop<'a> {
    pub graph: &'a mut Graph,
    pub node: &'a Node,
    /// For each value of the forward pass, whether it needs a gradient.
    pub learned: &'a [bool],
    /// For each value of the forward pass, the sum of its gradients so far.
    pub gradients: &'a mut [Option<ValueId>],
}

impl Backprop<'_> {
    pub(crate) fn inputs<const N: usize>(&self) -> [ValueId; N] {
        exactly(&self.node.inputs).expect("the shape rule has counted the inputs")
    }

    pub(crate) fn shape(&self, value: ValueId) -> Vec<usize> {
        self.graph[value].shape.clone()
    }

    /// If `value` needs a gradient, adds the one that `make` builds to those it has.
    pub(crate) fn give(
        &mut self,
        value: ValueId,
        make: impl FnOnce(&mut Graph) -> Result<ValueId, Error>,
    ) -> Result<(), Error> {
        if !self.learned[value.0] {
            return Ok(());
        }
        let gradient = make(self.graph)?;
        add_gradient(self.graph, self.gradients, value, gradient)
    }
}

/// Adds `gradient` to the sum for `value` or, if that is a parameter, to the gradient row.
pub(crate) fn add_gradient(
    graph: &mut Graph,
    gradients: &mut [Option<ValueId>],
    value: ValueId,
    gradient: ValueId,
) -> Result<(), Error> {
    if matches!(graph[value].origin, Origin::Params(_)) {
        return graph.add_with_outputs(Accumulate, &[value, gradient]).map(|[]| ());
    }
    gradients[value.0] = Some(match gradients[value.0] {
        Some(earlier) => graph.add(Binary::Add, &[earlier, gradient])?,
        None => gradient,
    });
    Ok(())
}

/// `(parameter, gradient)`: adds to the parameter's part of the gradient row. It has no output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Accumulate;

impl Rules for Accumulate {
    fn name(&self) -> &str {
        "accumulate"
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let [param, gradient] = exactly(inputs)?;
        if param == gradient {
            Ok(Vec::new())
        } else {
            Err(format!("gives {param:?} a gradient of {gradient:?}"))
        }
    }

    fn evaluate(&self, _: &[&Array], _: u64) -> Checked<Vec<Array>> {
        Ok(Vec::new())
    }
}
