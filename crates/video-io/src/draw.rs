//! Point tracks drawn over their clip.

use std::path::Path;

use fatwood_images::internal::about;
use fatwood_images::{distinct_colour, draw_dot};
use ndarray::{Array3, Axis};

use crate::convert::{open_to_copy, write_clip};
use crate::{Error, ReadOptions, Result, Selection, WriteOptions, read_tracks};

/// How [`draw_tracks`] reads, draws and writes.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct DrawOptions {
    radius: Option<f32>,
    read: ReadOptions,
    write: WriteOptions,
}

impl DrawOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The radius of a dot in pixels. The default is 1/150 of the frame's shorter side, and at least 2.
    pub fn radius(self, radius: f32) -> Self {
        Self { radius: Some(radius), ..self }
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
    if let Some(radius) = options.radius.filter(|radius| !radius.is_finite() || *radius <= 0.0) {
        return Err(Error::input(format_args!("the radius must be a positive number, not {radius}")));
    }
    let mut reader = open_to_copy(video.as_ref(), output.as_ref(), &options.read)?;
    let indices = reader.resolve(Selection::all())?;
    let tracks = about(tracks.as_ref(), || load(tracks.as_ref(), indices.len()))?;
    write_clip(&mut reader, &indices, output.as_ref(), &options.write, |index, mut frame| {
        let (height, width, _) = frame.dim();
        let radius = options.radius.unwrap_or((height.min(width) as f32 / 150.0).max(2.0));
        for (number, point) in tracks.index_axis(Axis(0), index).outer_iter().enumerate() {
            if point.get(2).is_none_or(|&visibility| visibility > 0.5) {
                draw_dot(&mut frame, [point[0], point[1]], radius, distinct_colour(number));
            }
        }
    })?;
    Ok(indices.len())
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
