//! A slow interpreter in `f64`: the oracle of every pass and every back end.
//!
//! It runs a graph at any stage. Layouts mean nothing to it.

use ndarray::ArrayD;

use crate::builder::only_axis;
use crate::error::{Error, ErrorKind};
use crate::graph::Graph;
use crate::node::Node;
use crate::ops::rules::{Array, Checked, Rules, reshaped};
use crate::ops::{Accumulate, MaxPool, UnaryGradient};
use crate::value::{Origin, Value, ValueId, Variable};

/// The numbers that a graph runs on.
#[derive(Clone, Copy, Debug)]
pub struct Arguments<'a> {
    /// One for each of the graph's inputs.
    pub inputs: &'a [ArrayD<f64>],
    /// All parameters, one after another.
    pub weights: &'a [f64],
    /// All state, one piece after another.
    pub state: &'a [f64],
    /// The source of dropout's masks.
    pub seed: u64,
}

/// What a graph computed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Results {
    /// One for each of the graph's outputs.
    pub outputs: Vec<ArrayD<f64>>,
    /// Of each weight; zeros, unless the graph was [differentiated](crate::passes::differentiate).
    pub gradient: Vec<f64>,
}

/// Runs all nodes, those of a backward pass too.
pub fn interpret(graph: &Graph, arguments: &Arguments<'_>) -> Result<Results, Error> {
    let weights = Variable::offsets(graph.params());
    let state = Variable::offsets(graph.states());
    let shapes = graph.inputs().iter().map(|port| &graph[port.value].shape[..]);
    if !shapes.eq(arguments.inputs.iter().map(ArrayD::shape))
        || weights.last() != Some(&arguments.weights.len())
        || state.last() != Some(&arguments.state.len())
    {
        return Err(Error::new(ErrorKind::Input, "", "gets inputs, weights or state of the wrong size"));
    }

    let given = |value: &Value| match &value.origin {
        Origin::Input(index) => Some(arguments.inputs[*index].clone()),
        Origin::Params(params) => {
            Some(array(value, arguments.weights[weights[params.start]..].iter().copied()))
        }
        Origin::State(index) => Some(array(value, arguments.state[state[*index]..].iter().copied())),
        Origin::Constant(_) => constant(value),
        Origin::Computed => None,
    };
    let mut arrays: Vec<_> = graph.values().iter().map(given).collect();
    let mut gradient = vec![0.0; arguments.weights.len()];
    for node in graph.nodes() {
        let read = |value: ValueId| arrays[value.0].as_ref().expect("nodes are in running order");
        if node.op == Accumulate.into()
            && let Origin::Params(params) = &graph[node.inputs[0]].origin
        {
            let sums = gradient[weights[params.start]..].iter_mut();
            sums.zip(read(node.inputs[1])).for_each(|(sum, term)| *sum += term);
        }
        let outputs = evaluate(node, read, arguments.seed)
            .map_err(|fault| Error::new(ErrorKind::Input, &node.source.name, fault))?;
        for (value, output) in node.outputs.iter().zip(outputs) {
            assert_eq!(output.shape(), graph[*value].shape, "the rules of {} disagree", node.kind());
            arrays[value.0] = Some(output);
        }
    }
    let outputs = graph.outputs().iter().filter_map(|port| arrays[port.value.0].clone()).collect();
    Ok(Results { outputs, gradient })
}

/// The numbers of a value that is a constant.
pub(crate) fn constant(value: &Value) -> Option<Array> {
    let Origin::Constant(numbers) = &value.origin else { return None };
    Some(array(value, numbers.iter().map(|&number| number.into())))
}

/// An array of the first `numbers`.
fn array(value: &Value, numbers: impl Iterator<Item = f64>) -> Array {
    Array::from_shape_vec(&value.shape[..], numbers.take(value.size()).collect())
        .expect("the sizes were checked")
}

/// A node's outputs, with its epilogue.
pub(crate) fn evaluate<'a>(
    node: &Node,
    read: impl Fn(ValueId) -> &'a Array,
    seed: u64,
) -> Checked<Vec<Array>> {
    let rules = node.op.rules();
    let inputs: Vec<_> = node.inputs.iter().map(|&input| read(input)).collect();
    let mut outputs = rules.evaluate(&inputs, seed)?;
    let spread = |channels: ValueId, y: &Array| {
        let axis =
            rules.channel_axis(y.ndim()).expect("only operations with channels have a scale or a bias");
        reshaped(read(channels), &only_axis(y.shape(), axis))
    };
    if let Some(scale) = node.epilogue.scale {
        outputs[0] = &outputs[0] * spread(scale, &outputs[0]);
    }
    if let Some(bias) = node.epilogue.bias {
        outputs[0] = &outputs[0] + spread(bias, &outputs[0]);
    }
    if let Some(levels) = node.epilogue.product_levels {
        outputs[0] = levels.round(&outputs[0]);
    }
    if let Some(addend) = node.epilogue.addend {
        outputs[0] += read(addend);
    }
    if let Some(window) = node.epilogue.pool {
        outputs = MaxPool { window }.evaluate(&[&outputs[0]], seed)?;
    }
    if node.epilogue.keeps_input {
        outputs.push(outputs[0].clone());
    }
    if let Some(activation) = node.epilogue.activation {
        outputs[0] = activation.apply(&outputs[0]);
    }
    if let Some((function, kept)) = node.epilogue.slope {
        outputs = UnaryGradient(function).evaluate(&[read(kept), &outputs[0]], seed)?;
    }
    if let Some(levels) = node.epilogue.result_levels {
        outputs[0] = levels.round(&outputs[0]);
    }
    Ok(outputs)
}
