//! Which points to track.

use std::collections::BTreeMap;

use ndarray::ArrayRef2;

use super::geometry::{Xy, xy};
use super::lattice::Lattice;
use crate::{Error, ErrorKind, Result};

/// Each takes 2 KiB while it is tracked. Every pixel takes less, as only some are tracked themselves.
const MAX_POINTS: usize = 1 << 20;

/// The points to track, and the frame in which each is given. Whole coordinates are pixels' centres.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Queries {
    kind: Kind,
    frame: usize,
}

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    Grid(usize),
    EveryPixel,
    Points(Vec<(Option<usize>, Xy)>),
}

/// The queries of one frame.
#[derive(Debug)]
pub(super) struct Batch {
    pub(super) frame: usize,
    /// Each one's number and place, or `None` for every pixel.
    pub(super) points: Option<Vec<(usize, Xy)>>,
}

fn refuse(fault: impl ToString) -> Error {
    Error::new(ErrorKind::Queries, fault)
}

impl Queries {
    /// `side` × `side` points, spread evenly over the frame, row by row.
    pub fn grid(side: usize) -> Self {
        Self { kind: Kind::Grid(side), frame: 0 }
    }

    /// The frame's H × W pixels, row by row.
    pub fn every_pixel() -> Self {
        Self { kind: Kind::EveryPixel, frame: 0 }
    }

    /// N,2 as x,y, or N,3 as frame,x,y.
    ///
    /// # Errors
    /// If the shape is another, a value is not finite, or a frame is not a whole number from 0.
    pub fn points(points: &ArrayRef2<f32>) -> Result<Self> {
        let (count @ 1.., 2 | 3) = points.dim() else {
            let shape = points.shape();
            return Err(refuse(format_args!(
                "points are N,2 as x,y or N,3 as frame,x,y, with N at least 1, but the shape is {shape:?}"
            )));
        };
        check_count(count)?;
        let parse = |number: usize| match points.row(number).to_vec()[..] {
            ref values if values.iter().any(|value| !value.is_finite()) => {
                Err(refuse(format_args!("point {number} is {values:?}, which is not finite")))
            }
            [frame, _, _] if frame < 0.0 || frame.fract() != 0.0 => Err(refuse(format_args!(
                "point {number} is in frame {frame}, which is not a whole number from 0; three columns are frame,x,y"
            ))),
            [frame, x, y] => Ok((Some(frame as usize), xy(x, y))),
            ref values => Ok((None, xy(values[0], values[1]))),
        };
        Ok(Self { kind: Kind::Points((0..count).map(parse).collect::<Result<_>>()?), frame: 0 })
    }

    /// The frame of the points that name none themselves. The default is the first, 0.
    pub fn in_frame(self, frame: usize) -> Self {
        Self { frame, ..self }
    }

    /// How many points these are in a frame of `[height, width]`.
    pub fn count(&self, [height, width]: [usize; 2]) -> usize {
        match &self.kind {
            Kind::Grid(side) => side.saturating_mul(*side),
            Kind::EveryPixel => height.saturating_mul(width),
            Kind::Points(points) => points.len(),
        }
    }

    /// In the order of their frames.
    pub(super) fn batches(&self, frames: usize, size @ [height, width]: [usize; 2]) -> Result<Vec<Batch>> {
        let last = frames - 1;
        if self.frame > last {
            return Err(refuse(format_args!(
                "the points' frame {} is past the end: the last frame is {last}",
                self.frame
            )));
        }
        let points = match &self.kind {
            Kind::EveryPixel => return Ok(vec![Batch { frame: self.frame, points: None }]),
            Kind::Grid(side) => {
                check_count(self.count(size))?;
                &Lattice::new(size, *side, *side).places().map(|place| (None, place)).collect()
            }
            Kind::Points(points) => points,
        };
        let mut batches = BTreeMap::<usize, Vec<_>>::new();
        for (number, &(frame, place @ Xy { x, y })) in points.iter().enumerate() {
            let frame = frame.unwrap_or(self.frame);
            if frame > last {
                return Err(refuse(format_args!(
                    "point {number} is in frame {frame}, but the last frame is {last}; three columns are frame,x,y"
                )));
            }
            // The far edge is allowed, for those who count from the pixels' corners.
            if !(-0.5..=width as f32).contains(&x) || !(-0.5..=height as f32).contains(&y) {
                return Err(refuse(format_args!(
                    "point {number} is at x = {x}, y = {y}, outside a frame {width} wide and {height} high"
                )));
            }
            batches.entry(frame).or_default().push((number, place));
        }
        Ok(batches.into_iter().map(|(frame, points)| Batch { frame, points: Some(points) }).collect())
    }
}

fn check_count(count: usize) -> Result<()> {
    if (1..=MAX_POINTS).contains(&count) {
        return Ok(());
    }
    Err(refuse(format_args!("from 1 to {MAX_POINTS} points can be tracked, or every pixel, but not {count}")))
}
