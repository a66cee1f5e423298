//! The flags that say how to preprocess pictures for an ONNX file.

use fatwood::video_io::{Error, Filter, Preprocess, Resize};

#[derive(clap::Args)]
#[command(next_help_heading = "Preprocessing for an ONNX file, in place of any that it holds")]
#[group(requires_all = ["resize", "mean", "std"])]
pub(crate) struct Flags {
    /// Resize the short side to N, keeping the aspect ratio, or squash to HxW
    #[arg(long, value_name = "N|HxW", value_parser = parse_resize)]
    resize: Option<Resize>,
    /// Then keep this much from the centre [default: the size of --resize]
    #[arg(long, value_name = "N|HxW", value_parser = parse_size)]
    crop: Option<[usize; 2]>,
    /// How to resize [default: bilinear]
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
    pub(crate) fn build(&self) -> Result<Option<Preprocess>, Error> {
        let Some(resize) = self.resize else { return Ok(None) };
        let filter = match self.interpolation {
            Some(Interpolation::Nearest) => Filter::Nearest,
            Some(Interpolation::Bilinear) | None => Filter::Bilinear,
            Some(Interpolation::Bicubic) => Filter::Bicubic,
            Some(Interpolation::Lanczos) => Filter::Lanczos,
        };
        let builder = Preprocess::builder(resize).filter(filter).normalize(&self.mean, &self.std);
        let builder = self.crop.into_iter().fold(builder, |builder, crop| builder.center_crop(crop));
        self.scale.into_iter().fold(builder, |builder, scale| builder.scale(scale)).build().map(Some)
    }
}

fn parse_size(text: &str) -> Result<[usize; 2], &'static str> {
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
