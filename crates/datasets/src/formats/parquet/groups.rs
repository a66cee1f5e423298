//! The group of each row: a column's value, or a part of its image's file name.

use std::path::{Path, PathBuf};

use parquet::file::reader::FileReader;
use parquet::record::Field;
use parquet::schema::types::Type;

use super::shard::{Pictures, guarded};
use crate::collection::Grouping;
use crate::error::in_file;
use crate::formats::{Reading, class_names};
use crate::names::{name_some, text_of_bytes};
use crate::{Error, ErrorKind, Result, Split};

/// Where a file's name is, if it is not beside the image's bytes.
const NAME_COLUMNS: [&str; 5] = ["file_name", "filename", "image_path", "path", "file"];

/// For each row of `files`, if groups were asked for. A held-out split need not have any.
pub(super) fn read<'a>(
    files: impl Iterator<Item = &'a PathBuf>,
    split: Split,
    reading: &Reading,
) -> Result<Option<Vec<String>>> {
    let Some(grouping) = &reading.grouping else { return Ok(None) };
    let mut groups = Vec::new();
    for file in files {
        match in_file(file, || of_shard(file, grouping)) {
            Err(error) if error.kind() == ErrorKind::InvalidArgument && split != Split::Train => {
                return Ok(None);
            }
            own => groups.extend(own?),
        }
    }
    Ok(Some(groups))
}

fn of_shard(file: &Path, grouping: &Grouping) -> Result<Vec<String>> {
    let shard = Pictures::open(file)?;
    let leaves = shard.reader.metadata().file_metadata().schema_descr().columns();
    let names = || name_some(leaves.iter().map(|leaf| leaf.path().string()));
    let find = |name: &str| {
        let mut plain = leaves.iter().filter(|leaf| leaf.max_rep_level() == 0);
        plain
            .find(|leaf| leaf.path().string().eq_ignore_ascii_case(name.trim()))
            .map(|leaf| leaf.path().parts())
    };
    match grouping {
        Grouping::Column(name) => {
            let lacks = || Error::invalid_argument(format_args!("has no column {name:?}, only {}", names()));
            let group = |cell: String| {
                if class_names::is_missing(cell.trim()) {
                    String::new()
                } else {
                    class_names::group_key(cell.trim())
                }
            };
            Ok(cells(&shard, find(name).ok_or_else(lacks)?)?.into_iter().map(group).collect())
        }
        Grouping::Pattern(pattern) => {
            let own = format!("{}.path", shard.image_field());
            for column in [&*own].into_iter().chain(NAME_COLUMNS).filter_map(find) {
                let paths = cells(&shard, column)?;
                if paths.is_empty() || paths.iter().any(|path| !path.is_empty()) {
                    return Ok(paths.iter().map(|path| pattern.group_of(&path.replace('\\', "/"))).collect());
                }
            }
            Err(Error::invalid_argument(format_args!(
                "has no file names to find groups in; its columns are {}",
                names()
            )))
        }
    }
}

/// The values of the column at `path`, as text. A null is empty.
fn cells(shard: &Pictures, path: &[String]) -> Result<Vec<String>> {
    let cells = guarded(|| {
        let wanted = narrowed(shard.reader.metadata().file_metadata().schema(), path)?;
        let rows = shard.reader.get_row_iter(Some(wanted))?;
        rows.map(|row| Ok(text(&Field::Group(row?)))).collect::<parquet::errors::Result<Vec<_>>>()
    })?;
    let rows =
        shard.reader.metadata().row_groups().iter().map(|group| i128::from(group.num_rows())).sum::<i128>();
    match cells.len() as i128 == rows {
        true => Ok(cells),
        false => Err(Error::invalid_data(format_args!("has {} groups for {rows} rows", cells.len()))),
    }
}

/// `whole` with no column but that at `path`.
fn narrowed(whole: &Type, path: &[String]) -> parquet::errors::Result<Type> {
    let Some((name, rest)) = path.split_first() else { return Ok(whole.clone()) };
    let fields = whole.get_fields().iter().filter(|field| field.name() == name);
    let fields =
        fields.map(|field| Ok(narrowed(field, rest)?.into())).collect::<parquet::errors::Result<_>>()?;
    let builder = Type::group_type_builder(whole.name()).with_fields(fields);
    let info = whole.get_basic_info();
    if info.has_repetition() { builder.with_repetition(info.repetition()) } else { builder }.build()
}

fn text(field: &Field) -> String {
    match field {
        Field::Null => String::new(),
        Field::Str(text) => text.clone(),
        Field::Bytes(bytes) => text_of_bytes(bytes.data()),
        Field::Group(row) => row.get_column_iter().map(|(_, field)| text(field)).collect(),
        other => other.to_string(),
    }
}
