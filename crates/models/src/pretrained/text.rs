//! The half of a model's files that is for text. It is read only when there is a text.

use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatwood_hub::{HfModel, Hub};
use fatwood_nn::{Network, Weights};

use super::files::Files;
use super::tokenizer::Tokenizer;
use super::{Card, published, wrong};
use crate::architectures::towers::{TextTower, Towers};
use crate::{Error, ErrorKind};

/// Where a text tower is to be had.
#[derive(Clone, Debug)]
pub(crate) struct TextFiles {
    /// A folder, or a name with its commit.
    model: PathBuf,
    /// A panic cannot leave it half changed, as it is only read.
    hub: Arc<AssertUnwindSafe<Hub>>,
    pub tower: TextTower,
}

#[derive(Clone, Debug)]
pub(crate) struct TextModel {
    pub tokenizer: Arc<Tokenizer>,
    pub tower: TextTower,
    pub network: Network,
    /// What a cosine is multiplied by to make a logit, and what is then added.
    pub scale: f32,
    pub bias: f32,
}

impl TextFiles {
    /// Those of the `model` that has this card, if it has a text tower.
    pub(super) fn of(card: &Card, model: &Path, published: Option<&HfModel>, hub: &Hub) -> Option<Self> {
        let tower = card.text_tower()?;
        let name = model.to_string_lossy();
        let id = name.split_once('@').map_or(&*name, |(id, _)| id);
        let pinned = published.and_then(HfModel::commit).map(|commit| format!("{id}@{commit}").into());
        let hub = AssertUnwindSafe(hub.clone().update(false).force_reload(false));
        Some(Self { model: pinned.unwrap_or_else(|| model.into()), hub: hub.into(), tower })
    }

    /// Reads no more than the configuration.
    pub(crate) fn find(model: &Path, hub: &Hub) -> Result<Option<Self>, Error> {
        let published = published(model, hub)?;
        let files = match &published {
            Some(published) => Files::Hub(published),
            None if model.is_dir() => Files::Folder(model),
            None if model.is_file() => return Ok(None),
            None => return Err(super::no_model(model)),
        };
        let (card, _) = Card::read(&files, None, None)?;
        Ok(Self::of(&card, model, published.as_ref(), hub))
    }

    pub(crate) fn load(&self) -> Result<TextModel, Error> {
        let published = published(&self.model, &self.hub)?;
        let files = published.as_ref().map_or(Files::Folder(&self.model), Files::Hub);
        let tokenizer = Tokenizer::read(&files, self.tower.towers).map_err(|error| match error.kind() {
            ErrorKind::Unsupported => error.at(self.model.display()),
            _ => error,
        })?;
        let tower = TextTower { hides_padding: tokenizer.hides_padding(), ..self.tower };
        let weights = files.weights()?;
        let scale = scalar(&weights, "logit_scale")?.exp();
        let bias = if tower.towers == Towers::Siglip { scalar(&weights, "logit_bias")? } else { 0.0 };
        let is_for_text = |key: &str| key.starts_with("text_") && !key.ends_with("position_ids");
        let weights = weights.rename(|key| is_for_text(key).then(|| key.into()))?;
        let network = Network::from_weights(tower, &[3, tower.positions], &weights)?;
        Ok(TextModel { tokenizer: tokenizer.into(), tower, network, scale, bias })
    }
}

fn scalar(weights: &Weights, key: &str) -> Result<f32, Error> {
    let mut value = [0.0];
    let lacks = || wrong(format!("the file lacks {key}")).at(weights.path().display());
    weights.get(key).ok_or_else(lacks)?.read_f32_into(&mut value)?;
    Ok(value[0])
}
