//! One file of a store: the features of some pictures and videos. It is written once, and never changed.
//!
//! It is a safetensors file whose metadata has the [`FORMAT`], with these tensors:
//!
//! | Key | Type and shape | Holds |
//! | --- | --- | --- |
//! | `files` | i64 F,7 | The bytes of a file's path, its rows, the four numbers of its [`Stamp`], and a CRC-32 of all that is stored of it |
//! | `paths` | u8 | The paths, end to end |
//! | `moments` | f64 R,2 | For each row, a video's frame and its time in seconds, or -1 and 0 |
//! | `features` | f32 R,W | Rows of unit length, file after file |

use std::path::Path;

use bytemuck::cast_slice;
use fatwood_weights::{Element, Tensor, Weights};

use crate::{Error, ErrorKind};

const FORMAT_KEY: &str = "fatwood_search";
const FORMAT: u64 = 1;
const COLUMNS: usize = 7;

/// Stands in a row's moment if that is not a video's.
pub(super) const STILL: [f64; 2] = [-1.0, 0.0];

/// What features are good for. With another stamp, they are computed anew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Stamp {
    /// Which frames were taken; 0 for a picture.
    pub sampling: i64,
    /// The file's length, and the nanoseconds at which its bytes and its entry last changed.
    pub state: [i64; 3],
}

/// What is stored of one file.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub path: &'a [u8],
    pub stamp: Stamp,
    pub moments: &'a [[f64; 2]],
    pub features: &'a [f32],
}

impl Entry<'_> {
    pub(super) fn checksum(&self) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(self.path);
        hasher.update(&self.stamp.sampling.to_le_bytes());
        hasher.update(cast_slice(&self.stamp.state));
        hasher.update(cast_slice(self.moments));
        hasher.update(cast_slice(self.features));
        hasher.finalize()
    }

    pub(super) fn bytes(&self) -> usize {
        self.path.len() + COLUMNS * size_of::<i64>() + size_of_val(self.moments) + size_of_val(self.features)
    }
}

/// A segment that is being put together.
#[derive(Default)]
pub(super) struct NewSegment {
    files: Vec<[i64; COLUMNS]>,
    paths: Vec<u8>,
    moments: Vec<[f64; 2]>,
    features: Vec<f32>,
    pub bytes: usize,
}

impl NewSegment {
    pub(super) fn push(&mut self, entry: Entry<'_>) {
        let Stamp { sampling, state: [len, modified, changed] } = entry.stamp;
        let [path, rows] = [entry.path.len(), entry.moments.len()].map(|count| count as i64);
        self.files.push([path, rows, sampling, len, modified, changed, entry.checksum().into()]);
        self.paths.extend(entry.path);
        self.moments.extend(entry.moments);
        self.features.extend(entry.features);
        self.bytes += entry.bytes();
    }

    pub(super) fn len(&self) -> usize {
        self.files.len()
    }

    pub(super) fn save(&self, path: &Path) -> Result<(), Error> {
        let rows = self.moments.len();
        let tensors = [
            ("files", Tensor::from_slice(&[self.len(), COLUMNS], self.files.as_flattened())?),
            ("paths", Tensor::from_slice(&[self.paths.len()], &self.paths)?),
            ("moments", Tensor::from_slice(&[rows, 2], self.moments.as_flattened())?),
            ("features", Tensor::from_slice(&[rows, self.features.len() / rows.max(1)], &self.features)?),
        ];
        Ok(fatwood_weights::save_with_metadata(path, tensors, [(FORMAT_KEY, FORMAT.to_string())])?)
    }
}

/// A segment in a memory map.
pub(super) struct Segment(Weights);

impl Segment {
    /// # Errors
    /// [`ErrorKind::Unsupported`] for a newer format.
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let weights = Weights::open(path)?;
        match weights.metadata().get(FORMAT_KEY).and_then(|format| format.parse().ok()) {
            Some(FORMAT) => Ok(Self(weights)),
            Some(newer) if newer > FORMAT => {
                let fault = format!(
                    "the store has the format {newer}, and this version of fatwood reads up to {FORMAT}"
                );
                Err(Error::new(ErrorKind::Unsupported, fault).at(path.display()))
            }
            _ => Err(Error::new(ErrorKind::Files, "it names no format").at(path.display())),
        }
    }

    /// Each entry with the checksum that it should have, unless the tensors do not fit each other.
    pub(super) fn entries(&self) -> Option<Vec<(Entry<'_>, i64)>> {
        let &[_, width] = self.0.get("features")?.shape() else { return None };
        let mut paths = self.values::<u8>("paths")?;
        let mut moments = self.values::<f64>("moments")?.as_chunks().0;
        let mut features = self.values::<f32>("features")?;
        let files = self.values::<i64>("files")?.as_chunks().0.iter();
        let entries = files.map(|&[path, rows, sampling, len, modified, changed, checksum]| {
            let rows = usize::try_from(rows).ok().filter(|&rows| rows > 0)?;
            let entry = Entry {
                path: paths.split_off(..usize::try_from(path).ok()?)?,
                stamp: Stamp { sampling, state: [len, modified, changed] },
                moments: moments.split_off(..rows)?,
                features: features.split_off(..rows.checked_mul(width)?)?,
            };
            Some((entry, checksum))
        });
        entries.collect()
    }

    fn values<T: Element>(&self, key: &str) -> Option<&[T]> {
        self.0.get(key)?.view()?.to_slice()
    }
}
