//! An ONNX graph that takes pictures.

use fatwood_nn::Device;
use fatwood_onnx::Graph;
use ndarray::{Array2, ArrayView4, Axis, s};

use crate::batch;
use crate::error::{Error, ErrorKind};

/// The most values in a batch whose size the graph fixes.
const MAX_BATCH_VALUES: usize = 1 << 28;

/// A graph that takes pictures and gives a row for each.
#[derive(Clone, Debug)]
pub(crate) struct Imported {
    pub graph: Graph,
    pub channels_last: bool,
    /// The only batch size that it takes, if it is so strict.
    batch: Option<usize>,
}

impl Imported {
    pub(crate) fn new(graph: Graph, shape @ [channels, height, width]: [usize; 3]) -> Result<Self, Error> {
        let [input] = graph.inputs() else {
            return Err(misfit(&graph, format!("the graph has {} inputs, not one", graph.inputs().len())));
        };
        let batch = input.fixed_batch();
        let size = batch.unwrap_or(1);
        let channels_last = !input.fits(&[size, channels, height, width]);
        if channels_last && !input.fits(&[size, height, width, channels]) {
            return Err(misfit(
                &graph,
                format!("the graph takes {input}, but the preprocessing gives {shape:?}"),
            ));
        }
        if !(1..=MAX_BATCH_VALUES).contains(&size.saturating_mul(channels * height * width)) {
            return Err(misfit(
                &graph,
                format!("the graph takes {input}, which is too large a batch, or empty"),
            ));
        }
        Ok(Self { graph, channels_last, batch })
    }

    /// The same for samples of another shape, if the graph takes those.
    pub(crate) fn resized(&self, shape: [usize; 3]) -> Result<Self, Error> {
        Self::new(self.graph.clone(), shape)
    }

    pub(crate) fn with_device(self, device: Device) -> Self {
        Self { graph: self.graph.with_device(device), ..self }
    }

    pub(crate) fn is_not_native(&self) -> Error {
        let fault = "this is an ONNX model, which can be run but not trained or changed until \
            `Classifier::into_trainable` makes a network of it";
        Error::new(ErrorKind::Unsupported, fault).at(self.graph.path().display())
    }

    pub(crate) fn predict(&self, inputs: ArrayView4<'_, f32>) -> Result<Array2<f32>, Error> {
        let Some(size) = self.batch else { return self.rows(inputs) };
        let (_, channels, height, width) = inputs.dim();
        let mut padded = batch::zeros(size, [channels, height, width])?;
        let mut all = Vec::new();
        for part in inputs.axis_chunks_iter(Axis(0), size) {
            let count = part.len_of(Axis(0));
            padded.slice_mut(s![..count, .., .., ..]).assign(&part);
            all.push(self.rows(padded.view())?.slice_move(s![..count, ..]));
        }
        ndarray::concatenate(Axis(0), &all.iter().map(|rows| rows.view()).collect::<Vec<_>>())
            .map_err(|_| misfit(&self.graph, "the batch is empty, or the graph's output varies in size"))
    }

    fn rows(&self, inputs: ArrayView4<'_, f32>) -> Result<Array2<f32>, Error> {
        let inputs = if self.channels_last { inputs.permuted_axes([0, 2, 3, 1]) } else { inputs };
        let output = self.graph.predict(inputs)?;
        let count = inputs.len_of(Axis(0));
        match *output.shape() {
            // Networks that end in a convolution give N,C,1,1.
            [rows, ref rest @ ..]
                if rows == count
                    && !output.is_empty()
                    && rest.iter().filter(|&&len| len > 1).count() <= 1 =>
            {
                let shape = (rows, output.len() / rows);
                Ok(output.into_shape_clone(shape).expect("the sizes agree"))
            }
            ref shape => {
                let fault = format!(
                    "the graph gives {shape:?} for a batch of {count}, not a score for each class; \
                     `fatwood run`, or `Graph::run` from Rust, gives any output as an array"
                );
                Err(misfit(&self.graph, fault))
            }
        }
    }
}

pub(crate) fn misfit(graph: &Graph, fault: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, fault.into()).at(graph.path().display())
}
