//! The pictures of many inputs, decoded on other threads while a network runs.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use fatwood_video_io::{Frame, ReadOptions, Reader, Selection, Timed, is_video_file};
use ndarray::{Array3, ArrayView4};

use crate::{Error, Origin, Preprocess, batch};

/// The most pictures in one pass of the network, and the most values, unless one picture has more.
const BATCH: usize = 8;
const BATCH_VALUES: usize = 1 << 24;
/// The most decoding threads. Each may hold a whole photo.
const MAX_DECODERS: usize = 8;

/// The pictures of some [`Inputs`](crate::Inputs), each with the `T` that a network made of it.
#[derive(Debug)]
pub(crate) struct Pictures<T> {
    /// The decoders that have work left. The front one has the next picture.
    decoders: VecDeque<(Receiver<Message>, JoinHandle<()>)>,
    ready: VecDeque<Result<(Origin, T), Error>>,
    /// Of one picture.
    shape: [usize; 3],
    batch: usize,
}

/// A picture that is ready for the network or, as `None`, the end of a file.
type Message = Option<Result<(Origin, Array3<f32>), Error>>;

impl<T> Pictures<T> {
    /// Starts to decode `files`, and `every` so many frames of a video, on at most so many `threads`.
    pub(crate) fn new(
        files: Vec<Result<Origin, Error>>,
        every: NonZeroUsize,
        preprocess: &Preprocess,
        threads: usize,
    ) -> Self {
        let shape = preprocess.shape();
        let batch = (BATCH_VALUES / shape.iter().product::<usize>()).clamp(1, BATCH);
        let count = files.len().min(threads).min(MAX_DECODERS);
        let mut shares: Vec<_> = (0..count).map(|_| Vec::new()).collect();
        for (index, file) in files.into_iter().enumerate() {
            shares[index % count].push(file);
        }
        let start = |share| {
            let (sender, receiver) = sync_channel(2 * batch);
            let decoder = Decoder { preprocess: preprocess.clone(), every, sender };
            (receiver, thread::spawn(move || _ = decoder.run(share)))
        };
        let decoders = shares.into_iter().map(start).collect();
        Self { decoders, ready: VecDeque::new(), shape, batch }
    }

    /// The next picture's result, in order. `run` makes one for each sample of a batch.
    pub(crate) fn next(
        &mut self,
        run: impl FnOnce(ArrayView4<'_, f32>) -> Result<Vec<T>, Error>,
    ) -> Option<Result<(Origin, T), Error>> {
        if self.ready.is_empty() {
            let count = self.batch;
            let pictures: Vec<_> = std::iter::from_fn(|| self.decoded()).take(count).collect();
            let inputs: Vec<_> = pictures.iter().flatten().map(|(_, input)| input).collect();
            let results = batch::zeros(inputs.len(), self.shape).and_then(|mut batch| {
                batch.outer_iter_mut().zip(&inputs).for_each(|(mut place, input)| place.assign(input));
                if inputs.is_empty() { Ok(Vec::new()) } else { run(batch.view()) }
            });
            let mut results = results.map(Vec::into_iter);
            self.ready.extend(pictures.into_iter().map(|picture| {
                let (origin, _) = picture?;
                match &mut results {
                    Ok(results) => Ok((origin, results.next().expect("each input has a result"))),
                    Err(error) => Err(Error::new(error.kind(), error.to_string()).at(origin.path.display())),
                }
            }));
        }
        self.ready.pop_front()
    }

    fn decoded(&mut self) -> Message {
        loop {
            match self.decoders.front()?.0.recv() {
                Ok(Some(picture)) => return Some(picture),
                Ok(None) => self.decoders.rotate_left(1),
                Err(_) => {
                    if let Err(panic) = self.decoders.pop_front()?.1.join() {
                        std::panic::resume_unwind(panic);
                    }
                }
            }
        }
    }
}

/// One decoding thread.
struct Decoder {
    preprocess: Preprocess,
    every: NonZeroUsize,
    sender: SyncSender<Message>,
}

impl Decoder {
    /// Sends the pictures of each file, until nobody listens.
    fn run(&self, files: Vec<Result<Origin, Error>>) -> Option<()> {
        for file in files {
            if let Err(error) = file.and_then(|origin| self.send_pictures(origin)) {
                self.sender.send(Some(Err(error))).ok()?;
            }
            self.sender.send(None).ok()?;
        }
        Some(())
    }

    fn send_pictures(&self, origin: Origin) -> Result<(), Error> {
        let send = |origin: Origin, frame: &Frame| {
            let input =
                self.preprocess.apply(frame).map_err(|error| Error::from(error).at(origin.path.display()))?;
            Ok::<_, Error>(self.sender.send(Some(Ok((origin, input)))).is_ok())
        };
        if origin.frame.is_some() || !is_video_file(&origin.path)? {
            let frame = Frame::open(&origin.path)?;
            return send(origin, &frame).map(drop);
        }
        let mut reader = Reader::open_with(&origin.path, &ReadOptions::new().tone_map(true))?;
        for timed in reader.frames(Selection::from(..).every(self.every.get()))? {
            let Timed { index, seconds, frame, .. } = timed?;
            if !send(Origin { frame: Some(index), seconds: Some(seconds), ..origin.clone() }, &frame)? {
                break;
            }
        }
        Ok(())
    }
}
