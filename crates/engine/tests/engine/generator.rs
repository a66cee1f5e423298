//! Random graphs of every operation, with forks, shared and frozen weights, and the runs of nodes that passes look for.

use std::sync::Arc;

use fatwood_graph::ndarray::{ArrayViewD, ArrayViewMutD};
use fatwood_graph::ops::{self, Binary, CustomOp, Unary};
use fatwood_graph::{Error, Graph, Layout, ValueId, Window};
use rand::rngs::ChaCha8Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

/// Larger values are not built on, so that the interpreter stays quick.
const MAX_SIZE: usize = 3000;

/// `a · sin(b)`.
struct Modulate;

impl CustomOp for Modulate {
    fn name(&self) -> &str {
        "modulate"
    }

    fn forward(&self, inputs: &[ArrayViewD<'_, f32>], mut output: ArrayViewMutD<'_, f32>) {
        output += &(&inputs[0] * inputs[1].sin());
    }

    fn backward(
        &self,
        input: usize,
        x: &[ArrayViewD<'_, f32>],
        dy: ArrayViewD<'_, f32>,
        mut dx: ArrayViewMutD<'_, f32>,
    ) {
        dx += &(&dy * if input == 0 { x[1].sin() } else { &x[0] * x[1].cos() });
    }
}

pub(crate) fn random_graph(seed: u64) -> Graph {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let trained_share = *[1.0, 1.0, 0.5, 0.2].choose(&mut rng).unwrap();
    let mut generator =
        Generator { graph: Graph::new(), rng, values: Vec::new(), params: Vec::new(), trained_share };
    let batch = generator.pick(&[1, 2, 3]);
    for index in 0..generator.pick(&[1, 1, 2]) {
        let shape = match generator.pick(&[2, 3, 4, 4, 4]) {
            2 => vec![batch, generator.pick(&[1, 6, 70])],
            3 => vec![batch, generator.pick(&[1, 5]), generator.pick(&[4, 6])],
            _ => vec![batch, generator.pick(&[1, 3, 16]), generator.pick(&[4, 7]), generator.pick(&[4, 6])],
        };
        let input = generator.graph.input(&format!("input {index}"), &shape).unwrap();
        generator.values.push(input);
    }
    for layer in 0..generator.rng.random_range(2..12) {
        generator.graph.enter(&layer.to_string());
        let x =
            if generator.rng.random_bool(0.8) { *generator.values.last().unwrap() } else { generator.any() };
        // An operation that does not fit leaves at most some unused nodes behind.
        if let Ok(y) = generator.layer(x)
            && generator.graph[y].size() <= MAX_SIZE
        {
            generator.values.push(y);
        }
    }
    let last = *generator.values.last().unwrap();
    generator.graph.output("last", last);
    if generator.rng.random_bool(0.3) {
        let other = generator.any();
        generator.graph.output("other", other);
    }
    generator.graph
}

struct Generator {
    graph: Graph,
    rng: ChaCha8Rng,
    values: Vec<ValueId>,
    params: Vec<ValueId>,
    trained_share: f64,
}

type Made = Result<ValueId, Error>;

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).unwrap()
    }

    fn any(&mut self) -> ValueId {
        *self.values.choose(&mut self.rng).unwrap()
    }

    fn shape(&self, value: ValueId) -> Vec<usize> {
        self.graph[value].shape.clone()
    }

    fn axis(&mut self, value: ValueId) -> usize {
        self.rng.random_range(0..self.graph[value].shape.len())
    }

    /// A new parameter, or now and then one that is in use.
    fn param(&mut self, shape: &[usize]) -> Made {
        let alike = self.params.iter().copied().rfind(|&param| self.graph[param].shape == shape);
        if let Some(shared) = alike.filter(|_| self.rng.random_bool(0.25)) {
            return Ok(shared);
        }
        let trains = self.rng.random_bool(self.trained_share);
        let param = self.graph.param(&format!("param {}", self.params.len()), shape, trains)?;
        self.params.push(param);
        Ok(param)
    }

    /// A parameter, a function of one, or two that are joined.
    fn weight(&mut self, shape: &[usize]) -> Made {
        match self.pick(&[0, 0, 0, 0, 1, 2]) {
            1 => {
                let param = self.param(shape)?;
                self.graph.add(Unary::Tanh, &[param])
            }
            2 if shape[0] > 1 => {
                let first = self.param(&[&[1], &shape[1..]].concat())?;
                let rest = self.param(&[&[shape[0] - 1], &shape[1..]].concat())?;
                self.graph.add(ops::Concat { axis: 0 }, &[first, rest])
            }
            _ => self.param(shape),
        }
    }

    fn bias(&mut self, channels: usize) -> Result<Option<ValueId>, Error> {
        self.rng.random_bool(0.6).then(|| self.weight(&[channels])).transpose()
    }

    /// An earlier value of this shape, or else a parameter.
    fn like(&mut self, shape: &[usize]) -> Made {
        let alike: Vec<_> =
            self.values.iter().copied().filter(|&value| self.graph[value].shape == shape).collect();
        alike.choose(&mut self.rng).map_or_else(|| self.param(shape), |&value| Ok(value))
    }

    /// A value from 1 to 2.
    fn positive(&mut self, x: ValueId) -> Made {
        let unit = self.graph.add(Unary::Sigmoid, &[x])?;
        self.graph.binary_scalar(Binary::Add, unit, 1.0)
    }

    fn layer(&mut self, x: ValueId) -> Made {
        let shape = self.shape(x);
        let y = match self.rng.random_range(0..21) {
            0..7 if shape.len() == 4 => self.conv(x)?,
            0..8 => self.linear(x)?,
            8 | 9 => return self.unary(x),
            10 | 11 => self.binary(x)?,
            12 => self.norm(x)?,
            13 => return self.along_axes(x),
            14 | 15 => return self.rearrange(x),
            16 | 20 => return self.index(x),
            17 => return self.product(x),
            _ => return self.rare(x),
        };
        self.epilogue(y)
    }

    /// What often follows a product.
    fn epilogue(&mut self, mut y: ValueId) -> Made {
        if self.rng.random_bool(0.15) {
            let order = (0..self.shape(y).len()).rev().collect();
            y = self.graph.add(ops::Permute { order }, &[y])?;
        }
        let shape = self.shape(y);
        if self.rng.random_bool(0.3) && shape.len() > 1 {
            y = self.norm(y)?;
        } else if self.rng.random_bool(0.2) {
            let scale = self.param(&shape[shape.len() - 1..])?;
            y = self.graph.binary(Binary::Mul, y, scale)?;
        }
        if self.rng.random_bool(0.35) {
            let mut terms = [y, self.like(&shape)?];
            terms.shuffle(&mut self.rng);
            y = self.graph.add(Binary::Add, &terms)?;
        }
        for _ in 0..2 {
            y = match self.pick(&[0, 0, 1, 1, 2, 2, 3]) {
                1 => self.graph.add(Unary::Relu, &[y])?,
                2 => {
                    use Unary::*;
                    let fused =
                        [Gelu, Gelu, Silu, HardSwish, HardSigmoid, Sigmoid, Clip(0.0, 0.6), LeakyRelu(0.1)];
                    let activation = self.pick(&fused);
                    self.graph.add(activation, &[y])?
                }
                3 if shape.len() == 4 => self.pool(y).unwrap_or(y),
                _ => y,
            };
        }
        Ok(y)
    }

    fn conv(&mut self, x: ValueId) -> Made {
        let inputs = self.shape(x)[1];
        let outputs = self.pick(&[inputs, inputs, 2, 17]);
        let size = self.pick(&[[3, 3], [3, 3], [1, 1], [2, 3]]);
        let mut window = Window::new(size, self.pick(&[[1, 1], [1, 1], [2, 1]]), size.map(|side| side / 2));
        if self.rng.random_bool(0.2) {
            window.dilation = self.pick(&[[1, 1], [2, 1]]);
            window.end_padding = self.pick(&[[2, 0], [1, 2]]);
        }
        let groups = if outputs == inputs { self.pick(&[1, 1, inputs, inputs.div_ceil(4)]) } else { 1 };
        let conv = ops::Conv { window, groups };
        let weight = self.weight(&[outputs, inputs / groups, size[0], size[1]])?;
        let bias = self.bias(outputs)?;
        let y = self.graph.add_biased(conv, &[x, weight], bias)?;
        match self.rng.random_bool(0.1) {
            true => self.graph.add(ops::ConvTranspose { conv, shape: self.shape(x) }, &[y, weight]),
            false => Ok(y),
        }
    }

    fn pool(&mut self, x: ValueId) -> Made {
        let tiles = Window::new([2, 2], [2, 2], [0, 0]);
        let window = self.pick(&[tiles, tiles, Window::new([3, 2], [2, 1], [1, 0])]);
        match self.rng.random_bool(0.7) {
            true => self.graph.add(ops::MaxPool { window }, &[x]),
            false => self.graph.add(ops::AveragePool { window }, &[x]),
        }
    }

    fn linear(&mut self, x: ValueId) -> Made {
        let inputs = *self.shape(x).last().unwrap();
        let outputs = self.pick(&[inputs, inputs, 3, 12, 66]);
        let weight = self.weight(&[outputs, inputs])?;
        let bias = self.bias(outputs)?;
        self.graph.add_biased(ops::Linear, &[x, weight], bias)
    }

    fn unary(&mut self, x: ValueId) -> Made {
        use Unary::*;
        let smooth = [Atan, Cos, Erf, Exp, Gelu, GeluTanh, Log, Sigmoid, Silu, Sin, Softplus, Sqrt, Tanh];
        let kinked = [Abs, Clip(-0.3, 0.4), Floor, HardSigmoid, HardSwish, LeakyRelu(0.2), Relu, Round, Sign];
        let op = self.pick(&[&smooth[..], &kinked].concat());
        let x = if matches!(op, Exp | Log | Sqrt) { self.positive(x)? } else { x };
        self.graph.add(op, &[x])
    }

    fn binary(&mut self, x: ValueId) -> Made {
        use Binary::*;
        let op = self.pick(&[Add, Add, Sub, Mul, Mul, Div, Rem, Pow, Max, Min, Equal, Less, Mask]);
        let mut shape = self.shape(x);
        if self.rng.random() {
            shape.iter_mut().for_each(|len| *len = if *len == 1 { 2 } else { self.pick(&[1, *len]) });
            shape.drain(..self.rng.random_range(0..shape.len()));
        }
        let mut operands = [x, self.like(&shape)?];
        operands.shuffle(&mut self.rng);
        match op {
            Div | Rem => operands[1] = self.positive(operands[1])?,
            Pow => operands = [self.positive(operands[0])?, self.graph.add(Unary::Tanh, &operands[1..])?],
            Mask => operands[1] = self.graph.binary_scalar(Less, operands[1], 0.1)?,
            _ => {}
        }
        self.graph.binary(op, operands[0], operands[1])
    }

    fn norm(&mut self, x: ValueId) -> Made {
        let shape = self.shape(x);
        let kind = self.pick(&[0, 1, 2, 2]);
        let width = if kind == 0 { shape[shape.len() - 1] } else { shape.get(1).copied().unwrap_or(1) };
        let inputs = [x, self.param(&[width])?, self.param(&[width])?];
        match kind {
            0 => self.graph.add(ops::LayerNorm { epsilon: 0.1 }, &inputs),
            1 => self.graph.add(ops::BatchNorm { epsilon: 0.1 }, &inputs),
            _ => {
                let running = [self.graph.state("mean", &[width])?, self.graph.state("variance", &[width])?];
                self.graph.add(ops::RunningNorm { epsilon: 0.1 }, &[&inputs[..], &running].concat())
            }
        }
    }

    fn along_axes(&mut self, x: ValueId) -> Made {
        let mut axes = vec![self.axis(x), self.axis(x)];
        axes.dedup();
        if self.rng.random_bool(0.4) {
            return self.graph.add(ops::Softmax { axis: axes[0] }, &[x]);
        }
        let sum = match self.pick(&[None, None, Some(Binary::Max), Some(Binary::Min)]) {
            Some(combine) => self.graph.add(ops::Reduce { axes, combine }, &[x])?,
            None => self.graph.add(ops::Sum { axes }, &[x])?,
        };
        let shape = self.shape(x);
        match self.pick(&[0, 1, 2]) {
            0 => self.graph.add(Binary::Mul, &[x, sum]),
            1 => self.graph.expand(sum, &shape),
            _ => Ok(sum),
        }
    }

    fn rearrange(&mut self, x: ValueId) -> Made {
        let mut shape = self.shape(x);
        let mut order: Vec<_> = (0..shape.len()).collect();
        order.shuffle(&mut self.rng);
        match self.pick(&[0, 0, 1, 2]) {
            0 => return self.graph.add(ops::Permute { order }, &[x]),
            1 if shape.len() < 5 => shape.insert(order[0], 1),
            _ => shape = vec![shape[0], shape[1..].iter().product()],
        }
        self.graph.reshape(x, &shape)
    }

    fn index(&mut self, x: ValueId) -> Made {
        let axis = self.axis(x);
        let mut shape = self.shape(x);
        match self.pick(&[0, 0, 1, 2, 3, 4, 5]) {
            0 => {
                shape[axis] = self.pick(&[1, shape[axis]]);
                let mut parts = [x, self.like(&shape)?, self.like(&shape)?];
                parts.shuffle(&mut self.rng);
                self.graph.add(ops::Concat { axis }, &parts)
            }
            1 => {
                let start = self.rng.random_range(0..shape[axis]);
                let end = self.rng.random_range(start..shape[axis]) + 1;
                self.graph.slice(x, axis, start..end)
            }
            2 => self.graph.add(ops::Pad { axis, before: axis % 3, after: 1, value: 0.5 }, &[x]),
            3 => {
                let mut term = || (self.rng.random_range(0..shape[axis]), self.rng.random_range(-1.0..1.0));
                let outputs: Vec<Vec<_>> = (0..4).map(|terms| (0..terms).map(|_| term()).collect()).collect();
                self.graph.add(ops::Resample::new(axis, outputs), &[x])
            }
            4 => self.ranked(x, axis),
            _ => {
                let rows: Vec<_> = (0..3).map(|_| self.rng.random_range(0..shape[0]) as f32).collect();
                let indices = self.graph.constant(&[3], rows)?;
                self.graph.add(ops::Gather, &[x, indices])
            }
        }
    }

    /// The largest elements along an axis, or `x` with a function of those in their places.
    fn ranked(&mut self, x: ValueId, axis: usize) -> Made {
        let count = self.shape(x)[axis].div_ceil(2);
        let indices = self.graph.add(ops::TopIndices { axis, count }, &[x])?;
        let largest = self.graph.add(ops::Take { axis }, &[x, indices])?;
        if self.rng.random_bool(0.3) {
            return Ok(largest);
        }
        let updates = self.graph.add(Unary::Tanh, &[largest])?;
        let combine = self.pick(&[None, Some(Binary::Add)]);
        self.graph.add(ops::Scatter { axis, combine }, &[x, indices, updates])
    }

    fn product(&mut self, x: ValueId) -> Made {
        let mut shape = self.shape(x);
        if let [_, _, width] = shape[..] {
            let heads = self.pick(&[1, 2]);
            let weight = self.weight(&[3 * 4, width])?;
            let qkv = self.graph.add(ops::Linear, &[x, weight])?;
            return self.graph.add(ops::Attention { heads }, &[qkv]);
        }
        let rank = shape.len();
        shape.swap(rank - 1, rank.saturating_sub(2));
        let other = self.like(&shape)?;
        self.graph.add(ops::MatMul, &[x, other])
    }

    fn rare(&mut self, x: ValueId) -> Made {
        let shape = self.shape(x);
        match self.pick(&[0, 1, 2, 3]) {
            0 => {
                let other = self.like(&shape)?;
                self.graph.add(ops::Custom(Arc::new(Modulate)), &[x, other])
            }
            1 => self.pool(x),
            2 => {
                let numbers = self.graph.constant(&[1], [0.5])?;
                let constant = self.graph.add(Unary::Exp, &[numbers])?;
                self.graph.binary(Binary::Mul, constant, x)
            }
            _ => {
                let layout = self.pick(&[Layout::plain, Layout::channels_last]);
                let stream = self.rng.random();
                self.graph.add(ops::Dropout { probability: 0.3, stream, order: layout(shape.len()) }, &[x])
            }
        }
    }
}
