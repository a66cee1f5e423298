//! Running ONNX files. Nothing outside this folder knows which runtime does it.

mod ending;
mod framing;
mod value;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::{ArrayD, ArrayView, Dimension};
use rten::{LoadErrorKind, Model, NodeId, RunErrorKind, RunOptions, ThreadPool};

use self::ending::Makers;
pub use self::value::Value;
use crate::error::{Error, ErrorKind};

/// An ONNX file, ready to run on the CPU. Clones share the weights, and any number of threads may run it at once.
#[derive(Clone)]
pub struct Graph {
    path: PathBuf,
    model: Arc<Model>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    gives_probabilities: bool,
    ends_in_sigmoid: bool,
    pool: Option<Arc<ThreadPool>>,
}

/// What a file declares of one of its inputs or outputs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Port {
    /// Its name.
    pub name: String,
    /// Its shape, if that is declared, with `None` for an axis of any length.
    pub shape: Option<Vec<Option<usize>>>,
}

impl Graph {
    /// Reads a file, and any files of weights beside it that it refers to. An operator that the runtime lacks is an
    /// error that names it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let model = load(path).map_err(|error| error.at(path))?;
        let ports = |ids: &[NodeId]| ids.iter().map(|&id| Port::new(&model, id)).collect::<Vec<_>>();
        let (inputs, outputs) = (ports(model.input_ids()), ports(model.output_ids()));
        let makers = Makers::read(path).map_err(|error| error.at(path))?;
        let gives_probabilities = makers.gives_probabilities(&outputs[0].name);
        let ends_in_sigmoid = makers.is_sigmoid(&outputs[0].name);
        Ok(Self {
            path: path.into(),
            model: Arc::new(model),
            inputs,
            outputs,
            gives_probabilities,
            ends_in_sigmoid,
            pool: None,
        })
    }

    /// Computes on so many threads, instead of on all cores.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        Self { pool: Some(Arc::new(ThreadPool::with_num_threads(threads.max(1)))), ..self }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The inputs, in the order that [`Graph::run`] takes them.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// The outputs, in the order that [`Graph::run`] gives them. There is at least one.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// Whether the first output comes from a `Softmax` or `Sigmoid`, and so holds probabilities rather than logits.
    pub fn gives_probabilities(&self) -> bool {
        self.gives_probabilities
    }

    /// Whether the first output comes from a `Sigmoid`, and so holds probabilities that need not add up to 1.
    pub fn ends_in_sigmoid(&self) -> bool {
        self.ends_in_sigmoid
    }

    /// The file's metadata under `key`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.model.metadata().get(key)
    }

    /// The first output of a graph with one input.
    pub fn predict<D: Dimension>(&self, input: ArrayView<'_, f32, D>) -> Result<ArrayD<f32>, Error> {
        let outputs = self.compute(&[input.into()], &self.model.output_ids()[..1]);
        Ok(outputs.map_err(|error| error.at(&self.path))?.remove(0).into_f32())
    }

    /// All outputs for these inputs.
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = impl Into<Value<'a>>>,
    ) -> Result<Vec<Value<'static>>, Error> {
        let inputs: Vec<_> = inputs.into_iter().map(Into::into).collect();
        self.compute(&inputs, self.model.output_ids()).map_err(|error| error.at(&self.path))
    }

    fn compute(&self, inputs: &[Value], outputs: &[NodeId]) -> Result<Vec<Value<'static>>, Error> {
        if inputs.len() != self.inputs.len() {
            let ports = self.inputs.iter().map(Port::to_string).collect::<Vec<_>>().join(", ");
            let fault =
                format!("got {} inputs, but the graph has {}: {ports}", inputs.len(), self.inputs.len());
            return Err(Error::new(ErrorKind::Input, fault));
        }
        let mut given = Vec::new();
        for ((value, port), &id) in inputs.iter().zip(&self.inputs).zip(self.model.input_ids()) {
            if !port.fits(value.shape()) {
                let fault = format!("the graph takes {port}, not {:?}", value.shape());
                return Err(Error::new(ErrorKind::Input, fault));
            }
            given.push((id, value.to_runtime(self.model.node_info(id).and_then(|info| info.dtype()))?));
        }
        let options = RunOptions::default().with_thread_pool(self.pool.clone());
        let results = guarded(ErrorKind::Run, || self.model.run(given, outputs, Some(options)))?;
        let results = results.map_err(|error| match error.kind() {
            RunErrorKind::InvalidInput => Error::new(ErrorKind::Input, error),
            _ => Error::new(ErrorKind::Run, error),
        })?;
        results.into_iter().map(Value::from_runtime).collect()
    }
}

fn load(path: &Path) -> Result<Model, Error> {
    framing::check(path)?;
    // rten tells formats apart by the extension, and only then looks for weights beside the file.
    let model = if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx")) {
        guarded(ErrorKind::Malformed, || Model::load_file(path))
    } else {
        let bytes = fatwood_files::read(path, u64::MAX).map_err(Error::io)?;
        guarded(ErrorKind::Malformed, || Model::load(bytes))
    };
    let model = model?.map_err(|error| match error.kind() {
        LoadErrorKind::IoError => Error::io(error),
        LoadErrorKind::OperatorInvalid => Error::new(ErrorKind::Unsupported, error),
        _ => Error::new(ErrorKind::Malformed, error),
    })?;
    if model.output_ids().is_empty() {
        return Err(Error::new(ErrorKind::Malformed, "this is not a whole ONNX file: it has no outputs"));
    }
    Ok(model)
}

/// The runtime panics at some graphs that contradict themselves.
fn guarded<T>(kind: ErrorKind, work: impl FnOnce() -> T) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Error::new(kind, format_args!("the runtime gave up on this graph: {}", text.unwrap_or("no reason")))
    })
}

impl Port {
    fn new(model: &Model, id: NodeId) -> Self {
        let info = model.node_info(id).expect("the id is the model's");
        let length = |axis| if let rten::Dimension::Fixed(length) = axis { Some(length) } else { None };
        let shape = info.shape().map(|shape| shape.into_iter().map(length).collect());
        Self { name: info.name().unwrap_or_default().into(), shape }
    }

    /// Whether an array of this shape is as declared.
    pub fn fits(&self, shape: &[usize]) -> bool {
        self.shape.as_ref().is_none_or(|declared| {
            let mut axes = declared.iter().zip(shape);
            declared.len() == shape.len()
                && axes.all(|(declared, &got)| declared.is_none_or(|len| len == got))
        })
    }
}

/// As in `input [?, 3, 224, 224]`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(shape) = &self.shape else { return f.write_str(&self.name) };
        let axes: Vec<_> = shape.iter().map(|axis| axis.map_or("?".into(), |len| len.to_string())).collect();
        write!(f, "{} [{}]", self.name, axes.join(", "))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("path", &self.path)
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}
