//! Sample types and layouts, and the one path by which any picture becomes part of an array.

mod paint;

use fatwood_images::internal::check_size;
use ndarray::{ArrayView3, Axis, Slice};

pub(crate) use self::paint::Canvas;
use crate::{Error, Result};

/// Where an array has its colour axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Channels {
    /// T,C,H,W for a clip and C,H,W for a frame.
    #[default]
    First,
    /// T,H,W,C for a clip and H,W,C for a frame.
    Last,
}

impl Channels {
    pub(crate) fn shape(self, [height, width]: [usize; 2]) -> [usize; 3] {
        match self {
            Self::First => [3, height, width],
            Self::Last => [height, width, 3],
        }
    }
}

/// The element of a pixel array: `u8` in 0..=255, or `f32` in 0..=1.
pub trait Sample: sealed::Sample {}

impl Sample for u8 {}
impl Sample for f32 {}

// Samples cross into the crate as enums, so that the loops are compiled once, here.
pub(crate) use sealed::{Picture, Samples};

mod sealed {
    use ndarray::ArrayView3;

    /// H,W,3 with any strides: turning a picture or changing its layout copies nothing.
    #[derive(Clone, Copy)]
    pub enum Picture<'a> {
        U8(ArrayView3<'a, u8>),
        U16(ArrayView3<'a, u16>),
        F32(ArrayView3<'a, f32>),
    }

    pub enum Samples<'a> {
        U8(&'a mut [u8]),
        F32(&'a mut [f32]),
    }

    pub trait Sample: crate::Number + Send + Sync {
        fn picture(view: ArrayView3<'_, Self>) -> Picture<'_>;
        fn samples(slice: &mut [Self]) -> Samples<'_>;
    }

    impl Sample for u8 {
        fn picture(view: ArrayView3<'_, Self>) -> Picture<'_> {
            Picture::U8(view)
        }

        fn samples(slice: &mut [Self]) -> Samples<'_> {
            Samples::U8(slice)
        }
    }

    impl Sample for f32 {
        fn picture(view: ArrayView3<'_, Self>) -> Picture<'_> {
            Picture::F32(view)
        }

        fn samples(slice: &mut [Self]) -> Samples<'_> {
            Samples::F32(slice)
        }
    }
}

impl Picture<'_> {
    pub(crate) fn size(&self) -> [usize; 2] {
        let (height, width, _) = match self {
            Self::U8(view) => view.dim(),
            Self::U16(view) => view.dim(),
            Self::F32(view) => view.dim(),
        };
        [height, width]
    }
}

/// The height and width of a frame of grey, RGB or RGBA that has `shape`.
pub(crate) fn frame_size(shape: [usize; 3], channels: Channels) -> Result<[usize; 2]> {
    let size = match (channels, shape) {
        (Channels::First, [1 | 3 | 4, height, width]) | (Channels::Last, [height, width, 1 | 3 | 4]) => {
            [height, width]
        }
        _ => {
            let (side, other) =
                if channels == Channels::First { ("first", "last") } else { ("last", "first") };
            return Err(Error::input(format_args!(
                "a frame of shape {shape:?} does not have 1, 3 or 4 channels {side}; are its channels {other}?"
            )));
        }
    };
    check_size(size).map(|()| size)
}

/// Lends `frame` to `work` as H,W,3, with grey repeated and alpha dropped.
pub(crate) fn with_rgb<S, R>(
    frame: ArrayView3<'_, S>,
    channels: Channels,
    work: impl FnOnce(ArrayView3<'_, S>) -> Result<R>,
) -> Result<R> {
    let [height, width] = frame_size(frame.dim().into(), channels)?;
    let frame = if channels == Channels::First { frame.permuted_axes([1, 2, 0]) } else { frame };
    work(frame.broadcast((height, width, 3)).unwrap_or_else(|| frame.slice_axis(Axis(2), Slice::from(..3))))
}

/// What is asked of every frame of an array.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub(crate) size: [usize; 2],
    pub(crate) channels: Channels,
    /// Whether a picture of another size is resized, or refused.
    pub(crate) resize: bool,
}

impl Format {
    pub(crate) fn shape(self) -> [usize; 3] {
        self.channels.shape(self.size)
    }

    pub(crate) fn len(self) -> usize {
        self.size[0] * self.size[1] * 3
    }
}
