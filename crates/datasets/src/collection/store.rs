//! Where a collection's pixels are.

use std::iter;
use std::path::{Path, PathBuf};

use fatwood_video_io::{ReadOptions, Reader, is_video_path};
use ndarray::{ArrayViewD, Axis, Ix3};

use crate::names::text_of;
use crate::{Error, ErrorKind, Frame, Images, Result};

/// The `frame`-th of the `of` pictures that stand for an item of a [`Store`].
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) item: usize,
    pub(crate) frame: u32,
    pub(crate) of: u32,
}

impl Sample {
    pub(crate) fn whole(item: usize) -> Self {
        Self { item, frame: 0, of: 1 }
    }

    /// The middle of this sample's stretch of a clip of `frames`.
    fn index_in(self, frames: usize) -> usize {
        (2 * self.frame as usize + 1) * frames / (2 * self.of as usize)
    }
}

pub(crate) enum Store {
    /// N,C,H,W if there are four axes.
    Arrays(Images),
    Files(Vec<PathBuf>),
    #[cfg(feature = "parquet")]
    Packed(super::packed::Packed),
}

impl Store {
    pub(crate) fn is_clip(&self, item: usize) -> bool {
        matches!(self, Self::Files(paths) if is_video_path(&paths[item]))
    }

    pub(crate) fn name(&self, item: usize) -> String {
        match self {
            Self::Arrays(_) => format!("sample {item}"),
            Self::Files(paths) => text_of(&paths[item]),
            #[cfg(feature = "parquet")]
            Self::Packed(packed) => packed.name(item),
        }
    }

    /// Reads `samples`, which are all of one item, and at least one.
    pub(crate) fn read(&self, samples: &[Sample], visit: &mut dyn FnMut(Frame) -> Result<()>) -> Result<()> {
        let item = samples[0].item;
        let frame = match self {
            Self::Files(paths) if self.is_clip(item) => return clip(&paths[item], samples, visit),
            Self::Files(paths) => Frame::open(&paths[item]).map_err(Error::picture)?,
            #[cfg(feature = "parquet")]
            Self::Packed(packed) => Frame::decode(&packed.read(item)?)
                .map_err(|error| Error::picture(error).at(packed.name(item)))?,
            Self::Arrays(Images::U8(images)) => picture(images.index_axis(Axis(0), item))?,
            Self::Arrays(Images::F32(images)) => {
                let values = images.index_axis(Axis(0), item);
                let (least, most) = values.fold((f32::MAX, f32::MIN), |(a, b), &x| (a.min(x), b.max(x)));
                picture(values.mapv(|x| ((x - least) / (most - least) * 255.0).round() as u8).view())?
            }
        };
        iter::repeat_n(frame, samples.len()).try_for_each(visit)
    }
}

fn clip(path: &Path, samples: &[Sample], visit: &mut dyn FnMut(Frame) -> Result<()>) -> Result<()> {
    // The callers read several clips at once.
    let mut reader = Reader::open_with(path, &ReadOptions::new().threads(1)).map_err(Error::picture)?;
    let frames = reader.info().frames;
    let indices: Vec<_> = samples.iter().map(|sample| sample.index_in(frames)).collect();
    reader
        .frames(indices)
        .map_err(Error::picture)?
        .try_for_each(|timed| visit(timed.map_err(Error::picture)?.frame))
}

/// From H,W or C,H,W.
fn picture(values: ArrayViewD<'_, u8>) -> Result<Frame> {
    let planes = if values.ndim() == 2 { values.view().insert_axis(Axis(0)) } else { values.view() };
    let pixels = planes.into_dimensionality::<Ix3>().ok().map(|planes| planes.permuted_axes([1, 2, 0]));
    let rgb = pixels.as_ref().and_then(|pixels| pixels.broadcast((pixels.dim().0, pixels.dim().1, 3)));
    let rgb = rgb.ok_or_else(|| {
        let cause = format_args!("samples of shape {:?} are not grey or RGB pictures", values.shape());
        Error::new(ErrorKind::Unsupported, cause)
    })?;
    Frame::from_array(rgb.as_standard_layout().into_owned()).map_err(Error::picture)
}
