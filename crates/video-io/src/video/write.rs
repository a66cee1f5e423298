//! Encodes frames into a video file.

use std::ffi::CString;
use std::path::Path;

use ffmpeg_next::codec::{self, threading};
use ffmpeg_next::color::{Primaries, Range, Space, TransferCharacteristic};
use ffmpeg_next::format::context::{Output, StreamIo};
use ffmpeg_next::format::{self, Pixel};
use ffmpeg_next::software::scaling::Flags;
use ffmpeg_next::{Codec, Packet, Rational, encoder, ffi, frame};

use super::scaler::{BLOCK_PIXELS, Coding, Planes, Scaler};
use super::{failure, is_starved};
use crate::folder::has_extension;
use crate::pixels::{Canvas, Format, Picture};
use crate::staged::StagedFile;
use crate::{Channels, DEFAULT_FPS, Error, ErrorKind, Result, WriteOptions, memory};

/// Extensions, with FFmpeg's names for their container and default codec.
const CONTAINERS: [(&str, &str, &str); 7] = [
    ("mp4", "mp4", "h264"),
    ("m4v", "mp4", "h264"),
    ("mov", "mov", "h264"),
    ("mkv", "matroska", "h264"),
    ("webm", "webm", "vp9"),
    ("avi", "avi", "h264"),
    ("ts", "mpegts", "h264"),
];

const DEFAULT_CRF: u8 = 23;

/// The quantizer for codecs that have no rate factor. It looks about as good.
const DEFAULT_QUANTIZER: i32 = 3;

pub(crate) struct VideoWriter {
    /// Made at the first frame, which gives the size.
    track: Option<Box<Track>>,
    output: Output,
    file: StagedFile,
    codec: Codec,
    options: WriteOptions,
}

struct Track {
    encoder: encoder::video::Encoder,
    scaler: Scaler,
    format: Format,
    /// One frame of RGB, and a block more that the scaler may read.
    rgb: Vec<u8>,
    /// Is reused once the encoder has let go of it.
    picture: frame::Video,
    frames: i64,
}

impl VideoWriter {
    pub(crate) fn create(path: &Path, options: &WriteOptions) -> Result<Self> {
        super::init();
        let Some((_, container, codec)) = CONTAINERS.iter().find(|(name, ..)| has_extension(path, &[name]))
        else {
            let known = CONTAINERS.map(|(name, ..)| name).join(", ");
            return Err(Error::unsupported(format_args!(
                "videos are written as {known}; end the name with / for a folder of frames"
            )));
        };
        let codec = find_encoder(options.codec.as_deref().unwrap_or(codec))?;
        let file = StagedFile::new(path)?;
        let output = StreamIo::from_write_seek(file.file().try_clone().map_err(Error::io)?)
            .and_then(|io| format::output_to_stream(io, None, Some(container)))
            .map_err(unwritable)?;
        Ok(Self { track: None, output, file, codec, options: options.clone() })
    }

    /// Every picture has the size of the first.
    pub(crate) fn push(&mut self, picture: Picture<'_>) -> Result<()> {
        let track = match &mut self.track {
            Some(track) => track,
            empty => empty.insert(Box::new(Track::start(
                &mut self.output,
                self.codec,
                picture.size(),
                &self.options,
            )?)),
        };
        track.encode(picture)?;
        track.write_packets(&mut self.output)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        if let Some(track) = &mut self.track {
            track.encoder.send_eof().map_err(unwritable)?;
            track.write_packets(&mut self.output)?;
            self.output.write_trailer().map_err(unwritable)?;
        }
        drop(self.output);
        self.file.commit()
    }
}

impl Track {
    fn start(output: &mut Output, codec: Codec, size: [usize; 2], options: &WriteOptions) -> Result<Self> {
        let [height, width] = size.map(|side| side as u32);
        let coding = choose_coding(codec, size);
        // SAFETY: plain arithmetic. MPEG-4 allows no larger terms.
        let rate = Rational::from(unsafe { ffi::av_d2q(options.fps.unwrap_or(DEFAULT_FPS), 65_535) });

        let mut setup = codec::Context::new_with_codec(codec).encoder().video().map_err(unwritable)?;
        setup.set_height(height);
        setup.set_width(width);
        setup.set_time_base(rate.invert());
        setup.set_frame_rate(Some(rate));
        setup.set_format(coding.pixel);
        setup.set_colorspace(coding.space);
        setup.set_color_range(coding.range);
        setup.set_color_primaries(Primaries::BT709);
        setup.set_color_transfer_characteristic(TransferCharacteristic::BT709);
        setup.set_threading(threading::Config::kind(threading::Type::Frame));
        if output.format().flags().contains(format::Flags::GLOBAL_HEADER) {
            // SAFETY: the context is ours and not yet open. `set_flags` would clear the encoder's own
            // defaults, among them closed groups of pictures.
            unsafe { (*setup.as_mut_ptr()).flags |= ffi::AV_CODEC_FLAG_GLOBAL_HEADER as i32 };
        }
        let quality = set_options(&mut setup, codec, options)?;

        let refused = |what: &str, error| {
            Error::input(format_args!(
                "{what} refuses {} at {height}x{width} with these options: {error}",
                codec.name()
            ))
        };
        let encoder = setup.open_as(codec).map_err(|error| refused("the encoder", error))?;
        let mut stream = output.add_stream_with(&encoder).map_err(unwritable)?;
        stream.set_time_base(rate.invert());
        stream.set_avg_frame_rate(rate);
        output.write_header().map_err(|error| refused("the container", error))?;

        let format = Format { size, channels: Channels::Last, resize: false };
        let scaler = Scaler::new(
            Coding::rgb(Pixel::RGB24),
            coding,
            [height, width],
            Flags::BILINEAR | Flags::ACCURATE_RND,
        )?;
        let mut picture = frame::Video::empty();
        picture.set_format(coding.pixel);
        picture.set_height(height);
        picture.set_width(width);
        picture.set_color_space(coding.space);
        picture.set_color_range(coding.range);
        // SAFETY: the frame is ours and has no buffer yet; `quality` is a plain field.
        allocated(unsafe {
            (*picture.as_mut_ptr()).quality = quality;
            ffi::av_frame_get_buffer(picture.as_mut_ptr(), BLOCK_PIXELS as i32)
        })?;
        let rgb = memory::zeroed(&[format.len() + BLOCK_PIXELS * 3])?;
        Ok(Self { encoder, scaler, format, rgb, picture, frames: 0 })
    }

    fn encode(&mut self, picture: Picture<'_>) -> Result<()> {
        Canvas::new(&mut self.rgb[..self.format.len()], self.format).paint(picture)?;
        // SAFETY: the frame is ours, and has a buffer.
        allocated(unsafe { ffi::av_frame_make_writable(self.picture.as_mut_ptr()) })?;
        let rgb = Planes::packed(&mut self.rgb, self.format.size[1] * 3);
        // SAFETY: both sides have the scaler's size and formats. Reading past a row of RGB stays within
        // the padded buffer, and FFmpeg padded the frame, which is writable now.
        unsafe { self.scaler.run(rgb, Planes::of(&self.picture)) }?;
        self.picture.set_pts(Some(self.frames));
        self.frames += 1;
        self.encoder.send_frame(&self.picture).map_err(unwritable)
    }

    fn write_packets(&mut self, output: &mut Output) -> Result<()> {
        let time_base = output.stream(0).expect("added at the start").time_base();
        loop {
            let mut packet = Packet::empty();
            match self.encoder.receive_packet(&mut packet) {
                Err(error) if error == ffmpeg_next::Error::Eof || is_starved(error) => return Ok(()),
                received => received.map_err(unwritable)?,
            }
            // Without a duration, the last frame would fall outside the clip.
            packet.set_duration(1);
            packet.rescale_ts(self.encoder.time_base(), time_base);
            packet.write_interleaved(output).map_err(unwritable)?;
        }
    }
}

fn unwritable(error: ffmpeg_next::Error) -> Error {
    failure("cannot write the video", error)
}

fn allocated(status: i32) -> Result<()> {
    if status < 0 { Err(Error::new(ErrorKind::TooLarge, "a frame cannot be allocated")) } else { Ok(()) }
}

/// By an encoder's name, or else by a codec's.
fn find_encoder(name: &str) -> Result<Codec> {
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
fn choose_coding(codec: Codec, size: [usize; 2]) -> Coding {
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
fn set_options(setup: &mut codec::Context, codec: Codec, options: &WriteOptions) -> Result<i32> {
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
