//! The ways in which a file states its orientation: EXIF and XMP, and where PNG and WebP keep them.

use std::io::Read;

use flate2::bufread::ZlibDecoder;
use memchr::memmem;

use crate::orientation::Orientation;

/// How much compressed text is unpacked for one file.
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// The first orientation of each kind that a file has. Damaged metadata states none, and is no error.
#[derive(Default)]
pub(super) struct Statements {
    pub(super) exif: Option<u32>,
    xmp: Option<u32>,
}

impl Statements {
    pub(super) fn exif(&mut self, block: &[u8]) {
        self.exif = self.exif.or_else(|| in_exif(block));
    }

    pub(super) fn xmp(&mut self, packet: &[u8]) {
        self.xmp = self.xmp.or_else(|| in_xmp(packet));
    }

    /// EXIF wins, as in Pillow: a program that turns the pixels often resets it and leaves the XMP.
    pub(super) fn orientation(&self) -> Orientation {
        self.exif.or(self.xmp).map(Orientation::from_exif).unwrap_or_default()
    }
}

/// The tag in the first directory. Later ones describe the thumbnail.
fn in_exif(mut block: &[u8]) -> Option<u32> {
    const ORIENTATION: u32 = 274;

    // JPEG's signature, which some programs copy into other formats.
    while let Some(rest) = block.strip_prefix(b"Exif\0\0") {
        block = rest;
    }
    let big_endian = match block.first_chunk()? {
        b"MM" => true,
        b"II" => false,
        _ => return None,
    };
    let number = |at: usize, len: usize| {
        let bytes = block.get(at..)?.get(..len)?.iter();
        let append = |value: u32, &byte: &u8| value << 8 | u32::from(byte);
        Some(if big_endian { bytes.fold(0, append) } else { bytes.rfold(0, append) })
    };
    let directory = number(4, 4)? as usize;
    let mut entries = (0..number(directory, 2)? as usize).map(|entry| directory + 2 + 12 * entry);
    let entry = entries.find(|&entry| number(entry, 2) == Some(ORIENTATION))?;
    // It should be a short, but bytes and longs occur, signed or not.
    let len = match number(entry + 2, 2)? {
        1 | 6 => 1,
        3 | 8 => 2,
        4 | 9 => 4,
        _ => return None,
    };
    number(entry + 8, len)
}

/// An attribute or an element. The packet is only searched, since few programs mind whether it is well formed.
fn in_xmp(packet: &[u8]) -> Option<u32> {
    const NAME: &[u8] = b"tiff:Orientation";

    memmem::find_iter(packet, NAME).find_map(|at| {
        let value = match packet[at + NAME.len()..].trim_ascii_start() {
            [b'=', quoted @ ..] => quoted.trim_ascii_start().get(1..)?,
            [b'>', content @ ..] => content,
            _ => return None,
        };
        char::from(*value.trim_ascii_start().first()?).to_digit(10)
    })
}

/// From chunks before or after the pixels.
pub(super) fn of_png(bytes: &[u8]) -> Orientation {
    let mut statements = Statements::default();
    let mut budget = MAX_TEXT_BYTES;
    let mut rest = bytes.get(8..).unwrap_or_default();
    while let Some(([a, b, c, d, name @ ..], after)) = rest.split_first_chunk::<8>() {
        let len = u32::from_be_bytes([*a, *b, *c, *d]) as usize;
        let Some((body, after)) = after.split_at_checked(len) else { break };
        match name {
            b"IEND" => break,
            b"eXIf" | b"exIf" => statements.exif(body),
            b"tEXt" | b"zTXt" | b"iTXt" => _ = note_text(&mut statements, name, body, &mut budget),
            _ => {}
        }
        rest = after.get(4..).unwrap_or_default();
    }
    statements.orientation()
}

fn note_text(statements: &mut Statements, kind: &[u8], body: &[u8], budget: &mut u64) -> Option<()> {
    let (keyword, rest) = body.split_at(memchr::memchr(0, body)?);
    let mut text = || {
        let (compressed, text) = match kind {
            b"tEXt" => (false, rest.get(1..)?),
            b"zTXt" => (true, rest.get(2..)?),
            // A flag and a method, then a language and a translated keyword.
            _ => (*rest.get(1)? != 0, rest.get(3..)?.splitn(3, |&byte| byte == 0).nth(2)?),
        };
        if !compressed {
            return Some(text.to_vec());
        }
        let mut unpacked = Vec::new();
        _ = ZlibDecoder::new(text).take(*budget).read_to_end(&mut unpacked);
        *budget -= unpacked.len() as u64;
        Some(unpacked)
    };
    match keyword {
        b"XML:com.adobe.xmp" => statements.xmp(&text()?),
        b"exif" => statements.exif(&text()?),
        b"Raw profile type exif" | b"Raw profile type APP1" => statements.exif(&raw_profile(&text()?)?),
        b"Raw profile type xmp" => statements.xmp(&raw_profile(&text()?)?),
        _ => {}
    }
    Some(())
}

/// ImageMagick's form: a line break, lines for a name and a length, then lines of hexadecimal digits.
fn raw_profile(text: &[u8]) -> Option<Vec<u8>> {
    let lines = text.splitn(4, |&byte| byte == b'\n').nth(3)?;
    let digits: Vec<u8> =
        lines.iter().filter_map(|&byte| Some(char::from(byte).to_digit(16)? as u8)).collect();
    Some(digits.as_chunks().0.iter().map(|[high, low]| high << 4 | low).collect())
}

pub(super) fn of_webp(bytes: &[u8]) -> Orientation {
    let mut statements = Statements::default();
    let mut rest = bytes.get(12..).unwrap_or_default();
    while let Some(([name @ .., a, b, c, d], after)) = rest.split_first_chunk::<8>() {
        let len = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
        let Some((body, after)) = after.split_at_checked(len) else { break };
        match name {
            b"EXIF" => statements.exif(body),
            b"XMP " => statements.xmp(body),
            _ => {}
        }
        rest = after.get(len % 2..).unwrap_or_default();
    }
    statements.orientation()
}
