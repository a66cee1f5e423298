//! What kind of file a path holds, by its content or by its name.

use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use fatwood_files::npy;
use fatwood_images::Format;
use fatwood_images::internal::{about, has_extension, list};

use crate::{Error, Result};

const VIDEO_EXTENSIONS: [&str; 14] =
    ["3gp", "avi", "flv", "m2ts", "m4v", "mkv", "mov", "mp4", "mpeg", "mpg", "mts", "ogv", "webm", "wmv"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Empty,
    Array,
    Image,
    /// Still to [`Frame::open`](crate::Frame::open), and no clip that can be read.
    AnimatedWebP,
    Video,
    /// Perhaps one of FFmpeg's rarer formats.
    Unknown,
}

/// Whether the file starts as a video does, whatever its extension says. It needs no FFmpeg.
///
/// The common containers and raw streams are known. An animated GIF or PNG is a video; one of a single
/// picture, a HEIC photo and a folder are not.
///
/// # Errors
/// If the file cannot be read.
pub fn is_video_file(path: impl AsRef<Path>) -> Result<bool> {
    let path = path.as_ref();
    about(path, || Ok(!path.is_dir() && content(path)? == Content::Video))
}

/// Whether `path` has the extension of a common video container, in any case. The file is not looked at.
pub fn is_video_path(path: &Path) -> bool {
    has_extension(path, &VIDEO_EXTENSIONS)
}

/// As [`list_frames`](crate::list_frames), for the files that [`is_video_path`] chooses.
///
/// # Errors
/// If the folder cannot be read.
pub fn list_videos(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    list(folder.as_ref(), &VIDEO_EXTENSIONS)
}

/// Whether a file that starts with `head` has the mark of a picture's format.
pub fn is_image_start(head: &[u8]) -> bool {
    Format::of(head).is_some()
}

pub(crate) fn content(path: &Path) -> Result<Content> {
    let mut file = fatwood_files::open(path).map_err(Error::io)?;
    let mut head = Vec::new();
    (&mut file).take(4096).read_to_end(&mut head).map_err(Error::io)?;
    let video_if = |moving| if moving { Content::Video } else { Content::Image };
    Ok(match Format::of(&head) {
        Some(Format::Gif) => {
            let mut pictures = 0;
            let whole = walk_gif(BufReader::new(head.chain(file)), || {
                pictures += 1;
                pictures < 2
            });
            video_if(pictures > 1 || whole.is_err())
        }
        Some(Format::Png) => video_if(is_animated_png(&head)),
        // A raw MJPEG stream is JPEG files end to end, and so is a photo with a depth map.
        Some(Format::Jpeg) => video_if(has_extension(path, &["mjpeg", "mjpg"])),
        Some(Format::WebP) if is_animated_webp(&head) => Content::AnimatedWebP,
        Some(Format::Netpbm) => video_if(is_netpbm_stream(&head, file.metadata().map_err(Error::io)?.len())),
        Some(_) => Content::Image,
        None if head.is_empty() => Content::Empty,
        None if head.starts_with(npy::MAGIC) => Content::Array,
        None if is_video_start(&head) => Content::Video,
        None => Content::Unknown,
    })
}

/// Whether a file that starts with `head` has the mark of a video's container or stream. A HEIC photo has too.
pub fn is_video_start(head: &[u8]) -> bool {
    const MARKS: [(usize, &[u8]); 17] = [
        (4, b"ftyp"), // MP4 and QuickTime, by the boxes that they start with
        (4, b"moov"),
        (4, b"mdat"),
        (4, b"wide"),
        (4, b"free"),
        (0, b"\x1a\x45\xdf\xa3"), // Matroska and WebM
        (8, b"AVI "),
        (0, b"FLV\x01"),
        (0, b"OggS"),
        (0, b"\x30\x26\xb2\x75"), // ASF
        (0, b"\x06\x0e\x2b\x34"), // MXF
        (0, b"\0\0\x01"),         // MPEG program streams, and raw streams
        (0, b"\0\0\0\x01"),
        (0, b"YUV4MPEG2"),
        (0, b"DKIF"),
        (0, b"nut/multimedia"),
        (0, b"#EXTM3U"),
    ];
    MARKS.iter().any(|(at, mark)| head.get(*at..).is_some_and(|rest| rest.starts_with(mark)))
        || transport_packet_bytes(head).is_some()
}

/// The packet size of an MPEG transport stream, plain or with a camcorder's time codes.
pub(crate) fn transport_packet_bytes(head: &[u8]) -> Option<usize> {
    [188, 192].into_iter().find(|size| (0..3).all(|n| head.get(size - 188 + n * size) == Some(&0x47)))
}

/// Whether a file of `len` bytes has room for a second picture, as when FFmpeg writes them end to end.
fn is_netpbm_stream(head: &[u8], len: u64) -> bool {
    let picture_bytes = || {
        let mut lines = head.split_inclusive(|&byte| byte == b'\n').map(|line| str::from_utf8(line).ok());
        let magic = lines.next()??;
        let size = lines.next()??;
        let white = lines.next()??;
        let channels = [("P5\n", 1), ("P6\n", 3)].into_iter().find(|&(mark, _)| mark == magic)?.1;
        let depth = if white.trim_end().parse::<u16>().ok()? > 255 { 2 } else { 1 };
        let samples = size
            .split_whitespace()
            .try_fold(channels * depth, |bytes: u64, side| bytes.checked_mul(side.parse().ok()?));
        samples?.checked_add((magic.len() + size.len() + white.len()) as u64)
    };
    picture_bytes().is_some_and(|bytes| len > bytes && len.is_multiple_of(bytes))
}

fn is_animated_png(head: &[u8]) -> bool {
    let mut rest = head.get(8..);
    while let Some([a, b, c, d, chunk @ ..]) = rest {
        if let Some(control) = chunk.strip_prefix(b"acTL") {
            return !control.starts_with(&1u32.to_be_bytes());
        }
        rest = chunk.get((u32::from_be_bytes([*a, *b, *c, *d]) as usize).saturating_add(8)..);
    }
    false
}

fn is_animated_webp(head: &[u8]) -> bool {
    head.get(12..16) == Some(b"VP8X") && head.get(20).is_some_and(|flags| flags & 2 != 0)
}

/// Steps over a GIF's blocks up to its trailer, or until `on_picture` returns false.
pub(crate) fn walk_gif(mut file: impl Read, mut on_picture: impl FnMut() -> bool) -> io::Result<()> {
    let mut buffer = [0; 3 << 8];
    // Steps over `len` bytes, and gives the last of them.
    let mut step = |len: usize| file.read_exact(&mut buffer[..len]).map(|()| buffer[len.saturating_sub(1)]);
    let palette_bytes = |flags: u8| if flags & 0x80 == 0 { 0 } else { 6 << (flags & 7) };

    let flags = step(11)?;
    step(2)?;
    step(palette_bytes(flags))?;
    loop {
        match step(1)? {
            b';' => return Ok(()),
            b',' if !on_picture() => return Ok(()),
            b',' => step(9).and_then(|flags| step(palette_bytes(flags)))?,
            b'!' => 0,
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        step(1)?;
        while let len @ 1.. = step(1)? {
            step(len.into())?;
        }
    }
}
