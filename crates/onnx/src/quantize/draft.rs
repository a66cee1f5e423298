//! A file that is being changed.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use ndarray::ArrayD;
use rten_onnx::onnx::{AttributeProto, DataType, GraphProto, ModelProto, NodeProto};

use crate::error::{Error, ErrorKind};
use crate::export::tensor;
use crate::file;

/// The first set of operators that has `QuantizeLinear`.
const MIN_OPSET: i64 = 10;

/// The float tensors that layers take as weights, by their names.
pub(super) type Constants = HashMap<String, ArrayD<f32>>;

pub(super) struct Draft {
    /// All but the graph.
    pub header: ModelProto,
    pub graph: GraphProto,
    pub opset: i64,
    taken: HashSet<String>,
}

impl Draft {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let mut header = file::read(path)?;
        let opset = file::opset(&header);
        let mut graph = header.graph.take().unwrap_or_default();
        let refuse = |fault: String| Err(Error::new(ErrorKind::Unsupported, fault));
        if opset < MIN_OPSET {
            return refuse(format!(
                "its opset, {opset}, has no quantized operators: export it for 13 or later"
            ));
        }
        let is_quantized = |name: &str| name.contains("uantizeLinear") || name.starts_with("QLinear");
        if graph.node.iter().any(|node| is_quantized(operator(node))) {
            return refuse("it is quantized already".into());
        }
        file::hoist_tensors(&mut graph);
        let mut taken: HashSet<_> =
            graph.initializer.iter().filter_map(|tensor| tensor.name.clone()).collect();
        graph.input.retain(|input| input.name.as_ref().is_none_or(|name| !taken.contains(name)));
        taken.extend(graph.input.iter().filter_map(|input| input.name.clone()));
        graph.node.iter().for_each(|node| file::note_names(node, &mut taken));
        Ok(Self { header, graph, opset, taken })
    }

    /// A name that nothing has yet, for some `part` of what is called `name`.
    pub(super) fn fresh(&mut self, name: &str, part: &str) -> String {
        let mut fresh = format!("{name}.{part}");
        while !self.taken.insert(fresh.clone()) {
            fresh.push('_');
        }
        fresh
    }

    /// Stores a tensor under a [fresh](Draft::fresh) name, and returns that.
    pub(super) fn store(&mut self, name: String, shape: &[usize], dtype: DataType, bytes: Vec<u8>) -> String {
        self.graph.initializer.push(tensor(name.clone(), shape, dtype, bytes));
        name
    }

    /// Gives one input of a node other numbers, which no other node sees. The node may lack it so far.
    pub(super) fn replace(
        &mut self,
        node: usize,
        input: usize,
        numbers: ArrayD<f32>,
        constants: &mut Constants,
    ) {
        let inputs = &mut self.graph.node[node].input;
        inputs.resize(inputs.len().max(input + 1), String::new());
        let old =
            if inputs[input].is_empty() { format!("{}.bias", inputs[1]) } else { inputs[input].clone() };
        let name = self.fresh(&old, "folded");
        let name = self.store(name, numbers.shape(), DataType::FLOAT, float_bytes(numbers.iter().copied()));
        self.graph.node[node].input[input] = name.clone();
        constants.insert(name, numbers);
    }

    /// For each value, the indices of the nodes that read it. One that is an output, or that a nested graph may read,
    /// has none.
    pub(super) fn readers(&self) -> HashMap<String, Vec<usize>> {
        let mut readers: HashMap<_, Vec<_>> = HashMap::new();
        let mut exposed: HashSet<_> = self.output_names().collect();
        for (index, node) in self.graph.node.iter().enumerate() {
            node.input.iter().for_each(|input| readers.entry(input.clone()).or_default().push(index));
            if has_nested(node) {
                file::note_names(node, &mut exposed);
            }
        }
        readers.retain(|name, _| !exposed.contains(name));
        readers
    }

    /// Removes the nodes and the tensors that no output follows from.
    pub(super) fn prune(&mut self) {
        let outputs = self.output_names().collect();
        file::cut_at(&mut self.graph, outputs);
    }

    pub(super) fn into_model(mut self) -> ModelProto {
        self.prune();
        self.graph.value_info.clear();
        let ir_version = self.header.ir_version.max(Some(file::MIN_IR_VERSION));
        ModelProto { graph: Some(self.graph), ir_version, ..self.header }
    }

    fn output_names(&self) -> impl Iterator<Item = String> {
        self.graph.output.iter().filter_map(|port| port.name.clone())
    }
}

pub(super) fn float_bytes(numbers: impl IntoIterator<Item = f32>) -> Vec<u8> {
    numbers.into_iter().flat_map(f32::to_le_bytes).collect()
}

/// Empty for one of another domain.
pub(super) fn operator(node: &NodeProto) -> &str {
    node.op_type.as_deref().filter(|_| file::is_default(node.domain.as_deref())).unwrap_or_default()
}

pub(super) fn has_nested(node: &NodeProto) -> bool {
    node.attribute.iter().any(|attribute| attribute.g.is_some())
}

fn attribute<'a>(node: &'a NodeProto, name: &str) -> Option<&'a AttributeProto> {
    node.attribute.iter().find(|attribute| attribute.name.as_deref() == Some(name))
}

pub(super) fn int(node: &NodeProto, name: &str, default: i64) -> i64 {
    attribute(node, name).map_or(default, |attribute| attribute.i.unwrap_or_default())
}

pub(super) fn float(node: &NodeProto, name: &str, default: f32) -> f32 {
    attribute(node, name).map_or(default, |attribute| attribute.f.unwrap_or_default())
}
