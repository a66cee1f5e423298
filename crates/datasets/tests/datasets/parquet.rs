use std::fs;

use fatwood_datasets::{ErrorKind, Loader, Reason, Split, load};
use proptest::prelude::*;

use crate::support::{assert_refused, folder, seeded};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/parquet");
const FIRST: &str = "train-00000-of-00002.parquet";

fn first_shard() -> Vec<u8> {
    fs::read(format!("{FIXTURES}/{FIRST}")).unwrap()
}

#[test]
fn shards_are_joined_and_a_split_without_labels_is_skipped() {
    let data = load(FIXTURES, Split::Train).unwrap();
    assert_eq!((data.labels.to_vec(), data.classes.join(" ")), (vec![2, 0, 1, 1], "owl cat dog".into()));
    let values: Vec<_> = data.images.as_u8().unwrap().outer_iter().map(|image| image[[1, 2]]).collect();
    assert_eq!(values, [102, 100, 101, 101]);
    assert!(Loader::new().open(FIXTURES).unwrap().test.is_none());
}

#[test]
fn a_missing_or_cut_off_shard_is_named() {
    let bytes = first_shard();
    assert_refused(
        load(folder(&[(FIRST, &bytes)]), Split::Train),
        ErrorKind::InvalidData,
        &["one of 2 shards"],
    );
    let cut = folder(&[("all.parquet", &bytes[..bytes.len() - 9])]);
    assert_refused(load(cut, Split::Train), ErrorKind::InvalidData, &["all.parquet", "cut off"]);
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(format!("{FIXTURES}/../{name}.parquet")).unwrap()
}

#[test]
fn splits_are_named_as_hugging_face_names_them() {
    let rows = first_shard();
    let nulls = fixture("nulls");
    for pattern in ["data/*-00000-of-00001.parquet", "*.parquet", "default/*/0000.parquet"] {
        for (splits, has_test, reasons) in [
            ("train dev eval", true, &[][..]),
            ("train validation test test_ood extra", true, &[(Reason::UnknownSplit, 2)]),
            ("train val testing", false, &[(Reason::Unlabelled, 1)]),
        ] {
            let names: Vec<_> = splits.split(' ').map(|split| pattern.replace('*', split)).collect();
            let bytes = |name: &str| if name.contains("testing") { &nulls[..] } else { &rows[..] };
            let folder = folder(&names.iter().map(|name| (&**name, bytes(name))).collect::<Vec<_>>());
            let opened = Loader::new().open(&folder).unwrap();
            let sizes = [opened.val, opened.test].map(|split| split.map(|split| split.len()));
            assert_eq!((opened.train.len(), sizes), (3, [Some(3), has_test.then_some(3)]), "{names:?}");
            let skipped =
                opened.train.account().skipped().iter().map(|skipped| (skipped.reason, skipped.count));
            assert_eq!(skipped.collect::<Vec<_>>(), reasons, "{names:?}");
        }
    }
}

#[test]
fn rows_without_a_label_are_refused_or_counted() {
    let folder = folder(&[("all.parquet", &fixture("gaps"))]);
    assert_refused(
        load(&folder, Split::Train),
        ErrorKind::InvalidData,
        &["row 1 has no label", "--skip-bad"],
    );
    let rest = Loader::new().skip_bad(true).open(&folder).unwrap().train;
    assert_eq!((rest.labels(), rest.account().skipped()[0].count), (&[1, 2][..], 2));
    assert!(rest.name(1).ends_with("row 3") && rest.frame(1).unwrap().view()[[0, 0, 0]] == 102);
    let by_path = Loader::new().label_column("image.path").load(&folder, Split::Train);
    assert_refused(by_path, ErrorKind::InvalidData, &["row 0 has no label"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_changed_byte_never_loses_a_row_in_silence(at: prop::sample::Index, byte: u8) {
        let mut bytes = first_shard();
        *at.get_mut(&mut bytes) = byte;
        if let Ok(data) = load(folder(&[("all.parquet", &bytes)]), Split::Train) {
            prop_assert_eq!(data.labels.len(), 3);
        }
    }
}
