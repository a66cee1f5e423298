//! What a file is, from its first bytes.

use std::fmt;

use image::ImageFormat;

use crate::{Error, Result};

/// A picture file's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Written at quality 95.
    Jpeg,
    /// Portable Network Graphics.
    Png,
    /// Written without loss.
    WebP,
    /// Windows bitmap.
    Bmp,
    /// BigTIFF too.
    Tiff,
    /// Only read.
    Gif,
    /// PBM, PGM, PPM and PAM. Only read.
    Netpbm,
    /// HEIF with any codec but AV1. Only read, with libheif.
    Heic,
    /// Only read, with libheif.
    Avif,
    /// Only recognized.
    JpegXl,
}

impl Format {
    /// How much of a file's start [`Format::of`] looks at.
    pub const HEAD_BYTES: usize = 512;

    /// The format of a file that starts with `head`, or `None` if it is no known picture.
    pub fn of(head: &[u8]) -> Option<Self> {
        let head = &head[..head.len().min(Self::HEAD_BYTES)];
        match head {
            [0xff, 0x0a, ..] | [0, 0, 0, 12, b'J', b'X', b'L', b' ', ..] => Some(Self::JpegXl),
            [b'I', b'I', b'+', 0, ..] | [b'M', b'M', 0, b'+', ..] => Some(Self::Tiff),
            [b'P', b'1'..=b'7', b' ' | b'\t' | b'\n' | b'\r' | b'#', ..] => Some(Self::Netpbm),
            [a, b, c, d, b'f', b't', b'y', b'p', brands @ ..] => {
                let len = u32::from_be_bytes([*a, *b, *c, *d]) as usize;
                Self::of_brands(&brands[..len.saturating_sub(8).min(brands.len())])
            }
            _ => match image::guess_format(head).ok()? {
                ImageFormat::Jpeg => Some(Self::Jpeg),
                ImageFormat::Png => Some(Self::Png),
                ImageFormat::WebP => Some(Self::WebP),
                ImageFormat::Bmp => Some(Self::Bmp),
                ImageFormat::Tiff => Some(Self::Tiff),
                ImageFormat::Gif => Some(Self::Gif),
                _ => None,
            },
        }
    }

    /// HEIC and AVIF are MP4 boxes. The first box lists the brands that the file conforms to.
    fn of_brands(brands: &[u8]) -> Option<Self> {
        let has = |wanted: &[&[u8]]| brands.chunks_exact(4).any(|brand| wanted.contains(&brand));
        if has(&[b"avif", b"avis"]) {
            Some(Self::Avif)
        } else {
            has(&[b"heic", b"heix", b"heim", b"heis", b"mif1"]).then_some(Self::Heic)
        }
    }

    /// As [`of`](Self::of), or what the file is instead.
    pub(crate) fn require(head: &[u8]) -> Result<Self> {
        let text = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
        Self::of(head).ok_or_else(|| match text {
            _ if head.is_empty() => Error::data("the file is empty"),
            [b'<', ..] => Error::data("this is a web page or other markup, not an image"),
            _ => Error::data("not a JPEG, PNG, WebP, BMP, TIFF, GIF, Netpbm, HEIC or AVIF image"),
        })
    }

    pub(crate) fn cut_off(self) -> Error {
        Error::data(format_args!("the {self} is cut off"))
    }

    pub(crate) fn damaged(self, cause: impl fmt::Display) -> Error {
        Error::data(format_args!("the {self} is damaged or cut off: {cause}"))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Jpeg => "JPEG",
            Self::Png => "PNG",
            Self::WebP => "WebP",
            Self::Bmp => "BMP",
            Self::Tiff => "TIFF",
            Self::Gif => "GIF",
            Self::Netpbm => "Netpbm image",
            Self::Heic => "HEIC",
            Self::Avif => "AVIF",
            Self::JpegXl => "JPEG XL",
        })
    }
}
