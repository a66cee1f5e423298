use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use fatwood_engine::Program;
use fatwood_graph::ops::Op;
use fatwood_graph::{Graph, Node, Origin};

/// Where a network's time went. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The samples that went through the network.
    pub samples: u64,
    /// In the order that they run.
    pub steps: Vec<StepProfile>,
}

/// The totals of one layer, with the neighbours that are fused into it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StepProfile {
    /// The start of its parameters' keys; empty if it has none.
    pub name: String,
    /// What it does, in words for people, such as `conv+add+relu`.
    pub kind: String,
    /// Time in forward passes, with that for rearranging weights.
    pub forward: Duration,
    /// Time in backward passes.
    pub backward: Duration,
    /// Time in which the optimizer stepped its parameters during backward passes.
    pub update: Duration,
    /// Multiplications and additions in forward passes' products. Convolutions count as direct ones.
    pub forward_operations: f64,
    /// The same for backward passes.
    pub backward_operations: f64,
}

impl Profile {
    /// The totals of programs that differ only in the size of their batch.
    pub(crate) fn of<'a>(programs: impl Iterator<Item = &'a Program>) -> Self {
        let mut profile = Self { samples: 0, steps: Vec::new() };
        programs.for_each(|program| profile.add(program, layer_name));
        profile
    }

    fn add(&mut self, program: &Program, name: for<'a> fn(&'a Graph, &'a Node) -> &'a str) {
        let graph = program.graph();
        let times = program.times();
        let batch = graph.inputs().first().and_then(|port| graph[port.value].shape.first());
        self.samples += times.forward_passes * batch.map_or(1, |&batch| batch as u64);

        // By the number of their source, the rows of the steps that are no transposition.
        let mut rows = BTreeMap::new();
        let mut next = 0;
        for time in &times.nodes {
            let node = &graph.nodes()[time.node];
            if !node.source.backward {
                let row = self.row_from(next, name(graph, node), node.kind());
                self.steps[row].forward += time.spent;
                self.steps[row].forward_operations += graph.operations(node) * times.forward_passes as f64;
                if !matches!(node.op, Op::Reorder(_)) {
                    rows.insert(node.source.number, row);
                }
                next = row + 1;
                continue;
            }
            // A view has no step, so its gradient counts for the layer before it.
            let row = rows.range(..=node.source.number).next_back().map_or(0, |(_, &row)| row);
            if let Some(step) = self.steps.get_mut(row) {
                step.backward += time.spent;
                step.update += time.update;
                step.backward_operations += graph.operations(node) * times.backward_passes as f64;
            }
        }
    }

    /// The first row from `start` on that has this name and kind, or else a new one.
    fn row_from(&mut self, start: usize, name: &str, kind: String) -> usize {
        let found = (start..self.steps.len())
            .find(|&row| self.steps[row].name == name && self.steps[row].kind == kind);
        found.unwrap_or_else(|| {
            self.steps.insert(start, StepProfile { name: name.into(), kind, ..StepProfile::default() });
            start
        })
    }

    fn total(&self) -> StepProfile {
        let mut total = StepProfile { name: "total".into(), ..StepProfile::default() };
        for step in &self.steps {
            total.forward += step.forward;
            total.backward += step.backward;
            total.update += step.update;
            total.forward_operations += step.forward_operations;
            total.backward_operations += step.backward_operations;
        }
        total
    }
}

/// The profile of a graph that is no [`Network`](crate::Network)'s. Its steps have the names of their nodes.
impl From<&Program> for Profile {
    fn from(program: &Program) -> Self {
        let mut profile = Self { samples: 0, steps: Vec::new() };
        profile.add(program, |_, node| &node.source.name);
        profile
    }
}

/// The start of the keys of a node's parameters, if it has any.
fn layer_name<'a>(graph: &'a Graph, node: &'a Node) -> &'a str {
    let key = node.operands().find_map(|operand| match &graph[operand].origin {
        Origin::Params(params) => Some(&graph.params()[params.start].key),
        _ => None,
    });
    key.and_then(|key| key.rsplit_once('.')).map_or("", |(layer, _)| layer)
}

impl StepProfile {
    fn seconds(&self) -> f64 {
        (self.forward + self.backward + self.update).as_secs_f64()
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = self.total();
        let rows = || self.steps.iter().chain([&total]);
        let names = rows().map(|step| step.name.chars().count()).max().unwrap_or(0);
        let kinds = rows().map(|step| step.kind.len()).max().unwrap_or(0);
        let columns = if total.backward.is_zero() { 3 } else { 6 };
        let line = |f: &mut fmt::Formatter<'_>, [name, kind]: [&str; 2], cells: [String; 6]| {
            write!(f, "\n{name:names$}  {kind:kinds$}")?;
            cells[..columns].iter().try_for_each(|cell| write!(f, " {cell:>9}"))
        };
        write!(f, "Microseconds for each of {} samples", self.samples)?;
        line(
            f,
            ["layer", ""],
            ["share", "forward", "GFLOP/s", "backward", "GFLOP/s", "update"].map(String::from),
        )?;
        let time = |time: Duration| format!("{:.2}", 1e6 * time.as_secs_f64() / self.samples.max(1) as f64);
        let rate = |operations: f64, time: Duration| match operations > 0.0 {
            true => format!("{:.0}", operations / time.as_secs_f64() / 1e9),
            false => String::new(),
        };
        rows().try_for_each(|step| {
            let cells = [
                format!("{:.1}%", 100.0 * step.seconds() / total.seconds().max(f64::MIN_POSITIVE)),
                time(step.forward),
                rate(step.forward_operations, step.forward),
                time(step.backward),
                rate(step.backward_operations, step.backward),
                time(step.update),
            ];
            line(f, [&step.name, &step.kind], cells)
        })
    }
}
