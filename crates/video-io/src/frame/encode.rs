//! From pixels to the bytes of an image file.

use std::ffi::OsStr;
use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::{ExtendedColorType, ImageFormat};
use ndarray::Array3;

use crate::{Error, Result};

const JPEG_QUALITY: u8 = 95;

/// A format that frames are written in.
#[derive(Clone, Copy)]
pub(crate) struct Encoding(ImageFormat);

impl Encoding {
    pub(crate) fn for_extension(extension: &OsStr) -> Result<Self> {
        use ImageFormat::{Bmp, Jpeg, Png, Tiff, WebP};

        match ImageFormat::from_extension(extension) {
            Some(format @ (Bmp | Jpeg | Png | Tiff | WebP)) => Ok(Self(format)),
            _ => Err(Error::unsupported(format_args!(
                "frames are written as png, jpg, webp, bmp or tiff, not as {extension:?}"
            ))),
        }
    }

    /// `frame` is H,W,3 in row order.
    pub(crate) fn encode(self, frame: &Array3<u8>) -> Result<Vec<u8>> {
        let (height, width) = (frame.dim().0 as u32, frame.dim().1 as u32);
        let (pixels, colour) = (frame.as_slice().expect("in row order"), ExtendedColorType::Rgb8);
        let mut bytes = Cursor::new(Vec::new());
        match self.0 {
            ImageFormat::Jpeg => {
                JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY).encode(pixels, width, height, colour)
            }
            format => image::write_buffer_with_format(&mut bytes, pixels, width, height, colour, format),
        }
        .map_err(Error::input)?;
        Ok(bytes.into_inner())
    }
}
