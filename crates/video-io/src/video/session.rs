//! FFmpeg's decoder, fed with packets from a key frame on.

use ffmpeg_next::codec::{self, Id, threading};
use ffmpeg_next::decoder::{self, Check};
use ffmpeg_next::packet::Flags;
use ffmpeg_next::{Discard, Stream, ffi, frame};

use super::demux::Demuxer;
use super::index::Index;
use super::scaler::Coding;
use super::{failure, is_starved, known};
use crate::{Error, MAX_PIXELS, Result};

/// FFmpeg's own ceiling for frame threads. Each one holds a picture.
const MAX_THREADS: usize = 16;

/// What the threads of a decoder may hold, at about 4 bytes a pixel each, unless the cores alone need more.
const THREADS_BYTES: usize = 56 << 20;

/// Frame threads take packets in turn, and most packets are small or skipped. So it takes several threads for each core
/// to have two of the large ones in work at once.
fn threads(cores: usize, pixels: usize) -> usize {
    (THREADS_BYTES / 4 / pixels.max(1)).clamp(cores + 1, 5 * cores).min(MAX_THREADS)
}

pub(super) struct Session {
    decoder: decoder::Video,
    /// The next packet to send.
    pub(super) next: usize,
    drained: bool,
    /// Whether this codec can leave out pictures that nothing refers to.
    can_skip: bool,
}

impl Session {
    /// A `careful` session is slow, but tells damage from harmless oddities.
    pub(super) fn new(stream: &Stream<'_>, cores: usize, careful: bool, start: usize) -> Result<Self> {
        let id = stream.parameters().id();
        let codec = decoder::find(id)
            .ok_or_else(|| Error::unsupported(format_args!("this FFmpeg cannot decode {}", id.name())))?;
        let fault = |error| failure(&format!("cannot decode {}", id.name()), error);
        let mut context = codec::Context::from_parameters(stream.parameters()).map_err(fault)?;
        // SAFETY: the context is ours, and only plain fields are read.
        let sides = unsafe { [(*context.as_ptr()).height, (*context.as_ptr()).width] };
        let pixels = sides.iter().map(|side| side.unsigned_abs() as usize).product();
        let count = if careful || cores <= 1 { 1 } else { threads(cores, pixels) };
        context.set_threading(threading::Config::count(count));
        // SAFETY: the context is ours and not yet open; these are plain fields.
        unsafe {
            (*context.as_mut_ptr()).thread_type = ffi::FF_THREAD_FRAME | ffi::FF_THREAD_SLICE;
            (*context.as_mut_ptr()).max_pixels = MAX_PIXELS as i64;
        }
        let mut decoder = context.decoder();
        // Decoders conceal damage unless told to stop. H.264's then also stops at odd metadata and at the
        // references that an open group misses after a seek; on one thread, it flags damage instead.
        if !(careful && id == Id::H264) {
            decoder.check(Check::EXPLODE | Check::CRC);
        }
        let decoder = decoder.open_as(codec).and_then(decoder::Opened::video).map_err(fault)?;
        Ok(Self { decoder, next: start, drained: false, can_skip: !careful && can_skip(stream) })
    }

    pub(super) fn restart(&mut self, start: usize) {
        self.decoder.flush();
        (self.next, self.drained) = (start, false);
    }

    /// The next picture, with its packet's number as its `pts`, or `None` at the end.
    ///
    /// `dispensable` is asked about packets as they are sent; their pictures may then never come.
    pub(super) fn receive(
        &mut self,
        demuxer: &mut Demuxer,
        index: &Index,
        mut dispensable: impl FnMut(usize) -> bool,
    ) -> Result<Option<frame::Video>> {
        let damaged = |error| failure("the video data is damaged", error);
        let mut picture = frame::Video::empty();
        loop {
            match self.decoder.receive_frame(&mut picture) {
                Ok(()) if picture.is_corrupt() || picture.has_decode_errors() => {
                    return Err(Error::data("the video data is damaged"));
                }
                Ok(()) => return known("pixel format", || Coding::of(&picture)).map(|_| Some(picture)),
                Err(ffmpeg_next::Error::Eof) => return Ok(None),
                Err(error) if is_starved(error) && !self.drained => {}
                Err(error) => return Err(damaged(error)),
            }
            if self.next == index.packets.len() {
                self.drained = true;
                self.decoder.send_eof().map_err(damaged)?;
                continue;
            }
            let mut packet = demuxer.packet(index, self.next)?;
            // A decoder carries `pts` from a packet to its picture. A number identifies it in any
            // container, even one whose stamps are missing or repeat.
            packet.set_pts(Some(self.next as i64));
            packet.set_dts(None);
            // Without the flag of an edit list, hidden pictures come out too, and show any damage.
            packet.set_flags(packet.flags() & Flags::KEY);
            let skip = self.can_skip && index.stamps_repeatable && dispensable(self.next);
            self.decoder.skip_frame(if skip { Discard::NonReference } else { Discard::Default });
            self.decoder.send_packet(&packet).map_err(damaged)?;
            self.next += 1;
        }
    }
}

fn can_skip(stream: &Stream<'_>) -> bool {
    let parameters = stream.parameters();
    match parameters.id() {
        Id::H264 | Id::MPEG2VIDEO | Id::MPEG4 => true,
        // HEVC's non-reference pictures may still be referred to by a higher temporal layer. The
        // configuration record of MP4 and Matroska counts the layers.
        // SAFETY: the stream owns `extradata_size` bytes at `extradata`, and the size is checked first.
        Id::HEVC => unsafe {
            let raw = &*parameters.as_ptr();
            raw.extradata_size > 21 && *raw.extradata == 1 && (*raw.extradata.add(21) >> 3) & 7 == 1
        },
        _ => false,
    }
}
