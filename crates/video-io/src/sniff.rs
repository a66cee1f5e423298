//! What kind of file a path holds, by its content.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use image::ImageFormat;

use crate::error::about;
use crate::folder::has_extension;
use crate::frame::signature;
use crate::{Error, Result, npy};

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

pub(crate) fn content(path: &Path) -> Result<Content> {
    // Opening a pipe may block, and it could not be read a second time.
    if !path.metadata().map_err(Error::io)?.is_file() {
        return Err(Error::unsupported("not a regular file"));
    }
    let mut file = File::open(path).map_err(Error::io)?;
    let mut head = Vec::new();
    (&mut file).take(4096).read_to_end(&mut head).map_err(Error::io)?;
    let video_if = |moving| if moving { Content::Video } else { Content::Image };
    Ok(match signature::format(&head) {
        Ok(ImageFormat::Gif) => {
            let mut pictures = 0;
            let whole = walk_gif(BufReader::new(head.chain(file)), || {
                pictures += 1;
                pictures < 2
            });
            video_if(pictures > 1 || whole.is_err())
        }
        Ok(ImageFormat::Png) => video_if(is_animated_png(&head)),
        // A raw MJPEG stream is JPEG files end to end, and so is a photo with a depth map.
        Ok(ImageFormat::Jpeg) => video_if(has_extension(path, &["mjpeg", "mjpg"])),
        Ok(ImageFormat::WebP) if is_animated_webp(&head) => Content::AnimatedWebP,
        Ok(_) => Content::Image,
        Err(_) if signature::unsupported_image(&head).is_some() => Content::Image,
        Err(_) if head.is_empty() => Content::Empty,
        Err(_) if head.starts_with(npy::MAGIC) => Content::Array,
        Err(_) if starts_as_video(&head) => Content::Video,
        Err(_) => Content::Unknown,
    })
}

fn starts_as_video(head: &[u8]) -> bool {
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
