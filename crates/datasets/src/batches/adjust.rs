//! Drawing the changes of a picture's colours and shape, from torchvision's distributions.

use fatwood_images::Adjustment;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use super::Augment;
use crate::random::Purpose;

pub(super) const TRIVIAL_KINDS: usize = 14;
pub(super) const TRIVIAL_STRENGTHS: u8 = 31;

impl Augment {
    /// Whether samples may get an [`Adjustment`].
    pub(super) fn adjusts(&self) -> bool {
        self.trivial || self.degrees > 0.0 || self.jitter != [0.0; 4]
    }

    /// Those of one sample, in order.
    pub(super) fn adjustments<R: Rng>(&self, generator: impl Fn(Purpose) -> R) -> Vec<Adjustment> {
        let mut all = Vec::new();
        if self.trivial {
            let mut random = generator(Purpose::Trivial);
            let kind = random.random_range(0..TRIVIAL_KINDS);
            let strength = random.random_range(0..TRIVIAL_STRENGTHS);
            all.extend(trivial(kind, strength, random.random()));
        }
        if self.degrees > 0.0 {
            let degrees = generator(Purpose::Rotation).random_range(-self.degrees..=self.degrees);
            all.push(Adjustment::Rotate(degrees));
        }
        if self.jitter != [0.0; 4] {
            all.extend(jitter(self.jitter, &mut generator(Purpose::Jitter)));
        }
        all
    }
}

fn jitter([brightness, contrast, saturation, hue]: [f64; 4], random: &mut impl Rng) -> Vec<Adjustment> {
    let mut factor =
        |most: f64| (most > 0.0).then(|| random.random_range((1.0 - most).max(0.0)..=1.0 + most));
    let mut all = [
        factor(brightness).map(Adjustment::Brightness),
        factor(contrast).map(Adjustment::Contrast),
        factor(saturation).map(Adjustment::Saturation),
        (hue > 0.0).then(|| Adjustment::Hue(random.random_range(-hue..=hue))),
    ];
    all.shuffle(random);
    all.into_iter().flatten().collect()
}

/// One entry of TrivialAugment's wide table, in torchvision's order. The first kind changes nothing.
pub(super) fn trivial(kind: usize, strength: u8, is_negative: bool) -> Option<Adjustment> {
    let signed = |most: f32| between(0.0, most, strength) * if is_negative { -1.0 } else { 1.0 };
    Some(match kind {
        0 => return None,
        1 => Adjustment::ShearX(signed(0.99)),
        2 => Adjustment::ShearY(signed(0.99)),
        3 => Adjustment::Translate([0, signed(32.0) as i32]),
        4 => Adjustment::Translate([signed(32.0) as i32, 0]),
        5 => Adjustment::Rotate(signed(135.0)),
        6 => Adjustment::Brightness(1.0 + signed(0.99)),
        7 => Adjustment::Saturation(1.0 + signed(0.99)),
        8 => Adjustment::Contrast(1.0 + signed(0.99)),
        9 => Adjustment::Sharpness(1.0 + signed(0.99)),
        10 => Adjustment::Posterize(8 - (strength + 2) / 5),
        11 => Adjustment::Solarize(between(255.0, 0.0, strength)),
        12 => Adjustment::AutoContrast,
        _ => Adjustment::Equalize,
    })
}

/// As `torch.linspace` rounds it: in single precision, from the nearer end.
fn between(first: f32, last: f32, strength: u8) -> f64 {
    let strongest = TRIVIAL_STRENGTHS - 1;
    let step = (last - first) / f32::from(strongest);
    f64::from(if strength < TRIVIAL_STRENGTHS / 2 {
        step.mul_add(strength.into(), first)
    } else {
        step.mul_add(-f32::from(strongest - strength), last)
    })
}
