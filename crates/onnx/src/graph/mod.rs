//! Running ONNX files: on our own engine, or else on rten.

mod doubts;
mod fallback;
mod native;
mod port;
mod value;

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fatwood_nn::{Cpu, Device, Profile};
use ndarray::{ArrayD, ArrayView, Dimension};

use self::fallback::Fallback;
use self::native::{Native, OnGpu, Stop};
use crate::error::{Error, ErrorKind};
use crate::file::{self, Model, Producers};
use crate::{Port, Value};

/// An ONNX file, ready to run on the CPU or a [GPU](Graph::with_device). Clones share the weights, and any number of
/// threads may run it at once.
///
/// It runs on fatwood's own engine, which makes a program for each shape of the inputs when they first come. A file with
/// an operator that the engine lacks runs wholly on rten instead, after a warning that names the operator.
#[derive(Clone)]
pub struct Graph {
    shared: Arc<Shared>,
    device: Device,
    on_gpu: Option<Arc<OnGpu>>,
}

struct Shared {
    path: PathBuf,
    /// It stays open for rten, so that nothing which later happens to its name matters.
    file: Mutex<File>,
    inputs: Vec<Port>,
    outputs: Vec<Port>,
    /// The operator that gives the first output its numbers.
    ending: String,
    native: Native,
    /// What the engine lacks for any inputs, if the operators' names tell.
    obstacle: Option<String>,
    may_fall_back: bool,
    fallback: OnceLock<Fallback>,
}

impl Graph {
    /// Reads a file, and any files of weights beside it that it refers to. An operator that both runtimes lack is an
    /// error that names it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(path.as_ref(), true).map_err(|error| error.at(path.as_ref()))
    }

    /// [`Graph::open`], but what fatwood's own engine lacks is an error. For a rare form of an operator, that error comes
    /// with the first inputs.
    pub fn open_without_fallback(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::read(path.as_ref(), false).map_err(|error| error.at(path.as_ref()))
    }

    fn read(path: &Path, may_fall_back: bool) -> Result<Self, Error> {
        let file = fatwood_files::open(path).map_err(Error::io)?;
        let model = Model::new(file::read_open(&file, path)?)?;
        let names: Vec<_> = model.outputs.iter().map(|port| &port.name[..]).collect();
        let shared = Shared {
            path: path.into(),
            file: file.into(),
            inputs: model.inputs.iter().map(Port::new).collect(),
            outputs: model.outputs.iter().map(Port::new).collect(),
            ending: Producers::new(&model.body).operator(names[0]).into(),
            obstacle: crate::import::obstacle(&model, &names),
            native: Native::new(model),
            may_fall_back,
            fallback: OnceLock::new(),
        };
        if let Some(obstacle) = &shared.obstacle {
            shared.fall_back(obstacle)?;
        }
        Ok(Self { shared: shared.into(), device: Device::default(), on_gpu: None })
    }

    /// Computes on so many threads, instead of on all cores.
    #[must_use]
    pub fn with_threads(self, threads: usize) -> Self {
        self.with_cpu(Cpu::with_threads(threads))
    }

    /// Computes on `cpu`, in its precision. rten takes only its number of threads.
    #[must_use]
    pub fn with_cpu(self, cpu: Cpu) -> Self {
        self.with_device(cpu.into())
    }

    /// Computes on `device`. On a GPU, what fatwood's own engine lacks is an error, since rten cannot run there.
    #[must_use]
    pub fn with_device(self, device: Device) -> Self {
        Self { on_gpu: OnGpu::new(&device).map(Arc::new), device, ..self }
    }

    /// Where it computes.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.shared.path
    }

    /// The inputs, in the order that [`Graph::run`] takes them.
    pub fn inputs(&self) -> &[Port] {
        &self.shared.inputs
    }

    /// The outputs, in the order that [`Graph::run`] gives them. There is at least one.
    pub fn outputs(&self) -> &[Port] {
        &self.shared.outputs
    }

    /// Whether the first output comes from a `Softmax` or `Sigmoid`, and so holds probabilities rather than logits.
    pub fn gives_probabilities(&self) -> bool {
        self.shared.ending == "Softmax" || self.ends_in_sigmoid()
    }

    /// Whether the first output comes from a `Sigmoid`, and so holds probabilities that need not add up to 1.
    pub fn ends_in_sigmoid(&self) -> bool {
        self.shared.ending == "Sigmoid"
    }

    /// The file's metadata under `key`.
    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.shared.native.model.metadata.get(key).map(String::as_str)
    }

    /// What fatwood's own engine lacks, if rten has had to take over: "the operator NonZero".
    pub fn fallback(&self) -> Option<&str> {
        self.shared.fallback.get().map(|fallback| &fallback.reason[..])
    }

    /// Where the time went, on inputs of the shapes that the engine saw last.
    pub fn profile(&self) -> Option<Profile> {
        self.shared.native.profile()
    }

    /// The first output of a graph with one input.
    pub fn predict<D: Dimension>(&self, input: ArrayView<'_, f32, D>) -> Result<ArrayD<f32>, Error> {
        let outputs = self.compute(&[input.into()], 1);
        Ok(outputs.map_err(|error| error.at(self.path()))?.remove(0).into_f32())
    }

    /// All outputs for these inputs. Floats do for an input of integers, if they are whole and in its range.
    pub fn run<'a>(
        &self,
        inputs: impl IntoIterator<Item = impl Into<Value<'a>>>,
    ) -> Result<Vec<Value<'static>>, Error> {
        let inputs: Vec<_> = inputs.into_iter().map(Into::into).collect();
        self.compute(&inputs, self.outputs().len()).map_err(|error| error.at(self.path()))
    }

    /// The first so many `outputs`.
    fn compute(&self, inputs: &[Value], outputs: usize) -> Result<Vec<Value<'static>>, Error> {
        let Shared { native, inputs: ports, obstacle, .. } = &*self.shared;
        if inputs.len() != ports.len() {
            let listed = ports.iter().map(Port::to_string).collect::<Vec<_>>().join(", ");
            let fault = format!("got {} inputs, but the graph has {}: {listed}", inputs.len(), ports.len());
            return Err(Error::new(ErrorKind::Input, fault));
        }
        let conformed =
            inputs.iter().zip(ports).zip(&native.model.inputs).map(|((value, port), declared)| {
                if !port.fits(value.shape()) {
                    return Err(Error::new(
                        ErrorKind::Input,
                        format!("the graph takes {port}, not {:?}", value.shape()),
                    ));
                }
                value.conformed(declared)
            });
        let inputs = conformed.collect::<Result<Vec<_>, _>>()?;
        let lacking = match obstacle {
            Some(obstacle) => obstacle.clone(),
            None => match native.run(self.device.cpu(), self.on_gpu.as_deref(), &inputs, outputs) {
                Ok(outputs) => return Ok(outputs),
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Lacks(what)) => what,
            },
        };
        if self.device.is_gpu() {
            let fault = format!("fatwood's engine lacks {lacking}, so the file cannot run on a GPU");
            return Err(Error::new(ErrorKind::Unsupported, fault));
        }
        self.shared.fall_back(&lacking)?.run(self.device.cpu().threads(), &inputs, outputs)
    }
}

impl Shared {
    /// rten's form of the file, for which the engine is `lacking` something.
    fn fall_back(&self, lacking: &str) -> Result<&Fallback, Error> {
        if let Some(fallback) = self.fallback.get() {
            return Ok(fallback);
        }
        let lacks = format!("fatwood's engine lacks {lacking}");
        if !self.may_fall_back {
            return Err(Error::new(ErrorKind::Unsupported, lacks));
        }
        let file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let fallback = file::read_open(&file, &self.path)
            .and_then(|proto| Fallback::new(proto, &self.native.model, lacking))
            .map_err(|error| {
                Error::new(error.kind(), format_args!("{lacks}, and rten cannot take over: {error}"))
            })?;
        Ok(self.fallback.get_or_init(|| {
            log::warn!("{}: {lacks}, so the file runs on rten, which is slower", self.path.display());
            fallback
        }))
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("path", &self.path())
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
