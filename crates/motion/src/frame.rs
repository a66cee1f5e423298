//! A caller's frame, checked, and shrunk by a power of two.

use ndarray::{ArrayRef3, CowArray, Ix3};

use crate::{Error, ErrorKind, Result};

/// Beyond this, `f32` no longer holds a coordinate to a small fraction of a pixel.
const MAX_SIDE: usize = 1 << 16;

pub(crate) struct Frame<'a>(CowArray<'a, u8, Ix3>);

pub(crate) fn check_size(size @ [height, width]: [usize; 2]) -> Result<()> {
    if size.iter().all(|side| (1..=MAX_SIDE).contains(side)) {
        return Ok(());
    }
    let fault = format_args!("a frame's sides are from 1 to {MAX_SIDE} pixels, not {height}x{width}");
    Err(Error::new(ErrorKind::Frames, fault))
}

impl<'a> Frame<'a> {
    /// `size` is that of the clip's other frames.
    pub(crate) fn new(pixels: &'a ArrayRef3<u8>, size: [usize; 2]) -> Result<Self> {
        let (height, width, channels) = pixels.dim();
        if !matches!(channels, 1 | 3 | 4) {
            let shape = pixels.shape();
            let fault = format_args!("a frame is H,W,C with 1, 3 or 4 channels, but the shape is {shape:?}");
            return Err(Error::new(ErrorKind::Frames, fault));
        }
        check_size([height, width])?;
        if [height, width] != size {
            let fault =
                format_args!("a frame of {height}x{width} is among frames of {}x{}", size[0], size[1]);
            return Err(Error::new(ErrorKind::Frames, fault));
        }
        Ok(Self(pixels.as_standard_layout()))
    }

    /// The height and width after so many halvings, which leave at least a pixel.
    pub(crate) fn size(&self, halvings: u32) -> [usize; 2] {
        let (height, width, _) = self.0.dim();
        [height >> halvings, width >> halvings]
    }

    /// Fills `row` with what `make` makes of the mean RGB of each square of pixels in row `y` of the shrunk frame.
    #[inline(always)]
    pub(crate) fn shrink_row<T>(&self, halvings: u32, y: usize, row: &mut [T], make: impl Fn([f32; 3]) -> T) {
        match self.0.dim().2 {
            1 => self.shrink::<1, T>(halvings, y, row, make),
            3 => self.shrink::<3, T>(halvings, y, row, make),
            _ => self.shrink::<4, T>(halvings, y, row, make),
        }
    }

    #[inline(always)]
    fn shrink<const C: usize, T>(
        &self,
        halvings: u32,
        y: usize,
        row: &mut [T],
        make: impl Fn([f32; 3]) -> T,
    ) {
        let side = 1 << halvings;
        let len = self.0.dim().1 * C;
        let bytes = &self.0.as_slice().expect("the layout is standard")[y * side * len..][..side * len];
        let mut sums = vec![0_i32; len];
        for bytes in bytes.chunks_exact(len) {
            sums.iter_mut().zip(bytes).for_each(|(sum, &byte)| *sum += i32::from(byte));
        }
        let columns = sums.as_chunks::<C>().0;
        // With a constant side, the loop is vectorized.
        match side {
            1 => average(columns, 1, row, make),
            2 => average(columns, 2, row, make),
            4 => average(columns, 4, row, make),
            _ => average(columns, side, row, make),
        }
    }
}

#[inline(always)]
fn average<const C: usize, T>(
    columns: &[[i32; C]],
    side: usize,
    row: &mut [T],
    make: impl Fn([f32; 3]) -> T,
) {
    let share = 1.0 / (side * side) as f32;
    for (pixel, square) in row.iter_mut().zip(columns.chunks_exact(side)) {
        let mean = |channel: usize| square.iter().map(|sums| sums[channel % C]).sum::<i32>() as f32 * share;
        *pixel = make([mean(0), mean(1), mean(2)]);
    }
}
