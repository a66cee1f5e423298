//! From a picture to a detector's input, and from its boxes back to the picture.

use ndarray::Array3;
use serde::{Deserialize, Serialize};

use crate::preprocess::settings::MAX_SIDE;
use crate::{Bounds, Error, Filter, Frame, Preprocess, Resize, Result, memory, resize};

/// The size that a [`Framing`] gives a picture. Pairs are a height and a width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Sizing {
    /// Stretched to this.
    Exact([usize; 2]),
    /// In its own shape, rounded as DETR does.
    Sides {
        /// The short side, unless the long one would pass its limit.
        short: usize,
        /// That limit.
        long: usize,
    },
    /// In its own shape, as large as fits in this, rounded down.
    Within([usize; 2]),
    /// In its own shape, as large as fits, in the middle between two grey bars.
    Letterbox {
        /// What it must fit in.
        size: [usize; 2],
        /// Makes the bars narrower by as many multiples of this as they hold.
        stride: Option<usize>,
        /// The bars' red, green and blue.
        fill: u8,
    },
}

/// What a detector expects to be done to a picture. Unlike a [`Preprocess`] it crops nothing, and the result's shape may
/// follow the picture's.
///
/// ```
/// use fatwood_images::{Bounds, Frame, Framing, Sizing, ndarray::Array3};
///
/// let framing = Framing::new(Sizing::Letterbox { size: [64, 64], stride: None, fill: 114 });
/// let fitted = framing.fit(&Frame::from_array(Array3::zeros((100, 200, 3)))?)?;
/// let bounds = fitted.placement().to_picture([0.0, 16.0, 32.0, 48.0].into());
/// assert_eq!(bounds, Bounds::from([0.0, 0.0, 100.0, 100.0]));
/// # Ok::<(), fatwood_images::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Framing {
    /// The size.
    pub sizing: Sizing,
    /// How the resize weighs pixels. With none it is OpenCV's `INTER_LINEAR`, which does not antialias.
    pub filter: Option<Filter>,
    /// What a byte is multiplied by.
    pub scale: f32,
    /// What is then taken off red, green and blue. One value means a grey input.
    pub mean: Vec<f32>,
    /// What they are then divided by.
    pub std: Vec<f32>,
}

/// A picture at the size that a network takes, which knows the way back. As bytes it takes a quarter of the input's memory.
#[derive(Clone, Debug)]
pub struct Fitted {
    frame: Frame,
    placement: Placement,
}

/// Where a picture lies in a network's input. Sizes are a height and a width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    /// The size of the picture itself.
    pub picture: [usize; 2],
    /// The size of the input.
    pub frame: [usize; 2],
    /// The whole picture, in pixels of the input.
    pub content: Bounds,
}

impl Framing {
    /// Starts from Pillow's bilinear resize, and RGB in 0..1.
    pub fn new(sizing: Sizing) -> Self {
        let filter = Some(Filter::Bilinear);
        Self { sizing, filter, scale: 1.0 / 255.0, mean: vec![0.0; 3], std: vec![1.0; 3] }
    }

    /// Checks the settings.
    ///
    /// # Errors
    /// If a side is 0 or past 4096, there are neither 1 nor 3 channels, or the results would not be finite.
    pub fn check(&self) -> Result<()> {
        let sides = match self.sizing {
            Sizing::Letterbox { stride: Some(0), .. } => return Err(Error::input("a stride cannot be 0")),
            Sizing::Exact(size) | Sizing::Within(size) | Sizing::Letterbox { size, .. } => size,
            Sizing::Sides { short, long } => [short, long],
        };
        if !sides.iter().all(|side| (1..=MAX_SIDE).contains(side)) {
            return Err(Error::input(format_args!(
                "cannot resize to {sides:?}; a side is from 1 to {MAX_SIDE}"
            )));
        }
        self.normalization(sides).map(drop)
    }

    /// The channels, height and width of each result, unless they follow the picture.
    pub fn shape(&self) -> Option<[usize; 3]> {
        match self.sizing {
            Sizing::Exact(size) | Sizing::Letterbox { size, stride: None, .. } => {
                Some([self.mean.len(), size[0], size[1]])
            }
            _ => None,
        }
    }

    /// The channels, height and width of the result for a picture of this height and width.
    pub fn shape_for(&self, picture: [usize; 2]) -> [usize; 3] {
        let [height, width] = self.sizing.with_bars(self.sizing.resized(picture));
        [self.mean.len(), height, width]
    }

    /// Where a picture of this height and width comes to lie.
    pub fn place(&self, picture: [usize; 2]) -> Placement {
        let size @ [height, width] = self.sizing.resized(picture);
        let frame = self.sizing.with_bars(size);
        let corner = [(frame[1] - width) / 2, (frame[0] - height) / 2, width, height];
        Placement { picture, frame, content: Bounds::from_corner(corner.map(|pixels| pixels as f32)) }
    }

    /// The picture at its new size.
    ///
    /// # Errors
    /// Those of [`check`](Self::check), and if memory is short.
    pub fn fit(&self, picture: &Frame) -> Result<Fitted> {
        self.check()?;
        let placement = self.place([picture.height(), picture.width()]);
        let size = self.sizing.resized(placement.picture);
        let mut frame = match self.filter {
            Some(filter) => picture.resize_and_crop(size, filter, [0, 0], size)?,
            None => resize::interpolate(picture, size)?,
        };
        if let Sizing::Letterbox { fill, .. } = self.sizing {
            let corner = [placement.content.y0, placement.content.x0].map(|edge| edge as usize);
            frame = frame.padded(placement.frame, corner, fill)?;
        }
        Ok(Fitted { frame, placement })
    }

    /// The network's C,H,W input for a `fitted` picture.
    ///
    /// # Errors
    /// Those of [`check`](Self::check), and if memory is short.
    pub fn normalize(&self, Fitted { frame, .. }: &Fitted) -> Result<Array3<f32>> {
        let normalization = self.normalization([frame.height(), frame.width()])?;
        let mut values = memory::zeroed(&normalization.shape())?;
        normalization.normalize_into(frame, &mut values)?;
        Array3::from_shape_vec(normalization.shape(), values).map_err(Error::input)
    }

    /// What makes the network's input of a frame of this `size`.
    ///
    /// # Errors
    /// Those of [`check`](Self::check).
    pub fn normalization(&self, size: [usize; 2]) -> Result<Preprocess> {
        Preprocess::builder(Resize::Exact(size)).scale(self.scale).normalize(&self.mean, &self.std).build()
    }
}

impl Sizing {
    /// The size of the picture itself. Each library's own arithmetic decides the last pixel.
    fn resized(self, picture: [usize; 2]) -> [usize; 2] {
        let sides = picture.map(|side| side as f64);
        let fitting = |[height, width]: [usize; 2]| (height as f64 / sides[0]).min(width as f64 / sides[1]);
        let size = match self {
            Self::Exact(size) => size,
            Self::Sides { short, long } => by_sides(picture, short as f64, long as f64),
            Self::Within(size) => sides.map(|side| (side * fitting(size)) as usize),
            Self::Letterbox { size, .. } => {
                sides.map(|side| (side * fitting(size)).round_ties_even() as usize)
            }
        };
        size.map(|side| side.max(1))
    }

    fn with_bars(self, resized: [usize; 2]) -> [usize; 2] {
        let Self::Letterbox { size, stride, .. } = self else { return resized };
        [0, 1].map(|axis| {
            let bars = size[axis].saturating_sub(resized[axis]);
            resized[axis] + stride.and_then(|stride| bars.checked_rem(stride)).unwrap_or(bars)
        })
    }
}

fn by_sides(picture @ [height, width]: [usize; 2], short: f64, long: f64) -> [usize; 2] {
    let own_short = height.min(width) as f64;
    let own_long = height.max(width) as f64;
    let exact = if own_long / own_short * short > long { long * own_short / own_long } else { short };
    let new_short = exact.round_ties_even();
    if new_short == own_short && own_long <= MAX_SIDE as f64 {
        return picture;
    }
    let new_long = exact * own_long / own_short;
    if width < height { [new_long, new_short] } else { [new_short, new_long] }.map(|side| side as usize)
}

impl Fitted {
    /// The pixels, with any bars.
    pub fn frame(&self) -> &Frame {
        &self.frame
    }

    /// Where the picture lies in the [`frame`](Self::frame).
    pub fn placement(&self) -> Placement {
        self.placement
    }
}

impl Placement {
    /// A box in pixels of the input, in those of the picture.
    pub fn to_picture(&self, bounds: Bounds) -> Bounds {
        let Self { content, picture: [height, width], .. } = *self;
        let bounds = bounds.moved(-content.x0, -content.y0);
        bounds.scaled(width as f32 / content.width(), height as f32 / content.height())
    }

    /// A box in pixels of the picture, in those of the input.
    pub fn to_frame(&self, bounds: Bounds) -> Bounds {
        let Self { content, picture: [height, width], .. } = *self;
        let bounds = bounds.scaled(content.width() / width as f32, content.height() / height as f32);
        bounds.moved(content.x0, content.y0)
    }
}

/// A picture that has its size already.
impl From<Frame> for Fitted {
    fn from(frame: Frame) -> Self {
        let size = [frame.height(), frame.width()];
        Self { placement: Placement { picture: size, frame: size, content: Bounds::whole(size) }, frame }
    }
}
