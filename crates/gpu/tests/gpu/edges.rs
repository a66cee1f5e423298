//! Each operation on both devices, with sizes on and around the edges of tiles, slices and pages.

use fatwood_gpu::{Gpu, Program, Tile};
use fatwood_graph::ops::{self, Binary, Op, Unary};
use fatwood_graph::{Error, Graph, Layout, ValueId, Window};
use fatwood_kernels::Cpu;

use crate::case::{Case, OnCpu};
use crate::{GPU, OnGpu};

/// The GPU with the smallest pages in which `graph` trains, to within a half.
pub(crate) fn smallest_pages(graph: &Graph) -> Gpu {
    let largest = graph.values().iter().map(|value| value.size().next_multiple_of(4)).max().unwrap();
    let sizes = std::iter::successors(Some(4 * largest), |bytes| Some(bytes * 3 / 2)).take(30);
    let mut devices = sizes.map(|bytes| GPU.clone().with_page_size(bytes));
    devices.find(|gpu| Program::for_training(gpu, graph.clone()).is_ok()).unwrap()
}

/// One node, or a few, whose inputs are parameters of these shapes.
fn layer(
    shapes: &[&[usize]],
    record: impl FnOnce(&mut Graph, &[ValueId]) -> Result<ValueId, Error>,
) -> Graph {
    let mut graph = Graph::new();
    let param = |(index, shape): (usize, &&[usize])| {
        // Flat, it gets numbers of the size of activations.
        let flat = graph.param(&index.to_string(), &[shape.iter().product()], true).unwrap();
        graph.reshape(flat, shape).unwrap()
    };
    let inputs: Vec<_> = shapes.iter().enumerate().map(param).collect();
    let y = record(&mut graph, &inputs).unwrap();
    graph.output("y", y);
    graph
}

pub(crate) fn node(op: impl Into<Op>, shapes: &[&[usize]]) -> Graph {
    layer(shapes, |graph, inputs| graph.add(op, inputs))
}

#[track_caller]
fn check_on(gpu: Gpu, graph: &Graph) {
    let case = Case::new(graph, 7);
    let want = case.interpret(|_| 0.0, |_| 0.0);
    case.check(graph, &mut OnCpu::new(Cpu::with_threads(1)), &want);
    case.check(graph, &mut OnGpu::new(gpu), &want);
}

#[track_caller]
fn check(graph: &Graph) {
    check_on(smallest_pages(graph), graph);
}

pub(crate) fn conv(x: [usize; 4], outputs: usize, window: Window, groups: usize) -> Graph {
    let weight = [outputs, x[1] / groups, window.size[0], window.size[1]];
    layer(&[&x, &weight, &[outputs]], |graph, inputs| {
        graph.add_biased(ops::Conv { window, groups }, &inputs[..2], Some(inputs[2]))
    })
}

pub(crate) fn square(size: usize, stride: usize, padding: usize) -> Window {
    Window::new([size; 2], [stride; 2], [padding; 2])
}

#[test]
fn products_are_right_around_the_edges_of_each_tile() {
    for (tile, side) in Tile::ALL.into_iter().zip([128, 128, 64, 32]) {
        let gpu = || GPU.clone().with_tile(tile);
        // The first two are read as vectors, and the others as floats.
        for [rows, columns, depth] in
            [[side, side, 16], [side + 4, side - 4, 36], [side - 1, side + 1, 17], [1, 1, 1]]
        {
            check_on(gpu(), &node(ops::Linear, &[&[rows, depth], &[columns, depth]]));
        }
        check_on(gpu(), &conv([2, 4, 9, 8], 8, square(3, 1, 1), 1));
    }
}

#[test]
fn a_long_depth_is_split() {
    // Each pass in turn has the long sum. The last is beyond the turns that an old software driver gives a loop.
    check(&node(ops::Linear, &[&[3, 1030], &[5, 1030]]));
    check(&node(ops::Linear, &[&[4, 8], &[516, 8]]));
    check(&node(ops::Linear, &[&[70_001, 1], &[2, 1]]));
    check(&node(ops::MatMul, &[&[2, 3, 520], &[2, 520, 4]]));
    check(&conv([3, 2, 15, 14], 3, square(3, 1, 1), 1));
}

#[test]
fn convolutions_are_right_for_any_window_and_groups() {
    let mut dilated = Window::new([3, 2], [2, 3], [2, 0]);
    dilated.dilation = [2, 2];
    dilated.end_padding = [1, 2];
    for window in
        [square(1, 1, 0), square(1, 2, 0), square(3, 2, 1), square(2, 3, 0), square(7, 2, 3), dilated]
    {
        for [inputs, outputs, groups] in [[3, 5, 1], [4, 8, 1], [8, 8, 2], [6, 6, 6], [3, 6, 3]] {
            check(&conv([2, inputs, 7, 6], outputs, window, groups));
        }
    }
    check(&conv([1, 2, 3, 2], 2, square(3, 4, 1), 1));
    check(&conv([2, 3, 40, 41], 3, square(3, 1, 1), 3));
    let transpose = ops::ConvTranspose { conv: ops::Conv::new(square(4, 2, 1)), shape: vec![2, 4, 6, 8] };
    check(&node(transpose, &[&[2, 3, 3, 4], &[3, 4, 4, 4]]));
}

#[test]
fn attention_is_right_around_the_edges_of_its_slices() {
    for [tokens, heads, depth] in [[1, 1, 4], [63, 2, 3], [64, 1, 4], [130, 2, 4], [33, 1, 64]] {
        check(&node(ops::Attention { heads }, &[&[2, tokens, 3 * heads * depth]]));
    }
}

#[test]
fn reductions_are_right_for_any_number_of_threads_and_parts() {
    for shape in [[1, 1, 1], [3, 5, 1], [2, 1025, 1], [257, 3, 2], [2, 1100, 33], [1, 140_000, 1]] {
        check(&node(ops::Sum { axes: vec![1] }, &[&shape]));
        check(&node(ops::Reduce { axes: vec![1], combine: Binary::Max }, &[&shape]));
        check(&node(ops::Softmax { axis: 1 }, &[&shape]));
    }
    for [rows, width] in [[2, 1], [5, 257], [1100, 33]] {
        let inputs: [&[usize]; 3] = [&[rows, width], &[width], &[width]];
        check(&node(ops::BatchNorm { epsilon: 0.01 }, &inputs));
        check(&node(ops::LayerNorm { epsilon: 0.01 }, &inputs));
    }
}

#[test]
fn pooling_is_right_for_any_window() {
    for window in [
        square(2, 2, 0),
        square(3, 2, 1),
        square(3, 1, 1),
        square(2, 3, 0),
        Window::new([7, 6], [1, 1], [0, 0]),
    ] {
        check(&node(ops::MaxPool { window }, &[&[2, 5, 7, 6]]));
        check(&node(ops::AveragePool { window }, &[&[2, 5, 7, 6]]));
    }
}

#[test]
fn each_function_is_right_over_a_wide_range() {
    use Unary::*;
    let smooth = [Atan, Cos, Erf, Gelu, GeluTanh, Sigmoid, Silu, Sin, Softplus, Tanh];
    let kinked = [Abs, Clip(-0.3, 4.0), Floor, HardSigmoid, HardSwish, LeakyRelu(0.2), Relu, Round, Sign];
    let wide = |graph: &mut Graph, x| graph.binary_scalar(Binary::Mul, x, 8.0);
    for op in smooth.into_iter().chain(kinked) {
        check(&layer(&[&[257]], |graph, inputs| wide(graph, inputs[0]).and_then(|x| graph.add(op, &[x]))));
    }
    for op in [Log, Sqrt] {
        check(&layer(&[&[255]], |graph, inputs| graph.add(Exp, inputs).and_then(|x| graph.add(op, &[x]))));
    }
    use Binary::*;
    for op in [Add, Sub, Mul, Div, Rem, Pow, Max, Min, Equal, Less, Mask] {
        check(&layer(&[&[3, 1, 43], &[1, 2, 43]], |graph, inputs| {
            let positive = graph.add(Exp, &inputs[1..])?;
            graph.add(op, &if op == Pow { [positive, inputs[0]] } else { [inputs[0], positive] })
        }));
    }
    // A whole power of a negative number is no NaN.
    check(&layer(&[&[9]], |graph, inputs| graph.binary_scalar(Pow, inputs[0], 3.0)));
}

#[test]
fn elements_are_moved_and_picked_as_on_the_cpu() {
    let x: &[usize] = &[3, 5, 18];
    check(&node(
        ops::Dropout { probability: 0.4, stream: u64::MAX - 5, order: Layout::channels_last(3) },
        &[x],
    ));
    check(&node(ops::Concat { axis: 1 }, &[x, &[3, 1, 18], x]));
    check(&node(ops::Pad { axis: 2, before: 2, after: 1, value: 0.5 }, &[x]));
    check(&node(ops::Slice { axis: 1, range: 1..4 }, &[x]));
    check(&node(ops::Expand { shape: vec![3, 4, 18] }, &[&[3, 1, 18]]));
    check(&node(ops::Resample::new(1, [vec![(4, 0.5), (0, -1.0)], vec![], vec![(4, 2.0)]]), &[x]));
    check(&layer(&[x], |graph, inputs| {
        let rows = graph.constant(&[2, 2], [2.0, 0.0, 2.0, 2.0])?;
        graph.add(ops::Gather, &[inputs[0], rows])
    }));
    for combine in [None, Some(Binary::Add)] {
        check(&layer(&[x, &[3, 2, 18]], |graph, inputs| {
            let indices = graph.add(ops::TopIndices { axis: 1, count: 2 }, &inputs[..1])?;
            graph.add(ops::Scatter { axis: 1, combine }, &[inputs[0], indices, inputs[1]])
        }));
    }
}
