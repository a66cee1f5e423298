//! `fatwood video`: describe, cut, convert and draw on clips, and follow their motion.

mod flags;
mod motion;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use fatwood::files::printable;
use fatwood::video_io::{ConvertOptions, DrawOptions, Dtype, Reader, convert, draw_tracks};

use self::flags::{Frames, Input, Output, parse_size};
use crate::output::reserve;
use crate::terminal;

/// Where no bar can be drawn, a line tells the progress so often.
const NOTE_EVERY: Duration = Duration::from_secs(10);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a clip's number of frames, size, rate, pixel shape and dynamic range
    Info {
        /// A video file, a folder of frames or a .npy array
        path: PathBuf,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        input: Input,
    },
    /// Cut or copy frames between video files, folders of frames and .npy arrays
    Convert {
        /// A video file, a folder of frames or a .npy array
        #[arg(value_name = "IN")]
        from: PathBuf,
        /// A video file, a .npy array, one picture, or a folder (a name with no extension, or ending in /)
        #[arg(value_name = "OUT")]
        to: PathBuf,
        /// Resize every frame (bilinear, as PyTorch's F.interpolate)
        #[arg(long, value_name = "HxW", value_parser = parse_size)]
        size: Option<[usize; 2]>,
        /// The element type of a .npy output: f32 in 0..1, or u8
        #[arg(long, value_enum, default_value = "f32")]
        dtype: Element,
        /// Convert HDR to ordinary colours in a .npy output too, as for a video or a folder
        #[arg(long)]
        tone_map: bool,
        #[command(flatten)]
        frames: Frames,
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        output: Output,
    },
    /// Draw point tracks over a clip
    Draw {
        /// A video file, a folder of frames or a .npy array
        video: PathBuf,
        /// A .npy array: T,N,2 as x,y in pixels, or T,N,3 with visibility
        tracks: PathBuf,
        /// A video file, or a folder (a name with no extension, or ending in /)
        #[arg(value_name = "OUT")]
        to: PathBuf,
        /// The radius of a dot in pixels [default: by the size of the frame]
        #[arg(long, value_name = "PIXELS")]
        radius: Option<f32>,
        /// The length of a fading line behind each dot
        #[arg(long, value_name = "FRAMES", default_value_t = 0)]
        trail: usize,
        /// Resize every frame first; the tracks are then in the resized frames' pixels
        #[arg(long, value_name = "HxW", value_parser = parse_size)]
        size: Option<[usize; 2]>,
        #[command(flatten)]
        frames: Frames,
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        output: Output,
    },
    /// Compute where each pixel goes from each frame to the next
    Flow(motion::FlowArgs),
    /// Follow points through a clip
    Track(motion::TrackArgs),
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Element {
    F32,
    U8,
}

pub(crate) fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Info { path, json, input } => {
            let info = Reader::open_with(path, &input.options(None))?.info();
            if json {
                writeln!(io::stdout(), "{}", serde_json::to_string(&info)?)?;
                return Ok(());
            }
            writeln!(io::stdout(), "frames    {}", info.frames)?;
            writeln!(io::stdout(), "size      {}x{} (height x width)", info.height, info.width)?;
            if let (Some(fps), Some(duration), Some(codec)) = (info.fps, info.duration, info.codec) {
                writeln!(io::stdout(), "fps       {fps:.3}\nduration  {duration:.3} s\ncodec     {codec}")?;
            }
            if let Some(aspect) = info.pixel_aspect.filter(|&aspect| aspect != 1.0) {
                let shown = format!("{}x{:.0}", info.height, info.width as f64 * aspect);
                writeln!(io::stdout(), "pixels    {aspect:.3} times as wide as high, so shown as {shown}")?;
            }
            if let Some(transfer) = info.hdr {
                writeln!(io::stdout(), "colour    HDR ({transfer})")?;
            }
        }
        Command::Convert { from, to, frames, size, dtype, tone_map, input, output } => {
            let _reserved = reserve(&to, &[&from])?;
            let read = input.options(size);
            let read = if tone_map { read.tone_map(true) } else { read };
            let dtype = match dtype {
                Element::F32 => Dtype::F32,
                Element::U8 => Dtype::U8,
            };
            let options =
                ConvertOptions::new().cut(frames.cut()).dtype(dtype).read(read).write(output.options());
            let frames = with_bar(|progress| convert(from, &to, &options.progress(progress)))?;
            writeln!(io::stdout(), "{}: {}", printable(to.display()), count(frames, "frame"))?;
        }
        Command::Draw { video, tracks, to, radius, trail, size, frames, input, output } => {
            let _reserved = reserve(&to, &[&video, &tracks])?;
            let options =
                DrawOptions::new().cut(frames.cut()).read(input.options(size)).write(output.options());
            let mut options = options.trail(trail);
            if let Some(radius) = radius {
                options = options.radius(radius);
            }

            let frames = with_bar(|progress| draw_tracks(video, tracks, &to, &options.progress(progress)))?;
            writeln!(io::stdout(), "{}: {}", printable(to.display()), count(frames, "frame"))?;
        }
        Command::Flow(args) => motion::flow(args)?,
        Command::Track(args) => motion::track(args)?,
    }
    Ok(())
}

/// Runs `work` with a callback that shows how many frames are done.
fn with_bar<T>(work: impl FnOnce(Box<dyn Fn(usize, usize) + Send + Sync>) -> T) -> T {
    let bar = terminal::bar("[{wide_bar}] {pos}/{len} frames, {left}");
    let notes = AtomicU64::new(0);
    let shown = bar.clone();
    let result = work(Box::new(move |done, total| {
        shown.set_length(total as u64);
        shown.set_position(done as u64);
        let due = shown.elapsed().as_secs() / NOTE_EVERY.as_secs();
        if shown.is_hidden() && notes.fetch_max(due, Ordering::Relaxed) < due {
            log::info!("{done} of {total} frames");
        }
    }));
    bar.finish_and_clear();
    result
}

fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
