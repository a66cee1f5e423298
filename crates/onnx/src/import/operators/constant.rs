//! Operators whose results follow from shapes and settings alone.

use ndarray::ArrayD;
use rten_onnx::onnx::DataType;

use super::Made;
use crate::import::builder::{Builder, Tensor};
use crate::import::fault::{Result, misfit, require};
use crate::import::reader::{Reader, lengths};

/// A constant, which may be empty.
fn tensor(
    b: &mut Builder,
    shape: &[usize],
    numbers: impl Iterator<Item = f64>,
    dtype: DataType,
) -> Result<Tensor> {
    let value = (!shape.contains(&0)).then(|| b.listed(shape, numbers)).transpose()?;
    Ok(Tensor { value, shape: shape.into(), dtype })
}

pub(super) fn constant(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    let made = if let Some(stored) = node.stored("value")? {
        let numbers = ArrayD::from_shape_vec(&stored.shape[..], stored.values.clone()).ok();
        let value =
            numbers.filter(|numbers| !numbers.is_empty()).map(|numbers| b.constant(numbers)).transpose()?;
        Tensor { value, shape: stored.shape.clone(), dtype: stored.dtype }
    } else if let Some(number) = node.optional_float("value_float")? {
        tensor(b, &[], [number].into_iter(), DataType::FLOAT)?
    } else if let Some(number) = node.optional_int("value_int")? {
        tensor(b, &[], [number as f64].into_iter(), DataType::INT64)?
    } else if let Some(numbers) = node.floats("value_floats")? {
        tensor(b, &[numbers.len()], numbers.into_iter(), DataType::FLOAT)?
    } else {
        // Any other attribute stays unread, and is refused by its name.
        let numbers = node.ints("value_ints")?.unwrap_or_default();
        tensor(b, &[numbers.len()], numbers.into_iter().map(|number| number as f64), DataType::INT64)?
    };
    Ok(vec![made])
}

pub(super) fn of_shape(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    let shape = lengths(&node.required_numbers(b, "shape", 0)?)?;
    let stored = node.stored("value")?;
    let dtype = stored.map_or(DataType::FLOAT, |stored| stored.dtype);
    let number = stored.and_then(|stored| stored.values.first().copied()).unwrap_or(0.0);
    let value = (!shape.contains(&0)).then(|| b.filled(&shape, number)).transpose()?;
    Ok(vec![Tensor { value, shape, dtype }])
}

pub(super) fn eye(b: &mut Builder, node: &Reader) -> Made {
    let [rows, columns] = node.tensor(0)?.shape[..] else { return Err(misfit("needs a matrix")) };
    node.optional_int("dtype")?.into_iter().for_each(|dtype| node.gives(DataType(dtype as i32)));
    let offset = node.int("k", 0)?;
    let row = |row: usize| (0..columns).map(move |column| f64::from(column as i64 - row as i64 == offset));
    b.listed(&[rows, columns], (0..rows).flat_map(row))
}

pub(super) fn range(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    node.ignore(&["stash_type"]);
    let (Some(start), Some(limit), Some(step)) = (node.number(b, 0)?, node.number(b, 1)?, node.number(b, 2)?)
    else {
        return Err(misfit("needs a start, a limit and a step"));
    };
    let count = ((limit - start) / step).ceil();
    require(count.is_finite(), format_args!("cannot count from {start} to {limit} by {step}"))?;
    let numbers = (0_u32..).map(|index| start + f64::from(index) * step);
    Ok(vec![tensor(b, &[count as usize], numbers, node.dtype(0)?)?])
}

pub(super) fn shape(b: &mut Builder, node: &Reader) -> Result<Vec<Tensor>> {
    let shape = &node.tensor(0)?.shape;
    let rank = shape.len() as i64;
    let place =
        |place: i64| (if place < 0 { place.saturating_add(rank) } else { place }).clamp(0, rank) as usize;
    let part = shape.get(place(node.int("start", 0)?)..place(node.int("end", rank)?)).unwrap_or_default();
    Ok(vec![tensor(b, &[part.len()], part.iter().map(|&len| len as f64), DataType::INT64)?])
}

pub(super) fn size(b: &mut Builder, node: &Reader) -> Made {
    node.gives(DataType::INT64);
    b.scalar(node.tensor(0)?.shape.iter().map(|&len| len as f64).product())
}
