//! The choice of an encoder, its pixel format and its options.

use std::ffi::CString;

use ffmpeg_next::color::{Range, Space};
use ffmpeg_next::format::Pixel;
use ffmpeg_next::{Codec, codec, encoder, ffi};

use super::scaler::Coding;
use crate::{Error, Result, WriteOptions};

const DEFAULT_CRF: u8 = 23;

/// The quantizer for codecs that have no rate factor. It looks about as good.
const DEFAULT_QUANTIZER: i32 = 3;

/// By an encoder's name, or else by a codec's.
pub(super) fn find_encoder(name: &str) -> Result<Codec> {
    let found = CString::new(name).ok().and_then(|c_name| {
        // SAFETY: the name ends in a NUL; descriptors are static, and an unknown name gives a null pointer.
        let descriptor = unsafe { ffi::avcodec_descriptor_get_by_name(c_name.as_ptr()).as_ref() };
        encoder::find_by_name(name).or_else(|| encoder::find(descriptor?.id.into()))
    });
    found
        .filter(Codec::is_video)
        .ok_or_else(|| Error::unsupported(format_args!("this FFmpeg has no video encoder for {name:?}")))
}

/// 4:2:0, which every player shows, unless the size is odd. The matrix is BT.601, which is also what
/// readers assume that ignore the tags, and what containers without tags imply.
pub(super) fn choose_coding(codec: Codec, size: [usize; 2]) -> Coding {
    let offered: Vec<Pixel> =
        codec.video().ok().and_then(|video| video.formats()).into_iter().flatten().collect();
    let mut liked = match codec.id() {
        codec::Id::MJPEG => [Pixel::YUVJ420P, Pixel::YUV420P, Pixel::YUVJ444P, Pixel::YUV444P],
        _ => [Pixel::YUV420P, Pixel::YUVJ420P, Pixel::YUV444P, Pixel::YUVJ444P],
    };
    if size.iter().any(|side| side % 2 == 1) {
        liked.rotate_left(2);
    }
    match liked
        .into_iter()
        .find(|pixel| offered.contains(pixel))
        .or(offered.first().copied())
        .unwrap_or(liked[0])
    {
        pixel if Coding::describe(pixel).1 => Coding::rgb(pixel),
        pixel @ (Pixel::YUVJ420P | Pixel::YUVJ444P) => {
            Coding { pixel, space: Space::BT470BG, range: Range::JPEG }
        }
        pixel => Coding { pixel, space: Space::SMPTE170M, range: Range::MPEG },
    }
}

/// Sets the quality and the caller's own options, and returns the quality that each frame must carry.
pub(super) fn set_options(setup: &mut codec::Context, codec: Codec, options: &WriteOptions) -> Result<i32> {
    let mut set = |name: &str, value: &str| {
        let status = match (CString::new(name), CString::new(value)) {
            // SAFETY: the context is ours and not yet open, and both strings end in a NUL.
            (Ok(name), Ok(value)) => unsafe {
                ffi::av_opt_set(
                    setup.as_mut_ptr().cast(),
                    name.as_ptr(),
                    value.as_ptr(),
                    ffi::AV_OPT_SEARCH_CHILDREN,
                )
            },
            _ => ffi::AVERROR_INVALIDDATA,
        };
        let cause =
            || format!("{} does not take {name}={value}: {}", codec.name(), ffmpeg_next::Error::from(status));
        if status < 0 { Err(Error::input(cause())) } else { Ok(()) }
    };
    let mut quality = 0;
    match set("crf", &options.crf.unwrap_or(DEFAULT_CRF).to_string()) {
        // VP8 takes the bit rate as a ceiling, and has a low one by default.
        Ok(()) => set("b", if codec.id() == codec::Id::VP8 { "50M" } else { "0" })?,
        Err(error) if options.crf.is_some() => return Err(error),
        Err(_) if options.encoder_options.iter().any(|(name, _)| name == "b") => {}
        Err(_) => {
            quality = DEFAULT_QUANTIZER * ffi::FF_QP2LAMBDA;
            set("flags", "+qscale")?;
            set("global_quality", &quality.to_string())?;
        }
    }
    if codec.name() == "libx265" {
        // It has a log of its own, on standard error.
        set("x265-params", "log-level=none")?;
    }
    options.encoder_options.iter().try_for_each(|(name, value)| set(name, value))?;
    Ok(quality)
}
