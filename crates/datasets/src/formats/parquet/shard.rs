//! The two columns of one Parquet file.

use std::fs::File;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parquet::basic::{Compression, Type};
use parquet::column::reader::get_typed_column_reader;
use parquet::data_type::{ByteArrayType, DataType, Int32Type, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescPtr;
use serde_json::Value;

use crate::formats::class_names;
use crate::io::content;
use crate::names::{name_some, text_of_bytes};
use crate::{Error, ErrorKind, Result};

/// Rows decoded at a time.
const ROWS: usize = 64;

/// One row's.
pub(super) enum Label {
    Index(u32),
    Name(String),
    /// What stands in its place. A competition's test split has -1 or null in every row.
    Missing(String),
}

/// A file with a column of images.
pub(super) struct Pictures {
    pub(super) reader: SerializedFileReader<File>,
    image: usize,
    /// What Hugging Face's `datasets` says of the columns.
    note: Value,
}

/// One that also has a column with a label for each.
pub(super) struct Shard {
    pub(super) pictures: Pictures,
    label: usize,
    /// The names that the file's metadata gives to its labels.
    pub(super) classes: Vec<String>,
}

impl Shard {
    pub(super) fn open(path: &Path, label_column: Option<&str>) -> Result<Self> {
        let pictures = Pictures::open(path)?;
        let names = pictures.names();
        let is_class = |&at: &usize| pictures.feature(&names[at])["_type"] == "ClassLabel";
        let types = [Type::INT64, Type::INT32, Type::BYTE_ARRAY];
        let label = match label_column {
            None => pictures.choose("label", &["label", "labels", "fine_label"], &is_class, &types).map_err(|error| {
                Error::invalid_data(format_args!(
                    "{error}; choose one with --label-column (Loader::label_column), or read several with \
                     --multi-label"
                ))
            })?,
            Some(name) => pictures.choose("label", &[name], &|_| false, &types).map_err(|_| {
                let cause = format_args!(
                    "has no column {name:?} of whole numbers or text, only {}",
                    name_some(&names)
                );
                Error::invalid_argument(cause)
            })?,
        };
        let classes =
            serde_json::from_value(pictures.feature(&names[label])["names"].clone()).unwrap_or_default();
        Ok(Self { pictures, label, classes })
    }

    pub(super) fn labels(&self) -> Result<Vec<Label>> {
        let mut labels = Vec::new();
        let mut add = |label: Option<Label>| {
            labels.push(label.unwrap_or_else(|| Label::Missing("null".into())));
            Ok(())
        };
        let index = |label: i64| {
            u32::try_from(label).map_or_else(|_| Label::Missing(label.to_string()), Label::Index)
        };
        let name = |name: String| {
            if class_names::is_missing(name.trim()) { Label::Missing(name) } else { Label::Name(name) }
        };
        match self
            .pictures
            .reader
            .metadata()
            .file_metadata()
            .schema_descr()
            .column(self.label)
            .physical_type()
        {
            Type::INT64 => {
                self.pictures.for_each::<Int64Type>(self.label, "label", |it| add(it.map(|&it| index(it))))?
            }
            Type::INT32 => self
                .pictures
                .for_each::<Int32Type>(self.label, "label", |it| add(it.map(|&it| index(it.into()))))?,
            _ => self.pictures.for_each::<ByteArrayType>(self.label, "label", |it| {
                add(it.map(|it| name(text_of_bytes(it.data()))))
            })?,
        }
        Ok(labels)
    }
}

impl Pictures {
    pub(super) fn open(path: &Path) -> Result<Self> {
        if let Some(cause) = content::stand_in(&content::peek(path)?) {
            return Err(Error::invalid_data(cause));
        }
        let file = content::open(path)?.0;
        let reader = guarded(|| SerializedFileReader::new(file))?;
        let mut notes = reader.metadata().file_metadata().key_value_metadata().into_iter().flatten();
        let note = notes.find(|note| note.key == "huggingface").and_then(|note| note.value.as_deref());
        let note = note.and_then(|note| serde_json::from_str(note).ok()).unwrap_or_default();
        let mut pictures = Self { reader, image: 0, note };
        let names = pictures.names();
        let has_bytes = |&at: &usize| names[at].ends_with(".bytes");
        let usual = ["image.bytes", "img.bytes", "image", "img"];
        pictures.image = pictures.choose("image", &usual, &has_bytes, &[Type::BYTE_ARRAY])?;
        Ok(pictures)
    }

    fn leaves(&self) -> &[ColumnDescPtr] {
        self.reader.metadata().file_metadata().schema_descr().columns()
    }

    fn names(&self) -> Vec<String> {
        self.leaves().iter().map(|column| column.path().string()).collect()
    }

    pub(super) fn feature(&self, column: &str) -> &Value {
        &self.note["info"]["features"][column]
    }

    /// The name of the outermost field that holds the images.
    pub(super) fn image_field(&self) -> &str {
        &self.leaves()[self.image].path().parts()[0]
    }

    /// The column with a usual name, or else the only one that is marked for the `role`.
    fn choose(
        &self,
        role: &str,
        usual: &[&str],
        is_marked: &dyn Fn(&usize) -> bool,
        types: &[Type],
    ) -> Result<usize> {
        let leaves = self.leaves();
        let names = self.names();
        let is_fit =
            |&at: &usize| leaves[at].max_rep_level() == 0 && types.contains(&leaves[at].physical_type());
        let columns = (0..names.len()).filter(is_fit);
        let named =
            usual.iter().find_map(|usual| columns.clone().find(|&at| names[at].eq_ignore_ascii_case(usual)));
        match (named, &columns.filter(is_marked).collect::<Vec<_>>()[..]) {
            (Some(column), _) | (None, &[column]) => Ok(column),
            _ => Err(Error::invalid_data(format_args!(
                "has no column of one {role} in each row, only {}",
                name_some(&names)
            ))),
        }
    }

    pub(super) fn for_each_image(&self, mut visit: impl FnMut(Option<&[u8]>) -> Result<()>) -> Result<()> {
        self.for_each::<ByteArrayType>(self.image, "image", |bytes| visit(bytes.map(|bytes| bytes.data())))
    }

    /// Visits the value of every row, or `None` for a null, a page in memory at a time.
    fn for_each<T: DataType>(
        &self,
        column: usize,
        role: &str,
        mut visit: impl FnMut(Option<&T::T>) -> Result<()>,
    ) -> Result<()> {
        let mut values = Vec::new();
        let mut levels = Vec::new();
        let mut row = 0;
        for (index, group) in self.reader.metadata().row_groups().iter().enumerate() {
            let (compression, present) = guarded(|| {
                Ok((group.column(column).compression(), group.column(column).column_descr().max_def_level()))
            })?;
            if !matches!(
                compression,
                Compression::UNCOMPRESSED | Compression::SNAPPY | Compression::GZIP(_) | Compression::ZSTD(_)
            ) {
                let name = compression.to_string();
                let name = name.split('(').next().unwrap_or_default();
                let cause = format_args!(
                    "{name} compression is not read; save the file with Snappy, Zstandard or gzip"
                );
                return Err(Error::new(ErrorKind::Unsupported, cause));
            }
            let open = || self.reader.get_row_group(index)?.get_column_reader(column);
            let mut reader = get_typed_column_reader::<T>(guarded(open)?);
            let start = row;
            loop {
                values.clear();
                levels.clear();
                if guarded(|| reader.read_records(ROWS, Some(&mut levels), None, &mut values))?.0 == 0 {
                    break;
                }
                // A column that allows no nulls has no levels.
                levels.resize(levels.len().max(values.len()), present);
                let mut values = values.iter();
                levels
                    .iter()
                    .try_for_each(|&level| visit(if level < present { None } else { values.next() }))?;
                row += levels.len();
            }
            if (row - start) as i64 != group.num_rows() {
                return Err(damaged(format_args!(
                    "{} of its {role}s are in a group of {} rows",
                    row - start,
                    group.num_rows()
                )));
            }
        }
        Ok(())
    }
}

/// The reader trusts some of a file's offsets, and panics where they are wrong.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T, ParquetError>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| damaged("its pages do not fit together"))?
        .map_err(damaged)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::invalid_data(format_args!("the file is damaged or cut off: {cause}"))
}
