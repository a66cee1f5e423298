//! An open video file, and how its decoding is shared among cores.

use std::path::Path;
use std::{panic, thread};

use fatwood_images::internal::check_size;

use super::colour::{Converter, Treatment};
use super::decoder::Decoder;
use super::demux::{Demuxer, Origin};
use super::index::Index;
use super::{Stretch, known, side_data, tone};
use crate::pixels::{Canvas, Picture};
use crate::timeline::{Timeline, VideoFacts};
use crate::{Error, ErrorKind, ReadOptions, Result};

/// How many frames ahead a decoder is told about. It reads fewer packets ahead than this.
const LOOKAHEAD: usize = 64;

/// What the decoders of one read may hold together, at about [`DECODER_BYTES_PER_PIXEL`] each.
const DECODERS_BYTES: usize = 96 << 20;
const DECODER_BYTES_PER_PIXEL: usize = 20;

/// Fewer packets than this do not repay opening another decoder.
const MIN_PACKETS_PER_DECODER: usize = 32;

pub(crate) struct VideoFile {
    origin: Origin,
    index: Index,
    facts: VideoFacts,
    treatment: Treatment,
    size: [usize; 2],
    cores: usize,
    worker: Worker,
}

struct Worker {
    decoder: Decoder,
    converter: Converter,
}

impl VideoFile {
    pub(crate) fn open(path: &Path, address: Option<&str>, options: &ReadOptions) -> Result<Self> {
        super::init();
        let origin = Origin::new(path, address, options.allow_network)?;
        let mut demuxer = Demuxer::open(&origin)?;
        let codec = known("codec", || demuxer.stream().parameters().id())?;
        let (packets, orientation) = demuxer.scan()?;

        let stream = demuxer.stream();
        let parameters = stream.parameters();
        // SAFETY: the stream owns its parameters, and only plain fields are read.
        let raw = unsafe { &*parameters.as_ptr() };
        let size = [raw.height, raw.width];
        if size.iter().any(|&side| side <= 0) {
            return Err(Error::data("the video has no pictures that can be decoded"));
        }
        let size = orientation.size(size.map(|side| side as usize));
        check_size(size)?;

        let [down, across] = orientation.size(side_data::pixel_shape(&stream));
        let facts = VideoFacts {
            codec: codec.name(),
            pixel_aspect: across / down,
            hdr: tone::hdr_name(raw.color_trc),
        };
        let treatment = Treatment { orientation, tone_map: options.tone_map == Some(true) };

        let mut index = Index::new(packets, codec);
        let ordered = index.order_by_stamps(&stream);
        let cores = if options.threads == 0 { rayon::current_num_threads() } else { options.threads };
        let mut worker = Worker::new(demuxer, cores, treatment);
        if !ordered {
            let sightings = worker.decoder.survey(&index)?;
            index.order_as_seen(&sightings);
        }
        index.require_frames()?;
        Ok(Self { origin, index, facts, treatment, size, cores, worker })
    }

    pub(crate) fn size(&self) -> [usize; 2] {
        self.size
    }

    pub(crate) fn facts(&self) -> VideoFacts {
        self.facts
    }

    pub(crate) fn timeline(&self) -> Timeline {
        self.index.timeline(&self.worker.decoder.demuxer().stream())
    }

    /// `start` is on the file's own clock.
    pub(crate) fn sound(&self, start: f64, length: f64) -> Option<Stretch> {
        self.worker.decoder.demuxer().has_sound().then(|| Stretch {
            origin: self.origin.clone(),
            start,
            length,
        })
    }

    /// Lends `work` the first of the `upcoming` frames.
    pub(crate) fn with_picture<R>(
        &mut self,
        upcoming: &[usize],
        work: impl FnOnce(Picture<'_>) -> Result<R>,
    ) -> Result<R> {
        let rising = upcoming.windows(2).take(LOOKAHEAD).take_while(|pair| pair[0] <= pair[1]).count();
        let picture = self.worker.decoder.picture(&self.index, &upcoming[..=rising])?;
        work(self.worker.converter.upright(picture)?)
    }

    /// Paints each frame on its canvas. The indices rise strictly.
    pub(crate) fn fill(&mut self, mut frames: Vec<(usize, Canvas<'_>)>) -> Result<()> {
        let affordable = DECODERS_BYTES / DECODER_BYTES_PER_PIXEL / (self.size[0] * self.size[1]);
        let needs =
            frames.iter().map(|&(frame, _)| (self.index.start_of(frame), self.index.packet_of(frame)));
        let cuts = share(needs, self.cores.min(affordable));
        if cuts.is_empty() {
            return self.worker.fill(&self.index, frames);
        }
        let origin = &self.origin;
        let index = &self.index;
        let treatment = self.treatment;
        let cores = self.cores / (cuts.len() + 1);
        thread::scope(|scope| {
            let mut threads = Vec::new();
            for &cut in [0].iter().chain(&cuts).rev() {
                let part = frames.split_off(cut);
                let work = move || Worker::new(Demuxer::open(origin)?, cores, treatment).fill(index, part);
                threads.push(thread::Builder::new().spawn_scoped(scope, work).map_err(Error::io)?);
            }
            threads
                .into_iter()
                .rev()
                .try_for_each(|thread| thread.join().unwrap_or_else(|p| panic::resume_unwind(p)))
        })
    }
}

impl Worker {
    fn new(demuxer: Demuxer, cores: usize, treatment: Treatment) -> Self {
        Self { decoder: Decoder::new(demuxer, cores), converter: Converter::new(treatment) }
    }

    fn fill(&mut self, index: &Index, frames: Vec<(usize, Canvas<'_>)>) -> Result<()> {
        let numbers: Vec<usize> = frames.iter().map(|&(frame, _)| frame).collect();
        frames.into_iter().enumerate().try_for_each(|(at, (frame, canvas))| {
            let picture = self.decoder.picture(index, &numbers[at..])?;
            self.converter.paint(picture, canvas).map_err(|error| match error.kind() {
                kind @ ErrorKind::MixedSizes => Error::new(kind, format_args!("frame {frame}: {error}")),
                _ => error,
            })
        })
    }
}

/// Where to cut a list of frames, so that up to `decoders` decoders get about equal work and no group of
/// pictures is decoded twice. `needs` has each frame's first and last packet.
///
/// Separate decoders never wait for each other, as one decoder's threads do. But an uneven share would
/// leave cores idle, and then there are no cuts.
fn share(needs: impl Iterator<Item = (usize, usize)>, decoders: usize) -> Vec<usize> {
    // For each group: the place of its first frame in the list, and the work before it.
    let mut groups = Vec::new();
    let mut total = 0;
    let mut group_start = None;
    let mut reached = 0;
    for (at, (start, packet)) in needs.enumerate() {
        if group_start.replace(start) != Some(start) {
            groups.push((at, total));
            reached = start;
        }
        total += (packet + 1).saturating_sub(reached);
        reached = reached.max(packet + 1);
    }
    let even_cuts = |parts: usize| {
        let nearest = |part| groups.iter().min_by_key(|(_, before)| before.abs_diff(total * part / parts));
        let cuts: Vec<(usize, usize)> = (1..parts).filter_map(nearest).copied().collect();
        let marks: Vec<usize> = [0].into_iter().chain(cuts.iter().map(|cut| cut.1)).chain([total]).collect();
        let even =
            marks.windows(2).all(|pair| pair[0] < pair[1] && (pair[1] - pair[0]) * parts * 5 <= total * 6);
        even.then(|| cuts.iter().map(|cut| cut.0).collect())
    };
    (2..=decoders.min(total / MIN_PACKETS_PER_DECODER)).rev().find_map(even_cuts).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::share;

    fn cuts(frames: impl Iterator<Item = usize>, group: usize, decoders: usize) -> Vec<usize> {
        share(frames.map(|frame| (frame / group * group, frame)), decoders)
    }

    #[test]
    fn work_is_shared_only_where_the_parts_are_even_and_large() {
        assert_eq!(cuts(0..300, 50, 2), [150]);
        assert_eq!(cuts(0..300, 50, 4), [100, 200]);
        assert_eq!(cuts((0..300).step_by(20), 50, 2), [8]);
        assert_eq!(cuts(0..300, 250, 2), [0; 0]);
        assert_eq!(cuts(0..40, 10, 2), [0; 0]);
        assert_eq!(cuts(0..300, 50, 1), [0; 0]);
    }
}
