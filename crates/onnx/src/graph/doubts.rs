//! The forms of operators that rten computes wrongly, with no error. Each is reworded for it, or refused.
//!
//! `bench/imports.py` finds them: it runs ONNX's own cases through rten.

use rten_onnx::onnx::{AttributeProto, AttributeType, GraphProto, ModelProto, NodeProto};

use crate::file::{self, Attribute, Model, Node};

/// The first form in `model` that rten must not get.
pub(super) fn find(model: &Model) -> Option<String> {
    let doubt = |node: &&Node| Some(format!("{} {}", node.operator, doubtful(node)?));
    model.body.all_nodes().iter().find_map(doubt)
}

fn doubtful(node: &Node) -> Option<&'static str> {
    let says = |name: &str, wanted: &str| matches!(node.attribute(name), Some(Attribute::Text(text)) if text == wanted);
    let has = |name: &str| match node.attribute(name) {
        Some(Attribute::Ints(numbers)) => numbers.iter().any(|&number| number > 1),
        other => matches!(other, Some(Attribute::Int(1..))),
    };
    match &node.operator[..] {
        _ if says("auto_pad", "SAME_LOWER") => Some("with SAME_LOWER"),
        "Resize" | "Upsample" if says("mode", "cubic") => Some("with the mode cubic"),
        "AveragePool" if ["ceil_mode", "count_include_pad", "dilations"].map(has) == [true; 3] => {
            Some("with dilations and ceil_mode")
        }
        // It takes the boxes in their order and not by their scores, and lets classes and pictures suppress each other.
        "NonMaxSuppression" => Some("in any form"),
        _ => None,
    }
}

/// Spells out the defaults that rten takes for others.
pub(super) fn reword(model: &mut ModelProto) {
    let opset = file::opset(model);
    model.graph.iter_mut().for_each(|graph| reword_graph(graph, opset));
}

fn reword_graph(graph: &mut GraphProto, opset: i64) {
    for mut node in std::mem::take(&mut graph.node) {
        node.attribute
            .iter_mut()
            .flat_map(|attribute| &mut attribute.g)
            .for_each(|graph| reword_graph(graph, opset));
        let find =
            |name: &str| node.attribute.iter().find(|attribute| attribute.name.as_deref() == Some(name));
        match (node.op_type.as_deref(), &node.input[..], &node.output[..]) {
            // These worked on all axes from the given one on.
            (Some(op @ ("Softmax" | "LogSoftmax" | "Hardmax")), [x], [y]) if opset < 13 => {
                let axis = find("axis").and_then(|axis| axis.i).unwrap_or(1);
                let [shape, rows, result] =
                    ["shape", "rows", "result"].map(|part| format!("{y}/reworded {part}"));
                graph.node.extend([
                    plain("Shape", &[x], &shape, None),
                    plain("Flatten", &[x], &rows, Some(axis)),
                    plain(op, &[&rows], &result, Some(-1)),
                    plain("Reshape", &[&result, &shape], y, None),
                ]);
                continue;
            }
            (Some("AveragePool" | "MaxPool"), ..) if find("strides").is_none() => {
                let ints = vec![1; find("kernel_shape").map_or(2, |size| size.ints.len())];
                node.attribute.push(AttributeProto { ints, ..named("strides", AttributeType::INTS) });
            }
            _ => {}
        }
        graph.node.push(node);
    }
}

fn named(name: &str, kind: AttributeType) -> AttributeProto {
    AttributeProto { name: Some(name.into()), r#type: Some(kind), ..Default::default() }
}

fn plain(op: &str, inputs: &[&str], output: &str, axis: Option<i64>) -> NodeProto {
    NodeProto {
        op_type: Some(op.into()),
        input: inputs.iter().map(|&input| input.into()).collect(),
        output: vec![output.into()],
        attribute: axis
            .map(|axis| AttributeProto { i: Some(axis), ..named("axis", AttributeType::INT) })
            .into_iter()
            .collect(),
        ..Default::default()
    }
}
