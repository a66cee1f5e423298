use fatwood_datasets::ErrorKind::{InvalidData, NotFound, Unsupported};
use fatwood_datasets::ndarray::{ArrayD, array};
use fatwood_datasets::{AnyArray, Loader, Result, Split, load, read_idx};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::support::{assert_refused, folder, gzip, idx, seeded};

const IMAGES: &str = "train-images-idx3-ubyte.gz";
const LABELS: &str = "train-labels-idx1-ubyte.gz";

fn images() -> Vec<u8> {
    idx(8, &[2, 1, 3], &[1, 2, 3, 4, 5, 6])
}

fn labels() -> Vec<u8> {
    idx(8, &[2], &[7, 0])
}

fn read(bytes: &[u8]) -> Result<AnyArray> {
    read_idx(folder(&[("file", bytes)]).path().join("file"))
}

#[test]
fn every_element_type_is_read_big_endian() {
    for (code, bytes, expected) in [
        (0x08, &[0xfe][..], AnyArray::U8(array![254].into_dyn())),
        (0x09, &[0xfe], AnyArray::I8(array![-2].into_dyn())),
        (0x0b, &(-300i16).to_be_bytes(), AnyArray::I16(array![-300].into_dyn())),
        (0x0c, &70_000i32.to_be_bytes(), AnyArray::I32(array![70_000].into_dyn())),
        (0x0d, &1.5f32.to_be_bytes(), AnyArray::F32(array![1.5].into_dyn())),
        (0x0e, &0.1f64.to_be_bytes(), AnyArray::F64(array![0.1].into_dyn())),
    ] {
        assert_eq!(read(&idx(code, &[1], bytes)).unwrap(), expected);
    }
}

#[test]
fn data_that_shrinks_unusually_well_is_read_whole() {
    let values: Vec<u8> = (0..1500).flat_map(|row| [row as u8; 1000]).collect();
    let expected = ArrayD::from_shape_vec(vec![1500, 1000], values.clone()).unwrap();
    assert!(read(&gzip(&idx(8, &[1500, 1000], &values))).unwrap() == AnyArray::U8(expected));
}

#[test]
fn a_pair_is_found_however_it_is_named_and_packed() {
    for (images_name, labels_name) in [
        (IMAGES, LABELS),
        ("train-images-idx3-ubyte", LABELS),
        ("train-images.idx3-ubyte", "train-labels.idx1-ubyte"),
        ("MNIST/raw/train-images-idx3-ubyte", "MNIST/raw/train-labels-idx1-ubyte"),
        ("train/images.idx", "train/labels.idx"),
        ("Digits_Train_Images_idx3_ubyte", "Digits_Train_Labels_idx1_ubyte"),
    ] {
        let strays = ["._train-images-idx3-ubyte", "train-images-idx3-ubyte.gz.md5"];
        let images = gzip(&images());
        let labels = labels();
        let folder =
            folder(&[(images_name, &images), (labels_name, &labels), (strays[0], b"x"), (strays[1], b"x")]);
        for path in [folder.path().to_owned(), folder.path().join(images_name)] {
            let data = load(path, Split::Train).unwrap();
            assert_eq!(data.images.as_u8().unwrap(), array![[[1, 2, 3]], [[4, 5, 6]]].into_dyn());
            assert_eq!((data.labels, data.classes), (array![7, 0], vec![]));
        }
    }
}

#[test]
fn splits_are_told_apart() {
    let both = folder(&[
        (IMAGES, &gzip(&images())),
        ("train-images-idx3-ubyte", &images()),
        (LABELS, &labels()),
        ("t10k-images-idx3-ubyte", &idx(8, &[0, 1, 3], &[])),
        ("t10k-labels-idx1-ubyte", &idx(8, &[0], &[])),
    ]);
    let has_test = |path: &std::path::Path| Loader::new().has_split(path, Split::Test).unwrap();
    assert_eq!(load(&both, Split::Train).unwrap().len(), 2);
    assert!(load(&both, Split::Test).unwrap().is_empty());
    assert!(has_test(both.path()));
    assert!(!has_test(&both.path().join("t10k-images-idx3-ubyte")));

    let train_only = folder(&[(IMAGES, &images()), (LABELS, &labels())]);
    assert!(!has_test(train_only.path()));
    assert_refused(load(&train_only, Split::Test), NotFound, &["no test split", IMAGES]);

    let unsplit = folder(&[("my-images-idx3-ubyte", &images()), ("my-labels-idx1-ubyte", &labels())]);
    assert!(!has_test(unsplit.path()));
    assert_eq!(load(&unsplit, Split::Test).unwrap().len(), 2);
}

#[test]
fn a_bad_images_file_is_named_with_its_fault() {
    let plain = images();
    let packed = gzip(&images());
    let mut bad_crc = packed.clone();
    bad_crc[packed.len() - 8] ^= 1;
    for (bytes, cause) in [
        (&[][..], "empty"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (&idx(0x0a, &[1], &[0]), "not an IDX file"),
        (&plain[..6], "cut off"),
        (&plain[..plain.len() - 3], "cut off"),
        (&packed[..packed.len() - 2], "cut off"),
        (&bad_crc, "checksum"),
        (&[&plain[..], &[0]].concat(), "trailing bytes"),
        (&[&packed[..], b"this is no gzip member"].concat(), "after the last value"),
        (&gzip(&idx(8, &[6_000_000, 28, 28], &[0; 784])), "4704000000 bytes"),
        (&idx(8, &[u32::MAX; 4], &[]), "impossible shape"),
        (&idx(8, &[0, u32::MAX, u32::MAX, u32::MAX], &[]), "impossible shape"),
        (&labels(), "at least 2 axes"),
        (&idx(8, &[3, 1], &[1, 2, 3]), "3 images but 2 labels"),
    ] {
        let folder = folder(&[(IMAGES, bytes), (LABELS, &labels())]);
        assert_refused(load(&folder, Split::Train), InvalidData, &[IMAGES, cause]);
    }
}

#[test]
fn a_path_without_one_clear_dataset_says_what_it_lacks() {
    let lone = folder(&[(IMAGES, &images())]);
    assert_refused(load(&lone, Split::Train), NotFound, &["train-labels-idx1-ubyte"]);

    let pair = folder(&[(IMAGES, &images()), (LABELS, &labels())]);
    assert_refused(load(pair.path().join(LABELS), Split::Train), NotFound, &["give the images file"]);

    let two = folder(&[("A/raw/train-images.gz", &images()), ("B/raw/train-images.gz", &images())]);
    assert_refused(load(&two, Split::Train), InvalidData, &["several datasets"]);

    let other = folder(&[("digits.mat", b"1,2,3")]);
    for path in [other.path().to_owned(), other.path().join("digits.mat")] {
        assert_refused(load(path, Split::Train), Unsupported, &["IDX", ".npz"]);
    }
}

fn any_array() -> impl Strategy<Value = ArrayD<i16>> {
    vec(0..5usize, 0..5).prop_flat_map(|shape| {
        vec(any::<i16>(), shape.iter().product::<usize>())
            .prop_map(move |values| ArrayD::from_shape_vec(shape.clone(), values).unwrap())
    })
}

fn encode(array: &ArrayD<i16>) -> Vec<u8> {
    let shape: Vec<_> = array.shape().iter().map(|&len| len as u32).collect();
    idx(0x0b, &shape, &array.iter().flat_map(|value| value.to_be_bytes()).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_shape_survives_any_split_into_gzip_members(array in any_array(), cut: prop::sample::Index) {
        let bytes = encode(&array);
        let (first, second) = bytes.split_at(cut.index(bytes.len()));
        let expected = AnyArray::I16(array);
        prop_assert_eq!(&read(&bytes).unwrap(), &expected);
        prop_assert_eq!(&read(&[gzip(first), gzip(second)].concat()).unwrap(), &expected);
    }

    #[test]
    fn a_cut_anywhere_is_refused(array in any_array(), cut: prop::sample::Index) {
        for bytes in [encode(&array), gzip(&encode(&array))] {
            prop_assert_eq!(read(&bytes[..cut.index(bytes.len())]).unwrap_err().kind(), InvalidData);
        }
    }

    #[test]
    fn a_flipped_bit_in_gzip_never_changes_the_values(array in any_array(), at: prop::sample::Index, bit in 0..8u8) {
        let mut bytes = gzip(&encode(&array));
        *at.get_mut(&mut bytes) ^= 1 << bit;
        prop_assert!(read(&bytes).ok().is_none_or(|found| found == AnyArray::I16(array)));
    }
}
