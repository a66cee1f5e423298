//! Compiling a graph, and running its passes.

mod frozen;
mod parts;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use fatwood_graph::schedule::Task;
use fatwood_graph::{Graph, Node, Port, passes};
use fatwood_kernels::{Buffer, Cpu, Isa, catch_out_of_memory};
use fatwood_param_memory::Memory;

use crate::call::{Given, Inputs, Lookup, Packed};
use crate::clock::{Clock, Times};
use crate::code::{Code, Scratch};
use crate::error::{Cause, Error};
use crate::packed::{Key, PackedWeights, Store};
use crate::recipe::{Recipe, recipes};
use crate::steps::{Site, accepts, packs_once};

/// A graph that is ready to run, on any number of threads at once. It holds no weights and no activations.
#[derive(Clone)]
pub struct Program {
    compiled: Arc<Compiled>,
    clock: Clock,
}

struct Compiled {
    main: Code,
    /// Computes what is packed but is no parameter, such as a folded normalization's scale. Its outputs are the last
    /// inputs of `main`.
    preparation: Code,
    /// For each node of `main`, if its weights are packed once.
    frozen: Vec<Option<(Key, Recipe)>>,
    /// How many inputs the graph came with.
    inputs: usize,
    training: bool,
    /// `main` is for one of so many equal [`parts`] of the batch.
    parts: usize,
}

/// The model that a program runs.
#[derive(Clone, Copy, Debug)]
pub struct Bindings<'a> {
    /// The threads and the instruction set.
    pub cpu: &'a Cpu,
    /// The graph's parameters, one after another. More may follow.
    pub weights: &'a [f32],
    /// The graph's state, one piece after another.
    pub state: &'a [f32],
    /// Must differ from all earlier ones whenever the weights or the state may have changed.
    pub version: u64,
    /// Belongs with these weights, and with graphs that declare the same parameters and state.
    pub packed: &'a PackedWeights,
}

impl Bindings<'_> {
    fn given<'a>(&'a self, inputs: &'a dyn Inputs, seed: u64) -> Given<'a> {
        Given { cpu: self.cpu, weights: self.weights, state: self.state, inputs, seed }
    }
}

/// The memory of one caller's passes. It serves any program, and only ever grows.
#[derive(Clone, Debug, Default)]
pub struct Session {
    arena: Buffer,
    /// Of the step that is running, if its weights change from pass to pass.
    packed: Packed,
    /// The outputs of a batch that went through in parts, one after another.
    joined: Buffer,
    /// The memory in which each thread runs those parts.
    threads: Vec<Session>,
    /// The seed of the last forward pass.
    seed: u64,
}

impl Program {
    /// A program with a forward pass alone, which keeps its activations in `f32`.
    pub fn for_inference(graph: Graph) -> Result<Self, Error> {
        Self::for_inference_on(graph, Isa::best())
    }

    /// The same for a [`Cpu`] with this instruction set. If that was asked for bf16, the program keeps activations and
    /// packed weights in 16 bits wherever that is faster.
    pub fn for_inference_on(mut graph: Graph, isa: Isa) -> Result<Self, Error> {
        passes::prune(&mut graph);
        let whole = Self::compile(graph.clone(), isa, false, 1)?;
        let parts = parts::count(whole.graph(), whole.compiled.main.arena_len);
        match (parts > 1).then(|| passes::rebatch(&graph, parts)).flatten() {
            Some(part) => Self::compile(part, isa, false, parts),
            None => Ok(whole),
        }
    }

    /// A program that also has a backward pass, for the parameters that train.
    pub fn for_training(graph: Graph) -> Result<Self, Error> {
        Self::for_training_on(graph, Isa::best())
    }

    /// The same in the precision of `isa`, as for [`Program::for_inference_on`]. Weights and their gradients stay in `f32`.
    pub fn for_training_on(graph: Graph, isa: Isa) -> Result<Self, Error> {
        Self::compile(graph, isa, true, 1)
    }

    fn compile(mut graph: Graph, isa: Isa, training: bool, parts: usize) -> Result<Self, Error> {
        let inputs = graph.inputs().len();
        passes::prune(&mut graph);
        passes::sink_permutations(&mut graph)?;
        passes::fold(&mut graph)?;
        let stable = graph.stable();
        let accepts = |graph: &Graph, node: &Node| accepts(&Site { graph, node, isa }, &stable);
        passes::fuse(&mut graph, accepts);
        if training {
            passes::differentiate(&mut graph)?;
            passes::fuse(&mut graph, accepts);
        }
        let mut recipes = recipes(&graph, |node| packs_once(node, &stable) && !node.source.backward);
        let is_frozen = |node: &Node| node.outputs.first().is_some_and(|output| recipes.contains_key(output));
        let preparation = passes::hoist(&mut graph, is_frozen)?;
        let preparation = Code::new(preparation, Isa::best(), |node| packs_once(node, &stable))?;
        let main = Code::new(graph, isa, is_frozen)?;

        let frozen = main.graph.nodes().iter().zip(&main.steps).map(|(node, step)| {
            let recipe = recipes.remove(node.outputs.first()?)?;
            Some(((recipe.signature, step.packing.as_ref()?.form.clone()), recipe))
        });
        let frozen = frozen.collect();
        let clock = Clock::new(main.steps.len());
        Ok(Self {
            compiled: Arc::new(Compiled { main, preparation, frozen, inputs, training, parts }),
            clock,
        })
    }

    /// The graph as it runs: fused, with its layouts, and with any backward pass. It has the inputs and outputs that
    /// it came with, and after those inputs some of its own. For inference it may be that of an equal part of the batch.
    pub fn graph(&self) -> &Graph {
        &self.compiled.main.graph
    }

    /// Runs the forward pass. `inputs` gives each of the graph's by its number, and `seed` decides dropout's masks.
    pub fn forward<'a>(
        &self,
        model: &Bindings<'_>,
        session: &mut Session,
        inputs: impl Fn(usize) -> &'a [f32] + Sync,
        seed: u64,
    ) -> Result<(), Error> {
        self.check(model.weights, model.state, (0..self.compiled.inputs).map(&inputs))?;
        session.seed = seed;
        // The lock is taken once, and before any task starts. A task that asked for it would wait behind a thread that
        // wants to pack, which in turn waits for the tasks' threads.
        let store = self.within_memory(|| self.packed_weights(model, model.given(&Lookup(&inputs), seed)))?;
        match self.compiled.parts {
            1 => self.run_forward(model, &store, session, &inputs, seed, 1),
            _ => self.run_parts(model, &store, session, &inputs),
        }
    }

    /// One pass, of so many that run `at_once`.
    fn run_forward<'a>(
        &self,
        model: &Bindings<'_>,
        store: &Store,
        session: &mut Session,
        inputs: &dyn Fn(usize) -> &'a [f32],
        seed: u64,
        at_once: usize,
    ) -> Result<(), Error> {
        let code = &self.compiled.main;
        code.reserve(&mut session.arena)?;
        let inputs = &Lookup(inputs);
        let given = model.given(inputs, seed);
        self.within_memory(|| {
            let mut began = Instant::now();
            for &index in &code.schedule.forward {
                match &self.compiled.frozen[index] {
                    Some((key, _)) => {
                        let scratch = Scratch { arena: &mut session.arena, gradient: &mut [] };
                        code.run(index, given, scratch, Some(&store.entries[key].packed))?;
                    }
                    None => session.pack_and_run(code, index, given, &mut [])?,
                }
                self.clock.shared_lap(index, &mut began, at_once);
            }
            self.clock.count_forward();
            Ok(())
        })
    }

    /// The graph's output of this number. `session` must have last run this program's forward pass.
    pub fn output<'a>(&self, session: &'a Session, index: usize) -> &'a [f32] {
        match self.compiled.parts {
            1 => self.compiled.main.output(&session.arena, index),
            _ => &session.joined[self.joined_start(index)..self.joined_start(index + 1)],
        }
    }

    /// Adds to the gradient in `memory`. `session` must have last run this program's forward pass, whose activations
    /// this uses up.
    ///
    /// `inputs` gives those of the forward pass, and after them the gradient of each output. One that no trained
    /// parameter feeds into is not asked for. `done` is called with each part of the rows, from the last to the first,
    /// once its gradient is complete and its weights will not be read again.
    pub fn backward<'a>(
        &self,
        cpu: &Cpu,
        memory: &mut Memory,
        state: &[f32],
        session: &mut Session,
        inputs: impl Fn(usize) -> &'a [f32],
        mut done: impl FnMut(&mut Memory, Range<usize>),
    ) -> Result<(), Error> {
        let code = &self.compiled.main;
        self.check(memory.weights(), state, (0..self.compiled.inputs).map(&inputs))?;
        memory.reserve_gradient().map_err(|_| Cause::TooLarge(format!("{} gradients", memory.len())))?;
        let mut reported = memory.len();
        self.within_memory(|| {
            let mut began = Instant::now();
            let mut last = 0;
            for &task in &code.schedule.backward {
                match task {
                    Task::Run(index) => {
                        let (weights, gradient) = memory.rows_mut();
                        let given =
                            Given { cpu, weights, state, inputs: &Lookup(&inputs), seed: session.seed };
                        session.pack_and_run(code, index, given, gradient)?;
                        self.clock.lap(index, &mut began);
                        last = index;
                    }
                    Task::Ready(param) => {
                        done(memory, code.offsets[param]..reported);
                        reported = code.offsets[param];
                        self.clock.lap_update(last, &mut began);
                    }
                }
            }
            Ok(())
        })?;
        if reported > 0 {
            done(memory, 0..reported);
        }
        self.clock.count_backward();
        Ok(())
    }

    /// Where its time has gone, on all threads.
    pub fn times(&self) -> Times {
        let schedule = &self.compiled.main.schedule;
        let backward = schedule.backward.iter().filter_map(|task| match *task {
            Task::Run(index) => Some(index),
            Task::Ready(_) => None,
        });
        self.clock.read(schedule.forward.iter().copied().chain(backward))
    }

    fn check<'a>(
        &self,
        weights: &[f32],
        state: &[f32],
        inputs: impl Iterator<Item = &'a [f32]>,
    ) -> Result<(), Error> {
        let Code { graph, offsets, state_len, .. } = &self.compiled.main;
        let short = |what: &str, given: usize, wanted: usize| {
            Err(Cause::Input(format!("the network needs {wanted} numbers for {what}, and gets {given}"))
                .into())
        };
        if weights.len() < offsets[graph.params().len()] {
            return short("its weights", weights.len(), offsets[graph.params().len()]);
        }
        if state.len() < *state_len {
            return short("its state", state.len(), *state_len);
        }
        let size = |port: &Port| self.compiled.parts * graph[port.value].size();
        match inputs.zip(graph.inputs()).find(|(input, port)| input.len() != size(port)) {
            Some((input, port)) => short(&port.name, input.len(), size(port)),
            None => Ok(()),
        }
    }

    fn within_memory<T>(&self, pass: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        catch_out_of_memory(pass).map_err(|_| self.compiled.main.too_large())?
    }
}

impl Session {
    /// A session that has no memory yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs a step. Weights that are packed just before they are read are still in cache, and all steps share the memory
    /// for them.
    fn pack_and_run(
        &mut self,
        code: &Code,
        index: usize,
        given: Given<'_>,
        gradient: &mut [f32],
    ) -> Result<(), Error> {
        code.pack(index, given, &mut self.arena, &mut self.packed);
        code.run(index, given, Scratch { arena: &mut self.arena, gradient }, Some(&self.packed))
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.graph().nodes().iter().map(Node::kind)).finish()
    }
}
