//! From a strip or tile in the file to its bytes.

use std::borrow::Cow;
use std::io::{self, Read};

use flate2::bufread::ZlibDecoder;
use ruzstd::decoding::StreamingDecoder;
use weezl::decode::Configuration;
use weezl::{BitOrder, LzwStatus};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::fax::Fax;
use super::tags::{Tag, Tags};
use super::unsupported;
use crate::{Error, Format, Result};

pub(super) struct Codec {
    method: Method,
    /// Whether each byte of the file starts at its lowest bit, as from fax machines.
    bits_reversed: bool,
}

enum Method {
    None,
    PackBits,
    Lzw,
    Deflate,
    Zstd,
    Fax(Fax),
    /// With the tables that all chunks share, if any.
    Jpeg(Vec<u8>),
}

impl Codec {
    pub(super) fn new(tags: &mut Tags<'_>) -> Result<Self> {
        let refused = |name: &str| Err(unsupported(format_args!("with {name} compression")));
        let method = match tags.number_or(Tag::Compression, 1)? {
            1 => Method::None,
            2 => Method::Fax(Fax::Rows),
            // The lowest bit of T4Options.
            3 if tags.number_or(Tag::Unknown(292), 0)? & 1 == 1 => return refused("two-dimensional Group 3"),
            3 => Method::Fax(Fax::Group3),
            4 => Method::Fax(Fax::Group4),
            5 => Method::Lzw,
            6 => return refused("old-style JPEG"),
            7 => Method::Jpeg(tags.bytes(Tag::JPEGTables)?),
            8 | 32946 => Method::Deflate,
            32773 => Method::PackBits,
            33003 | 33005 | 34712 => return refused("JPEG 2000"),
            34887 => return refused("LERC"),
            34925 => return refused("LZMA"),
            50000 => Method::Zstd,
            50001 => return refused("WebP"),
            number => return Err(unsupported(format_args!("with compression number {number}"))),
        };
        let bits_reversed = tags.number_or(Tag::FillOrder, 1)? == 2 && !matches!(method, Method::Jpeg(_));
        Ok(Self { method, bits_reversed })
    }

    pub(super) fn is_jpeg(&self) -> bool {
        matches!(self.method, Method::Jpeg(_))
    }

    /// The bits of a sample, if the method has only one such size.
    pub(super) fn bits(&self) -> Option<usize> {
        match self.method {
            Method::Fax(_) => Some(1),
            Method::Jpeg(_) => Some(8),
            _ => None,
        }
    }

    /// With the other methods, libtiff neither writes nor reads differences, whatever the tag says.
    pub(super) fn has_predictor(&self) -> bool {
        matches!(self.method, Method::Lzw | Method::Deflate | Method::Zstd)
    }

    /// Fills `to` with the first rows of a chunk of `size`, whose pixels have `samples` each.
    pub(super) fn unpack(
        &self,
        file: &[u8],
        (offset, len): (u64, u64),
        size: [usize; 2],
        samples: usize,
        to: &mut [u8],
    ) -> Result<()> {
        let rest = usize::try_from(offset).ok().and_then(|offset| file.get(offset..)).ok_or_else(cut_off)?;
        // Writers misstate the length of plain data.
        let len = if matches!(self.method, Method::None) { to.len() as u64 } else { len };
        let whole = usize::try_from(len).ok().and_then(|len| rest.get(..len));
        let mut data = Cow::Borrowed(whole.unwrap_or(rest));
        if self.bits_reversed {
            data.to_mut().iter_mut().for_each(|byte| *byte = byte.reverse_bits());
        }
        match &self.method {
            Method::None => fill(&*data, to),
            Method::Deflate => fill(ZlibDecoder::new(&*data), to),
            Method::Zstd => fill(StreamingDecoder::new(&*data).map_err(damaged)?, to),
            Method::PackBits => pack_bits(&data, to).ok_or_else(cut_off),
            Method::Lzw => lzw(&data, to),
            // These two would make up what is missing.
            Method::Fax(_) | Method::Jpeg(_) if whole.is_none() => Err(cut_off()),
            Method::Fax(fax) => {
                fax.unpack(&data, size[1], to).ok_or_else(|| damaged("a row cannot be decoded"))
            }
            Method::Jpeg(tables) => jpeg(tables, &data, size, samples, to),
        }
    }
}

fn cut_off() -> Error {
    Format::Tiff.cut_off()
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Format::Tiff.damaged(cause)
}

fn fill(mut from: impl Read, to: &mut [u8]) -> Result<()> {
    from.read_exact(to).map_err(|error| {
        if error.kind() == io::ErrorKind::UnexpectedEof { cut_off() } else { damaged(error) }
    })
}

fn pack_bits(mut data: &[u8], mut to: &mut [u8]) -> Option<()> {
    while !to.is_empty() {
        match data.split_off_first()?.cast_signed() {
            -128 => {}
            count @ 0.. => {
                let len = to.len().min(count as usize + 1);
                to.split_off_mut(..len)?.copy_from_slice(data.split_off(..len)?);
            }
            count => {
                let len = to.len().min(usize::from(count.unsigned_abs()) + 1);
                to.split_off_mut(..len)?.fill(*data.split_off_first()?);
            }
        }
    }
    Some(())
}

fn lzw(mut data: &[u8], mut to: &mut [u8]) -> Result<()> {
    let mut decoder =
        Configuration::with_tiff_size_switch(BitOrder::Msb, 8).with_yield_on_full_buffer(true).build();
    while !to.is_empty() {
        let step = decoder.decode_bytes(data, to);
        data = &data[step.consumed_in..];
        to = &mut to[step.consumed_out..];
        if !to.is_empty() && !matches!(step.status.map_err(damaged)?, LzwStatus::Ok) {
            return Err(cut_off());
        }
    }
    Ok(())
}

/// Gives the components as they are coded, at full resolution. The TIFF's own tags say what they mean.
fn jpeg(
    tables: &[u8],
    data: &[u8],
    [height, width]: [usize; 2],
    samples: usize,
    to: &mut [u8],
) -> Result<()> {
    // The tables are a JPEG of their own, whose end marker goes, as does the chunk's start marker.
    let file = match (tables.split_last_chunk::<2>(), data.get(2..)) {
        (Some((tables, _)), Some(data)) => Cow::Owned([tables, data].concat()),
        _ => Cow::Borrowed(data),
    };
    // The only strip may be padded to whole blocks.
    let options = DecoderOptions::default().set_max_height(height.next_multiple_of(32)).set_max_width(width);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(&*file), options);
    decoder.decode_headers().map_err(damaged)?;
    let misfit = || damaged("a JPEG in it has another size than its strip or tile");
    let coded = decoder.input_colorspace().filter(|coded| coded.num_components() == samples);
    if decoder.dimensions().is_none_or(|(coded_width, _)| coded_width != width) {
        return Err(misfit());
    }
    decoder.set_options(options.jpeg_set_out_colorspace(coded.ok_or_else(misfit)?));
    to.copy_from_slice(decoder.decode().map_err(damaged)?.get(..to.len()).ok_or_else(misfit)?);
    Ok(())
}
