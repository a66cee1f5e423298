//! The arrays that carry pictures into a network.

use ndarray::Array4;

use crate::error::{Error, ErrorKind};

/// Zeros for so many pictures of this shape. Memory that cannot be had is an error, and not an abort.
pub(crate) fn zeros(count: usize, [channels, height, width]: [usize; 3]) -> Result<Array4<f32>, Error> {
    let shape = [count, channels, height, width];
    let too_large =
        || Error::new(ErrorKind::Network, format!("there is not enough memory for a batch of {shape:?}"));
    let len = shape.into_iter().try_fold(1, usize::checked_mul).ok_or_else(too_large)?;
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| too_large())?;
    values.resize(len, 0.0);
    Array4::from_shape_vec(shape, values).map_err(|_| too_large())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_batch_that_cannot_be_had_is_an_error() {
        assert_eq!(super::zeros(2, [3, 4, 5]).unwrap().shape(), [2, 3, 4, 5]);
        for count in [1 << 30, usize::MAX] {
            assert!(
                super::zeros(count, [3, 4096, 4096]).unwrap_err().to_string().contains("not enough memory")
            );
        }
    }
}
