//! Files of other writers on our own engine. `fixtures/make.py` made them, with ONNX Runtime's results.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use fatwood_onnx::{ErrorKind, Graph, Value};
use ndarray::{Array, ArrayD, arr0, array};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{File, assert_fails, open};

const FIXTURES: [&str; 7] = [
    "operators_9",
    "operators_20",
    "block_traced",
    "block_dynamo",
    "spelled",
    "residual_qdq",
    "residual_qlinear",
];

fn fixture(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}.onnx"))).unwrap()
}

fn wavy() -> ArrayD<f32> {
    let values = (0..240).map(|index| (1.7 * f64::from(index)).sin() as f32);
    Array::from_shape_vec(&[2, 4, 5, 6][..], values.collect()).unwrap()
}

#[test]
fn operators_give_what_onnx_runtime_gives() {
    for name in FIXTURES {
        let graph = open(&fixture(name)).unwrap();
        let outputs = graph.run([wavy()]).unwrap();
        assert_eq!(graph.fallback(), None);
        let (got, wanted) = outputs.split_at(outputs.len() / 2);
        for ((port, got), wanted) in graph.outputs().iter().zip(got).zip(wanted) {
            let is_alike = got.shape() == wanted.shape()
                && std::mem::discriminant(got) == std::mem::discriminant(wanted);
            let mut pairs = got.clone().into_f32().into_iter().zip(wanted.clone().into_f32());
            let is_close = pairs.all(|(a, b)| a == b || (a - b).abs() < 1e-5 * b.abs().max(2.0));
            assert!(is_alike && is_close, "{} of {name} is {got:?}, not {wanted:?}", port.name);
        }
    }
}

/// The kinds of steps that compute something, as opposed to moving numbers.
fn computing_steps(name: &str) -> Vec<String> {
    let graph = open(&fixture(name)).unwrap();
    graph.predict(wavy().view()).unwrap();
    let kinds: BTreeSet<_> = graph.profile().unwrap().steps.into_iter().map(|step| step.kind).collect();
    kinds.into_iter().filter(|kind| !["concat", "slice", "transpose"].contains(&&kind[..])).collect()
}

#[test]
fn what_exporters_spell_out_becomes_coarse_operations() {
    for name in ["block_traced", "block_dynamo"] {
        let coarse =
            ["attention", "conv+hardswish", "conv+silu", "gelu tanh", "layer norm", "linear", "linear+gelu"];
        assert_eq!(computing_steps(name), coarse, "{name}");
    }
    assert_eq!(computing_steps("spelled"), ["attention", "layer norm", "linear", "linear+gelu"]);
}

#[test]
fn the_products_of_another_tools_quantized_files_run_in_integers() {
    for name in ["residual_qdq", "residual_qlinear"] {
        let mut products = computing_steps(name);
        products.retain(|kind| kind.contains("conv") || kind.contains("linear"));
        assert_eq!(products, ["int8 conv", "int8 conv+add", "int8 linear"], "{name}");
    }
}

#[test]
fn an_input_that_decides_a_shape_is_bound_each_time() {
    let graph = File::new(&["Reshape x i y"], &["y"]).open().unwrap();
    for shape in [[2_i64, 3], [6, 1], [2, 3]] {
        let outputs = graph
            .run([Value::from(array![1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0]), Array::from_iter(shape).into()]);
        assert_eq!(outputs.unwrap()[0].shape(), shape.map(|len| len as usize));
    }
    assert_fails(
        graph.run([Value::from(array![1.0_f32]), array![2_i64].into()]),
        ErrorKind::Run,
        "cannot reshape [1] to [2]",
    );
}

#[test]
fn whole_numbers_that_floats_would_round_are_not_computed_wrongly() {
    let graph = File::new(&["Mul i i y"], &["y"]).open().unwrap();
    let square = |number: i64| graph.run([Value::from(array![0.0_f32]), array![number].into()]);
    assert_eq!(square(4095).unwrap(), [array![4095_i64 * 4095].into()]);
    assert_fails(square(4097), ErrorKind::Run, "must stay below 16777216");
}

#[test]
fn sizes_are_checked_before_anything_is_allocated() {
    let run = |nodes: &[&str], sizes: [i64; 2]| {
        File::new(nodes, &["y"])
            .open()
            .unwrap()
            .run([Value::from(array![[1.0_f32]]), Array::from_iter(sizes).into()])
    };
    assert_fails(run(&["Expand x i y"], [1 << 23, 1 << 23]), ErrorKind::Run, "not enough memory");
    assert_fails(run(&["ConstantOfShape i y"], [1 << 40, 1 << 40]), ErrorKind::Run, "cannot have a tensor");
    assert_fails(run(&["Resize x   i y"], [1, 1 << 40]), ErrorKind::Run, "cannot make an axis");
}

#[test]
fn a_long_chain_runs_on_either_runtime() {
    for last in ["Relu", "NonZero"] {
        let chain = (0..20_000).map(|index| format!("Abs v{index} v{}", index + 1));
        let nodes: Vec<_> =
            ["Abs x v0".into()].into_iter().chain(chain).chain([format!("{last} v20000 y")]).collect();
        let graph = File::new(&nodes.iter().map(String::as_str).collect::<Vec<_>>(), &["y"]).open().unwrap();
        let outputs = graph.run([Value::from(array![0.0_f32, -1.0]), arr0(0_i64).into()]).unwrap();
        assert_eq!(outputs[0].clone().into_f32().sum(), 1.0);
    }
}

#[test]
fn rten_takes_over_for_an_operator_that_the_engine_lacks_unless_that_is_forbidden() {
    let file = File::new(&["NonZero x y"], &["y"]);
    assert_eq!(file.open().unwrap().fallback(), Some("the operator NonZero"));
    let saved = tempfile::NamedTempFile::new().unwrap();
    fs::write(saved.path(), file.bytes()).unwrap();
    assert_fails(
        Graph::open_without_fallback(saved.path()),
        ErrorKind::Unsupported,
        "lacks the operator NonZero",
    );
}

#[test]
fn rten_gets_no_form_that_it_is_known_to_compute_wrongly() {
    let cubic = File::new(&["Resize x   i large mode=cubic", "NonZero large y"], &["y"]);
    assert_fails(cubic.open(), ErrorKind::Unsupported, "Resize with the mode cubic");
    assert_fails(
        File::new(&["NonMaxSuppression x x y"], &["y"]).open(),
        ErrorKind::Unsupported,
        "known to get",
    );

    let old =
        File::new(&["Softmax x shares", "NonZero x places"], &["shares", "places"]).opset(11).open().unwrap();
    let outputs = old.run([Value::from(ArrayD::<f32>::ones(&[1, 4, 1][..])), arr0(0_i64).into()]).unwrap();
    assert!(old.fallback().is_some());
    assert_eq!(outputs[0], ArrayD::from_elem(&[1, 4, 1][..], 0.25_f32).into());
}

#[test]
fn an_attribute_that_is_not_understood_is_not_passed_over() {
    let saved = tempfile::NamedTempFile::new().unwrap();
    fs::write(saved.path(), File::new(&["Relu x y curve=steep"], &["y"]).bytes()).unwrap();
    let outcome = Graph::open_without_fallback(saved.path())
        .unwrap()
        .run([Value::from(array![1.0_f32]), arr0(0_i64).into()]);
    assert_fails(outcome, ErrorKind::Unsupported, "Relu with the attribute curve");
}

#[test]
fn weights_may_lie_in_a_file_of_any_name_within_the_folder() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("weights.bin"), [9.0_f32, 2.0, 3.0].map(f32::to_le_bytes).concat()).unwrap();
    let open = |location: &str, offset: &str| {
        let file =
            File::new(&["Mul x w y"], &["y"]).external("w", 2, &[("location", location), ("offset", offset)]);
        fs::write(folder.path().join("model"), file.bytes()).unwrap();
        Graph::open(folder.path().join("model"))
    };
    let outputs = open("weights.bin", "4").unwrap().run([Value::from(array![2.0_f32]), arr0(0_i64).into()]);
    assert_eq!(outputs.unwrap(), [array![4.0_f32, 6.0].into()]);
    assert_fails(open("weights.bin", "8"), ErrorKind::Malformed, "do not fill");
    assert_fails(open("weights.bin", "99"), ErrorKind::Io, "`weights.bin`: the file is cut off");
    assert_fails(open("../weights.bin", "4"), ErrorKind::Malformed, "outside the file's folder");
}

#[test]
fn floats_do_for_integers_only_if_they_are_whole() {
    let graph = File::new(&["Neg i y"], &["y"]).open().unwrap();
    assert_eq!(graph.run([array![0.0_f32], array![3.0]]).unwrap(), [array![-3_i64].into()]);
    assert_fails(graph.run([array![0.0_f32], array![0.5]]), ErrorKind::Input, "not the number 0.5");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    /// The nodes and their settings lie at the start of each file, and the wanted results at its end.
    #[test]
    fn a_file_with_damaged_settings_runs_or_gives_an_error(
        name in prop::sample::select(&FIXTURES[..]),
        damage in prop::collection::vec((0..9000_usize, prop_oneof![0..8_u8, any::<u8>()]), 1..3),
    ) {
        let mut bytes = fixture(name);
        for (place, byte) in damage {
            let len = bytes.len();
            bytes[place % len] = byte;
        }
        let outcome = open(&bytes).and_then(|graph| graph.run([wavy()]));
        prop_assert!(outcome.err().is_none_or(|error| error.to_string().contains(".onnx: ")));
    }
}
