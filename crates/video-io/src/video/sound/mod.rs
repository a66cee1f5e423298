//! A clip's sound, carried over to its copy.

mod transcode;

use ffmpeg_next::codec::Id;
use ffmpeg_next::format::context::{Input, Output};
use ffmpeg_next::{Packet, Rational, Stream, ffi, media};

use self::transcode::Transcoder;
use super::demux::Origin;
use super::{failure, known};
use crate::{Error, Result};

/// A stretch of a file's sound, in seconds on the file's own clock.
pub(crate) struct Stretch {
    pub(super) origin: Origin,
    pub(super) start: f64,
    pub(super) length: f64,
}

/// One stream of sound on its way to the output.
pub(super) struct Sound {
    input: Input,
    source: usize,
    target: usize,
    /// The source's, in which all stamps here are.
    time_base: Rational,
    start: i64,
    length: i64,
    /// Where the last packet ended, from `start`.
    reached: Option<i64>,
    is_over: bool,
    transcoder: Option<Transcoder>,
}

/// The codecs that players take in a container as they are, and the encoder for all others.
fn codecs(container: &str) -> (&'static [Id], &'static str) {
    use Id::{AAC, AC3, ALAC, DTS, EAC3, FLAC, MP2, MP3, OPUS, PCM_S16BE, PCM_S16LE, PCM_S24LE, VORBIS};
    match container {
        "mp4" => (&[AAC, MP3, AC3, EAC3, ALAC, OPUS], "aac"),
        "mov" => (&[AAC, MP3, AC3, EAC3, ALAC, PCM_S16BE, PCM_S16LE, PCM_S24LE], "aac"),
        "matroska" => {
            (&[AAC, MP3, MP2, AC3, EAC3, ALAC, DTS, FLAC, OPUS, VORBIS, PCM_S16LE, PCM_S24LE], "aac")
        }
        "webm" => (&[OPUS, VORBIS], "libvorbis"),
        "avi" => (&[MP3, MP2, AC3, PCM_S16LE], "aac"),
        _ => (&[AAC, MP3, MP2, AC3, EAC3, OPUS], "aac"),
    }
}

impl Stretch {
    /// Adds a stream to `output` for each stream of sound. One that cannot be kept is left out with a warning.
    pub(super) fn add_to(&self, output: &mut Output) -> Result<Vec<Sound>> {
        let is_sound = |stream: &Stream<'_>| stream.parameters().medium() == media::Type::Audio;
        let sources: Vec<usize> =
            self.origin.open()?.streams().filter(is_sound).map(|stream| stream.index()).collect();
        let add = |source: usize| {
            let sound = known("sound's codec", || self.add(source, output)).flatten();
            sound.inspect_err(|error| log::warn!("the sound of stream {source} is left out: {error}")).ok()
        };
        Ok(sources.into_iter().filter_map(add).collect())
    }

    fn add(&self, source: usize, output: &mut Output) -> Result<Sound> {
        let input = self.origin.open()?;
        let stream = input.stream(source).ok_or_else(|| Error::data("the stream is gone"))?;
        let time_base = stream.time_base();
        let parameters = stream.parameters();
        // SAFETY: the stream owns its parameters, and only plain fields are read.
        let raw = unsafe { &*parameters.as_ptr() };
        if raw.sample_rate <= 0 || raw.ch_layout.nb_channels <= 0 || time_base.numerator() <= 0 {
            return Err(Error::data("it states no rate or no channels"));
        }
        let (taken, encoder) = codecs(output.format().name());
        let transcoder = match taken.contains(&parameters.id()) {
            true => None,
            false => Some(Transcoder::new(&stream, encoder, output, self.length)?),
        };
        let mut target = output.add_stream(None).map_err(|error| failure("cannot add a stream", error))?;
        match &transcoder {
            Some(transcoder) => target.set_parameters(transcoder.parameters()),
            None => target.set_parameters(parameters),
        }
        target.set_time_base(time_base);
        target.set_metadata(
            stream.metadata().iter().filter(|(key, _)| matches!(*key, "language" | "title")).collect(),
        );
        // SAFETY: the stream is ours and its header is not yet written; these are plain fields. A tag is a container's own.
        unsafe {
            (*(*target.as_mut_ptr()).codecpar).codec_tag = 0;
            (*target.as_mut_ptr()).disposition = stream.disposition().bits() & ffi::AV_DISPOSITION_DEFAULT;
        }
        let target = target.index();
        let [start, length] =
            [self.start, self.length].map(|seconds| (seconds / f64::from(time_base)).round() as i64);
        Ok(Sound {
            input,
            source,
            target,
            time_base,
            start,
            length,
            reached: None,
            is_over: false,
            transcoder,
        })
    }
}

impl Sound {
    /// Writes the sound up to so many `seconds` into the copy.
    pub(super) fn write_until(&mut self, seconds: f64, output: &mut Output) -> Result<()> {
        let until = (seconds / f64::from(self.time_base)) as i64;
        while !self.is_over && self.reached.is_none_or(|reached| reached < until) {
            let mut packet = Packet::empty();
            match packet.read(&mut self.input) {
                Ok(()) if packet.stream() == self.source => self.take(packet, output)?,
                Ok(()) => {}
                Err(ffmpeg_next::Error::Eof) => self.is_over = true,
                Err(error) => return Err(failure("cannot read the sound", error)),
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self, output: &mut Output) -> Result<()> {
        self.write_until(f64::INFINITY, output)?;
        self.transcoder.map_or(Ok(()), |transcoder| transcoder.finish(self.target, output))
    }

    fn take(&mut self, mut packet: Packet, output: &mut Output) -> Result<()> {
        let stated = packet.pts().or(packet.dts()).map(|stamp| stamp.saturating_sub(self.start));
        let duration = packet.duration().max(1);
        // Where two recordings were joined the clock starts again, and the pictures run on.
        let stamp = match (stated, self.reached) {
            (Some(stamp), Some(reached)) if stamp <= reached.saturating_sub(duration / 2 + 1) => reached,
            _ => stated.or(self.reached).unwrap_or(-self.start),
        };
        self.reached = Some(stamp.saturating_add(duration));
        self.is_over = stamp >= self.length;
        // A decoder needs the packets before the first. Only QuickTime's edit lists can keep those from being heard.
        let has_lead = self.transcoder.is_some() || matches!(output.format().name(), "mp4" | "mov");
        if self.is_over || stamp < if has_lead { duration.saturating_mul(-2) } else { 0 } {
            return Ok(());
        }
        packet.set_pts(Some(stamp));
        packet.set_dts(Some(stamp));
        match &mut self.transcoder {
            Some(transcoder) => transcoder.push(&packet, self.target, output),
            None => write(packet, self.time_base, self.target, output),
        }
    }
}

pub(super) fn write(
    mut packet: Packet,
    time_base: Rational,
    target: usize,
    output: &mut Output,
) -> Result<()> {
    // To make room for an encoder's lead-in, AVI would hold the first picture for a frame longer.
    if output.format().name() == "avi" && packet.dts().is_some_and(|stamp| stamp < 0) {
        return Ok(());
    }
    packet.rescale_ts(time_base, output.stream(target).expect("added at the start").time_base());
    packet.set_stream(target);
    packet.set_position(-1);
    packet.write_interleaved(output).map_err(unwritable)
}

pub(super) fn unwritable(error: ffmpeg_next::Error) -> Error {
    Error::data(format_args!(
        "cannot write the sound: {error}; --no-sound (WriteOptions::sound) leaves it out"
    ))
}
