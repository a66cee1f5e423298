//! The pictures of many inputs, decoded on other threads while a network runs.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use fatwood_video_io::{Frame, ReadOptions, Reader, Timed, is_video_file};
use ndarray::{Array3, ArrayView4};

use crate::inputs::{Failure, Listed, Listing, Sampling, Source};
use crate::{Error, ErrorKind, Origin, Preprocess, batch};

/// The most pictures in one pass of the network, and the most values, unless one picture has more.
const BATCH: usize = 8;
const BATCH_VALUES: usize = 1 << 24;
/// The most decoding threads. Each may hold a whole photo.
const MAX_DECODERS: usize = 8;
/// What [`Sampling::Moments`] takes of a video.
const MOMENTS_A_SECOND: f64 = 2.0;
const MIN_MOMENTS: usize = 64;

/// The pictures of some [`Inputs`](crate::Inputs), each with the `T` that a network made of it. It gets
/// them as a `P`.
#[derive(Debug)]
pub(crate) struct Pictures<T, P = Array3<f32>> {
    /// Deals the files out to the decoders, in turn.
    dealer: Option<JoinHandle<()>>,
    dealt: Arc<AtomicUsize>,
    /// The decoders that have work left. The front one has the next picture.
    decoders: VecDeque<(Receiver<Message<P>>, JoinHandle<()>)>,
    /// The files whose pictures have all been taken.
    pub done: usize,
    /// All files, unless their names are still coming.
    pub total: Option<usize>,
    ready: VecDeque<Result<(Place, T), Failure>>,
    batch: usize,
}

#[derive(Debug)]
pub(crate) struct Place {
    pub origin: Origin,
    /// For a video's frame.
    pub span: Option<Span>,
}

/// The seconds of a video that a frame stands for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: f64,
    pub end: f64,
    /// The number of the first frame among them.
    pub first_frame: usize,
    pub is_first: bool,
    pub is_last: bool,
}

/// A picture that is ready for the network or, as `None`, the end of a file.
type Message<P> = Option<Result<(Place, P), Failure>>;

impl<T> Pictures<T> {
    /// Starts to decode `files` on at most so many `threads`.
    pub(crate) fn new(files: Listing, sampling: Sampling, preprocess: &Preprocess, threads: usize) -> Self {
        let batch = (BATCH_VALUES / preprocess.shape().iter().product::<usize>()).clamp(1, BATCH);
        let preprocess = preprocess.clone();
        Self::preparing(files, sampling, batch, threads, move |_, frame| Ok(preprocess.apply(&frame)?))
    }

    /// The next picture's result, in order. `run` makes one for each sample of a batch.
    pub(crate) fn next(
        &mut self,
        run: impl FnOnce(ArrayView4<'_, f32>) -> Result<Vec<T>, Error>,
    ) -> Option<Result<(Place, T), Failure>> {
        self.next_of(|inputs| {
            let mut batch = batch::zeros(inputs.len(), inputs[0].dim().into())?;
            batch.outer_iter_mut().zip(&inputs).for_each(|(mut place, input)| place.assign(input));
            run(batch.view())
        })
    }
}

impl<T, P: Send + 'static> Pictures<T, P> {
    /// [`Pictures::new`] for batches of so many, of whatever the decoding threads `prepare`.
    pub(crate) fn preparing(
        files: Listing,
        sampling: Sampling,
        batch: usize,
        threads: usize,
        prepare: impl Fn(&Place, Frame) -> Result<P, Error> + Clone + Send + 'static,
    ) -> Self {
        let total = files.size_hint().1;
        let count = total.unwrap_or(threads).min(threads).clamp(1, MAX_DECODERS);
        let start = |_| {
            let (hand, share) = sync_channel(2 * BATCH);
            let (sender, receiver) = sync_channel(2 * batch);
            let decoder = Decoder { prepare: prepare.clone(), sampling, sender };
            (hand, (receiver, thread::spawn(move || _ = decoder.run(share))))
        };
        let (hands, decoders): (Vec<_>, _) = (0..count).map(start).unzip();
        let dealt = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&dealt);
        let dealer = thread::spawn(move || {
            _ = { files }.try_for_each(|file| hands[counter.fetch_add(1, SeqCst) % count].send(file).ok());
        });
        Self { dealer: Some(dealer), dealt, decoders, done: 0, total, ready: VecDeque::new(), batch }
    }

    /// The next picture's result, in order. `run` makes one for each of a batch, which is never empty.
    pub(crate) fn next_of(
        &mut self,
        run: impl FnOnce(Vec<P>) -> Result<Vec<T>, Error>,
    ) -> Option<Result<(Place, T), Failure>> {
        if self.ready.is_empty() {
            // Whoever sends names may be waiting for the answers so far.
            let is_listed = self.total.is_some();
            let pictures = (0..self.batch).map_while(|at| self.decoded(at == 0 || is_listed));
            let mut inputs = Vec::new();
            let mut set_aside = |(place, input)| {
                inputs.push(input);
                place
            };
            let places: Vec<_> = pictures.map(|picture| picture.map(&mut set_aside)).collect();
            let results = if inputs.is_empty() { Ok(Vec::new()) } else { run(inputs) };
            let mut results = results.map(Vec::into_iter);
            self.ready.extend(places.into_iter().map(|place| {
                let place = place?;
                match &mut results {
                    Ok(results) => Ok((place, results.next().expect("each input has a result"))),
                    Err(error) => {
                        let path = place.origin.path;
                        Err(Failure {
                            error: Error::new(error.kind(), error.to_string()).at(path.display()),
                            path,
                        })
                    }
                }
            }));
        }
        self.ready.pop_front()
    }

    fn decoded(&mut self, waits_for_names: bool) -> Message<P> {
        let join =
            |thread: JoinHandle<()>| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        while waits_for_names || self.done < self.dealt.load(SeqCst) {
            let Some((pictures, _)) = self.decoders.front() else {
                self.dealer.take().into_iter().for_each(join);
                break;
            };
            match pictures.recv() {
                Ok(Some(picture)) => return Some(picture),
                Ok(None) => {
                    self.done += 1;
                    self.decoders.rotate_left(1);
                }
                Err(_) => join(self.decoders.pop_front()?.1),
            }
        }
        None
    }
}

/// One decoding thread.
struct Decoder<P, F> {
    prepare: F,
    sampling: Sampling,
    sender: SyncSender<Message<P>>,
}

impl<P, F: Fn(&Place, Frame) -> Result<P, Error>> Decoder<P, F> {
    /// Sends the pictures of each file, until nobody listens.
    fn run(&self, files: Receiver<Listed>) -> Option<()> {
        for file in files {
            let sent = file.and_then(|source| {
                self.send_pictures(&source).map_err(|error| Failure { path: source.origin.path, error })
            });
            if let Err(failure) = sent {
                self.sender.send(Some(Err(failure))).ok()?;
            }
            self.sender.send(None).ok()?;
        }
        Some(())
    }

    fn send_pictures(&self, Source { origin, bytes }: &Source) -> Result<(), Error> {
        let path = &origin.path;
        let frame = match bytes {
            Some(bytes) => Frame::decode(bytes).map_err(|error| Error::from(error).at(path.display()))?,
            None if origin.frame.is_none() && is_video_file(path)? => return self.send_frames(origin),
            None => Frame::open(path).map_err(|error| advised(error.into(), origin))?,
        };
        self.send(Place { origin: origin.clone(), span: None }, frame).map(drop)
    }

    fn send_frames(&self, video: &Origin) -> Result<(), Error> {
        let mut reader = Reader::open_with(&video.path, &ReadOptions::new().tone_map(true))?;
        let mut times = reader.times().to_vec();
        let frames = times.len();
        times.push(reader.info().duration.unwrap_or_default());
        let every = |step: usize| (0..frames).step_by(step).map(|index| (index, index)).unzip();
        // Each frame that is taken, and the first of those that it stands for.
        let (indices, firsts): (Vec<_>, Vec<_>) = match self.sampling {
            Sampling::Every(step) => every(step.get()),
            Sampling::Moments => {
                let step = (frames as f64 / times[frames] / MOMENTS_A_SECOND).round() as usize;
                every(step.min(frames / MIN_MOMENTS).max(1))
            }
            Sampling::Spread(count) => {
                let count = count.get().min(frames);
                (0..count).map(|at| ((2 * at + 1) * frames / (2 * count), at * frames / count)).unzip()
            }
        };
        for (at, timed) in reader.frames(indices)?.enumerate() {
            let Timed { index, seconds, frame, .. } = timed?;
            let next = firsts.get(at + 1).copied();
            let span = Span {
                start: times[firsts[at]],
                end: times[next.unwrap_or(frames)],
                first_frame: firsts[at],
                is_first: at == 0,
                is_last: next.is_none(),
            };
            let origin = Origin { frame: Some(index), seconds: Some(seconds), ..video.clone() };
            if !self.send(Place { origin, span: Some(span) }, frame)? {
                break;
            }
        }
        Ok(())
    }

    /// Whether anyone listens.
    fn send(&self, place: Place, frame: Frame) -> Result<bool, Error> {
        let input = (self.prepare)(&place, frame).map_err(|error| error.at(place.origin.path.display()))?;
        Ok(self.sender.send(Some(Ok((place, input)))).is_ok())
    }
}

/// The error, with the way on if the file looks like a list.
fn advised(error: Error, origin: &Origin) -> Error {
    match origin.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("txt")) {
        true => Error::new(ErrorKind::Input, format!("{error}; --list takes a list of files")),
        false => error,
    }
}
