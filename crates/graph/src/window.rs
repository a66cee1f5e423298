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
    /// What is added at the top and the left.
    pub padding: [usize; 2],
    /// What is added at the bottom and the right.
    pub end_padding: [usize; 2],
    /// From one of its positions to the next.
    pub dilation: [usize; 2],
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
        Self { size, stride, padding, end_padding: padding, dilation: [1, 1] }
    }

    /// Whether it is as [`Window::new`] makes it: evenly padded, and with no gaps. Pooling takes no other.
    pub fn is_plain(&self) -> bool {
        *self == Self::new(self.size, self.stride, self.padding)
    }

    /// The same, padded as TensorFlow's `same` pads an image of this height and width: just enough for a place at each
    /// stride, with any odd pixel at the end.
    #[must_use]
    pub fn padded_to_cover(self, image: [usize; 2]) -> Self {
        let total = [0, 1].map(|axis| {
            let last = image[axis].saturating_sub(1);
            self.reach(axis).unwrap_or(0).saturating_sub(last.checked_rem(self.stride[axis]).unwrap_or(0))
        });
        Self {
            padding: total.map(|total| total / 2),
            end_padding: total.map(|total| total.div_ceil(2)),
            ..self
        }
    }

    /// From its first position to its last.
    fn reach(&self, axis: usize) -> Option<usize> {
        self.size[axis].checked_sub(1)?.checked_mul(self.dilation[axis]).filter(|_| self.dilation[axis] > 0)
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
        let padded = self.padding[axis].checked_add(self.end_padding[axis])?.checked_add(len)?;
        let room = padded.checked_sub(self.reach(axis)?)?.checked_sub(1)?;
        Some(room.checked_div(self.stride[axis])? + 1)
    }

    /// Every tap over N,C,H,W `images`. Those of one output come in the order of their positions.
    pub(crate) fn taps(&self, images: &[usize]) -> Vec<Tap> {
        let along = |axis: usize| {
            let len = images[2 + axis];
            let mut taps = Vec::new();
            for output in 0..self.places(axis, len).unwrap_or(0) {
                for position in 0..self.size[axis] {
                    let padded = output * self.stride[axis] + position * self.dilation[axis];
                    let input = padded.checked_sub(self.padding[axis]);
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
        let [size, stride, padding, end, dilation] =
            [self.size, self.stride, self.padding, self.end_padding, self.dilation]
                .map(|[y, x]| format!("{y}x{x}"));
        write!(f, "a {size} window with stride {stride} and padding {padding}")?;
        if self.is_plain() { Ok(()) } else { write!(f, " ({end} at the end, dilation {dilation})") }
    }
}
