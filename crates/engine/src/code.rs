//! A graph with its kernels bound, its memory planned and its order fixed.

use fatwood_graph::memory::{self, Place};
use fatwood_graph::ops::Accumulate;
use fatwood_graph::schedule::{Schedule, schedule};
use fatwood_graph::{Graph, Node, Origin, Variable, passes};
use fatwood_kernels::{self as kernels, Buffer, Isa};

use crate::call::{Call, Given, Location, OUTPUTS, Outputs, Packed, Remainder};
use crate::error::{Cause, Error};
use crate::steps::{self, Site, Step};

pub(crate) struct Code {
    pub graph: Graph,
    pub schedule: Schedule,
    /// One for each node.
    pub steps: Vec<Step>,
    /// One for each value.
    pub locations: Vec<Location>,
    /// Where each parameter starts in the rows, and then where they end.
    pub offsets: Vec<usize>,
    /// The floats in the state.
    pub state_len: usize,
    /// The floats in the arena.
    pub arena_len: usize,
}

/// The memory that steps write.
pub(crate) struct Scratch<'a> {
    pub arena: &'a mut [f32],
    /// Empty in a forward pass.
    pub gradient: &'a mut [f32],
}

impl Code {
    /// `is_packed` says of a node whether its weights are packed ahead of the pass.
    pub(crate) fn new(mut graph: Graph, isa: Isa, is_packed: impl Fn(&Node) -> bool) -> Result<Self, Error> {
        passes::choose_layouts(&mut graph)?;
        passes::narrow(&mut graph);
        let bind = |node: &Node| {
            let unfit = |fault| Cause::Layer { name: node.source.name.to_string(), fault };
            steps::bind(&Site { graph: &graph, node, isa }, is_packed(node)).map_err(unfit)
        };
        let steps = graph.nodes().iter().map(bind).collect::<Result<Vec<_>, _>>()?;
        passes::halve(&mut graph, &steps.iter().map(|step| step.halves.clone()).collect::<Vec<_>>());
        let writes: Vec<_> = steps.iter().map(|step| step.writes.clone()).collect();
        let plan = memory::plan(&graph, &writes);

        let offsets = Variable::offsets(graph.params());
        let state = Variable::offsets(graph.states());
        let locate = |(place, value)| match place {
            &Place::Arena(start) => Location::Arena(start..start.saturating_add(memory::floats(value))),
            Place::Gradient(params) => Location::Gradient(offsets[params.start]..offsets[params.end]),
            Place::Given(Origin::Params(params)) => {
                Location::Weights(offsets[params.start]..offsets[params.end])
            }
            &Place::Given(Origin::State(index)) => Location::State(state[index]..state[index + 1]),
            &Place::Given(Origin::Input(index)) => Location::Input(index),
            Place::Given(Origin::Constant(numbers)) => Location::Constant(numbers.clone()),
            Place::Given(Origin::Computed) => Location::Nowhere,
        };
        Ok(Self {
            locations: plan.places.iter().zip(graph.values()).map(locate).collect(),
            schedule: schedule(&graph, &plan),
            state_len: state[graph.states().len()],
            arena_len: plan.arena,
            graph,
            steps,
            offsets,
        })
    }

    /// Makes `arena` large enough. What it held is lost.
    pub(crate) fn reserve(&self, arena: &mut Buffer) -> Result<(), Error> {
        if arena.len() < self.arena_len {
            // Freed first, the old one is neither copied nor held beside the new.
            *arena = Buffer::default();
            arena.try_grow(self.arena_len).map_err(|_| self.too_large())?;
        }
        Ok(())
    }

    pub(crate) fn too_large(&self) -> Cause {
        let shape = self.graph.inputs().first().map_or(&[][..], |port| &self.graph[port.value].shape);
        let mebibytes = self.arena_len.div_ceil((1 << 20) / size_of::<f32>());
        Cause::TooLarge(format!("a batch of {shape:?}, whose activations take {mebibytes} MiB"))
    }

    /// The graph's output of this number, after a forward pass in `arena`.
    pub(crate) fn output<'a>(&self, arena: &'a [f32], index: usize) -> &'a [f32] {
        match &self.locations[self.graph.outputs()[index].value.index()] {
            Location::Arena(range) => &arena[range.clone()],
            _ => unreachable!("outputs have memory of their own"),
        }
    }

    /// Packs the weights of a node, if its kernel wants that. They lie in `arena`, or are given.
    pub(crate) fn pack(&self, index: usize, given: Given<'_>, arena: &mut [f32], packed: &mut Packed) {
        if let Some(packing) = &self.steps[index].packing {
            let arena = Remainder::cut(arena, [None; OUTPUTS], &mut Outputs::default());
            let values = self.graph.values();
            (packing.pack)(&Call { given, values, locations: &self.locations, arena, packed: None }, packed);
        }
    }

    /// Runs the node with this index.
    pub(crate) fn run(
        &self,
        index: usize,
        given: Given<'_>,
        scratch: Scratch<'_>,
        packed: Option<&Packed>,
    ) -> Result<(), Error> {
        let node = &self.graph.nodes()[index];
        let step = &self.steps[index];
        let mut in_arena = [None; OUTPUTS];
        let mut in_gradient = [None; OUTPUTS];
        for (number, output) in node.outputs.iter().enumerate() {
            match &self.locations[output.index()] {
                Location::Arena(range) => in_arena[number] = Some(range),
                Location::Gradient(range) => in_gradient[number] = Some(range),
                _ => unreachable!("the plan has a place for each output"),
            }
        }
        if node.op == Accumulate.into()
            && let Location::Weights(range) = &self.locations[node.inputs[0].index()]
        {
            in_gradient[0] = Some(range);
        }

        let mut outputs = Outputs::default();
        let arena = Remainder::cut(scratch.arena, in_arena, &mut outputs);
        Remainder::cut(scratch.gradient, in_gradient, &mut outputs);
        for number in step.writes.adds.clone().filter(|&number| in_arena[number].is_some()) {
            kernels::fill(given.cpu, outputs[number], 0.0);
        }
        let call = Call { given, values: self.graph.values(), locations: &self.locations, arena, packed };
        let unfit = |fault| Cause::Input(format!("layer `{}` {fault}", node.source.name)).into();
        (step.run)(&call, outputs).map_err(unfit)
    }
}
