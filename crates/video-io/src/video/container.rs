//! Whether a file is as long as its own structure says. FFmpeg reads a cut-off file as a shorter one.

use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};

use crate::sniff::{transport_packet_bytes, walk_gif};
use crate::{Error, Result};

/// Checks a file of `len` bytes that FFmpeg reads as `format`, and says whether it knew how.
pub(super) fn check(format: &str, file: impl Read + Seek, len: u64) -> Result<bool> {
    let mut file = BufReader::new(file);
    let outcome = match format.split(',').next() {
        Some("mov") => boxes(&mut file, len),
        Some("matroska") => elements(&mut file, len),
        Some("avi") => riff_chunks(&mut file, len),
        Some("mpegts") => transport_packets(&mut file, len),
        Some("ogg") => ogg_pages(&mut file, len),
        Some("gif") => walk_gif(file, || true),
        _ => return Ok(false),
    };
    match outcome {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(cut_off()),
        Err(error) if error.kind() == ErrorKind::InvalidData => Err(Error::data("the file is damaged")),
        Err(error) => Err(Error::io(error)),
    }
}

pub(super) fn cut_off() -> Error {
    Error::data("the file is cut off")
}

/// The end of `size` bytes that start at `start`, if it is within the file.
fn end_within(start: u64, size: u64, len: u64) -> io::Result<u64> {
    start.checked_add(size).filter(|&end| end <= len).ok_or(ErrorKind::UnexpectedEof.into())
}

fn bytes<const N: usize>(file: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    file.read_exact(&mut bytes).map(|()| bytes)
}

/// MP4 and QuickTime. Cameras append data of their own, so only the boxes that hold the clip must fit.
fn boxes(file: &mut (impl Read + Seek), len: u64) -> io::Result<()> {
    let mut at = 0;
    let mut awaiting_data = false;
    while len - at >= 8 {
        file.seek(SeekFrom::Start(at))?;
        let size = u32::from_be_bytes(bytes(file)?);
        let name = bytes(file)?;
        let size = if size == 1 { u64::from_be_bytes(bytes(file)?) } else { size.into() };
        awaiting_data = &name == b"moof" || (awaiting_data && &name != b"mdat");
        match end_within(at, size, len) {
            Ok(end) if size >= 8 => at = end,
            Err(error) if matches!(&name, b"moov" | b"moof" | b"mdat") => return Err(error),
            _ => break,
        }
    }
    if awaiting_data { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
}

/// Matroska and WebM, down to each block: FFmpeg skips a damaged stretch without an error.
fn elements(file: &mut BufReader<impl Read + Seek>, len: u64) -> io::Result<()> {
    const SEGMENT: u64 = 0x0853_8067;
    const CLUSTER: u64 = 0x0f43_b675;

    let mut at = 0;
    let mut segment_end = len;
    let mut cluster_end = 0;
    while at < segment_end {
        let (id, id_bytes) = variable_integer(file)?;
        let (size, size_bytes) = variable_integer(file)?;
        let limit = if at < cluster_end { cluster_end } else { segment_end };
        at += u64::from(id_bytes + size_bytes);
        // A recorder that cannot go back leaves the sizes of these two open.
        if size == (1 << (7 * size_bytes)) - 1 && matches!(id, SEGMENT | CLUSTER) {
            continue;
        }
        let end = end_within(at, size, len)?;
        match id {
            _ if id_bytes > 4 || end > limit => return Err(ErrorKind::InvalidData.into()),
            SEGMENT => segment_end = end,
            CLUSTER => cluster_end = end,
            _ => {
                file.seek_relative(size.cast_signed())?;
                at = end;
            }
        }
    }
    Ok(())
}

/// A number whose leading zero bits say how many more bytes it has; and its length.
fn variable_integer(file: &mut impl Read) -> io::Result<(u64, u32)> {
    let [first @ (1..)] = bytes(file)? else { return Err(ErrorKind::InvalidData.into()) };
    let len = first.leading_zeros() + 1;
    let mut value = u64::from(first) & (0xff >> len);
    for _ in 1..len {
        value = value << 8 | u64::from(u8::from_be_bytes(bytes(file)?));
    }
    Ok((value, len))
}

/// AVI, which has a further chunk for each gigabyte.
fn riff_chunks(file: &mut (impl Read + Seek), len: u64) -> io::Result<()> {
    let mut at = 0;
    while at + 8 <= len {
        file.seek(SeekFrom::Start(at))?;
        let name = bytes(file)?;
        let size = u32::from_le_bytes(bytes(file)?);
        if &name != b"RIFF" || size == u32::MAX {
            break;
        }
        at = end_within(at + 8, size.into(), len)?.next_multiple_of(2);
    }
    Ok(())
}

/// Ogg, whose last page says that it is the last.
fn ogg_pages(file: &mut BufReader<impl Read + Seek>, len: u64) -> io::Result<()> {
    let mut at = 0;
    let mut ended = false;
    while at + 27 <= len {
        let [b'O', b'g', b'g', b'S', _, flags, .., segments] = bytes::<27>(file)? else { break };
        let mut sizes = vec![0; segments.into()];
        file.read_exact(&mut sizes)?;
        let size: u64 = sizes.into_iter().map(u64::from).sum();
        at = end_within(at + 27 + u64::from(segments), size, len)?;
        ended = flags & 4 != 0;
        file.seek_relative(size.cast_signed())?;
    }
    if ended { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

/// A transport stream states no length, but its packets all have one size.
fn transport_packets(file: &mut impl Read, len: u64) -> io::Result<()> {
    let mut head = Vec::new();
    file.take(1024).read_to_end(&mut head)?;
    match transport_packet_bytes(&head) {
        Some(size) if !len.is_multiple_of(size as u64) => Err(ErrorKind::UnexpectedEof.into()),
        _ => Ok(()),
    }
}
