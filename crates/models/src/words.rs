//! What a model of pictures and text makes of words: their features, and a classifier.

use std::borrow::Cow;
use std::path::Path;

use fatwood_nn::Device;
use ndarray::{Array2, Array3, Axis, Ix2};

use crate::architectures::towers::{HIDDEN, Towers};
use crate::pretrained::text::{TextFiles, TextModel};
use crate::{Error, ErrorKind, to_unit_length};

/// The template of transformers' pipeline.
const USUAL_TEMPLATE: &str = "This is a photo of {}.";
/// What a label takes the place of.
const SLOT: &str = "{}";
/// SigLIP learned from texts that were padded to so many tokens, and reads the last of them.
const SIGLIP_LENGTH: usize = 64;
/// The most texts in one pass.
const BATCH: usize = 16;
const MAX_TEXT_BYTES: usize = 1 << 20;
/// The most characters of a text that a message quotes.
const MAX_QUOTED: usize = 40;

/// What a model of pictures keeps of its other half.
#[derive(Clone, Debug)]
pub(crate) struct Words {
    files: TextFiles,
    template: Option<String>,
}

/// The text tower of CLIP or SigLIP, with its tokenizer. It needs the feature `text`.
///
/// A text's features can be compared with those that the same model's [`Embedder`](crate::Embedder) gives of a picture.
///
/// ```no_run
/// let model = fatwood_models::TextEmbedder::open("hf:google/siglip-base-patch16-224")?;
/// assert_eq!(model.embed(&["a dog on a beach", "a cat"])?.dim(), (2, 768));
/// # Ok::<(), fatwood_models::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TextEmbedder {
    model: TextModel,
    template: Option<String>,
}

impl Words {
    pub(crate) fn new(files: TextFiles) -> Self {
        Self { files, template: None }
    }

    /// Those that a model called `name` has, or else the error that it has none.
    pub(crate) fn required(words: Option<Self>, name: Option<&Path>) -> Result<Self, Error> {
        words.ok_or_else(|| Self::absent(name))
    }

    pub(crate) fn absent(name: Option<&Path>) -> Error {
        let fault = "the model reads no words; CLIP and SigLIP do, such as hf:google/siglip-base-patch16-224";
        let error = Error::new(ErrorKind::Unsupported, fault);
        match name {
            Some(name) => error.at(name.display()),
            None => error,
        }
    }

    pub(crate) fn with_template(self, template: &str) -> Result<Self, Error> {
        if !template.contains(SLOT) {
            let fault = format!("the template needs {SLOT} where the words go, as in '{USUAL_TEMPLATE}'");
            return Err(Error::new(ErrorKind::Config, fault));
        }
        Ok(Self { template: Some(template.into()), ..self })
    }

    pub(crate) fn is_clip(&self) -> bool {
        self.files.tower.towers == Towers::Clip
    }

    /// The weights of a linear layer that scores these labels, and the bias that they share.
    pub(crate) fn head(&self, labels: &[String], device: &Device) -> Result<(Array2<f32>, f32), Error> {
        let mut text = self.embedder()?.with_device(device.clone());
        text.template.get_or_insert_with(|| USUAL_TEMPLATE.into());
        let mut features = text.embed(labels)?;
        to_unit_length(&mut features);
        features *= text.model.scale;
        Ok((features, text.model.bias))
    }

    pub(crate) fn embedder(&self) -> Result<TextEmbedder, Error> {
        Ok(TextEmbedder { model: self.files.load()?, template: self.template.clone() })
    }
}

impl TextEmbedder {
    /// Computes on `device`, instead of on all cores.
    #[must_use]
    pub fn with_device(mut self, device: Device) -> Self {
        self.model.network = self.model.network.with_device(device);
        self
    }

    /// The ids that the model is given for `text`, before any padding. A text that is too long is cut.
    pub fn tokens(&self, text: &str) -> Result<Vec<u32>, Error> {
        Ok(self.encode(text)?.0)
    }

    /// A row of features for each text, as transformers' `get_text_features` gives them. A text that is too long for the
    /// model is cut, with a warning.
    pub fn embed(&self, texts: &[impl AsRef<str>]) -> Result<Array2<f32>, Error> {
        let mut all = Vec::new();
        let mut cut = Vec::new();
        for text in texts {
            let (ids, is_cut) = self.encode(text.as_ref())?;
            all.push(ids);
            cut.extend(is_cut.then_some(text.as_ref()));
        }
        if let Some(first) = cut.first() {
            let start: String = first.chars().take(MAX_QUOTED).collect();
            let others =
                if cut.len() > 1 { format!(", and of {} more", cut.len() - 1) } else { String::new() };
            log::warn!("the model reads only the first {} tokens of \"{start}…\"{others}", self.length());
        }

        let mut features = Array2::zeros((all.len(), self.model.tower.features));
        for (batch, mut rows) in all.chunks(BATCH).zip(features.axis_chunks_iter_mut(Axis(0), BATCH)) {
            let outputs = self.model.network.infer(self.inputs(batch).view())?;
            rows.assign(&outputs.into_dimensionality::<Ix2>().expect("the tower gives a row for each text"));
        }
        if !features.iter().all(|value: &f32| value.is_finite()) {
            return Err(Error::new(ErrorKind::Network, "the text tower's output is not finite"));
        }
        Ok(features)
    }

    /// The most tokens of a text.
    fn length(&self) -> usize {
        let tower = &self.model.tower;
        if tower.towers == Towers::Siglip { tower.positions.min(SIGLIP_LENGTH) } else { tower.positions }
    }

    fn encode(&self, text: &str) -> Result<(Vec<u32>, bool), Error> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::new(ErrorKind::Input, format!("a text is over {MAX_TEXT_BYTES} bytes")));
        }
        let text = self.template.as_ref().map_or(Cow::from(text), |it| it.replace(SLOT, text).into());
        let (ids, is_cut) = self.model.tokenizer.encode(&text, self.length())?;
        let vocabulary = self.model.tower.vocabulary;
        if ids.len() > self.length() || ids.iter().any(|&id| id as usize >= vocabulary) {
            let fault = format!("the tokenizer does not fit the model, which knows {vocabulary} tokens");
            return Err(Error::new(ErrorKind::Config, fault));
        }
        Ok((ids, is_cut))
    }

    /// What the [tower](crate::architectures::towers::TextTower) takes.
    fn inputs(&self, texts: &[Vec<u32>]) -> Array3<f32> {
        let TextModel { tower, tokenizer, .. } = &self.model;
        // None of CLIP's tokens sees a later one, so its padding changes nothing.
        let longest = texts.iter().map(Vec::len).max().unwrap_or_default().max(1);
        let length = if tower.towers == Towers::Clip { longest } else { self.length() };
        let mut inputs = Array3::zeros((texts.len(), 3, length));
        for (ids, mut rows) in texts.iter().zip(inputs.outer_iter_mut()) {
            for (at, (id, is_padding)) in tokenizer.padded(ids, length).into_iter().enumerate() {
                rows[[0, at]] = id as f32;
                rows[[1, at]] = if is_padding { HIDDEN } else { 0.0 };
            }
            let end = tower.end_token.or_else(|| ids.iter().max().copied());
            let pooled = match tower.towers {
                Towers::Clip => ids.iter().position(|&id| Some(id) == end).unwrap_or_default(),
                Towers::Siglip => length - 1,
            };
            rows[[2, pooled]] = 1.0;
        }
        inputs
    }
}
