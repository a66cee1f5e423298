//! Reading everything once, to see what is there and what is broken.

use std::collections::BTreeMap;
use std::ops::Range;

use ndarray::Axis;
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Collection, Store};
use crate::{Error, ErrorKind, Frame, Images, Result};

/// The most bad files that one message names.
const NAMED: usize = 20;

/// What [`Collection::survey`] found. It counts items, so a clip counts once.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// How many readable items have each height and width.
    pub sizes: BTreeMap<[usize; 2], usize>,
    /// How many readable items have one channel.
    pub grey: usize,
    /// How many readable items are video clips.
    pub clips: usize,
    /// Why each of the others cannot be used, in order. Each error names its file.
    pub unreadable: Vec<Error>,
    /// The samples of each of those.
    faulty: Vec<Range<usize>>,
}

impl Survey {
    /// Whether everything was readable.
    ///
    /// # Errors
    ///
    /// One that names the first 20 unreadable items, each with its fault, and counts the others.
    pub fn require_readable(&self) -> Result<()> {
        match &self.unreadable[..] {
            [] => Ok(()),
            [only] => Err(only.clone()),
            all => {
                let named: Vec<_> = all.iter().take(NAMED).map(Error::to_string).collect();
                let more = if all.len() > NAMED {
                    format!("; and {} more", all.len() - NAMED)
                } else {
                    String::new()
                };
                Err(Error::invalid_data(format_args!(
                    "{} items cannot be read: {}{more}",
                    all.len(),
                    named.join("; ")
                )))
            }
        }
    }

    pub(crate) fn joined(mut self, later: Self) -> Self {
        later.sizes.into_iter().for_each(|(size, count)| *self.sizes.entry(size).or_default() += count);
        self.unreadable.extend(later.unreadable);
        self.faulty.extend(later.faulty);
        Self { grey: self.grey + later.grey, clips: self.clips + later.clips, ..self }
    }
}

impl Collection {
    /// Decodes every sample, on the current rayon pool. An array that holds a NaN or an infinity is unreadable.
    pub fn survey(&self) -> Survey {
        self.survey_with(self.items().collect(), |_, _| Ok(()))
    }

    /// The items that can be read, and the fault of each other.
    pub(crate) fn readable(&self) -> (Self, Vec<Error>) {
        let survey = self.survey();
        let mut is_readable = vec![true; self.len()];
        survey.faulty.into_iter().for_each(|samples| is_readable[samples].fill(false));
        (self.select((0..self.len()).filter(|&index| is_readable[index])), survey.unreadable)
    }

    /// Looks at `items` alone, and hands `keep` each sample that is in a file, with its index.
    pub(crate) fn survey_with(
        &self,
        items: Vec<Range<usize>>,
        keep: impl Fn(usize, Frame) -> Result<()> + Sync,
    ) -> Survey {
        let look = |samples: Range<usize>| {
            let item = self.samples[samples.start].item;
            if let Store::Arrays(images) = &*self.store {
                return look_at_array(images, item);
            }
            let mut seen = ([0; 2], false);
            self.read(samples, |index, frame| {
                seen = ([frame.height(), frame.width()], frame.was_grey());
                keep(index, frame)
            })?;
            Ok(seen)
        };
        let add = |mut survey: Survey, samples: Range<usize>| {
            let is_clip = self.store.is_clip(self.samples[samples.start].item);
            match look(samples.clone()) {
                Ok((size, grey)) => {
                    *survey.sizes.entry(size).or_default() += 1;
                    survey.grey += usize::from(grey);
                    survey.clips += usize::from(is_clip);
                }
                Err(error) => {
                    survey.unreadable.push(error);
                    survey.faulty.push(samples);
                }
            }
            survey
        };
        items.into_par_iter().fold(Survey::default, add).reduce(Survey::default, Survey::joined)
    }
}

/// The size of a sample, and whether it has one channel.
fn look_at_array(images: &Images, item: usize) -> Result<([usize; 2], bool)> {
    if let Images::F32(images) = images
        && let Some(value) = images.index_axis(Axis(0), item).iter().find(|value| !value.is_finite())
    {
        return Err(Error::invalid_data(format_args!(
            "sample {item} holds {value}; all values must be finite"
        )));
    }
    Ok(match &images.shape()[1..] {
        [channels @ .., height, width] => ([*height, *width], channels.iter().product::<usize>() == 1),
        row => ([1, row.iter().product()], true),
    })
}

/// A pool of `threads`, or of one for each core if that is 0.
pub(crate) fn workers(threads: usize) -> Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|n| format!("fatwood-data-{n}"));
    builder.build().map_err(|error| Error::new(ErrorKind::Io, format_args!("cannot start threads: {error}")))
}
