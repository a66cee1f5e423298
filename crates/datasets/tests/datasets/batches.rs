use fatwood_datasets::{Augment, Batches, Collection, Dataset, ErrorKind, Loader, Preprocess, Resize, Split};
use fatwood_video_io::{Channels, write_frame};
use ndarray::{Array1, Array3};
use tempfile::TempDir;

use crate::support::assert_refused;

fn photos() -> (TempDir, Batches) {
    let folder = TempDir::new().unwrap();
    for n in 0..11 {
        let photo = Array3::from_shape_fn([20 + n, 30, 3], |(y, x, c)| (n * 20 + y * 3 + x * 5 + c) as u8);
        write_frame(folder.path().join(format!("{}/{n}.png", n % 2)), &photo, Channels::Last).unwrap();
    }
    let (samples, fit) = (Loader::new().open_split(&folder, Split::Train).unwrap(), Resize::ShortSide(8));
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
