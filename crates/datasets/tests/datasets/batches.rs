use fatwood_datasets::{
    Augment, Batch, BatchBytes, Batches, Collection, Dataset, ErrorKind, Loader, Preprocess, Resize, Split,
};
use fatwood_video_io::{Channels, write_frame};
use ndarray::{Array1, Array3, Dimension, IxDyn};
use tempfile::TempDir;

use crate::support::assert_refused;

fn photos() -> (TempDir, Batches) {
    let folder = TempDir::new().unwrap();
    for n in 0..11 {
        let photo = Array3::from_shape_fn([20 + n, 30, 3], |(y, x, c)| (n * 20 + y * 3 + x * 5 + c) as u8);
        write_frame(folder.path().join(format!("{}/{n}.png", n % 2)), &photo, Channels::Last).unwrap();
    }
    let samples = Loader::new().open_split(&folder, Split::Train).unwrap();
    let fit = Resize::ShortSide(8);
    let batches = samples.batches(4).preprocess(Preprocess::builder(fit).build().unwrap());
    (folder, batches.augment(Augment::none().flip(true).crop(0.5)).shuffle(true))
}

fn values(batches: &Batches, epoch: usize, first: usize) -> Vec<Vec<f32>> {
    batches
        .epoch_from(epoch, first)
        .unwrap()
        .map(|batch| batch.unwrap().images().iter().copied().collect())
        .collect()
}

#[test]
fn the_seed_the_epoch_and_the_place_alone_decide_a_batch() {
    let (_folder, batches) = photos();
    let expected = values(&batches, 1, 0);
    assert_eq!(expected.iter().map(|batch| batch.len() / (3 * 8 * 8)).collect::<Vec<_>>(), [4, 4, 3]);
    assert_eq!(values(&batches, 1, 2), expected[2..]);
    assert_eq!(values(&batches.clone().threads(3).cache(0), 1, 0), expected);
    assert_eq!(values(&batches.clone().drop_last(true), 1, 1), expected[1..2]);
    assert_ne!(values(&batches, 2, 0), expected);
    assert_ne!(values(&batches.clone().seed(1), 1, 0), expected);

    let shares = [0, 1, 2].map(|rank| values(&batches.clone().share(rank, 3), 1, 0));
    let joined = [0, 1, 2].map(|batch| shares.each_ref().map(|share| &share[batch][..]).concat());
    assert_eq!(joined[..], expected);
}

#[test]
fn a_check_names_every_bad_file_and_ranks_divide_it() {
    let (folder, batches) = photos();
    for name in ["0/0.png", "0/10.png"] {
        std::fs::write(folder.path().join(name), b"\x89PNG\r\n\x1a\n").unwrap();
    }
    assert_refused(batches.check(), ErrorKind::InvalidData, &["2 items", "/0.png", "/10.png"]);
    assert_refused(batches.clone().share(1, 3).check(), ErrorKind::InvalidData, &["/10.png"]);
    assert_eq!(batches.clone().share(2, 3).check().unwrap().sizes.values().sum::<usize>(), 3);
    assert!(batches.epoch(0).unwrap().any(|batch| batch.is_err()));
}

#[test]
fn arrays_are_scaled_and_about_half_are_mirrored() {
    let images = Array3::from_shape_fn([200, 1, 2], |(_, _, x)| 255 * x as u8);
    let samples = Collection::from_dataset(Dataset::new(images, Array1::zeros(200)).unwrap()).unwrap();
    let seen = values(&samples.batches(1).augment(Augment::none().flip(true)), 0, 0);
    let [plain, mirrored] =
        [[0.0, 1.0], [1.0, 0.0]].map(|row| seen.iter().filter(|seen| **seen == row).count());
    assert!(plain + mirrored == 200 && (75..125).contains(&mirrored), "{plain} and {mirrored}");
    assert!(!Augment::suited_to(&samples).flips());
}

fn everything() -> Augment {
    let changes = Augment::none().flip(true).crop(0.5).vertical_flip(true).trivial(true).rotate(20.0);
    changes.color_jitter(0.3, 0.3, 0.3, 0.1).erase(0.5).mixup(0.5).cutmix(1.0)
}

#[test]
fn every_augmentation_is_the_same_on_any_threads_ranks_and_first_batch() {
    let (_folder, batches) = photos();
    let batches = batches.augment(everything());
    let expected = values(&batches, 1, 0);
    assert_ne!(values(&batches, 2, 0), expected);
    assert_eq!(values(&batches.clone().threads(1).cache(0), 1, 1), expected[1..]);
    let shares = [0, 1].map(|rank| values(&batches.clone().share(rank, 2), 1, 0));
    assert_eq!([0, 1, 2].map(|batch| [&shares[0][batch][..], &shares[1][batch]].concat()), expected[..]);
}

#[test]
fn an_epoch_of_bytes_stands_for_the_same_floats() {
    let (_folder, photos) = photos();
    let arrays = Array3::from_shape_fn([9, 5, 7], |(n, y, x)| (n * 20 + y * 3 + x * 5) as u8);
    let arrays = Collection::from_dataset(Dataset::new(arrays, Array1::zeros(9)).unwrap()).unwrap();
    let normalized = Preprocess::builder(Resize::ShortSide(7)).normalize(&[0.4, 0.5, 0.6], &[0.2, 0.3, 0.4]);
    for batches in [photos.preprocess(normalized.build().unwrap()), arrays.batches(4)] {
        assert!(batches.clone().augment(everything()).epoch_of_bytes(1, 0).unwrap().is_none());
        let batches = batches.augment(everything().mixup(0.0).cutmix(0.0));
        let expand = |batch: Batch| -> Vec<f32> {
            let BatchBytes { bytes, levels, erased, .. } = batch.bytes().unwrap();
            let value = |(index, &byte): (IxDyn, &u8)| {
                let [top, left, rows, columns] = erased.get(index[0]).copied().unwrap_or_default();
                let [y, x] = *index.slice().last_chunk().unwrap();
                let is_erased = (top..top + rows).contains(&y) && (left..left + columns).contains(&x);
                if is_erased { 0.0 } else { levels[index[1] % levels.len()][usize::from(byte)] }
            };
            bytes.indexed_iter().map(value).collect()
        };
        let epoch = batches.epoch_of_bytes(1, 0).unwrap().unwrap();
        assert_eq!(epoch.map(Result::unwrap).map(expand).collect::<Vec<_>>(), values(&batches, 1, 0));
    }
}

#[test]
fn a_mixed_batch_says_how_much_of_which_sample_it_holds() {
    let levels = Array3::from_shape_fn((7, 10, 12), |(n, _, _)| n as f32);
    let samples = Collection::from_dataset(Dataset::new(levels, Array1::zeros(7)).unwrap()).unwrap();
    let batches = samples.batches(4).shuffle(true).augment(Augment::none().mixup(1.0).cutmix(1.0));
    for batch in (0..8).flat_map(|epoch| batches.epoch(epoch).unwrap()).map(Result::unwrap) {
        let (share, partners) = batch.mixed().unwrap();
        assert!(partners.iter().eq(batch.indices().iter().rev()));
        for ((input, &own), &other) in batch.images().outer_iter().zip(batch.indices()).zip(partners) {
            assert!(
                (input.mean().unwrap() - (share * own as f32 + (1.0 - share) * other as f32)).abs() < 1e-4
            );
        }
    }
    let turned = samples.batches(4).augment(Augment::none().rotate(5.0));
    assert_refused(turned.check(), ErrorKind::InvalidArgument, &["pictures of bytes"]);
    assert_refused(Augment::none().erase(f64::NAN).check(), ErrorKind::InvalidArgument, &["erasing"]);
}

#[test]
fn arrays_of_bytes_are_flipped_and_adjusted_in_their_own_shape() {
    let ramp = Array3::from_shape_fn((40, 2, 3), |(_, y, x)| (50 + 30 * y + 10 * x) as u8);
    let samples = Collection::from_dataset(Dataset::new(ramp, Array1::zeros(40)).unwrap()).unwrap();
    let seen = |augment| {
        let bytes: Vec<_> = values(&samples.batches(40).augment(augment), 0, 0)[0]
            .iter()
            .map(|it| (it * 255.0).round() as u8)
            .collect();
        bytes.chunks(6).map(<[u8]>::to_vec).collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(
        seen(Augment::none().vertical_flip(true)),
        [vec![50, 60, 70, 80, 90, 100], vec![80, 90, 100, 50, 60, 70]].into()
    );
    let lit = seen(Augment::none().color_jitter(0.5, 0.0, 0.0, 0.0));
    assert!(
        lit.len() > 20 && lit.iter().all(|row| row.is_sorted() && (25..=75).contains(&row[0])),
        "{lit:?}"
    );
}
