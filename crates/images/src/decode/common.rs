//! The formats whose samples the `image` crate decodes.

use std::io::{self, Cursor};

use bytemuck::Pod;
use image::{ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};

use super::raster::{Raster, Samples};
use super::{Header, metadata};
use crate::{Error, ErrorKind, Format, Result, memory};

/// What a decoder may allocate besides the pixels: for metadata, and for rows in progress.
const OVERHEAD_BYTES: u64 = 256 << 20;

pub(super) fn png(bytes: &[u8]) -> Result<Header<'_>> {
    let header = header(Format::Png, ImageFormat::Png, bytes, 0)?;
    Ok(Header { orientation: metadata::of_png(bytes), ..header })
}

pub(super) fn webp(bytes: &[u8]) -> Result<Header<'_>> {
    // The decoder would fill in what is missing.
    let stated = bytes.get(4..).and_then(<[u8]>::first_chunk).map(|len| u32::from_le_bytes(*len));
    if stated.is_none_or(|len| u64::from(len) + 8 > bytes.len() as u64) {
        return Err(Format::WebP.cut_off());
    }
    // It holds an animation's canvas and one frame, both as RGBA.
    let header = header(Format::WebP, ImageFormat::WebP, bytes, 8)?;
    Ok(Header { orientation: metadata::of_webp(bytes), ..header })
}

pub(super) fn bmp(bytes: &[u8]) -> Result<Header<'_>> {
    header(Format::Bmp, ImageFormat::Bmp, bytes, 0)
}

pub(super) fn gif(bytes: &[u8]) -> Result<Header<'_>> {
    // It holds a frame's indices, and their colours.
    header(Format::Gif, ImageFormat::Gif, bytes, 5)
}

pub(super) fn netpbm(bytes: &[u8]) -> Result<Header<'_>> {
    header(Format::Netpbm, ImageFormat::Pnm, bytes, 0)
}

/// `scratch` is the number of bytes that the decoder allocates by itself for each pixel.
pub(super) fn header<'a>(
    format: Format,
    theirs: ImageFormat,
    bytes: impl AsRef<[u8]> + 'a,
    scratch: usize,
) -> Result<Header<'a>> {
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(OVERHEAD_BYTES);
    let mut reader = ImageReader::with_format(Cursor::new(bytes), theirs);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder().map_err(|error| explain(format, error))?;
    limits.max_alloc = Some(OVERHEAD_BYTES.saturating_add(decoder.total_bytes()));
    decoder.set_limits(limits).map_err(|error| explain(format, error))?;

    let (width, height) = decoder.dimensions();
    let size = [height as usize, width as usize];
    let channels = usize::from(decoder.color_type().channel_count());
    let stored = usize::from(decoder.color_type().bytes_per_pixel());
    let read = move || {
        let samples = match stored / channels {
            1 => Samples::U8(samples(format, decoder, size, channels)?),
            2 => Samples::U16(samples(format, decoder, size, channels)?),
            _ => Samples::F32(samples(format, decoder, size, channels)?),
        };
        Ok(Raster { size, channels, samples })
    };
    Ok(Header::new(size, stored + scratch, read))
}

fn samples<S: Pod>(
    format: Format,
    decoder: impl ImageDecoder,
    size: [usize; 2],
    channels: usize,
) -> Result<Vec<S>> {
    let mut samples = memory::picture(size, channels)?;
    decoder.read_image(bytemuck::cast_slice_mut(&mut samples)).map_err(|error| explain(format, error))?;
    Ok(samples)
}

fn explain(format: Format, error: ImageError) -> Error {
    match error {
        ImageError::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof => format.cut_off(),
        ImageError::IoError(error) if error.kind() == io::ErrorKind::OutOfMemory => Error::io(error),
        ImageError::Unsupported(error) => Error::unsupported(error),
        ImageError::Limits(_) => {
            Error::new(ErrorKind::TooLarge, format_args!("the {format} is past the decoder's memory limit"))
        }
        error => format.damaged(error),
    }
}
