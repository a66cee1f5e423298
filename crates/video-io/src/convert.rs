//! From any kind of clip to any other, in bounded memory.

use std::path::Path;

use fatwood_files::{NewFile, check_apart, npy};
use fatwood_images::internal::{about, has_extension};

use crate::copy::{Copier, is_square, names_picture};
use crate::progress::Progress;
use crate::write::names_folder;
use crate::{Cut, Error, Info, ReadOptions, Reader, Result, Sample, Selection, WriteOptions};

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
    cut: Cut,
    read: ReadOptions,
    write: WriteOptions,
    dtype: Dtype,
    progress: Progress,
}

impl ConvertOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The frames to keep, in the order to write them.
    pub fn frames(self, frames: impl Into<Selection>) -> Self {
        Self { cut: self.cut.frames(frames), ..self }
    }

    /// The part to keep, also by time or at another rate. It replaces [`frames`](Self::frames).
    pub fn cut(self, cut: Cut) -> Self {
        Self { cut, ..self }
    }

    /// How the input is read. Its channels are the layout of whichever side is a `.npy` file.
    pub fn read(self, read: ReadOptions) -> Self {
        Self { read, ..self }
    }

    /// How a video or folder is written. A rate here changes the speed; without one, a video file keeps its own.
    pub fn write(self, write: WriteOptions) -> Self {
        Self { write, ..self }
    }

    /// The element type of a `.npy` output.
    pub fn dtype(self, dtype: Dtype) -> Self {
        Self { dtype, ..self }
    }

    /// Calls `progress(done, total)` after each frame.
    pub fn progress(self, progress: impl Fn(usize, usize) + Send + Sync + 'static) -> Self {
        Self { progress: Progress::new(progress), ..self }
    }
}

/// Copies frames from one clip to another, and returns their number. Either may be a video file, a folder
/// of frames or a `.npy` array. The output may also be one picture, which is of the first frame unless
/// the [`Cut`] names another.
///
/// A video file keeps the shape that a player shows and, at its own speed, its time stamps and sound. HDR is
/// [tone-mapped](ReadOptions::tone_map), except into an array.
///
/// # Errors
/// As [`Reader::read`] and [`Writer`](crate::Writer), or if the output is the input. No output is left.
pub fn convert(input: impl AsRef<Path>, output: impl AsRef<Path>, options: &ConvertOptions) -> Result<usize> {
    let output = output.as_ref();
    let mut reader = open_to_copy(input.as_ref(), output, &options.read)?;
    let cut = if names_picture(output) { options.cut.or_first() } else { options.cut.clone() };
    let plan = cut.plan(&reader)?;
    let mut count = options.progress.counter(plan.indices.len());
    match (names_array(output), options.dtype) {
        (true, Dtype::F32) => write_array::<f32>(&mut reader, &plan.indices, output, count),
        (true, Dtype::U8) => write_array::<u8>(&mut reader, &plan.indices, output, count),
        (false, _) => {
            Copier::start(&reader, &plan, output, &options.write)?.run(&mut reader, &plan, |_, _| count())
        }
    }?;
    Ok(plan.indices.len())
}

fn names_array(path: &Path) -> bool {
    has_extension(path, &["npy"])
}

/// Opens `input`, and says how its copy at `output` will look different.
pub(crate) fn open_to_copy(input: &Path, output: &Path, options: &ReadOptions) -> Result<Reader> {
    about(output, || check_apart(output, [input]).map_err(Error::io))?;
    let tone_map = options.tone_map.unwrap_or(!names_array(output));
    let reader = Reader::open_with(input, &options.clone().tone_map(tone_map))?;
    let info = reader.info();
    let name = input.display();
    match (info.hdr, options.tone_map) {
        (Some(hdr), None) if tone_map => log::info!("{name} is HDR ({hdr}); the copy is tone-mapped to SDR"),
        (Some(hdr), None) => log::warn!(
            "{name} is HDR ({hdr}), whose values look pale; --tone-map (ReadOptions::tone_map) converts them"
        ),
        _ => {}
    }
    let aspect = info.pixel_aspect.unwrap_or(1.0);
    if let Some([height, width]) = options.resolution.filter(|&size| looks_swapped(size, &info)) {
        log::warn!(
            "sizes are height x width, so {height}x{width} gives {name} another shape; {width}x{height} is nearer its own"
        );
    }
    let is_video = !(names_array(output) || names_folder(output) || names_picture(output));
    if !is_square(aspect) && options.resolution.is_none() && !is_video {
        log::warn!(
            "{name} has pixels {aspect:.3} times as wide as high, which only a video file can state; \
             a size of {}x{:.0} gives the shape that a player shows",
            info.height,
            info.width as f64 * aspect
        );
    }
    Ok(reader)
}

/// Whether `size` makes a portrait of a landscape clip, or the other way round.
fn looks_swapped([height, width]: [usize; 2], info: &Info) -> bool {
    height != width && height.cmp(&width) == info.width.cmp(&info.height)
}

fn write_array<T: Sample>(
    reader: &mut Reader,
    indices: &[usize],
    output: &Path,
    mut count: impl FnMut(),
) -> Result<()> {
    let format = reader.format(indices)?;
    let [a, b, c] = format.shape();
    about(output, || {
        let mut file = NewFile::create(output).map_err(Error::output)?;
        npy::write_header::<T>(&mut file, &[indices.len(), a, b, c]).map_err(Error::io)?;
        reader.for_each_batch::<T>(indices, format, |indices, batch| {
            indices.iter().for_each(|_| count());
            npy::write_values(&mut file, &batch.into_raw_vec_and_offset().0).map_err(Error::io)
        })?;
        file.commit().map_err(Error::io)
    })
}
