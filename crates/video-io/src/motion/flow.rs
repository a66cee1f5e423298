//! The optical flow of a clip, as `.npy` or `.flo`, and in colours.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use fatwood_files::{NewFile, NewFolder, check_extension, npy};
use fatwood_images::internal::{about, has_extension};
use fatwood_motion::{Quality, flow_colours, flow_scale, optical_flow, write_flo};
use ndarray::{Array3, ArrayRef3};

use super::{for_each_frame, on_threads, open, refusal};
use crate::copy::Copier;
use crate::cut::Plan;
use crate::pixels::Format;
use crate::progress::Progress;
use crate::write::names_folder;
use crate::{Cut, Error, ErrorKind, ReadOptions, Reader, Result, WriteOptions};

/// So many pairs of frames are sampled for the scale of a drawing.
const SAMPLES: usize = 8;

/// What [`write_flow`] reads, computes and draws.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct FlowOptions {
    cut: Cut,
    read: ReadOptions,
    quality: Quality,
    drawing: Option<(PathBuf, WriteOptions)>,
    scale: Option<f32>,
    threads: usize,
    progress: Progress,
}

impl FlowOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The frames to use. The flow is from each of them to the next.
    pub fn cut(self, cut: Cut) -> Self {
        Self { cut, ..self }
    }

    /// How the clip is read. With a resolution, the flow is in pixels of the resized frames.
    pub fn read(self, read: ReadOptions) -> Self {
        Self { read, ..self }
    }

    /// The default is [`Quality::Careful`].
    pub fn quality(self, quality: Quality) -> Self {
        Self { quality, ..self }
    }

    /// Also draws the flow in colours: as a video file, a folder of frames or, for two frames, a picture.
    pub fn draw(self, path: impl Into<PathBuf>, options: WriteOptions) -> Self {
        Self { drawing: Some((path.into(), options)), ..self }
    }

    /// The motion, in pixels, that is drawn in full colour. By default it is the fastest in a sample of the clip.
    pub fn scale(self, pixels: f32) -> Self {
        Self { scale: Some(pixels), ..self }
    }

    /// How many threads compute. The default, 0, is the current rayon pool.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Calls `progress(done, total)` after each frame.
    pub fn progress(self, progress: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        Self { progress: Progress::new(progress), ..self }
    }
}

/// Writes the flow from each frame of a clip to the next, and returns the number of those fields.
///
/// `output` is a `.npy` file of T−1,H,W,2 with dx, dy in pixels; a folder, for numbered `.flo` files; or, for two
/// frames, one `.flo` file.
///
/// # Errors
/// As [`convert`](crate::convert()), or if there are fewer than two frames.
pub fn write_flow(clip: impl AsRef<Path>, output: impl AsRef<Path>, options: &FlowOptions) -> Result<usize> {
    let clip = clip.as_ref();
    let output = output.as_ref();
    on_threads(options.threads, || run(clip, output, options))
}

fn run(clip: &Path, output: &Path, options: &FlowOptions) -> Result<usize> {
    if let Some(scale) = options.scale.filter(|scale| !scale.is_normal() || *scale < 0.0) {
        return Err(Error::input(format_args!("the scale must be a positive number, not {scale}")));
    }
    let mut reader = open(clip, output, options.drawing.as_ref().map(|(path, _)| &**path), &options.read)?;
    let Plan { indices, pace } = options.cut.plan(&reader)?;
    let fields @ 1.. = indices.len() - 1 else {
        return Err(Error::input("flow needs at least two frames, but there is one").at(reader.path()));
    };
    let format = reader.format(&indices)?;
    let mut sink = about(output, || Sink::create(output, fields, format.size))?;
    let mut drawing = None;
    if let Some((path, write)) = &options.drawing {
        let copy = Copier::start(
            &reader,
            &Plan { indices: indices[..fields].into(), pace },
            path,
            &write.clone().sound(false),
        )?;
        drawing =
            Some((copy, options.scale.map_or_else(|| sample_scale(&mut reader, &indices, format), Ok)?));
    }
    let mut count = options.progress.counter(fields);
    for_each_flow(&mut reader, &indices, format, options.quality, |flow| {
        about(output, || sink.push(flow).map_err(Error::io))?;
        count();
        drawing
            .as_mut()
            .map_or(Ok(()), |(copy, scale)| copy.push(&flow_colours(flow, *scale).map_err(refusal)?))
    })?;
    drawing.map_or(Ok(()), |(copy, _)| copy.finish())?;
    about(output, || sink.finish().map_err(Error::io))?;
    Ok(fields)
}

fn for_each_flow(
    reader: &mut Reader,
    indices: &[usize],
    format: Format,
    quality: Quality,
    mut work: impl FnMut(&ArrayRef3<f32>) -> Result<()>,
) -> Result<()> {
    let mut last: Option<Array3<u8>> = None;
    for_each_frame(reader, indices, format, |frame| match last.replace(frame.to_owned()) {
        Some(before) => work(&optical_flow(&before, &frame, quality).map_err(refusal)?),
        None => Ok(()),
    })
}

/// One scale for the whole drawing, since one for each frame would flicker.
fn sample_scale(reader: &mut Reader, indices: &[usize], format: Format) -> Result<f32> {
    let mut scales = Vec::new();
    for pair in indices.windows(2).step_by((indices.len() - 1).div_ceil(SAMPLES)) {
        for_each_flow(reader, pair, format, Quality::Quick, |flow| {
            scales.push(flow_scale(flow));
            Ok(())
        })?;
    }
    scales.sort_by(f32::total_cmp);
    // The very fastest may be a cut between scenes.
    Ok(scales[scales.len() - 1 - scales.len() / 5])
}

enum Sink {
    Array(NewFile),
    Flo(NewFile),
    Folder { folder: NewFolder, digits: usize, written: usize },
}

impl Sink {
    fn create(path: &Path, fields: usize, [height, width]: [usize; 2]) -> Result<Self> {
        if names_folder(path) {
            let is_flo = |entry: fs::DirEntry| has_extension(&entry.path(), &["flo"]);
            if fs::read_dir(path).into_iter().flatten().flatten().any(is_flo) {
                return Err(Error::new(
                    ErrorKind::AlreadyExists,
                    "the folder holds .flo files already; choose another",
                ));
            }
            let folder = NewFolder::create(path).map_err(Error::io)?;
            return Ok(Self::Folder { folder, digits: fields.to_string().len(), written: 0 });
        }
        check_extension(path, &["npy", "flo"]).map_err(Error::io)?;
        let mut file = NewFile::create(path).map_err(Error::output)?;
        match (has_extension(path, &["flo"]), fields) {
            (true, 1) => Ok(Self::Flo(file)),
            (true, _) => Err(Error::input(format_args!(
                "a .flo file holds the flow between two frames, not {}; name a .npy file, or a folder ending in /",
                fields + 1
            ))),
            (false, _) => {
                npy::write_header::<f32>(&mut file, &[fields, height, width, 2]).map_err(Error::io)?;
                Ok(Self::Array(file))
            }
        }
    }

    fn push(&mut self, flow: &ArrayRef3<f32>) -> io::Result<()> {
        match self {
            Self::Array(file) => npy::write_values(file, flow.as_slice().expect("the layout is standard")),
            Self::Flo(file) => write_flo(file, flow),
            Self::Folder { folder, digits, written } => {
                let name = folder.path().join(format!("{written:0width$}.flo", width = *digits));
                *written += 1;
                let mut file = io::BufWriter::new(fs::File::create(name)?);
                write_flo(&mut file, flow).and_then(|()| file.flush())
            }
        }
    }

    fn finish(self) -> io::Result<()> {
        match self {
            Self::Array(file) | Self::Flo(file) => file.commit(),
            Self::Folder { folder, .. } => folder.commit(&[]),
        }
    }
}
