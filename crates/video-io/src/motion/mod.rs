//! `fatwood-motion` from file to file, in bounded memory.

mod flow;
mod track;

use std::path::Path;

use fatwood_files::check_apart;
use fatwood_images::internal::about;
use ndarray::ArrayView3;

pub use self::flow::{FlowOptions, write_flow};
pub use self::track::{TrackOptions, read_queries, track_clip};
use crate::convert::open_to_copy;
use crate::pixels::Format;
use crate::{Channels, Error, ErrorKind, ReadOptions, Reader, Result};

/// Forwards, a decoder goes on where it stopped, so a few frames at a time cost nothing more.
const FORWARD_BATCH: usize = 8;

const MAX_THREADS: usize = 1024;

/// Opens a clip for a `result` and perhaps a `drawing`, which must all be different files.
fn open(clip: &Path, result: &Path, drawing: Option<&Path>, options: &ReadOptions) -> Result<Reader> {
    about(result, || check_apart(result, [clip]).map_err(Error::io))?;
    if let Some(drawing) = drawing {
        about(drawing, || check_apart(drawing, [result]).map_err(Error::io))?;
        if drawing.components().eq(result.components()) {
            return Err(Error::input("the result and its drawing need a name each").at(drawing));
        }
    }
    open_to_copy(clip, drawing.unwrap_or(result), &options.clone().tone_map(options.tone_map.unwrap_or(true)))
}

/// Hands `work` the frames at `indices`, in that order, as H,W,3.
fn for_each_frame(
    reader: &mut Reader,
    indices: &[usize],
    format: Format,
    mut work: impl FnMut(ArrayView3<'_, u8>) -> Result<()>,
) -> Result<()> {
    let format = Format { channels: Channels::Last, ..format };
    let mut rest = indices;
    while !rest.is_empty() {
        let falling = rest.windows(2).take_while(|pair| pair[0] > pair[1]).count();
        let (run, later) = rest.split_at((falling + 1).max(FORWARD_BATCH).min(rest.len()));
        reader.for_each_batch(run, format, |_, batch| batch.outer_iter().try_for_each(&mut work))?;
        rest = later;
    }
    Ok(())
}

/// Runs `work` on so many `threads`, or for 0 on the current rayon pool.
fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    if threads == 0 {
        return work();
    }
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.min(MAX_THREADS)).build();
    pool.map_err(|error| Error::new(ErrorKind::Io, format_args!("cannot start {threads} threads: {error}")))?
        .install(work)
}

fn refusal(error: fatwood_motion::Error) -> Error {
    let is_size = error.kind() == fatwood_motion::ErrorKind::TooLarge;
    Error::new(if is_size { ErrorKind::TooLarge } else { ErrorKind::InvalidInput }, error)
}
