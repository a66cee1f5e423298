//! Which packet holds which frame, and where decoding must start to get it.
//!
//! Packets are numbered in the file's order, and frames in the order that they are shown.

use std::sync::Arc;

use ffmpeg_next::codec::Id;
use ffmpeg_next::packet::Ref;
use ffmpeg_next::{Packet, Stream, ffi};

use super::side_data::Palette;
use crate::timeline::Timeline;
use crate::{DEFAULT_FPS, Error, Result};

/// What is kept of a packet.
pub(super) struct Entry {
    pub(super) pts: Option<i64>,
    pub(super) dts: Option<i64>,
    duration: i64,
    /// The offset in the file, or -1.
    pub(super) position: i64,
    pub(super) size: usize,
    pub(super) key: bool,
    /// Left out by an edit list. Other frames may still refer to it.
    hidden: bool,
    suspect: bool,
    /// The frame that it shows.
    pub(super) frame: Option<usize>,
    /// The palette in force. A demuxer tells of it only once, so after a seek the decoder would have none.
    pub(super) palette: Option<Arc<Palette>>,
}

impl Entry {
    pub(super) fn of(packet: &Packet) -> Self {
        // SAFETY: the packet is alive, and only a plain field is read.
        let flags = unsafe { (*packet.as_ptr()).flags };
        Self {
            pts: packet.pts(),
            dts: packet.dts(),
            duration: packet.duration(),
            position: packet.position() as i64,
            size: packet.size(),
            key: packet.is_key(),
            hidden: flags & ffi::AV_PKT_FLAG_DISCARD != 0,
            suspect: packet.is_corrupt(),
            frame: None,
            palette: None,
        }
    }

    pub(super) fn with_palette(self, palette: Option<Arc<Palette>>) -> Self {
        Self { palette, ..self }
    }
}

/// A picture that came out when the whole file was decoded.
pub(super) struct Sighting {
    pub(super) packet: Option<usize>,
    pub(super) key: bool,
}

struct Shown {
    packet: usize,
    /// The key frame's packet that decoding starts from.
    start: usize,
}

/// No codec moves a picture further than this from its place in the file.
const MAX_REORDERING: usize = 64;

pub(super) struct Index {
    pub(super) packets: Vec<Entry>,
    frames: Vec<Shown>,
    /// Packets before this one cannot be decoded.
    pub(super) first: usize,
    /// Whether packets have time stamps of their own, which come out the same after a seek.
    pub(super) stamps_repeatable: bool,
    /// Whether pictures cannot be traced to their packets, and can only be counted from the start.
    pub(super) counted: bool,
}

impl Index {
    /// An index that knows no frames yet.
    pub(super) fn new(mut packets: Vec<Entry>, codec: Id) -> Self {
        if matches!(codec, Id::GIF | Id::APNG) {
            // Each picture is drawn over the last, whatever its flag says.
            packets.iter_mut().enumerate().for_each(|(number, entry)| entry.key = number == 0);
        }
        let first = packets.iter().position(|entry| entry.key).unwrap_or(0);
        Self { packets, frames: Vec::new(), first, stamps_repeatable: false, counted: false }
    }

    /// Orders the frames by their time stamps, and says whether that is sure to be the decoder's order.
    pub(super) fn order_by_stamps(&mut self, stream: &Stream<'_>) -> bool {
        let parameters = stream.parameters();
        // SAFETY: the stream owns its parameters, which are only read.
        let raw = unsafe { &*parameters.as_ptr() };
        let packets = &self.packets;
        let mut shown: Vec<usize> = (0..packets.len()).filter(|&number| !packets[number].hidden).collect();
        // A raw stream that was copied into a container is stamped in the file's order.
        let stamped_blindly = raw.video_delay > 0 && shown.is_sorted_by_key(|&number| packets[number].pts);
        shown.sort_by_key(|&number| packets[number].pts);

        let sure = !stamped_blindly
            && self.one_picture_per_packet(parameters.id(), raw)
            && packets.iter().all(|entry| entry.pts.is_some() && !entry.suspect)
            && self.clock_runs_forward()
            && shown.is_sorted_by(|&a, &b| packets[a].pts < packets[b].pts)
            // Pictures from before the first key frame may or may not be decodable.
            && shown.first().is_some_and(|&number| packets[0].key && packets[number].pts >= packets[0].pts);
        if sure {
            self.stamps_repeatable = true;
            self.set_frames(&shown, |index, key, packet| index.packets[key].pts <= index.packets[packet].pts);
        }
        sure
    }

    fn one_picture_per_packet(&self, codec: Id, raw: &ffi::AVCodecParameters) -> bool {
        use ffi::AVFieldOrder::{AV_FIELD_PROGRESSIVE, AV_FIELD_UNKNOWN};
        /// MPEG-4 has placeholders of up to this size that give no picture.
        const PLACEHOLDER_BYTES: usize = 19;

        match codec {
            // Each field of an interlaced picture may have its own packet.
            Id::H264 | Id::MPEG2VIDEO => matches!(raw.field_order, AV_FIELD_PROGRESSIVE | AV_FIELD_UNKNOWN),
            Id::MPEG4 => self.packets.iter().all(|entry| entry.size > PLACEHOLDER_BYTES),
            Id::HEVC | Id::VP9 | Id::AV1 | Id::FFV1 | Id::GIF | Id::PNG => true,
            // SAFETY: descriptors are static, and an unknown codec gives a null pointer.
            _ => unsafe { ffi::avcodec_descriptor_get(raw.codec_id).as_ref() }
                .is_some_and(|descriptor| descriptor.props & ffi::AV_CODEC_PROP_INTRA_ONLY != 0),
        }
    }

    /// It does not where two recordings were joined.
    fn clock_runs_forward(&self) -> bool {
        self.packets.iter().filter(|entry| !entry.hidden).filter_map(|entry| entry.dts).is_sorted()
    }

    /// Orders the frames as the decoder gave them.
    pub(super) fn order_as_seen(&mut self, sightings: &[Sighting]) {
        let mut ranks = vec![None; self.packets.len()];
        for (rank, sighting) in sightings.iter().enumerate() {
            let place = sighting.packet.and_then(|number| ranks.get_mut(number));
            self.counted |= place.is_none_or(|place| place.replace(rank).is_some());
        }
        if self.counted {
            let last = self.packets.len() - 1;
            let frame = |rank: usize| Shown { packet: (self.first + rank).min(last), start: self.first };
            self.frames = (0..sightings.len()).map(frame).collect();
            return;
        }
        for (entry, rank) in self.packets.iter_mut().zip(&ranks) {
            entry.key &= rank.is_some_and(|rank| sightings[rank].key);
        }
        let seen = sightings.iter().filter_map(|sighting| sighting.packet);
        let shown: Vec<usize> = seen.filter(|&number| !self.packets[number].hidden).collect();
        self.set_frames(&shown, |_, key, packet| ranks[key] <= ranks[packet]);
    }

    /// `shown` has each frame's packet. `precedes` says whether a key frame is shown no later than a
    /// packet: a picture that is shown before its key frame refers to the group before.
    fn set_frames(&mut self, shown: &[usize], precedes: impl Fn(&Self, usize, usize) -> bool) {
        let keys: Vec<usize> = (0..self.packets.len()).filter(|&number| self.packets[number].key).collect();
        for (frame, &packet) in shown.iter().enumerate() {
            let earlier = &keys[..keys.partition_point(|&key| key <= packet)];
            let start = earlier.iter().copied().rfind(|&key| precedes(self, key, packet));
            self.frames.push(Shown { packet, start: start.unwrap_or(self.first) });
            self.packets[packet].frame = Some(frame);
        }
    }

    pub(super) fn require_frames(&self) -> Result<()> {
        if self.frames.is_empty() { Err(Error::data("the video has no frames")) } else { Ok(()) }
    }

    pub(super) fn packet_of(&self, frame: usize) -> usize {
        self.frames[frame].packet
    }

    pub(super) fn start_of(&self, frame: usize) -> usize {
        self.frames[frame].start
    }

    /// The last frame that `frame` may refer to.
    pub(super) fn horizon_of(&self, frame: usize) -> usize {
        let earlier = self.packets[..self.packet_of(frame)].iter().rev().take(MAX_REORDERING);
        earlier.filter_map(|entry| entry.frame).fold(frame, usize::max)
    }

    pub(super) fn timeline(&self, stream: &Stream<'_>) -> Timeline {
        let len = self.frames.len();
        let tick = f64::from(stream.time_base());
        let stated = [stream.avg_frame_rate(), stream.rate()].map(f64::from);
        let mut stated = stated.into_iter().filter(|rate| rate.is_normal() && *rate > 0.0);
        let stamps = self.stamps(|entry| entry.pts).or_else(|| self.stamps(|entry| entry.dts));
        let Some(stamps) = stamps.filter(|_| len > 1 && tick.is_normal() && tick > 0.0) else {
            let first = self.packets[self.packet_of(0)].pts.map(|stamp| stamp as f64 * tick);
            let offset = first.filter(|seconds| seconds.is_finite()).unwrap_or(0.0);
            return Timeline { offset, ..Timeline::even(len, stated.next().unwrap_or(DEFAULT_FPS)) };
        };
        let times: Vec<f64> = stamps.iter().map(|stamp| stamp.abs_diff(stamps[0]) as f64 * tick).collect();
        // Stamps are rounded to the tick, so a stated rate that fits them is the more exact.
        let steps = (len - 1) as f64;
        let span = times[len - 1];
        let fps = stated.find(|rate| (steps / rate - span).abs() < tick * 0.999).unwrap_or(steps / span);
        let last = self.packets[self.packet_of(len - 1)].duration as f64 * tick;
        Timeline {
            times,
            fps,
            duration: span + if last > 0.0 { last } else { 1.0 / fps },
            offset: stamps[0] as f64 * tick,
        }
    }

    /// The frames' stamps in rising order, if each has a different one.
    fn stamps(&self, stamp: impl Fn(&Entry) -> Option<i64>) -> Option<Vec<i64>> {
        let stamps = self.frames.iter().map(|frame| stamp(&self.packets[frame.packet]));
        let mut stamps = stamps.collect::<Option<Vec<_>>>()?;
        stamps.sort_unstable();
        (self.clock_runs_forward() && stamps.is_sorted_by(|a, b| a < b)).then_some(stamps)
    }
}
