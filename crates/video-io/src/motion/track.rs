//! Point tracks through a clip, as `.npy`, and drawn over it.

use std::path::{Path, PathBuf};

use fatwood_files::{check_extension, check_writable};
use fatwood_images::internal::{about, zeroed};
use fatwood_motion::{PointTracker, Queries};
use ndarray::{Array3, Axis, Ix2};

use super::{for_each_frame, on_threads, open, refusal};
use crate::copy::Copier;
use crate::progress::Progress;
use crate::trails::Marks;
use crate::{Cut, Error, ReadOptions, Result, WriteOptions, read_tracks, write_tracks};

const DEFAULT_TRAIL: usize = 12;

/// Of every pixel's tracks, about so many are drawn along the frame's longer side. More would hide the clip.
const DRAWN_ACROSS: usize = 48;

/// What [`track_clip`] reads and draws.
#[derive(Clone, Debug)]
#[must_use]
pub struct TrackOptions {
    cut: Cut,
    read: ReadOptions,
    drawing: Option<(PathBuf, WriteOptions)>,
    marks: Marks,
    threads: usize,
    progress: Progress,
}

impl Default for TrackOptions {
    fn default() -> Self {
        Self {
            cut: Cut::new(),
            read: ReadOptions::new(),
            drawing: None,
            marks: Marks { radius: None, trail: DEFAULT_TRAIL },
            threads: 0,
            progress: Progress::default(),
        }
    }
}

impl TrackOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The frames to use. Queries and tracks count them from 0.
    pub fn cut(self, cut: Cut) -> Self {
        Self { cut, ..self }
    }

    /// How the clip is read. With a resolution, queries and tracks are in pixels of the resized frames.
    pub fn read(self, read: ReadOptions) -> Self {
        Self { read, ..self }
    }

    /// Also draws the tracks over the clip, as [`draw_tracks`](crate::draw_tracks) does.
    pub fn draw(self, path: impl Into<PathBuf>, options: WriteOptions) -> Self {
        Self { drawing: Some((path.into(), options)), ..self }
    }

    /// As [`DrawOptions::radius`](crate::DrawOptions::radius).
    pub fn radius(self, radius: f32) -> Self {
        Self { marks: Marks { radius: Some(radius), ..self.marks }, ..self }
    }

    /// As [`DrawOptions::trail`](crate::DrawOptions::trail), but the default is 12.
    pub fn trail(self, frames: usize) -> Self {
        Self { marks: Marks { trail: frames, ..self.marks }, ..self }
    }

    /// How many threads compute. The default, 0, is the current rayon pool.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Calls `progress(done, total)` after each frame that is tracked or drawn.
    pub fn progress(self, progress: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        Self { progress: Progress::new(progress), ..self }
    }
}

/// Reads points to track from a `.npy` file of N,2 as x,y, or N,3 as frame,x,y.
///
/// # Errors
/// As [`read_tracks`] and [`Queries::points`].
pub fn read_queries(path: impl AsRef<Path>) -> Result<Queries> {
    let path = path.as_ref();
    let points = read_tracks::<f32>(path)?;
    about(path, || {
        let shape = points.shape().to_vec();
        let points = points.into_dimensionality::<Ix2>().map_err(|_| {
            Error::data(format_args!("points are N,2 as x,y or N,3 as frame,x,y, but the shape is {shape:?}"))
        })?;
        let queries = Queries::points(&points).map_err(Error::data)?;
        let mut places = points.columns().into_iter().skip(points.ncols() - 2).flatten();
        if points.nrows() > 1 && places.all(|value| (0.0..=1.0).contains(value)) {
            log::warn!("{}: all points lie within 0..1, but they are taken as pixels", path.display());
        }
        Ok(queries)
    })
}

/// Tracks points through a clip, writes them to the `.npy` file `output`, and returns them: T,N,3 as x, y and a
/// visibility of 0 or 1.
///
/// # Errors
/// As [`convert`](crate::convert()), or if a query lies outside the clip or the tracks would not fit in memory.
pub fn track_clip(
    clip: impl AsRef<Path>,
    output: impl AsRef<Path>,
    queries: &Queries,
    options: &TrackOptions,
) -> Result<Array3<f32>> {
    let clip = clip.as_ref();
    let output = output.as_ref();
    on_threads(options.threads, || run(clip, output, queries, options))
}

fn run(clip: &Path, output: &Path, queries: &Queries, options: &TrackOptions) -> Result<Array3<f32>> {
    options.marks.check()?;
    let mut reader = open(clip, output, options.drawing.as_ref().map(|(path, _)| &**path), &options.read)?;
    about(output, || {
        check_extension(output, &["npy"]).and_then(|()| check_writable(output)).map_err(Error::output)
    })?;
    let plan = options.cut.plan(&reader)?;
    let frames = plan.indices.len();
    let format = reader.format(&plan.indices)?;
    let mut tracker = about(reader.path(), || {
        let tracker = PointTracker::new(frames, format.size, queries).map_err(refusal)?;
        // The system may have granted the tracker more than it has.
        zeroed::<f32>(&[frames, queries.count(format.size), 3]).map(|_| tracker)
    })?;
    let copy = options
        .drawing
        .as_ref()
        .map(|(path, write)| Copier::start(&reader, &plan, path, write))
        .transpose()?;

    let order: Vec<usize> = tracker.order().into_iter().map(|number| plan.indices[number]).collect();
    let mut count = options.progress.counter(order.len() + if copy.is_some() { frames } else { 0 });
    for_each_frame(&mut reader, &order, format, |frame| {
        tracker.push(&frame).map(|()| count()).map_err(refusal)
    })?;
    let tracks = tracker.finish().map_err(refusal)?;
    write_tracks(output, &tracks)?;

    if let Some(copy) = copy {
        let thinned = (tracks.dim().1 == format.size[0] * format.size[1]).then(|| thin(&tracks, format.size));
        let drawn = thinned.as_ref().unwrap_or(&tracks);
        copy.run(&mut reader, &plan, |number, frame| {
            options.marks.draw(frame, drawn.view(), number);
            count();
        })?;
    }
    Ok(tracks)
}

fn thin(every_pixel: &Array3<f32>, [height, width]: [usize; 2]) -> Array3<f32> {
    let step = (height.max(width) / DRAWN_ACROSS).max(8);
    let along = |side: usize| ((step / 2).min(side / 2)..side).step_by(step);
    let drawn: Vec<usize> = along(height).flat_map(|y| along(width).map(move |x| y * width + x)).collect();
    every_pixel.select(Axis(1), &drawn)
}
