//! `fatwood video flow` and `fatwood video track`.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use fatwood::files::printable;
use fatwood::ndarray::s;
use fatwood::video_io::{FlowOptions, Quality, Queries, TrackOptions, read_queries, track_clip, write_flow};

use super::flags::{Frames, Input, Output, parse_size};
use super::{count, with_bar};
use crate::output::reserve;

const DEFAULT_GRID: usize = 20;

#[derive(clap::Args)]
pub(crate) struct FlowArgs {
    /// A video file, a folder of frames or a .npy array
    clip: PathBuf,
    /// A .npy array of T-1,H,W,2 as dx,dy; a folder of .flo files (a name ending in /); for two frames, one .flo file
    #[arg(value_name = "OUT")]
    to: PathBuf,
    /// Work at a quarter of the height and width, at half, or at all of them
    #[arg(long, value_enum, default_value = "careful")]
    quality: Effort,
    /// Also draw the flow in colours: a video file, a folder or, for two frames, a picture
    #[arg(long, value_name = "OUT")]
    draw: Option<PathBuf>,
    /// The motion that is drawn in full colour [default: the fastest in a sample of the clip]
    #[arg(long, value_name = "PIXELS", requires = "draw")]
    scale: Option<f32>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
pub(crate) struct TrackArgs {
    /// A video file, a folder of frames or a .npy array
    clip: PathBuf,
    /// A .npy array of T,N,3 as x,y,visible
    #[arg(value_name = "OUT")]
    to: PathBuf,
    /// A .npy array of points: N,2 as x,y, or N,3 as frame,x,y
    #[arg(long, value_name = "FILE", group = "queries")]
    points: Option<PathBuf>,
    /// Track N by N points, spread evenly [default: 20]
    #[arg(long, value_name = "N", group = "queries")]
    grid: Option<NonZeroUsize>,
    /// Track every pixel, row by row
    #[arg(long, group = "queries")]
    every_pixel: bool,
    /// The frame in which the points are given, counted among those taken; they are tracked both ways from there
    #[arg(long, value_name = "N", default_value_t = 0)]
    query_frame: usize,
    /// Also draw the tracks over the clip: a video file or a folder
    #[arg(long, value_name = "OUT")]
    draw: Option<PathBuf>,
    /// The radius of a dot in pixels [default: by the size of the frame]
    #[arg(long, value_name = "PIXELS", requires = "draw")]
    radius: Option<f32>,
    /// The length of the line behind each dot [default: 12]
    #[arg(long, value_name = "FRAMES", requires = "draw")]
    trail: Option<usize>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(clap::Args)]
struct Shared {
    /// Resize every frame first; all coordinates are then in the resized frames' pixels
    #[arg(long, value_name = "HxW", value_parser = parse_size)]
    size: Option<[usize; 2]>,
    /// Threads to compute on [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    frames: Frames,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Effort {
    Quick,
    Careful,
    Fine,
}

pub(super) fn flow(args: FlowArgs) -> anyhow::Result<()> {
    let FlowArgs { clip, to, quality, draw, scale, shared } = args;
    let Shared { size, threads, frames, input, output } = shared;
    let _reserved = reserve(&to, &[&clip])?;
    let _drawing = draw.as_ref().map(|draw| reserve(draw, &[&clip])).transpose()?;
    let quality = match quality {
        Effort::Quick => Quality::Quick,
        Effort::Careful => Quality::Careful,
        Effort::Fine => Quality::Fine,
    };
    let options = FlowOptions::new().cut(frames.cut()).read(input.options(size)).quality(quality);
    let mut options = options.threads(threads.map_or(0, NonZeroUsize::get));
    if let Some(scale) = scale {
        options = options.scale(scale);
    }

    if let Some(draw) = draw {
        options = options.draw(draw, output.options());
    }
    let fields = with_bar(|progress| write_flow(clip, &to, &options.progress(progress)))?;
    Ok(writeln!(
        io::stdout(),
        "{}: the flow of {} of frames",
        printable(to.display()),
        count(fields, "pair")
    )?)
}

pub(super) fn track(args: TrackArgs) -> anyhow::Result<()> {
    let TrackArgs { clip, to, points, grid, every_pixel, query_frame, draw, radius, trail, shared } = args;
    let Shared { size, threads, frames, input, output } = shared;
    let inputs: Vec<&PathBuf> = points.iter().chain([&clip]).collect();
    let _reserved = reserve(&to, &inputs)?;
    let _drawing = draw.as_ref().map(|draw| reserve(draw, &inputs)).transpose()?;
    let queries = match points {
        Some(points) => read_queries(points)?,
        None if every_pixel => Queries::every_pixel(),
        None => Queries::grid(grid.map_or(DEFAULT_GRID, NonZeroUsize::get)),
    };
    let options = TrackOptions::new().cut(frames.cut()).read(input.options(size));
    let mut options = options.threads(threads.map_or(0, NonZeroUsize::get));
    if let Some(radius) = radius {
        options = options.radius(radius);
    }
    if let Some(trail) = trail {
        options = options.trail(trail);
    }

    if let Some(draw) = draw {
        options = options.draw(draw, output.options());
    }
    let queries = queries.in_frame(query_frame);
    let tracks = with_bar(|progress| track_clip(clip, &to, &queries, &options.progress(progress)))?;
    let (frames, points, _) = tracks.dim();
    let seen = tracks.slice(s![-1, .., 2]).iter().filter(|&&visibility| visibility > 0.5).count();
    let points = count(points, "point");
    let frames = count(frames, "frame");
    Ok(writeln!(
        io::stdout(),
        "{}: {points} in {frames}, {seen} visible in the last",
        printable(to.display())
    )?)
}
