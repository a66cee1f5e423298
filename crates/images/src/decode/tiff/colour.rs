//! From a TIFF's numbers to grey or RGB.

use bytemuck::Pod;

use super::compression::Codec;
use super::samples::Coding;
use super::tags::{Tag, Tags, wrong};
use super::unsupported;
use crate::decode::raster::{Raster, Samples};
use crate::{Result, memory};

/// The photometric interpretation.
pub(super) const YCBCR: usize = 6;

/// The codes of black and white for Y, and of none and the most for Cb and Cr, as JPEG has them.
const FULL_RANGE: [f32; 6] = [0.0, 255.0, 128.0, 255.0, 128.0, 255.0];

/// The shares of red, green and blue in BT.601's luma.
const BT601: [f32; 3] = [0.299, 0.587, 0.114];

pub(super) enum Colour {
    Grey { white_is_zero: bool },
    Rgb,
    Cmyk,
    Palette(Vec<[u8; 3]>),
    YCbCr { weights: [f32; 3], range: [f32; 6] },
}

impl Colour {
    pub(super) fn new(tags: &mut Tags<'_>, samples: usize, coding: &Coding, codec: &Codec) -> Result<Self> {
        let bits = coding.bits;
        let has_alpha = matches!(tags.number(Tag::ExtraSamples)?, Some(1u16 | 2));
        let colour = match tags.number_or(Tag::PhotometricInterpretation, 1)? {
            // To show the first band alone would drop the others in silence.
            0 | 1 if samples > 1 + usize::from(has_alpha) => {
                return Err(unsupported(format_args!("of {samples} bands that are not marked as colours")));
            }
            number @ (0 | 1) => Self::Grey { white_is_zero: number == 0 },
            2 => Self::Rgb,
            3 if !coding.float => Self::Palette(palette(tags, bits)?),
            5 if !coding.float => Self::Cmyk,
            YCBCR if codec.is_jpeg() => Self::YCbCr { weights: BT601, range: FULL_RANGE },
            YCBCR if bits == 8 => Self::YCbCr {
                weights: tags.ratios_or(Tag::Unknown(529), BT601)?,
                range: tags.ratios_or(Tag::Unknown(532), FULL_RANGE)?,
            },
            8..=10 => return Err(unsupported("in Lab colours")),
            number => return Err(unsupported(format_args!("of colour model {number} in {bits} bits"))),
        };
        if samples < colour.channels() { Err(wrong(Tag::SamplesPerPixel)) } else { Ok(colour) }
    }

    /// How many of a pixel's samples give its colour.
    pub(super) fn channels(&self) -> usize {
        match self {
            Self::Grey { .. } | Self::Palette(_) => 1,
            Self::Rgb | Self::YCbCr { .. } => 3,
            Self::Cmyk => 4,
        }
    }

    /// `raster` holds the stored numbers, of `bits` bits.
    pub(super) fn resolve(&self, mut raster: Raster, bits: usize) -> Result<Raster> {
        let size = raster.size;
        match (self, &mut raster.samples) {
            (Self::Palette(colours), Samples::U8(indices)) => return look_up(colours, indices, size),
            (Self::Palette(colours), Samples::U16(indices)) => return look_up(colours, indices, size),
            (Self::YCbCr { weights, range }, Samples::U8(samples)) => {
                samples.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = rgb(*pixel, weights, range));
            }
            (_, Samples::U8(samples)) => self.resolve_integers(samples, bits, |level| level as u8),
            (_, Samples::U16(samples)) => self.resolve_integers(samples, bits, |level| level as u16),
            (Self::Grey { white_is_zero: true }, Samples::F32(samples)) => {
                samples.iter_mut().for_each(|level| *level = 1.0 - *level);
            }
            (_, Samples::F32(_)) => {}
        }
        Ok(raster)
    }

    /// Stretches numbers of `bits` bits over the range of `S`. CMYK leaves its fourth sample to be dropped.
    fn resolve_integers<S: Copy + Into<u32>>(
        &self,
        samples: &mut [S],
        bits: usize,
        narrow: impl Fn(u32) -> S,
    ) {
        let white = u32::MAX >> (32 - 8 * size_of::<S>());
        let most = (1 << bits) - 1;
        if most != white {
            samples.iter_mut().for_each(|level| *level = narrow(((*level).into() * white + most / 2) / most));
        }
        match self {
            Self::Grey { white_is_zero: true } => {
                samples.iter_mut().for_each(|level| *level = narrow(white - (*level).into()));
            }
            Self::Cmyk => {
                for [inks @ .., black] in samples.as_chunks_mut::<4>().0 {
                    let light = white - (*black).into();
                    *inks = inks.map(|ink| narrow(((white - ink.into()) * light + white / 2) / white));
                }
            }
            _ => {}
        }
    }
}

/// The tag has all reds, then all greens, then all blues, in 16 bits.
fn palette(tags: &mut Tags<'_>, bits: usize) -> Result<Vec<[u8; 3]>> {
    let levels: Vec<u16> = tags.numbers(Tag::ColorMap)?;
    let len = levels.len() / 3;
    if len < 1 << bits {
        return Err(wrong(Tag::ColorMap));
    }
    // Old programs wrote 8 bits, which libtiff also tells from their all being small.
    let shift = if levels.iter().all(|&level| level < 256) { 0 } else { 8 };
    Ok((0..len)
        .map(|index| [0, 1, 2].map(|channel| (levels[channel * len + index] >> shift) as u8))
        .collect())
}

fn look_up<S: Pod + Into<usize>>(colours: &[[u8; 3]], indices: &[S], size: [usize; 2]) -> Result<Raster> {
    let mut samples = memory::picture(size, 3)?;
    samples.as_chunks_mut().0.iter_mut().zip(indices).for_each(|(to, &index)| *to = colours[index.into()]);
    Ok(Raster { size, channels: 3, samples: Samples::U8(samples) })
}

fn rgb(codes: [u8; 3], [red_weight, green_weight, blue_weight]: &[f32; 3], range: &[f32; 6]) -> [u8; 3] {
    let level = |channel: usize, full: f32| {
        let zero = range[2 * channel];
        (f32::from(codes[channel]) - zero) * full / (range[2 * channel + 1] - zero)
    };
    let luma = level(0, 255.0);
    let blue = luma + level(1, 127.0) * (2.0 - 2.0 * blue_weight);
    let red = luma + level(2, 127.0) * (2.0 - 2.0 * red_weight);
    let green = (luma - red_weight * red - blue_weight * blue) / green_weight;
    [red, green, blue].map(|level| (level + 0.5) as u8)
}
