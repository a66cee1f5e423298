//! A classifier as an int8 file, calibrated on pictures.

use std::path::Path;

use fatwood_onnx::{Graph, Quantization, Quantizer};
use ndarray::{Array3, Array4, ArrayView4, s};

use crate::error::{Error, ErrorKind};
use crate::pictures::Pictures;
use crate::{Classifier, Inputs, batch};

/// The most values in all pictures that are held, which is 1 GiB.
const MAX_VALUES: usize = 1 << 28;

/// The settings of [`Classifier::quantize`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QuantizeOptions {
    /// The most pictures to take, spread evenly over all: 400 by default. Half of them calibrate, and the rest check.
    pub pictures: usize,
    /// The share of pictures that are to keep their best class: 0.97 by default. With 0, every layer is quantized.
    pub agreement: f64,
}

impl Default for QuantizeOptions {
    fn default() -> Self {
        Self { pictures: 400, agreement: 0.97 }
    }
}

impl Classifier {
    /// Writes what [`Classifier::export`] does, with 8 bits for the weights and the inputs of its products. A
    /// [`Quantizer`] does the work, on `pictures` that are like those which the model will see. They need no labels.
    ///
    /// A picture that cannot be read is passed over, with a warning.
    pub fn quantize(
        &self,
        pictures: &Inputs,
        out: impl AsRef<Path>,
        options: &QuantizeOptions,
    ) -> Result<Quantization, Error> {
        let pictures = self.spread_of(pictures, options.pictures)?;
        let folder = tempfile::tempdir().map_err(|error| Error::new(ErrorKind::Files, error))?;
        let floats = folder.path().join("floats.onnx");
        self.export(&floats)?;

        let [channels, height, width] = self.preprocess.shape();
        let input = Graph::open(&floats)?.inputs()[0].clone();
        let batch = input.fixed_batch().unwrap_or(1);
        let order = if input.fits(&[batch, channels, height, width]) { [0, 1, 2, 3] } else { [0, 2, 3, 1] };
        let pictures = pictures.permuted_axes(order);
        let calibration = pictures.slice(s![..;2, .., .., ..]).into_dyn();
        let check = pictures.slice(s![1..;2, .., .., ..]).into_dyn();
        let quantizer = Quantizer::new()
            .with_cpu(fatwood_nn::Cpu::with_threads(self.threads()))
            .agreement(options.agreement)
            .classes(!self.labels().is_empty());
        quantizer.quantize(&floats, calibration, check, out).map_err(|error| {
            // That file is about to be removed, so its path would only mislead.
            match error.to_string().strip_prefix(&format!("{}: ", floats.display())) {
                Some(cause) => self.error(ErrorKind::Unsupported, cause),
                None => error.into(),
            }
        })
    }

    /// At `most` so many pictures, evenly spaced among those of `inputs`.
    fn spread_of(&self, inputs: &Inputs, most: usize) -> Result<Array4<f32>, Error> {
        let shape = self.preprocess.shape();
        let most = most.min(MAX_VALUES / shape.iter().product::<usize>()).max(2);
        let files = evenly(inputs.files().collect(), most);
        let mut pictures =
            Pictures::new(Box::new(files.into_iter()), inputs.sampling, &self.preprocess, self.threads());
        let copy =
            |batch: ArrayView4<'_, f32>| Ok(batch.outer_iter().map(|picture| picture.to_owned()).collect());
        let mut kept: Vec<Array3<f32>> = Vec::new();
        // A video has many pictures, so only one of every so many is kept, and ever fewer as more come.
        let mut step = 1;
        let mut seen = 0_usize;
        let mut failures = Vec::new();
        while let Some(picture) = pictures.next(copy) {
            match picture {
                Err(failure) => failures.push(failure.error),
                Ok((_, picture)) => {
                    if kept.len() == most && seen.is_multiple_of(step) {
                        kept = kept.into_iter().step_by(2).collect();
                        step *= 2;
                    }
                    kept.extend(seen.is_multiple_of(step).then_some(picture));
                    seen += 1;
                }
            }
        }
        if kept.len() < 2 {
            let fault = format!(
                "quantizing needs 2 pictures or more, and some hundreds are best; it got {}",
                kept.len()
            );
            return Err(failures.into_iter().next().unwrap_or_else(|| Error::new(ErrorKind::Input, fault)));
        }
        failures.iter().for_each(|error| log::warn!("{error}"));
        let mut all = batch::zeros(kept.len(), shape)?;
        all.outer_iter_mut().zip(kept).for_each(|(mut place, picture)| place.assign(&picture));
        Ok(all)
    }
}

/// At `most` so many of the items, evenly spaced.
fn evenly<T>(items: Vec<T>, most: usize) -> Vec<T> {
    let count = items.len();
    let is_taken = |index: usize| index * most % count < most;
    items.into_iter().enumerate().filter(|&(index, _)| is_taken(index)).map(|(_, item)| item).collect()
}
