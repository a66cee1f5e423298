//! JPEG's segments: the orientation, and whether the picture is all there. The decoder fills in what is not.

use std::borrow::Cow;

use image::ImageFormat;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::metadata::Statements;
use super::{Header, common};
use crate::{Error, Format, Result};

/// Each block of 8x8 samples takes at least a bit, and subsampling can at most halve the number of blocks.
const MOST_PIXELS_PER_BYTE: u64 = 8 * 64 * 2;

const START: u8 = 0xd8;
const END: u8 = 0xd9;
const SCAN: u8 = 0xda;
const APP1: u8 = 0xe1;

pub(super) fn header(bytes: &[u8]) -> Result<Header<'_>> {
    let outline = Outline::of(bytes);
    if !outline.ended && outline.unmarked_end.is_none() {
        return Err(Format::Jpeg.cut_off());
    }
    // With several scans, the decoder holds every coefficient, and a copy of those of the scan in work.
    let scratch = if outline.scans > 1 { 4 * outline.missing.len() } else { 0 };
    let mut header = common::header(Format::Jpeg, ImageFormat::Jpeg, bytes, scratch)?;
    let [height, width] = header.size;
    // The decoder would make up the rest, at the cost of the whole.
    if height as u64 * width as u64 > MOST_PIXELS_PER_BYTE * bytes.len() as u64 {
        let len = bytes.len();
        return Err(Error::data(format_args!(
            "the JPEG is damaged: {len} bytes cannot hold {height}x{width} pixels"
        )));
    }
    header.orientation = outline.statements.orientation();
    if let Some(end) = outline.unmarked_end {
        // `has_every_block` holds two pictures.
        header.bytes_per_pixel += 3;
        header.read = Box::new(move || {
            let data = without_zeros(&bytes[..end]);
            let file = if has_every_block(data) {
                Cow::Owned([data, &[0xff, END]].concat())
            } else if outline.ended {
                Cow::Borrowed(bytes)
            } else {
                return Err(Format::Jpeg.cut_off());
            };
            (common::header(Format::Jpeg, ImageFormat::Jpeg, file, scratch)?.read)()
        });
    }
    Ok(header)
}

/// Zeros at the end are what a broken download or copy leaves, and they would decode as data.
fn without_zeros(data: &[u8]) -> &[u8] {
    let last = data.iter().rposition(|&byte| byte != 0).unwrap_or(0);
    // One may be the last byte of the data, or the escape of a 0xff.
    &data[..data.len().min(last + 2)]
}

/// Whether the picture is the same whatever follows `data`. Even a strict decoder makes up the end of a
/// progressive scan.
fn has_every_block(data: &[u8]) -> bool {
    let options = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX);
    let decode = |filling: &[u8]| {
        let file = [data, filling, &[0xff, END]].concat();
        JpegDecoder::new_with_options(ZCursor::new(file), options.set_strict_mode(true)).decode().ok()
    };
    decode(&[]).is_some_and(|bare| decode(&[0xb6; 16]) == Some(bare))
}

/// What the segments say, without decoding.
#[derive(Default)]
struct Outline {
    statements: Statements,
    progressive: bool,
    /// Each component's number, with a bit for each coefficient that no scan has finished yet.
    missing: Vec<(u8, u64)>,
    scans: usize,
    /// Whether an end marker was found.
    ended: bool,
    /// Where the data of the picture's last scan stops, if no end marker stands there.
    unmarked_end: Option<usize>,
}

impl Outline {
    /// Segments are stepped over whole, so an embedded thumbnail's markers are not mistaken for the picture's.
    fn of(bytes: &[u8]) -> Self {
        let mut outline = Self::default();
        let mut next = next_marker(bytes, 2);
        while let Some((at, marker)) = next {
            outline.ended = marker == END;
            // A second picture is no part of the first.
            if outline.ended || (marker == START && outline.scans > 0) {
                break;
            }
            let body = if marker == START { Some(&[][..]) } else { segment(&bytes[at + 2..]) };
            let Some(body) = body else { break };
            let was_whole = outline.is_whole();
            outline.note(marker, body.get(2..).unwrap_or_default());
            next = next_marker(bytes, at + 2 + body.len());
            if !was_whole && outline.is_whole() {
                outline.unmarked_end = match next {
                    Some((_, END)) => None,
                    Some((at, _)) => Some(at),
                    // A last 0xff is half of the end marker.
                    None => Some(bytes.len() - usize::from(bytes.ends_with(&[0xff]))),
                };
            }
        }
        outline
    }

    fn is_whole(&self) -> bool {
        self.scans > 0 && self.missing.iter().all(|&(_, coefficients)| coefficients == 0)
    }

    fn note(&mut self, marker: u8, body: &[u8]) {
        match (marker, body) {
            (APP1, _) if self.scans > 0 => {}
            (APP1, [b'E', b'x', b'i', b'f', 0, _, exif @ ..]) => self.statements.exif(exif),
            (APP1, _) if body.starts_with(b"http://ns.adobe.com/xap/1.0/\0") => self.statements.xmp(body),
            // The start of a frame: precision, height, width and count, then three bytes for each component.
            (0xc0..=0xc2 | 0xc9 | 0xca, [_, _, _, _, _, _, components @ ..]) if self.scans == 0 => {
                self.progressive = marker & 3 == 2;
                self.missing = components.chunks(3).map(|component| (component[0], u64::MAX)).collect();
            }
            (SCAN, [_, components @ .., first, last, precision]) => {
                self.scans += 1;
                let finished = match (self.progressive, precision & 15) {
                    (false, _) => u64::MAX,
                    (true, 0) => (*first..=*last.min(&63)).fold(0, |bits, place| bits | 1 << place),
                    (true, _) => 0,
                };
                for (number, coefficients) in &mut self.missing {
                    if components.iter().step_by(2).any(|scanned| scanned == number) {
                        *coefficients &= !finished;
                    }
                }
            }
            (SCAN, _) => self.scans += 1,
            _ => {}
        }
    }
}

/// The place and code of the first marker from `at` on that may end a scan.
fn next_marker(bytes: &[u8], mut at: usize) -> Option<(usize, u8)> {
    loop {
        at += memchr::memchr(0xff, bytes.get(at..)?)?;
        match *bytes.get(at + 1)? {
            // An escaped data byte, padding, and the markers that stand within a scan.
            0x00 | 0xff | 0x01 | 0xd0..=0xd7 => at += 1,
            marker => return Some((at, marker)),
        }
    }
}

/// The segment at the start of `rest`, with the two bytes of its length.
fn segment(rest: &[u8]) -> Option<&[u8]> {
    rest.get(..usize::from(u16::from_be_bytes(*rest.first_chunk()?)))
}
