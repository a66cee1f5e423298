//! The geometry that convolution and pooling share.

use std::fmt;

/// How a window slides over an image. Each pair is vertical, then horizontal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// The size of the window.
    pub size: [usize; 2],
    /// How far it moves. A last window that does not fit is dropped.
    pub stride: [usize; 2],
    /// What is added on both sides.
    pub padding: [usize; 2],
}

/// One position of a window at one of its places, where that lies inside the image.
#[derive(Clone, Copy)]
pub(crate) struct Tap {
    pub output: [usize; 2],
    pub position: [usize; 2],
    pub input: [usize; 2],
}

impl Window {
    /// A window of `size` that moves by `stride` over an image with `padding` on both sides.
    pub const fn new(size: [usize; 2], stride: [usize; 2], padding: [usize; 2]) -> Self {
        Self { size, stride, padding }
    }

    /// The shape that N,C,H,W images give, with so many `channels`.
    pub(crate) fn output(&self, images: &[usize], channels: usize) -> Result<Vec<usize>, String> {
        let [batch, _, height, width] = image_shape(images)?;
        match (self.places(0, height), self.places(1, width)) {
            (Some(down), Some(across)) => Ok(vec![batch, channels, down, across]),
            _ => Err(self.misfit(images)),
        }
    }

    pub(crate) fn misfit(&self, images: &[usize]) -> String {
        format!("cannot slide {self} over an image of {}x{}", images[2], images[3])
    }

    fn places(&self, axis: usize, len: usize) -> Option<usize> {
        let padded = self.padding[axis].checked_mul(2)?.checked_add(len)?;
        let room = padded.checked_sub(self.size[axis]).filter(|_| self.size[axis] > 0)?;
        Some(room.checked_div(self.stride[axis])? + 1)
    }

    /// Every tap over N,C,H,W `images`. Those of one output come in the order of their positions.
    pub(crate) fn taps(&self, images: &[usize]) -> Vec<Tap> {
        let along = |axis: usize| {
            let len = images[2 + axis];
            let mut taps = Vec::new();
            for output in 0..self.places(axis, len).unwrap_or(0) {
                for position in 0..self.size[axis] {
                    let input = (output * self.stride[axis] + position).checked_sub(self.padding[axis]);
                    taps.extend(input.filter(|&input| input < len).map(|input| (output, position, input)));
                }
            }
            taps
        };
        let across = along(1);
        let mut taps = Vec::new();
        for (row, i, y) in along(0) {
            for &(column, j, x) in &across {
                taps.push(Tap { output: [row, column], position: [i, j], input: [y, x] });
            }
        }
        taps
    }
}

pub(crate) fn image_shape(shape: &[usize]) -> Result<[usize; 4], String> {
    shape.try_into().map_err(|_| format!("needs images (N,C,H,W), but gets {shape:?}"))
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [size, stride, padding] = [self.size, self.stride, self.padding].map(|[y, x]| format!("{y}x{x}"));
        write!(f, "a {size} window with stride {stride} and padding {padding}")
    }
}
