//! From an image file to upright pixels.
//!
//! Each format parses its headers into a [`Header`]. The size and the memory are checked here, and only
//! then are the samples decoded, into a [`Raster`], which becomes upright RGB.

mod common;
mod heif;
mod jpeg;
mod libheif;
mod metadata;
mod panics;
mod raster;
mod tiff;

use std::io::Read;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

pub use self::libheif::libheif_version;
pub use self::panics::{catch_panic, quiet_decoder_panics};
pub use self::raster::Pixels;
use self::raster::Raster;
use crate::error::about;
use crate::frame::check_size_within;
use crate::orientation::Orientation;
use crate::{Error, Format, Frame, MAX_PIXELS, Result, memory};

/// Pictures that need this much are decoded one at a time. Side by side, each would count on the same
/// free memory.
const HUGE_BYTES: usize = 256 << 20;

/// A file whose headers were parsed. Nothing of the picture's size has been allocated yet.
struct Header<'a> {
    /// The stored height and width.
    size: [usize; 2],
    /// The size that is decoded, if a crop follows.
    uncropped: Option<[usize; 2]>,
    orientation: Orientation,
    /// The most that decoding holds for each pixel, its result included.
    bytes_per_pixel: usize,
    read: Box<dyn FnOnce() -> Result<Raster> + 'a>,
}

impl<'a> Header<'a> {
    /// For a picture that is stored upright.
    fn new(size: [usize; 2], bytes_per_pixel: usize, read: impl FnOnce() -> Result<Raster> + 'a) -> Self {
        Self {
            size,
            uncropped: None,
            orientation: Orientation::default(),
            bytes_per_pixel,
            read: Box::new(read),
        }
    }

    /// The size that the limit and the memory go by.
    fn decoded_size(&self) -> [usize; 2] {
        let area = |[height, width]: [usize; 2]| height.saturating_mul(width);
        self.uncropped.filter(|&whole| area(whole) > area(self.size)).unwrap_or(self.size)
    }

    fn parse(format: Format, bytes: &'a [u8]) -> Result<Self> {
        match format {
            Format::Jpeg => jpeg::header(bytes),
            Format::Png => common::png(bytes),
            Format::WebP => common::webp(bytes),
            Format::Bmp => common::bmp(bytes),
            Format::Gif => common::gif(bytes),
            Format::Netpbm => common::netpbm(bytes),
            Format::Tiff => tiff::header(bytes),
            Format::Heic | Format::Avif => heif::header(format, bytes),
            Format::JpegXl => {
                Err(Error::unsupported("JPEG XL images are not supported; save it as JPEG or PNG"))
            }
        }
    }
}

/// Decodes pictures as [`Frame::open`] does, with options.
#[derive(Clone, Debug)]
#[must_use]
pub struct Decoder {
    max_pixels: usize,
}

impl Default for Decoder {
    fn default() -> Self {
        Self { max_pixels: MAX_PIXELS }
    }
}

impl Decoder {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Refuses a picture with more pixels from its header alone. The default, and the most, is [`MAX_PIXELS`].
    pub fn max_pixels(self, max_pixels: usize) -> Self {
        Self { max_pixels: max_pixels.min(MAX_PIXELS) }
    }

    /// Decodes a file to 8 bits.
    ///
    /// # Errors
    /// As [`Frame::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Frame> {
        about(path.as_ref(), || self.decode(&read(path.as_ref())?))
    }

    /// Decodes the `bytes` of a file to 8 bits.
    ///
    /// # Errors
    /// As [`Frame::open`].
    pub fn decode(&self, bytes: &[u8]) -> Result<Frame> {
        self.with_raster(bytes, Raster::into_frame)
    }

    /// Decodes a file at the depth that it has.
    ///
    /// # Errors
    /// As [`Frame::open`].
    pub fn open_deep(&self, path: impl AsRef<Path>) -> Result<Pixels> {
        let path = path.as_ref();
        about(path, || {
            self.with_raster(&read(path)?, |raster, orientation| {
                if let Err(error) = raster.check_scale() {
                    log::warn!("{}", error.at(path));
                }
                raster.into_pixels(orientation)
            })
        })
    }

    /// A file's upright height and width, from its headers.
    ///
    /// # Errors
    /// As [`Frame::open`], but for damage that only decoding finds.
    pub fn size(&self, path: impl AsRef<Path>) -> Result<[usize; 2]> {
        about(path.as_ref(), || {
            self.with_header(&read(path.as_ref())?, |header| Ok(header.orientation.size(header.size)))
        })
    }

    fn with_header<R>(&self, bytes: &[u8], work: impl FnOnce(Header<'_>) -> Result<R>) -> Result<R> {
        let format = Format::require(bytes)?;
        panics::contain(format, || {
            let header = Header::parse(format, bytes)?;
            if header.size.contains(&0) {
                return Err(Error::data("the picture has no pixels"));
            }
            check_size_within(header.decoded_size(), self.max_pixels)?;
            work(header)
        })
    }

    fn with_raster<R>(&self, bytes: &[u8], work: impl FnOnce(Raster, Orientation) -> Result<R>) -> Result<R> {
        static HUGE: Mutex<()> = Mutex::new(());

        self.with_header(bytes, |header| {
            let size = header.decoded_size();
            let needed = (size[0] * size[1]).saturating_mul(header.bytes_per_pixel);
            let _turn = (needed >= HUGE_BYTES).then(|| HUGE.lock().unwrap_or_else(PoisonError::into_inner));
            memory::require(size, needed)?;
            work((header.read)()?, header.orientation)
        })
    }
}

/// A file's height and width as it is stored, and what makes it upright.
pub fn stored_size(path: &Path) -> Result<([usize; 2], Orientation)> {
    about(path, || Decoder::new().with_header(&read(path)?, |header| Ok((header.size, header.orientation))))
}

/// Reads the whole file, once its start shows that it is an image.
fn read(path: &Path) -> Result<Vec<u8>> {
    let mut file = fatwood_files::open(path).map_err(Error::io)?;
    let mut bytes = Vec::new();
    file.by_ref().take(Format::HEAD_BYTES as u64).read_to_end(&mut bytes).map_err(Error::io)?;
    Format::require(&bytes)?;
    file.read_to_end(&mut bytes).map_err(Error::io)?;
    Ok(bytes)
}

impl Frame {
    /// Decodes a JPEG, PNG, WebP, BMP, TIFF, GIF, Netpbm, HEIC or AVIF file, whatever its extension says.
    ///
    /// The orientation is applied, 16-bit samples are scaled, alpha is dropped and colour profiles are
    /// ignored. An animation or a TIFF of several pages gives its first picture. [`Decoder`] has options.
    ///
    /// # Errors
    /// If the file is unreadable, cut off, in another format, has more than [`MAX_PIXELS`], or does not fit
    /// in memory. HEIC and AVIF need the system's libheif.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Decoder::new().open(path)
    }

    /// As [`open`](Self::open), for the `bytes` of a file.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Decoder::new().decode(bytes)
    }
}
