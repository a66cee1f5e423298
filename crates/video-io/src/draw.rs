//! Point tracks, or anything else, drawn over a clip.

use std::path::Path;

use fatwood_images::internal::about;
use ndarray::{Array3, ArrayViewMut3};

use crate::convert::open_to_copy;
use crate::copy::Copier;
use crate::cut::Plan;
use crate::progress::Progress;
use crate::trails::Marks;
use crate::{Cut, Error, ReadOptions, Reader, Result, WriteOptions, read_tracks};

/// How [`draw_tracks`] and [`draw_on_clip`] read, draw and write.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DrawOptions {
    marks: Marks,
    cut: Cut,
    read: ReadOptions,
    write: WriteOptions,
    progress: Progress,
}

impl DrawOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The radius of a dot in pixels. The default is 1/150 of the frame's shorter side, and at least 2.
    pub fn radius(self, radius: f32) -> Self {
        Self { marks: Marks { radius: Some(radius), ..self.marks }, ..self }
    }

    /// Draws a fading line through where each point was in so many `frames` before. The default is 0.
    pub fn trail(self, frames: usize) -> Self {
        Self { marks: Marks { trail: frames, ..self.marks }, ..self }
    }

    /// The part of the clip to draw on. Tracks have a row for each of its frames.
    pub fn cut(self, cut: Cut) -> Self {
        Self { cut, ..self }
    }

    /// Calls `progress(done, total)` after each frame.
    pub fn progress(self, progress: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        Self { progress: Progress::new(progress), ..self }
    }

    /// How the clip is read. With a resolution, the tracks are in pixels of the resized frames.
    pub fn read(self, read: ReadOptions) -> Self {
        Self { read, ..self }
    }

    /// How the result is written. Without a rate here, a video file keeps its own.
    pub fn write(self, write: WriteOptions) -> Self {
        Self { write, ..self }
    }
}

/// Draws the `.npy` file `tracks` over the clip `video`, writes a video file or a folder of frames, and
/// returns the number of frames.
///
/// The tracks are T,N,2 as x,y in pixels, with 0,0 the centre of the top left pixel, or T,N,3 with a
/// visibility. Each point is a dot of its own colour, left out where its visibility is 0.5 or less or a
/// value is NaN.
///
/// # Errors
/// If the tracks have another shape or another length than the clip; otherwise as [`convert`](crate::convert()).
pub fn draw_tracks(
    video: impl AsRef<Path>,
    tracks: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &DrawOptions,
) -> Result<usize> {
    options.marks.check()?;
    let mut reader = open_to_copy(video.as_ref(), output.as_ref(), &options.read)?;
    let plan = options.cut.plan(&reader)?;
    let tracks = about(tracks.as_ref(), || load(tracks.as_ref(), plan.indices.len()))?;
    write(&mut reader, &plan, output.as_ref(), options, |number, frame| {
        options.marks.draw(frame, tracks.view(), number)
    })
}

/// Copies a clip as [`convert`](crate::convert()) does, with its time stamps and sound, and returns the number of
/// frames. `draw` gets each frame's index in the clip and its H,W,3 pixels on the way.
///
/// # Errors
/// As [`convert`](crate::convert()).
pub fn draw_on_clip(
    video: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &DrawOptions,
    mut draw: impl FnMut(usize, ArrayViewMut3<'_, u8>),
) -> Result<usize> {
    let mut reader = open_to_copy(video.as_ref(), output.as_ref(), &options.read)?;
    let plan = options.cut.plan(&reader)?;
    write(&mut reader, &plan, output.as_ref(), options, |number, frame| draw(plan.indices[number], frame))
}

fn write(
    reader: &mut Reader,
    plan: &Plan,
    output: &Path,
    options: &DrawOptions,
    mut draw: impl FnMut(usize, ArrayViewMut3<'_, u8>),
) -> Result<usize> {
    let mut count = options.progress.counter(plan.indices.len());
    Copier::start(reader, plan, output, &options.write)?.run(reader, plan, |number, frame| {
        draw(number, frame);
        count();
    })?;
    Ok(plan.indices.len())
}

fn load(path: &Path, frames: usize) -> Result<Array3<f32>> {
    let tracks = read_tracks(path)?;
    match *tracks.shape() {
        [len, _, 2 | 3] if len == frames => tracks.into_dimensionality().map_err(Error::data),
        [len, _, 2 | 3] => {
            Err(Error::data(format_args!("the tracks have {len} frames, but the clip has {frames}")))
        }
        ref shape => Err(Error::data(format_args!("tracks are T,N,2 or T,N,3, but the shape is {shape:?}"))),
    }
}
