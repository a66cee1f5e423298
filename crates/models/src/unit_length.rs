//! Features that are compared by their angles.

use ndarray::Array2;

/// Scales each row to a length of 1, so that the product of two is their cosine. A row of zeros stays.
pub fn to_unit_length(features: &mut Array2<f32>) {
    for mut row in features.outer_iter_mut() {
        let length = row.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
        if length > 0.0 {
            row.mapv_inplace(|value| (f64::from(value) / length) as f32);
        }
    }
}
