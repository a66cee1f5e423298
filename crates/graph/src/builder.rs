//! Adding values and nodes. Each shape is inferred at once, so no pass meets an unknown one.

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Error, ErrorKind};
use crate::graph::Graph;
use crate::layout::Layout;
use crate::node::{Epilogue, Node, Source};
use crate::ops::{Binary, Expand, Op, Reshape, Slice, Sum};
use crate::value::{DType, Origin, Port, Value, ValueId, Variable, element_count};

impl Graph {
    /// Says that the nodes from here on belong to the layer `name`.
    pub fn enter(&mut self, name: &str) {
        self.source = Source { name: name.into(), number: self.source.number + 1, backward: false };
    }

    /// Adds an input.
    pub fn input(&mut self, name: &str, shape: &[usize]) -> Result<ValueId, Error> {
        let value = self.new_value(shape, Origin::Input(self.inputs.len()))?;
        self.inputs.push(Port { name: name.into(), value });
        Ok(value)
    }

    /// Makes `value` an output.
    pub fn output(&mut self, name: &str, value: ValueId) {
        self.outputs.push(Port { name: name.into(), value });
    }

    /// Declares the next parameter, and returns its value, which any number of nodes may read.
    pub fn param(&mut self, key: &str, shape: &[usize], trains: bool) -> Result<ValueId, Error> {
        let value = self.new_value(shape, Origin::Params(self.params.len()..self.params.len() + 1))?;
        self.params.push(Variable { key: key.into(), shape: shape.into(), trains });
        Ok(value)
    }

    /// Declares the next piece of state, and returns its value.
    pub fn state(&mut self, key: &str, shape: &[usize]) -> Result<ValueId, Error> {
        let value = self.new_value(shape, Origin::State(self.states.len()))?;
        self.states.push(Variable { key: key.into(), shape: shape.into(), trains: false });
        Ok(value)
    }

    /// A value that holds these numbers, row-major.
    pub fn constant(&mut self, shape: &[usize], numbers: impl Into<Arc<[f32]>>) -> Result<ValueId, Error> {
        let numbers = numbers.into();
        if element_count(shape) != Some(numbers.len()) {
            return Err(self.fault(format!("cannot shape {} numbers as {shape:?}", numbers.len())));
        }
        self.new_value(shape, Origin::Constant(numbers))
    }

    /// Adds a node, and returns its first output.
    pub fn add(&mut self, op: impl Into<Op>, inputs: &[ValueId]) -> Result<ValueId, Error> {
        self.add_biased(op, inputs, None)
    }

    /// [`Graph::add`] for a convolution or a linear layer, with any bias for each of its channels.
    pub fn add_biased(
        &mut self,
        op: impl Into<Op>,
        inputs: &[ValueId],
        bias: Option<ValueId>,
    ) -> Result<ValueId, Error> {
        self.add_scaled(op, inputs, None, bias)
    }

    /// The same, with any factor for each channel, which comes before the bias and gets no gradient.
    pub fn add_scaled(
        &mut self,
        op: impl Into<Op>,
        inputs: &[ValueId],
        scale: Option<ValueId>,
        bias: Option<ValueId>,
    ) -> Result<ValueId, Error> {
        let outputs = self.push(op.into(), inputs, Epilogue { scale, bias, ..Epilogue::default() })?;
        outputs.first().copied().ok_or_else(|| self.fault("gives no output"))
    }

    /// Adds a node that has `N` outputs.
    pub fn add_with_outputs<const N: usize>(
        &mut self,
        op: impl Into<Op>,
        inputs: &[ValueId],
    ) -> Result<[ValueId; N], Error> {
        let outputs = self.push(op.into(), inputs, Epilogue::default())?;
        outputs.try_into().map_err(|_| self.fault(format!("does not give {N} outputs")))
    }

    /// Combines two values that broadcast as in NumPy, whatever their ranks.
    pub fn binary(&mut self, op: Binary, a: ValueId, b: ValueId) -> Result<ValueId, Error> {
        let rank = self.shape(a)?.len().max(self.shape(b)?.len());
        let inputs = [self.with_rank(a, rank)?, self.with_rank(b, rank)?];
        self.add(op, &inputs)
    }

    /// Combines each element with one number.
    pub fn binary_scalar(&mut self, op: Binary, a: ValueId, b: f32) -> Result<ValueId, Error> {
        let b = self.constant(&vec![1; self.shape(a)?.len()], [b])?;
        self.add(op, &[a, b])
    }

    /// The same elements in another shape. Like the three below, it adds no node that would change nothing.
    pub fn reshape(&mut self, x: ValueId, shape: &[usize]) -> Result<ValueId, Error> {
        if self.shape(x)? == shape { Ok(x) } else { self.add(Reshape { shape: shape.into() }, &[x]) }
    }

    /// Broadcasts `x` to `shape`.
    pub fn expand(&mut self, x: ValueId, shape: &[usize]) -> Result<ValueId, Error> {
        let x = self.with_rank(x, shape.len())?;
        if self.shape(x)? == shape { Ok(x) } else { self.add(Expand { shape: shape.into() }, &[x]) }
    }

    /// A range of one axis.
    pub fn slice(&mut self, x: ValueId, axis: usize, range: Range<usize>) -> Result<ValueId, Error> {
        let is_whole = range.start == 0 && self.shape(x)?.get(axis) == Some(&range.end);
        if is_whole { Ok(x) } else { self.add(Slice { axis, range }, &[x]) }
    }

    /// Undoes a broadcast from `shape`, which has the rank of `x`, by adding up.
    pub(crate) fn sum_to(&mut self, x: ValueId, shape: &[usize]) -> Result<ValueId, Error> {
        let axes: Vec<_> = (0..shape.len()).filter(|&axis| shape[axis] != self[x].shape[axis]).collect();
        if axes.is_empty() { Ok(x) } else { self.add(Sum { axes }, &[x]) }
    }

    /// Shapes a number for each channel so that it broadcasts along `axis` of `like`.
    pub(crate) fn along(&mut self, channels: ValueId, axis: usize, like: ValueId) -> Result<ValueId, Error> {
        let shape = only_axis(&self[like].shape, axis);
        self.reshape(channels, &shape)
    }

    /// The sum of `x` for each channel along `axis`.
    pub(crate) fn channel_sums(&mut self, x: ValueId, axis: usize) -> Result<ValueId, Error> {
        let shape = only_axis(&self[x].shape, axis);
        let sums = self.sum_to(x, &shape)?;
        self.reshape(sums, &shape[axis..=axis])
    }

    /// An error of the layer that is being added.
    pub(crate) fn fault(&self, fault: impl Into<String>) -> Error {
        Error::new(ErrorKind::Node, &self.source.name, fault)
    }

    pub(crate) fn new_value(&mut self, shape: &[usize], origin: Origin) -> Result<ValueId, Error> {
        element_count(shape).ok_or_else(|| self.fault(format!("cannot have a tensor of shape {shape:?}")))?;
        let layout = Layout::plain(shape.len());
        self.values.push(Value { dtype: DType::F32, shape: shape.into(), layout, origin });
        Ok(ValueId(self.values.len() - 1))
    }

    fn push(&mut self, op: Op, inputs: &[ValueId], epilogue: Epilogue) -> Result<Vec<ValueId>, Error> {
        let shapes = inputs.iter().map(|&input| self.shape(input)).collect::<Result<Vec<_>, _>>()?;
        let shapes = op.rules().shapes(&shapes).map_err(|fault| self.fault(fault))?;
        for (name, row) in [("scale", epilogue.scale), ("bias", epilogue.bias)] {
            let Some(row) = row else { continue };
            let axis = op
                .rules()
                .channel_axis(shapes[0].len())
                .ok_or_else(|| self.fault(format!("takes no {name}")))?;
            let channels = shapes[0][axis];
            let given = self.shape(row)?;
            if given != [channels] {
                return Err(self.fault(format!("needs a {name} of [{channels}], not {given:?}")));
            }
        }
        let mut outputs = Vec::new();
        for (index, shape) in shapes.iter().enumerate() {
            let output = self.new_value(shape, Origin::Computed)?;
            self.values[output.0].dtype = op.rules().dtype(index);
            outputs.push(output);
        }
        let source = self.source.clone();
        self.nodes.push(Node { op, inputs: inputs.into(), epilogue, outputs: outputs.clone(), source });
        Ok(outputs)
    }

    fn shape(&self, value: ValueId) -> Result<&[usize], Error> {
        self.get(value)
            .map(|value| &value.shape[..])
            .ok_or_else(|| self.fault("gets a value of another graph"))
    }

    /// Puts axes of length 1 in front.
    fn with_rank(&mut self, x: ValueId, rank: usize) -> Result<ValueId, Error> {
        let shape = self.shape(x)?;
        let shape = [&vec![1; rank.saturating_sub(shape.len())], shape].concat();
        self.reshape(x, &shape)
    }
}

/// `shape` with a length of 1 on all other axes.
pub(crate) fn only_axis(shape: &[usize], axis: usize) -> Vec<usize> {
    (0..shape.len()).map(|other| if other == axis { shape[axis] } else { 1 }).collect()
}
