//! From a file in floats to one with `QuantizeLinear` and `DequantizeLinear` around its products.

mod draft;
mod layers;
mod likeness;
mod ranges;
mod rewrite;
mod search;
mod smooth;
mod trials;

use std::path::Path;

use fatwood_nn::Cpu;
use ndarray::ArrayViewD;

use self::draft::Draft;
use self::likeness::Likeness;
use self::rewrite::Rewriter;
use self::search::Search;
use self::trials::Trials;
use crate::error::{Error, ErrorKind};

/// Makes an int8 file of an ONNX file in `f32`, in the standard's QDQ form.
///
/// Convolutions with one group and linear layers get weights of 8 bits, with a scale for each output, and inputs of 8
/// bits, with a range that samples decide. Layers that would cost too much of the [agreement](Quantizer::agreement)
/// stay in floats.
#[derive(Clone, Debug)]
#[must_use]
pub struct Quantizer {
    cpu: Cpu,
    agreement: f64,
    has_classes: bool,
}

/// What came of a [`Quantizer`]'s work.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Quantization {
    /// The layers that are now in integers.
    pub quantized: usize,
    /// The names of those that could be, but stay in floats.
    pub left_in_floats: Vec<String>,
    /// The part of both kinds' multiplications that is in integers.
    pub share: f64,
    /// The samples that decided the ranges and the layers.
    pub calibrated: usize,
    /// The other samples, on which the two files were then compared.
    pub checked: usize,
    /// The share of those whose best class is the same, if there are classes.
    pub agreement: Option<f64>,
    /// The cosine between the two files' first outputs for those.
    pub similarity: f64,
    /// Whether that is as close as was asked for.
    pub is_close: bool,
}

impl Default for Quantizer {
    fn default() -> Self {
        Self::new()
    }
}

impl Quantizer {
    /// For a classifier that is to keep its best class on 97% of samples.
    pub fn new() -> Self {
        Self { cpu: Cpu::new(), agreement: 0.97, has_classes: true }
    }

    /// Computes on `cpu`, instead of on all cores.
    pub fn with_cpu(self, cpu: Cpu) -> Self {
        Self { cpu, ..self }
    }

    /// The share of samples that are to keep their best class. With 0, every layer is quantized.
    pub fn agreement(self, share: f64) -> Self {
        Self { agreement: share, ..self }
    }

    /// Says whether the first output has a score for each class. If not, its cosine with that in floats may fall short
    /// of 1 by a third as much as the agreement may: 0.97 then asks for 0.99.
    pub fn classes(self, has_classes: bool) -> Self {
        Self { has_classes, ..self }
    }

    /// Reads `model`, which has one input, and writes `out`. Both arrays have samples of that input along their first axis.
    ///
    /// Nothing is chosen by the samples to `check`. A file that falls short on them is still written, and the result
    /// says so.
    pub fn quantize(
        &self,
        model: impl AsRef<Path>,
        calibration: ArrayViewD<'_, f32>,
        check: ArrayViewD<'_, f32>,
        out: impl AsRef<Path>,
    ) -> Result<Quantization, Error> {
        let model = model.as_ref();
        let out = out.as_ref();
        if !(0.0..=1.0).contains(&self.agreement) {
            return Err(Error::new(
                ErrorKind::Input,
                format_args!("an agreement is from 0 to 1, not {}", self.agreement),
            ));
        }
        if [&calibration, &check].iter().any(|samples| samples.ndim() < 2 || samples.is_empty()) {
            return Err(Error::new(
                ErrorKind::Input,
                "quantizing needs samples to calibrate on, and others to check",
            ));
        }
        let (draft, outcome) = self.convert(model, calibration, check).map_err(|error| error.at(model))?;
        crate::export::write(draft.into_model(), out).map_err(|error| error.at(out))?;
        Ok(outcome)
    }

    fn convert(
        &self,
        model: &Path,
        calibration: ArrayViewD<'_, f32>,
        check: ArrayViewD<'_, f32>,
    ) -> Result<(Draft, Quantization), Error> {
        let mut draft = Draft::open(model)?;
        let mut trials = Trials::new(&draft, &self.cpu)?;
        let wanted = trials.scores(&draft.graph.node, calibration.view())?;
        let wanted_of_check = trials.scores(&draft.graph.node, check.view())?;
        let mut stored = trials.constants(&draft, calibration.view())?;
        layers::fold_norms(&mut draft, &mut stored);
        smooth::move_outliers(&mut draft, &mut stored, &self.cpu, calibration.view())?;

        let rewriter = Rewriter::calibrate(&mut draft, &stored, &self.cpu, calibration.view())?;
        drop((stored, trials));
        let mut trials = Trials::new(&draft, &self.cpu)?;
        let has_classes = self.has_classes && wanted.ncols() > 1;
        let goal = if has_classes { self.agreement } else { 1.0 - (1.0 - self.agreement) / 3.0 };
        let search = Search {
            trials: &mut trials,
            rewriter: &rewriter,
            samples: calibration,
            wanted: &wanted,
            has_classes,
        };
        let chosen =
            if self.agreement == 0.0 { vec![true; rewriter.layers.len()] } else { search.choose(goal)? };

        draft.graph.node = rewriter.nodes(&chosen);
        let got = trials.scores(&draft.graph.node, check)?;
        let likeness = Likeness::new(wanted_of_check.view(), got.view());
        let left = rewriter.layers.iter().zip(&chosen).filter(|(_, is_chosen)| !**is_chosen);
        let outcome = Quantization {
            quantized: chosen.iter().filter(|&&is_chosen| is_chosen).count(),
            left_in_floats: left.map(|(layer, _)| layer.name.clone()).collect(),
            share: rewriter.share(&chosen),
            calibrated: wanted.nrows(),
            checked: got.nrows(),
            agreement: has_classes.then_some(likeness.agreement),
            similarity: likeness.similarity,
            is_close: if has_classes { likeness.agreement } else { likeness.similarity } >= goal,
        };
        Ok((draft, outcome))
    }
}
