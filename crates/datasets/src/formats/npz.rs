//! NumPy's `.npz`: a zip archive of `.npy` arrays.

use std::fs::File;
use std::io::{self, BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use fatwood_files::{NewFile, npy, warn_of_extension};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::array_names::ArrayNames;
use super::folder::{Candidates, list};
use super::{Content, Data, Files, Format, Part, Reading, Stored};
use crate::error::in_file;
use crate::io::content::{self, Size};
use crate::io::values::read_npy;
use crate::{AnyArray, Dataset, Error, ErrorKind, Images, Result, Split, Unit, formats};

/// The names under which the images and labels are written.
const UNSPLIT: [&str; 2] = ["images", "labels"];

pub(super) const FORMAT: Format = Format {
    description: ".npz (arrays images and labels, or for each split such as x_train and y_train)",
    has_columns: false,
    open: |path, reading| {
        Ok(recognises(path)?.then(|| Box::new(Npz { path: path.into(), reading: reading.clone() }) as _))
    },
};

fn recognises(path: &Path) -> Result<bool> {
    if path.is_dir() {
        let mut candidates = Candidates::find(path, archives_in)?;
        if candidates.is_empty() {
            return Ok(false);
        }
        // A damaged archive counts, so that its fault is reported.
        candidates.retain(|_, file| Archive::open(file).map_or(true, |archive| archive.names.has_any()));
        return Ok(!candidates.is_empty() || !super::has_class_folders(path));
    }
    Ok(is_named_npz(path) || content::peek(path).is_ok_and(|head| head.starts_with(b"PK\x03\x04")))
}

struct Npz {
    path: PathBuf,
    reading: Rc<Reading>,
}

impl Data for Npz {
    fn has(&self, split: Split) -> Result<bool> {
        if !self.path.is_dir() {
            return Ok(Archive::open(&self.path)?.names.has(split));
        }
        let candidates = Candidates::find(&self.path, archives_in)?;
        match candidates.choose(split) {
            Ok(file) => Ok(candidates.has(split) || Archive::open(file)?.names.has(split)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn read(&self, split: Split) -> Result<Content> {
        let path = match self.path.is_dir() {
            true => Candidates::find(&self.path, archives_in)?.choose(split)?.to_owned(),
            false => self.path.clone(),
        };
        let mut archive = Archive::open(&path)?;
        let [images, labels] = in_file(&path, || archive.names.pair(split))?;
        Ok(Stored { images: archive.part(&images)?, labels: archive.part(&labels)?, classes: Vec::new() }
            .into())
    }

    /// Also counts the arrays that no split reads.
    fn used(&self) -> Files {
        let files = match self.path.is_dir() {
            true => Candidates::find(&self.path, archives_in)
                .map(|found| found.used(&self.reading))
                .unwrap_or_default(),
            false => vec![self.path.clone()],
        };
        for archive in files.iter().flat_map(|file| Archive::open(file)) {
            for (name, reason) in archive.names.unused() {
                self.reading.skip(reason, Unit::Array, 1, format_args!("{}[{name}]", archive.path.display()));
            }
        }
        Files::containers(files)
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
    names: ArrayNames,
}

impl<'a> Archive<'a> {
    fn open(path: &'a Path) -> Result<Self> {
        in_file(path, || {
            if let Some(cause) = content::stand_in(&content::peek(path)?) {
                return Err(Error::invalid_data(cause));
            }
            let (file, file_len) = content::open(path)?;
            let zip = ZipArchive::new(BufReader::new(file)).map_err(zip_error)?;
            let members: Vec<_> = zip.file_names().flatten().map(String::from).collect();
            refuse_other_archives(&members)?;
            let names = members.iter().map(|name| name.trim_end_matches(".npy").to_owned()).collect();
            Ok(Self { path, zip, file_len, names: ArrayNames::new(names) })
        })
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

/// Spreadsheets and archives of pictures are zip files too.
fn refuse_other_archives(members: &[String]) -> Result<()> {
    let cause = if members.is_empty() || members.iter().any(|name| name.ends_with(".npy")) {
        return Ok(());
    } else if members.iter().any(|name| name.starts_with("xl/") || name == "content.xml") {
        "this is a spreadsheet; save it as \"CSV UTF-8\""
    } else {
        "this zip archive holds no NumPy arrays; unpack it, and give the folder"
    };
    Err(Error::new(ErrorKind::Unsupported, cause))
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
        warn_of_extension(path, &["npz"]);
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

impl Dataset {
    /// Writes the arrays `images` and `labels` (as int64) to an uncompressed `.npz` file.
    ///
    /// # Errors
    ///
    /// If the file cannot be written. Its folder is then as it was before.
    pub fn save_npz(&self, path: impl AsRef<Path>) -> Result<()> {
        formats::npz::write(self, path.as_ref())
    }
}
