//! Making a detector for classes of one's own, and saving it.

use std::path::Path;

use fatwood_images::{Framing, Sizing};
use fatwood_nn::Network;
use fatwood_run_folder::MODEL;
use fatwood_trainer::Model;

use super::{BoxLoss, Decoding, Detector};
use crate::architectures::{Detr, Fcos};
use crate::engine::Engine;
use crate::pretrained::Design;
use crate::saving::remove_tuned;
use crate::{Classifier, Error, ErrorKind};

/// The size of a new pyramid and head. It is a quarter of torchvision's, and a few percent of a ResNet-18's work.
const CHANNELS: usize = 64;
const CONVS: usize = 2;
/// The grey beside a picture of another shape.
const FILL: u8 = 114;
/// AdamW's rate for a DETR's backbone, as in its paper.
const DETR_RATE: f64 = 1e-5;

fn letterbox(size: [usize; 2]) -> Sizing {
    let step = Fcos::STRIDES[2];
    let size = size.map(|side| side.max(2 * step).checked_next_multiple_of(step).unwrap_or(side));
    Sizing::Letterbox { size, stride: None, fill: FILL }
}

pub(crate) fn over(
    model: Classifier,
    labels: Vec<String>,
    size: [usize; 2],
    seed: u64,
) -> Result<Detector, Error> {
    let fault = "only a built-in network or a DETR can learn boxes, and no ONNX file";
    let card = model.card.as_deref().ok_or_else(|| model.error(ErrorKind::Unsupported, fault))?;
    let layers = Fcos { backbone: card.layers()?, channels: CHANNELS, convs: CONVS, classes: labels.len() };
    let design = Design::Fcos { layers, backbone: card.clone() };
    let mut framing = Framing::new(letterbox(size));
    framing.scale = model.preprocess().scale();
    framing.mean = model.preprocess().mean().into();
    framing.std = model.preprocess().std().into();

    let network = design.network(&framing, seed);
    let mut network =
        network.map_err(|error| model.error(ErrorKind::Unsupported, format!("as a detector, {error}")))?;
    let name = model.name.clone().unwrap_or_default();
    copy(&mut model.into_network()?, &mut network, |key| Some(format!("{}.{key}", Fcos::BACKBONE)));
    Ok(Detector { name, ..Detector::designed(design, network, framing, labels) })
}

/// Copies each weight for which `to` has a place, and the running statistics, of which `to` has the first ones.
fn copy(from: &mut Network, to: &mut Network, place: impl Fn(&str) -> Option<String>) {
    for (key, param) in from.memory().params() {
        let own = place(key).and_then(|key| to.memory_mut().get_mut(&key)?.into_slice());
        own.into_iter().for_each(|own| own.copy_from_slice(&from.memory().weights()[param.range()]));
    }
    let mut statistics = Vec::new();
    from.visit_buffers(&mut |buffer| statistics.push(buffer.to_vec()));
    let mut statistics = statistics.into_iter();
    to.visit_buffers(&mut |buffer| {
        buffer.copy_from_slice(&statistics.next().expect("the backbones are alike"))
    });
}

impl Detector {
    pub(crate) fn designed(
        design: Design,
        mut network: Network,
        framing: Framing,
        labels: Vec<String>,
    ) -> Self {
        let decoding = match design {
            Design::Detr { .. } => Decoding::Detr,
            Design::Fcos { .. } => Decoding::Fcos,
        };
        network.freeze(Detr::is_frozen);
        Self {
            design: Some(design.into()),
            ..Self::new(Engine::Native(network.into()), framing, decoding, labels)
        }
    }

    fn design(&self) -> Result<&Design, Error> {
        let fault = "a detector in an ONNX file cannot be trained; start from a classifier such as hf:timm/resnet18.a1_in1k";
        self.design.as_deref().ok_or_else(|| self.error(ErrorKind::Unsupported, fault))
    }

    pub(crate) fn for_classes(self, labels: Vec<String>, size: [usize; 2], seed: u64) -> Result<Self, Error> {
        let design = self.design()?.for_classes(labels.len());
        let mut framing = self.framing.clone();
        // DETR's padding needs a mask, which its layers here do not take.
        framing.sizing = if self.decoding == Decoding::Fcos { letterbox(size) } else { Sizing::Exact(size) };
        let mut network = design.network(&framing, seed)?;
        let is_kept = *labels == *self.labels;
        let is_old = |key: &str| {
            is_kept || ![Detr::CLASS_LAYER, Fcos::CLASS_LAYER].iter().any(|it| key.starts_with(it))
        };
        copy(&mut self.engine.into_network()?, &mut network, |key| is_old(key).then(|| key.into()));
        Ok(Self { name: self.name, ..Self::designed(design, network, framing, labels) })
    }

    /// The network, to give to a `Trainer`. An ONNX file has none.
    pub fn network_mut(&mut self) -> Result<&mut Network, Error> {
        self.engine.network_mut()
    }

    /// Whether the parameter under `key` is the backbone's, and not that of a pyramid, a transformer or a head.
    pub fn is_in_backbone(key: &str) -> bool {
        [Fcos::BACKBONE, Detr::BACKBONE].iter().any(|backbone| key.starts_with(backbone))
    }

    /// Freezes the layers of the backbone that see more than an 8th of the input's sides, as torchvision does with a
    /// pretrained one. That saves a fifth of a ResNet's time. Those of a DETR are frozen already.
    pub fn freeze_first_layers(&mut self) -> Result<(), Error> {
        let Design::Fcos { layers, .. } = self.design()? else { return Ok(()) };
        let first = layers.first_keys(self.network()?.input_shape())?;
        self.network_mut()?.freeze(|key| first.contains(key));
        Ok(())
    }

    /// Whether it is a DETR, which matches its queries to the boxes.
    pub fn is_detr(&self) -> bool {
        self.decoding == Decoding::Detr
    }

    /// AdamW's learning rate for fine-tuning its backbone.
    pub fn tuning_rate(&self) -> Result<f64, Error> {
        match self.design()? {
            Design::Detr { .. } => Ok(DETR_RATE),
            Design::Fcos { backbone, .. } => backbone.tuning_rate(),
        }
    }

    /// What it learns by.
    ///
    /// # Errors
    /// If it is an ONNX file, or its inputs do not all have one size, as those of [`into_detector`](crate::Predictor::into_detector) do.
    pub fn loss(&self) -> Result<BoxLoss, Error> {
        let matching = match self.design()? {
            Design::Detr { matching, .. } => Some(*matching),
            Design::Fcos { .. } => None,
        };
        let fault = "training needs inputs of one size, as `Predictor::into_detector` gives them";
        let [_, height, width] = self.framing.shape().ok_or_else(|| self.error(ErrorKind::Config, fault))?;
        Ok(BoxLoss { frame: [height, width], classes: self.labels.len(), matching })
    }

    /// Writes a folder that [`Detector::open`] reads, and for a DETR transformers too. `model.safetensors` comes last.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<(), Error> {
        let folder = folder.as_ref();
        self.design()?.save(folder, &self.framing, &self.labels)?;
        remove_tuned(folder)?;
        Ok(self.network()?.save(folder.join(MODEL))?)
    }
}
