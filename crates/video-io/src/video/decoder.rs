//! From a frame's number to its picture, decoding as little as will do.

use std::collections::{BTreeSet, VecDeque};

use ffmpeg_next::frame;

use super::demux::Demuxer;
use super::index::{Index, Sighting};
use super::session::Session;
use crate::{Error, Result};

/// How much is taken on trust. Each is tried when the one before fails to give the frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    /// From the key frame, on all cores, without the pictures that nothing needs.
    Fast,
    /// From the key frame, on one core, every picture.
    Careful,
    /// Likewise from the start of the file, for key frames that are not what they claim.
    FromStart,
}

pub(super) struct Decoder {
    demuxer: Demuxer,
    cores: usize,
    mode: Mode,
    session: Option<Session>,
    run: Run,
}

/// What has happened since decoding last started at a key frame.
#[derive(Default)]
struct Run {
    /// The packet that it started at.
    start: usize,
    /// The frame that came out last.
    latest: Option<usize>,
    /// The frame that was asked for last, and any that came out after it.
    held: VecDeque<(usize, frame::Video)>,
    /// Frames yet to come that the decoder was allowed to leave out.
    skipped: BTreeSet<usize>,
}

impl Decoder {
    pub(super) fn new(demuxer: Demuxer, cores: usize) -> Self {
        Self { demuxer, cores, mode: Mode::Fast, session: None, run: Run::default() }
    }

    pub(super) fn demuxer(&self) -> &Demuxer {
        &self.demuxer
    }

    /// Decodes the whole file, to learn which packets give pictures and in what order.
    pub(super) fn survey(&mut self, index: &Index) -> Result<Vec<Sighting>> {
        self.survey_once(index).or_else(|_| {
            self.mode = Mode::Careful;
            self.survey_once(index)
        })
    }

    fn survey_once(&mut self, index: &Index) -> Result<Vec<Sighting>> {
        self.demuxer.reopen()?;
        let mut session =
            Session::new(&self.demuxer.stream(), self.cores, self.mode != Mode::Fast, index.first)?;
        let mut sightings = Vec::new();
        while let Some(picture) = session.receive(&mut self.demuxer, index, |_| false)? {
            sightings.push(Sighting { packet: packet_number(&picture), key: picture.is_key() });
        }
        Ok(sightings)
    }

    /// The picture of the first of the `upcoming` frames, which rise. The others say what not to skip.
    pub(super) fn picture(&mut self, index: &Index, upcoming: &[usize]) -> Result<&frame::Video> {
        let frame = upcoming[0];
        let usual = self.mode;
        while let Err(error) = self.advance(index, upcoming) {
            log::debug!("frame {frame} failed in mode {:?}: {error}", self.mode);
            self.session = None;
            self.mode = match self.mode {
                Mode::Fast => Mode::Careful,
                Mode::Careful if index.start_of(frame) > index.first => Mode::FromStart,
                Mode::Careful | Mode::FromStart => {
                    // The fault is the file's, so its other frames need not be slow.
                    self.mode = usual;
                    return Err(Error::new(error.kind(), format_args!("frame {frame}: {error}")));
                }
            };
        }
        Ok(&self.run.held[0].1)
    }

    /// Leaves the first upcoming frame at the front of those held.
    fn advance(&mut self, index: &Index, upcoming: &[usize]) -> Result<()> {
        let frame = upcoming[0];
        let mut session = self.session_for(index, frame)?;
        let run = &mut self.run;
        run.held.retain(|&(held, _)| held >= frame);
        run.skipped = run.skipped.split_off(&frame);

        // Frames past the last upcoming one are kept, since the caller may well go on to them.
        let wanted = |frame| upcoming.last() < Some(&frame) || upcoming.binary_search(&frame).is_ok();
        // A careful session flags damage on the picture that has it, which may be shown after this one.
        let until = if self.mode == Mode::Fast { frame } else { index.horizon_of(frame) };
        while run.latest < Some(until) {
            let dispensable = |packet: usize| match index.packets[packet].frame {
                Some(frame) if wanted(frame) => false,
                Some(frame) => {
                    run.skipped.insert(frame);
                    true
                }
                None => true,
            };
            let Some(picture) = session.receive(&mut self.demuxer, index, dispensable)? else { break };
            let number = if index.counted {
                Some(run.latest.map_or(0, |latest| latest + 1))
            } else {
                packet_number(&picture).and_then(|packet| index.packets.get(packet)?.frame)
            };
            let Some(number) = number else { continue };
            if run.latest.replace(number) >= Some(number) {
                return Err(Error::data("the pictures are not in the order of their time stamps"));
            }
            if number >= frame {
                run.held.push_back((number, picture));
            }
        }
        if run.held.front().is_none_or(|&(held, _)| held != frame) {
            return Err(Error::data("the video data is damaged: the picture is missing"));
        }
        self.session = Some(session);
        Ok(())
    }

    /// The running session if it leads to `frame` sooner than a seek does, or else one at the key frame.
    fn session_for(&mut self, index: &Index, frame: usize) -> Result<Session> {
        let start = if self.mode == Mode::FromStart { index.first } else { index.start_of(frame) };
        let run = &self.run;
        let ahead = run.latest < Some(frame) && !run.skipped.contains(&frame);
        let reachable = ahead || run.held.iter().any(|&(held, _)| held == frame);
        let session = match self.session.take() {
            Some(session) if reachable && (run.start..=session.next).contains(&start) => return Ok(session),
            // Not every decoder forgets all when flushed, so the start of the file gets a new one.
            Some(mut session) if start > index.first => {
                session.restart(start);
                session
            }
            _ => {
                if self.mode == Mode::FromStart {
                    self.demuxer.reopen()?;
                }
                Session::new(&self.demuxer.stream(), self.cores, self.mode != Mode::Fast, start)?
            }
        };
        self.run = Run { start, ..Run::default() };
        Ok(session)
    }
}

fn packet_number(picture: &frame::Video) -> Option<usize> {
    picture.pts()?.try_into().ok()
}
