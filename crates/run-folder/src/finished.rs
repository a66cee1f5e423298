//! What a finished run's record adds to its model's configuration.

use std::path::{Path, PathBuf};

use fatwood_images::Preprocess;
use fatwood_video_io::read_config;
use serde::Deserialize;
use serde_json::Value;

use crate::{CONFIG, Error, FORMAT, MODEL, RECORD, TUNED, advice};

/// A finished run on pictures.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finished {
    /// What its network was shown.
    pub preprocess: Option<Preprocess>,
    /// Whether it trained a sigmoid for each label, and not a softmax.
    pub multi_label: bool,
}

impl Finished {
    /// The run in `folder`, if that is a run folder.
    ///
    /// # Errors
    /// If the run is unfinished, is of a newer format, or takes no pictures.
    pub fn find(folder: &Path) -> Result<Option<Self>, Error> {
        let has = |name| folder.join(name).exists();
        if !has(RECORD) {
            return Ok(None);
        }
        let record: Value = read_config(folder.join(RECORD)).and_then(|it| it.parse()).map_err(Error::new)?;
        let fault = match record["format"].as_u64() {
            None => return Ok(None),
            Some(newer) if newer > FORMAT => {
                format!("the run has the format {newer}, and this version of fatwood reads up to {FORMAT}")
            }
            _ if !has(MODEL) => format!(
                "the run is not finished, and has saved no weights yet; go on with `fatwood train --resume --out {}`{}",
                advice::typed(folder),
                advice::replaced(folder)
            ),
            _ if !has(CONFIG) => {
                "the run has no config.json: it was trained on floats or rows, which no picture is known to map to".into()
            }
            _ => {
                let preprocess = Preprocess::deserialize(&record["preprocess"]).ok();
                return Ok(Some(Self { preprocess, multi_label: record["settings"]["multi_label"] == true }));
            }
        };
        Err(Error::new(format_args!("{}: {fault}", folder.display())))
    }
}

/// The ONNX file that holds the whole model of a finished `folder`, if that model came from one.
pub fn tuned_file(folder: &Path) -> Option<PathBuf> {
    Some(folder.join(TUNED)).filter(|file| folder.join(MODEL).exists() && file.exists())
}
