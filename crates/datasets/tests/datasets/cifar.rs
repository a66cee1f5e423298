use fatwood_datasets::{ErrorKind, Split, load};

use crate::support::{assert_refused, folder, gzip, idx};

/// One picture for each row of label bytes. Its planes hold the last label plus 0, 1 and 2.
fn records<const N: usize>(labels: &[[u8; N]]) -> Vec<u8> {
    let record =
        |labels: &[u8; N]| [labels.to_vec(), (0..3072).map(|at| labels[N - 1] + (at / 1024) as u8).collect()];
    labels.iter().flat_map(record).flatten().collect()
}

#[test]
fn cifar_is_read_from_its_folder_or_its_archive() {
    let train = records(&[[1, 70], [2, 99]]);
    let test = records(&[[3, 5]]);
    let mut tar = tar::Builder::new(Vec::new());
    for (name, bytes) in [("train.bin", &train), ("test.bin", &test)] {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, format!("cifar-100-binary/{name}"), &bytes[..]).unwrap();
    }
    let archive = gzip(&tar.into_inner().unwrap());
    let files = folder(&[("a/train.bin", &train), ("a/test.bin", &test), ("b.tar.gz", &archive)]);
    for path in ["a", "b.tar.gz"].map(|name| files.path().join(name)) {
        let data = load(&path, Split::Train).unwrap();
        assert_eq!((data.images.shape(), data.labels.to_vec()), (&[2, 3, 32, 32][..], vec![70, 99]));
        assert_eq!(data.images.as_u8().unwrap()[[1, 2, 31, 0]], 101);
        assert_eq!(load(&path, Split::Test).unwrap().labels.to_vec(), [5]);
    }
}

#[test]
fn a_damaged_or_missing_cifar_batch_is_named() {
    let good = records(&[[3]]);
    for (bytes, split, kind, words) in [
        (&good[..3000], Split::Test, ErrorKind::InvalidData, ["test_batch.bin", "cut off"]),
        (&records(&[[10]]), Split::Test, ErrorKind::InvalidData, ["test_batch.bin", "label 10"]),
        (&good, Split::Train, ErrorKind::NotFound, ["data_batch_2.bin", "missing"]),
    ] {
        assert_refused(
            load(folder(&[("test_batch.bin", bytes), ("data_batch_1.bin", &good)]), split),
            kind,
            &words,
        );
    }
}

#[test]
fn emnist_is_set_upright_and_counted_from_zero() {
    let files = folder(&[
        ("emnist-letters-train-images-idx3-ubyte", &idx(8, &[1, 2, 2], &[1, 2, 3, 4])),
        ("emnist-letters-train-labels-idx1-ubyte", &idx(8, &[1], &[26])),
    ]);
    let data = load(&files, Split::Train).unwrap();
    assert_eq!(data.images.as_u8().unwrap().as_slice().unwrap(), [1, 3, 2, 4]);
    assert_eq!(data.classes[data.labels[0] as usize], "z");
}
