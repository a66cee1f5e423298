//! The flags that say how to preprocess pictures for an ONNX file or a checkpoint.

use fatwood::models::PreprocessChanges;
use fatwood::video_io::{Filter, Resize};

#[derive(clap::Args)]
#[command(
    next_help_heading = "Preprocessing for an ONNX file or a checkpoint (--resize, --mean and --std replace all of it)"
)]
pub(crate) struct Flags {
    /// Resize the short side to N, keeping the aspect ratio, or squash to HxW
    #[arg(long, value_name = "N|HxW", value_parser = parse_resize)]
    resize: Option<Resize>,
    /// Then keep this much from the centre [default: the size of --resize]
    #[arg(long, value_name = "N|HxW", value_parser = parse_size)]
    crop: Option<[usize; 2]>,
    /// How to resize [default: the model's, or bilinear]
    #[arg(long, value_enum, ignore_case = true)]
    interpolation: Option<Interpolation>,
    /// Multiply each byte by this [default: 1/255]
    #[arg(long, value_name = "FACTOR")]
    scale: Option<f32>,
    /// Then take this off red, green and blue; one value means a grey input
    #[arg(long, value_name = "R,G,B", value_delimiter = ',', value_parser = parse_number, allow_hyphen_values = true)]
    mean: Vec<f32>,
    /// Then divide by this
    #[arg(long, value_name = "R,G,B", value_delimiter = ',', value_parser = parse_number)]
    std: Vec<f32>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Interpolation {
    Nearest,
    Bilinear,
    Bicubic,
    Lanczos,
}

impl Flags {
    /// `None` if no flag is given.
    pub(crate) fn changes(&self) -> Option<PreprocessChanges> {
        let mut changes = PreprocessChanges::default();
        changes.resize = self.resize;
        changes.crop = self.crop;
        changes.filter = self.interpolation.map(|interpolation| match interpolation {
            Interpolation::Nearest => Filter::Nearest,
            Interpolation::Bilinear => Filter::Bilinear,
            Interpolation::Bicubic => Filter::Bicubic,
            Interpolation::Lanczos => Filter::Lanczos,
        });
        changes.scale = self.scale;
        changes.mean = Some(self.mean.clone()).filter(|mean| !mean.is_empty());
        changes.std = Some(self.std.clone()).filter(|std| !std.is_empty());
        Some(changes).filter(|changes| *changes != PreprocessChanges::default())
    }
}

pub(crate) fn parse_size(text: &str) -> Result<[usize; 2], &'static str> {
    let (height, width) = text.split_once(['x', 'X']).unwrap_or((text, text));
    let sides = height.parse().ok().zip(width.parse().ok());
    sides.map(Into::into).ok_or("expected a side, or height x width, such as 224 or 224x320")
}

fn parse_resize(text: &str) -> Result<Resize, &'static str> {
    text.parse().map(Resize::ShortSide).or_else(|_| parse_size(text).map(Resize::Exact))
}

fn parse_number(text: &str) -> Result<f32, std::num::ParseFloatError> {
    text.trim().parse()
}
