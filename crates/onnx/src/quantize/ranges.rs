//! The levels that lose least of the numbers that a value took.

use fatwood_graph::ops::Levels;

/// A bin is a float's sign, its exponent and the first five bits of its fraction: 2 to 3% wide, whatever the range.
const DROPPED_BITS: u32 = 18;
const BINS: usize = 1 << (32 - DROPPED_BITS);
/// Each end of the range is tried at so many places, down to a sixteenth of the extreme.
const PLACES: i32 = 33;

#[derive(Clone)]
pub(super) struct Histogram {
    counts: Vec<u64>,
}

impl Histogram {
    pub(super) fn new() -> Self {
        Self { counts: vec![0; BINS] }
    }

    pub(super) fn add(&mut self, numbers: impl IntoIterator<Item = f32>) {
        for number in numbers {
            self.counts[(number.to_bits() >> DROPPED_BITS) as usize] += 1;
        }
    }

    /// The levels with the least squared error: that of rounding within their range, and of clipping beyond it.
    pub(super) fn levels(&self) -> Levels {
        let bin = |(index, &count): (usize, &u64)| {
            let middle = f32::from_bits((index as u32) << DROPPED_BITS | 1 << (DROPPED_BITS - 1));
            // Zero is always a level, so the many zeros after a ReLU have no error.
            (count > 0 && middle.is_normal()).then_some((f64::from(middle), count as f64))
        };
        let bins: Vec<_> = self.counts.iter().enumerate().filter_map(bin).collect();
        let total: f64 = bins.iter().map(|(_, count)| count).sum();
        // Each place of one end, with the error of all that it clips.
        let ends = |sign: f64| -> Vec<(f64, f64)> {
            let extreme =
                bins.iter().fold(0.0, |most: f64, (middle, _)| most.max(sign * middle)) * (1.0 + 1.0 / 64.0);
            let clipped = |end: f64| {
                bins.iter().map(|(middle, count)| count * (sign * middle - end).max(0.0).powi(2)).sum()
            };
            let places = (0..PLACES).map(|place| extreme * 0.5_f64.powf(f64::from(place) / 8.0));
            places.map(|end| (end, clipped(end))).collect()
        };
        let above = ends(1.0);
        let candidates = ends(-1.0).into_iter().flat_map(|(depth, below)| {
            above.iter().map(move |&(height, above)| {
                let step = (depth + height) / f64::from(u8::MAX);
                (below + above + total * step * step / 12.0, step, depth)
            })
        });
        match candidates.min_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, step, depth)) if (step as f32).is_normal() => {
                Levels { scale: step as f32, zero: (depth / step).round() as u8 }
            }
            _ => Levels { scale: 1.0, zero: 0 },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(numbers: impl IntoIterator<Item = f32>) -> [f32; 2] {
        let mut histogram = Histogram::new();
        histogram.add(numbers);
        let Levels { scale, zero } = histogram.levels();
        [0.0, 255.0].map(|byte| (byte - f32::from(zero)) * scale)
    }

    #[test]
    fn the_range_covers_the_bulk_and_gives_up_part_of_a_rare_outlier() {
        let bulk = || (0..4_000_000).map(|index| (index % 4001) as f32 / 1000.0 - 1.0);
        let [low, high] = range(bulk());
        assert!((-1.06..-0.98).contains(&low) && (2.98..3.1).contains(&high), "{low} to {high}");
        let [_, high] = range(bulk().chain([30.0]));
        assert!((3.0..8.0).contains(&high), "{high}");
        assert_eq!(range([0.5, 0.0])[0], 0.0);
        assert_eq!(range([0.0, f32::NAN, f32::INFINITY]), [0.0, 255.0]);
    }
}
