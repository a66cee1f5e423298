//! FFmpeg's pixel format conversion, with the colour matrix and range that its wrapper leaves out.

use std::ffi::c_int;
use std::ptr;

use ffmpeg_next::color::{Range, Space};
use ffmpeg_next::format::Pixel;
use ffmpeg_next::software::scaling::{Context, Flags};
use ffmpeg_next::{ffi, frame};

use crate::{Error, Result};

/// How a picture's samples are to be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Coding {
    pub(super) pixel: Pixel,
    pub(super) space: Space,
    pub(super) range: Range,
}

impl Coding {
    pub(super) fn of(picture: &frame::Video) -> Self {
        Self { pixel: picture.format(), space: picture.color_space(), range: picture.color_range() }
    }

    pub(super) fn rgb(pixel: Pixel) -> Self {
        Self { pixel, space: Space::RGB, range: Range::JPEG }
    }

    /// The bits of the first component, and whether the components are red, green and blue.
    pub(super) fn describe(pixel: Pixel) -> (c_int, bool) {
        let Some(descriptor) = pixel.descriptor() else { return (0, false) };
        // SAFETY: descriptors are static, and only read.
        let raw = unsafe { &*descriptor.as_ptr() };
        (raw.comp[0].depth, raw.flags & ffi::AV_PIX_FMT_FLAG_RGB as u64 != 0)
    }

    fn matrix(self) -> Result<c_int> {
        match self.space {
            Space::BT709 => Ok(ffi::SWS_CS_ITU709),
            Space::FCC => Ok(ffi::SWS_CS_FCC),
            Space::SMPTE240M => Ok(ffi::SWS_CS_SMPTE240M),
            Space::BT2020NCL | Space::BT2020CL => Ok(ffi::SWS_CS_BT2020),
            Space::RGB | Space::Unspecified | Space::Reserved | Space::BT470BG | Space::SMPTE170M => {
                Ok(ffi::SWS_CS_ITU601)
            }
            other => Err(Error::unsupported(format_args!("the colour matrix {other:?} is not supported"))),
        }
    }

    /// `implied` is what the pixel format alone says: full for JPEG's and for grey.
    fn full_range(self, implied: c_int) -> c_int {
        match self.range {
            Range::JPEG => 1,
            Range::MPEG => 0,
            Range::Unspecified => implied,
        }
    }
}

pub(super) struct Scaler {
    context: Context,
    from: Coding,
    to: Coding,
    size: [u32; 2],
}

// SAFETY: the context is plain memory that one `Scaler` owns, and is tied to no thread.
unsafe impl Send for Scaler {}

impl Scaler {
    pub(super) fn new(
        from: Coding,
        to: Coding,
        size @ [height, width]: [u32; 2],
        flags: Flags,
    ) -> Result<Self> {
        let refused =
            || Error::unsupported(format_args!("cannot convert {:?} to {:?}", from.pixel, to.pixel));
        if from.pixel.descriptor().is_none() {
            return Err(refused());
        }
        let mut context =
            Context::get(from.pixel, width, height, to.pixel, width, height, flags).map_err(|_| refused())?;
        let from_matrix = from.matrix()?;
        let to_matrix = to.matrix()?;
        let mut tables = [ptr::null_mut(); 2];
        let mut from_full = 0;
        let mut to_full = 0;
        let mut brightness = 0;
        let mut contrast = 1 << 16;
        let mut saturation = 1 << 16;
        // SAFETY: the context is initialized, every output points at a live local, and the tables of
        // coefficients are static. Both calls fail only for formats that have no matrix to set.
        unsafe {
            let [from_table, to_table] = &mut tables;
            let raw = context.as_mut_ptr();
            ffi::sws_getColorspaceDetails(
                raw,
                from_table,
                &mut from_full,
                to_table,
                &mut to_full,
                &mut brightness,
                &mut contrast,
                &mut saturation,
            );
            ffi::sws_setColorspaceDetails(
                raw,
                ffi::sws_getCoefficients(from_matrix),
                from.full_range(from_full),
                ffi::sws_getCoefficients(to_matrix),
                to.full_range(to_full),
                brightness,
                contrast,
                saturation,
            );
        }
        Ok(Self { context, from, to, size })
    }

    pub(super) fn converts(&self, picture: &frame::Video, to: Coding) -> bool {
        self.from == Coding::of(picture) && self.to == to && self.size == [picture.height(), picture.width()]
    }

    /// Converts one picture.
    ///
    /// # Safety
    /// Both sets of planes must hold a picture of this scaler's size and formats, and `to` must be
    /// writable. FFmpeg works in blocks, so each row needs room for a multiple of [`BLOCK_PIXELS`].
    pub(super) unsafe fn run(&mut self, from: Planes, to: Planes) -> Result<()> {
        let context = &mut self.context;
        let height = self.size[0] as c_int;
        // SAFETY: the caller vouches for the planes.
        let rows = unsafe {
            let starts = from.starts.as_ptr().cast();
            let strides = from.strides.as_ptr();
            ffi::sws_scale(
                context.as_mut_ptr(),
                starts,
                strides,
                0,
                height,
                to.starts.as_ptr(),
                to.strides.as_ptr(),
            )
        };
        if rows == height { Ok(()) } else { Err(Error::data("the colour conversion failed")) }
    }
}

/// The most pixels that FFmpeg converts in one step.
pub(super) const BLOCK_PIXELS: usize = 64;

/// Where a picture's planes start, and how many bytes apart their rows are.
pub(super) struct Planes {
    starts: [*mut u8; 8],
    strides: [c_int; 8],
}

impl Planes {
    pub(super) fn of(picture: &frame::Video) -> Self {
        // SAFETY: the frame is alive, and only plain fields are read.
        let raw = unsafe { &*picture.as_ptr() };
        Self { starts: raw.data, strides: raw.linesize }
    }

    /// A single plane with rows `stride` samples apart.
    pub(super) fn packed<T>(samples: &mut [T], stride: usize) -> Self {
        let mut planes = Self { starts: [ptr::null_mut(); 8], strides: [0; 8] };
        planes.starts[0] = samples.as_mut_ptr().cast();
        planes.strides[0] =
            stride.strict_mul(size_of::<T>()).try_into().expect("FFmpeg limits a picture's width");
        planes
    }
}
