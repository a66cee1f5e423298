//! Inputs that are read once: standard input, a shell's `<(command)`, and lists.

use std::io::{self, Cursor, Read};
use std::iter::once_with;
use std::path::{Path, PathBuf};

use fatwood_video_io::{is_image_start, is_video_start};

use super::folders::Walk;
use super::names::Names;
use super::{Failure, Listing, Source};

/// The most that is held of a picture from a pipe, or of a list.
const MAX_BYTES: u64 = 1 << 30;
/// What one read may bring of a stream, to tell its kind by.
const HEAD_BYTES: usize = 4096;

pub(super) fn is_standard_input(path: &Path) -> bool {
    (path == "-" || path == "/dev/stdin") && !path.is_file()
}

pub(super) fn is_pipe(path: &Path) -> bool {
    is_standard_input(path) || path.parent().is_some_and(|folder| folder == "/dev/fd") && !path.is_file()
}

/// The files that the list at `path` names. It is opened when the first is asked for.
pub(super) fn names(path: PathBuf, walk: Walk) -> Listing {
    lazily(path, move |path| Ok(listed(open(path)?, path, walk)))
}

/// The picture that comes through a pipe, or else the files that it names.
pub(super) fn picture_or_names(path: PathBuf, walk: Walk) -> Listing {
    lazily(path, move |path| {
        let mut pipe = open(path)?;
        let head = head(&mut pipe)?;
        let is_picture = is_image_start(&head) && !is_text(&head);
        if !is_picture && is_video_start(&head) && !is_text(&head) {
            return Err(io::Error::other("a video must be named, not piped"));
        }
        let whole = Cursor::new(head).chain(pipe);
        if !is_picture {
            return Ok(listed(whole, path, walk));
        }
        let mut bytes = Vec::new();
        if whole.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(io::Error::other(format!("the picture is over {MAX_BYTES} bytes")));
        }
        Ok(Box::new([Ok(Source { bytes: Some(bytes), ..Source::file(path.into(), None) })].into_iter()))
    })
}

/// The first bytes. A name is answered before more come, so no more is waited for than a line or a format's mark.
fn head(pipe: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    let mut buffer = [0; HEAD_BYTES];
    while head.len() < 32 && !(is_text(&head) && head.ends_with(b"\n")) {
        match pipe.read(&mut buffer)? {
            0 => break,
            count => head.extend(&buffer[..count]),
        }
    }
    Ok(head)
}

/// `BMW.jpg` starts as a bitmap does. Netpbm alone starts with text.
fn is_text(head: &[u8]) -> bool {
    let is_netpbm =
        matches!(head, [b'P', b'1'..=b'7', b'\n' | b'\r', ..] | [b'P', b'1'..=b'7', b' ', b'0'..=b'9', ..]);
    let head = &head[..head.len().min(32)];
    // NUL may part names, but two in a row do not, and a bitmap's header has those.
    let is_list_of_bm = head.starts_with(b"BM") && !head.windows(2).any(|pair| pair == [0, 0]);
    let has_controls = !is_list_of_bm && head.iter().any(|byte| matches!(byte, 0..=8 | 14..=26));
    !is_netpbm && !has_controls && !head.starts_with(b"\xff\xd8")
}

fn open(path: &Path) -> io::Result<Box<dyn Read + Send>> {
    Ok(match is_standard_input(path) {
        true => Box::new(io::stdin()),
        false => Box::new(Cursor::new(fatwood_files::read(path, MAX_BYTES)?)),
    })
}

fn listed(list: impl Read + Send + 'static, path: &Path, walk: Walk) -> Listing {
    let path = path.to_owned();
    Box::new(Names::new(list).flat_map(move |name| match name {
        Ok(name) => walk.files_of(name),
        Err(error) => vec![Err(Failure::new(&path, error))],
    }))
}

fn lazily(path: PathBuf, start: impl FnOnce(&Path) -> io::Result<Listing> + Send + 'static) -> Listing {
    let failed = |path: &Path, error| Box::new([Err(Failure::new(path, error))].into_iter()) as Listing;
    Box::new(once_with(move || start(&path).unwrap_or_else(|error| failed(&path, error))).flatten())
}
