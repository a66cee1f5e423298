//! From a picture to a network's input.

pub(crate) mod settings;

use ndarray::Array3;
use serde::{Deserialize, Serialize};

use crate::{Error, Filter, Frame, PreprocessBuilder, Resize, Result, Rounding, memory};

/// What a model expects to be done to a picture: an antialiased resize, a crop from the centre, and a
/// normalization of each channel.
///
/// It is stored with serde, and checked again when it is read back.
///
/// ```
/// use fatwood_images::{Preprocess, Resize};
///
/// let imagenet = Preprocess::builder(Resize::ShortSide(256))
///     .center_crop([224, 224])
///     .normalize(&Preprocess::IMAGENET_MEAN, &Preprocess::IMAGENET_STD)
///     .build()?;
/// assert_eq!(imagenet.shape(), [3, 224, 224]);
/// assert_eq!(imagenet.with_size([112, 112])?.resize(), Resize::ShortSide(128));
/// # Ok::<(), fatwood_images::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "PreprocessBuilder", into = "PreprocessBuilder")]
pub struct Preprocess(pub(crate) PreprocessBuilder);

impl Preprocess {
    /// The mean of ImageNet's red, green and blue, in 0..1.
    pub const IMAGENET_MEAN: [f32; 3] = [0.485, 0.456, 0.406];
    /// The deviation of ImageNet's red, green and blue, in 0..1.
    pub const IMAGENET_STD: [f32; 3] = [0.229, 0.224, 0.225];

    /// Starts from a bilinear `resize`, the largest crop that always fits, and RGB in 0..1.
    pub fn builder(resize: Resize) -> PreprocessBuilder {
        PreprocessBuilder::new(resize)
    }

    /// These settings, to change some of them.
    pub fn to_builder(&self) -> PreprocessBuilder {
        self.0.clone()
    }

    /// The same for results of another height and width. The crop keeps its share of the picture.
    ///
    /// # Errors
    /// If a side is 0 or too long.
    pub fn with_size(&self, size: [usize; 2]) -> Result<Self> {
        let least = self.resize().least();
        let crop = self.0.crop;
        let scaled = [0, 1].map(|axis| size[axis].saturating_mul(least[axis]) / crop[axis]);
        let resize = match self.resize() {
            Resize::ShortSide(_) => Resize::ShortSide(scaled[0].max(scaled[1])),
            Resize::Exact(_) => Resize::Exact(scaled),
        };
        PreprocessBuilder { resize, crop: size, ..self.to_builder() }.build()
    }

    /// The same, but the whole picture is squashed to this height and width.
    ///
    /// # Errors
    /// If a side is 0 or too long.
    pub fn squashed_to(&self, size: [usize; 2]) -> Result<Self> {
        PreprocessBuilder { resize: Resize::Exact(size), crop: size, ..self.to_builder() }.build()
    }

    /// The shape of each result: channels (1 or 3), height, width.
    pub fn shape(&self) -> [usize; 3] {
        [self.0.mean.len(), self.0.crop[0], self.0.crop[1]]
    }

    /// The size before the crop.
    pub fn resize(&self) -> Resize {
        self.0.resize
    }

    /// How the resize weighs pixels.
    pub fn filter(&self) -> Filter {
        self.0.filter
    }

    /// Where the crop starts when an odd number of pixels is left over.
    pub fn rounding(&self) -> Rounding {
        self.0.rounding
    }

    /// What a byte is multiplied by before the mean is taken off.
    pub fn scale(&self) -> f32 {
        self.0.scale
    }

    /// What is taken off each channel.
    pub fn mean(&self) -> &[f32] {
        &self.0.mean
    }

    /// What each channel is then divided by.
    pub fn std(&self) -> &[f32] {
        &self.0.std
    }

    /// The network's input for one picture.
    ///
    /// # Errors
    /// As for [`Frame::resize_and_crop`].
    pub fn apply(&self, frame: &Frame) -> Result<Array3<f32>> {
        let mut values = memory::zeroed(&self.shape())?;
        self.apply_into(frame, &mut values)?;
        Array3::from_shape_vec(self.shape(), values).map_err(Error::input)
    }

    /// As [`apply`](Self::apply), into C,H,W `values` of the caller's.
    ///
    /// # Errors
    /// If `values` is not as long as the [`shape`](Self::shape) says.
    pub fn apply_into(&self, frame: &Frame, values: &mut [f32]) -> Result<()> {
        self.normalize_into(&self.fit(frame)?, values)
    }

    /// The first half of [`apply`](Self::apply): the resize and the crop.
    ///
    /// # Errors
    /// As for [`Frame::resize_and_crop`].
    pub fn fit(&self, frame: &Frame) -> Result<Frame> {
        let (size, corner) = self.geometry([frame.height(), frame.width()]);
        frame.resize_and_crop(size, self.filter(), corner, self.0.crop)
    }

    /// The second half of [`apply_into`](Self::apply_into), for a `frame` of the right size. One channel
    /// is Pillow's grey.
    ///
    /// # Errors
    /// If `frame` or `values` does not fit the [`shape`](Self::shape).
    pub fn normalize_into(&self, frame: &Frame, values: &mut [f32]) -> Result<()> {
        self.spread(frame, values, |channel| self.levels(channel))
    }

    /// [`normalize_into`](Self::normalize_into), but for looking each byte up in its channel's [`levels`](Self::levels).
    ///
    /// # Errors
    /// If `frame` or `bytes` does not fit the [`shape`](Self::shape).
    pub fn planes_into(&self, frame: &Frame, bytes: &mut [u8]) -> Result<()> {
        self.spread(frame, bytes, |_| std::array::from_fn(|byte| byte as u8))
    }

    /// What each byte of a channel is normalized to.
    ///
    /// # Panics
    /// If there is no such channel.
    pub fn levels(&self, channel: usize) -> [f32; 256] {
        std::array::from_fn(|byte| (byte as f32 * self.scale() - self.mean()[channel]) / self.std()[channel])
    }

    /// Writes each channel of `frame` as a plane, through a table.
    fn spread<T: Copy>(
        &self,
        frame: &Frame,
        values: &mut [T],
        table_of: impl Fn(usize) -> [T; 256],
    ) -> Result<()> {
        let shape @ [channels, height, width] = self.shape();
        if [frame.height(), frame.width()] != [height, width] || values.len() != channels * height * width {
            return Err(Error::input(format_args!(
                "cannot make the shape {shape:?} of {frame:?} in {} values",
                values.len()
            )));
        }
        let pixels = frame.bytes().as_chunks::<3>().0;
        for (channel, plane) in values.chunks_exact_mut(height * width).enumerate() {
            let table = table_of(channel);
            let pairs = plane.iter_mut().zip(pixels);
            match channels {
                1 => pairs.for_each(|(value, pixel)| *value = table[usize::from(grey(pixel))]),
                _ => pairs.for_each(|(value, pixel)| *value = table[usize::from(pixel[channel])]),
            }
        }
        Ok(())
    }

    /// The size that a picture is resized to, and where the crop starts in that.
    fn geometry(&self, picture: [usize; 2]) -> ([usize; 2], [usize; 2]) {
        let size = match self.resize() {
            Resize::ShortSide(short) => picture.map(|side| side * short / picture[0].min(picture[1])),
            Resize::Exact(size) => size,
        };
        let corner = [0, 1].map(|axis| match (size[axis] - self.0.crop[axis], self.rounding()) {
            (excess, Rounding::TiesToEven) => (excess as f64 / 2.0).round_ties_even() as usize,
            (excess, Rounding::Down) => excess / 2,
        });
        (size, corner)
    }
}

/// ITU-R 601 luma in 16-bit fixed point.
pub(crate) fn grey(pixel: &[u8; 3]) -> u8 {
    let [red, green, blue] = pixel.map(u32::from);
    ((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16) as u8
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn geometry_rounds_as_each_library_does() {
        let geometry = |short, rounding, picture| {
            let builder = Preprocess::builder(Resize::ShortSide(short)).center_crop([224; 2]);
            builder.rounding(rounding).build().unwrap().geometry(picture)
        };
        // Half of an excess of 11 is 6 in Python's rounding, and half of 129 is 64.
        assert_eq!(geometry(235, Rounding::TiesToEven, [300, 451]), ([235, 353], [6, 64]));
        assert_eq!(geometry(235, Rounding::Down, [451, 300]), ([353, 235], [64, 5]));
        assert_eq!(geometry(256, Rounding::Down, [1, 1]), ([256, 256], [16, 16]));
    }

    #[test]
    fn one_channel_is_pillows_grey() {
        let grey = Preprocess::builder(Resize::Exact([1, 3])).scale(1.0).normalize(&[1.0], &[2.0]);
        let frame = Frame::from_array(array![[[255, 0, 0], [0, 255, 0], [9, 9, 9]]]).unwrap();
        assert_eq!(grey.build().unwrap().apply(&frame).unwrap(), array![[[37.5, 74.5, 4.0]]]);
    }

    #[test]
    fn stored_settings_come_back_and_are_checked() {
        let preprocess = Preprocess::builder(Resize::ShortSide(9)).center_crop([8, 7]).build().unwrap();
        let json = serde_json::to_string(&preprocess).unwrap();
        assert_eq!(serde_json::from_str::<Preprocess>(&json).unwrap(), preprocess);
        let error = serde_json::from_str::<Preprocess>(&json.replace("[8,7]", "[10,7]")).unwrap_err();
        assert!(error.to_string().contains("cannot crop [10, 7]"), "{error}");
    }
}
