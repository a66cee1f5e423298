//! Compiling a graph for a GPU.

use std::fmt;
use std::sync::Arc;

use fatwood_graph::memory::{self, Place, Writes};
use fatwood_graph::schedule::{Task, schedule};
use fatwood_graph::{Graph, Node, Origin, Value, Variable, passes};

use crate::code::{Builder, Content, Home, Launch, Placement, RowPages, Stage, Tensor};
use crate::device::Gpu;
use crate::error::{Error, ErrorKind, mebibytes};
use crate::kernels::{self, Site, loss, status, unpack, update};
use crate::slot::{RowId, Slot};

/// A graph that is ready to run on one GPU. It holds no weights and no activations.
///
/// Its kernels are compiled by the driver when a [`Session`](crate::Session) first runs them.
#[derive(Clone)]
pub struct Program(pub(crate) Arc<Code>);

pub(crate) struct Code {
    pub gpu: Gpu,
    pub graph: Graph,
    pub launches: Vec<Launch>,
    pub tensors: Vec<Tensor>,
    pub placement: Placement,
    pub rows: RowPages,
    /// The floats in the state.
    pub state_len: usize,
    /// Of each value.
    pub slots: Vec<Slot>,
    /// How many inputs the graph came with. The gradients of its outputs follow them.
    pub inputs: usize,
    pub seed: Slot,
    pub status: Slot,
    pub training: Option<Training>,
}

/// What the host fills for a whole step.
pub(crate) struct Training {
    /// If the graph has one input, which bytes can then stand for.
    pub unpack: Option<unpack::Given>,
    pub loss: loss::Given,
    /// What the gradient of earlier batches is multiplied by.
    pub kept: Slot,
    /// The table of the update's settings.
    pub table: Slot,
}

impl Program {
    /// A program with a forward pass alone.
    pub fn for_inference(gpu: &Gpu, graph: Graph) -> Result<Self, Error> {
        Self::compile(gpu, graph, false)
    }

    /// A program that also has a backward pass for the parameters that train, a loss for its first output, and an update.
    pub fn for_training(gpu: &Gpu, graph: Graph) -> Result<Self, Error> {
        Self::compile(gpu, graph, true)
    }

    /// The graph as it runs: fused, with its layouts, and with any backward pass.
    pub fn graph(&self) -> &Graph {
        &self.0.graph
    }

    /// The GPU that it was compiled for.
    pub fn gpu(&self) -> &Gpu {
        &self.0.gpu
    }

    fn compile(gpu: &Gpu, mut graph: Graph, is_training: bool) -> Result<Self, Error> {
        let inputs = graph.inputs().len();
        passes::prune(&mut graph);
        passes::sink_permutations(&mut graph)?;
        passes::fold(&mut graph)?;
        passes::fuse(&mut graph, kernels::accepts);
        if is_training {
            passes::differentiate(&mut graph)?;
            passes::fuse(&mut graph, kernels::accepts);
        }
        passes::choose_layouts(&mut graph)?;
        check_sizes(gpu, &graph)?;

        // The plan says which gradients go straight to their row. Its arena has no pages, and no room for the kernels' own
        // tensors, so the rest is placed here.
        let writes = |node: &Node| Writes { over: Vec::new(), adds: kernels::adds(node) };
        let plan = memory::plan(&graph, &graph.nodes().iter().map(writes).collect::<Vec<_>>());
        let schedule = schedule(&graph, &plan);
        let rows = RowPages::new(&graph, gpu.settings.page);
        let mut builder = Builder::new(gpu.settings);
        let slots = slots(&mut builder, &graph, &plan.places, &rows, is_training);
        let seed = builder.tensor(Home::Inbox, 2);
        let status = builder.tensor(Home::Outbox, status::LEN);

        let lower = |builder: &mut Builder, stage: Stage, index: usize| {
            let node = &graph.nodes()[index];
            builder.stage = stage;
            builder.node = Some(index);
            let lowered = kernels::lower(builder, &Site { graph: &graph, node, slots: &slots, seed, status });
            builder.node = None;
            lowered.map_err(|fault| unfit(node, &fault))
        };
        let only_input = graph.inputs().first().filter(|_| is_training && inputs == 1).map(|port| port.value);
        let unpack = only_input
            .and_then(|input| unpack::lower(&mut builder, slots[input.index()], &graph[input].shape));
        schedule.forward.iter().try_for_each(|&index| lower(&mut builder, Stage::Forward, index))?;
        let mut training = None;
        if let Some(first) = graph.outputs().first().filter(|_| is_training) {
            let outputs = &graph[first.value];
            let width = outputs.shape.last().copied().unwrap_or(1);
            let gradient = slots[graph.inputs()[inputs].value.index()];
            let operands = [slots[first.value.index()], gradient, status];
            let loss = loss::lower(&mut builder, operands, [outputs.size() / width, width]);
            for &task in &schedule.backward {
                if let Task::Run(index) = task {
                    lower(&mut builder, Stage::Backward, index)?;
                }
            }
            let kept = update::keep(&mut builder, &rows);
            training =
                Some(Training { unpack, loss, kept, table: update::lower(&mut builder, &rows, status) });
        }
        builder.hoist();
        check_kernels(gpu, &graph, &builder)?;

        Ok(Self(Arc::new(Code {
            gpu: gpu.clone(),
            placement: Placement::new(&builder),
            state_len: Variable::offsets(graph.states())[graph.states().len()],
            launches: builder.launches,
            tensors: builder.tensors,
            graph,
            rows,
            slots,
            inputs,
            seed,
            status,
            training,
        })))
    }
}

/// A slot for each value.
fn slots(
    builder: &mut Builder,
    graph: &Graph,
    places: &[Place],
    rows: &RowPages,
    is_training: bool,
) -> Vec<Slot> {
    let state = Variable::offsets(graph.states());
    let slot = |(place, value): (&Place, &Value)| match place {
        Place::Arena(_) => builder.scratch(value.size()),
        Place::Gradient(params) => rows.slot(RowId::Gradient, params.start, true),
        Place::Given(Origin::Params(params)) => {
            rows.slot(RowId::Weights, params.start, is_training && graph.params()[params.start].trains)
        }
        &Place::Given(Origin::State(index)) => builder.given(Content::State(state[index]..state[index + 1])),
        Place::Given(Origin::Input(_)) => builder.tensor(Home::Inbox, value.size()),
        Place::Given(Origin::Constant(numbers)) => builder.given(Content::Constant(numbers.clone())),
        Place::Given(Origin::Computed) => Slot::NOTHING,
    };
    let mut slots: Vec<_> = places.iter().zip(graph.values()).map(slot).collect();
    for node in graph.nodes().iter().filter(|node| node.op.is_view()) {
        slots[node.outputs[0].index()] = slots[node.inputs[0].index()];
    }
    for port in graph.outputs() {
        let tensor = slots[port.value.index()].tensor().expect("outputs have memory of their own");
        builder.tensors[tensor].home = Home::Outbox;
    }
    slots
}

fn unfit(node: &Node, fault: &str) -> Error {
    ErrorKind::Layer.because(format!("layer `{}` {fault}", node.source.name))
}

fn check_size(gpu: &Gpu, node: Option<&Node>, floats: usize) -> Result<(), Error> {
    if floats <= gpu.settings.page {
        return Ok(());
    }
    Err(ErrorKind::TooLarge.because(format!(
        "{} needs a tensor of {} MiB, and the GPU {} addresses {} MiB at once; a smaller batch or model needs less",
        node.map_or("the network".into(), |node| format!("layer `{}`", node.source.name)),
        mebibytes(floats),
        gpu.adapter().name,
        mebibytes(gpu.settings.page),
    )))
}

/// After this, no product of a node's lengths can overflow.
fn check_sizes(gpu: &Gpu, graph: &Graph) -> Result<(), Error> {
    for node in graph.nodes() {
        let mut values = node.operands().chain(node.outputs.iter().copied());
        values.try_for_each(|value| check_size(gpu, Some(node), graph[value].size()))?;
    }
    graph.params().iter().try_for_each(|param| check_size(gpu, None, param.shape.iter().product()))
}

fn check_kernels(gpu: &Gpu, graph: &Graph, builder: &Builder) -> Result<(), Error> {
    for launch in &builder.launches {
        let node = launch.node.map(|index| &graph.nodes()[index]);
        launch.tensors().try_for_each(|tensor| check_size(gpu, node, builder.tensors[tensor].len))?;
        let is_beyond = launch.kernel.has_overflowed || launch.kernel.turns > gpu.settings.turns;
        if let Some(node) = node.filter(|_| is_beyond) {
            let fault =
                format!("has a `{}` that is too large for the GPU {}", node.kind(), gpu.adapter().name);
            return Err(unfit(node, &fault));
        }
    }
    Ok(())
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.graph().nodes().iter().map(Node::kind)).finish()
    }
}
