//! What a batch is made of: floats, or the bytes that stand for them.

use bytemuck::Pod;

use crate::{Frame, Preprocess};

pub(super) trait Value: Pod + Default + Send {
    /// For a byte of an array that has no preprocessing.
    fn of_byte(byte: u8) -> Self;

    fn spread(preprocess: &Preprocess, frame: &Frame, values: &mut [Self]) -> fatwood_images::Result<()>;
}

impl Value for f32 {
    fn of_byte(byte: u8) -> Self {
        f32::from(byte) / 255.0
    }

    fn spread(preprocess: &Preprocess, frame: &Frame, values: &mut [Self]) -> fatwood_images::Result<()> {
        preprocess.normalize_into(frame, values)
    }
}

impl Value for u8 {
    fn of_byte(byte: u8) -> Self {
        byte
    }

    fn spread(preprocess: &Preprocess, frame: &Frame, values: &mut [Self]) -> fatwood_images::Result<()> {
        preprocess.planes_into(frame, values)
    }
}
