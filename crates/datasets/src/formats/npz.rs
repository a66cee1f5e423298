//! NumPy's `.npz`: a zip archive of `.npy` arrays.

use std::fs::File;
use std::io::{self, BufReader, Seek, Write};
use std::path::{Path, PathBuf};

use fatwood_files::{NewFile, check_extension, npy};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::folder::{Candidates, list};
use super::{Content, Data, Format, Part, Stored};
use crate::error::in_file;
use crate::io::content::{self, Size};
use crate::io::values::read_npy;
use crate::{AnyArray, Dataset, Error, ErrorKind, Images, Result, Split};

/// The names of the images and labels in a file that has no splits.
const UNSPLIT: [&str; 2] = ["images", "labels"];

/// The names that Keras gives to a split's images and labels.
fn keras_names(split: Split) -> [&'static str; 2] {
    match split {
        Split::Train => ["x_train", "y_train"],
        Split::Val => ["x_val", "y_val"],
        Split::Test => ["x_test", "y_test"],
    }
}

pub(super) const FORMAT: Format = Format {
    description: ".npz (arrays images and labels, or x_train, y_train, x_test and y_test)",
    open: |path| Ok(recognises(path)?.then(|| Box::new(Npz(path.into())) as _)),
};

fn recognises(path: &Path) -> Result<bool> {
    if path.is_dir() {
        return Ok(!Candidates::find(path, archives_in)?.is_empty());
    }
    Ok(is_named_npz(path) || content::peek(path).is_ok_and(|head| head.starts_with(b"PK\x03\x04")))
}

struct Npz(PathBuf);

impl Data for Npz {
    fn has(&self, split: Split) -> Result<bool> {
        let path = &self.0;
        if !path.is_dir() {
            return Ok(Archive::open(path)?.has(keras_names(split)[0]));
        }
        let candidates = Candidates::find(path, archives_in)?;
        match candidates.choose(split) {
            Ok(file) => Ok(candidates.has(split) || Self(file.into()).has(split)?),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn read(&self, split: Split) -> Result<Content> {
        let path = &self.0;
        if path.is_dir() {
            return Self(Candidates::find(path, archives_in)?.choose(split)?.into()).read(split);
        }
        let mut archive = Archive::open(path)?;
        let [images, labels] = archive.names_for(split)?;
        Ok(Stored { images: archive.part(images)?, labels: archive.part(labels)?, classes: Vec::new() }
            .into())
    }
}

fn is_named_npz(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npz"))
}

fn archives_in(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(list(folder)?.into_iter().filter(|path| is_named_npz(path) && path.is_file()).collect())
}

struct Archive<'a> {
    path: &'a Path,
    zip: ZipArchive<BufReader<File>>,
    file_len: u64,
}

impl<'a> Archive<'a> {
    fn open(path: &'a Path) -> Result<Self> {
        in_file(path, || {
            if let Some(cause) = content::stand_in(&content::peek(path)?) {
                return Err(Error::invalid_data(cause));
            }
            let (file, file_len) = content::open(path)?;
            let zip = ZipArchive::new(BufReader::new(file)).map_err(zip_error)?;
            Ok(Self { path, zip, file_len })
        })
    }

    fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(&format!("{name}.npy")).is_some()
    }

    /// The arrays that hold the images and labels of `split`.
    fn names_for(&self, split: Split) -> Result<[&'static str; 2]> {
        let keras @ [x, y] = keras_names(split);
        let names = if self.has(x) { keras } else { UNSPLIT };
        if names.iter().all(|name| self.has(name)) {
            return Ok(names);
        }
        let held = self.zip.file_names().flatten().take(8);
        let held: Vec<_> = held.map(|name| name.trim_end_matches(".npy").to_owned()).collect();
        let cause = format!(
            "the {split} split needs the arrays {x} and {y}, or images and labels, but the file has {held:?}"
        );
        Err(Error::new(ErrorKind::NotFound, cause).at(self.path.display()))
    }

    fn part(&mut self, name: &str) -> Result<Part> {
        let origin = format!("{}[{name}]", self.path.display());
        let array = self.array(name).map_err(|error| error.at(&origin))?;
        Ok(Part { array, origin })
    }

    fn array(&mut self, name: &str) -> Result<AnyArray> {
        let mut member = self.zip.by_name(&format!("{name}.npy")).map_err(zip_error)?;
        // The archive's directory is only another claim.
        let stored_len = member.compressed_size().min(self.file_len);
        let size = match member.compression() {
            CompressionMethod::Stored => Size::plain(stored_len),
            _ => Size::deflated(stored_len),
        };
        let size = size.capped(member.size());
        read_npy(&mut member, size)
    }
}

fn zip_error(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) => Error::io(error),
        ZipError::InvalidArchive(_) => {
            Error::invalid_data(format_args!("the file is cut off, or is not an .npz: {error}"))
        }
        _ => Error::new(ErrorKind::Unsupported, error),
    }
}

/// Replaces `path` with the dataset's arrays, or leaves it as it was.
pub(crate) fn write(dataset: &Dataset, path: &Path) -> Result<()> {
    let attempt = || {
        check_extension(path, &["npz"])?;
        let mut file = NewFile::create(path)?;
        let mut zip = ZipWriter::new(&mut file);
        if let Err(error) = write_members(&mut zip, dataset) {
            // Dropped unfinished, the writer would try again and print its failure.
            std::mem::forget(zip);
            return Err(error);
        }
        zip.finish()?;
        file.commit()
    };
    attempt().map_err(|error| {
        Error::new(ErrorKind::Io, format_args!("{}: cannot write the file: {error}", path.display()))
    })
}

fn write_members(zip: &mut ZipWriter<impl Write + Seek>, dataset: &Dataset) -> io::Result<()> {
    // Always zip64, as NumPy writes it, so that an array may pass 4 GiB.
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    let [images, labels] = UNSPLIT.map(|name| format!("{name}.npy"));
    zip.start_file(images, options)?;
    match &dataset.images {
        Images::U8(images) => npy::write(zip, images)?,
        Images::F32(images) => npy::write(zip, images)?,
    }
    zip.start_file(labels, options)?;
    npy::write(zip, &dataset.labels.mapv(i64::from))
}
