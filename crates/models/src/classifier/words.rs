//! Labels in words.

use std::collections::HashSet;

use fatwood_trainer::Model;

use crate::architectures::towers::{HEAD, comparison};
use crate::architectures::with_head;
use crate::words::Words;
use crate::{Classifier, Error, ErrorKind, Problem};

impl Classifier {
    /// Whether it is a CLIP or a SigLIP with both its towers, which takes any labels [in words](Classifier::with_words).
    pub fn reads_words(&self) -> bool {
        self.words.is_some()
    }

    /// Sets the sentence in which [`Classifier::with_words`] puts each label, at `{}`. By default it is that of
    /// transformers' pipeline, `This is a photo of {}.`
    pub fn with_template(mut self, template: &str) -> Result<Self, Error> {
        self.words = Some(Words::required(self.words.take(), self.name.as_deref())?.with_template(template)?);
        Ok(self)
    }

    /// A classifier for these labels, with no training. It needs the feature `text`.
    ///
    /// The labels' features are computed now, and become the weights of a last linear layer. The scores are the model's
    /// own: CLIP's are a softmax over the labels, and SigLIP gives each its own sigmoid.
    ///
    /// ```no_run
    /// use fatwood_models::Classifier;
    ///
    /// let model = Classifier::open("hf:google/siglip-base-patch16-224")?.with_words(["a cat", "a dog"])?;
    /// println!("{}", model.label_file("pet.jpg")?.top(1)[0].label);
    /// # Ok::<(), fatwood_models::Error>(())
    /// ```
    ///
    /// # Errors
    /// Unless the model [reads words](Classifier::reads_words), and there is a label, or for CLIP two.
    pub fn with_words(self, labels: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, Error> {
        let labels: Vec<String> = labels.into_iter().map(Into::into).collect();
        let words = Words::required(self.words.clone(), self.name.as_deref())?;
        let is_clip = words.is_clip();
        check_labels(&labels, is_clip)?;

        let old = self.network()?;
        let (features, bias) = words.head(&labels, old.device())?;

        let body = (!self.labels().is_empty()).then(|| old.split_before(HEAD)).transpose()?;
        let body = body.as_ref().map_or(old, |(body, _)| body);
        if body.output_shape() != [features.ncols()] {
            let fault =
                format!("the towers give {:?} and {} features", body.output_shape(), features.ncols());
            return Err(Error::new(ErrorKind::Config, fault));
        }
        let mut network = with_head(body.followed_by(comparison(labels.len()), 0)?, HEAD, labels.len())?;
        let memory = network.memory_mut();
        memory.get_mut(&format!("{HEAD}.weight")).expect("the head is linear").assign(&features);
        memory.get_mut(&format!("{HEAD}.bias")).expect("the head is linear").fill(bias);

        let mut model = Self::new(network, self.preprocess, labels.len(), labels);
        model.name = self.name;
        model.card = self.card;
        model.words = self.words;
        Ok(model.solving(if is_clip { Problem::SingleLabel } else { Problem::MultiLabel }))
    }
}

fn check_labels(labels: &[String], is_clip: bool) -> Result<(), Error> {
    let mut seen = HashSet::new();
    if let Some(twice) = labels.iter().find(|&label| !seen.insert(label)) {
        log::warn!("the label {twice:?} is given more than once");
    }
    let fault = match labels {
        [] => "there are no labels",
        [_] if is_clip => "CLIP only weighs labels against each other, so give it two or more",
        _ => return Ok(()),
    };
    Err(Error::new(ErrorKind::Config, fault))
}
