//! What an ONNX file holds, read once and checked, in a form that threads can share.

mod cutting;
mod ending;
mod external;
mod framing;
mod numbers;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::Seek;
use std::ops::Range;
use std::path::Path;

use rten_onnx::onnx::{
    AttributeProto, AttributeType, DataType, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto,
};

pub(crate) use self::cutting::{MIN_IR_VERSION, cut_at, note_names};
pub(crate) use self::ending::Producers;
pub(crate) use self::numbers::{Numbers, is_float, range_of};
use crate::error::{Error, ErrorKind};

/// The most elements in a constant that the importer computes with. A larger one is a [`Weight`].
pub(crate) const MAX_FOLDED: usize = 1 << 18;
/// A tensor with more bytes than this is a quantized weight, and not a setting.
const MAX_SETTING: usize = 64;

/// A file's top graph.
pub(crate) struct Model {
    /// The version of the default set of operators.
    pub opset: i64,
    pub inputs: Vec<Declared>,
    pub body: Body,
    pub outputs: Vec<Declared>,
    pub weights: Vec<Weight>,
    /// The numbers of all weights, one after another.
    pub row: Vec<f32>,
    pub metadata: BTreeMap<String, String>,
}

/// An input or an output.
pub(crate) struct Declared {
    pub name: String,
    pub dtype: Option<DataType>,
    pub shape: Option<Vec<Option<usize>>>,
}

/// A stored tensor that a program reads from the row. The other stored tensors are `Constant` nodes.
pub(crate) struct Weight {
    pub name: String,
    pub shape: Vec<usize>,
    pub dtype: DataType,
    pub range: Range<usize>,
    /// Whether fine-tuning changes it.
    pub trains: bool,
}

/// The nodes of a graph in running order, and the names of its outputs.
pub(crate) struct Body {
    pub nodes: Vec<Node>,
    pub outputs: Vec<String>,
}

pub(crate) struct Node {
    /// With its domain and a dot in front, unless that is the default one.
    pub operator: String,
    pub name: String,
    /// An empty name stands for one that is left out.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    pub attributes: Vec<(String, Attribute)>,
}

pub(crate) enum Attribute {
    Float(f32),
    Int(i64),
    Text(String),
    Floats(Vec<f32>),
    Ints(Vec<i64>),
    Tensor(Numbers),
    Graph(Body),
    /// Of a kind that no operator here reads, such as strings.
    Other,
}

/// The file at `path`, with the weights that lie in other files put into it.
pub(crate) fn read(path: &Path) -> Result<ModelProto, Error> {
    read_open(&fatwood_files::open(path).map_err(Error::io)?, path)
}

/// The same for a `file` that was opened there earlier.
pub(crate) fn read_open(mut file: &File, path: &Path) -> Result<ModelProto, Error> {
    file.rewind().map_err(Error::io)?;
    framing::check(file)?;
    file.rewind().map_err(Error::io)?;
    let mut model = ModelProto::parse_file(file.try_clone().map_err(Error::io)?).map_err(malformed)?;
    let graph = model.graph.as_mut().filter(|graph| !graph.output.is_empty());
    let graph = graph.ok_or_else(|| malformed("this is not a whole ONNX file: it has no outputs"))?;
    external::load(graph, path.parent().unwrap_or(Path::new("")))?;
    Ok(model)
}

pub(crate) fn malformed(fault: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Malformed, fault)
}

/// The version of the default set of operators. Without one, a file has the first.
pub(crate) fn opset(model: &ModelProto) -> i64 {
    let default = model.opset_import.iter().find(|set| is_default(set.domain.as_deref()));
    default.and_then(|set| set.version).unwrap_or(1)
}

pub(crate) fn is_default(domain: Option<&str>) -> bool {
    matches!(domain, None | Some("" | "ai.onnx"))
}

/// Makes an initializer of each tensor that a node only states or copies, and returns the names of those that were stated.
///
/// Paddle states its weights in `Constant` nodes. PyTorch stores equal weights once, and copies them with `Identity`.
pub(crate) fn hoist_tensors(graph: &mut GraphProto) -> HashSet<String> {
    let places = graph.initializer.iter().enumerate();
    let places: HashMap<_, _> =
        places.filter_map(|(place, tensor)| Some((tensor.name.clone()?, place))).collect();
    let mut stated = HashSet::new();
    let mut copied = 0;
    graph.node.retain_mut(|node| {
        let [output] = &node.output[..] else { return true };
        let tensor = match (node.op_type.as_deref(), &mut node.attribute[..], &node.input[..]) {
            _ if !is_default(node.domain.as_deref()) => None,
            (Some("Constant"), [value], []) => value.t.take().inspect(|_| _ = stated.insert(output.clone())),
            (Some("Identity"), [], [input]) => {
                // A few bytes of a file must not ask for copies without end.
                let original = places.get(input).map(|&place| &graph.initializer[place]);
                copied += original.map_or(0, numbers::stored_len);
                original.filter(|_| copied <= 16 * MAX_FOLDED).cloned()
            }
            _ => None,
        };
        let Some(tensor) = tensor else { return true };
        graph.initializer.push(TensorProto { name: Some(output.clone()), ..tensor });
        false
    });
    stated
}

impl Model {
    /// `proto` comes from [`read`].
    pub(crate) fn new(proto: ModelProto) -> Result<Self, Error> {
        let opset = opset(&proto);
        let metadata =
            proto.metadata_props.into_iter().filter_map(|entry| entry.key.zip(entry.value)).collect();
        let mut graph = proto.graph.unwrap_or_default();
        let stated = hoist_tensors(&mut graph);

        let stored: HashSet<_> = graph.initializer.iter().filter_map(|tensor| tensor.name.as_ref()).collect();
        let free =
            graph.input.iter().filter(|port| !port.name.as_ref().is_some_and(|name| stored.contains(name)));
        let inputs = free.map(Declared::new).collect();
        let outputs = graph.output.iter().map(Declared::new).collect();

        let learned = weight_slots(&graph.node);
        let mut weights = Vec::new();
        let mut row = Vec::new();
        for tensor in std::mem::take(&mut graph.initializer) {
            let name = tensor.name.clone().unwrap_or_default();
            let Some((shape, dtype)) = numbers::header(&tensor)? else {
                graph.initializer.push(tensor);
                continue;
            };
            let size = shape.iter().product::<usize>();
            let is_slot = learned.contains(&name);
            let trains = is_float(dtype) && (size > 0 && is_slot || size > 1 && !stated.contains(&name));
            let is_quantized = matches!(dtype, DataType::INT8 | DataType::UINT8) && size > MAX_SETTING;
            if trains || is_quantized || size > MAX_FOLDED {
                let start = row.len();
                numbers::append(&tensor, dtype, &mut row)?;
                weights.push(Weight { name, shape, dtype, range: start..row.len(), trains });
            } else {
                graph.initializer.push(tensor);
            }
        }
        Ok(Self { opset, inputs, body: Body::new(graph)?, outputs, weights, row, metadata })
    }
}

/// The names that some layer takes as its weight or bias.
fn weight_slots(nodes: &[NodeProto]) -> HashSet<String> {
    const LAYERS: [&str; 7] =
        ["BatchNormalization", "Conv", "ConvTranspose", "Gemm", "LayerNormalization", "MatMul", "PRelu"];
    let layers = nodes.iter().filter(|node| node.op_type.as_deref().is_some_and(|op| LAYERS.contains(&op)));
    layers.flat_map(|node| node.input.iter().skip(1).take(2).cloned()).collect()
}

impl Declared {
    fn new(port: &ValueInfoProto) -> Self {
        let tensor = port.r#type.as_ref().and_then(|kind| kind.tensor_type.as_ref());
        // Some exporters write -1 for a free axis.
        let length = |axis: &rten_onnx::onnx::Dimension| axis.dim_value.and_then(|len| len.try_into().ok());
        let shape = tensor.and_then(|tensor| tensor.shape.as_ref());
        Self {
            name: port.name.clone().unwrap_or_default(),
            dtype: tensor.and_then(|tensor| tensor.elem_type),
            shape: shape.map(|shape| shape.dim.iter().map(length).collect()),
        }
    }
}

impl Body {
    fn new(graph: GraphProto) -> Result<Self, Error> {
        let constant = |mut tensor: TensorProto| NodeProto {
            op_type: Some("Constant".into()),
            output: vec![tensor.name.take().unwrap_or_default()],
            attribute: vec![AttributeProto {
                name: Some("value".into()),
                t: Some(tensor),
                ..Default::default()
            }],
            ..Default::default()
        };
        let nodes = graph.initializer.into_iter().map(constant).chain(graph.node);
        Ok(Self {
            nodes: nodes.map(Node::new).collect::<Result<_, _>>()?,
            outputs: graph.output.into_iter().map(|port| port.name.unwrap_or_default()).collect(),
        })
    }

    /// Its nodes, each followed by those of the graphs in its attributes.
    pub(crate) fn all_nodes(&self) -> Vec<&Node> {
        self.nodes.iter().flat_map(Node::with_nested).collect()
    }

    /// The nodes that `wanted` follow from, in running order.
    pub(crate) fn leading_to(&self, wanted: &[&str]) -> Vec<&Node> {
        let mut needed: HashSet<&str> = wanted.iter().copied().collect();
        let mut nodes = Vec::new();
        for node in self.nodes.iter().rev() {
            if node.outputs.iter().any(|output| !output.is_empty() && needed.contains(output.as_str())) {
                needed.extend(node.reads());
                nodes.push(node);
            }
        }
        nodes.reverse();
        nodes
    }
}

impl Node {
    pub(crate) fn new(node: NodeProto) -> Result<Self, Error> {
        let name = node.op_type.unwrap_or_default();
        let operator = match node.domain.filter(|domain| !is_default(Some(domain))) {
            Some(domain) => format!("{domain}.{name}"),
            None => name,
        };
        let attribute =
            |mut proto: AttributeProto| Ok((proto.name.take().unwrap_or_default(), Attribute::new(proto)?));
        Ok(Self {
            operator,
            name: node.name.unwrap_or_default(),
            inputs: node.input,
            outputs: node.output,
            attributes: node.attribute.into_iter().map(attribute).collect::<Result<_, Error>>()?,
        })
    }

    pub(crate) fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|(own, _)| own == name).map(|(_, attribute)| attribute)
    }

    fn bodies(&self) -> impl Iterator<Item = &Body> {
        self.attributes.iter().filter_map(|(_, attribute)| match attribute {
            Attribute::Graph(body) => Some(body),
            _ => None,
        })
    }

    pub(crate) fn with_nested(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.bodies().flat_map(Body::all_nodes)).collect()
    }

    /// The names that it or any graph in it may read.
    fn reads(&self) -> impl Iterator<Item = &str> {
        let names = self.with_nested().into_iter();
        let names =
            names.flat_map(|node| node.inputs.iter().chain(node.bodies().flat_map(|body| &body.outputs)));
        names.map(String::as_str)
    }
}

impl Attribute {
    fn new(proto: AttributeProto) -> Result<Self, Error> {
        if let Some(tensor) = proto.t {
            return Ok(Numbers::new(&tensor)?.map_or(Self::Other, Self::Tensor));
        }
        if let Some(graph) = proto.g {
            return Ok(Self::Graph(Body::new(graph)?));
        }
        // A writer may leave out a value that is zero or empty.
        Ok(match proto.r#type {
            Some(AttributeType::FLOAT) => Self::Float(proto.f.unwrap_or_default()),
            Some(AttributeType::INT) => Self::Int(proto.i.unwrap_or_default()),
            Some(AttributeType::STRING) => Self::Text(proto.s.unwrap_or_default()),
            Some(AttributeType::FLOATS) => Self::Floats(proto.floats),
            Some(AttributeType::INTS) => Self::Ints(proto.ints),
            _ => Self::Other,
        })
    }
}
