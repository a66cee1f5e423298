//! A picture in memory.

use std::fmt;

use ndarray::{Array3, ArrayView3, ArrayViewMut3};

use crate::{Error, ErrorKind, Result};

/// The most pixels that one picture may have, read or resized: 2<sup>28</sup>, about 268 million.
pub const MAX_PIXELS: usize = 1 << 28;

/// An upright picture in 8-bit RGB, at least one pixel high and wide.
#[derive(Clone, Eq)]
pub struct Frame {
    /// H,W,3 in row order.
    pixels: Array3<u8>,
    stored_grey: bool,
}

impl Frame {
    pub(crate) fn decoded(pixels: Array3<u8>, stored_grey: bool) -> Self {
        Self { pixels, stored_grey }
    }

    /// Takes an H,W,3 array in any memory order.
    ///
    /// # Errors
    /// If the array has another shape, no pixels, or more than [`MAX_PIXELS`].
    pub fn from_array(array: Array3<u8>) -> Result<Self> {
        let (height, width, channels) = array.dim();
        if channels != 3 {
            return Err(Error::input(format_args!("a frame's shape is H,W,3, not {:?}", array.shape())));
        }
        check_size([height, width])?;
        let pixels = if array.is_standard_layout() { array } else { array.as_standard_layout().into_owned() };
        Ok(Self { pixels, stored_grey: false })
    }

    pub(crate) fn from_pixels([height, width]: [usize; 2], pixels: Vec<u8>) -> Result<Self> {
        Self::from_array(Array3::from_shape_vec((height, width, 3), pixels).map_err(Error::input)?)
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.pixels.dim().0
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.pixels.dim().1
    }

    /// Whether this was decoded from an image of one channel, which all three now repeat.
    pub fn was_grey(&self) -> bool {
        self.stored_grey
    }

    /// The pixels as H,W,3, in row order.
    pub fn view(&self) -> ArrayView3<'_, u8> {
        self.pixels.view()
    }

    /// The pixels as H,W,3, in row order, to draw on.
    pub fn view_mut(&mut self) -> ArrayViewMut3<'_, u8> {
        self.pixels.view_mut()
    }

    /// The pixels as H,W,3, in row order, without a copy.
    pub fn into_array(self) -> Array3<u8> {
        self.pixels
    }

    /// On a grey ground of this `size`, with its top left `corner` at that row and column.
    ///
    /// # Errors
    /// If it does not fit there.
    pub fn padded(&self, size: [usize; 2], corner: [usize; 2], fill: u8) -> Result<Self> {
        check_size(size)?;
        let [top, left] = corner;
        let bottom = top.saturating_add(self.height());
        let right = left.saturating_add(self.width());
        if bottom > size[0] || right > size[1] {
            return Err(Error::input(format_args!("{self:?} does not fit in {size:?} at {corner:?}")));
        }
        let mut pixels = Array3::from_elem([size[0], size[1], 3], fill);
        pixels.slice_mut(ndarray::s![top..bottom, left..right, ..]).assign(&self.view());
        Self::from_array(pixels)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        self.pixels.as_slice().expect("a frame is in row order")
    }
}

impl PartialEq for Frame {
    fn eq(&self, other: &Self) -> bool {
        self.pixels == other.pixels
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").field("height", &self.height()).field("width", &self.width()).finish()
    }
}

/// Refuses a picture with no pixels, or more than [`MAX_PIXELS`].
pub fn check_size(size: [usize; 2]) -> Result<()> {
    check_size_within(size, MAX_PIXELS)
}

pub(crate) fn check_size_within([height, width]: [usize; 2], limit: usize) -> Result<()> {
    match height.checked_mul(width) {
        Some(0) => Err(Error::input(format_args!("a picture of {height}x{width} has no pixels"))),
        Some(pixels) if pixels <= limit => Ok(()),
        _ => Err(Error::new(
            ErrorKind::TooLarge,
            format_args!("a picture of {height}x{width} is past the limit of {limit} pixels"),
        )),
    }
}
