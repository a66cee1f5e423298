//! The flags that the video commands share.

use std::num::NonZeroUsize;

use fatwood::video_io::{Channels, Cut, ReadOptions, Selection, WriteOptions};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Which frames")]
pub(crate) struct Frames {
    /// The first frame, counted from 0
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = parse_frame)]
    start: usize,
    /// How many frames to take [default: to the end]
    #[arg(long, value_name = "N")]
    frames: Option<usize>,
    /// Take just these frames, in this order
    #[arg(long, value_name = "a,b,c", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["start", "frames", "start_time", "end_time", "every", "rate"])]
    indices: Option<Vec<usize>>,
    /// Start at this time: seconds, as 2.5, or 1:05.5, or 1:02:03
    #[arg(long = "from", value_name = "TIME", value_parser = parse_time, conflicts_with = "start")]
    start_time: Option<f64>,
    /// End before this time
    #[arg(long = "to", value_name = "TIME", value_parser = parse_time)]
    end_time: Option<f64>,
    /// Take every Nth frame; a video lasts as long as before
    #[arg(long, value_name = "N")]
    every: Option<NonZeroUsize>,
    /// Drop or repeat frames to give R a second, at the same speed
    #[arg(long, value_name = "R", conflicts_with = "every")]
    rate: Option<f64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub(crate) struct Input {
    /// The layout of a .npy clip: T,C,H,W or T,H,W,C
    #[arg(long, value_enum, default_value = "first")]
    channels: Layout,
    /// Which files of an input folder are frames [default: jpg,jpeg,png]
    #[arg(long, value_name = "a,b", value_delimiter = ',')]
    exts: Option<Vec<String>>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A written video or folder")]
pub(crate) struct Output {
    /// Show the frames at R a second, which changes the speed; see --rate [default: the input's, or 24]
    #[arg(long, value_name = "R")]
    fps: Option<f64>,
    /// Quality of a written video; lower is better [default: 23]
    #[arg(long, value_name = "N")]
    crf: Option<u8>,
    /// FFmpeg's name for a codec or encoder [default: h264, or vp9 in .webm]
    #[arg(long, value_name = "NAME")]
    codec: Option<String>,
    /// Leave out the sound
    #[arg(long)]
    no_sound: bool,
    /// The format of a written folder's frames
    #[arg(long, value_name = "EXT", default_value = "png")]
    ext: String,
    /// Name a folder's frames by their indices in the clip, and not from 0
    #[arg(long)]
    keep_numbers: bool,
    /// Replace the numbered frames that an output folder holds
    #[arg(long)]
    overwrite: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Layout {
    First,
    Last,
}

impl Frames {
    pub(super) fn cut(self) -> Cut {
        let is_plain = self.start_time.is_none()
            && self.every.is_none()
            && self.rate.is_none()
            && self.end_time.is_none();
        let frames: Selection = match (self.indices, self.frames) {
            (Some(indices), _) => indices.into(),
            (None, Some(count)) if is_plain => (self.start..self.start.saturating_add(count)).into(),
            (None, _) => (self.start..).into(),
        };
        let mut cut = Cut::new().frames(frames);
        if let Some(count) = self.frames {
            cut = cut.count(count);
        }
        if let Some(start) = self.start_time {
            cut = cut.start(start);
        }
        if let Some(end) = self.end_time {
            cut = cut.end(end);
        }
        if let Some(every) = self.every.map(NonZeroUsize::get) {
            cut = cut.every(every);
        }
        if let Some(rate) = self.rate {
            cut = cut.rate(rate);
        }
        cut
    }
}

impl Input {
    pub(super) fn options(self, size: Option<[usize; 2]>) -> ReadOptions {
        let channels = match self.channels {
            Layout::First => Channels::First,
            Layout::Last => Channels::Last,
        };
        let mut options = ReadOptions::new().channels(channels);
        if let Some(size) = size {
            options = options.resolution(size);
        }
        if let Some(extensions) = self.exts {
            options = options.extensions(extensions);
        }
        options
    }
}

impl Output {
    pub(super) fn options(self) -> WriteOptions {
        let options = WriteOptions::new().extension(self.ext).overwrite(self.overwrite);
        let mut options = options.sound(!self.no_sound).keep_numbers(self.keep_numbers);
        if let Some(fps) = self.fps {
            options = options.fps(fps);
        }
        if let Some(crf) = self.crf {
            options = options.crf(crf);
        }
        if let Some(codec) = self.codec {
            options = options.codec(codec);
        }
        options
    }
}

pub(super) fn parse_size(text: &str) -> Result<[usize; 2], &'static str> {
    let sides = text.split_once(['x', 'X']).and_then(|(h, w)| Some([h.parse().ok()?, w.parse().ok()?]));
    sides.ok_or("expected height x width, such as 480x640")
}

fn parse_frame(text: &str) -> Result<usize, &'static str> {
    text.parse().map_err(|_| "expected a frame's number; --from takes a time")
}

/// Seconds, with perhaps an `s` after them, or minutes and hours before them.
fn parse_time(text: &str) -> Result<f64, &'static str> {
    let parts: Vec<&str> = text.strip_suffix('s').unwrap_or(text).split(':').collect();
    let add = |total: f64, (place, part): (usize, &&str)| {
        let is_last = place + 1 == parts.len();
        let is_plain = part.bytes().all(|byte| byte.is_ascii_digit() || (is_last && byte == b'.'));
        let value = part.parse::<f64>().ok().filter(|&value| is_plain && (place == 0 || value < 60.0))?;
        Some(total * 60.0 + value)
    };
    let seconds = parts.iter().enumerate().try_fold(0.0, add).filter(|_| parts.len() <= 3);
    seconds.ok_or("expected seconds such as 2.5, or a time such as 1:05.5 or 1:02:03")
}
