//! HEIC and AVIF, through libheif.
//!
//! It joins tiles, and applies the crop, rotation and mirroring that the container states. HEIF makes those
//! binding and EXIF's orientation only a copy, so that is not applied as well.

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::{ptr, slice};

use super::Header;
use super::libheif::{Libheif, Object, Status};
use super::raster::{Raster, Samples};
use crate::frame::check_size;
use crate::{Error, ErrorKind, Format, Result, memory};

// From the enumerations of `heif.h`.
const COLORSPACE_RGB: c_int = 1;
const CHROMA_RGB: c_int = 10;
const CHROMA_RRGGBB_LE: c_int = 14;
const CHANNEL_INTERLEAVED: c_int = 10;
const UNSUPPORTED_FILETYPE: c_int = 3;
const UNSUPPORTED_FEATURE: c_int = 4;
const MEMORY_ALLOCATION_ERROR: c_int = 6;
const PLUGIN_LOADING_ERROR: c_int = 11;
const END_OF_DATA: c_int = 100;

/// The codec's planes, libheif's copy, its RGB before and after turning, and ours.
const SAMPLES_HELD_PER_PIXEL: usize = 12;

/// One of libheif's objects, which is released when this is dropped.
struct Owned {
    raw: Object,
    release: unsafe extern "C" fn(Object),
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: the object is ours alone, and this is the function for its type.
            unsafe { (self.release)(self.raw) };
        }
    }
}

/// A parsed file's primary image.
struct Primary<'a> {
    libheif: &'static Libheif,
    format: Format,
    /// Is dropped before its context.
    handle: Owned,
    context: Owned,
    /// The context reads from these.
    bytes: PhantomData<&'a [u8]>,
}

pub(super) fn header(format: Format, bytes: &[u8]) -> Result<Header<'_>> {
    let primary = Primary::parse(format, bytes)?;
    let libheif = primary.libheif;
    // SAFETY: the handle is alive, and these calls only read it.
    let ask = |question: unsafe extern "C" fn(Object) -> c_int| unsafe { question(primary.handle.raw) };
    let side = |question| usize::try_from(ask(question)).unwrap_or(0);
    let shown = [libheif.heif_image_handle_get_height, libheif.heif_image_handle_get_width].map(side);
    let coded =
        [libheif.heif_image_handle_get_ispe_height, libheif.heif_image_handle_get_ispe_width].map(side);
    let deep = ask(libheif.heif_image_handle_get_luma_bits_per_pixel) > 8;
    let bytes_per_pixel = SAMPLES_HELD_PER_PIXEL * if deep { 2 } else { 1 };
    Ok(Header { uncropped: Some(coded), ..Header::new(shown, bytes_per_pixel, move || primary.decode(deep)) })
}

impl<'a> Primary<'a> {
    fn parse(format: Format, bytes: &'a [u8]) -> Result<Self> {
        let libheif = Libheif::get()?;
        // SAFETY: this takes no arguments.
        let raw = unsafe { (libheif.heif_context_alloc)() };
        let context = Owned { raw, release: libheif.heif_context_free };
        if context.raw.is_null() {
            return Err(Error::new(ErrorKind::TooLarge, "libheif cannot allocate its context"));
        }
        let handle = Owned { raw: ptr::null_mut(), release: libheif.heif_image_handle_release };
        let mut primary = Self { libheif, format, handle, context, bytes: PhantomData };
        let read = libheif.heif_context_read_from_memory_without_copy;
        // SAFETY: the context is new, the bytes outlive it, and null asks for the default options.
        primary.check(unsafe { read(primary.context.raw, bytes.as_ptr(), bytes.len(), ptr::null()) })?;
        // SAFETY: the context has read a file, and the handle's place is writable.
        let status = unsafe {
            (libheif.heif_context_get_primary_image_handle)(primary.context.raw, &mut primary.handle.raw)
        };
        primary.check(status)?;
        Ok(primary)
    }

    fn decode(self, deep: bool) -> Result<Raster> {
        let libheif = self.libheif;
        let chroma = if deep { CHROMA_RRGGBB_LE } else { CHROMA_RGB };
        let mut image = Owned { raw: ptr::null_mut(), release: libheif.heif_image_release };
        // SAFETY: the handle is alive, the image's place is writable, and null asks for the default options.
        self.check(unsafe {
            (libheif.heif_decode_image)(self.handle.raw, &mut image.raw, COLORSPACE_RGB, chroma, ptr::null())
        })?;

        // SAFETY: the image is alive, and these calls only read it.
        let ask = |question: unsafe extern "C" fn(Object, c_int) -> c_int| unsafe {
            usize::try_from(question(image.raw, CHANNEL_INTERLEAVED)).unwrap_or(0)
        };
        let size = [libheif.heif_image_get_height, libheif.heif_image_get_width].map(ask);
        let bits = ask(libheif.heif_image_get_bits_per_pixel_range);
        let mut stride = 0;
        // SAFETY: the image is alive, and the stride's place is writable.
        let start =
            unsafe { (libheif.heif_image_get_plane_readonly)(image.raw, CHANNEL_INTERLEAVED, &mut stride) };
        let stride = usize::try_from(stride).unwrap_or(0);
        let row_bytes = size[1] * if deep { 6 } else { 3 };
        if start.is_null() || size.contains(&0) || stride < row_bytes || (deep && !(9..=16).contains(&bits)) {
            return Err(self.format.damaged("libheif gave no RGB pixels"));
        }
        check_size(size)?;
        // SAFETY: the plane has this many rows, each of `stride` bytes, and lives as long as the image.
        let rows = (0..size[0]).map(|y| unsafe { slice::from_raw_parts(start.add(y * stride), row_bytes) });

        let samples = if deep {
            let white = (1 << bits) - 1;
            let mut samples = memory::picture(size, 3)?;
            for (sample, bytes) in samples.iter_mut().zip(rows.flat_map(|row| row.as_chunks().0)) {
                *sample =
                    ((u32::from(u16::from_le_bytes(*bytes)).min(white) * 65535 + white / 2) / white) as u16;
            }
            Samples::U16(samples)
        } else {
            let mut samples = memory::picture(size, 3)?;
            samples.chunks_exact_mut(row_bytes).zip(rows).for_each(|(to, from)| to.copy_from_slice(from));
            Samples::U8(samples)
        };
        Ok(Raster { size, channels: 3, samples })
    }

    fn check(&self, status: Status) -> Result<()> {
        if status.code == 0 {
            return Ok(());
        }
        let format = self.format;
        // SAFETY: libheif always sets a message that ends in a NUL, and its context is still alive.
        let message = unsafe { CStr::from_ptr(status.message) }.to_string_lossy();
        Err(match status.code {
            _ if status.subcode == END_OF_DATA => format.cut_off(),
            UNSUPPORTED_FILETYPE | UNSUPPORTED_FEATURE | PLUGIN_LOADING_ERROR => {
                self.libheif.require_decoder(format)?;
                Error::unsupported(format_args!("libheif does not read this {format}: {message}"))
            }
            MEMORY_ALLOCATION_ERROR => Error::new(
                ErrorKind::TooLarge,
                format_args!("the {format} is too large for libheif: {message}"),
            ),
            _ => format.damaged(message),
        })
    }
}
