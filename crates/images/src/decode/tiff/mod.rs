//! TIFF, in strips or tiles, with its samples together or in planes.
//!
//! The `tiff` crate parses the tags. Its own reader of pixels has no palettes, subsampling or Group 3,
//! misplaces tiles in planes and ignores the order of bits, so the chunks are put together here.

mod colour;
mod compression;
mod fax;
mod samples;
mod tags;

use self::colour::Colour;
use self::compression::Codec;
use self::samples::{Coding, Sample};
use self::tags::{Tag, Tags};
use super::Header;
use super::metadata::Statements;
use super::raster::{Raster, Samples};
use crate::{Error, Format, Result, memory};

/// Besides its colours, a pixel may have alpha and a few masks.
const MAX_SAMPLES: usize = 16;

/// How many pixels of padding tiles may add, beyond three times the picture's own.
const MAX_PADDING: usize = 1 << 24;

struct Tiff<'a> {
    bytes: &'a [u8],
    size: [usize; 2],
    /// The height and width of a strip or a tile.
    chunk: [usize; 2],
    /// Each chunk's offset and length: row by row, and then plane by plane.
    places: Vec<(u64, u64)>,
    /// Whether each of a pixel's samples has chunks of its own.
    planar: bool,
    codec: Codec,
    coding: Coding,
    colour: Colour,
}

pub(super) fn header(bytes: &[u8]) -> Result<Header<'_>> {
    let mut tags = Tags::parse(bytes)?;
    let mut statements = Statements::default();
    statements.exif = tags.number(Tag::Orientation).ok().flatten();
    statements.xmp(&tags.bytes(Tag::Unknown(700)).unwrap_or_default());

    let tiff = Tiff::new(bytes, &mut tags)?;
    // The picture, and a chunk that may be all of it.
    let samples_held = tiff.colour.channels() + tiff.coding.samples;
    let bytes_per_pixel = samples_held * tiff.coding.bits.div_ceil(8);
    let header = Header::new(tiff.size, bytes_per_pixel, move || tiff.read());
    Ok(Header { orientation: statements.orientation(), ..header })
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("a TIFF {what} is not supported; save it as PNG, or as an RGB TIFF"))
}

impl<'a> Tiff<'a> {
    fn new(bytes: &'a [u8], tags: &mut Tags<'_>) -> Result<Self> {
        // A camera's raw file is a TIFF too, whose first picture is a thumbnail.
        if tags.number_or(Tag::NewSubfileType, 0)? & 1 == 1 && tags.has(Tag::SubIfd) {
            return Err(unsupported("that starts with a preview, such as a camera's raw file,"));
        }
        let size = [tags.number_or(Tag::ImageLength, 0)?, tags.number_or(Tag::ImageWidth, 0)?];
        let (chunk, offsets, lengths) = if tags.has(Tag::TileOffsets) {
            let tile = [tags.number_or(Tag::TileLength, 1)?, tags.number_or(Tag::TileWidth, 1)?];
            (tile, Tag::TileOffsets, Tag::TileByteCounts)
        } else {
            let rows = tags.number_or(Tag::RowsPerStrip, size[0])?;
            ([rows.min(size[0]), size[1]], Tag::StripOffsets, Tag::StripByteCounts)
        };
        let padded = [0, 1].map(|axis| size[axis].div_ceil(chunk[axis]).saturating_mul(chunk[axis]));
        let allowed = size[0].saturating_mul(size[1]).saturating_mul(4).saturating_add(MAX_PADDING);
        if padded[0].saturating_mul(padded[1]) > allowed {
            return Err(Format::Tiff.damaged("its tiles are far larger than the picture"));
        }
        let places = tags.numbers(offsets)?.into_iter().zip(tags.numbers(lengths)?).collect();

        let samples = tags.number_or(Tag::SamplesPerPixel, 1)?;
        if samples > MAX_SAMPLES {
            return Err(unsupported(format_args!("of {samples} bands")));
        }
        let planar = samples > 1 && tags.number_or(Tag::PlanarConfiguration, 1)? == 2;
        let codec = Codec::new(tags)?;
        let coding = Coding::new(tags, if planar { 1 } else { samples }, &codec)?;
        let colour = Colour::new(tags, samples, &coding, &codec)?;
        Ok(Self { bytes, size, chunk, places, planar, codec, coding, colour })
    }

    fn read(self) -> Result<Raster> {
        let size = self.size;
        let bits = self.coding.bits;
        let samples = match bits {
            _ if self.coding.float => Samples::F32(self.assemble()?),
            ..=8 => Samples::U8(self.assemble()?),
            _ => Samples::U16(self.assemble()?),
        };
        self.colour.resolve(Raster { size, channels: self.colour.channels(), samples }, bits)
    }

    /// The stored numbers of the colour channels, pixel by pixel.
    fn assemble<S: Sample>(&self) -> Result<Vec<S>> {
        let [height, width] = self.size;
        let [chunk_height, chunk_width] = self.chunk;
        let channels = self.colour.channels();
        let planes = if self.planar { channels } else { 1 };
        let mut picture: Vec<S> = memory::picture(self.size, channels)?;
        let mut unpacked: Vec<u8> = memory::zeroed(&[self.coding.chunk_bytes(self.chunk)])?;
        let mut row: Vec<S> = memory::zeroed(&[chunk_width, self.coding.samples])?;

        let tops =
            (0..planes).flat_map(|plane| (0..height).step_by(chunk_height).map(move |top| (plane, top)));
        let corners =
            tops.flat_map(|(plane, top)| (0..width).step_by(chunk_width).map(move |left| (plane, top, left)));
        for ((plane, top, left), &place) in corners.zip(&self.places) {
            // Mapping tools leave out the tiles that are empty.
            if place == (0, 0) {
                continue;
            }
            let part = [chunk_height.min(height - top), chunk_width];
            let unpacked = &mut unpacked[..self.coding.chunk_bytes(part)];
            self.codec.unpack(self.bytes, place, self.chunk, self.coding.samples, unpacked)?;
            for y in 0..part[0] {
                self.coding.read_row(unpacked, y, &mut row);
                let line = &mut picture[(top + y) * width * channels..][..width * channels];
                let pixels = line[left * channels..].chunks_exact_mut(channels);
                for (to, from) in pixels.zip(row.chunks_exact(self.coding.samples)) {
                    to[plane..].iter_mut().zip(from).for_each(|(to, from)| *to = *from);
                }
            }
        }
        Ok(picture)
    }
}
