//! The flags that complete a model which `predict` or `eval` opens.

use std::path::{Path, PathBuf};

use fatwood::models::Classifier;

#[derive(clap::Args)]
pub(crate) struct ModelArgs {
    /// A text file with the name of each class on a line of its own
    #[arg(long, value_name = "FILE", help_heading = None)]
    labels: Option<PathBuf>,
    #[cfg(feature = "onnx")]
    #[command(flatten)]
    preprocess: crate::preprocess::Flags,
}

impl ModelArgs {
    /// Whether any of the flags is given.
    pub(crate) fn any(&self) -> anyhow::Result<bool> {
        #[cfg(feature = "onnx")]
        if self.preprocess.build()?.is_some() {
            return Ok(true);
        }
        Ok(self.labels.is_some())
    }

    pub(crate) fn open(&self, model: &Path) -> anyhow::Result<Classifier> {
        let classifier = self.open_unnamed(model)?;
        Ok(match &self.labels {
            Some(labels) => classifier.with_labels_file(labels)?,
            None => classifier,
        })
    }

    fn open_unnamed(&self, model: &Path) -> anyhow::Result<Classifier> {
        #[cfg(feature = "onnx")]
        if let Some(preprocess) = self.preprocess.build()? {
            let name = model.display();
            anyhow::ensure!(
                model.is_file(),
                "--resize and its like are for an ONNX file, and {name} is not a file"
            );
            return Ok(Classifier::from_graph(fatwood::onnx::Graph::open(model)?, preprocess)?);
        }
        Ok(Classifier::open_with(model, &crate::hub::for_models())?)
    }
}
