//! From any kind of clip to any other, in bounded memory.

use std::path::Path;

use ndarray::ArrayViewMut3;

use crate::folder::has_extension;
use crate::pixels::Format;
use crate::{
    Channels, Error, ReadOptions, Reader, Result, Sample, Selection, WriteOptions, Writer, npy, staged,
};

/// The element type of a `.npy` clip that [`convert`] writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dtype {
    /// In 0..=1.
    #[default]
    F32,
    /// In 0..=255.
    U8,
}

/// What [`convert`] takes from its input and how it writes it. By default it takes everything.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConvertOptions {
    frames: Selection,
    read: ReadOptions,
    write: WriteOptions,
    dtype: Dtype,
}

impl ConvertOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The frames to keep, in the order to write them.
    pub fn frames(self, frames: impl Into<Selection>) -> Self {
        Self { frames: frames.into(), ..self }
    }

    /// How the input is read. Its channels are the layout of whichever side is a `.npy` file.
    pub fn read(self, read: ReadOptions) -> Self {
        Self { read, ..self }
    }

    /// How a video or folder is written. Without a rate here, a video file keeps its own.
    pub fn write(self, write: WriteOptions) -> Self {
        Self { write, ..self }
    }

    /// The element type of a `.npy` output.
    pub fn dtype(self, dtype: Dtype) -> Self {
        Self { dtype, ..self }
    }
}

/// Copies frames from one clip to another, and returns their number. Either may be a video file, a folder
/// of frames or a `.npy` array. Sound is not kept.
///
/// # Errors
/// As [`Reader::read`] and [`Writer`]. No output is left.
pub fn convert(input: impl AsRef<Path>, output: impl AsRef<Path>, options: &ConvertOptions) -> Result<usize> {
    let mut reader = Reader::open_with(input, &options.read)?;
    let indices = reader.resolve(options.frames.clone())?;
    let output = output.as_ref();
    if indices.is_empty() {
        return Err(Error::input("no frames are selected"));
    }
    match (has_extension(output, &["npy"]), options.dtype) {
        (true, Dtype::F32) => write_array::<f32>(&mut reader, &indices, output),
        (true, Dtype::U8) => write_array::<u8>(&mut reader, &indices, output),
        (false, _) => write_clip(&mut reader, &indices, output, &options.write, |_, _| {}),
    }?;
    Ok(indices.len())
}

fn write_array<T: Sample>(reader: &mut Reader, indices: &[usize], output: &Path) -> Result<()> {
    let format = reader.format(indices)?;
    let [a, b, c] = format.shape();
    staged::write_file(output, |file| {
        npy::write_header::<T>(file, &[indices.len(), a, b, c])?;
        reader.for_each_batch::<T>(indices, format, |_, batch| {
            npy::write_values(file, &batch.into_raw_vec_and_offset().0)
        })
    })
}

/// Writes a video or a folder. `edit` gets each frame's index and its H,W,3 pixels on the way.
pub(crate) fn write_clip(
    reader: &mut Reader,
    indices: &[usize],
    output: &Path,
    options: &WriteOptions,
    mut edit: impl FnMut(usize, ArrayViewMut3<'_, u8>),
) -> Result<()> {
    let format = Format { channels: Channels::Last, ..reader.format(indices)? };
    let options =
        WriteOptions { channels: format.channels, fps: options.fps.or(reader.info().fps), ..options.clone() };
    let mut writer = Writer::create(output, &options)?;
    reader.for_each_batch(indices, format, |indices, mut batch| {
        indices.iter().zip(batch.outer_iter_mut()).try_for_each(|(&index, mut frame)| {
            edit(index, frame.view_mut());
            writer.push(&frame)
        })
    })?;
    writer.finish()
}
