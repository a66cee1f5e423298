//! What a file is, and whether it is all there, from its bytes alone.

use image::ImageFormat;

use crate::{Error, Result};

/// How much of a file's start [`format`] needs.
pub(crate) const HEAD_BYTES: u64 = 512;

/// The format to decode a file in that starts with `head`, or what the file is instead.
pub(crate) fn format(head: &[u8]) -> Result<ImageFormat> {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, Tiff, WebP};

    if let Some(name) = unsupported_image(head) {
        return Err(Error::unsupported(format_args!(
            "{name} images are not supported; save it as JPEG or PNG"
        )));
    }
    match image::guess_format(head) {
        Ok(format @ (Bmp | Gif | Jpeg | Png | Tiff | WebP)) => Ok(format),
        _ if head.is_empty() => Err(Error::data("the file is empty")),
        _ if is_markup(head) => Err(Error::data("this is a web page or other markup, not an image")),
        _ => Err(Error::data("not a JPEG, PNG, WebP, BMP, TIFF or GIF image")),
    }
}

/// Names the photo formats that people meet and this crate does not decode.
pub(crate) fn unsupported_image(head: &[u8]) -> Option<&'static str> {
    if head.starts_with(b"\xff\x0a") || head.starts_with(b"\0\0\0\x0cJXL ") {
        return Some("JPEG XL");
    }
    // HEIC and AVIF are MP4 boxes. The first box lists the brands that the file conforms to.
    let (len, rest) = head.split_first_chunk()?;
    let brands = rest.strip_prefix(b"ftyp")?.chunks_exact(4);
    let brands = brands.take((u32::from_be_bytes(*len) as usize).saturating_sub(8) / 4);
    let has = |wanted: &[&[u8]]| brands.clone().any(|brand| wanted.contains(&brand));
    if has(&[b"avif", b"avis"]) {
        Some("AVIF")
    } else {
        has(&[b"heic", b"heix", b"heim", b"heis", b"mif1"]).then_some("HEIC")
    }
}

fn is_markup(head: &[u8]) -> bool {
    head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start().starts_with(b"<")
}

/// Whether a file ends early, for the formats whose decoders fill in what is missing.
pub(super) fn is_cut_off(format: ImageFormat, bytes: &[u8]) -> bool {
    match format {
        ImageFormat::Jpeg => jpeg_end(bytes).is_none(),
        ImageFormat::WebP => {
            let stated = bytes.get(4..).and_then(<[u8]>::first_chunk).map(|len| u32::from_le_bytes(*len));
            stated.is_none_or(|len| u64::from(len) + 8 > bytes.len() as u64)
        }
        _ => false,
    }
}

/// The offset past a JPEG's end marker. Segments are stepped over whole, so an embedded thumbnail's
/// marker is not mistaken for it.
fn jpeg_end(bytes: &[u8]) -> Option<usize> {
    let mut at = 2;
    loop {
        at += memchr::memchr(0xff, bytes.get(at..)?)? + 1;
        match *bytes.get(at)? {
            0xd9 => return Some(at + 1),
            // An escaped data byte, padding, and the markers that have no segment.
            0x00 | 0xff | 0x01 | 0xd0..=0xd8 => {}
            _ => at += 1 + usize::from(u16::from_be_bytes(*bytes.get(at + 1..)?.first_chunk()?)),
        }
    }
}
