//! Which part of a clip a job takes, and when each of its frames is shown.

use crate::write_options::check_fps;
use crate::{Error, ErrorKind, Reader, Result, Selection};

/// Some containers round their time stamps to milliseconds.
const ROUNDING: f64 = 0.0011;

/// A part of a clip, by frames or by time, and perhaps thinned. By default it is everything.
///
/// A copy of one stretch keeps its time stamps and its sound, so it lasts as long as the stretch did.
///
/// ```
/// let preview = fatwood_video_io::Cut::new().start(2.5).end(10.0).rate(5.0);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Cut {
    frames: Selection,
    start: Option<f64>,
    end: Option<f64>,
    thinning: Option<Thinning>,
    count: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Thinning {
    Every(usize),
    Rate(f64),
}

/// What a [`Cut`] means in one clip.
pub(crate) struct Plan {
    /// At least one.
    pub(crate) indices: Vec<usize>,
    /// `None` for frames that were picked singly.
    pub(crate) pace: Option<Pace>,
}

#[cfg_attr(not(feature = "video"), allow(dead_code))]
pub(crate) struct Pace {
    /// Seconds from the clip's first frame.
    pub(crate) start: f64,
    /// When each frame is shown and, last, when the stretch ends: in seconds from `start`.
    pub(crate) times: Vec<f64>,
    /// The mean rate.
    pub(crate) fps: f64,
    /// Whether the frames come at just that rate.
    pub(crate) is_even: bool,
    pub(crate) is_thinned: bool,
}

impl Cut {
    /// Everything.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only these frames, in this order. A list, or a range with a stride, is shown at the clip's rate, without sound.
    pub fn frames(self, frames: impl Into<Selection>) -> Self {
        Self { frames: frames.into(), ..self }
    }

    /// Starts with the frame that is on show so many `seconds` after the first.
    pub fn start(self, seconds: f64) -> Self {
        Self { start: Some(seconds), ..self }
    }

    /// Leaves out the frames that come so many `seconds` after the clip's first, or later.
    pub fn end(self, seconds: f64) -> Self {
        Self { end: Some(seconds), ..self }
    }

    /// Keeps every `stride`-th frame, and shows each for longer. It replaces a [`rate`](Self::rate).
    pub fn every(self, stride: usize) -> Self {
        Self { thinning: Some(Thinning::Every(stride)), ..self }
    }

    /// Drops or repeats frames to give so many a second, at the same speed. It replaces [`every`](Self::every).
    pub fn rate(self, fps: f64) -> Self {
        Self { thinning: Some(Thinning::Rate(fps)), ..self }
    }

    /// Takes so many of the frames that the other settings give. It is an error if there are fewer.
    pub fn count(self, count: usize) -> Self {
        Self { count: Some(count), ..self }
    }

    /// The same, but with no more than a first frame if nothing says where it ends.
    pub(crate) fn or_first(&self) -> Self {
        let is_open = self.frames.is_open() && self.end.is_none() && self.thinning.is_none();
        Self { count: self.count.or(is_open.then_some(1)), ..self.clone() }
    }

    pub(crate) fn plan(&self, reader: &Reader) -> Result<Plan> {
        let mut indices = reader.resolve(self.frames.clone())?;
        let first = self.start.map_or(Ok(0), |seconds| reader.index_at(seconds))?;
        let end = self.end.map_or(Ok(usize::MAX), |seconds| self.index_after(reader, seconds))?;
        indices.retain(|index| (first..end).contains(index));
        let (Some(&first), Some(&last), None | Some(1..)) = (indices.first(), indices.last(), self.count)
        else {
            return Err(Error::input("no frames are selected"));
        };

        let timeline = reader.timeline();
        let start = timeline.times[first];
        let since_start = |index: usize| timeline.times.get(index).unwrap_or(&timeline.duration) - start;
        let length = since_start(last + 1);
        let mut fps = timeline.fps;
        let mut times: Vec<f64> = indices.iter().map(|&index| since_start(index)).collect();
        match self.thinning {
            None => {}
            Some(Thinning::Every(0)) => return Err(Error::input("the stride must be at least 1")),
            Some(Thinning::Every(stride)) => {
                indices = indices.into_iter().step_by(stride).collect();
                times = times.into_iter().step_by(stride).collect();
                fps /= stride as f64;
            }
            Some(Thinning::Rate(rate)) => {
                self.check_rate(rate, length)?;
                let ticks =
                    (0..((length - ROUNDING) * rate).ceil().max(1.0) as usize).map(|tick| tick as f64 / rate);
                let on_show = |tick: f64| indices[times.partition_point(|&time| time <= tick + ROUNDING) - 1];
                indices = ticks.clone().map(on_show).collect();
                times = ticks.collect();
                fps = rate;
            }
        }
        times.push(length);
        if let Some(count) = self.count {
            if count > indices.len() {
                let cause =
                    format_args!("{count} frames are asked for, but this part has only {}", indices.len());
                return Err(Error::new(ErrorKind::OutOfRange, cause).at(reader.path()));
            }
            indices.truncate(count);
            times.truncate(count + 1);
        }
        let is_on_time = |(number, time): (usize, &f64)| (time - number as f64 / fps).abs() <= ROUNDING;
        let is_even = times[..indices.len()].iter().enumerate().all(is_on_time);
        let fps = if is_even { fps } else { (indices.len() - 1) as f64 / times[indices.len() - 1] };
        let pace = Pace { start, times, fps, is_even, is_thinned: self.thinning.is_some() };
        Ok(Plan { indices, pace: self.frames.is_stretch().then_some(pace) })
    }

    /// The first frame that comes at `seconds` or later. An end that is rounded up a little is the clip's own.
    fn index_after(&self, reader: &Reader, seconds: f64) -> Result<usize> {
        let start = self.start.unwrap_or(0.0);
        if seconds.is_nan() || seconds <= start {
            return Err(Error::input(format_args!(
                "the end, {seconds} s, is not after the start, {start} s"
            )));
        }
        let timeline = reader.timeline();
        if seconds > timeline.duration + timeline.fps.recip().max(0.1) {
            return reader.index_at(seconds);
        }
        Ok(timeline.times.partition_point(|&time| time < seconds - 1e-9))
    }

    fn check_rate(&self, rate: f64, seconds: f64) -> Result<()> {
        const MAX_FRAMES: f64 = (1 << 26) as f64;
        check_fps(rate)?;
        if !self.frames.is_stretch() {
            return Err(Error::input(
                "a rate needs one stretch of a clip, and not frames that are picked singly",
            ));
        }
        if rate * seconds > MAX_FRAMES {
            let cause =
                format_args!("{seconds:.0} s at {rate} frames a second are more than {MAX_FRAMES} frames");
            return Err(Error::new(ErrorKind::TooLarge, cause));
        }
        Ok(())
    }
}
