//! Models that find objects.

mod cells;
mod decoder;
mod decoding;
mod file;
mod loss;
pub(crate) mod tuning;
#[cfg(feature = "onnx")]
mod ultralytics;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatwood_images::{Bounds, Fitted, Frame, Framing, Resize, Sizing};
use fatwood_nn::{Cpu, Device, Network, Profile};
use ndarray::{Array3, ArrayD, ArrayView2, Axis, Ix2, stack};
use serde::Serialize;

pub use self::decoder::BoxDecoder;
pub(crate) use self::decoding::Decoding;
pub use self::loss::{BoxLoss, BoxRecall};
use crate::architectures::Fcos;
use crate::engine::Engine;
use crate::pretrained::Design;
use crate::{AnswerOptions, Error, ErrorKind, PreprocessChanges, Runner, Value};

/// A network that finds objects, with the preprocessing that it expects and the names of its classes.
///
/// ```no_run
/// let detector = fatwood_models::Detector::open("hf:facebook/detr-resnet-50")?;
/// for found in detector.detect_file("street.jpg")? {
///     println!("{} ({:.2}) at {:?}", found.label, found.prob, found.bounds);
/// }
/// # Ok::<(), fatwood_models::Error>(())
/// ```
///
/// Any number of threads can use one detector, and clones share the weights.
#[derive(Clone, Debug)]
pub struct Detector {
    pub(crate) engine: Engine,
    framing: Framing,
    decoding: Decoding,
    labels: Arc<[String]>,
    /// An ONNX file has none.
    pub(crate) design: Option<Arc<Design>>,
    /// What it was opened as, for messages.
    pub(crate) name: PathBuf,
}

/// An object in a picture.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Detection {
    /// Its class's place in the network's output.
    pub index: usize,
    /// That class's name.
    pub label: String,
    /// Its probability, from 0 to 1.
    pub prob: f32,
    /// In pixels of the upright picture.
    #[serde(rename = "box")]
    pub bounds: Bounds,
    /// If it is [tracked](AnswerOptions::track), the number that it keeps from frame to frame.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
}

impl Detector {
    pub(crate) fn new(engine: Engine, framing: Framing, decoding: Decoding, labels: Vec<String>) -> Self {
        Self { engine, framing, decoding, labels: labels.into(), design: None, name: PathBuf::new() }
    }

    /// Computes on `cpu`, instead of on all cores with the best instruction set.
    #[must_use]
    pub fn with_cpu(self, cpu: Cpu) -> Self {
        self.with_device(cpu.into())
    }

    /// Computes on `device`, which may be a GPU.
    #[must_use]
    pub fn with_device(self, device: Device) -> Self {
        Self { engine: self.engine.with_device(device), ..self }
    }

    /// Renames the classes. There must be a name for each.
    pub fn with_labels(self, labels: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        let labels: Arc<[String]> = labels.into_iter().map(Into::into).collect();
        if labels.len() != self.labels.len() {
            let fault = format!("got {} names for {} classes", labels.len(), self.labels.len());
            return Err(Error::new(ErrorKind::Config, fault));
        }
        Ok(Self { labels, ..self })
    }

    /// Shows the network pictures of another size: a smaller one is quicker, and misses small objects.
    ///
    /// One number is a DETR's short side, and else the side of a square.
    ///
    /// # Errors
    /// If the size is out of range, or an ONNX file takes no other than its own.
    pub fn with_size(mut self, resize: Resize) -> Result<Self, Error> {
        let size = match resize {
            Resize::ShortSide(side) => [side; 2],
            Resize::Exact(size) => size,
            _ => return Err(self.error(ErrorKind::Unsupported, format!("a detector cannot take {resize:?}"))),
        };
        self.framing.sizing = match (self.framing.sizing, resize) {
            (Sizing::Letterbox { stride, fill, .. }, _) => {
                // The network halves its input several times, and joins the results.
                let step =
                    if self.decoding == Decoding::Fcos { Fcos::STRIDES[2] } else { stride.unwrap_or(1) };
                let size = size.map(|side| side.checked_next_multiple_of(step).unwrap_or(side));
                Sizing::Letterbox { size, stride, fill }
            }
            (Sizing::Sides { short, long }, Resize::ShortSide(side)) => {
                Sizing::Sides { short: side, long: long.saturating_mul(side) / short }
            }
            (Sizing::Within(_), _) => Sizing::Within(size),
            _ => Sizing::Exact(size),
        };
        self.check_input().map(|()| self)
    }

    pub(crate) fn changed(self, changes: &PreprocessChanges) -> Result<Self, Error> {
        if *changes != (PreprocessChanges { resize: changes.resize, ..PreprocessChanges::default() }) {
            let fault = "a detector has its own preprocessing, of which only --resize can be changed";
            return Err(self.error(ErrorKind::Unsupported, fault));
        }
        changes.resize.into_iter().try_fold(self, Self::with_size)
    }

    fn check_input(&self) -> Result<(), Error> {
        self.framing.check().map_err(|error| self.error(ErrorKind::Config, error.to_string()))?;
        #[cfg(feature = "onnx")]
        if let Engine::Onnx(imported) = &self.engine {
            imported.resized(self.framing.shape_for([3, 4]))?;
        }
        Ok(())
    }

    /// What is done to a picture before the network sees it.
    pub fn framing(&self) -> &Framing {
        &self.framing
    }

    /// The name of each class.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// The network. An ONNX file has none.
    pub fn network(&self) -> Result<&Network, Error> {
        self.engine.network()
    }

    /// All of it but the network.
    pub fn decoder(&self) -> BoxDecoder {
        BoxDecoder { framing: self.framing.clone(), decoding: self.decoding, labels: self.labels.clone() }
    }

    /// The probability that a box must pass unless another is asked for: that of the model's own library.
    pub fn threshold(&self) -> f32 {
        self.decoding.threshold()
    }

    /// Where the time went, unless rten did the work.
    pub fn profile(&self) -> Option<Profile> {
        self.engine.profile()
    }

    /// The objects in an image file, likeliest first.
    pub fn detect_file(&self, path: impl AsRef<Path>) -> Result<Vec<Detection>, Error> {
        self.detect_frame(&Frame::open(path)?)
    }

    /// The objects in a picture, likeliest first.
    pub fn detect_frame(&self, frame: &Frame) -> Result<Vec<Detection>, Error> {
        self.detect_frame_with(frame, &AnswerOptions::default())
    }

    /// [`Detector::detect_frame`] with the `threshold`, `iou` and `top` of these `options`.
    pub fn detect_frame_with(&self, frame: &Frame, options: &AnswerOptions) -> Result<Vec<Detection>, Error> {
        options.check_numbers()?;
        Ok(self.detect_batch(&[(&self.framing.fit(frame)?, options)])?.remove(0))
    }

    /// How many pictures go into one pass. A picture fills the cores, so it is one unless a file demands more.
    pub(crate) fn batch(&self) -> usize {
        let inputs = Runner::from(self.engine.clone()).inputs();
        let stated = inputs.first().and_then(|input| input.fixed_batch());
        stated.unwrap_or(1)
    }

    /// The objects in each picture.
    pub(crate) fn detect_batch(
        &self,
        pictures: &[(&Fitted, &AnswerOptions)],
    ) -> Result<Vec<Vec<Detection>>, Error> {
        let batch = self.batch();
        let decoder = self.decoder();
        let mut all = Vec::new();
        for part in pictures.chunks(batch) {
            let inputs = part.iter().map(|(fitted, _)| self.framing.normalize(fitted));
            let outputs = self.run(inputs.collect::<Result<_, _>>()?, batch)?;
            for (sample, (fitted, options)) in part.iter().enumerate() {
                let own: Option<Vec<_>> = outputs.iter().map(|output| matrix(output, sample)).collect();
                let found = own.and_then(|own| decoder.decode(&own, &fitted.placement(), options));
                all.push(found.ok_or_else(|| self.misfit(&outputs))?);
            }
        }
        Ok(all)
    }

    /// The outputs that hold the boxes. Fewer `inputs` than the `batch` are repeated.
    fn run(&self, mut inputs: Vec<Array3<f32>>, batch: usize) -> Result<Vec<ArrayD<f32>>, Error> {
        let input = match batch {
            1 => inputs.remove(0).insert_axis(Axis(0)),
            _ => stack(
                Axis(0),
                &inputs.iter().map(|input| input.view()).cycle().take(batch).collect::<Vec<_>>(),
            )
            .map_err(|_| self.error(ErrorKind::Input, "the pictures of a batch differ in shape"))?,
        };
        let outputs = Runner::from(self.engine.clone()).run(&[input.into()])?;
        let outputs: Vec<_> =
            outputs.into_iter().take(self.decoding.outputs()).map(Value::into_f32).collect();
        match outputs.iter().flatten().all(|value| value.is_finite()) {
            true => Ok(outputs),
            false => Err(self.error(ErrorKind::Network, "the model's output is not finite")),
        }
    }

    fn misfit(&self, outputs: &[ArrayD<f32>]) -> Error {
        let shapes: Vec<_> = outputs.iter().map(|output| format!("{:?}", output.shape())).collect();
        let fault = format!(
            "the graph gives {}, which are not the boxes of {} classes that its metadata promises; \
             `fatwood run` gives any output as an array",
            shapes.join(" and "),
            self.labels.len()
        );
        self.error(ErrorKind::Config, fault)
    }

    /// A fault of the model's, under its name.
    pub(crate) fn error(&self, kind: ErrorKind, fault: impl Into<String>) -> Error {
        Error::new(kind, fault.into()).at(self.name.display())
    }
}

fn matrix(output: &ArrayD<f32>, sample: usize) -> Option<ArrayView2<'_, f32>> {
    let has_it = output.shape().first().is_some_and(|&samples| sample < samples);
    has_it.then(|| output.index_axis(Axis(0), sample))?.into_dimensionality::<Ix2>().ok()
}
