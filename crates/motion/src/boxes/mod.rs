//! Ids for a detector's boxes.

mod assign;
mod kalman;

use std::io::{self, Write};

pub use self::assign::assign;
use self::kalman::Filter;

/// A track that was seen fewer times than this may be a false alarm. It yields to others, and is soon forgotten.
const CONFIRMED: u32 = 3;
const UNCONFIRMED_PATIENCE: u32 = 3;

/// The squared distance, in standard deviations, within which 99% of an object's boxes lie.
const GATE: f32 = 13.3;

/// Costs are negative log-likelihoods. Leaving a track without a box costs this.
const UNMATCHED: f32 = 24.0;
const DOUBT: f32 = 3.0;

/// One box of a detector.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Detection {
    /// x0, y0, x1, y1 in pixels.
    pub corners: [f32; 4],
    /// The detector's confidence, from 0 to 1.
    pub score: f32,
    /// The index of its class.
    pub class: usize,
}

impl Detection {
    /// A box of class 0.
    pub fn new(corners: [f32; 4], score: f32) -> Self {
        Self { corners, score, class: 0 }
    }

    /// The same box, of another class.
    #[must_use]
    pub fn with_class(self, class: usize) -> Self {
        Self { class, ..self }
    }
}

/// Gives the boxes of one object the same id in every frame.
///
/// As in ByteTrack, each object has a Kalman filter, confident boxes are matched first, and weak ones may then
/// continue a track but never start one. Pairs are ranked by their likelihood, so sizes and speeds tell objects apart
/// where they cross. Only boxes are used, and no pixels.
#[derive(Clone, Debug)]
pub struct BoxTracker {
    threshold: f32,
    patience: u32,
    tracks: Vec<Track>,
    last_id: u64,
}

#[derive(Clone, Debug)]
struct Track {
    id: u64,
    filter: Filter,
    class: usize,
    sightings: u32,
    /// Frames since the last box.
    missed: u32,
}

impl Default for BoxTracker {
    fn default() -> Self {
        Self { threshold: 0.5, patience: 30, tracks: Vec::new(), last_id: 0 }
    }
}

impl BoxTracker {
    /// Boxes with a lower score are ignored, unless the [threshold](Self::threshold) is lower still.
    pub const WEAKEST: f32 = 0.1;

    /// A tracker for one clip.
    pub fn new() -> Self {
        Self::default()
    }

    /// The score from which a box always gets an id. The default is 0.5.
    #[must_use]
    pub fn threshold(self, threshold: f32) -> Self {
        Self { threshold, ..self }
    }

    /// For how many frames in a row an object may be missed and keep its id. The default is 30.
    #[must_use]
    pub fn patience(self, frames: u32) -> Self {
        Self { patience: frames, ..self }
    }

    /// Takes the next frame's boxes, and gives each one's id, counted from 1. Call it for frames without boxes too.
    ///
    /// There is no id for a box below the threshold that continues no track, or for one that is not finite.
    pub fn update(&mut self, detections: &[Detection]) -> Vec<Option<u64>> {
        for track in &mut self.tracks {
            track.filter.predict();
            track.missed = track.missed.saturating_add(1);
        }
        let usable = |&index: &usize| {
            let Detection { corners, score, .. } = detections[index];
            corners.iter().all(|value| value.is_finite()) && score >= Self::WEAKEST.min(self.threshold)
        };
        let (confident, weak): (Vec<usize>, Vec<usize>) = (0..detections.len())
            .filter(usable)
            .partition(|&index| detections[index].score >= self.threshold);

        let mut ids = vec![None; detections.len()];
        self.continue_tracks(detections, &confident, false, &mut ids);
        self.continue_tracks(detections, &weak, true, &mut ids);
        for index in confident {
            ids[index].get_or_insert_with(|| self.start_track(&detections[index]));
        }
        self.tracks.retain(|track| {
            track.missed <= self.patience
                && (track.sightings >= CONFIRMED || track.missed <= UNCONFIRMED_PATIENCE)
        });
        ids
    }

    /// Shares the boxes `offered` among the tracks that have none yet.
    fn continue_tracks(
        &mut self,
        detections: &[Detection],
        offered: &[usize],
        weak: bool,
        ids: &mut [Option<u64>],
    ) {
        let mut waiting: Vec<&mut Track> = self.tracks.iter_mut().filter(|track| track.missed > 0).collect();
        let cost = |track: usize, offer: usize| waiting[track].cost(&detections[offered[offer]], weak);
        for (track, offer) in assign(waiting.len(), offered.len(), UNMATCHED, cost) {
            let track = &mut *waiting[track];
            let detection = &detections[offered[offer]];
            track.filter.correct(detection.corners);
            track.sightings = track.sightings.saturating_add(1);
            track.missed = 0;
            if !weak {
                track.class = detection.class;
            }
            ids[offered[offer]] = Some(track.id);
        }
    }

    fn start_track(&mut self, detection: &Detection) -> u64 {
        self.last_id += 1;
        let filter = Filter::new(detection.corners);
        self.tracks.push(Track { id: self.last_id, filter, class: detection.class, sightings: 1, missed: 0 });
        self.last_id
    }
}

impl Track {
    /// How unlikely it is that `detection` shows this object, unless it cannot.
    fn cost(&self, detection: &Detection, weak: bool) -> Option<f32> {
        let overlap = overlap(self.filter.corners(), detection.corners);
        let is_near = self.filter.distance(detection.corners) < GATE;
        let is_confirmed = self.sightings >= CONFIRMED;
        // Detectors waver between classes that look alike, such as car and truck.
        let changes_class = detection.class != self.class;
        let is_possible = match (weak, changes_class) {
            (false, false) => is_near || overlap > 0.3,
            (true, false) => is_near && overlap > 0.4,
            (_, true) => is_near && overlap > 0.6,
        };
        let doubts = u8::from(changes_class) + u8::from(!is_confirmed);
        is_possible.then(|| self.filter.surprise(detection.corners) + DOUBT * f32::from(doubts))
    }
}

/// Intersection over union.
fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area = |[x0, y0, x1, y1]: [f32; 4]| (x1 - x0).max(0.0) * (y1 - y0).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    shared / (area(a) + area(b) - shared).max(f32::MIN_POSITIVE)
}

/// Writes one line of MOTChallenge's text format: `frame,id,left,top,width,height,score,-1,-1,-1`.
///
/// `frame` counts from 0 here, and from 1 in the file. The box's coordinates are written as they are.
///
/// # Errors
/// Those of `writer`.
pub fn write_mot(
    writer: &mut (impl Write + ?Sized),
    frame: usize,
    id: u64,
    detection: &Detection,
) -> io::Result<()> {
    let Detection { corners: [left, top, right, bottom], score, .. } = *detection;
    let width = right - left;
    let height = bottom - top;
    writeln!(
        writer,
        "{},{id},{left:.2},{top:.2},{width:.2},{height:.2},{score:.4},-1,-1,-1",
        frame as u128 + 1
    )
}
