//! From pixels to the bytes of an image file.

use std::ffi::OsStr;
use std::io::Cursor;
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::{ExtendedColorType, ImageFormat};

use crate::error::about;
use crate::{Error, Format, Frame, Result};

const JPEG_QUALITY: u8 = 95;

const WRITTEN: [(Format, ImageFormat); 5] = [
    (Format::Png, ImageFormat::Png),
    (Format::Jpeg, ImageFormat::Jpeg),
    (Format::WebP, ImageFormat::WebP),
    (Format::Bmp, ImageFormat::Bmp),
    (Format::Tiff, ImageFormat::Tiff),
];

fn not_written(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("frames are written as png, jpg, webp, bmp or tiff, not as {what}"))
}

impl Format {
    /// The format to write a file in that has this `extension`.
    ///
    /// # Errors
    /// Unless it is PNG's, JPEG's, WebP's, BMP's or TIFF's.
    pub fn for_writing(extension: impl AsRef<OsStr>) -> Result<Self> {
        let extension = extension.as_ref();
        let wanted = ImageFormat::from_extension(extension);
        let found = WRITTEN.into_iter().find(|&(_, theirs)| Some(theirs) == wanted);
        found.map(|(format, _)| format).ok_or_else(|| not_written(format_args!("{extension:?}")))
    }
}

impl Frame {
    /// Writes a file, as its extension says: png, jpg, webp, bmp or tiff. Parent folders are created.
    ///
    /// # Errors
    /// If the extension is another, or the file cannot be written. A file that was there is then unchanged.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        about(path, || {
            let format = Format::for_writing(path.extension().unwrap_or_default())?;
            fatwood_files::write(path, self.encode(format)?).map_err(Error::output)
        })
    }

    /// The bytes of a file of this picture.
    ///
    /// # Errors
    /// If `format` is only read, or cannot hold a picture of this size.
    pub fn encode(&self, format: Format) -> Result<Vec<u8>> {
        let found = WRITTEN.into_iter().find(|&(ours, _)| ours == format);
        let (_, theirs) = found.ok_or_else(|| not_written(format))?;
        let height = self.height() as u32;
        let width = self.width() as u32;
        let colour = ExtendedColorType::Rgb8;
        let mut file = Cursor::new(Vec::new());
        if format == Format::Jpeg {
            JpegEncoder::new_with_quality(&mut file, JPEG_QUALITY).encode(self.bytes(), width, height, colour)
        } else {
            image::write_buffer_with_format(&mut file, self.bytes(), width, height, colour, theirs)
        }
        .map_err(Error::input)?;
        Ok(file.into_inner())
    }
}
