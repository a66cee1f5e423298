//! Video files, through FFmpeg.
//!
//! Opening a file lists its packets (`demux`, `index`) and checks that it is whole (`container`). A
//! `decoder` then gets from any frame number to that picture, and `colour` turns it into upright RGB.

mod colour;
mod container;
mod decoder;
mod demux;
mod index;
mod log;
mod read;
mod scaler;
mod session;
mod settings;
mod side_data;
mod sound;
mod tone;
mod write;

use std::sync::Once;

use fatwood_images::internal::catch_panic;

pub(crate) use self::read::VideoFile;
pub(crate) use self::sound::Stretch;
pub(crate) use self::write::VideoWriter;
use crate::{Error, Result};

/// Readies FFmpeg's error texts and its log, both of which belong to the whole process.
fn init() {
    static INIT: Once = Once::new();
    INIT.call_once(|| {
        log::forward();
        if let Err(error) = ffmpeg_next::init() {
            ::log::warn!("FFmpeg did not start cleanly: {error}");
        }
    });
}

pub(crate) fn version() -> String {
    let [_, major, minor, micro] = ffmpeg_next::codec::version().to_be_bytes();
    format!("libavcodec {major}.{minor}.{micro}, {}", ffmpeg_next::codec::license())
}

/// `what` failed with `error`. It is the content's fault, unless the operating system says otherwise.
fn failure(what: &str, error: ffmpeg_next::Error) -> Error {
    use ffmpeg_next::error::{EINVAL, EPERM};

    let kind = match error {
        // FFmpeg uses these two for content that it rejects; the second is its plain -1.
        ffmpeg_next::Error::Other { errno: EINVAL | EPERM } => return Error::data(what),
        ffmpeg_next::Error::Other { .. } => crate::ErrorKind::Io,
        _ => crate::ErrorKind::InvalidData,
    };
    Error::new(kind, format_args!("{what}: {error}"))
}

/// Looks at one of FFmpeg's enumerations. The bindings panic at a value that is newer than they are.
fn known<T>(what: &str, look: impl FnOnce() -> T) -> Result<T> {
    catch_panic(look)
        .map_err(|_| Error::unsupported(format_args!("the {what} is newer than this program knows")))
}

/// Whether a codec has no more to give until it is given more.
fn is_starved(error: ffmpeg_next::Error) -> bool {
    error == ffmpeg_next::Error::Other { errno: ffmpeg_next::error::EAGAIN }
}
