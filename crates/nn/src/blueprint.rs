//! What a network is, apart from its numbers: its layers, its inputs and outputs, and the parameters that they need.

use fatwood_graph::{Graph, Node, element_count};

use crate::compose::Layer;
use crate::error::{Cause, Error};
use crate::params::Declarations;
use crate::record::{Traced, streams};
use crate::scope::{Measured, Purpose, Scope, Stream};

/// The names of the input and the output of a network that gives them none.
pub(crate) const INPUT: &str = "input";
const OUTPUT: &str = "output";

/// An input or an output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Port {
    pub name: String,
    /// Of one sample.
    pub shape: Vec<usize>,
}

impl Port {
    pub(crate) fn list(ports: &[(&str, &[usize])]) -> Vec<Self> {
        ports.iter().map(|&(name, shape)| Self { name: name.into(), shape: shape.into() }).collect()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Blueprint {
    pub layers: Layer,
    /// At least one. The layers start from the first.
    pub inputs: Vec<Port>,
    /// Those of evaluation. The first is what the last layer gives.
    pub outputs: Vec<Port>,
    /// Of all outputs, also those that only training has.
    pub names: Vec<String>,
    pub declarations: Declarations,
    /// One for each of `layers`.
    pub trace: Vec<Traced>,
}

/// The graph of one kind of pass, on one shape of batch.
pub(crate) struct Recording {
    /// After the network's outputs, it gives the mean and the variance of each of `measured`.
    pub graph: Graph,
    pub outputs: Vec<Port>,
    pub measured: Vec<Measured>,
    declarations: Declarations,
    trace: Vec<Traced>,
}

impl Blueprint {
    pub(crate) fn new(layers: Layer, inputs: Vec<Port>) -> Result<Self, Error> {
        check_inputs(&inputs)?;
        let mut blueprint = Self {
            layers,
            inputs,
            outputs: Vec::new(),
            names: Vec::new(),
            declarations: Declarations::default(),
            trace: Vec::new(),
        };
        // A module may have parameters that only one kind of pass uses. Batch normalization needs two samples.
        for (purpose, batch) in [(Purpose::Training, 2), (Purpose::Inference, 1)] {
            let scope = Scope::new(purpose, &blueprint.declarations, false, |_| true)?;
            let recording = blueprint.run(scope, &blueprint.shapes(batch))?;
            blueprint.names.extend(recording.outputs.iter().map(|port| port.name.clone()));
            blueprint.outputs = recording.outputs;
            blueprint.declarations = recording.declarations;
            blueprint.trace = recording.trace;
        }
        Ok(blueprint)
    }

    /// The shape of each input in a batch of the samples that it was built for.
    pub(crate) fn shapes(&self, batch: usize) -> Vec<Vec<usize>> {
        self.inputs.iter().map(|port| [&[batch], &port.shape[..]].concat()).collect()
    }

    /// Records the layers for inputs of these `shapes`. They must need the parameters that there are.
    pub(crate) fn record(
        &self,
        purpose: Purpose,
        shapes: &[Vec<usize>],
        trains: impl Fn(&str) -> bool,
    ) -> Result<Recording, Error> {
        let record = |streams: Vec<Stream>| {
            let mut scope = Scope::new(purpose, &self.declarations, true, &trains)?;
            scope.streams = streams.into_iter();
            self.run(scope, shapes)
        };
        let recording = record(Vec::new()).map_err(|error| self.explain(error, shapes))?;
        if let Some(Port { name, .. }) =
            recording.outputs.iter().find(|port| !self.names.contains(&port.name))
        {
            let fault = "is an output that the network did not have when it was built".into();
            return Err(Cause::Layer { name: name.clone(), fault }.into());
        }
        // Dropout's streams follow from the shapes, which a first recording has to find.
        match streams(&self.layers, &recording.trace) {
            streams if purpose == Purpose::Training && !streams.is_empty() => record(streams),
            _ => Ok(recording),
        }
    }

    /// Whether both record the same operations on the same operands for inference. Custom ones go by their names.
    pub(crate) fn computes_as(&self, other: &Self) -> Result<bool, Error> {
        let nodes = |blueprint: &Self| {
            let graph = blueprint.record(Purpose::Inference, &blueprint.shapes(1), |_| false)?.graph;
            let describe = |node: &Node| format!("{:?}", (&node.op, node.operands().collect::<Vec<_>>()));
            Ok::<Vec<_>, Error>(graph.nodes().iter().map(describe).collect())
        };
        Ok(nodes(self)? == nodes(other)?)
    }

    /// Says so if the cause of `error` may be that the samples are not those that the network was built for.
    fn explain(&self, error: Error, shapes: &[Vec<usize>]) -> Error {
        match self.inputs.iter().zip(shapes).find(|(port, shape)| port.shape != shape[1..]) {
            Some((port, shape)) => self.misfit(port, &shape[1..], &error.to_string()),
            None => error,
        }
    }

    pub(crate) fn misfit(&self, port: &Port, sample: &[usize], reason: &str) -> Error {
        let name = if self.inputs.len() > 1 { format!(" in `{}`", port.name) } else { String::new() };
        let own = &port.shape;
        Cause::Input(format!("the network was built for samples of {own:?}{name}, not {sample:?}: {reason}"))
            .into()
    }

    fn run(&self, mut scope: Scope, shapes: &[Vec<usize>]) -> Result<Recording, Error> {
        for (port, shape) in self.inputs.iter().zip(shapes) {
            let invalid = || Cause::Input(format!("a sample cannot have the shape {:?}", &shape[1..]));
            element_count(shape).ok_or_else(invalid)?;
            scope.graph.input(&port.name, shape)?;
        }
        let (last, trace) = scope.chain(&self.layers, scope.graph.inputs()[0].value)?;
        if scope.outputs.iter().all(|&(_, value)| value != last) {
            scope.output(OUTPUT, last)?;
        }
        let Scope { mut graph, mut outputs, measured, declarations, .. } = scope;
        outputs.sort_by_key(|&(_, value)| value != last);

        let mut ports = Vec::new();
        for (name, value) in outputs {
            let shape = &graph[value].shape;
            if shape.first() != shapes[0].first() {
                let fault =
                    format!("gives {shape:?} for a batch of {}, but must have the batch first", shapes[0][0]);
                return Err(Cause::Layer { name, fault }.into());
            }
            ports.push(Port { name: name.clone(), shape: shape[1..].into() });
            graph.output(&name, value);
        }
        for Measured { values, .. } in &measured {
            graph.output("mean", values.mean);
            graph.output("variance", values.variance);
        }
        Ok(Recording { graph, outputs: ports, measured, declarations, trace })
    }
}

fn check_inputs(inputs: &[Port]) -> Result<(), Cause> {
    if inputs.is_empty() {
        return Err(Cause::Input("a network needs an input".into()));
    }
    for (index, Port { name, .. }) in inputs.iter().enumerate() {
        if name.is_empty() || inputs[..index].iter().any(|earlier| earlier.name == *name) {
            return Err(Cause::Input(format!("each input needs a name of its own, not `{name}`")));
        }
    }
    Ok(())
}
