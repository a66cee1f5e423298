//! Detectors to and from ONNX files.

use std::path::Path;

use fatwood_images::Framing;
use fatwood_onnx::Export;
#[cfg(feature = "onnx")]
use fatwood_onnx::Graph;
use serde::{Deserialize, Serialize};

use super::{Decoding, Detector};
use crate::onnx::{FORMAT, check_name};
use crate::{Error, ErrorKind};

/// The key of [`Facts`] in a file's metadata.
const KEY: &str = "fatwood.detector";

/// What a graph alone does not tell.
#[derive(Serialize, Deserialize)]
pub(super) struct Facts {
    pub format: u64,
    pub framing: Framing,
    pub decoding: Decoding,
    pub labels: Vec<String>,
}

impl Detector {
    /// Writes the network as an [ONNX file](Export), with the preprocessing and the class names in its metadata.
    ///
    /// A DETR's file takes pictures of any size, and gives `logits` and `pred_boxes` as transformers does. An FCOS's takes
    /// its own size, and gives the three outputs of torchvision's `FCOSHead`.
    pub fn export(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        check_name(path)?;
        let is_a_file = |_| self.error(ErrorKind::Unsupported, "this detector is an ONNX file already");
        let network = self.network().map_err(is_a_file)?;
        let facts = Facts {
            format: FORMAT,
            framing: self.framing.clone(),
            decoding: self.decoding,
            labels: self.labels.to_vec(),
        };
        let facts = serde_json::to_string(&facts).map_err(|error| Error::new(ErrorKind::Config, error))?;
        let own = network.input_shape();
        let shape = self.framing.shape().filter(|_| self.decoding == Decoding::Fcos);
        let resized =
            shape.filter(|shape| shape != own).map(|shape| network.with_input_shape(&shape)).transpose()?;
        let mut export = Export::new(resized.as_ref().unwrap_or(network)).metadata(KEY, facts);
        if self.decoding == Decoding::Detr {
            // These sides differ from the network's own in every layer.
            export = export.also_for(&[own[0], own[1] + 96, own[2] + 160]);
        }
        Ok(export.save(path)?)
    }

    /// The detector that `graph` is, if its metadata says that it is one.
    #[cfg(feature = "onnx")]
    pub(crate) fn of_graph(graph: &Graph) -> Result<Option<Self>, Error> {
        use crate::engine::Engine;
        use crate::engine::imported::{Imported, misfit};
        use crate::onnx::stored;

        let facts = match stored(graph, KEY)? {
            None => super::ultralytics::facts(graph)?,
            facts => facts,
        };
        let Some(Facts { framing, decoding, labels, .. }) = facts else { return Ok(None) };
        framing.check().map_err(|error| misfit(graph, error.to_string()))?;
        let imported = Imported::new(graph.clone(), framing.shape_for([3, 4]))?;
        if imported.channels_last || labels.is_empty() {
            return Err(misfit(graph, "a detector takes N,C,H,W, and has at least one class"));
        }
        let detector = Self::new(Engine::Onnx(imported), framing, decoding, labels);
        Ok(Some(Self { name: graph.path().into(), ..detector }))
    }
}
