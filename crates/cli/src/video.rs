//! `fatwood video`: describe, convert and draw on clips.

use std::io::{self, Write};
use std::path::PathBuf;

use fatwood::files::printable;
use fatwood::video_io::{
    Channels, ConvertOptions, DrawOptions, Dtype, ReadOptions, Reader, Selection, WriteOptions, convert,
    draw_tracks,
};

use crate::output::reserve;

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
    /// Copy frames between video files, folders of frames and .npy arrays
    Convert {
        /// A video file, a folder of frames or a .npy array
        #[arg(value_name = "IN")]
        from: PathBuf,
        /// A video file, a .npy array, or a folder (a name with no extension, or ending in /)
        #[arg(value_name = "OUT")]
        to: PathBuf,
        #[command(flatten)]
        frames: Frames,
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
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Frames {
    /// The first frame, counted from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    start: usize,
    /// How many frames to take [default: to the end]
    #[arg(long, value_name = "N")]
    frames: Option<usize>,
    /// Take just these frames, in this order
    #[arg(long, value_name = "a,b,c", value_delimiter = ',', conflicts_with_all = ["start", "frames"])]
    indices: Option<Vec<usize>>,
}

#[derive(clap::Args)]
pub(crate) struct Input {
    /// The layout of a .npy clip: T,C,H,W or T,H,W,C
    #[arg(long, value_enum, default_value = "first")]
    channels: Layout,
    /// Which files of an input folder are frames [default: jpg,jpeg,png]
    #[arg(long, value_name = "a,b", value_delimiter = ',')]
    exts: Option<Vec<String>>,
}

#[derive(clap::Args)]
pub(crate) struct Output {
    /// Frames per second of a written video [default: the input's, or 24]
    #[arg(long, value_name = "R")]
    fps: Option<f64>,
    /// Quality of a written video; lower is better [default: 23]
    #[arg(long, value_name = "N")]
    crf: Option<u8>,
    /// FFmpeg's name for a codec or encoder [default: h264, or vp9 in .webm]
    #[arg(long, value_name = "NAME")]
    codec: Option<String>,
    /// The format of a written folder's frames
    #[arg(long, value_name = "EXT", default_value = "png")]
    ext: String,
    /// Replace the numbered frames that an output folder holds
    #[arg(long)]
    overwrite: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Layout {
    First,
    Last,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Element {
    F32,
    U8,
}

pub(crate) fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Info { path, json, input } => {
            let info = Reader::open_with(path, &input.options())?.info();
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
            let read = size.into_iter().fold(input.options(), ReadOptions::resolution);
            let read = if tone_map { read.tone_map(true) } else { read };
            let dtype = match dtype {
                Element::F32 => Dtype::F32,
                Element::U8 => Dtype::U8,
            };
            let options = ConvertOptions::new().frames(frames.selection()).dtype(dtype);
            let count = convert(from, &to, &options.read(read).write(output.options()))?;
            writeln!(io::stdout(), "{}: {}", printable(to.display()), count_frames(count))?;
        }
        Command::Draw { video, tracks, to, radius, input, output } => {
            let _reserved = reserve(&to, &[&video, &tracks])?;
            let options = DrawOptions::new().read(input.options()).write(output.options());
            let count =
                draw_tracks(video, tracks, &to, &radius.into_iter().fold(options, DrawOptions::radius))?;
            writeln!(io::stdout(), "{}: {}", printable(to.display()), count_frames(count))?;
        }
    }
    Ok(())
}

impl Frames {
    fn selection(self) -> Selection {
        match (self.indices, self.frames) {
            (Some(indices), _) => indices.into(),
            (None, Some(count)) => (self.start..self.start.saturating_add(count)).into(),
            (None, None) => (self.start..).into(),
        }
    }
}

impl Input {
    fn options(self) -> ReadOptions {
        let channels = match self.channels {
            Layout::First => Channels::First,
            Layout::Last => Channels::Last,
        };
        self.exts.into_iter().fold(ReadOptions::new().channels(channels), ReadOptions::extensions)
    }
}

impl Output {
    fn options(self) -> WriteOptions {
        let options = WriteOptions::new().extension(self.ext).overwrite(self.overwrite);
        let options = self.fps.into_iter().fold(options, WriteOptions::fps);
        let options = self.crf.into_iter().fold(options, WriteOptions::crf);
        self.codec.into_iter().fold(options, WriteOptions::codec)
    }
}

fn parse_size(text: &str) -> Result<[usize; 2], &'static str> {
    let sides = text.split_once(['x', 'X']).and_then(|(h, w)| Some([h.parse().ok()?, w.parse().ok()?]));
    sides.ok_or("expected height x width, such as 480x640")
}

fn count_frames(count: usize) -> String {
    format!("{count} frame{}", if count == 1 { "" } else { "s" })
}
