//! The flags that complete a model.

use std::path::{Path, PathBuf};

use fatwood::models::{Open, open};

#[derive(clap::Args)]
pub(crate) struct WeightsArgs {
    /// A checkpoint of your own (.pth, .ckpt or .safetensors), where the model is an architecture such as resnet34
    #[arg(long, value_name = "FILE", help_heading = None)]
    weights: Option<PathBuf>,
    /// Take the network whose keys start so, if the checkpoint has several [default: the averaged (EMA) one]
    #[arg(long, value_name = "PREFIX", requires = "weights", help_heading = None)]
    weights_prefix: Option<String>,
}

impl WeightsArgs {
    pub(crate) fn open(&self, model: &Path) -> Open {
        let mut model = open(model).hub(crate::hub::for_models());
        if let Some(weights) = &self.weights {
            model = model.weights(weights);
        }
        if let Some(prefix) = &self.weights_prefix {
            model = model.weights_prefix(prefix);
        }
        model
    }
}

#[derive(clap::Args)]
pub(crate) struct ModelArgs {
    #[command(flatten)]
    checkpoint: WeightsArgs,
    /// A text file with the name of each class on a line of its own; CLIP and SigLIP take any, in plain words
    #[arg(long, value_name = "FILE", help_heading = None)]
    labels: Option<PathBuf>,
    /// For CLIP and SigLIP, the sentence that words are put in, at {} [default: for labels 'This is a photo of {}.']
    #[arg(long, value_name = "TEXT", help_heading = None)]
    template: Option<String>,
    #[command(flatten)]
    preprocess: crate::preprocess::Flags,
}

impl ModelArgs {
    /// Whether any of the flags is given.
    pub(crate) fn any(&self) -> bool {
        self.checkpoint.weights.is_some()
            || self.labels.is_some()
            || self.template.is_some()
            || self.preprocess.changes().is_some()
    }

    pub(crate) fn open(&self, model: &Path) -> Open {
        let mut model = self.checkpoint.open(model).preprocess(self.preprocess.changes().unwrap_or_default());
        if let Some(labels) = &self.labels {
            model = model.labels_file(labels);
        }
        if let Some(template) = &self.template {
            model = model.template(template);
        }
        model
    }
}
