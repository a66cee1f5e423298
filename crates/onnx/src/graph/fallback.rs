//! A file on rten. Nothing outside this file and [`doubts`](super::doubts) knows that runtime.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use ndarray::{ArrayD, CowArray, IxDyn};
use rten::{DataType, LoadErrorKind, NodeId, RunErrorKind, RunOptions, ThreadPool, ValueOrView, ValueType};
use rten_onnx::onnx::ModelProto;
use rten_tensor::{Layout, Tensor, TensorView};

use super::doubts;
use crate::Value;
use crate::error::{Error, ErrorKind};
use crate::file::{self, Model};

/// rten orders a graph by recursion, and takes less than this much stack for each node.
const STACK_PER_NODE: usize = 2048;
/// So many nodes fit any thread's stack.
const SHALLOW: usize = 500;

pub(super) struct Fallback {
    /// What our own engine lacks.
    pub reason: String,
    model: rten::Model,
    nodes: usize,
    /// Whether it has a `ReduceMax` or a `ReduceMin`.
    has_extremes: bool,
    /// The threads of the last run, with their number.
    pool: Mutex<Option<(usize, Arc<ThreadPool>)>>,
}

impl Fallback {
    /// `proto` is the file that `own` was made from.
    pub(super) fn new(mut proto: ModelProto, own: &Model, reason: &str) -> Result<Self, Error> {
        if let Some(doubt) = doubts::find(own) {
            return Err(Error::new(ErrorKind::Unsupported, format_args!("it is known to get {doubt} wrong")));
        }
        doubts::reword(&mut proto);
        let bytes = proto.write_buf().map_err(Error::io)?;
        drop(proto);
        let all = own.body.all_nodes();
        let has_extremes = all.iter().any(|node| matches!(&node.operator[..], "ReduceMax" | "ReduceMin"));
        let nodes = all.len();
        let model = guarded(nodes, ErrorKind::Malformed, || rten::Model::load(bytes))?;
        let model = model.map_err(|error| match error.kind() {
            LoadErrorKind::OperatorInvalid => Error::new(ErrorKind::Unsupported, error),
            _ => Error::new(ErrorKind::Malformed, error),
        })?;
        if [model.input_ids().len(), model.output_ids().len()] != [own.inputs.len(), own.outputs.len()] {
            return Err(file::malformed("it finds other inputs or outputs in the file"));
        }
        Ok(Self { reason: reason.into(), model, nodes, has_extremes, pool: Mutex::default() })
    }

    /// The first so many `outputs`.
    pub(super) fn run(
        &self,
        threads: usize,
        inputs: &[Value],
        outputs: usize,
    ) -> Result<Vec<Value<'static>>, Error> {
        if self.has_extremes && inputs.iter().any(|input| input.shape().contains(&0)) {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "rten is known to get the largest of no numbers wrong",
            ));
        }
        let given = |(value, &id): (_, &NodeId)| {
            Ok((id, to_runtime(value, self.model.node_info(id).and_then(|info| info.dtype()))?))
        };
        let given =
            inputs.iter().zip(self.model.input_ids()).map(given).collect::<Result<Vec<_>, Error>>()?;
        let options = RunOptions::default().with_thread_pool(Some(self.pool(threads)));
        let run = || self.model.run(given, &self.model.output_ids()[..outputs], Some(options));
        let results = guarded(self.nodes, ErrorKind::Run, run)?.map_err(|error| match error.kind() {
            RunErrorKind::InvalidInput => Error::new(ErrorKind::Input, error),
            _ => Error::new(ErrorKind::Run, error),
        })?;
        results.into_iter().map(from_runtime).collect()
    }

    fn pool(&self, threads: usize) -> Arc<ThreadPool> {
        let mut last = self.pool.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(count, _)| *count != threads);
        Arc::clone(&last.get_or_insert_with(|| (threads, ThreadPool::with_num_threads(threads).into())).1)
    }
}

/// Does `work` on a stack that holds so many `nodes`. The runtime panics at some graphs that contradict themselves.
fn guarded<T: Send>(nodes: usize, kind: ErrorKind, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    let outcome = if nodes <= SHALLOW {
        catch_unwind(AssertUnwindSafe(work))
    } else {
        let thread = std::thread::Builder::new().stack_size((nodes + SHALLOW) * STACK_PER_NODE);
        std::thread::scope(|scope| thread.spawn_scoped(scope, work).map(|thread| thread.join()))
            .map_err(Error::io)?
    };
    outcome.map_err(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Error::new(kind, format_args!("the runtime gave up on this graph: {}", text.unwrap_or("no reason")))
    })
}

fn to_runtime<'a>(value: &'a Value, wanted: Option<ValueType>) -> Result<ValueOrView<'a>, Error> {
    Ok(match value {
        Value::F32(array) => match array.as_slice() {
            Some(values) => TensorView::from_data(array.shape(), values).into(),
            None => converted::<_, f32>(array)?.into(),
        },
        Value::I64(array) if wanted == Some(ValueType::Tensor(DataType::Int8)) => {
            converted::<_, i8>(array)?.into()
        }
        Value::I64(array) => converted::<_, i32>(array)?.into(),
        Value::U8(array) => converted::<_, u8>(array)?.into(),
    })
}

fn from_runtime(value: rten::Value) -> Result<Value<'static>, Error> {
    Ok(match value {
        rten::Value::FloatTensor(tensor) => array(tensor).into(),
        rten::Value::Int32Tensor(tensor) => array(tensor).mapv(i64::from).into(),
        rten::Value::Int8Tensor(tensor) => array(tensor).mapv(i64::from).into(),
        rten::Value::UInt8Tensor(tensor) => array(tensor).into(),
        _ => return Err(Error::new(ErrorKind::Unsupported, "an output is a sequence, not an array")),
    })
}

fn converted<T: Copy + std::fmt::Display, U: TryFrom<T>>(
    array: &CowArray<T, IxDyn>,
) -> Result<Tensor<U>, Error> {
    let convert = |&number: &T| {
        let fault = || format!("{number} does not fit the runtime's {}", std::any::type_name::<U>());
        U::try_from(number).map_err(|_| Error::new(ErrorKind::Input, fault()))
    };
    Ok(Tensor::from_data(array.shape(), array.iter().map(convert).collect::<Result<Vec<_>, _>>()?))
}

fn array<T: Clone>(tensor: Tensor<T>) -> ArrayD<T> {
    ArrayD::from_shape_vec(IxDyn(tensor.shape()), tensor.into_data()).expect("a tensor fills its shape")
}
