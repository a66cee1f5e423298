//! From the bytes of a strip or tile to numbers: their size and byte order, differences and subsampling.

use bytemuck::Pod;
use half::f16;

use super::compression::Codec;
use super::tags::{Tag, Tags, wrong};
use super::unsupported;
use crate::Result;

pub(super) trait Sample: Pod {
    /// From a stored number of `bits` bits.
    fn from_stored(number: u64, bits: usize) -> Self;
}

impl Sample for u8 {
    fn from_stored(number: u64, _: usize) -> Self {
        number as Self
    }
}

impl Sample for u16 {
    fn from_stored(number: u64, _: usize) -> Self {
        number as Self
    }
}

impl Sample for f32 {
    fn from_stored(number: u64, bits: usize) -> Self {
        match bits {
            16 => f16::from_bits(number as u16).into(),
            32 => Self::from_bits(number as u32),
            _ => f64::from_bits(number) as Self,
        }
    }
}

#[derive(Clone, Copy)]
enum Arrangement {
    Plain,
    /// Each number is its difference from that of the pixel on its left.
    Differences,
    /// A row has every float's highest byte, then every next one, and so on, all as differences.
    ByteDifferences,
    /// Blocks of this height and width have a Y for each pixel, and then one Cb and one Cr.
    Subsampled([usize; 2]),
}

pub(super) struct Coding {
    pub(super) bits: usize,
    pub(super) float: bool,
    /// Of each pixel, within one chunk.
    pub(super) samples: usize,
    big_endian: bool,
    arrangement: Arrangement,
}

impl Coding {
    pub(super) fn new(tags: &mut Tags<'_>, samples: usize, codec: &Codec) -> Result<Self> {
        let bits = tags.number_or(Tag::BitsPerSample, 1)?;
        let float = match (tags.number_or(Tag::SampleFormat, 1)?, bits) {
            (1 | 4, 1..=16) => false,
            (3, 16 | 32 | 64) => true,
            // Nothing says which of their values is black, and which is white.
            (1 | 4, _) => return Err(unsupported(format_args!("of {bits}-bit integers"))),
            (2, _) => return Err(unsupported("of signed integers")),
            (format, _) => return Err(unsupported(format_args!("of sample format {format} in {bits} bits"))),
        };
        if codec.bits().is_some_and(|only| only != bits || (only == 1 && samples > 1)) {
            return Err(unsupported(format_args!("with this compression of {samples} times {bits} bits")));
        }
        let predictor = if codec.has_predictor() { tags.number_or(Tag::Predictor, 1)? } else { 1 };
        let arrangement = match (predictor, subsampling(tags, codec)?) {
            (1, [1, 1]) => Arrangement::Plain,
            (2, [1, 1]) if matches!(bits, 8 | 16 | 32 | 64) => Arrangement::Differences,
            (3, [1, 1]) if float => Arrangement::ByteDifferences,
            (_, [1, 1]) => return Err(wrong(Tag::Predictor)),
            (1, block) if (samples, bits) == (3, 8) => Arrangement::Subsampled(block),
            _ => {
                return Err(unsupported(
                    "that is subsampled in planes, with a predictor or in other than 8 bits",
                ));
            }
        };
        Ok(Self { bits, float, samples, big_endian: tags.big_endian, arrangement })
    }

    /// How many bytes hold the first rows of a chunk.
    pub(super) fn chunk_bytes(&self, [rows, width]: [usize; 2]) -> usize {
        match self.arrangement {
            Arrangement::Subsampled([down, across]) => {
                rows.div_ceil(down) * width.div_ceil(across) * (down * across + 2)
            }
            _ => rows * (width * self.samples * self.bits).div_ceil(8),
        }
    }

    /// Fills `row` with row `y` of a `chunk`. Differences are summed in place, so ask for each row once.
    pub(super) fn read_row<S: Sample>(&self, chunk: &mut [u8], y: usize, row: &mut [S]) {
        let stride = self.chunk_bytes([1, row.len() / self.samples]);
        let sample = |number| S::from_stored(number, self.bits);
        match self.arrangement {
            Arrangement::Plain if self.bits == 8 => {
                row.iter_mut().zip(&chunk[y * stride..]).for_each(|(to, &byte)| *to = sample(byte.into()));
            }
            Arrangement::Plain => {
                row.iter_mut()
                    .enumerate()
                    .for_each(|(at, to)| *to = sample(self.number(&chunk[y * stride..], at)));
            }
            Arrangement::Differences => {
                for channel in 0..self.samples {
                    let mut sum = 0u64;
                    for at in (channel..row.len()).step_by(self.samples) {
                        sum = sum.wrapping_add(self.number(&chunk[y * stride..], at));
                        row[at] = sample(sum);
                    }
                }
            }
            Arrangement::ByteDifferences => {
                let bytes = &mut chunk[y * stride..][..stride];
                (self.samples..stride)
                    .for_each(|at| bytes[at] = bytes[at].wrapping_add(bytes[at - self.samples]));
                let len = row.len();
                for (at, to) in row.iter_mut().enumerate() {
                    *to = sample(bytes[at..].iter().step_by(len).fold(0, append));
                }
            }
            Arrangement::Subsampled([down, across]) => {
                let lumas = down * across;
                let blocks = chunk[y / down * stride..].chunks_exact(lumas + 2);
                for (pixels, block) in row.as_chunks_mut::<3>().0.chunks_mut(across).zip(blocks) {
                    for (pixel, &luma) in pixels.iter_mut().zip(&block[y % down * across..]) {
                        *pixel = [luma, block[lumas], block[lumas + 1]].map(|byte| sample(byte.into()));
                    }
                }
            }
        }
    }

    /// The number at place `at` of a row. Those that are not whole bytes start at the highest bit.
    fn number(&self, row: &[u8], at: usize) -> u64 {
        let end = (at + 1) * self.bits;
        let bytes = row[at * self.bits / 8..end.div_ceil(8)].iter();
        match self.bits % 8 {
            0 if self.big_endian => bytes.fold(0, append),
            0 => bytes.rfold(0, append),
            _ => bytes.fold(0, append) >> (end.next_multiple_of(8) - end) & ((1 << self.bits) - 1),
        }
    }
}

fn append(number: u64, &byte: &u8) -> u64 {
    number << 8 | u64::from(byte)
}

/// The height and width of the pixels that share their chroma. JPEG sees to its own.
fn subsampling(tags: &mut Tags<'_>, codec: &Codec) -> Result<[usize; 2]> {
    if tags.number_or(Tag::PhotometricInterpretation, 1)? != super::colour::YCBCR || codec.is_jpeg() {
        return Ok([1, 1]);
    }
    match tags.numbers(Tag::ChromaSubsampling)?[..] {
        [] => Ok([2, 2]),
        [across @ (1 | 2 | 4), down @ (1 | 2 | 4)] => Ok([down, across]),
        _ => Err(wrong(Tag::ChromaSubsampling)),
    }
}
