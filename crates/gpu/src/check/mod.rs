//! Comparing a device with the CPU: a small step when it is opened, and each kernel on request.

mod graphs;
mod trial;

use fatwood_engine::PackedWeights;
use fatwood_graph::{Graph, Variable};
use fatwood_kernels::{Cpu, SgdStep};
use fatwood_param_memory::Memory;
use fatwood_trainer::device::{History, Lesson, Rule, Stepping, Work};
use fatwood_trainer::ndarray::{Array2, ArrayView2, aview1};
use fatwood_trainer::{BoxError, CrossEntropy, Loss};

pub use self::trial::{Timing, Trial, Verdict};
use crate::device::Gpu;
use crate::error::{Error, ErrorKind};
use crate::program::Program;
use crate::session::{Outputs, Session};

const SEED: u64 = 0x0123_4567_89ab_cdef;

/// A graph with numbers for it, on the CPU.
struct Subject {
    graph: Graph,
    memory: Memory,
    state: Vec<f32>,
    inputs: Vec<Vec<f32>>,
}

/// Numbers from -1 to 1, other ones for each `stream`.
fn noise(stream: usize) -> impl Iterator<Item = f32> {
    let next = |state: &u64| {
        Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407))
    };
    let states = std::iter::successors(Some(SEED.wrapping_mul(stream as u64 + 1)), next);
    states.map(|state| (state >> 40) as f32 / (1 << 23) as f32 - 1.0)
}

/// The distance between two results, as a share of the length of the second. It is NaN if a number is.
fn distance(got: &[f32], want: &[f32]) -> f64 {
    let length =
        |numbers: &mut dyn Iterator<Item = f32>| numbers.map(|x| f64::from(x).powi(2)).sum::<f64>().sqrt();
    let gap = length(&mut got.iter().zip(want).map(|(got, want)| got - want));
    gap / length(&mut want.iter().copied()).max(f64::MIN_POSITIVE)
}

fn worst(distances: impl IntoIterator<Item = f64>) -> f64 {
    distances.into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0)
}

impl Subject {
    /// A parameter that is called `x` stands for activations, so that they get a gradient.
    fn new(graph: Graph) -> Result<Self, BoxError> {
        let mut memory = Memory::new();
        for (index, Variable { key, shape, .. }) in graph.params().iter().enumerate() {
            let param = memory.add(format!("{index}"), shape.clone())?;
            let fan_in = if key == "x" { 1 } else { shape[1..].iter().product() };
            let weights = memory.weights_mut()[param.range()].iter_mut();
            weights.zip(noise(index)).for_each(|(weight, number)| *weight = number / (fan_in as f32).sqrt());
        }
        let state = vec![1.0; Variable::offsets(graph.states())[graph.states().len()]];
        let inputs = graph
            .inputs()
            .iter()
            .map(|port| noise(1 << 20).take(graph[port.value].size()).collect())
            .collect();
        Ok(Self { graph, memory, state, inputs })
    }

    /// The first output on the CPU, and a copy of the memory with the gradient that `slope` of that output leads to.
    fn on_cpu(
        &self,
        slope: impl FnOnce(&[f32]) -> Result<Vec<f32>, BoxError>,
    ) -> Result<(Vec<f32>, Memory), BoxError> {
        let Self { graph, memory, state, inputs } = self;
        let cpu = &Cpu::with_threads(1);
        let program = fatwood_engine::Program::for_training(graph.clone())?;
        let session = &mut fatwood_engine::Session::new();
        let packed = &PackedWeights::new();
        let model = fatwood_engine::Bindings { cpu, weights: memory.weights(), state, version: 0, packed };
        program.forward(&model, session, |index| &inputs[index], SEED)?;
        let output = program.output(session, 0).to_vec();
        let slope = slope(&output)?;
        let mut memory = memory.clone();
        program.backward(
            cpu,
            &mut memory,
            state,
            session,
            |index| inputs.get(index).unwrap_or(&slope),
            |_, _| (),
        )?;
        Ok((output, memory))
    }
}

impl Gpu {
    /// How far a result may be from the CPU's, as a share of its length.
    fn tolerance(&self) -> f64 {
        if self.is_f16() { 1e-2 } else { 1e-3 }
    }

    pub(crate) fn checked(self) -> Result<Self, Error> {
        let name = &self.adapter().name;
        let error = self.step_error().map_err(own_error)?;
        if error <= self.tolerance() {
            return Ok(self);
        }
        Err(ErrorKind::Refused.because(format!(
            "the GPU {name} is refused: a small training step on it is off by {error:.1e} from the CPU's. A newer driver may \
             mend that, and `fatwood doctor --gpu` shows which kernels fail"
        )))
    }

    /// The largest error in the outputs, the loss and the change of the weights.
    fn step_error(&self) -> Result<f64, BoxError> {
        let mut subject = Subject::new(graphs::classifier()?)?;
        let classes = aview1(&graphs::CLASSES).into();
        let shape = (graphs::CLASSES.len(), graphs::LOGITS);
        let mut table = Array2::zeros(shape).into_dyn();
        let mut loss = 0.0;
        let (logits, stepped) = subject.on_cpu(|logits| {
            let logits = ArrayView2::from_shape(shape, logits)?.into_dyn();
            loss = CrossEntropy::new().differentiate(logits, &classes, table.view_mut())?;
            Ok(table.iter().copied().collect())
        })?;

        let formula = CrossEntropy::new().formula(&classes, table.view_mut())?.ok_or("it has no formula")?;
        let targets = table.as_slice().unwrap_or_default();
        let mut step = SgdStep::default();
        step.rate = 1.0;
        let Subject { graph, memory, state, inputs } = &mut subject;
        let rules = &vec![Some(Rule::Sgd(step)); graph.params().len()];
        let histories = &mut rules.iter().map(|_| History::default()).collect::<Vec<_>>();
        let work = Work {
            lesson: Some(Lesson { seed: SEED, formula, targets, share: 1.0, kept: 1.0 }),
            stepping: Some(Stepping { clip: None, rules, histories }),
            bytes: None,
        };
        let program = Program::for_training(self, graph.clone())?;
        let outputs = &mut Outputs::new();
        let outcome =
            Session::new(self).step(&program, memory, state, |index| &inputs[index], work, outputs)?;
        memory.weights_mirror().fetch()?;
        let change: Vec<_> =
            stepped.weights().iter().zip(memory.weights()).map(|(old, new)| old - new).collect();
        let errors = [
            distance(outputs.get(&program, 0), &logits),
            outcome.loss / loss - 1.0,
            distance(&change, stepped.gradient()),
        ];
        Ok(worst(errors))
    }
}

/// The CPU's side can only fail for lack of memory.
fn own_error(error: BoxError) -> Error {
    error.downcast().map_or_else(|other| ErrorKind::TooLarge.because(other.to_string()), |own| *own)
}
