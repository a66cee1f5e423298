//! Parquet whose pictures may have several labels.

use std::path::{Path, PathBuf};

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::file::reader::FileReader;
use parquet::record::Field;
use parquet::schema::types::{Type, TypePtr};
use serde_json::Value;

use super::shard::{Pictures, guarded};
use crate::collection::{Packer, Store};
use crate::error::in_file;
use crate::formats::Reading;
use crate::formats::label_sets::{self, Column, LabelSets};
use crate::names::text_of_bytes;
use crate::{Collection, Error, Result};

/// The labels of all rows of `files`, which are the shards of one split of the data at `origin`.
pub(super) fn labels(files: &[&PathBuf], origin: &Path, reading: &Reading) -> Result<LabelSets> {
    let mut columns = Vec::new();
    let mut rows = 0;
    for file in files {
        in_file(file, || add(&Pictures::open(file)?, &mut columns, &mut rows, reading))?;
    }
    LabelSets::read(&columns, rows, origin, reading)
}

pub(super) fn read(files: &[&PathBuf], origin: &Path, reading: &Reading) -> Result<Collection> {
    let LabelSets { rows, classes } = labels(files, origin, reading)?;
    let mut rows = rows.into_iter().enumerate();
    let mut packer = Packer::new()?;
    let mut good = Vec::new();
    let mut names = Vec::new();
    for file in files {
        let mut faults = Vec::new();
        let mut row = 0;
        packer.start(file);
        in_file(file, || {
            Pictures::open(file)?.for_each_image(|image| {
                let (item, labels) =
                    rows.next().ok_or_else(|| Error::invalid_data("has more images than labels"))?;
                match (image, labels) {
                    (None, _) => faults.push(format!("row {row} has no image in the file")),
                    (_, Err(cause)) => faults.push(format!("row {row} {cause}")),
                    (_, Ok(labels)) => {
                        good.push(item);
                        names.push(labels);
                    }
                }
                row += 1;
                packer.push(image.unwrap_or_default())
            })
        })?;
        faults
            .into_iter()
            .try_for_each(|fault| reading.bad_row(Error::invalid_data(fault).at(file.display())))?;
    }
    let (sets, classes) = label_sets::index(&names, classes, origin, reading)?;
    let all =
        Collection::of_items(Store::Packed(packer.finish()?), good.into_iter(), vec![0; sets.len()], classes);
    all.with_label_sets(sets).map_err(|error| error.at(origin.display()))
}

/// Appends a shard's cells to `columns`, after so many `rows`.
fn add(shard: &Pictures, columns: &mut Vec<Column>, rows: &mut usize, reading: &Reading) -> Result<()> {
    let schema = shard.reader.metadata().file_metadata().schema();
    let is_named = |field: &Type| {
        let asked = reading.label_column.iter().flat_map(|asked| asked.split(','));
        label_sets::rank_of(field.name()).is_some()
            || asked.into_iter().any(|name| name.trim().eq_ignore_ascii_case(field.name()))
    };
    let is_candidate = |field: &&TypePtr| match leaf_of(field) {
        _ if field.name() == shard.image_field() => false,
        _ if reading.group_column().is_some_and(|name| name.eq_ignore_ascii_case(field.name())) => false,
        // An embedding is a list of floats too.
        Some(leaf)
            if field.is_group() && matches!(leaf.get_physical_type(), Physical::FLOAT | Physical::DOUBLE) =>
        {
            is_named(field)
        }
        Some(leaf) => match leaf.get_basic_info().converted_type() {
            ConvertedType::NONE if leaf.get_physical_type() == Physical::BYTE_ARRAY => is_named(field),
            _ => !matches!(leaf.get_physical_type(), Physical::INT96 | Physical::FIXED_LEN_BYTE_ARRAY),
        },
        None => false,
    };
    let fields: Vec<_> = schema.get_fields().iter().filter(is_candidate).cloned().collect();
    let column = |(at, field): (usize, &TypePtr)| {
        let mut column = Column::new(field.name(), at + 1);
        column.names = class_names(shard.feature(field.name()));
        column
    };
    let own: Vec<_> = fields.iter().enumerate().map(column).collect();
    let is_same = |(a, b): (&Column, &Column)| a.heading == b.heading && a.names == b.names;
    if own.is_empty() {
        return Err(Error::invalid_data("there is no column of labels"));
    } else if columns.is_empty() {
        *columns = own;
    } else if columns.len() != own.len() || !columns.iter().zip(&own).all(is_same) {
        return Err(Error::invalid_data("its columns or classes differ from those of the shards before it"));
    }

    let lists: Vec<_> = fields.iter().map(|field| field.is_group()).collect();
    guarded(|| {
        let wanted = Type::group_type_builder(schema.name()).with_fields(fields).build()?;
        for row in shard.reader.get_row_iter(Some(wanted))? {
            for ((column, is_list), (_, field)) in columns.iter_mut().zip(&lists).zip(row?.get_column_iter())
            {
                match json(field) {
                    // No text is an empty cell, but no list is not an empty list.
                    Value::Null if !is_list => column.put(*rows, ""),
                    Value::String(text) => column.put(*rows, &text),
                    other => column.put(*rows, &other.to_string()),
                }
            }
            *rows += 1;
        }
        Ok(())
    })
}

/// The type of a plain column, or of a list's items.
fn leaf_of(field: &Type) -> Option<&Type> {
    if field.is_primitive() {
        return Some(field);
    }
    let [repeated] = field.get_fields() else { return None };
    let item = match repeated.is_group().then(|| repeated.get_fields()) {
        None => repeated,
        Some([item]) => item,
        Some(_) => return None,
    };
    (field.get_basic_info().converted_type() == ConvertedType::LIST && item.is_primitive()).then_some(item)
}

/// Those of a `ClassLabel`, or of a list of them in any of the forms that `datasets` has written.
fn class_names(feature: &Value) -> Vec<String> {
    let places = [feature, &feature["feature"], &feature[0]];
    places.iter().find_map(|place| serde_json::from_value(place["names"].clone()).ok()).unwrap_or_default()
}

fn json(field: &Field) -> Value {
    match field {
        Field::Null => Value::Null,
        Field::Str(text) => text.as_str().into(),
        Field::Bytes(bytes) => text_of_bytes(bytes.data()).into(),
        Field::ListInternal(list) => list.elements().iter().map(json).collect(),
        Field::Float(number) => number.to_string().into(),
        Field::Double(number) => number.to_string().into(),
        other => other.to_string().into(),
    }
}
