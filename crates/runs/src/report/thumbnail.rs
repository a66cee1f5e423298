use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fatwood_video_io::{Filter, Frame};
use image::ExtendedColorType;
use image::codecs::jpeg::JpegEncoder;

/// The whole picture, with a longer side of `long`.
pub(super) fn shrunk(frame: &Frame, long: usize) -> Option<Frame> {
    let sides = [frame.height(), frame.width()];
    let size = sides.map(|side| (side * long / sides[0].max(sides[1])).max(1));
    frame.resize_and_crop(size, Filter::Bicubic, [0, 0], size).ok()
}

/// An address that holds the picture as a JPEG.
pub(super) fn address(frame: &Frame) -> Option<String> {
    let mut jpeg = Vec::new();
    let mut encoder = JpegEncoder::new_with_quality(&mut jpeg, 85);
    let [width, height] = [frame.width(), frame.height()].map(|side| side as u32);
    encoder.encode(frame.view().as_slice()?, width, height, ExtendedColorType::Rgb8).ok()?;
    Some(format!("data:image/jpeg;base64,{}", STANDARD.encode(jpeg)))
}
