//! Sound in a codec that the output's container does not take, encoded anew at the same rate.

use ffmpeg_next::format::context::Output;
use ffmpeg_next::format::sample::{Sample, Type};
use ffmpeg_next::{Packet, Rational, Stream, codec, decoder, encoder, ffi, format, frame};

use super::{unwritable, write};
use crate::video::is_starved;
use crate::{Error, Result};

const BITS_PER_CHANNEL: usize = 80_000;
const FORMAT: Sample = Sample::F32(Type::Planar);

/// A longer gap in the sound is a fault of its clock, and is not filled with silence.
const MAX_GAP_SECONDS: i64 = 600;

pub(crate) struct Transcoder {
    decoder: decoder::Audio,
    encoder: encoder::audio::Encoder,
    /// The source's.
    time_base: Rational,
    /// For each channel, the samples that do not yet fill a frame.
    waiting: Vec<Vec<f32>>,
    /// Counts of samples.
    encoded: i64,
    length: i64,
}

impl Transcoder {
    /// For so many `seconds` of `stream`, with the encoder of this `name`.
    pub(crate) fn new(stream: &Stream<'_>, name: &str, output: &Output, seconds: f64) -> Result<Self> {
        let decoder = codec::Context::from_parameters(stream.parameters())
            .and_then(|context| context.decoder().audio())
            .map_err(|error| Error::unsupported(format_args!("it cannot be decoded: {error}")))?;
        let codec = encoder::find_by_name(name)
            .ok_or_else(|| Error::unsupported(format_args!("this FFmpeg has no encoder {name}")))?;
        let refused =
            |error| Error::unsupported(format_args!("{name} refuses its rate or its channels: {error}"));
        let mut setup = codec::Context::new_with_codec(codec).encoder().audio().map_err(refused)?;
        let rate = decoder.rate() as i32;
        setup.set_rate(rate);
        setup.set_format(FORMAT);
        setup.set_time_base((1, rate));
        // SAFETY: both contexts are ours, and the encoder's is not yet open. A default layout owns no memory.
        let channels = unsafe {
            let channels = (*decoder.as_ptr()).ch_layout.nb_channels;
            ffi::av_channel_layout_default(&raw mut (*setup.as_mut_ptr()).ch_layout, channels);
            channels as usize
        };
        // Vorbis refuses bit rates that do not suit the sample rate, and has a good default.
        setup.set_bit_rate(if codec.id() == codec::Id::AAC { BITS_PER_CHANNEL * channels } else { 0 });
        if output.format().flags().contains(format::Flags::GLOBAL_HEADER) {
            setup.set_flags(codec::Flags::GLOBAL_HEADER);
        }
        if !(1..=8).contains(&channels) {
            return Err(Error::unsupported(format_args!(
                "it has {channels} channels, and at most 8 are encoded"
            )));
        }
        Ok(Self {
            decoder,
            encoder: setup.open_as(codec).map_err(refused)?,
            time_base: stream.time_base(),
            waiting: vec![Vec::new(); channels],
            encoded: 0,
            length: (seconds * f64::from(rate)).round() as i64,
        })
    }

    pub(crate) fn parameters(&self) -> codec::Parameters {
        (&self.encoder).into()
    }

    /// Takes a packet whose stamp counts from the copy's start. One that is damaged becomes silence.
    pub(crate) fn push(&mut self, packet: &Packet, target: usize, output: &mut Output) -> Result<()> {
        _ = self.decoder.send_packet(packet);
        let mut frame = frame::Audio::empty();
        while self.decoder.receive_frame(&mut frame).is_ok() {
            self.append(&frame)?;
            self.encode(false, target, output)?;
        }
        Ok(())
    }

    pub(crate) fn finish(mut self, target: usize, output: &mut Output) -> Result<()> {
        self.encode(true, target, output)?;
        self.encoder.send_eof().map_err(unwritable)?;
        self.write_packets(target, output)
    }

    fn append(&mut self, frame: &frame::Audio) -> Result<()> {
        let rate = i64::from(self.encoder.rate());
        if i64::from(frame.rate()) != rate {
            return Err(unwritable(ffmpeg_next::Error::InputChanged));
        }
        let next = self.encoded + self.waiting[0].len() as i64;
        let stated =
            frame.pts().map_or(next, |stamp| (stamp as f64 * f64::from(self.time_base) * rate as f64) as i64);
        // Stamps are rounded, so after the start only a real gap counts.
        let gap = stated.saturating_sub(next);
        let gap = if (next == 0 || gap > rate / 20) && gap < MAX_GAP_SECONDS * rate { gap } else { 0 };
        // SAFETY: the frame is alive, and only a plain field is read.
        let channels = unsafe { (*frame.as_ptr()).ch_layout.nb_channels }.clamp(1, 8) as usize;
        let size = frame.format().bytes();
        let room = (self.length - self.encoded).max(0) as usize;
        for (channel, waiting) in self.waiting.iter_mut().enumerate() {
            let channel = channel % channels;
            let (plane, first, step) =
                if frame.is_planar() { (channel, 0, 1) } else { (0, channel, channels) };
            // SAFETY: a decoded frame has this plane, with so many samples. `data` would trust a size that FFmpeg
            // gives only for the first.
            let bytes = unsafe {
                std::slice::from_raw_parts((*frame.as_ptr()).data[plane], frame.samples() * step * size)
            };
            let samples =
                bytes.chunks_exact(size).skip(first).step_by(step).map(|bytes| level(frame.format(), bytes));
            waiting.resize(waiting.len() + gap.max(0) as usize, 0.0);
            waiting.extend(samples.skip(gap.min(0).unsigned_abs() as usize));
            waiting.truncate(room);
        }
        Ok(())
    }

    fn encode(&mut self, is_last: bool, target: usize, output: &mut Output) -> Result<()> {
        let full = self.encoder.frame_size().max(1) as usize;
        let len = self.waiting[0].len();
        let ready = if is_last { len } else { len / full * full };
        for start in (0..ready).step_by(full) {
            let count = full.min(ready - start);
            let mut frame = frame::Audio::empty();
            frame.set_format(FORMAT);
            frame.set_samples(count);
            frame.set_rate(self.encoder.rate());
            frame.set_pts(Some(self.encoded));
            // SAFETY: the frame is ours and has no buffer yet. Once it has, each channel's plane holds `count` floats.
            unsafe {
                let raw = frame.as_mut_ptr();
                ffi::av_channel_layout_default(&raw mut (*raw).ch_layout, self.waiting.len() as i32);
                if let status @ ..0 = ffi::av_frame_get_buffer(raw, 0) {
                    return Err(unwritable(status.into()));
                }
                for (plane, waiting) in (*raw).data.into_iter().zip(&self.waiting) {
                    plane.cast::<f32>().copy_from_nonoverlapping(waiting[start..][..count].as_ptr(), count);
                }
            }
            self.encoded += count as i64;
            self.encoder.send_frame(&frame).map_err(unwritable)?;
            self.write_packets(target, output)?;
        }
        self.waiting.iter_mut().for_each(|waiting| _ = waiting.drain(..ready));
        Ok(())
    }

    fn write_packets(&mut self, target: usize, output: &mut Output) -> Result<()> {
        loop {
            let mut packet = Packet::empty();
            match self.encoder.receive_packet(&mut packet) {
                Err(error) if error == ffmpeg_next::Error::Eof || is_starved(error) => return Ok(()),
                received => received.map_err(unwritable)?,
            }
            write(packet, self.encoder.time_base(), target, output)?;
        }
    }
}

/// One sample, from -1 to 1.
fn level(format: Sample, bytes: &[u8]) -> f32 {
    use bytemuck::pod_read_unaligned as read;
    let level = match format {
        Sample::U8(_) => (f32::from(bytes[0]) - 128.0) / 128.0,
        Sample::I16(_) => f32::from(read::<i16>(bytes)) / -f32::from(i16::MIN),
        Sample::I32(_) => read::<i32>(bytes) as f32 / -(i32::MIN as f32),
        Sample::I64(_) => read::<i64>(bytes) as f32 / -(i64::MIN as f32),
        Sample::F32(_) => read(bytes),
        Sample::F64(_) => read::<f64>(bytes) as f32,
        Sample::None => 0.0,
    };
    if level.is_finite() { level } else { 0.0 }
}
