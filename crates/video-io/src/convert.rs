//! From any kind of clip to any other, in bounded memory.

use std::path::Path;

use fatwood_files::{NewFile, check_apart, npy};
use fatwood_images::internal::{about, has_extension};
use ndarray::ArrayViewMut3;

use crate::pixels::Format;
use crate::write::{PIXEL_ASPECTS, names_folder};
use crate::{
    Channels, Error, Info, ReadOptions, Reader, Result, Sample, Selection, WriteOptions, Writer, list_frames,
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
/// A video file keeps the shape that a player shows. HDR is [tone-mapped](ReadOptions::tone_map), except
/// into an array.
///
/// # Errors
/// As [`Reader::read`] and [`Writer`], or if the output is the input. No output is left.
pub fn convert(input: impl AsRef<Path>, output: impl AsRef<Path>, options: &ConvertOptions) -> Result<usize> {
    let output = output.as_ref();
    let mut reader = open_to_copy(input.as_ref(), output, &options.read)?;
    let indices = reader.resolve(options.frames.clone())?;
    if indices.is_empty() {
        return Err(Error::input("no frames are selected"));
    }
    match (names_array(output), options.dtype) {
        (true, Dtype::F32) => write_array::<f32>(&mut reader, &indices, output),
        (true, Dtype::U8) => write_array::<u8>(&mut reader, &indices, output),
        (false, _) => write_clip(&mut reader, &indices, output, &options.write, |_, _| {}),
    }?;
    Ok(indices.len())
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
    if !is_square(aspect) && options.resolution.is_none() && (names_array(output) || names_folder(output)) {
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

fn is_square(pixel_aspect: f64) -> bool {
    (pixel_aspect - 1.0).abs() < 0.005
}

/// The pixels that show a clip of other than square ones in its own shape, at another `size`.
fn pixel_aspect_at(info: &Info, size: [usize; 2]) -> Option<f64> {
    let stored = info.pixel_aspect.filter(|&aspect| aspect != 1.0)?;
    let aspect = stored * (info.width * size[0]) as f64 / (info.height * size[1]) as f64;
    (!is_square(aspect) && PIXEL_ASPECTS.contains(&aspect)).then_some(aspect)
}

fn write_array<T: Sample>(reader: &mut Reader, indices: &[usize], output: &Path) -> Result<()> {
    let format = reader.format(indices)?;
    let [a, b, c] = format.shape();
    about(output, || {
        let mut file = NewFile::create(output).map_err(Error::output)?;
        npy::write_header::<T>(&mut file, &[indices.len(), a, b, c]).map_err(Error::io)?;
        reader.for_each_batch::<T>(indices, format, |_, batch| {
            npy::write_values(&mut file, &batch.into_raw_vec_and_offset().0).map_err(Error::io)
        })?;
        file.commit().map_err(Error::io)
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
    if options.overwrite && output.is_dir() {
        // The input may be one of the frames that would go.
        for frame in list_frames(output)? {
            about(&frame, || check_apart(&frame, [reader.path()]).map_err(Error::io))?;
        }
    }
    let format = Format { channels: Channels::Last, ..reader.format(indices)? };
    let info = reader.info();
    let options = WriteOptions {
        channels: format.channels,
        fps: options.fps.or(info.fps),
        pixel_aspect: options.pixel_aspect.or_else(|| pixel_aspect_at(&info, format.size)),
        ..options.clone()
    };
    let mut writer = Writer::create(output, &options)?;
    reader.for_each_batch(indices, format, |indices, mut batch| {
        indices.iter().zip(batch.outer_iter_mut()).try_for_each(|(&index, mut frame)| {
            edit(index, frame.view_mut());
            writer.push(&frame)
        })
    })?;
    writer.finish()
}
