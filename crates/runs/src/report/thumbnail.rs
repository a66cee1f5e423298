use fatwood_video_io::{Filter, Frame};
use image::ExtendedColorType;
use image::codecs::jpeg::JpegEncoder;

/// The longer side of a picture in the report.
const SIDE: usize = 160;

/// A small JPEG of the whole picture.
pub(crate) fn thumbnail(frame: &Frame) -> Option<Vec<u8>> {
    let sides = [frame.height(), frame.width()];
    let size @ [height, width] = sides.map(|side| (side * SIDE / sides[0].max(sides[1])).max(1));
    let small = frame.resize_and_crop(size, Filter::Bicubic, [0, 0], size).ok()?.into_array();
    let mut jpeg = Vec::new();
    let mut encoder = JpegEncoder::new_with_quality(&mut jpeg, 85);
    encoder.encode(small.as_slice()?, width as u32, height as u32, ExtendedColorType::Rgb8).ok()?;
    Some(jpeg)
}
