use fatwood_datasets::ErrorKind::InvalidArgument;
use fatwood_datasets::ndarray::{Array, Array2, Array3, ArrayD, ArrayViewD, Axis, array};
use fatwood_datasets::{Dataset, Layout, Split, normalize, normalize_with_moments, to_layout};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::{assert_refused, seeded};

/// The formula, as NumPy would compute it.
fn naive(x: &ArrayD<f64>, axes: &[usize]) -> ArrayD<f64> {
    let mean = |x: &ArrayD<f64>| {
        axes.iter().fold(x.clone(), |x, &axis| x.mean_axis(Axis(axis)).unwrap().insert_axis(Axis(axis)))
    };
    let centred = x - &mean(x);
    &centred / &(mean(&centred.pow2()).sqrt() + f64::EPSILON)
}

fn assert_matches_naive(x: ArrayViewD<'_, u8>, axes: &[usize]) {
    let found = normalize(x.view(), axes).unwrap();
    let expected = naive(&x.mapv(f64::from), axes);
    assert!(found.is_standard_layout());
    let (again, moments) = normalize_with_moments(x.view(), axes).unwrap();
    let by_moments = (x.mapv(f64::from) - moments.mean) / (moments.std + f64::EPSILON);
    assert!(again == found && by_moments.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-9));
    assert_eq!(found.shape(), expected.shape());
    for (&found, &expected) in found.iter().zip(&expected) {
        assert!((f64::from(found) - expected).abs() < 1e-5, "{found} != {expected} over {axes:?}");
    }
}

fn array_and_axes() -> impl Strategy<Value = (ArrayD<u8>, Vec<usize>)> {
    vec(1..6usize, 1..5).prop_flat_map(|shape| {
        let axes = prop::sample::subsequence(Vec::from_iter(0..shape.len()), 1..=shape.len()).prop_shuffle();
        let values = vec(any::<u8>(), shape.iter().product::<usize>());
        (values.prop_map(move |values| ArrayD::from_shape_vec(shape.clone(), values).unwrap()), axes)
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn normalize_matches_its_naive_twin_at_any_strides((x, axes) in array_and_axes()) {
        assert_matches_naive(x.view(), &axes);
        assert_matches_naive(x.t(), &axes);
    }
}

#[test]
fn normalize_matches_its_naive_twin_on_long_rows() {
    let x = Array::from_shape_fn((3, 2, 2, 515), |(n, c, y, x)| ((n + 1) * x * x / 7 + c * 50 + y) as u8);
    for set in 1..16 {
        let axes: Vec<_> = (0..4).filter(|axis| set >> axis & 1 == 1).collect();
        assert_matches_naive(x.view().into_dyn(), &axes);
    }
}

#[test]
fn large_arrays_are_shared_between_threads_without_changing_the_result() {
    let x = Array::from_shape_fn((701, 3, 40), |(n, c, x)| (n * x * x / 7 + c * 50) as u8);
    let alone = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    for axes in [&[0][..], &[2], &[0, 2], &[1, 2], &[0, 1, 2]] {
        assert_matches_naive(x.view().into_dyn(), axes);
        assert_eq!(alone.install(|| normalize(x.view(), axes)).unwrap(), normalize(x.view(), axes).unwrap());
    }
}

#[test]
fn equal_values_give_exact_zeros() {
    let tenths = Array3::from_elem((3, 7, 11), 0.1f64);
    for axes in [&[0][..], &[1, 2], &[0, 1, 2]] {
        assert!(normalize(tenths.view(), axes).unwrap().iter().all(|&x| x == 0.0));
    }
}

#[test]
fn a_large_mean_costs_no_precision() {
    assert_eq!(normalize(array![1e15 - 1.0, 1e15 + 1.0].view(), &[0]).unwrap(), array![-1.0, 1.0]);
}

#[test]
fn nan_stays_in_its_own_image_and_nothing_stays_nothing() {
    let found = normalize(array![[1.0, f32::NAN], [1.0, 3.0]].view(), &[1]).unwrap();
    assert!(found.row(0).iter().all(|x| x.is_nan()));
    assert_eq!(found.row(1), array![-1.0, 1.0]);
    assert_eq!(normalize(Array2::<u8>::zeros((0, 4)).view(), &[0]).unwrap().shape(), [0, 4]);
}

#[test]
fn bad_axes_are_refused() {
    let x = Array2::<u8>::zeros((2, 2));
    for (axes, cause) in [(&[1, 2][..], "no axis 2"), (&[1, 1], "axis 1 is given twice"), (&[], "no axis")] {
        assert_refused(normalize(x.view(), axes), InvalidArgument, &[cause]);
    }
}

#[test]
fn grey_images_gain_a_channel_axis_without_a_copy() {
    for (name, shape) in [("pytorch", [2, 1, 4, 5]), ("MXNet", [2, 1, 4, 5]), ("tensorflow", [2, 4, 5, 1])] {
        let grey = Array3::<u8>::zeros((2, 4, 5));
        let address = grey.as_ptr();
        let batch = to_layout(grey, name.parse().unwrap()).unwrap();
        assert_eq!((batch.shape(), batch.as_ptr()), (&shape[..], address));
    }
    assert_refused(to_layout(Array2::<u8>::zeros((2, 4)), Layout::PyTorch), InvalidArgument, &["[2, 4]"]);
}

#[test]
fn a_dataset_remembers_where_its_channels_are() {
    let first = Dataset::new(array![[[[1u8, 2]], [[3, 4]], [[5, 6]]]], vec![0]).unwrap();
    let last = first.clone().into_layout(Layout::TensorFlow).unwrap();
    assert_eq!(last.images.shape(), [1, 1, 2, 3]);
    assert_eq!(last.images.as_u8().unwrap().as_slice().unwrap(), [1, 3, 5, 2, 4, 6]);
    assert_eq!(last.clone().into_layout(Layout::TensorFlow).unwrap(), last);
    assert_eq!(last.into_layout(Layout::PyTorch).unwrap(), first);
    assert_refused(first.images.as_f32(), InvalidArgument, &["u8"]);
}

#[test]
fn unknown_names_list_the_known() {
    assert_refused("jax".parse::<Layout>(), InvalidArgument, &["jax", "pytorch", "tensorflow", "mxnet"]);
    assert_refused("extra".parse::<Split>(), InvalidArgument, &["extra", "val", "train", "test"]);
    assert_eq!(Split::Test.to_string().parse::<Split>().unwrap(), Split::Test);
}
