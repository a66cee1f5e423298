//! The binary version of CIFAR-10 and CIFAR-100: records of label bytes and three planes of 32x32.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ndarray::Array4;

use super::folder::{list, name_of};
use super::{Content, Data, Files, Format, Found, Part, Stored};
use crate::error::in_file;
use crate::io::content;
use crate::{Error, ErrorKind, Result, Split};

const PIXELS: usize = 3 * 32 * 32;

/// Six times the largest published file.
const MAX_FILE_BYTES: u64 = 1 << 30;

const TEN_CLASSES: &str = "airplane automobile bird cat deer dog frog horse ship truck";

struct Variant {
    /// The last of them is the label: CIFAR-100's fine one follows its coarse one.
    label_bytes: usize,
    classes: usize,
    names: &'static str,
    train: &'static [&'static str],
    test: &'static [&'static str],
}

static VARIANTS: [Variant; 2] = [
    Variant {
        label_bytes: 1,
        classes: 10,
        names: "batches.meta.txt",
        train: &[
            "data_batch_1.bin",
            "data_batch_2.bin",
            "data_batch_3.bin",
            "data_batch_4.bin",
            "data_batch_5.bin",
        ],
        test: &["test_batch.bin"],
    },
    Variant {
        label_bytes: 2,
        classes: 100,
        names: "fine_label_names.txt",
        train: &["train.bin"],
        test: &["test.bin"],
    },
];

impl Variant {
    fn of(file: &str) -> Option<&'static Self> {
        VARIANTS.iter().find(|variant| variant.train.contains(&file) || variant.test.contains(&file))
    }

    fn files(&self, split: Split) -> &'static [&'static str] {
        match split {
            Split::Train => self.train,
            Split::Val => &[],
            Split::Test => self.test,
        }
    }
}

pub(super) const FORMAT: Format = Format {
    description: "CIFAR's binary files or their .tar.gz",
    has_columns: false,
    open: |path, _| open(path),
};

fn open(path: &Path) -> Result<Found> {
    let cifar = if path.is_dir() { in_folder(path)? } else { in_file(path, || of_file(path))? };
    Ok(cifar.map(|cifar| Box::new(cifar) as _))
}

fn of_file(path: &Path) -> Result<Option<Cifar>> {
    let name = name_of(path).to_lowercase();
    if let Some(variant) = Variant::of(&name) {
        return Ok(Some(Cifar { path: path.into(), variant, packing: Packing::File }));
    }
    if ![".tar", ".tar.gz", ".tgz"].iter().any(|extension| name.ends_with(extension)) {
        return Ok(None);
    }
    if let Some(cause) = content::stand_in(&content::peek(path)?) {
        return Err(Error::invalid_data(cause));
    }
    // A tar has no index, so only its first members are looked at.
    for member in archive(path)?.entries().map_err(Error::io)?.take(16) {
        let member = member.map_err(Error::io)?.path().map_err(Error::io)?.into_owned();
        refuse_pickles(&member)?;
        if let Some(variant) = Variant::of(&name_of(&member)) {
            return Ok(Some(Cifar { path: path.into(), variant, packing: Packing::Archive }));
        }
    }
    Err(Error::new(ErrorKind::Unsupported, "the only archives read are CIFAR's; unpack this one"))
}

/// Looks in `folder`, in its subfolders that are named for CIFAR, and last at such archives.
fn in_folder(folder: &Path) -> Result<Option<Cifar>> {
    let unpacked = |folder: &Path| {
        let has_files = |variant: &&Variant| {
            [variant.train, variant.test].concat().iter().any(|file| folder.join(file).is_file())
        };
        VARIANTS.iter().find(has_files).map(|variant| Cifar {
            path: folder.into(),
            variant,
            packing: Packing::Folder,
        })
    };
    if let Some(cifar) = unpacked(folder) {
        return Ok(Some(cifar));
    }
    let mut named = list(folder)?;
    named.retain(|path| name_of(path).to_lowercase().starts_with("cifar"));
    let mut found: Vec<_> = named.iter().filter_map(|path| unpacked(path)).collect();
    if found.is_empty() {
        found.extend(named.iter().filter(|path| path.is_file()).filter_map(|path| of_file(path).ok()?));
    }
    match &found[..] {
        [] => named
            .iter()
            .map(PathBuf::as_path)
            .chain([folder])
            .try_for_each(|path| in_file(path, || refuse_pickles(path)))?,
        [_] => {}
        [one, other, ..] => {
            let one = name_of(&one.path);
            let other = name_of(&other.path);
            let cause = format_args!("holds several datasets ({one}, {other}); give the path of one");
            return Err(Error::invalid_data(cause).at(folder.display()));
        }
    }
    Ok(found.pop())
}

fn refuse_pickles(path: &Path) -> Result<()> {
    if matches!(&*name_of(path), "cifar-10-batches-py" | "cifar-100-python") {
        let cause = "this is CIFAR's Python version; use its binary version, or the name cifar10 or cifar100";
        return Err(Error::new(ErrorKind::Unsupported, cause));
    }
    Ok(())
}

fn archive(path: &Path) -> Result<tar::Archive<Box<dyn Read>>> {
    let (file, len) = content::open(path)?;
    Ok(tar::Archive::new(content::inflate(file, len)?.0))
}

/// One split of CIFAR-10 or CIFAR-100, from its published archive.
pub(crate) fn read_archive(path: &Path, split: Split) -> Result<Content> {
    in_file(path, || of_file(path)?.ok_or_else(|| Error::invalid_data("not an archive")))?.read(split)
}

#[derive(PartialEq)]
enum Packing {
    File,
    Folder,
    Archive,
}

struct Cifar {
    path: PathBuf,
    variant: &'static Variant,
    packing: Packing,
}

impl Cifar {
    /// The content of those of the `wanted` files that there are.
    fn contents(&self, wanted: &[&str]) -> Result<BTreeMap<String, Vec<u8>>> {
        let whole = |reader: &mut dyn Read, len: u64| {
            if len > MAX_FILE_BYTES {
                return Err(Error::invalid_data(format_args!(
                    "{len} bytes are past the limit of {MAX_FILE_BYTES}"
                )));
            }
            let bytes = content::head(reader, len)?;
            if (bytes.len() as u64) < len {
                Err(Error::io(io::ErrorKind::UnexpectedEof.into()))
            } else {
                Ok(bytes)
            }
        };
        let mut contents = BTreeMap::new();
        if self.packing != Packing::Archive {
            for (name, path) in
                wanted.iter().map(|&name| (name, self.place(name))).filter(|(_, path)| path.exists())
            {
                let bytes = in_file(&path, || {
                    content::open(&path).and_then(|(mut file, len)| whole(&mut file, len))
                })?;
                contents.insert(name.into(), bytes);
            }
            return Ok(contents);
        }
        in_file(&self.path, || {
            let mut archive = archive(&self.path)?;
            for member in archive.entries().map_err(Error::io)? {
                let mut member = member.map_err(Error::io)?;
                let name = name_of(&member.path().map_err(Error::io)?);
                let len = member.size();
                if wanted.contains(&&*name) {
                    let bytes = whole(&mut member, len).map_err(|error| error.at(&name))?;
                    contents.insert(name, bytes);
                }
            }
            // Reaching the end is what makes gzip compare its checksum.
            io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(Error::io)?;
            Ok(contents)
        })
    }

    fn place(&self, file: &str) -> PathBuf {
        if self.packing == Packing::File { self.path.with_file_name(file) } else { self.path.join(file) }
    }

    fn class_names(&self, listed: Option<Vec<u8>>) -> Vec<String> {
        let listed = listed.unwrap_or_default();
        let text = encoding_rs::UTF_8.decode(&listed).0;
        let names = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        [names(&text), names(TEN_CLASSES)]
            .into_iter()
            .find(|names| names.len() == self.variant.classes)
            .unwrap_or_default()
    }
}

impl Data for Cifar {
    fn used(&self) -> Files {
        let Variant { train, test, names, .. } = *self.variant;
        let members = [train, test, &[names, "coarse_label_names.txt"]].concat();
        match self.packing {
            Packing::Folder => Files::containers(members.into_iter().map(|file| self.place(file))),
            Packing::File | Packing::Archive => Files::containers([self.path.clone()]),
        }
    }

    fn has(&self, split: Split) -> Result<bool> {
        let is_there = |file: &&str| self.packing == Packing::Archive || self.place(file).exists();
        Ok(self.packing != Packing::File && self.variant.files(split).iter().any(is_there))
    }

    fn read(&self, split: Split) -> Result<Content> {
        let &Variant { label_bytes, classes, names, .. } = self.variant;
        let own_name = name_of(&self.path);
        let files = if self.packing == Packing::File { &[&*own_name] } else { self.variant.files(split) };
        if files.is_empty() {
            return Err(
                Error::new(ErrorKind::NotFound, format_args!("has no {split} split")).at(self.path.display())
            );
        }
        let mut contents = self.contents(&[files, &[names]].concat())?;
        let record = label_bytes + PIXELS;
        let mut pixels = Vec::new();
        let mut labels = Vec::new();
        for file in files {
            in_file(&self.place(file), || {
                let bytes = contents
                    .remove(*file)
                    .ok_or_else(|| Error::new(ErrorKind::NotFound, "the file is missing"))?;
                if !bytes.len().is_multiple_of(record) {
                    let cause = format_args!(
                        "the file is cut off: {} bytes are not whole records of {record}",
                        bytes.len()
                    );
                    return Err(Error::invalid_data(cause));
                }
                pixels.reserve(bytes.len());
                for (index, record) in bytes.chunks_exact(record).enumerate() {
                    let label = record[label_bytes - 1];
                    if usize::from(label) >= classes {
                        let cause = format_args!(
                            "record {index} has the label {label}, but there are {classes} classes"
                        );
                        return Err(Error::invalid_data(cause));
                    }
                    labels.push(label.into());
                    pixels.extend_from_slice(&record[label_bytes..]);
                }
                Ok(())
            })?;
        }
        let images =
            Array4::from_shape_vec([labels.len(), 3, 32, 32], pixels).map_err(Error::invalid_data)?;
        let origin = self.path.display().to_string();
        let classes = self.class_names(contents.remove(names));
        Ok(Stored { images: Part::bytes(images, &origin), labels: Part::labels(labels, &origin), classes }
            .into())
    }
}
