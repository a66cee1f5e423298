//! A copy of a clip's frames as a video file, a folder or one picture, which looks and sounds as the clip does.

use std::path::{Path, PathBuf};

use fatwood_files::{check_apart, check_writable};
use fatwood_images::internal::about;
use ndarray::{ArrayRef3, ArrayViewMut3};

use crate::cut::Plan;
use crate::pixels::Format;
use crate::write::{Heritage, names_folder};
use crate::write_options::PIXEL_ASPECTS;
use crate::{Channels, Error, Info, Reader, Result, WriteOptions, Writer, list_frames, write_frame};

pub(crate) struct Copier {
    pub(crate) format: Format,
    sink: Sink,
}

enum Sink {
    Clip(Box<Writer>),
    Picture(PathBuf),
}

pub(crate) fn names_picture(path: &Path) -> bool {
    !names_folder(path)
        && path.extension().is_some_and(|name| fatwood_images::Format::for_writing(name).is_ok())
}

pub(crate) fn is_square(pixel_aspect: f64) -> bool {
    (pixel_aspect - 1.0).abs() < 0.005
}

/// The pixels that show a clip of other than square ones in its own shape, at another `size`.
fn pixel_aspect_at(info: &Info, size: [usize; 2]) -> Option<f64> {
    let stored = info.pixel_aspect.filter(|&aspect| aspect != 1.0)?;
    let aspect = stored * (info.width * size[0]) as f64 / (info.height * size[1]) as f64;
    (!is_square(aspect) && PIXEL_ASPECTS.contains(&aspect)).then_some(aspect)
}

impl Copier {
    /// Refuses an `output` that will not do, before any frame is decoded.
    pub(crate) fn start(reader: &Reader, plan: &Plan, output: &Path, options: &WriteOptions) -> Result<Self> {
        let format = Format { channels: Channels::Last, ..reader.format(&plan.indices)? };
        if names_picture(output) {
            if let count @ 2.. = plan.indices.len() {
                let cause = format_args!(
                    "a picture holds one frame, not {count}; name a video, or a folder ending in /"
                );
                return Err(Error::input(cause).at(output));
            }
            about(output, || check_writable(output).map_err(Error::output))?;
            return Ok(Self { format, sink: Sink::Picture(output.into()) });
        }
        if options.overwrite && output.is_dir() {
            // The input may be one of the frames that would go.
            for frame in list_frames(output)? {
                about(&frame, || check_apart(&frame, [reader.path()]).map_err(Error::io))?;
            }
        }
        let info = reader.info();
        // Another rate changes the speed, which neither the time stamps nor the sound would fit.
        let is_own = |fps: f64| options.fps.is_none_or(|wanted| (wanted / fps - 1.0).abs() < 1e-5);
        let pace =
            plan.pace.as_ref().filter(|pace| is_own(pace.fps) && (info.fps.is_some() || pace.is_thinned));
        let heritage = Heritage {
            numbers: options.keep_numbers.then(|| plan.indices.clone()),
            times: pace.filter(|pace| !pace.is_even).map(|pace| pace.times.clone()),
            #[cfg(feature = "video")]
            sound: pace
                .filter(|_| options.sound)
                .and_then(|pace| reader.sound(pace.start, *pace.times.last()?)),
        };
        let options = WriteOptions {
            channels: format.channels,
            fps: options.fps.or(pace.map(|pace| pace.fps.clamp(0.001, 10_000.0))).or(info.fps),
            pixel_aspect: options.pixel_aspect.or_else(|| pixel_aspect_at(&info, format.size)),
            ..options.clone()
        };
        Ok(Self { format, sink: Sink::Clip(Box::new(Writer::create_with(output, &options, heritage)?)) })
    }

    /// Takes H,W,3.
    pub(crate) fn push(&mut self, frame: &ArrayRef3<u8>) -> Result<()> {
        match &mut self.sink {
            Sink::Clip(writer) => writer.push(frame),
            Sink::Picture(path) => write_frame(path, frame, Channels::Last),
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        match self.sink {
            Sink::Clip(writer) => writer.finish(),
            Sink::Picture(_) => Ok(()),
        }
    }

    /// Writes all frames. `edit` gets each one's number in the copy and its H,W,3 pixels on the way.
    pub(crate) fn run(
        mut self,
        reader: &mut Reader,
        plan: &Plan,
        mut edit: impl FnMut(usize, ArrayViewMut3<'_, u8>),
    ) -> Result<()> {
        let mut number = 0;
        reader.for_each_batch(&plan.indices, self.format, |_, mut batch| {
            batch.outer_iter_mut().try_for_each(|mut frame| {
                edit(number, frame.view_mut());
                number += 1;
                self.push(&frame)
            })
        })?;
        self.finish()
    }
}
