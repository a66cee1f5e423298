//! Point tracks that last.
//!
//! The flow suggests where a point went. Its look in the queries' frame is then aligned there, so errors do not add
//! up. A lattice of anchors is followed in the same way, and sorted into `layers` that each move as one.

mod dense;
mod fit;
mod geometry;
mod group;
mod lattice;
mod layers;
mod picture;
mod point;
mod queries;
mod refind;
mod scene;
mod template;

use std::fmt;
use std::ops::Range;

use ndarray::{Array3, ArrayRef3, ArrayRef4, Axis};

use self::dense::Dense;
use self::geometry::{Xy, xy};
use self::group::Group;
use self::queries::Batch;
pub use self::queries::Queries;
use self::scene::{Prepared, Scale};
use crate::frame::{Frame, check_size};
use crate::{Error, ErrorKind, Result};

/// The queries of so many frames share one pass over the clip. Each frame's take about 5 MiB.
const BATCHES_PER_PASS: usize = 16;

/// Tracks points through a clip of T,H,W,C, and gives T,N,3 as x, y and a visibility of 0 or 1.
///
/// # Errors
/// As [`PointTracker`].
pub fn track_points(clip: &ArrayRef4<u8>, queries: &Queries) -> Result<Array3<f32>> {
    let (frames, height, width, _) = clip.dim();
    let mut tracker = PointTracker::new(frames, [height, width], queries)?;
    for index in tracker.order() {
        tracker.push(&clip.index_axis(Axis(0), index))?;
    }
    tracker.finish()
}

/// [`track_points`] for a clip that is not in memory: [`push`](Self::push) the frames that [`order`](Self::order)
/// names. It holds two of them at a time.
///
/// The work is done on the current rayon pool, and the result is the same for any number of threads.
pub struct PointTracker {
    size: [usize; 2],
    scale: Scale,
    batches: Vec<Batch>,
    /// Those that are not complete, the current one last.
    passes: Vec<Pass>,
    /// The frames of the current pass that are done.
    done: usize,
    before: Option<Prepared>,
    followed: Vec<Followed>,
    tracks: Array3<f32>,
}

/// From the first of some batches to the clip's end, or from the last of them back to its start.
#[derive(Clone)]
struct Pass {
    batches: Range<usize>,
    frames: Range<usize>,
    is_forward: bool,
}

/// A batch that the current pass has reached.
struct Followed {
    batch: usize,
    group: Group,
    dense: Option<Dense>,
}

impl Pass {
    fn frame(&self, done: usize) -> usize {
        if self.is_forward { self.frames.start + done } else { self.frames.end - 1 - done }
    }
}

impl PointTracker {
    /// For a clip of so many `frames` of `[height, width]`.
    ///
    /// # Errors
    /// If the clip is empty, a query lies outside it, or the result cannot be allocated.
    pub fn new(frames: usize, size: [usize; 2], queries: &Queries) -> Result<Self> {
        check_size(size)?;
        if frames == 0 {
            return Err(Error::new(ErrorKind::Frames, "the clip has no frames"));
        }
        let batches = queries.batches(frames, size)?;
        let mut passes = Vec::new();
        for start in (0..batches.len()).step_by(BATCHES_PER_PASS) {
            let shared = start..batches.len().min(start + BATCHES_PER_PASS);
            let last = batches[shared.end - 1].frame;
            passes.push(Pass {
                batches: shared.clone(),
                frames: batches[start].frame..frames,
                is_forward: true,
            });
            passes.extend((last > 0).then_some(Pass {
                batches: shared,
                frames: 0..last + 1,
                is_forward: false,
            }));
        }
        passes.reverse();

        let count = queries.count(size);
        let values = bytemuck::try_zeroed_vec(frames.saturating_mul(count).saturating_mul(3)).ok();
        let tracks = values.and_then(|values| Array3::from_shape_vec((frames, count, 3), values).ok());
        let tracks = tracks.ok_or_else(|| {
            Error::new(
                ErrorKind::TooLarge,
                format_args!("{count} points in {frames} frames do not fit in memory"),
            )
        })?;
        let scale = Scale::for_tracking(size);
        Ok(Self { size, scale, batches, passes, done: 0, before: None, followed: Vec::new(), tracks })
    }

    /// The indices of the frames that are still to be pushed. For queries in the first frame, that is each frame in
    /// turn. Later queries add a run backwards.
    pub fn order(&self) -> Vec<usize> {
        let frames =
            self.passes.iter().rev().flat_map(|pass| (0..pass.frames.len()).map(|done| pass.frame(done)));
        frames.skip(self.done).collect()
    }

    /// Takes the next frame of the [`order`](Self::order), as H,W,C with 1, 3 or 4 channels.
    ///
    /// # Errors
    /// If it has another shape, or no frame is left to push. The tracker is then unchanged.
    pub fn push(&mut self, frame: &ArrayRef3<u8>) -> Result<()> {
        let frame = Frame::new(frame, self.size)?;
        let pass = self.passes.last().cloned();
        let pass =
            pass.ok_or_else(|| Error::new(ErrorKind::Frames, "all frames have been pushed already"))?;
        // One hand-over to the pool, and not one for each step.
        rayon::scope(|_| self.take(&frame, &pass));
        self.done += 1;
        if self.done == pass.frames.len() {
            self.passes.pop();
            self.done = 0;
            self.before = None;
            self.followed.clear();
        }
        Ok(())
    }

    /// T,N,3 as x, y and a visibility of 0 or 1. A hidden point's place is a guess, and may be outside the frame.
    ///
    /// # Errors
    /// If frames are still to be pushed.
    pub fn finish(self) -> Result<Array3<f32>> {
        match self.order().len() {
            0 => Ok(self.tracks),
            left => Err(Error::new(ErrorKind::Frames, format_args!("{left} frames are still to be pushed"))),
        }
    }

    fn take(&mut self, frame: &Frame<'_>, pass: &Pass) {
        let index = pass.frame(self.done);
        let prepared = Prepared::new(frame, self.scale, self.before.as_ref());
        let picture = &prepared.picture;
        let width = self.size[1];
        let tracks = self.tracks.index_axis_mut(Axis(0), index).into_slice().expect("the layout is standard");
        let tracks = tracks.as_chunks_mut::<3>().0;

        for Followed { batch, group, dense } in &mut self.followed {
            group.advance(&prepared);
            if let Some(dense) = dense {
                dense.fill(group, picture, self.scale, width, tracks);
            }
            for (&(number, _), point) in self.batches[*batch].points.iter().flatten().zip(group.queries()) {
                let Xy { x, y } = self.scale.enlarge(point.at);
                tracks[number] = [x, y, u8::from(point.is_visible).into()];
            }
        }
        if let Some(batch) = pass.batches.clone().find(|&batch| self.batches[batch].frame == index) {
            let mut record = |number: usize, Xy { x, y }| tracks[number] = [x, y, 1.0];
            self.followed.push(match &self.batches[batch].points {
                Some(points) => {
                    points.iter().for_each(|&(number, place)| record(number, place));
                    let group =
                        Group::new(picture, points.iter().map(|&(_, place)| self.scale.shrink(place)));
                    Followed { batch, group, dense: None }
                }
                None => {
                    let place = |number: usize| xy((number % width) as f32, (number / width) as f32);
                    (0..self.size[0] * width).for_each(|number| record(number, place(number)));
                    let dense = Dense::new(picture);
                    Followed {
                        batch,
                        group: Group::new(picture, dense.carriers.places()),
                        dense: Some(dense),
                    }
                }
            });
        }
        self.before = Some(prepared);
    }
}

impl fmt::Debug for PointTracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PointTracker")
            .field("size", &self.size)
            .field("tracks", &self.tracks.dim())
            .finish_non_exhaustive()
    }
}
