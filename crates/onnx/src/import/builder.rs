//! A graph under construction, which computes at once what follows from constants alone.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use fatwood_graph::ops::{self, Binary, Op, Unary};
use fatwood_graph::{Graph, Node, Origin, ValueId, element_count};
use ndarray::ArrayD;
use rten_onnx::onnx::DataType;

use super::MAX_WHOLE;
use super::fault::{Fault, Result, misfit, require, unsupported};
use super::quantized::Quantized;
use crate::file::{MAX_FOLDED, Model, is_float};

/// A value of up to so many elements may be a shape or a setting, and is always computed if it can be.
const SMALL: usize = 64;
/// The most elements of all larger ones that are computed together. The engine computes any others.
const BUDGET: usize = 1 << 24;
/// The most elements of an input whose numbers become part of a program.
const MAX_BOUND: usize = 4096;
/// The most axes of a value.
const MAX_RANK: usize = 32;

pub(super) struct Builder<'a> {
    model: &'a Model,
    pub graph: Graph,
    /// The numbers of each constant, without the graph's rounding to `f32`.
    folded: HashMap<ValueId, ArrayD<f64>>,
    /// The index of the node whose first output a value is.
    producers: HashMap<ValueId, usize>,
    budget: usize,
    /// The weights that were read as settings, by their numbers.
    pub settings: HashSet<usize>,
    pub quantized: Quantized,
}

impl<'a> Builder<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        Self {
            model,
            graph: Graph::new(),
            folded: HashMap::new(),
            producers: HashMap::new(),
            budget: BUDGET,
            settings: HashSet::new(),
            quantized: Quantized::default(),
        }
    }

    pub(super) fn shape(&self, value: ValueId) -> Vec<usize> {
        self.graph[value].shape.clone()
    }

    pub(super) fn rank(&self, value: ValueId) -> usize {
        self.graph[value].shape.len()
    }

    pub(super) fn size(&self, value: ValueId) -> usize {
        self.graph[value].size()
    }

    pub(super) fn tensor(&self, value: ValueId, dtype: DataType) -> Tensor {
        Tensor { value: Some(value), shape: self.shape(value), dtype }
    }

    /// The node that computes a value.
    pub(super) fn producer(&self, value: ValueId) -> Option<&Node> {
        self.producers.get(&value).map(|&index| &self.graph.nodes()[index])
    }

    /// The numbers of a constant.
    pub(super) fn folded(&self, value: ValueId) -> Option<&ArrayD<f64>> {
        self.folded.get(&value)
    }

    /// Rounds a constant as the file's own arithmetic would have: a length may depend on that.
    pub(super) fn round_to(&mut self, value: ValueId, dtype: DataType) {
        if let Some(numbers) = self.folded.get_mut(&value).filter(|_| dtype == DataType::FLOAT) {
            numbers.mapv_inplace(|number| f64::from(number as f32));
        }
    }

    /// Whether it is stored with whole numbers that the engine's floats would round.
    pub(super) fn is_too_large(&self, tensor: &Tensor) -> bool {
        let Some(value) = tensor.value.filter(|_| !is_float(tensor.dtype)) else { return false };
        let is_large = |number: f64| number.abs() >= MAX_WHOLE;
        match (self.folded(value), &self.graph[value].origin) {
            (Some(numbers), _) => numbers.iter().copied().any(is_large),
            (None, Origin::Params(params)) => self.weight(params.start).any(is_large),
            _ => false,
        }
    }

    /// The number that all elements of a stored tensor have, if they have one.
    pub(super) fn uniform(&self, value: ValueId) -> Option<f64> {
        let numbers: Vec<_> = match (self.folded(value), &self.graph[value].origin) {
            (Some(numbers), _) => numbers.iter().copied().collect(),
            (None, Origin::Params(params)) => self.weight(params.start).collect(),
            _ => return None,
        };
        numbers.first().copied().filter(|first| numbers.iter().all(|number| number == first))
    }

    fn weight(&self, number: usize) -> impl Iterator<Item = f64> + 'a {
        self.model.row[self.model.weights[number].range.clone()].iter().map(|&number| number.into())
    }

    /// The numbers of a value that decides a shape or a setting, row-major.
    pub(super) fn setting(&mut self, value: ValueId) -> Result<Vec<f64>> {
        if let Some(numbers) = self.folded(value) {
            return Ok(numbers.iter().copied().collect());
        }
        let mut known = HashMap::new();
        let mut nodes = Vec::new();
        let mut inputs = Vec::new();
        let mut met = HashSet::from([value]);
        let mut waiting = vec![value];
        while let Some(next) = waiting.pop() {
            if self.size(next) > MAX_BOUND
                && !(next == value && matches!(self.graph[next].origin, Origin::Params(_)))
            {
                return Err(unsupported("a shape or a setting that follows from the data"));
            }
            match &self.graph[next].origin {
                Origin::Constant(_) => _ = known.insert(next, self.folded[&next].clone()),
                &Origin::Input(index) => inputs.push(self.graph.inputs()[index].name.clone()),
                Origin::Params(params) => {
                    self.settings.insert(params.start);
                    known.insert(next, array(&self.shape(next), self.weight(params.start).collect())?);
                }
                Origin::State(_) | Origin::Computed => {
                    let index = self.producers[&next];
                    nodes.push(index);
                    waiting
                        .extend(self.graph.nodes()[index].operands().filter(|&operand| met.insert(operand)));
                }
            }
        }
        if !inputs.is_empty() {
            return Err(Fault::Inputs(inputs));
        }
        nodes.sort_unstable();
        for node in nodes.into_iter().map(|index| &self.graph.nodes()[index]) {
            let numbers = node.evaluate(|operand| &known[&operand])?;
            known.insert(node.outputs[0], numbers.mapv(|number| f64::from(number as f32)));
        }
        Ok(known[&value].iter().copied().collect())
    }

    /// The same numbers, which fine-tuning leaves alone if they are a weight's.
    pub(super) fn frozen(&mut self, value: ValueId) -> Result<ValueId> {
        if !matches!(self.graph[value].origin, Origin::Params(_)) {
            return Ok(value);
        }
        let numbers = self.setting(value)?;
        self.listed(&self.shape(value), numbers)
    }

    pub(super) fn constant(&mut self, numbers: ArrayD<f64>) -> Result<ValueId> {
        require(numbers.ndim() <= MAX_RANK, format_args!("has over {MAX_RANK} axes"))?;
        let narrow: Vec<_> = numbers.iter().map(|&number| number as f32).collect();
        let value = self.graph.constant(numbers.shape(), narrow)?;
        self.folded.insert(value, numbers);
        Ok(value)
    }

    /// A constant of this shape from its numbers, row-major.
    pub(super) fn listed(
        &mut self,
        shape: &[usize],
        numbers: impl IntoIterator<Item = f64>,
    ) -> Result<ValueId> {
        let count = element_count(shape).filter(|&count| count <= BUDGET);
        let count = count.ok_or_else(|| misfit(format_args!("cannot list {shape:?} numbers")))?;
        self.constant(array(shape, numbers.into_iter().take(count).collect())?)
    }

    pub(super) fn scalar(&mut self, number: f64) -> Result<ValueId> {
        self.listed(&[], [number])
    }

    pub(super) fn filled(&mut self, shape: &[usize], number: f64) -> Result<ValueId> {
        let scalar = self.scalar(number)?;
        self.expand(scalar, shape)
    }

    pub(super) fn add(&mut self, op: impl Into<Op>, inputs: &[ValueId]) -> Result<ValueId> {
        self.add_biased(op, inputs, None)
    }

    pub(super) fn add_biased(
        &mut self,
        op: impl Into<Op>,
        inputs: &[ValueId],
        bias: Option<ValueId>,
    ) -> Result<ValueId> {
        self.add_scaled(op, inputs, None, bias)
    }

    pub(super) fn add_scaled(
        &mut self,
        op: impl Into<Op>,
        inputs: &[ValueId],
        scale: Option<ValueId>,
        bias: Option<ValueId>,
    ) -> Result<ValueId> {
        let value = self.graph.add_scaled(op, inputs, scale, bias)?;
        require(self.rank(value) <= MAX_RANK, format_args!("has over {MAX_RANK} axes"))?;
        let index = self.graph.nodes().len() - 1;
        let node = &self.graph.nodes()[index];
        let work = node.operands().map(|operand| self.size(operand)).fold(self.size(value), usize::max);
        let work = work.max(self.graph.operations(node) as usize);
        let is_cheap = work <= SMALL || work <= MAX_FOLDED.min(self.budget);
        if is_cheap && node.operands().all(|operand| self.folded.contains_key(&operand)) {
            // The node stays behind unread, and is pruned.
            let numbers = node.evaluate(|operand| &self.folded[&operand])?;
            self.budget = self.budget.saturating_sub(work);
            return self.constant(numbers);
        }
        self.producers.insert(value, index);
        Ok(value)
    }

    pub(super) fn unary(&mut self, op: Unary, x: ValueId) -> Result<ValueId> {
        self.add(op, &[x])
    }

    /// The two broadcast as in NumPy.
    pub(super) fn binary(&mut self, op: Binary, a: ValueId, b: ValueId) -> Result<ValueId> {
        let rank = self.rank(a).max(self.rank(b));
        let inputs = [self.with_rank(a, rank)?, self.with_rank(b, rank)?];
        self.add(op, &inputs)
    }

    /// `a` and one number.
    pub(super) fn with(&mut self, op: Binary, a: ValueId, b: f64) -> Result<ValueId> {
        if matches!(
            (op, b),
            (Binary::Mul | Binary::Div | Binary::Pow, 1.0) | (Binary::Add | Binary::Sub, 0.0)
        ) {
            return Ok(a);
        }
        let b = self.scalar(b)?;
        self.binary(op, a, b)
    }

    /// One number and `b`.
    pub(super) fn onto(&mut self, op: Binary, a: f64, b: ValueId) -> Result<ValueId> {
        let a = self.scalar(a)?;
        self.binary(op, a, b)
    }

    /// `a` where `condition` is 1, and `b` where it is 0.
    pub(super) fn select(&mut self, condition: ValueId, a: ValueId, b: ValueId) -> Result<ValueId> {
        let opposite = self.onto(Binary::Sub, 1.0, condition)?;
        let a = self.binary(Binary::Mask, a, condition)?;
        let b = self.binary(Binary::Mask, b, opposite)?;
        self.binary(Binary::Add, a, b)
    }

    /// Puts axes of length 1 in front.
    pub(super) fn with_rank(&mut self, x: ValueId, rank: usize) -> Result<ValueId> {
        let shape = [vec![1; rank.saturating_sub(self.rank(x))], self.shape(x)].concat();
        self.reshape(x, &shape)
    }

    /// Shapes a number for each place along `axis` so that it broadcasts over a value of this `rank`.
    pub(super) fn along(&mut self, x: ValueId, axis: usize, rank: usize) -> Result<ValueId> {
        require(axis < rank, format_args!("names axis {axis} of {rank}"))?;
        let mut shape = vec![1; rank];
        shape[axis] = self.size(x);
        self.reshape(x, &shape)
    }

    pub(super) fn reshape(&mut self, x: ValueId, shape: &[usize]) -> Result<ValueId> {
        // Patterns tell values apart by their ids, so a value that needs no change keeps its own.
        if self.shape(x) == shape {
            return Ok(x);
        }
        let earlier = self.producer(x).filter(|node| matches!(node.op, Op::Reshape(_)));
        let x = earlier.map_or(x, |node| node.inputs[0]);
        if self.shape(x) == shape { Ok(x) } else { self.add(ops::Reshape { shape: shape.into() }, &[x]) }
    }

    pub(super) fn permute(&mut self, x: ValueId, order: &[usize]) -> Result<ValueId> {
        let rank = self.rank(x);
        let is_whole = order.len() == rank && (0..rank).all(|axis| order.contains(&axis));
        require(is_whole, format_args!("needs each of {rank} axes once, not {order:?}"))?;
        let (x, order): (_, Vec<_>) = match self.producer(x) {
            Some(Node { op: Op::Permute(earlier), inputs, .. }) => {
                (inputs[0], order.iter().map(|&axis| earlier.order[axis]).collect())
            }
            _ => (x, order.into()),
        };
        if order.is_sorted() { Ok(x) } else { self.add(ops::Permute { order }, &[x]) }
    }

    /// Takes axis `from` out, and puts it in again at `to`.
    pub(super) fn move_axis(&mut self, x: ValueId, from: usize, to: usize) -> Result<ValueId> {
        let mut order: Vec<_> = (0..self.rank(x)).collect();
        require(from.max(to) < order.len(), "has too few axes")?;
        order.remove(from);
        order.insert(to, from);
        self.permute(x, &order)
    }

    /// Swaps the last two axes.
    pub(super) fn transpose(&mut self, x: ValueId) -> Result<ValueId> {
        let last = self.rank(x).max(2) - 1;
        self.move_axis(x, last, last - 1)
    }

    pub(super) fn expand(&mut self, x: ValueId, shape: &[usize]) -> Result<ValueId> {
        let x = self.with_rank(x, shape.len())?;
        if self.shape(x) == shape { Ok(x) } else { self.add(ops::Expand { shape: shape.into() }, &[x]) }
    }

    pub(super) fn slice(&mut self, x: ValueId, axis: usize, range: Range<usize>) -> Result<ValueId> {
        let is_whole = range.start == 0 && self.shape(x).get(axis) == Some(&range.end);
        if is_whole { Ok(x) } else { self.add(ops::Slice { axis, range }, &[x]) }
    }

    /// The places along `axis` that `index` gives for each of so many outputs.
    pub(super) fn pick(
        &mut self,
        x: ValueId,
        axis: usize,
        outputs: usize,
        index: impl Fn(usize) -> usize,
    ) -> Result<ValueId> {
        check_taps(outputs, 1)?;
        if outputs > 0 && (1..outputs).all(|place| index(place) == index(0) + place) {
            return self.slice(x, axis, index(0)..index(0) + outputs);
        }
        self.add(ops::Resample::picking(axis, (0..outputs).map(index)), &[x])
    }

    pub(super) fn concat(&mut self, parts: &[ValueId], axis: usize) -> Result<ValueId> {
        if let &[whole] = parts { Ok(whole) } else { self.add(ops::Concat { axis }, parts) }
    }

    /// Folds `axes` by `Add`, `Mul`, `Max` or `Min`. They stay, with a length of 1.
    pub(super) fn reduce(&mut self, combine: Binary, x: ValueId, axes: &[usize]) -> Result<ValueId> {
        match combine {
            _ if axes.is_empty() => Ok(x),
            Binary::Add => self.add(ops::Sum { axes: axes.into() }, &[x]),
            _ => self.add(ops::Reduce { axes: axes.into(), combine }, &[x]),
        }
    }

    pub(super) fn mean(&mut self, x: ValueId, axes: &[usize]) -> Result<ValueId> {
        let sum = self.reduce(Binary::Add, x, axes)?;
        self.with(Binary::Div, sum, (self.size(x) / self.size(sum)) as f64)
    }
}

/// Fails unless so many outputs of a [`Resample`](ops::Resample), with so many taps each, can be listed.
pub(super) fn check_taps(outputs: usize, taps: usize) -> Result<()> {
    require(outputs.saturating_mul(taps) <= BUDGET, format_args!("cannot make an axis of {outputs} places"))
}

fn array(shape: &[usize], numbers: Vec<f64>) -> Result<ArrayD<f64>> {
    ArrayD::from_shape_vec(shape, numbers)
        .map_err(|_| misfit(format_args!("has too few numbers for {shape:?}")))
}

/// What a name in the file stands for.
#[derive(Clone, Debug)]
pub(crate) struct Tensor {
    /// `None` if it has no elements, which no value of a graph may.
    pub value: Option<ValueId>,
    pub shape: Vec<usize>,
    pub dtype: DataType,
}

impl Tensor {
    pub(super) fn empty(shape: Vec<usize>, dtype: DataType) -> Self {
        Self { value: None, shape, dtype }
    }
}
