//! What computes a model's logits.

use fatwood_models::Classifier;
use fatwood_nn::Network;
use fatwood_nn::ndarray::{Array2, ArrayViewD, Axis, Ix2};

use crate::error::{Error, ErrorKind};

/// What computes a model's logits.
pub(crate) enum Logits<'a> {
    /// A frozen backbone, if there is one, and the layers after it.
    Parts(Option<&'a mut Network>, &'a mut Network),
    /// A classifier whose logits are not just a network's outputs. It is for one rank.
    Whole(&'a Classifier),
}

impl Logits<'_> {
    /// A row for each picture.
    pub(crate) fn of(&mut self, mut pictures: ArrayViewD<f32>) -> Result<Array2<f32>, Error> {
        let outputs = match self {
            Self::Parts(Some(backbone), head) => head.predict(backbone.predict(pictures)?)?,
            Self::Parts(None, head) => head.predict(pictures)?,
            Self::Whole(model) => {
                // Grey arrays have no axis for their one channel.
                if pictures.ndim() == 3 {
                    pictures.insert_axis_inplace(Axis(1));
                }
                let pictures = pictures.into_dimensionality();
                let pictures =
                    pictures.map_err(|_| ErrorKind::Data.because("the model takes pictures alone"))?;
                return Ok(model.logits(pictures)?);
            }
        };
        Ok(outputs.into_dimensionality::<Ix2>().map_err(|_| no_scores())?.to_owned())
    }
}

pub(crate) fn no_scores() -> Error {
    ErrorKind::Model.because("the network gives no score for each class")
}
