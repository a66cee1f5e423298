//! What is kept of a picture to compare it with others.

use std::f64::consts::PI;
use std::sync::LazyLock;

/// The height and width that every picture is squashed to.
pub(super) const SIDE: usize = 32;
/// The number of frequencies across, and half of that downwards, in a [`Spectrum`].
const WAVES: usize = 8;
/// The share of the side that the second spectrum sees.
const MIDDLE: f64 = 0.88;
/// In levels of 255.
const MAX_BRIGHTENING: f32 = 48.0;
const MAX_TINTING: f32 = 16.0;

pub(super) type Plane<const N: usize> = [[f32; N]; N];

/// How strong each of the lowest frequencies is. A shift, a gain or noise changes it little, so copies are near each
/// other here. So are other pictures, which only an alignment tells apart.
pub(super) type Spectrum = [u8; 2 * WAVES * WAVES];

/// A picture in about a kilobyte.
pub(super) struct Look {
    grey: [[u8; SIDE]; SIDE],
    /// For each quarter, how far its red and its blue lie above its grey.
    tints: [[f32; 2]; 4],
    mean: f32,
}

impl Look {
    /// From the RGB pixels of a square of [`SIDE`].
    pub(super) fn new(pixels: &[[u8; 3]]) -> Self {
        let mut grey = [[0; SIDE]; SIDE];
        let mut sums = [[0; 2]; 4];
        for (y, row) in pixels.chunks_exact(SIDE).enumerate() {
            for (x, pixel) in row.iter().enumerate() {
                let [red, green, blue] = pixel.map(i32::from);
                let luma = (77 * red + 150 * green + 29 * blue + 128) >> 8;
                let quarter = &mut sums[2 * (2 * y / SIDE) + 2 * x / SIDE];
                grey[y][x] = luma as u8;
                quarter[0] += red - luma;
                quarter[1] += blue - luma;
            }
        }
        let total: u32 = grey.as_flattened().iter().map(|&level| u32::from(level)).sum();
        let tints = sums.map(|sums| sums.map(|sum| sum as f32 / (SIDE * SIDE / 4) as f32));
        Self { grey, tints, mean: total as f32 / (SIDE * SIDE) as f32 }
    }

    pub(super) fn plane(&self) -> Plane<SIDE> {
        self.grey.map(|row| row.map(f32::from))
    }

    /// Whether it has next to no detail, so that it looks like any other such picture.
    pub(super) fn is_blank(&self) -> bool {
        let levels = self.grey.as_flattened();
        levels.iter().all(|level| level.abs_diff(levels[0]) <= 2)
    }

    /// Whether both are about as bright, and have about the same colours in each quarter.
    pub(super) fn has_colours_of(&self, other: &Self) -> bool {
        let mut tints = self.tints.as_flattened().iter().zip(other.tints.as_flattened());
        (self.mean - other.mean).abs() <= MAX_BRIGHTENING
            && tints.all(|(one, other)| (one - other).abs() <= MAX_TINTING)
    }

    /// Of the whole picture and of its middle. The second finds a copy whose border was cut off.
    pub(super) fn spectra(&self) -> [Spectrum; 2] {
        BASES.each_ref().map(|basis| self.spectrum(basis))
    }

    fn spectrum(&self, basis: &Basis) -> Spectrum {
        let plane = self.plane();
        // For each frequency across, the sums down the picture of its cosine's and its sine's products with each wave.
        let mut sums = [[[0.0; 2 * WAVES]; 2]; WAVES];
        for (row, down) in plane.iter().zip(basis) {
            let mut across = [0.0; 2 * WAVES];
            for (value, waves) in row.iter().zip(basis) {
                add_scaled(&mut across, waves, value - self.mean);
            }
            for (wave, [of_cosine, of_sine]) in sums.iter_mut().enumerate() {
                add_scaled(of_cosine, down, across[wave]);
                add_scaled(of_sine, down, across[WAVES + wave]);
            }
        }

        let mut strengths = [0.0; size_of::<Spectrum>()];
        for (place, pair) in strengths.chunks_exact_mut(2).enumerate() {
            let across = place / WAVES;
            let down = place % WAVES;
            let [of_cosine, of_sine] = &sums[across];
            // Photos fall off with the frequency, and the higher ones tell more of them apart.
            let weight = (across * across + down * down) as f32;
            for (strength, sign) in pair.iter_mut().zip([1.0, -1.0]) {
                let real = of_cosine[down] - sign * of_sine[WAVES + down];
                let imaginary = of_sine[down] + sign * of_cosine[WAVES + down];
                *strength = (weight * (real * real + imaginary * imaginary)).sqrt().sqrt();
            }
        }
        let scale = 64.0 * strengths.len() as f32 / strengths.iter().sum::<f32>().max(f32::MIN_POSITIVE);
        strengths.map(|strength| (strength * scale) as u8)
    }
}

/// For each place, the cosines and then the sines, under a window that hides what a shift brings in at the edges.
type Basis = [[f32; 2 * WAVES]; SIDE];

static BASES: LazyLock<[Basis; 2]> = LazyLock::new(|| [1.0, MIDDLE].map(basis));

/// For the middle `share` of the side.
fn basis(share: f64) -> Basis {
    std::array::from_fn(|place| {
        let turn = PI * (((place as f64 + 0.5) / SIDE as f64 - 0.5) / share + 0.5);
        std::array::from_fn(|wave| {
            let angle = 2.0 * turn * (wave % WAVES) as f64;
            (turn.sin().max(0.0) * if wave < WAVES { angle.cos() } else { angle.sin() }) as f32
        })
    })
}

pub(super) fn add_scaled<const N: usize>(sums: &mut [f32; N], values: &[f32; N], factor: f32) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * factor);
}

/// The sum of the differences.
pub(super) fn distance(one: &Spectrum, other: &Spectrum) -> u32 {
    one.iter().zip(other).map(|(&one, &other)| (i32::from(one) - i32::from(other)).unsigned_abs()).sum()
}
