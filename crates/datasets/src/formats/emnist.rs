//! EMNIST's peculiarities: its pictures are stored transposed, and one of its sets counts from 1.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use zip::ZipArchive;

use super::folder::name_of;
use super::{Part, Stored};
use crate::io::{content, idx};
use crate::layout::contiguous;
use crate::{AnyArray, Error, Result, Split};

const DIGITS: &str = "0123456789";
const CAPITALS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const SMALL: &str = "abcdefghijklmnopqrstuvwxyz";
/// The small letters that do not look like their capitals.
const UNLIKE: &str = "abdefghnqrt";

/// Each set, with its classes in label order.
const SETS: [(&str, &[&str]); 6] = [
    ("balanced", &[DIGITS, CAPITALS, UNLIKE]),
    ("byclass", &[DIGITS, CAPITALS, SMALL]),
    ("bymerge", &[DIGITS, CAPITALS, UNLIKE]),
    ("digits", &[DIGITS]),
    ("letters", &[SMALL]),
    ("mnist", &[DIGITS]),
];

/// If `file` is named like `emnist-letters-train…`, sets the pictures upright, counts from 0 and names the classes.
pub(super) fn correct(mut stored: Stored, file: &Path) -> Result<Stored> {
    let name = name_of(file).to_lowercase();
    let Some((set, classes)) = SETS.iter().find(|(set, _)| name.starts_with(&format!("emnist-{set}-")))
    else {
        return Ok(stored);
    };
    stored.images.array = match stored.images.array {
        AnyArray::U8(mut images) if images.ndim() == 3 => {
            images.swap_axes(1, 2);
            AnyArray::U8(contiguous(images))
        }
        _ => return Err(Error::invalid_data("EMNIST's images are bytes, N,H,W").at(stored.images.origin)),
    };
    stored.classes = classes.concat().chars().map(String::from).collect();
    let first = u32::from(*set == "letters");
    let range = first..first + stored.classes.len() as u32;
    let mut labels = stored.labels.class_indices()?;
    if let Some(sample) = labels.iter().position(|label| !range.contains(label)) {
        let label = labels[sample];
        let last = range.end - 1;
        let cause =
            format!("the label of sample {sample} is {label}, but EMNIST's {set} has {first} to {last}");
        return Err(Error::invalid_data(cause).at(stored.labels.origin));
    }
    labels.iter_mut().for_each(|label| *label -= first);
    stored.labels = Part::labels(labels, &stored.labels.origin);
    Ok(stored)
}

/// One split of `set`, from the published `gzip.zip`.
pub(crate) fn read_archive(path: &Path, set: &str, split: Split) -> Result<Stored> {
    let open = || ZipArchive::new(BufReader::new(content::open(path)?.0)).map_err(Error::invalid_data);
    let mut zip: ZipArchive<BufReader<File>> = open().map_err(|error| error.at(path.display()))?;
    let stem = format!("emnist-{set}-{split}");
    let mut part = |role: &str| {
        let name = format!("gzip/{stem}-{role}-ubyte.gz");
        let origin = format!("{}[{name}]", path.display());
        let array = zip.by_name(&name).map_err(Error::invalid_data).and_then(|member| {
            let len = member.size();
            let (mut reader, size) = content::inflate(member, len)?;
            idx::read(&mut reader, size)
        });
        Ok::<_, Error>(Part { array: array.map_err(|error| error.at(&origin))?, origin })
    };
    correct(
        Stored { images: part("images-idx3")?, labels: part("labels-idx1")?, classes: Vec::new() },
        stem.as_ref(),
    )
}
