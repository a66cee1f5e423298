//! The flags that say which pictures a model is shown.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use fatwood::models::Inputs;

#[derive(clap::Args)]
pub(crate) struct InputArgs {
    /// Images, videos and folders; - is standard input, with a picture or with names
    #[arg(required_unless_present = "list", value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Also take the files that this one names, one on each line; - answers each name of standard input as it comes
    #[arg(long, value_name = "FILE")]
    list: Vec<PathBuf>,
    /// Take a folder's videos even if it has images
    #[arg(long)]
    videos: bool,
    /// Take only every Nth frame of the videos or, if there are none, of the folders [default: 1]
    #[arg(long, value_name = "N")]
    every: Option<NonZeroUsize>,
    /// Take N evenly spaced frames of each video, as train and eval do
    #[arg(long, value_name = "N", conflicts_with = "every")]
    frames: Option<NonZeroUsize>,
}

impl InputArgs {
    pub(crate) fn inputs(&self) -> Inputs {
        let mut inputs =
            Inputs::new(&self.inputs).videos(self.videos).every(self.every.unwrap_or(NonZeroUsize::MIN));
        for list in &self.list {
            inputs = inputs.list(list);
        }
        if let Some(frames) = self.frames {
            inputs = inputs.frames(frames);
        }
        inputs
    }

    /// The same, but of a video only its moments, unless a flag says which frames.
    pub(crate) fn moments(&self) -> Inputs {
        if self.every.or(self.frames).is_some() { self.inputs() } else { self.inputs().moments() }
    }

    /// What no output may replace.
    pub(crate) fn named(&self) -> Vec<&PathBuf> {
        self.inputs.iter().chain(&self.list).collect()
    }
}
