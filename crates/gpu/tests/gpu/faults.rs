//! What cannot be done is an error that says so.

use fatwood_gpu::{Bindings, Error, ErrorKind, Gpu, Outputs, Program, Session, Trial, Weights};
use fatwood_graph::ops::{self, Binary, Op, Unary};
use fatwood_graph::{Graph, Window};

use crate::GPU;
use crate::generator::random_graph;

/// A layer `last` of one node, with an input of each shape.
fn single(op: impl Into<Op>, shapes: &[&[usize]]) -> Graph {
    let mut graph = Graph::new();
    graph.enter("last");
    let inputs: Vec<_> = shapes.iter().map(|shape| graph.input("x", shape).unwrap()).collect();
    let y = graph.add(op, &inputs).unwrap();
    graph.output("y", y);
    graph
}

fn run(gpu: &Gpu, graph: Graph, inputs: &[&[f32]]) -> Result<Vec<f32>, Error> {
    let program = Program::for_inference(gpu, graph)?;
    let mut outputs = Outputs::new();
    let model = Bindings { weights: Weights::Fixed(&[]), state: &[] };
    Session::new(gpu).forward(&program, &model, |index| inputs[index], 0, &mut outputs)?;
    Ok(outputs.get(&program, 0).to_vec())
}

#[test]
fn a_hand_written_operation_is_refused_by_its_name() {
    let has_one = |graph: &Graph| {
        let last = graph.producers()[graph.outputs()[0].value.index()];
        last.is_some_and(|node| matches!(graph.nodes()[node].op, Op::Custom(_)))
    };
    let error = Program::for_inference(&GPU, (0..).map(random_graph).find(has_one).unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Layer);
    assert!(
        error.to_string().ends_with("has the operation `modulate`, which runs on the CPU alone"),
        "{error}"
    );
}

#[test]
fn numbers_that_do_not_fit_are_errors() {
    let gather =
        |indices: &[f32]| run(&GPU, single(ops::Gather, &[&[3, 1], &[2]]), &[&[5.0, 6.0, 7.0], indices]);
    assert_eq!(gather(&[2.0, 0.0]).unwrap(), [7.0, 5.0]);
    for indices in [&[0.0][..], &[0.0, 3.0], &[-1.0, 0.0], &[0.5, 0.0], &[f32::NAN, 0.0]] {
        assert_eq!(gather(indices).unwrap_err().kind(), ErrorKind::Input);
    }
    let message = gather(&[1.0, 7.0]).unwrap_err().to_string();
    assert_eq!(message, "layer `last` needs indices that are whole numbers from 0 to 2, not 7");
    let error = run(&GPU, single(Unary::Exact, &[&[1]]), &[&[16_777_216.0]]).unwrap_err();
    assert!(error.to_string().contains("must stay below 16777216"), "{error}");
}

#[test]
fn a_nan_is_not_lost() {
    let x: &[f32] = &[1.0, f32::NAN, 3.0, 2.0];
    let pool = ops::MaxPool { window: Window::new([2, 2], [2, 2], [0, 0]) };
    let largest = ops::Reduce { axes: vec![3], combine: Binary::Max };
    for op in
        [Op::from(Unary::Relu), Unary::HardSwish.into(), Unary::Sigmoid.into(), pool.into(), largest.into()]
    {
        let outputs = run(&GPU, single(op.clone(), &[&[1, 1, 2, 2]]), &[x]).unwrap();
        assert_eq!(outputs.iter().filter(|y| y.is_nan()).count(), 1, "{op:?}");
    }
}

#[test]
fn a_tensor_beyond_a_page_is_refused_before_any_memory_is_taken() {
    let graph = single(ops::Expand { shape: vec![1 << 28, 1 << 28] }, &[&[1, 1]]);
    let error = Program::for_inference(&GPU, graph).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert!(error.to_string().starts_with("layer `last` needs a tensor of 274877906944 MiB"), "{error}");
}

#[test]
fn more_groups_than_a_row_of_the_grid_holds_are_all_run() {
    let len = 32_768 * 256 + 1;
    let outputs = run(&GPU, single(ops::Expand { shape: vec![len] }, &[&[1]]), &[&[2.0]]).unwrap();
    assert!(outputs == vec![2.0; len]);
}

#[test]
fn a_lost_device_is_an_error() {
    let gpu = crate::request().open().unwrap();
    gpu.close();
    let error = run(&gpu, single(Unary::Relu, &[&[1]]), &[&[1.0]]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Lost, "{error}");
}

#[test]
fn a_trial_compares_and_times_each_node() {
    let trial = Trial::all(&GPU).into_iter().find(|trial| trial.to_string() == "layer norm").unwrap();
    let verdict = trial.run(&GPU, 1).unwrap();
    assert!(verdict.is_right && verdict.error > 0.0, "{verdict:?}");
    assert!(verdict.timings.iter().any(|timing| timing.kind == "layer norm input gradient"), "{verdict:?}");
}
