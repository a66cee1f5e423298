//! The changes that augmentation makes to a picture, each with torchvision's result on a Pillow image.

mod colour;
mod warp;

use crate::Frame;

/// A change that keeps a picture's size. Each gives the bytes that torchvision gives for a Pillow image.
///
/// A factor of 1 changes nothing. The four that move pixels take the nearest one, and fill gaps with black.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Adjustment {
    /// A factor; 0 gives black.
    Brightness(f64),
    /// A factor; 0 gives the picture's mean grey.
    Contrast(f64),
    /// A factor; 0 gives a grey picture.
    Saturation(f64),
    /// A factor; 0 blurs.
    Sharpness(f64),
    /// A share of the colour wheel to turn by, from -0.5 to 0.5.
    Hue(f64),
    /// Keeps so many of each byte's highest bits.
    Posterize(u8),
    /// Inverts the bytes from this value up.
    Solarize(f64),
    /// Stretches each channel over 0 to 255.
    AutoContrast,
    /// Flattens each channel's histogram.
    Equalize,
    /// Degrees counterclockwise, about the centre.
    Rotate(f64),
    /// Moves each row to the left, by so many pixels for each one that it lies below the top.
    ShearX(f64),
    /// Moves each column up, by so many pixels for each one that it lies from the left edge.
    ShearY(f64),
    /// Pixels down and to the right.
    Translate([i32; 2]),
}

impl Frame {
    /// Makes the change in place.
    pub fn adjust(&mut self, adjustment: Adjustment) {
        let size = [self.height(), self.width()];
        let mut view = self.view_mut();
        let pixels = view.as_slice_mut().expect("a frame is in row order").as_chunks_mut().0;
        match adjustment {
            Adjustment::Brightness(factor) => colour::away_from_level(pixels, 0, factor),
            Adjustment::Contrast(factor) => {
                colour::away_from_level(pixels, colour::mean_grey(pixels), factor);
            }
            Adjustment::Saturation(factor) => colour::saturate(pixels, factor),
            Adjustment::Sharpness(factor) => colour::sharpen(pixels, size, factor),
            Adjustment::Hue(share) => colour::turn_hue(pixels, share),
            Adjustment::Posterize(bits) => {
                let dropped = u8::MAX.checked_shr(bits.into()).unwrap_or(0);
                colour::map(pixels, |byte| byte & !dropped);
            }
            Adjustment::Solarize(least) => {
                colour::map(pixels, |byte| if f64::from(byte) < least { byte } else { !byte });
            }
            Adjustment::AutoContrast => colour::map_channels(pixels, colour::stretching),
            Adjustment::Equalize => colour::map_channels(pixels, colour::flattening),
            Adjustment::Rotate(degrees) => warp::warp(pixels, size, warp::rotation(size, degrees)),
            Adjustment::ShearX(slope) => warp::warp(pixels, size, [[1.0, slope, 0.0], [0.0, 1.0, 0.0]]),
            Adjustment::ShearY(slope) => warp::warp(pixels, size, [[1.0, 0.0, 0.0], [slope, 1.0, 0.0]]),
            Adjustment::Translate([down, right]) => {
                warp::warp(pixels, size, [[1.0, 0.0, -f64::from(right)], [0.0, 1.0, -f64::from(down)]]);
            }
        }
    }
}
