//! A file on our own engine: one row of weights, and a program for each kind of inputs.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fatwood_engine::{Bindings, PackedWeights, Program, Session};
use fatwood_nn::{Cpu, Device, Offload, OffloadProgram, Precision, Profile};
use rten_onnx::onnx::DataType;

use crate::Value;
use crate::error::{Error, ErrorKind};
use crate::file::Model;
use crate::import::{Fault, Given, MAX_WHOLE, Request, import};

/// The most programs that are kept.
const KEPT: usize = 32;

pub(super) struct Native {
    pub model: Model,
    packed: PackedWeights,
    /// The last used comes last.
    programs: Mutex<Vec<Arc<Compiled>>>,
    /// Those that no caller is using.
    sessions: Mutex<Vec<Session>>,
}

/// The file's weights on a GPU, and its programs there.
pub(super) struct OnGpu {
    offload: Offload,
    programs: Mutex<Vec<Arc<Compiled>>>,
}

impl OnGpu {
    pub(super) fn new(device: &Device) -> Option<Self> {
        Offload::new(device).map(|offload| Self { offload, programs: Mutex::default() })
    }
}

struct Compiled {
    inputs: Vec<Given>,
    outputs: Vec<(Vec<usize>, DataType)>,
    precision: Precision,
    program: Program,
    offloaded: Option<OffloadProgram>,
}

/// Why the engine gave no outputs.
pub(super) enum Stop {
    /// It lacks this, which another runtime may have.
    Lacks(String),
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<fatwood_engine::Error> for Stop {
    fn from(error: fatwood_engine::Error) -> Self {
        Error::new(ErrorKind::Run, error).into()
    }
}

impl From<fatwood_nn::Error> for Stop {
    fn from(error: fatwood_nn::Error) -> Self {
        Error::new(ErrorKind::Run, error).into()
    }
}

/// Neither list has an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Compiled {
    fn serves(&self, cpu: &Cpu, inputs: &[Value], outputs: usize) -> bool {
        let fits = |(given, value): (&Given, &Value)| {
            given.shape == value.shape()
                && given.numbers.as_ref().is_none_or(|numbers| numbers == value.to_f64())
        };
        self.precision == cpu.precision()
            && self.outputs.len() == outputs
            && self.inputs.iter().zip(inputs).all(fits)
    }

    /// The outputs, from the numbers of those that have any.
    fn values<'a>(
        &self,
        mut computed: impl Iterator<Item = &'a [f32]>,
    ) -> Result<Vec<Value<'static>>, Error> {
        let output = |(shape, dtype): &(Vec<usize>, DataType)| {
            let floats = if shape.contains(&0) { &[] } else { computed.next().unwrap_or_default() };
            Value::from_floats(shape, *dtype, floats)
        };
        self.outputs.iter().map(output).collect()
    }
}

impl Native {
    pub(super) fn new(model: Model) -> Self {
        Self { model, packed: PackedWeights::new(), programs: Mutex::default(), sessions: Mutex::default() }
    }

    pub(super) fn profile(&self) -> Option<Profile> {
        lock(&self.programs).last().map(|compiled| Profile::from(&compiled.program))
    }

    /// The first so many `outputs`, for inputs that are as declared.
    pub(super) fn run(
        &self,
        cpu: &Cpu,
        gpu: Option<&OnGpu>,
        inputs: &[Value],
        outputs: usize,
    ) -> Result<Vec<Value<'static>>, Stop> {
        let compiled = self.compiled(cpu, gpu, inputs, outputs)?;
        let is_fed = |(given, _): &(&Given, _)| given.numbers.is_none() && !given.shape.contains(&0);
        let fed = compiled.inputs.iter().zip(inputs).filter(is_fed);
        let floats = fed.map(|(_, value)| exact_floats(value)).collect::<Result<Vec<_>, _>>()?;

        if let Some((gpu, program)) = gpu.zip(compiled.offloaded.as_ref()) {
            let computed = gpu.offload.run(program, &self.model.row, |index| &floats[index])?;
            return Ok(compiled.values(computed.iter().map(Vec::as_slice))?);
        }

        let model = Bindings { cpu, weights: &self.model.row, state: &[], version: 0, packed: &self.packed };
        let mut session = lock(&self.sessions).pop().unwrap_or_default();
        compiled.program.forward(&model, &mut session, |index| &floats[index], 0)?;
        let outputs = compiled.values((0..).map(|index| compiled.program.output(&session, index)))?;
        lock(&self.sessions).push(session);
        Ok(outputs)
    }

    fn compiled(
        &self,
        cpu: &Cpu,
        gpu: Option<&OnGpu>,
        inputs: &[Value],
        outputs: usize,
    ) -> Result<Arc<Compiled>, Stop> {
        let mut programs = lock(gpu.map_or(&self.programs, |gpu| &gpu.programs));
        let compiled = match programs.iter().position(|compiled| compiled.serves(cpu, inputs, outputs)) {
            Some(index) => programs.remove(index),
            None => self.compile(cpu, gpu, inputs, outputs)?.into(),
        };
        if programs.len() == KEPT {
            programs.remove(0);
        }
        programs.push(Arc::clone(&compiled));
        Ok(compiled)
    }

    fn compile(
        &self,
        cpu: &Cpu,
        gpu: Option<&OnGpu>,
        values: &[Value],
        outputs: usize,
    ) -> Result<Compiled, Stop> {
        let ports = &self.model.inputs;
        let given = |(value, port): (&Value, &crate::file::Declared)| Given {
            shape: value.shape().into(),
            dtype: port.dtype.unwrap_or(value.dtype()),
            numbers: None,
        };
        let mut inputs: Vec<_> = values.iter().zip(ports).map(given).collect();
        let names: Vec<_> = self.model.outputs[..outputs].iter().map(|port| &port.name[..]).collect();
        // Each round makes constants of more inputs, so there is an end.
        loop {
            let needed =
                match import(&self.model, Request { inputs: &inputs, outputs: &names, fixed_batch: None }) {
                    Ok(imported) => {
                        let offloaded =
                            gpu.map(|gpu| gpu.offload.compile(imported.graph.clone())).transpose()?;
                        let program = Program::for_inference_on(imported.graph, cpu.isa())?;
                        let precision = cpu.precision();
                        return Ok(Compiled {
                            inputs,
                            outputs: imported.outputs,
                            precision,
                            program,
                            offloaded,
                        });
                    }
                    Err(Fault::Inputs(needed)) => needed,
                    Err(Fault::Unsupported(what)) => return Err(Stop::Lacks(what)),
                    Err(fault) => return Err(Error::from(fault).into()),
                };
            for ((input, value), port) in inputs.iter_mut().zip(values).zip(ports) {
                if needed.contains(&port.name) {
                    input.numbers = Some(value.to_f64());
                }
            }
        }
    }
}

/// The numbers of an input, row-major, unless floats would round them.
fn exact_floats<'a>(value: &'a Value) -> Result<Cow<'a, [f32]>, Stop> {
    match value {
        Value::F32(array) => {
            Ok(array.as_slice().map_or_else(|| array.iter().copied().collect(), Cow::Borrowed))
        }
        Value::U8(array) => Ok(array.iter().map(|&byte| f32::from(byte)).collect()),
        Value::I64(array) if array.iter().all(|&number| (number as f64).abs() < MAX_WHOLE) => {
            Ok(array.iter().map(|&number| number as f32).collect())
        }
        Value::I64(_) => Err(Stop::Lacks("whole numbers of 2²⁴ or more".into())),
    }
}
