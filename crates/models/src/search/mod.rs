//! Ranking pictures and the moments of videos by how like a text or a picture they are.

mod candidates;
mod page;
mod place;
mod segment;
mod store;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use fatwood_hub::Cached;
use ndarray::{Array1, Array2, ArrayView4, Axis};
use serde::Serialize;

use self::candidates::{Candidate, Scored, Scores};
use self::segment::{Entry, STILL};
use self::store::{Reader, Store};
use crate::inputs::Source;
use crate::pictures::{Pictures, Place};
use crate::{Embedder, Error, ErrorKind, Inputs, to_unit_length};

/// An exact search among pictures and videos. This is `fatwood search`.
///
/// The features of each file are kept on disk for each model, so that a second search reads only the files that are new
/// or have changed. Any number of searches may share that store, and any may be killed.
///
/// ```no_run
/// use fatwood_models::{Embedder, Inputs, Query, Search};
///
/// let search = Search::new(Embedder::open("hf:google/siglip-base-patch16-224")?);
/// let found = search.run(&Query::Text("a dog on a beach".into()), &Inputs::new(["photos"]).moments())?;
/// println!("{}", found.hits[0].input.display());
/// # Ok::<(), fatwood_models::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Search {
    model: Embedder,
    root: Option<PathBuf>,
    top: Option<NonZeroUsize>,
    apart: f64,
}

/// What a [`Search`] looks for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Query {
    /// What these words describe. The model must [read words](crate::Classifier::reads_words).
    Text(String),
    /// What is like this image file.
    Picture(PathBuf),
    /// What has features like these, which may have any length.
    Features(Array1<f32>),
}

/// What a [`Search`] found.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Found {
    /// The best first. Of equal ones, that comes first which did among the inputs.
    pub hits: Vec<Hit>,
    /// How many files' features came from the store.
    pub stored: usize,
    /// How many files were read.
    pub read: usize,
}

/// A picture, or a moment of a video. It serializes to a line of `fatwood search --json`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// The file.
    #[serde(serialize_with = "crate::answers::lossy")]
    pub input: PathBuf,
    /// The picture's place in its video or folder.
    pub frame: Option<usize>,
    /// When a video shows it, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<f64>,
    /// The cosine of its features and the query's, from -1 to 1.
    pub score: f32,
}

/// How far a [`Search`] has come with the files that it has to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SearchProgress {
    /// Those that have been read.
    pub done: usize,
    /// All of them.
    pub total: usize,
}

impl Search {
    /// A search by this model's features, which gives all hits.
    pub fn new(model: Embedder) -> Self {
        Self { model, root: None, top: None, apart: 1.0 }
    }

    /// The folder that the stores are in by default: `FATWOOD_SEARCH_DIR`, or `fatwood/search` in the user's cache.
    pub fn cache_folder() -> Result<PathBuf, Error> {
        place::usual_root()
    }

    /// The store of each model in [that folder](Search::cache_folder), by the name `search:MODEL@KEY`.
    pub fn cached() -> Result<Vec<Cached>, Error> {
        Ok(place::cached(&Self::cache_folder()?))
    }

    /// Keeps the stores in this folder instead.
    pub fn store_in(self, folder: impl Into<PathBuf>) -> Self {
        Self { root: Some(folder.into()), ..self }
    }

    /// Gives only so many hits.
    pub fn top(self, top: NonZeroUsize) -> Self {
        Self { top: Some(top), ..self }
    }

    /// Leaves out a video's frames that are less than so many seconds from a better one. The default is 1.
    pub fn apart(self, seconds: f64) -> Self {
        Self { apart: seconds, ..self }
    }

    /// Ranks all of `inputs`, and the videos in their folders too. The first input that cannot be read is an error.
    pub fn run(&self, query: &Query, inputs: &Inputs) -> Result<Found, Error> {
        self.run_with(query, inputs, |progress| progress.map(drop))
    }

    /// [`Search::run`], but `watch` sees each picture that is read and each error. It ends the work by returning an
    /// error; otherwise an input that failed is left out. What has been read is kept either way.
    pub fn run_with(
        &self,
        query: &Query,
        inputs: &Inputs,
        mut watch: impl FnMut(Result<SearchProgress, Error>) -> Result<(), Error>,
    ) -> Result<Found, Error> {
        if !(0.0..).contains(&self.apart) {
            return Err(Error::new(ErrorKind::Config, "moments must lie 0 seconds or more apart"));
        }
        let query = self.features(query)?;
        let root = self.root.clone().map_or_else(Self::cache_folder, Ok)?;
        let (files, failures) = candidates::list(inputs, self.model.backbone.engine.device().cpu());
        // What could not be listed is not known to be gone.
        let folders = if failures.is_empty() { inputs.folders() } else { Vec::new() };
        failures.into_iter().try_for_each(|failure| watch(Err(failure.error)))?;

        let mut scores = Scores::new(&files, &folders, query.row(0), self.apart);
        let mut store = Store::read(place::store_of(&self.model, &root)?, &mut scores)?;
        let missing: Vec<_> = (0..files.len()).filter(|&file| !scores.is_done[file]).collect();
        let outcome = self.read(&files, &missing, inputs, &mut watch, |file, entry| {
            if entry.features.len() != entry.moments.len() * query.len() {
                let fault =
                    format!("the query has {} features, which is not what the model gives", query.len());
                return Err(Error::new(ErrorKind::Config, fault));
            }
            scores.take(file, &entry);
            if files[file].stamp.is_some() {
                store.add(entry);
            }
            Ok(())
        });
        store.close();
        outcome?;
        let stored = scores.files() - missing.len();
        let read = missing.iter().filter(|&&file| scores.is_done[file]).count();
        Ok(Found { hits: self.best(scores.scored, &files), stored, read })
    }

    /// One row, of unit length.
    fn features(&self, query: &Query) -> Result<Array2<f32>, Error> {
        let mut features = match query {
            Query::Text(text) if text.trim().is_empty() => {
                return Err(Error::new(ErrorKind::Input, "there are no words to search for"));
            }
            Query::Text(text) => self.model.text_embedder()?.embed(&[text])?,
            Query::Picture(path) => self.model.embed_file(path)?.insert_axis(Axis(0)),
            Query::Features(features) => features.clone().insert_axis(Axis(0)),
        };
        let width =
            self.model.backbone.network().map_or(features.len(), |it| it.output_shape().iter().product());
        if features.len() != width || width == 0 || !features.iter().all(|value| value.is_finite()) {
            return Err(Error::new(ErrorKind::Input, format!("the query must be {width} finite features")));
        }
        to_unit_length(&mut features);
        Ok(features)
    }

    /// Gives `take` the features of each of the `missing` files that can be read whole.
    fn read(
        &self,
        files: &[Candidate],
        missing: &[usize],
        inputs: &Inputs,
        watch: &mut impl FnMut(Result<SearchProgress, Error>) -> Result<(), Error>,
        mut take: impl FnMut(usize, Entry<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        candidates::let_settle(missing.iter().filter_map(|&file| files[file].stamp));
        let numbers: HashMap<&Path, _> =
            missing.iter().map(|&file| (&*files[file].origin.path, file)).collect();
        let source = |&file: &usize| {
            Ok(Source { origin: files[file].origin.clone(), bytes: files[file].bytes.clone() })
        };
        let sources = Box::new(missing.iter().map(source).collect::<Vec<_>>().into_iter());
        let threads = self.model.backbone.threads();
        let mut pictures = Pictures::new(sources, inputs.sampling, self.model.preprocess(), threads);
        let rows = |batch: ArrayView4<'_, f32>| {
            let mut features = self.model.embed_batch(batch)?;
            to_unit_length(&mut features);
            Ok(features.outer_iter().map(|row| row.to_vec()).collect())
        };
        // The moments and features of the file that is being read, unless a frame of it has failed.
        let mut current = None;
        while let Some(result) = pictures.next(rows) {
            let (Place { origin, span }, row): (_, Vec<f32>) = match result {
                Ok(picture) => picture,
                Err(failure) => {
                    current = None;
                    watch(Err(failure.error))?;
                    continue;
                }
            };
            if span.is_none_or(|span| span.is_first) {
                current = Some((Vec::new(), Vec::new()));
            }
            let Some((moments, features)) = &mut current else { continue };
            moments.push(
                origin.frame.zip(origin.seconds).map_or(STILL, |(frame, seconds)| [frame as f64, seconds]),
            );
            features.extend(row);
            if span.is_none_or(|span| span.is_last) {
                let file = numbers[&*origin.path];
                let stamp = files[file].stamp.unwrap_or_default();
                take(file, Entry { path: &files[file].key, stamp, moments, features })?;
            }
            watch(Ok(SearchProgress { done: pictures.done, total: missing.len() }))?;
        }
        Ok(())
    }

    fn best(&self, mut scored: Vec<Scored>, files: &[Candidate]) -> Vec<Hit> {
        let place = |it: &Scored| (it.file, it.moment.map(|(frame, _)| frame));
        let order =
            |a: &Scored, b: &Scored| b.score.total_cmp(&a.score).then_with(|| place(a).cmp(&place(b)));
        if let Some(top) = self.top.map(NonZeroUsize::get).filter(|&top| top < scored.len()) {
            scored.select_nth_unstable_by(top, order);
            scored.truncate(top);
        }
        scored.sort_unstable_by(order);
        let hit = |Scored { file, moment, score }| {
            let origin = &files[file].origin;
            let (frame, time) = moment.unzip();
            Hit { input: origin.path.clone(), frame: frame.or(origin.frame), time, score }
        };
        scored.into_iter().map(hit).collect()
    }
}
