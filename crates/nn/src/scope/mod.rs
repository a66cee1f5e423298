//! A network's graph while its layers record themselves into it: names, parameters, inputs and outputs.

mod inline;
mod operations;

use std::collections::HashMap;

use fatwood_graph::{Graph, Layout, ValueId, element_count};

use crate::error::{Cause, Error};
use crate::params::{Declarations, Fill, NormSpec, ParamSpec, join};

/// What a [`Module`](crate::Module) records into. It hands out parameters under the module's name, and has a method
/// for each operation.
///
/// Shapes have PyTorch's order of axes, and start with the batch. Each method checks them at once, and its error names
/// the layer.
#[derive(Debug)]
pub struct Scope {
    pub(crate) graph: Graph,
    pub(crate) purpose: Purpose,
    /// The layer that is being recorded.
    pub(crate) place: Place,
    pub(crate) declarations: Declarations,
    /// Whether all parameters are known, so that another is an error.
    is_closed: bool,
    params: HashMap<String, Declared>,
    /// By the layer's name.
    norms: HashMap<String, RunningValues>,
    pub(crate) outputs: Vec<(String, ValueId)>,
    pub(crate) measured: Vec<Measured>,
    /// Those of the dropout layers outside any module that are still to come.
    pub(crate) streams: std::vec::IntoIter<Stream>,
    /// The other dropout layers so far.
    pub(crate) dropouts: u64,
    /// How often a parameter that trains has been asked for.
    pub(crate) trained: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Training,
    Inference,
    Export,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    /// The start of its keys.
    pub name: String,
    /// Whether it lies within a module.
    pub in_module: bool,
    /// Whether it may use weights that are in use.
    pub shares: bool,
}

#[derive(Clone, Copy, Debug)]
struct Declared {
    value: ValueId,
    trains: bool,
    /// Whether a layer has asked for it in this recording.
    is_used: bool,
}

/// A batch normalization's running statistics.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RunningValues {
    /// Its number among the [`Declarations::norms`].
    pub norm: usize,
    pub mean: ValueId,
    pub variance: ValueId,
}

/// The statistics that a training pass takes of its batch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Measured {
    pub values: RunningValues,
    /// The values of each channel.
    pub count: usize,
    pub momentum: f32,
}

/// What decides a dropout layer's masks, beside the seed.
#[derive(Clone, Debug)]
pub(crate) struct Stream {
    pub number: u64,
    pub order: Layout,
}

impl Scope {
    /// A graph that starts with the `known` parameters and statistics, so that their order is the same in each
    /// recording. `trains` says which get a gradient.
    pub(crate) fn new(
        purpose: Purpose,
        known: &Declarations,
        is_closed: bool,
        trains: impl Fn(&str) -> bool,
    ) -> Result<Self, Error> {
        let mut scope = Self {
            graph: Graph::new(),
            purpose,
            place: Place::default(),
            declarations: Declarations::default(),
            is_closed,
            params: HashMap::new(),
            norms: HashMap::new(),
            outputs: Vec::new(),
            measured: Vec::new(),
            streams: Vec::new().into_iter(),
            dropouts: 0,
            trained: 0,
        };
        for spec in &known.params {
            scope.declare(spec.clone(), scope.is_training() && trains(&spec.name))?;
        }
        for spec in &known.norms {
            scope.declare_norm(spec.clone())?;
        }
        Ok(scope)
    }

    /// The shape of a value.
    ///
    /// # Panics
    /// If the value is of another recording.
    pub fn shape(&self, value: ValueId) -> Vec<usize> {
        self.graph[value].shape.clone()
    }

    /// Whether this is a pass of training, as `self.training` in PyTorch.
    pub fn is_training(&self) -> bool {
        self.purpose == Purpose::Training
    }

    /// Whether the recording is for a file, in which case a [`CustomOp`](crate::CustomOp) may have to give way to
    /// built-in operations.
    pub fn is_exporting(&self) -> bool {
        self.purpose == Purpose::Export
    }

    /// An error of this layer. `fault` reads on from its name: "needs an even number of channels".
    pub fn error(&self, fault: impl Into<String>) -> Error {
        Cause::Layer { name: self.place.name.clone(), fault: fault.into() }.into()
    }

    /// The network's input `name`, from [`Network::with_inputs`](crate::Network::with_inputs). It cannot be the first,
    /// which is what the first layer gets.
    pub fn input(&self, name: &str) -> Result<ValueId, Error> {
        let inputs = &self.graph.inputs()[1..];
        inputs.iter().find(|port| port.name == name).map(|port| port.value).ok_or_else(|| {
            let names: Vec<_> = inputs.iter().map(|port| &port.name).collect();
            self.error(format!("asks for the input `{name}`, but those after the first are {names:?}"))
        })
    }

    /// Makes `value` the network's output `name`, and returns it. Its first axis must be the batch.
    ///
    /// What the last layer returns is always the first output. It is called `output` unless it gets a name here.
    pub fn output(&mut self, name: &str, value: ValueId) -> Result<ValueId, Error> {
        self.graph.get(value).ok_or_else(|| self.error("gives a value of another recording"))?;
        let mut names = self
            .outputs
            .iter()
            .map(|(name, _)| name)
            .chain(self.graph.inputs().iter().map(|port| &port.name));
        if name.is_empty() || names.any(|other| other == name) {
            return Err(self.error(format!("needs a name of its own for each output, not `{name}`")));
        }
        self.outputs.push((name.into(), value));
        Ok(value)
    }

    /// Declares a parameter, whose key is `name` under this layer's. `fill` draws its first values.
    ///
    /// The value may be used any number of times, and its gradient is then the sum.
    pub fn param(&mut self, name: &str, shape: &[usize], fill: Fill) -> Result<ValueId, Error> {
        let key = join(&self.place.name, name);
        if !self.params.contains_key(&key) {
            if self.is_closed {
                return Err(
                    self.error(format!("asks for `{key}`, which it did not have when the network was built"))
                );
            }
            element_count(shape)
                .ok_or_else(|| self.error(format!("cannot have a {name} of shape {shape:?}")))?;
            self.declare(ParamSpec { name: key.clone(), shape: shape.into(), fill }, self.is_training())?;
        }
        let declared = self.params[&key];
        let own = self.shape(declared.value);
        if declared.is_used && !self.place.shares {
            let advice = "give the layers names of their own, or use `Scope::shared`";
            return Err(self.error(format!("cannot be added: the name `{key}` is already in use; {advice}")));
        }
        if own != shape {
            return Err(self
                .error(format!("does not fit its input: {key} is {own:?}, and would have to be {shape:?}")));
        }
        self.trained += usize::from(declared.trains);
        self.params.insert(key, Declared { is_used: true, ..declared });
        Ok(declared.value)
    }

    /// The parameter that an earlier layer declared under this whole key, such as `embed.weight`, to tie weights.
    pub fn tied(&mut self, key: &str) -> Result<ValueId, Error> {
        let declared = self.params.get(key).filter(|declared| declared.is_used);
        let declared =
            declared.ok_or_else(|| self.error(format!("asks for `{key}`, which no earlier layer has")))?;
        self.trained += usize::from(declared.trains);
        Ok(declared.value)
    }

    /// The running statistics of this layer, whose weight has been declared.
    pub(crate) fn running(&mut self, channels: usize) -> Result<RunningValues, Error> {
        match self.norms.get(&self.place.name) {
            Some(&values) => Ok(values),
            None if self.is_closed => Err(self.error("had no running statistics when the network was built")),
            None => self.declare_norm(NormSpec { name: self.place.name.clone(), channels }),
        }
    }

    /// The graph, ready for nodes of this layer.
    pub(crate) fn nodes(&mut self) -> &mut Graph {
        self.graph.enter(&self.place.name);
        &mut self.graph
    }

    fn declare(&mut self, spec: ParamSpec, trains: bool) -> Result<(), Error> {
        let value = self.graph.param(&spec.name, &spec.shape, trains)?;
        self.params.insert(spec.name.clone(), Declared { value, trains, is_used: false });
        self.declarations.params.push(spec);
        Ok(())
    }

    fn declare_norm(&mut self, spec: NormSpec) -> Result<RunningValues, Error> {
        let values = RunningValues {
            norm: self.declarations.norms.len(),
            mean: self.graph.state(&join(&spec.name, NormSpec::MEAN), &[spec.channels])?,
            variance: self.graph.state(&join(&spec.name, NormSpec::VARIANCE), &[spec.channels])?,
        };
        self.norms.insert(spec.name.clone(), values);
        self.declarations.norms.push(spec);
        Ok(values)
    }
}
