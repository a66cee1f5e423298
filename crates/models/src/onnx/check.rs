//! Compares a new export with what PyTorch computed.

use std::path::Path;

use fatwood_hub::Sample;
use fatwood_onnx::{Graph, Value};
use fatwood_trainer::BoxError;
use ndarray::ArrayD;

/// The largest error, as a share of an output's largest value. Rounding stays far below it, and a wrong graph far above.
const TOLERANCE: f32 = 1e-3;
/// The share of an integer output that may differ, since rounding can tip an `argmax`.
const TIPPED: f32 = 1e-3;

pub(crate) fn agrees(path: &Path, samples: &[Sample]) -> Result<(), BoxError> {
    // The file is about to be moved or removed, so its path would only mislead.
    let nameless = |error: fatwood_onnx::Error| {
        let message = error.to_string();
        let cause = message.strip_prefix(&format!("{}: ", path.display())).unwrap_or(&message);
        format!("the export cannot be run: {cause}")
    };
    let graph = Graph::open(path).map_err(nameless)?;
    if samples.is_empty() {
        return Err("Python gave nothing to check the export against".into());
    }
    for sample in samples {
        if graph.inputs().len() != sample.inputs.len() || graph.outputs().len() != sample.outputs.len() {
            return Err(
                "the export lacks an input or output of the model; does the model use each of its inputs?"
                    .into(),
            );
        }
        let inputs =
            sample.inputs.iter().map(|input| input.to_array::<f32>()).collect::<Result<Vec<_>, _>>()?;
        let shape = inputs[0].shape().to_vec();
        let outputs = graph.run(inputs).map_err(nameless)?;
        for ((got, wanted), port) in outputs.into_iter().zip(&sample.outputs).zip(graph.outputs()) {
            if let Some(fault) = difference(got, &wanted.to_array()?) {
                let advice = "a model that branches on its input's values or size cannot be traced";
                return Err(format!(
                    "for an input of {shape:?}, the export's `{}` {fault} ({advice})",
                    port.name
                )
                .into());
            }
        }
    }
    Ok(())
}

fn difference(got: Value, wanted: &ArrayD<f32>) -> Option<String> {
    if got.shape() != wanted.shape() {
        return Some(format!("is {:?}, but PyTorch's is {:?}", got.shape(), wanted.shape()));
    }
    if !wanted.is_empty() && wanted.iter().all(|value| value.is_nan()) {
        return Some("cannot be checked, as PyTorch's holds nothing but NaN".into());
    }
    let finite = wanted.iter().filter(|value| value.is_finite());
    let scale = finite.fold(0.0, |scale, value| value.abs().max(scale));
    let (limit, allowed) = match got {
        Value::F32(_) => (TOLERANCE * scale, 0),
        _ => (0.0, (TIPPED * wanted.len() as f32) as usize),
    };
    let close = |got: f32, wanted: f32| {
        got == wanted || (got - wanted).abs() <= limit || got.is_nan() && wanted.is_nan()
    };
    let (got, wanted) =
        got.into_f32().into_iter().zip(wanted).filter(|&(got, &wanted)| !close(got, wanted)).nth(allowed)?;
    Some(format!("holds {got} where PyTorch's holds {wanted}"))
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, array};

    use super::*;

    #[test]
    fn only_rounding_is_forgiven() {
        let wanted = array![100.0, 0.0, f32::NEG_INFINITY, f32::NAN].into_dyn();
        let differs = |got: [f32; 4]| difference(Array1::from_iter(got).into(), &wanted).is_some();
        assert!(!differs([100.05, -0.05, f32::NEG_INFINITY, f32::NAN]));
        assert!(differs([100.0, 0.2, f32::NEG_INFINITY, f32::NAN]));
        assert!(differs([100.0, f32::NAN, f32::NEG_INFINITY, f32::NAN]));
        assert!(differs([100.0, 0.0, -1e30, f32::NAN]));
        assert!(difference(array![f32::NAN].into(), &array![f32::NAN].into_dyn()).is_some());

        let classes = |wrong| Array1::from_shape_fn(2000, |index| i64::from(index < wrong)).into();
        let differs = |wrong| difference(classes(wrong), &Array1::zeros(2000).into_dyn()).is_some();
        assert!(!differs(2) && differs(3));
    }
}
