//! Fine-tuning a classifier that is an ONNX file.

mod backbone;
mod head;
mod rewrite;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatwood_nn::{Linear, Network, Sequential};
use fatwood_trainer::Model as _;
use ndarray::ArrayD;

use self::backbone::{Backbone, Batching};
use self::head::Head;
use crate::error::{Error, ErrorKind};
use crate::file::{self, Model};

/// The name of the layer that holds the file's graph, up to its head.
const BACKBONE: &str = "backbone";

/// An ONNX classifier as a [`Network`] that trains, and the way back to a file.
///
/// The file's last linear layer becomes the layer [`Tunable::HEAD`], so the network gives logits. All before it is one
/// layer, whose parameters are the float initializers, under `backbone.` and their names. Running statistics, single
/// numbers and settings such as a `Resize`'s scales stay as they are. The network takes any size of batch, even if the
/// file is for one. A file that does not end in a linear layer is all backbone, but for a last softmax or sigmoid.
#[derive(Clone)]
pub struct Tunable {
    path: PathBuf,
    /// The file, with its weights in it.
    bytes: Arc<[u8]>,
    backbone: Backbone,
    head: Option<Arc<Head>>,
    sample: [usize; 3],
}

impl Tunable {
    /// The name of the network's last layer.
    pub const HEAD: &str = "head";

    /// Reads a file whose one input takes pictures. `sample` is their channels, height and width. The network takes them
    /// in that order; `channels_last` says that the file takes N,H,W,C.
    ///
    /// # Errors
    /// Of the kind `Unsupported` if the engine lacks an operator.
    pub fn open(path: impl AsRef<Path>, sample: [usize; 3], channels_last: bool) -> Result<Self, Error> {
        Self::read(path.as_ref(), sample, channels_last, Head::find).map_err(|error| error.at(path.as_ref()))
    }

    /// [`Tunable::open`] for a file that gives features, so that not even a last linear layer is a head.
    pub fn open_backbone(
        path: impl AsRef<Path>,
        sample: [usize; 3],
        channels_last: bool,
    ) -> Result<Self, Error> {
        Self::read(path.as_ref(), sample, channels_last, |_| None).map_err(|error| error.at(path.as_ref()))
    }

    /// Whether a file's first output comes from a linear layer with weights of `f32`, whatever operators it has.
    pub fn has_head(path: impl AsRef<Path>) -> Result<bool, Error> {
        let model =
            file::read(path.as_ref()).and_then(Model::new).map_err(|error| error.at(path.as_ref()))?;
        Ok(Head::find(&model).is_some())
    }

    fn read(
        path: &Path,
        sample: [usize; 3],
        channels_last: bool,
        find_head: fn(&Model) -> Option<Head>,
    ) -> Result<Self, Error> {
        let proto = file::read(path)?;
        let bytes = proto.write_buf().map_err(Error::io)?.into();
        let model = Model::new(proto)?;
        let head = find_head(&model);
        let features = head.as_ref().map_or(head::logits(&model), |head| &head.features).to_owned();
        let backbone = Backbone::new(model, &features, sample, channels_last)?;
        if head.as_ref().is_some_and(|head| head.width() != backbone.width) {
            let fault = "the last linear layer is applied more than once to each picture, so it is no head";
            return Err(Error::new(ErrorKind::Unsupported, fault));
        }
        let mut tunable = Self { path: path.into(), bytes, backbone, head: head.map(Arc::new), sample };
        if let Batching::Sliced(fixed) = tunable.backbone.batching {
            let mut whole = tunable.clone();
            whole.backbone.batching = Batching::Freed(fixed);
            if whole.agrees_with(&tunable, 3 * fixed) {
                tunable = whole;
            }
        }
        Ok(tunable)
    }

    /// The layers of the network, with a head for so many classes. With none it has no head.
    pub fn layers(&self, classes: usize) -> Sequential {
        let body = Sequential::new().named(BACKBONE, self.backbone.clone());
        if classes == 0 { body } else { body.named(Self::HEAD, Linear::new(classes)) }
    }

    /// The network, with the file's weights and its head, if it has one.
    pub fn network(&self) -> Result<Network, Error> {
        let failed = |error: fatwood_nn::Error| Error::new(ErrorKind::Unsupported, error).at(&self.path);
        let classes = self.head.as_ref().map_or(0, |head| head.bias.len());
        let mut network = Network::new(self.layers(classes), &self.sample, 0).map_err(failed)?;
        let stored = self.backbone.weights().map(|(name, numbers)| (format!("{BACKBONE}.{name}"), numbers));
        let head = self.head.iter().flat_map(|head| [("weight", &head.weight), ("bias", &head.bias)]);
        let head = head.map(|(name, numbers)| (format!("{}.{name}", Self::HEAD), &numbers[..]));
        for (key, numbers) in stored.chain(head) {
            // A weight that leads to no feature is no parameter.
            if let Some(own) = network.memory_mut().get_mut(&key).and_then(|own| own.into_slice()) {
                own.copy_from_slice(numbers);
            }
        }
        Ok(network)
    }

    /// Writes the file again with the weights of `network`, which has these [layers](Tunable::layers), and with this
    /// `metadata` in place of its own. It keeps its operators and its input, and its one output is the logits or,
    /// with no head, the features.
    pub fn save<'a>(
        &self,
        network: &Network,
        metadata: impl IntoIterator<Item = (&'a str, &'a str)>,
        path: impl AsRef<Path>,
    ) -> Result<(), Error> {
        let path = path.as_ref();
        let classes = network.head().map_or(0, |_| network.output_shape().iter().product());
        let checked = network.check_layers(self.layers(classes));
        checked.map_err(|error| Error::new(ErrorKind::Input, error).at(path))?;
        let model = rewrite::with_weights(&self.bytes, &self.backbone, network.memory(), metadata);
        model.and_then(|model| crate::export::write(model, path)).map_err(|error| error.at(path))
    }

    /// Whether both give the same features for a `batch` of different samples.
    fn agrees_with(&self, other: &Self, batch: usize) -> bool {
        let shape = [&[batch], &self.sample[..]].concat();
        let mut inputs = ArrayD::zeros(shape);
        inputs
            .iter_mut()
            .zip(0_u32..)
            .for_each(|(x, index)| *x = (f64::from(index).powf(1.3).sin() as f32).abs());
        let features = |tunable: &Self| {
            let headless = Self { head: None, ..tunable.clone() };
            headless.network().ok()?.infer(inputs.view()).ok()
        };
        let (Some(own), Some(others)) = (features(self), features(other)) else { return false };
        // Samples that were mixed up would differ by as much as they do from each other.
        let spread = (&others - &others.index_axis(ndarray::Axis(0), 0)).abs().sum();
        (own - others).abs().sum() < 1e-2 * spread
    }
}

impl fmt::Debug for Tunable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tunable")
            .field("path", &self.path)
            .field("sample", &self.sample)
            .finish_non_exhaustive()
    }
}
