use std::fs;

use fatwood_nn::{Conv2d, Flatten, Linear, Network, Sequential};
use fatwood_onnx::{Error, ErrorKind, Export, Graph, Value};
use ndarray::{Array4, array};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rten_onnx::onnx::{
    DataType, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, TypeProto, TypeProtoTensor,
    ValueInfoProto,
};

fn open(bytes: &[u8]) -> Result<Graph, Error> {
    let file = tempfile::Builder::new().suffix(".onnx").tempfile().unwrap();
    fs::write(file.path(), bytes).unwrap();
    Graph::open(file.path())
}

/// A graph on the floats `x` and the integers `i`, of operators written as `Op input… output`.
fn graph(nodes: &[&str], outputs: &[&str]) -> Result<Graph, Error> {
    let node = |line: &&str| {
        let mut words: Vec<_> = line.split(' ').map(String::from).collect();
        let (op_type, output) = (Some(words.remove(0)), words.pop().into_iter().collect());
        NodeProto { op_type, input: words, output, ..Default::default() }
    };
    let port = |name: &str, elem_type| {
        let tensor_type = Some(TypeProtoTensor { elem_type, shape: None });
        ValueInfoProto { name: Some(name.into()), r#type: Some(TypeProto { tensor_type, sequence: None }) }
    };
    let graph = GraphProto {
        node: nodes.iter().map(node).collect(),
        input: vec![port("x", Some(DataType::FLOAT)), port("i", Some(DataType::INT64))],
        output: outputs.iter().map(|name| port(name, None)).collect(),
        ..Default::default()
    };
    let opset_import = vec![OperatorSetIdProto { domain: None, version: Some(17) }];
    let model = ModelProto { ir_version: Some(8), graph: Some(graph), opset_import, ..Default::default() };
    open(&model.write_buf().unwrap())
}

fn exported() -> Vec<u8> {
    let layers = Sequential::new().push(Conv2d::new(1, 2)).push(Flatten).push(Linear::new(2));
    let file = tempfile::NamedTempFile::new().unwrap();
    Export::new(&Network::new(layers, &[1, 3, 3], 0).unwrap()).save(file.path()).unwrap();
    fs::read(file.path()).unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Error>, kind: ErrorKind, says: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(says), "{error:?}");
}

#[test]
fn several_arrays_go_in_and_come_out() {
    let graph = graph(&["Gather x i rows", "Neg i minus"], &["rows", "minus"]).unwrap().with_threads(1);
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
    assert_fails(graph(&["Frobnicate x y"], &["y"]), ErrorKind::Unsupported, "Frobnicate");
}

#[test]
fn probabilities_are_told_from_logits() {
    let gives = |nodes: &[&str]| graph(nodes, &["y"]).unwrap().gives_probabilities();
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
