//! A description of a file, for people and for programs.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::error::Printable;
use crate::{DType, Format, Result, Weights};

/// Describes a file without reading its tensors.
///
/// # Errors
/// Those of [`Weights::open`].
pub fn info(path: impl AsRef<Path>) -> Result<Info> {
    Ok(Info::from(&Weights::open(path)?))
}

/// What a file holds. It displays as a table followed by the totals, with no final line break.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// The file's format.
    pub format: Format,
    /// The elements of all tensors. Tensors that share a storage each count in full.
    pub elements: u64,
    /// The bytes that those elements take.
    pub bytes: u64,
    /// See [`Weights::metadata`].
    pub metadata: BTreeMap<String, String>,
    /// See [`Weights::values`].
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, serde_json::Value>,
    /// The tensors, in the order that the file lists them.
    pub tensors: Vec<TensorInfo>,
}

/// One tensor of an [`Info`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TensorInfo {
    /// Its full name.
    pub name: String,
    /// The type of its elements.
    pub dtype: DType,
    /// The size of each dimension.
    pub shape: Vec<usize>,
    /// The device that it was saved from.
    pub device: String,
}

impl Info {
    /// All the fields as one line of JSON.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings and integers always serialize")
    }
}

impl From<&Weights> for Info {
    fn from(weights: &Weights) -> Self {
        let tensors = weights.iter().map(|(name, tensor)| TensorInfo {
            name: name.to_owned(),
            dtype: tensor.dtype(),
            shape: tensor.shape().to_vec(),
            device: tensor.device().to_owned(),
        });
        Self {
            format: weights.format(),
            elements: weights.iter().map(|(_, tensor)| tensor.len() as u64).sum(),
            bytes: weights.iter().map(|(_, tensor)| tensor.layout().byte_len() as u64).sum(),
            metadata: weights.metadata().clone(),
            values: weights.values().clone(),
            tensors: tensors.collect(),
        }
    }
}

impl fmt::Display for Info {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// A longer cell overflows its column instead of widening every row.
        const MAX_WIDTH: usize = 80;

        let mut rows = vec![["name", "dtype", "shape", "device"].map(String::from)];
        rows.extend(self.tensors.iter().map(|TensorInfo { name, dtype, shape, device }| {
            [
                Printable(name).to_string(),
                dtype.to_string(),
                format!("{shape:?}"),
                Printable(device).to_string(),
            ]
        }));
        let [names, dtypes, shapes] = [0, 1, 2].map(|column| {
            rows.iter().map(|row| row[column].chars().count()).filter(|&n| n <= MAX_WIDTH).max().unwrap_or(0)
        });
        for [name, dtype, shape, device] in &rows {
            writeln!(f, "{name:names$}  {dtype:dtypes$}  {shape:shapes$}  {device}")?;
        }
        let tensors = counted(self.tensors.len() as u64, "tensor");
        write!(
            f,
            "\n{}: {tensors}, {}, {}",
            self.format,
            counted(self.elements, "element"),
            size(self.bytes)
        )?;
        for (key, value) in &self.metadata {
            write!(f, "\n{} = {}", Printable(key), Printable(value))?;
        }
        self.values.iter().try_for_each(|(key, value)| {
            let text = value.to_string();
            let cut = text.char_indices().nth(4 * MAX_WIDTH).map(|(end, _)| format!("{}…", &text[..end]));
            write!(f, "\n{} = {}", Printable(key), Printable(&cut.unwrap_or(text)))
        })
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn size(bytes: u64) -> String {
    let unit = [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")].into_iter().find(|&(n, _)| bytes >= n);
    unit.map_or_else(|| counted(bytes, "byte"), |(n, unit)| format!("{:.1} {unit}", bytes as f64 / n as f64))
}
