use std::fs;

use fatwood_nn::{Conv2d, Flatten, Linear, Network, Sequential};
use fatwood_onnx::{ErrorKind, Export, Graph, Value};
use ndarray::{Array4, array};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{File, assert_fails, open};

fn exported() -> Vec<u8> {
    let layers = Sequential::new().push(Conv2d::new(1, 2)).push(Flatten).push(Linear::new(2));
    let file = tempfile::NamedTempFile::new().unwrap();
    Export::new(&Network::new(layers, &[1, 3, 3], 0).unwrap()).save(file.path()).unwrap();
    fs::read(file.path()).unwrap()
}

#[test]
fn several_arrays_go_in_and_come_out() {
    let graph =
        File::new(&["Gather x i rows", "Neg i minus"], &["rows", "minus"]).open().unwrap().with_threads(1);
    let x = array![[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0]];
    let run = |index: i64| graph.run([Value::from(x.t()), array![2, index].into()]);
    assert_eq!(run(0).unwrap(), [array![[3.0_f32, 6.0], [1.0, 4.0]].into(), array![-2_i64, 0].into()]);
    assert_fails(run(3), ErrorKind::Run, "");
    assert_fails(run(1 << 40), ErrorKind::Input, "1099511627776 does not fit");
    assert_fails(graph.predict(x.view()), ErrorKind::Input, "the graph has 2: x, i");
}

#[test]
fn an_input_of_another_shape_is_refused() {
    let outcome = open(&exported()).unwrap().predict(Array4::zeros((2, 1, 3, 4)).view());
    assert_fails(outcome, ErrorKind::Input, "takes input [?, 1, 3, 3], not [2, 1, 3, 4]");
}

#[test]
fn an_operator_that_the_runtime_lacks_is_named() {
    assert_fails(File::new(&["Frobnicate x y"], &["y"]).open(), ErrorKind::Unsupported, "Frobnicate");
}

#[test]
fn probabilities_are_told_from_logits() {
    let gives = |nodes: &[&str]| File::new(nodes, &["y"]).open().unwrap().gives_probabilities();
    assert!(gives(&["Softmax x y"]) && gives(&["Sigmoid x p", "Flatten p q", "Identity q y"]));
    assert!(!gives(&["Softmax x p", "Log p y"]) && !gives(&["Softmax x p", "Flatten x y"]));
}

#[test]
fn other_files_are_refused() {
    let whole = exported();
    for bytes in [
        &b""[..],
        b"<!DOCTYPE html>",
        b"PK\x03\x04",
        &whole[..whole.len() - 1],
        b"\x3a\xff\xff\xff\xff\xff\x7f",
    ] {
        assert_fails(open(bytes), ErrorKind::Malformed, ".onnx: ");
    }
    assert_fails(Graph::open("missing.onnx"), ErrorKind::Io, "missing.onnx");
}

#[test]
fn deep_nesting_is_refused() {
    // A graph holds a node (field 1), which holds an attribute (5), which holds a graph (6).
    let fields = [6, 5, 1].into_iter().cycle().take(3 * 30).chain([7]);
    let wrap = |inner: Vec<u8>, field: u8| {
        [vec![field << 3 | 2, inner.len() as u8 | 0x80, (inner.len() >> 7) as u8], inner].concat()
    };
    assert_fails(open(&fields.fold(Vec::new(), wrap)), ErrorKind::Malformed, "nested too deeply");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_runs_or_is_named_in_an_error(place: prop::sample::Index, byte: u8) {
        let mut bytes = exported();
        *place.get_mut(&mut bytes) = byte;
        let outcome = open(&bytes).and_then(|graph| graph.predict(Array4::ones((1, 1, 3, 3)).view()));
        prop_assert!(outcome.err().is_none_or(|error| error.to_string().contains(".onnx: ")));
    }
}
