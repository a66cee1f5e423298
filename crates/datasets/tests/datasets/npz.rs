use fatwood_datasets::ErrorKind::{InvalidData, Io, NotFound, Unsupported};
use fatwood_datasets::ndarray::{Array, Array3, ArrayD, array};
use fatwood_datasets::{Dataset, Layout, Loader, Result, Split, load};
use proptest::prelude::*;
use zip::CompressionMethod::{Deflated, Stored};

use crate::support::{assert_refused, folder, npy, npy_with_header, npz, seeded};

fn images() -> Vec<u8> {
    npy("|u1", &[2, 1, 3], &[1, 2, 3, 4, 5, 6])
}

fn labels() -> Vec<u8> {
    npy("|u1", &[2], &[7, 0])
}

fn load_bytes(loader: &Loader, bytes: &[u8]) -> Result<Dataset> {
    loader.load(folder(&[("x.npz", bytes)]).path().join("x.npz"), Split::Train)
}

fn load_pair(images: &[u8], labels: &[u8]) -> Result<Dataset> {
    load_bytes(&Loader::new(), &npz(Deflated, &[("images", images), ("labels", labels)]))
}

#[test]
fn other_names_of_arrays_are_splits_too() {
    let other = npy("|u1", &[2], &[1, 2]);
    for names in [
        "train_images train_labels val_images val_labels",
        "X_train Y_train x_dev y_dev",
        "trainX trainY validX validY",
    ] {
        let arrays: Vec<_> = names.split(' ').zip([images(), labels(), images(), other.clone()]).collect();
        let arrays: Vec<_> = arrays.iter().map(|(name, bytes)| (*name, &bytes[..])).collect();
        let folder = folder(&[("x.npz", &npz(Stored, &arrays))]);
        assert_eq!(load(&folder, Split::Train).unwrap().labels, array![7, 0], "{names}");
        assert_eq!(load(&folder, Split::Val).unwrap().labels, array![1, 2], "{names}");
    }
}

#[test]
fn another_zip_archive_is_told_apart() {
    for (member, advice) in [("cat/a.png", "unpack"), ("xl/workbook.xml", "CSV")] {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        zip.start_file(member, zip::write::SimpleFileOptions::default().compression_method(Stored)).unwrap();
        assert_refused(
            load_bytes(&Loader::new(), &zip.finish().unwrap().into_inner()),
            Unsupported,
            &[advice],
        );
    }
}

#[test]
fn samples_that_are_not_finite_or_not_labelled_can_be_skipped() {
    let values = [1.0, f32::NAN].map(f32::to_le_bytes).concat();
    let bytes = npz(Stored, &[("images", &npy("<f4", &[2, 1], &values)), ("labels", &labels())]);
    assert_eq!(load_bytes(&Loader::new().skip_bad(true), &bytes).unwrap().labels, array![7]);
    let bytes = npz(Stored, &[("images", &images()), ("labels", &npy("|i1", &[2], &[255, 3]))]);
    let rest = load_bytes(&Loader::new().skip_bad(true), &bytes).unwrap();
    assert_eq!(
        (rest.labels.to_vec(), rest.images.as_u8().unwrap().as_slice()),
        (vec![3], Some(&[4, 5, 6][..]))
    );
}

#[test]
fn keras_names_are_splits_and_plain_names_are_not() {
    let x_test = npy("|u1", &[1, 1, 1], &[9]);
    let y_test = npy("<i8", &[1, 1], &3i64.to_le_bytes());
    let keras =
        [("x_train", &images()[..]), ("y_train", &labels()), ("x_test", &x_test), ("y_test", &y_test)];
    let plain = npz(Stored, &[("images", &images()), ("labels", &labels())]);
    let folder = folder(&[
        ("keras/all.npz", &npz(Stored, &keras)),
        ("half.npz", &npz(Stored, &keras[..2])),
        ("no-extension", &plain),
        ("files/train.npz", &plain),
        ("files/test.npz", &npz(Stored, &[("images", &x_test), ("labels", &y_test)])),
    ]);
    for (name, own, labels) in [
        ("keras/all.npz", true, array![3]),
        ("keras", true, array![3]),
        ("files", true, array![3]),
        ("no-extension", false, array![7, 0]),
    ] {
        let path = folder.path().join(name);
        assert_eq!(Loader::new().has_split(&path, Split::Test).unwrap(), own, "{name}");
        assert_eq!(load(&path, Split::Test).unwrap().labels, labels, "{name}");
        assert_eq!(load(&path, Split::Train).unwrap().labels, array![7, 0], "{name}");
    }
    let half = folder.path().join("half.npz");
    assert!(!Loader::new().has_split(&half, Split::Test).unwrap());
    assert_refused(load(&half, Split::Test), NotFound, &["half.npz", "x_test", "y_train"]);
}

#[test]
fn labels_are_any_integer_type_in_either_byte_order() {
    for width in [1, 2, 4, 8] {
        let little: Vec<_> =
            [100u64, 3].iter().flat_map(|label| label.to_le_bytes()[..width].to_vec()).collect();
        let big: Vec<_> = little.chunks(width).flat_map(|label| label.iter().rev().copied()).collect();
        for (kind, bytes) in [("<i", &little), ("<u", &little), (">i", &big), (">u", &big)] {
            let labels = npy(&format!("{kind}{width}"), &[2], bytes);
            assert_eq!(load_pair(&images(), &labels).unwrap().labels, array![100, 3], "{kind}{width}");
        }
    }
}

#[test]
fn big_endian_doubles_in_fortran_order_become_contiguous_floats() {
    let values: Vec<_> = [1.0, 4.0, 2.0, 5.0, 3.0, f64::NAN].iter().flat_map(|x| x.to_be_bytes()).collect();
    let images = npy_with_header("{'descr': '>f8', 'fortran_order': True, 'shape': (2, 3)}", &values);
    let data = load_pair(&images, &labels()).unwrap();
    let pixels = data.images.as_f32().unwrap().to_slice().unwrap();
    assert_eq!(pixels[..5], [1.0, 2.0, 3.0, 4.0, 5.0]);
    assert!(pixels[5].is_nan());
}

#[test]
fn the_channel_axis_is_recognised_or_asked_for() {
    let counting = |shape: [usize; 4]| {
        Array::from_iter((0..shape.iter().product::<usize>()).map(|i| i as u8))
            .into_shape_with_order(shape)
            .unwrap()
    };
    let file = |shape: [usize; 4]| {
        let images = npy("|u1", &shape, counting(shape).as_slice().unwrap());
        npz(Stored, &[("images", &images), ("labels", &labels())])
    };
    let first = [0, 1, 2, 3];
    let last = [0, 3, 1, 2];
    let told = |layout| Loader::new().stored_layout(layout);
    for (loader, shape, order) in [
        (Loader::new(), [2, 3, 4, 5], first),
        (Loader::new(), [2, 1, 4, 5], first),
        (Loader::new(), [2, 4, 5, 6], first),
        (Loader::new(), [2, 4, 5, 3], last),
        (Loader::new(), [2, 4, 5, 1], last),
        (told(Layout::TensorFlow), [2, 3, 5, 3], last),
        (told(Layout::PyTorch), [2, 4, 5, 3], first),
    ] {
        let data = load_bytes(&loader, &file(shape)).unwrap();
        let images = data.images.as_u8().unwrap();
        assert_eq!(images, counting(shape).permuted_axes(order).into_dyn(), "{shape:?}");
        assert!(images.is_standard_layout());
    }
    for shape in [[2, 3, 5, 3], [2, 5, 5, 4], [2, 8, 3, 3]] {
        assert_refused(load_bytes(&Loader::new(), &file(shape)), InvalidData, &["N,H,W,C", "stored_layout"]);
        let floats = npy("<f4", &shape, &vec![0; 4 * shape.iter().product::<usize>()]);
        assert_eq!(load_pair(&floats, &labels()).unwrap().images.shape(), shape);
    }
}

#[test]
fn bad_labels_are_refused() {
    for (labels, cause) in [
        (npy("|i1", &[2], &[0, 0xff]), "sample 1 is -1"),
        (npy("<u8", &[2], &[1; 16]), "sample 0"),
        (npy("<f4", &[2], &[0; 8]), "integers"),
        (npy("|u1", &[2, 2], &[0, 1, 1, 0]), "[2, 2]"),
        (npy("|u1", &[3], &[0; 3]), "2 images but 3 labels"),
    ] {
        assert_refused(load_pair(&images(), &labels), InvalidData, &["x.npz[labels]", cause]);
    }
}

#[test]
fn bad_arrays_are_refused() {
    for (images, kind, cause) in [
        (npy("|O", &[2], b"pickle"), Unsupported, "object arrays"),
        (npy("<f2", &[2, 1], &[0; 4]), Unsupported, "<f2"),
        (npy_with_header(&"(".repeat(5000), &[]), Unsupported, "structured"),
        (npy_with_header("{'descr': ", &[]), InvalidData, "header"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), InvalidData, "4294967295 bytes"),
        (b"some text, long enough".to_vec(), InvalidData, "not a NumPy array"),
        (npy("<f4", &[2, 1 << 15, 1 << 15], &[0; 64]), InvalidData, "8589934592 bytes"),
        (npy("|u1", &[2, 3], &[0; 5]), InvalidData, "cut off"),
        (npy("|u1", &[2, 3], &[0; 7]), InvalidData, "trailing bytes"),
    ] {
        assert_refused(load_pair(&images, &labels()), kind, &["x.npz[images]", cause]);
    }
    assert_refused(load_bytes(&Loader::new(), b"<html>"), InvalidData, &["x.npz", "web page"]);
}

#[test]
fn what_is_saved_loads_again() {
    let folder = folder(&[]);
    let path = folder.path().join("out.npz");
    let bytes =
        Dataset::new(Array3::from_shape_fn((2, 4, 5), |(n, y, x)| (n * x + y) as u8), vec![u32::MAX, 0]);
    let bytes = bytes.unwrap();
    let floats = bytes.normalize(&[0, 1, 2]).unwrap().into_layout(Layout::PyTorch).unwrap();
    let empty = Dataset::new(ArrayD::<f32>::zeros(vec![0, 1, 4, 5]), vec![]).unwrap();
    for data in [bytes, floats, empty] {
        data.save_npz(&path).unwrap();
        assert_eq!(load(&path, Split::Train).unwrap(), data);
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_failed_save_leaves_nothing_behind() {
    let folder = folder(&[("taken.npz/file", b"kept")]);
    let data = Dataset::new(array![[1u8]], vec![0]).unwrap();
    for name in ["taken.npz", "taken.npz/file/out.npz"] {
        assert_refused(data.save_npz(folder.path().join(name)), Io, &[name]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damage_never_changes_the_values(at: prop::sample::Index, flip in 1..=255u8, deflate: bool) {
        let method = if deflate { Deflated } else { Stored };
        let mut bytes = npz(method, &[("images", &images()), ("labels", &labels())]);
        let whole = load_bytes(&Loader::new(), &bytes).unwrap();
        prop_assert!(load_bytes(&Loader::new(), &bytes[..at.index(bytes.len())]).is_err());
        *at.get_mut(&mut bytes) ^= flip;
        prop_assert!(load_bytes(&Loader::new(), &bytes).ok().is_none_or(|found| found == whole));
    }

    #[test]
    fn a_mistyped_header_is_refused_or_holds_the_same_bytes(at: prop::sample::Index, typo in 0..128u8) {
        let mut images = images();
        let header_len = images.len() - 6;
        images[at.index(header_len)] = typo;
        match load_pair(&images, &labels()) {
            Ok(data) => prop_assert_eq!(data.images.shape().iter().product::<usize>(), 6),
            Err(error) => prop_assert!(error.to_string().contains("x.npz[images]"), "{}", error),
        }
    }
}
