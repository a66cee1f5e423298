//! The file that was tuned, with its new weights and its new head.

use fatwood_nn::OnnxAttribute;
use fatwood_trainer::Memory;
use rten_onnx::onnx::{DataType, Dimension, ModelProto, NodeProto, TensorProto};

use super::backbone::Backbone;
use super::{BACKBONE, Tunable};
use crate::error::Error;
use crate::export::{attribute, entries, port, tensor};
use crate::file::{self, malformed};

/// `bytes` is the file that has the `backbone`.
pub(super) fn with_weights<'a>(
    bytes: &[u8],
    backbone: &Backbone,
    memory: &Memory,
    metadata: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<ModelProto, Error> {
    let mut model = ModelProto::parse_buf(bytes).map_err(malformed)?;
    let mut graph = model.graph.take().unwrap_or_default();
    file::hoist_tensors(&mut graph);
    let features = &backbone.features[..];
    let needed = file::cut_at(&mut graph, [features.to_owned()].into());
    let stored = |name: &str, key: &str| {
        let values = memory.get(key)?;
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        Some(tensor(name.into(), values.shape(), DataType::FLOAT, bytes))
    };
    for initializer in &mut graph.initializer {
        let name = initializer.name.as_deref().unwrap_or_default();
        if let Some(trained) = stored(name, &format!("{BACKBONE}.{name}")) {
            *initializer = trained;
        }
    }

    let unused = |name: &str| {
        let mut longer = std::iter::successors(Some(name.to_owned()), |name| Some(format!("{name}_")));
        longer.find(|name| !needed.contains(name)).unwrap_or_default()
    };
    let keys = ["weight", "bias"].map(|part| format!("{}.{part}", Tunable::HEAD));
    let head: Vec<TensorProto> = keys.iter().filter_map(|key| stored(&unused(key), key)).collect();
    let width = head.first().map_or(backbone.width, |weight| weight.dims[0] as usize);
    let result = unused(graph.output[0].name.as_deref().unwrap_or_default());
    let rows = if head.is_empty() { result.clone() } else { unused(&format!("{result}_features")) };
    graph.node.push(node("Flatten", vec![features.into()], rows.clone(), "axis"));
    if !head.is_empty() {
        let operands = [rows].into_iter().chain(keys.iter().map(|key| unused(key))).collect();
        graph.node.push(node("Gemm", operands, result.clone(), "transB"));
    }
    graph.initializer.extend(head);

    let mut output = port(&result, &[width]);
    let batch = |port: &mut rten_onnx::onnx::ValueInfoProto, new: Option<Dimension>| {
        let first = port.r#type.as_mut()?.tensor_type.as_mut()?.shape.as_mut()?.dim.first_mut()?;
        *first = new.unwrap_or_else(|| first.clone());
        Some(first.clone())
    };
    batch(&mut output, graph.input.first_mut().and_then(|input| batch(input, None)));
    graph.output = vec![output];
    graph.value_info.clear();
    model.graph = Some(graph);
    model.ir_version = model.ir_version.max(Some(file::MIN_IR_VERSION));
    model.metadata_props = entries(metadata);
    Ok(model)
}

/// A node whose one attribute is 1.
fn node(op: &str, input: Vec<String>, output: String, setting: &str) -> NodeProto {
    let attribute = vec![attribute(setting, &OnnxAttribute::Int(1))];
    NodeProto { op_type: Some(op.into()), input, output: vec![output], attribute, ..Default::default() }
}
