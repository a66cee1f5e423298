//! Seeded properties. `PROPTEST_CASES` makes a run longer.

use fatwood_weights::{ErrorKind, Info, Result, Tensor, Weights, save};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use zip::CompressionMethod::Stored;

use crate::support::*;

const FILES: &[&str] = &[
    "small.zip.pth",
    "small.tar.pth",
    "views.legacy.pth",
    "training.legacy2.pth",
    "training.legacy5.pth",
    "dtypes.safetensors",
];

/// Either all of a file can be used, or the error is one line that blames the file.
fn assert_orderly(opened: Result<Weights>) {
    let used = opened.and_then(|weights| {
        assert!(Info::from(&weights).to_string().lines().count() > weights.len());
        // Some mutations are valid expansions, which are slow to copy and prove no more.
        for (_, tensor) in weights.iter().filter(|(_, tensor)| tensor.len() < 10_000) {
            assert_eq!(tensor.to_bytes()?.len(), tensor.len() * tensor.dtype().size());
            assert!(tensor.view::<f32>().is_none_or(|view| view.shape() == tensor.shape()));
        }
        Ok(())
    });
    if let Err(error) = used {
        let message = error.to_string();
        assert!(message.contains("input") && !message.contains(char::is_control), "{message:?}");
        assert_ne!(error.kind(), ErrorKind::Io, "{message}");
    }
}

fn mutate(bytes: &mut [u8], edits: &[(Index, u8)]) {
    edits.iter().for_each(|(at, byte)| *at.get_mut(bytes) = *byte);
}

fn edits() -> impl Strategy<Value = Vec<(Index, u8)>> {
    vec(any::<(Index, u8)>(), 1..4)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_saved_comes_back_in_order_and_aligned(
        items in vec((any::<String>(), vec(0..4_usize, 0..4), any::<bool>(), any::<[i64; 27]>()), 0..5),
    ) {
        let narrow: Vec<_> = items.iter().map(|(.., values)| values.map(|value| value as u8)).collect();
        let tensors = items.iter().enumerate().map(|(index, (name, shape, is_wide, wide))| {
            let len = shape.iter().product();
            let tensor = match is_wide {
                true => Tensor::from_slice(shape, &wide[..len]),
                false => Tensor::from_slice(shape, &narrow[index][..len]),
            };
            (format!("{name}{index}"), tensor.unwrap())
        });
        let folder = folder();
        let path = folder.path().join("out");
        save(&path, tensors.clone()).unwrap();

        let weights = Weights::open(&path).unwrap();
        prop_assert_eq!(weights.len(), items.len());
        for ((name, read), (expected_name, written)) in weights.iter().zip(tensors) {
            prop_assert_eq!(name, expected_name);
            prop_assert_eq!(read.view::<i64>(), written.view::<i64>());
            prop_assert_eq!(read.view::<u8>(), written.view::<u8>());
        }
    }

    #[test]
    fn any_strides_read_as_plain_indexing_does(axes in vec((0..4_i64, 0..9_i64), 0..5), offset in 0..9_i64) {
        let (shape, strides): (Vec<_>, Vec<_>) = axes.iter().copied().unzip();
        let positions = axes.iter().fold(vec![offset], |starts, &(size, stride)| {
            starts.iter().flat_map(|start| (0..size).map(move |index| start + index * stride)).collect()
        });
        let values: Vec<_> = (0..32_u8).map(f32::from).collect();
        let opened = open_bytes(&checkpoint(&[&tensor(32, offset, &shape, &strides)], &values));
        prop_assert_eq!(opened.is_ok(), positions.iter().all(|&position| position < 32));
        if let Ok(weights) = opened {
            let array = weights.get("tensor").unwrap().to_array::<f32>().unwrap();
            prop_assert_eq!(array.iter().map(|&value| value as i64).collect::<Vec<_>>(), positions);
        }
    }

    #[test]
    fn an_altered_file_never_panics(name in select(FILES), edits in edits()) {
        let mut bytes = fixture_bytes(name);
        mutate(&mut bytes, &edits);
        assert_orderly(open_bytes(&bytes));
    }

    #[test]
    fn an_altered_pickle_with_a_valid_checksum_never_panics(
        name in select(&["views.zip.pth", "dtypes.zip.pth", "training.zip4.pth"]),
        edits in edits(),
    ) {
        let mut members = unzip(&fixture_bytes(name));
        let (_, pickle) = members.iter_mut().find(|(name, _)| name.ends_with("data.pkl")).unwrap();
        mutate(pickle, &edits);
        assert_orderly(open_bytes(&zip(&members, Stored)));
    }

    #[test]
    fn a_cut_off_file_is_never_a_part_of_the_whole(name in select(FILES), len: Index) {
        let bytes = fixture_bytes(name);
        match open_bytes(&bytes[..len.index(bytes.len())]) {
            // A tar archive ends in padding.
            Ok(weights) => assert_same(&weights, &open_fixture(name)),
            failed => assert_orderly(failed),
        }
    }
}
