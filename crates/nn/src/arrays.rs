//! A caller's arrays, matched to a network's inputs or outputs by name.

use fatwood_trainer::{Named, NamedArrays};
use ndarray::{ArrayD, ArrayViewD, CowArray, Dimension, IxDyn};

use crate::blueprint::{Blueprint, Port};
use crate::error::{Cause, Error};

/// For each port in order, its array in the standard layout, if it was given one.
pub(crate) struct Bound<'a> {
    arrays: Named<'static, Option<CowArray<'a, f32, IxDyn>>>,
    pub batch: usize,
}

impl<'a> Bound<'a> {
    /// Each input must be given, and all must have one size of batch.
    pub(crate) fn inputs(blueprint: &Blueprint, given: &'a NamedArrays<'_>) -> Result<Self, Error> {
        let arrays = bind(&blueprint.inputs, "input", given)?;
        let mut batch = None;
        for (port, (_, array)) in blueprint.inputs.iter().zip(arrays.iter()) {
            let shape = array.as_ref().ok_or_else(|| port.missing())?.shape();
            let &samples =
                shape.first().ok_or_else(|| blueprint.misfit(port, &[], "there is no batch axis"))?;
            let first = *batch.get_or_insert(samples);
            if samples != first {
                let fault =
                    format!("the input `{}` has {samples} samples, but the first has {first}", port.name);
                return Err(Cause::Input(fault).into());
            }
        }
        Ok(Self { arrays, batch: batch.unwrap_or(0) })
    }

    /// The gradients of any of the `outputs`.
    pub(crate) fn gradients(
        outputs: &[Port],
        given: &'a NamedArrays<'_>,
        batch: usize,
    ) -> Result<Self, Error> {
        Ok(Self { arrays: bind(outputs, "output", given)?, batch })
    }

    /// The numbers for the port with this index.
    pub(crate) fn get(&self, index: usize) -> Option<&[f32]> {
        self.arrays.iter().nth(index)?.1.as_ref()?.as_slice()
    }

    /// Those of the arrays that there are.
    pub(crate) fn shapes(&self) -> impl Iterator<Item = &[usize]> + Clone {
        self.arrays.iter().filter_map(|(_, array)| Some(array.as_ref()?.shape()))
    }

    /// Whether each array is a batch of its port's samples.
    pub(crate) fn fit(&self, ports: &[Port]) -> bool {
        let fits = |array: &CowArray<'_, f32, IxDyn>, port: &Port| {
            array.shape().split_first() == Some((&self.batch, &port.shape[..]))
        };
        self.arrays
            .iter()
            .zip(ports)
            .all(|((_, array), port)| array.as_ref().is_none_or(|array| fits(array, port)))
    }
}

impl Port {
    pub(crate) fn missing(&self) -> Cause {
        Cause::Input(format!("the network's input `{}` is missing", self.name))
    }
}

/// The empty name stands for the first port.
fn bind<'a>(
    ports: &[Port],
    what: &str,
    given: &'a NamedArrays<'_>,
) -> Result<Named<'static, Option<CowArray<'a, f32, IxDyn>>>, Cause> {
    let index =
        |name: &str| if name.is_empty() { Some(0) } else { ports.iter().position(|port| port.name == name) };
    if let Some((name, _)) = given.iter().find(|(name, _)| index(name).is_none()) {
        let names: Vec<_> = ports.iter().map(|port| format!("`{}`", port.name)).collect();
        return Err(Cause::Input(format!("the network has no {what} `{name}`, only {}", names.join(", "))));
    }
    let mut arrays = Named::new();
    for (position, port) in ports.iter().enumerate() {
        let mut own = given.iter().filter(|(name, _)| index(name) == Some(position)).map(|(_, array)| array);
        let standard = |array: &'a ArrayViewD<'_, f32>| match array.is_standard_layout() {
            true => Ok(array.view().into()),
            false => owned(array).map(CowArray::from),
        };
        arrays.push("", own.next().map(standard).transpose()?);
        if own.next().is_some() {
            return Err(Cause::Input(format!("the {what} `{}` is given twice", port.name)));
        }
    }
    Ok(arrays)
}

/// A copy in the standard layout.
pub(crate) fn owned(array: &ArrayViewD<'_, f32>) -> Result<ArrayD<f32>, Cause> {
    let mut values = Vec::new();
    values
        .try_reserve_exact(array.len())
        .map_err(|_| Cause::TooLarge(format!("an array of {:?}", array.shape())))?;
    match array.as_slice() {
        Some(slice) => values.extend_from_slice(slice),
        None => array.iter().for_each(|&value| values.push(value)),
    }
    Ok(ArrayD::from_shape_vec(array.raw_dim(), values).expect("the copy has the shape's size"))
}

pub(crate) fn batch_shape(batch: usize, sample: &[usize]) -> IxDyn {
    let mut shape = IxDyn::zeros(1 + sample.len());
    shape[0] = batch;
    shape.slice_mut()[1..].copy_from_slice(sample);
    shape
}
