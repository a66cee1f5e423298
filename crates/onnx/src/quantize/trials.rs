//! Running other and other nodes over one set of stored tensors, whose packed forms are kept.

use std::collections::HashSet;

use fatwood_engine::{Bindings, PackedWeights, Program, Session};
use fatwood_nn::Cpu;
use ndarray::{Array2, ArrayViewD, Axis, Slice};
use rten_onnx::onnx::{DataType, GraphProto, ModelProto, NodeProto};

use super::draft::{Constants, Draft, has_nested, operator};
use crate::error::{Error, ErrorKind};
use crate::file::{Model, Node};
use crate::import::{self, Given, Request};

/// The most samples in a batch whose size the file fixes.
const MAX_BATCH: usize = 1024;
/// The operators whose inputs after the first are weights that may be changed.
const WEIGHTED: [&str; 5] = ["BatchNormalization", "Conv", "Gemm", "LayerNormalization", "MatMul"];

pub(super) struct Trials {
    model: Model,
    /// The nodes at the start of its body, which state its small tensors.
    stated: usize,
    packed: PackedWeights,
    cpu: Cpu,
    /// The samples in one pass.
    batch: usize,
}

fn unfit(fault: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("cannot be quantized: {fault}"))
}

impl Trials {
    pub(super) fn new(draft: &Draft, cpu: &Cpu) -> Result<Self, Error> {
        let GraphProto { initializer, input, output, .. } = &draft.graph;
        let graph = GraphProto {
            initializer: initializer.clone(),
            input: input.clone(),
            output: output.clone(),
            ..Default::default()
        };
        let opset_import = draft.header.opset_import.clone();
        let model = Model::new(ModelProto { graph: Some(graph), opset_import, ..Default::default() })?;
        let [input] = &model.inputs[..] else {
            return Err(unfit(format_args!("it has {} inputs, not one", model.inputs.len())));
        };
        let batch = input.shape.as_ref().and_then(|shape| *shape.first()?).unwrap_or(1);
        if !(1..=MAX_BATCH).contains(&batch) {
            return Err(unfit(format_args!("it takes batches of {batch}, and the most is {MAX_BATCH}")));
        }
        // The comparison is with f32, whatever the caller computes in.
        let cpu = cpu.clone().with_isa(cpu.isa());
        Ok(Self { stated: model.body.nodes.len(), model, packed: PackedWeights::new(), cpu, batch })
    }

    /// Calls `visit` with the number and the floats of each of these values that has floats, for each batch of `samples`.
    /// A last batch is filled up with the first samples.
    pub(super) fn watch(
        &mut self,
        nodes: &[NodeProto],
        values: &[&str],
        samples: ArrayViewD<'_, f32>,
        mut visit: impl FnMut(usize, ArrayViewD<'_, f32>),
    ) -> Result<(), Error> {
        self.model.body.nodes.truncate(self.stated);
        for node in nodes {
            self.model.body.nodes.push(Node::new(node.clone())?);
        }
        if let Some(obstacle) = import::obstacle(&self.model, values) {
            return Err(unfit(format_args!("fatwood's engine lacks {obstacle}")));
        }
        let shape = [&[self.batch], &samples.shape()[1..]].concat();
        let dtype = self.model.inputs[0].dtype.unwrap_or(DataType::FLOAT);
        let request =
            Request { inputs: &[Given { shape, dtype, numbers: None }], outputs: values, fixed_batch: None };
        let imported = import::import(&self.model, request)?;
        let failed = |error| Error::new(ErrorKind::Run, error);
        let program = Program::for_inference(imported.graph).map_err(failed)?;

        let model = Bindings {
            cpu: &self.cpu,
            weights: &self.model.row,
            state: &[],
            version: 0,
            packed: &self.packed,
        };
        let mut session = Session::new();
        let count = samples.len_of(Axis(0));
        for first in (0..count).step_by(self.batch) {
            let batch = (first..first + self.batch).map(|sample| samples.index_axis(Axis(0), sample % count));
            let input: Vec<f32> = batch.flatten().copied().collect();
            program.forward(&model, &mut session, |_| &input, 0).map_err(failed)?;
            let computed = imported.outputs.iter().enumerate().filter(|(_, (shape, _))| !shape.contains(&0));
            for (output, (number, (shape, dtype))) in computed.enumerate() {
                let floats = ArrayViewD::from_shape(&shape[..], program.output(&session, output));
                floats
                    .into_iter()
                    .filter(|_| *dtype == DataType::FLOAT)
                    .for_each(|floats| visit(number, floats));
            }
        }
        Ok(())
    }

    /// The first output, with a row for each sample.
    pub(super) fn scores(
        &mut self,
        nodes: &[NodeProto],
        samples: ArrayViewD<'_, f32>,
    ) -> Result<Array2<f32>, Error> {
        let count = samples.len_of(Axis(0));
        let output = self.model.outputs[0].name.clone();
        let mut numbers = Vec::new();
        self.watch(nodes, &[&output], samples, |_, scores| numbers.extend(scores.iter()))?;
        let rows = count.next_multiple_of(self.batch);
        let scores =
            Array2::from_shape_vec((rows, numbers.len() / rows), numbers).ok().filter(|all| !all.is_empty());
        let mut scores = scores.ok_or_else(|| unfit("its first output has no row of f32 for each sample"))?;
        scores.slice_axis_inplace(Axis(0), Slice::from(..count));
        Ok(scores)
    }

    /// The weights of all layers, whether the file stores them or computes them from what it stores.
    pub(super) fn constants(
        &mut self,
        draft: &Draft,
        samples: ArrayViewD<'_, f32>,
    ) -> Result<Constants, Error> {
        let mut fixed: HashSet<_> =
            draft.graph.initializer.iter().filter_map(|tensor| tensor.name.as_deref()).collect();
        let mut names = Vec::new();
        for node in &draft.graph.node {
            if node.input.iter().all(|input| input.is_empty() || fixed.contains(&input[..]))
                && !has_nested(node)
            {
                fixed.extend(node.output.iter().map(String::as_str).filter(|name| !name.is_empty()));
            } else if WEIGHTED.contains(&operator(node)) {
                names.extend(
                    node.input.iter().skip(1).map(String::as_str).filter(|name| fixed.contains(name)),
                );
            }
        }
        let mut constants = Constants::new();
        let first = samples.slice_axis(Axis(0), Slice::from(..1));
        self.watch(&draft.graph.node, &names, first, |number, numbers| {
            constants.insert(names[number].into(), numbers.to_owned());
        })?;
        Ok(constants)
    }
}
