//! A detector's layers, with the files that describe them.

mod detr;

use std::path::Path;

use fatwood_images::Framing;
use fatwood_nn::Network;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::card::{CONFIG, PROCESSOR};
use super::files::{Document, Files};
use super::{Card, MAX_BLOCKS, MAX_CHANNELS, transformers, wrong};
use crate::architectures::{Detr, Fcos, Matching};
use crate::{Architecture, Error};

/// The `model_type` of an FCOS. No other library has a configuration for one.
const FCOS: &str = "fatwood_fcos";
/// The newest format of its `config.json` that is understood here.
const FORMAT: u64 = 1;

#[derive(Clone, Debug)]
pub(crate) enum Design {
    Detr { layers: Detr, matching: Matching, config: Map<String, Value>, processor: Map<String, Value> },
    Fcos { layers: Fcos, backbone: Card },
}

/// A detector as its files have it.
pub(crate) struct Designed {
    pub design: Design,
    pub network: Network,
    pub framing: Framing,
    pub labels: Vec<String>,
}

/// An FCOS's `config.json`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    model_type: String,
    format: u64,
    labels: Vec<String>,
    framing: Framing,
    channels: usize,
    convs: usize,
    /// The files of the classifier that it came from.
    backbone_config: Map<String, Value>,
    backbone_processor: Option<Map<String, Value>>,
}

impl Design {
    /// With random weights.
    pub(crate) fn network(&self, framing: &Framing, seed: u64) -> Result<Network, Error> {
        framing.check().map_err(wrong)?;
        let shape = framing.shape_for([3, 4]);
        Ok(match self {
            Self::Detr { layers, .. } => Network::new(layers.clone(), &shape, seed)?,
            Self::Fcos { layers, .. } => Network::new(layers.clone(), &shape, seed)?,
        })
    }

    pub(crate) fn for_classes(&self, count: usize) -> Self {
        let mut design = self.clone();
        match &mut design {
            Self::Detr { layers: Detr { classes, .. }, .. }
            | Self::Fcos { layers: Fcos { classes, .. }, .. } => {
                *classes = count;
            }
        }
        design
    }

    /// Writes all files but that of the weights.
    pub(crate) fn save(&self, folder: &Path, framing: &Framing, labels: &[String]) -> Result<(), Error> {
        let write = |name, object| Document { object, path: None }.write(&folder.join(name));
        match self.clone() {
            Self::Detr { mut config, mut processor, .. } => {
                transformers::name_classes(&mut config, labels);
                detr::resize(&mut processor, framing.sizing)?;
                write(PROCESSOR, processor)?;
                write(CONFIG, config)
            }
            Self::Fcos { layers, backbone } => {
                let (backbone_config, backbone_processor) = backbone.into_objects();
                let config = Config {
                    model_type: FCOS.into(),
                    format: FORMAT,
                    labels: labels.into(),
                    framing: framing.clone(),
                    channels: layers.channels,
                    convs: layers.convs,
                    backbone_config,
                    backbone_processor,
                };
                write(CONFIG, serde_json::to_value(config).and_then(serde_json::from_value).map_err(wrong)?)
            }
        }
    }
}

/// The detector that `config` describes, if it describes one.
pub(super) fn open(
    files: &Files,
    config: &Document,
    own: Option<Architecture>,
) -> Result<Option<Designed>, Error> {
    match config.object.get("model_type").and_then(Value::as_str) {
        Some(detr::MODEL_TYPE) => detr::open(files, config).map(Some),
        Some(FCOS) => open_fcos(files, config, own).map(Some),
        _ => Ok(None),
    }
}

/// `own` is the backbone's architecture, if that is not a built-in one.
fn open_fcos(files: &Files, document: &Document, own: Option<Architecture>) -> Result<Designed, Error> {
    let read = || {
        if let Some(newer) = document.object.get("format").and_then(Value::as_u64).filter(|&it| it > FORMAT) {
            return Err(wrong(format!(
                "has the format {newer}, and this version of fatwood reads up to {FORMAT}"
            )));
        }
        let config: Config = serde_path_to_error::deserialize(document.object.clone()).map_err(wrong)?;
        let Config { labels, framing, channels, convs, .. } = config;
        if labels.is_empty() || channels > MAX_CHANNELS || convs > MAX_BLOCKS {
            return Err(wrong(format!(
                "needs a label, and at most {MAX_CHANNELS} channels and {MAX_BLOCKS} convs"
            )));
        }
        framing.check().map_err(wrong)?;
        let backbone = Card::of_objects(config.backbone_config, config.backbone_processor, own);
        let layers = Fcos { backbone: backbone.layers()?, channels, convs, classes: labels.len() };
        Ok((layers, backbone, framing, labels))
    };
    let (layers, backbone, framing, labels) = read().map_err(|error| document.blame(error))?;
    let network = Network::from_weights(layers.clone(), &framing.shape_for([3, 4]), &files.weights()?)?;
    Ok(Designed { design: Design::Fcos { layers, backbone }, network, framing, labels })
}
