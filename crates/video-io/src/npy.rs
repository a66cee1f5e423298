//! A clip that is stored as an array of four axes.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use fatwood_files::npy::{self, Kind, Number};
use fatwood_images::internal::zeroed;
use ndarray::{Array4, ArrayD, ArrayView3, Axis, IxDyn, ShapeBuilder};

use crate::pixels::{Picture, frame_size, with_rgb};
use crate::{Channels, Error, Result};

/// Floats beyond this are on another scale, such as 0..255 or -1..1, and not just a filter's overshoot.
const PLAUSIBLE: RangeInclusive<f32> = -0.5..=1.5;

pub(crate) struct ArrayClip {
    pub(crate) len: usize,
    pub(crate) size: [usize; 2],
    channels: Channels,
    frames: AnyFrames,
    /// The file, until it has been named in a warning about its range.
    unwarned: Option<PathBuf>,
}

enum AnyFrames {
    U8(Frames<u8>),
    U16(Frames<u16>),
    F32(Frames<f32>),
}

enum Frames<T> {
    /// In row order a frame is one stretch of the file.
    InFile { file: npy::Reader, shape: [usize; 3], frame: Vec<T> },
    /// In column order every frame is spread over all of it.
    Held(Array4<T>),
}

impl ArrayClip {
    pub(crate) fn open(path: &Path, channels: Channels) -> Result<Self> {
        let file = npy::Reader::open(path).map_err(Error::io)?;
        let [len @ (1..), a, b, c] = file.header().shape[..] else {
            return Err(Error::data(format_args!(
                "a clip is T,C,H,W or T,H,W,C with at least one frame, but the shape is {:?}",
                file.header().shape
            )));
        };
        let shape = [a, b, c];
        let size = frame_size(shape, channels)?;
        let element = file.header().element;
        let frames = match (element.kind(), element.bytes()) {
            (Kind::Unsigned, 1) => AnyFrames::U8(Frames::new(file, shape)?),
            (Kind::Unsigned, 2) => AnyFrames::U16(Frames::new(file, shape)?),
            (Kind::Float | Kind::Bool, _) => AnyFrames::F32(Frames::new(file, shape)?),
            _ => return Err(Error::unsupported("pixels must be uint8, uint16, or floats in 0..1")),
        };
        Ok(Self { len, size, channels, frames, unwarned: Some(path.into()) })
    }

    pub(crate) fn with_picture<R>(
        &mut self,
        index: usize,
        work: impl FnOnce(Picture<'_>) -> Result<R>,
    ) -> Result<R> {
        let channels = self.channels;
        match &mut self.frames {
            AnyFrames::U8(frames) => with_rgb(frames.get(index)?, channels, |rgb| work(Picture::U8(rgb))),
            AnyFrames::U16(frames) => with_rgb(frames.get(index)?, channels, |rgb| work(Picture::U16(rgb))),
            AnyFrames::F32(frames) => {
                let frame = frames.get(index)?;
                if let Some(path) = self.unwarned.take_if(|_| is_off_scale(frame)) {
                    log::warn!(
                        "{}: frame {index} has values far outside 0..1, which is black to white",
                        path.display()
                    );
                }
                with_rgb(frame, channels, |rgb| work(Picture::F32(rgb)))
            }
        }
    }
}

fn is_off_scale(frame: ArrayView3<'_, f32>) -> bool {
    frame.fold(false, |any, value| any | !PLAUSIBLE.contains(value))
}

impl<T: Number> Frames<T> {
    fn new(mut file: npy::Reader, shape: [usize; 3]) -> Result<Self> {
        if file.header().fortran_order {
            return read_all(&mut file)?.into_dimensionality().map(Self::Held).map_err(Error::data);
        }
        Ok(Self::InFile { file, shape, frame: zeroed(&shape)? })
    }

    fn get(&mut self, index: usize) -> Result<ArrayView3<'_, T>> {
        match self {
            Self::Held(clip) => Ok(clip.index_axis(Axis(0), index)),
            Self::InFile { file, shape, frame } => {
                file.read(index * frame.len(), frame).map_err(Error::io)?;
                ArrayView3::from_shape(*shape, frame).map_err(Error::data)
            }
        }
    }
}

/// The whole array, if the memory that is available holds it.
pub(crate) fn read_all<T: Number>(file: &mut npy::Reader) -> Result<ArrayD<T>> {
    let header = file.header();
    let shape = IxDyn(&header.shape).set_f(header.fortran_order);
    let mut values = zeroed(&header.shape)?;
    file.read(0, &mut values).map_err(Error::io)?;
    ArrayD::from_shape_vec(shape, values).map_err(Error::data)
}
