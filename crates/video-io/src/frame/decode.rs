//! From an image file to upright pixels, at the depth that the file has.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};
use ndarray::ArrayView3;

use super::{MAX_PIXELS, check_size, signature};
use crate::error::about;
use crate::pixels::Picture;
use crate::{Error, ErrorKind, Result};

/// Each block of 8x8 samples takes at least a bit, and subsampling can at most halve the number of blocks.
const MOST_JPEG_PIXELS_PER_BYTE: u64 = 8 * 64 * 2;

pub(crate) fn open(path: &Path) -> Result<DynamicImage> {
    about(path, || {
        let (format, bytes) = read(path)?;
        upright(format, &bytes)
    })
}

pub(crate) fn from_bytes(bytes: &[u8]) -> Result<DynamicImage> {
    upright(signature::format(&bytes[..bytes.len().min(signature::HEAD_BYTES as usize)])?, bytes)
}

fn upright(format: ImageFormat, bytes: &[u8]) -> Result<DynamicImage> {
    let fault = |error| explain(format, error);
    let mut decoder = decoder(format, bytes)?;
    let orientation = decoder.orientation().map_err(fault)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(fault)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// Lends `work` the file's picture as RGB, of 8 bits, 16 bits or floats.
pub(crate) fn with_picture<R>(path: &Path, work: impl FnOnce(Picture<'_>) -> Result<R>) -> Result<R> {
    fn view<S>(shape: [usize; 3], samples: &[S]) -> Result<ArrayView3<'_, S>> {
        ArrayView3::from_shape(shape, samples).map_err(Error::data)
    }

    let image = open(path)?;
    let shape = [image.height() as usize, image.width() as usize, 3];
    about(path, || match image.color().bytes_per_pixel() / image.color().channel_count() {
        1 => work(Picture::U8(view(shape, &image.into_rgb8())?)),
        2 => work(Picture::U16(view(shape, &image.into_rgb16())?)),
        _ => work(Picture::F32(view(shape, &image.into_rgb32f())?)),
    })
}

/// The upright height and width, without decoding.
pub(crate) fn size(path: &Path) -> Result<[usize; 2]> {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};

    about(path, || {
        let (format, bytes) = read(path)?;
        let mut decoder = decoder(format, &bytes)?;
        let (width, height) = decoder.dimensions();
        Ok(match decoder.orientation().map_err(|error| explain(format, error))? {
            Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => [width as usize, height as usize],
            _ => [height as usize, width as usize],
        })
    })
}

/// Reads the whole file, once its start shows that it is an image.
fn read(path: &Path) -> Result<(ImageFormat, Vec<u8>)> {
    let mut file = File::open(path).map_err(Error::io)?;
    let mut bytes = Vec::new();
    file.by_ref().take(signature::HEAD_BYTES).read_to_end(&mut bytes).map_err(Error::io)?;
    let format = signature::format(&bytes)?;
    file.read_to_end(&mut bytes).map_err(Error::io)?;
    Ok((format, bytes))
}

/// Parses the headers, and refuses a size past the limit before anything of that size is allocated.
fn decoder(format: ImageFormat, bytes: &[u8]) -> Result<impl ImageDecoder> {
    if signature::is_cut_off(format, bytes) {
        return Err(cut_off(format));
    }
    let mut limits = Limits::no_limits();
    // The largest picture, as 16-bit RGBA.
    limits.max_alloc = Some(MAX_PIXELS as u64 * 8);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits);
    let decoder = reader.into_decoder().map_err(|error| explain(format, error))?;
    let (width, height) = decoder.dimensions();
    let pixels = u64::from(width) * u64::from(height);
    if pixels == 0 {
        return Err(Error::data("the picture has no pixels"));
    }
    check_size([height as usize, width as usize])?;
    // The decoder would make up the rest, at the cost of the whole.
    if format == ImageFormat::Jpeg && pixels > MOST_JPEG_PIXELS_PER_BYTE * bytes.len() as u64 {
        let bytes = bytes.len();
        return Err(Error::data(format_args!(
            "the JPEG is damaged: {bytes} bytes cannot hold {height}x{width} pixels"
        )));
    }
    Ok(decoder)
}

fn explain(format: ImageFormat, error: ImageError) -> Error {
    match error {
        ImageError::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof => cut_off(format),
        ImageError::Unsupported(error) => Error::unsupported(error),
        ImageError::Limits(_) => Error::new(
            ErrorKind::TooLarge,
            format_args!("the picture is past the limit of {MAX_PIXELS} pixels"),
        ),
        error => Error::data(format_args!("the {} is damaged or cut off: {error}", name(format))),
    }
}

fn cut_off(format: ImageFormat) -> Error {
    Error::data(format_args!("the {} is cut off", name(format)))
}

fn name(format: ImageFormat) -> String {
    format.to_mime_type().trim_start_matches("image/").to_uppercase()
}
