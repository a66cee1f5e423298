//! Dense optical flow, by dense inverse search (Kroeger et al., 2016) with variational refinement.

mod field;
mod output;
mod patch;
mod pyramid;
mod refine;
mod search;

use ndarray::{Array3, ArrayRef3};

pub(crate) use self::field::Field;
pub use self::output::{flow_colours, flow_scale, write_flo};
pub(crate) use self::pyramid::Pyramid;
use self::refine::{Effort, refine};
use self::search::Grid;
use crate::Result;
use crate::frame::Frame;

/// A frame is not shrunk to a side shorter than this to save time.
const MIN_SIDE: usize = 48;

/// How much time [`optical_flow`] takes for how fine a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Quality {
    /// At a quarter of the height and width.
    Quick,
    /// At half the height and width, with more refinement.
    #[default]
    Careful,
    /// The same at the full size.
    Fine,
}

/// Where each pixel of `first` is in `second`, as H,W,2 with dx, dy in pixels.
///
/// Frames are H,W,C with 1, 3 or 4 channels; only their brightness is used. The work is done on the current rayon pool,
/// and the result is the same for any number of threads.
///
/// # Errors
/// If a frame has another shape, or the two differ in size.
pub fn optical_flow(first: &ArrayRef3<u8>, second: &ArrayRef3<u8>, quality: Quality) -> Result<Array3<f32>> {
    let (height, width, _) = first.dim();
    let size = [height, width];
    let frames = [Frame::new(first, size)?, Frame::new(second, size)?];
    let wanted = match quality {
        Quality::Quick => 2,
        Quality::Careful => 1,
        Quality::Fine => 0,
    };
    let halvings = (height.min(width) / MIN_SIDE).max(1).ilog2().min(wanted);
    // One hand-over to the pool, and not one for each step.
    let vectors = rayon::scope(|_| {
        let (from, to) =
            rayon::join(|| Pyramid::new(&frames[0], halvings), || Pyramid::new(&frames[1], halvings));
        between(&from, &to, quality).enlarge(halvings, size)
    });
    Ok(Array3::from_shape_vec((height, width, 2), vectors.into_flattened()).expect("a vector for each pixel"))
}

/// The flow at the size of the pyramids' largest planes.
pub(crate) fn between(from: &Pyramid, to: &Pyramid, quality: Quality) -> Field {
    let (passes, steps, effort) = match quality {
        Quality::Quick => (2, 3, Effort { rounds: 1, sweeps: 3 }),
        Quality::Careful | Quality::Fine => (4, 4, Effort { rounds: 3, sweeps: 4 }),
    };
    let mut field = None;
    for (first, second) in from.0.iter().zip(&to.0).rev() {
        let planes = [first, second];
        let rough = Grid::search(planes, field.as_ref(), passes, steps).spread();
        field = Some(refine(planes, &rough, effort));
    }
    field.expect("a pyramid has a plane")
}
