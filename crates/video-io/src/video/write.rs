//! Encodes frames into a video file.

use std::path::Path;

use fatwood_files::NewFile;
use fatwood_images::internal::{has_extension, zeroed};
use ffmpeg_next::codec::{self, threading};
use ffmpeg_next::color::{Primaries, TransferCharacteristic};
use ffmpeg_next::format::context::{Output, StreamIo};
use ffmpeg_next::format::{self, Pixel};
use ffmpeg_next::software::scaling::Flags;
use ffmpeg_next::{Codec, Packet, Rational, encoder, ffi, frame};

use super::scaler::{BLOCK_PIXELS, Coding, Planes, Scaler};
use super::settings::{choose_coding, find_encoder, set_options};
use super::sound::{Sound, Stretch};
use super::{failure, is_starved, known};
use crate::pixels::{Canvas, Format, Picture};
use crate::{Channels, DEFAULT_FPS, Error, ErrorKind, Result, WriteOptions};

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

/// The ticks in a second of a video whose rate varies. MPEG-4 allows no more than 65,535.
const FINE_CLOCK: i32 = 60_000;

pub(crate) struct VideoWriter {
    /// Made at the first frame, which gives the size.
    track: Option<Box<Track>>,
    output: Output,
    file: NewFile,
    codec: Codec,
    options: WriteOptions,
    /// If the rate varies: when each frame is shown, and then when the last one ends.
    times: Option<Vec<f64>>,
    sound: Option<Stretch>,
}

struct Track {
    encoder: encoder::video::Encoder,
    scaler: Scaler,
    format: Format,
    /// One frame of RGB, and a block more that the scaler may read.
    rgb: Vec<u8>,
    /// Is reused once the encoder has let go of it.
    picture: frame::Video,
    frames: usize,
    /// If the rate varies: each frame's stamp, and then the end's.
    stamps: Option<Vec<i64>>,
    sounds: Vec<Sound>,
}

impl VideoWriter {
    pub(crate) fn create(
        path: &Path,
        options: &WriteOptions,
        times: Option<Vec<f64>>,
        sound: Option<Stretch>,
    ) -> Result<Self> {
        super::init();
        let Some((_, container, codec)) = CONTAINERS.iter().find(|(name, ..)| has_extension(path, &[name]))
        else {
            let known = CONTAINERS.map(|(name, ..)| name).join(", ");
            return Err(Error::unsupported(format_args!(
                "videos are written as {known}; end the name with / for a folder of frames"
            )));
        };
        let codec = known("codec", || {
            find_encoder(options.codec.as_deref().unwrap_or(codec)).inspect(|codec| _ = codec.id())
        })??;
        let file = NewFile::create(path).map_err(Error::output)?;
        let output = StreamIo::from_write_seek(file.file().try_clone().map_err(Error::io)?)
            .and_then(|io| format::output_to_stream(io, None, Some(container)))
            .map_err(unwritable)?;
        Ok(Self { track: None, output, file, codec, options: options.clone(), times, sound })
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
                self.times.as_deref(),
                self.sound.as_ref(),
            )?)),
        };
        track.encode(picture)?;
        track.write_packets(&mut self.output)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        if let Some(track) = &mut self.track {
            track.encoder.send_eof().map_err(unwritable)?;
            track.write_packets(&mut self.output)?;
            track.sounds.drain(..).try_for_each(|sound| sound.finish(&mut self.output))?;
            self.output.write_trailer().map_err(unwritable)?;
        }
        drop(self.output);
        self.file.commit().map_err(Error::io)
    }
}

impl Track {
    fn start(
        output: &mut Output,
        codec: Codec,
        size: [usize; 2],
        options: &WriteOptions,
        times: Option<&[f64]>,
        sound: Option<&Stretch>,
    ) -> Result<Self> {
        let [height, width] = size.map(|side| side as u32);
        let coding = known("encoder's pixel format", || choose_coding(codec, size))?;
        // SAFETY: plain arithmetic. MPEG-4 allows no larger terms.
        let rate = Rational::from(unsafe { ffi::av_d2q(options.fps.unwrap_or(DEFAULT_FPS), 65_535) });
        // SAFETY: plain arithmetic. MPEG-4 allows no larger terms here either, and 0 means unknown.
        let aspect = unsafe { ffi::av_d2q(options.pixel_aspect.unwrap_or(0.0), 255) };
        let is_steady = output.format().name() == "avi"
            || matches!(codec.id(), codec::Id::MPEG1VIDEO | codec::Id::MPEG2VIDEO);
        let stamps = times.filter(|_| !is_steady).map(fine_stamps);
        let time_base = if stamps.is_some() { Rational(1, FINE_CLOCK) } else { rate.invert() };

        let mut setup = codec::Context::new_with_codec(codec).encoder().video().map_err(unwritable)?;
        setup.set_height(height);
        setup.set_width(width);
        setup.set_time_base(time_base);
        setup.set_frame_rate(Some(rate));
        setup.set_aspect_ratio(aspect);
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
        let is_quicktime = matches!(output.format().name(), "mp4" | "mov");
        let mut stream = output.add_stream_with(&encoder).map_err(unwritable)?;
        stream.set_time_base(time_base);
        stream.set_avg_frame_rate(rate);
        // SAFETY: the stream is ours and its header is not yet written; these are plain fields.
        unsafe {
            let stream = &mut *stream.as_mut_ptr();
            stream.sample_aspect_ratio = aspect;
            // Apple's players refuse FFmpeg's default, `hev1`.
            if is_quicktime && codec.id() == codec::Id::HEVC {
                (*stream.codecpar).codec_tag = u32::from_le_bytes(*b"hvc1");
            }
        }
        let sounds = sound.map_or(Ok(Vec::new()), |sound| sound.add_to(output))?;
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
        // SAFETY: the frame is ours and has no buffer yet; these are plain fields.
        allocated(unsafe {
            (*picture.as_mut_ptr()).quality = quality;
            (*picture.as_mut_ptr()).sample_aspect_ratio = aspect;
            ffi::av_frame_get_buffer(picture.as_mut_ptr(), BLOCK_PIXELS as i32)
        })?;
        let rgb = zeroed(&[format.len() + BLOCK_PIXELS * 3])?;
        Ok(Self { encoder, scaler, format, rgb, picture, frames: 0, stamps, sounds })
    }

    fn encode(&mut self, picture: Picture<'_>) -> Result<()> {
        Canvas::new(&mut self.rgb[..self.format.len()], self.format).paint(picture)?;
        // SAFETY: the frame is ours, and has a buffer.
        allocated(unsafe { ffi::av_frame_make_writable(self.picture.as_mut_ptr()) })?;
        let rgb = Planes::packed(&mut self.rgb, self.format.size[1] * 3);
        // SAFETY: both sides have the scaler's size and formats. Reading past a row of RGB stays within
        // the padded buffer, and FFmpeg padded the frame, which is writable now.
        unsafe { self.scaler.run(rgb, Planes::of(&self.picture)) }?;
        self.picture
            .set_pts(Some(self.stamps.as_ref().map_or(self.frames as i64, |stamps| stamps[self.frames])));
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
            // x265 learns its delay from the third frame. Without one, its decoding times come from uninitialised memory.
            // Two frames are never reordered.
            if self.frames < 3 && self.encoder.id() == codec::Id::HEVC {
                packet.set_dts(packet.pts());
            }
            // Without a duration, the last frame would fall outside the clip.
            let stamp = packet.pts().unwrap_or(0);
            let next = self
                .stamps
                .as_ref()
                .and_then(|stamps| stamps.get(stamps.partition_point(|&other| other <= stamp)));
            packet.set_duration(next.map_or(1, |next| next - stamp));
            let seconds = stamp as f64 * f64::from(self.encoder.time_base());
            self.sounds.iter_mut().try_for_each(|sound| sound.write_until(seconds, output))?;
            packet.rescale_ts(self.encoder.time_base(), time_base);
            packet.write_interleaved(output).map_err(unwritable)?;
        }
    }
}

/// They rise, however near two `times` are.
fn fine_stamps(times: &[f64]) -> Vec<i64> {
    let next = |last: &mut i64, seconds: &f64| {
        *last = ((seconds * f64::from(FINE_CLOCK)).round() as i64).max(last.saturating_add(1));
        Some(*last)
    };
    times.iter().scan(-1, next).collect()
}

fn unwritable(error: ffmpeg_next::Error) -> Error {
    failure("cannot write the video", error)
}

fn allocated(status: i32) -> Result<()> {
    if status < 0 { Err(Error::new(ErrorKind::TooLarge, "a frame cannot be allocated")) } else { Ok(()) }
}
