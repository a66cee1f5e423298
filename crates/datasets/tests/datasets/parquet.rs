use std::fs;

use fatwood_datasets::{ErrorKind, Loader, Split, load};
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
