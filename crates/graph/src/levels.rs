//! What a byte can stand for.

use ndarray::ArrayD;

/// The 256 numbers that bytes stand for: `(byte - zero) · scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Levels {
    /// Between neighbours. It is positive.
    pub scale: f32,
    /// The byte for 0.
    pub zero: u8,
}

impl Levels {
    /// Each element at its nearest level, and on a tie at the even one.
    pub(crate) fn round(self, x: &ArrayD<f64>) -> ArrayD<f64> {
        let scale = f64::from(self.scale);
        let zero = f64::from(self.zero);
        x.mapv(|x| (x / scale).round_ties_even().max(-zero).min(f64::from(u8::MAX) - zero) * scale)
    }

    pub(crate) fn check(self) -> Result<(), String> {
        match self.scale.is_normal() && self.scale > 0.0 {
            true => Ok(()),
            false => Err(format!("needs a positive scale, not {}", self.scale)),
        }
    }
}
