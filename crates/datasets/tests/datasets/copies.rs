//! Copies, groups, and the held-out share that keeps them together.

use std::collections::BTreeSet;
use std::fs;

use fatwood_datasets::{Collection, Copies, Dataset, ErrorKind, Loader, Split};
use fatwood_video_io::{Channels, write_frame};
use ndarray::{Array1, Array2, Array3, Array4, Axis};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{as_people_save, assert_refused, pictures};

/// One of many scenes that share a bright disc, at any size. `shift` and `zoom` move the camera.
fn scene(seed: usize, size: [usize; 2], shift: f32, zoom: f32) -> Array3<u8> {
    let random = |n: usize| ((seed * 31 + n + 1) as f32 * 12.9898).sin().mul_add(437.585, 500.0).fract();
    let waves: Vec<_> =
        (0..6).map(|wave| [0, 1, 2].map(|part| 60.0 * random(3 * wave + part) - 30.0)).collect();
    let grey = Array2::from_shape_fn(size, |(y, x)| {
        let y = ((y as f32 + 0.5) / size[0] as f32 - 0.5) / zoom;
        let x = ((x as f32 + 0.5) / size[1] as f32 - 0.5) / zoom + shift;
        let texture: f32 =
            waves.iter().map(|[down, across, phase]| (down * y + across * x + phase).sin()).sum();
        90.0 + 70.0 * (-8.0 * (x * x + y * y)).exp() + 12.0 * texture
    });
    Array3::from_shape_fn([size[0], size[1], 3], |(y, x, channel)| {
        (grey[[y, x]] + 9.0 * channel as f32) as u8
    })
}

fn still(seed: usize) -> Array3<u8> {
    scene(seed, [40, 48], 0.0, 1.0)
}

fn arrays(scenes: impl Iterator<Item = (Array3<u8>, u32)>, folder: &TempDir) -> fatwood_datasets::Splits {
    let (images, labels): (Vec<_>, Vec<_>) = scenes.unzip();
    let views: Vec<_> = images.iter().map(|image| image.index_axis(Axis(2), 0)).collect();
    let path = folder.path().join("data.npz");
    Dataset::new(ndarray::stack(Axis(0), &views).unwrap(), labels).unwrap().save_npz(&path).unwrap();
    Loader::new().open(path).unwrap()
}

fn samples(copies: &Copies) -> Vec<Vec<usize>> {
    copies.groups().iter().map(|group| group.iter().map(|twin| twin.sample).collect()).collect()
}

#[test]
fn files_that_were_saved_again_resized_or_moved_are_found_and_named() {
    let folder = TempDir::new().unwrap();
    let write = |name: &str, picture: Array3<u8>| {
        write_frame(folder.path().join(name), &picture, Channels::Last).unwrap()
    };
    (0..30).for_each(|seed| write(&format!("train/{}/{seed}.png", ["a", "b"][seed % 2]), still(seed)));
    write("train/a/saved.jpg", still(0));
    write("train/a/relabelled.png", still(1));
    write("test/a/small.png", scene(2, [24, 29], 0.0, 1.0));
    write("test/b/moved.jpg", scene(3, [40, 48], 0.04, 1.0));
    write("test/a/cut.png", scene(4, [64, 77], 0.0, 1.12));
    write("test/b/darker.png", still(5).mapv(|byte| byte - byte / 8));
    write("test/a/other-colours.png", still(6) + ndarray::array![40, 0, 0]);
    write("test/b/new.png", still(99));
    fs::write(folder.path().join("test/b/broken.png"), "no picture").unwrap();

    let info = Loader::new().info(&folder).unwrap();
    let stem = |name: &str| std::path::Path::new(name).file_stem().unwrap().to_str().unwrap().to_owned();
    let names = |group: &Vec<fatwood_datasets::Twin>| {
        group.iter().map(|twin| stem(&twin.name)).collect::<Vec<_>>().join(" ")
    };
    let found: BTreeSet<_> = info.copies.groups().iter().map(names).collect();
    assert_eq!(
        found,
        ["0 saved", "relabelled 1", "2 small", "3 moved", "4 cut", "5 darker"].map(String::from).into()
    );

    let unsearched = Loader::new().compare_samples(false).info(&folder).unwrap();
    assert_eq!((unsearched.copies.items(), unsearched.to_string().contains("broken.png")), (0, true));

    let notes = info.account.to_string();
    assert!(notes.contains("the test split shares 4 of its samples with train"), "{notes}");
    assert!(
        notes.contains("different classes in 1 group") && notes.contains("relabelled.png is \"a\""),
        "{notes}"
    );
    assert!(info.to_string().contains("12 samples in 6 groups"), "{info}");
    let all: Value = serde_json::from_str(&info.to_json()).unwrap();
    let count = |key| all["copies"].as_array().unwrap().iter().filter(|group| group[key] == true).count();
    assert_eq!([count("crosses_splits"), count("crosses_classes")], [4, 1]);
    assert_eq!(all["classes"][0], json!({"name": "a", "samples": {"train": 17, "test": 3}}));
    assert_eq!(all["splits"]["test"]["unreadable"].as_array().unwrap().len(), 1);
}

#[test]
fn neighbouring_frames_stay_on_one_side_on_any_threads() {
    let folder = TempDir::new().unwrap();
    // Twenty clips of eight frames. Their ends are too far apart to match by themselves.
    let frame = |n: usize| (scene(n % 20, [24, 24], 0.04 * (n / 20) as f32, 1.0), n as u32 % 2);
    let splits = arrays((0..160).map(frame), &folder);
    let copies = splits.copies().unwrap();
    assert_eq!(
        samples(&copies),
        (0..20).map(|clip| (clip..160).step_by(20).collect()).collect::<Vec<Vec<_>>>()
    );
    assert_eq!(splits.copies_with(1, |_, _| Ok::<_, fatwood_datasets::Error>(())).unwrap(), copies);

    let choices = [0, 1].map(|seed| splits.train.choose_held_out(0.2, seed, &copies).unwrap());
    assert_ne!(choices[0], choices[1]);
    for held in choices {
        assert!((0..160).all(|n| held[n] == held[n % 20]));
        assert_eq!(splits.train.divide(&held).unwrap().1.counts(), [16, 16]);
    }
}

#[test]
fn pictures_that_are_all_alike_are_one_group_and_still_give_a_share() {
    let folder = TempDir::new().unwrap();
    // Each frame is there ten times with a speck, so that its nearest are all its own.
    let frame = |n: usize| {
        let mut picture = scene(7, [24, 24], 0.02 * (n / 10) as f32, 1.0);
        picture[[n % 10, 3, 0]] += 2;
        (picture, n as u32 % 2)
    };
    let splits = arrays((0..100).map(frame), &folder);
    let copies = splits.copies().unwrap();
    assert_eq!((copies.groups().len(), copies.items()), (1, 100));
    let held = splits.train.choose_held_out(0.2, 0, &copies).unwrap();
    assert_eq!(splits.train.divide(&held).unwrap().1.counts(), [10, 10]);
}

#[test]
fn arrays_that_are_no_pictures_have_only_exact_copies() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("data.npz");
    let values =
        Array4::from_shape_fn((6, 5, 20, 20), |(n, c, y, x)| (y * x + c) as f32 + 0.001 * (n % 5) as f32);
    Dataset::new(values, Array1::zeros(6)).unwrap().save_npz(&path).unwrap();
    assert_eq!(samples(&Loader::new().open(path).unwrap().copies().unwrap()), [[0, 5]]);
}

/// Ten patients of two to five pictures, of both classes.
fn patients() -> (TempDir, String) {
    let rows = (0..10).flat_map(|patient| {
        (0..2 + patient % 4).map(move |n| (patient, n, ["ill", "well"][(patient + n) % 2]))
    });
    let names: Vec<_> = rows
        .clone()
        .map(|(patient, n, class)| format!("{class}/ward{}/p{patient}_{n}.png", patient / 2))
        .collect();
    let lines =
        names.iter().zip(rows).map(|(name, (patient, _, class))| format!("{name},{patient},{class}\n"));
    (pictures(&names), format!("file,patient,finding\n{}", lines.collect::<String>()))
}

#[track_caller]
fn assert_held_out_whole(all: &Collection, groups: usize) {
    assert_eq!(all.groups().len(), groups);
    for seed in 0..8 {
        let (rest, held) = all.hold_out(0.25, seed).unwrap();
        assert!(rest.groups().is_disjoint(&held.groups()) && rest.len() + held.len() == all.len());
        assert!(held.counts().iter().all(|count| (2..=6).contains(count)), "{:?}", held.counts());
    }
}

#[test]
fn a_pattern_finds_groups_in_names_or_paths() {
    let (folder, _) = patients();
    let open = |pattern| Loader::new().group_pattern(pattern).open_split(&folder, Split::Train);
    for (pattern, groups, first) in
        [("^([^_]+)_", 10, "p0"), (r"p\d+", 10, "p0"), ("^[^/]+/([^/]+)/", 5, "ward0")]
    {
        assert_held_out_whole(&open(pattern).unwrap(), groups);
        assert_eq!(open(pattern).unwrap().group(0), Some(first));
    }
    assert!(open("^(p[0-8])_").unwrap().account().to_string().contains("3 samples of train have no group"));
    assert_refused(open("^ward"), ErrorKind::InvalidArgument, &["matches no name", "p0_0.png"]);
    assert_refused(open("*_left"), ErrorKind::InvalidArgument, &["no regular expression"]);
    assert_refused(
        open("png").unwrap().hold_out(0.2, 0),
        ErrorKind::InvalidData,
        &["no group can be held out"],
    );
}

#[test]
fn a_column_names_groups_and_is_not_taken_for_the_labels() {
    let (folder, table) = patients();
    let list = folder.path().join("list.csv");
    let open = |column| Loader::new().group_column(column).open_split(&list, Split::Train);
    for saved in as_people_save(&table) {
        fs::write(&list, saved).unwrap();
        let all = open("Patient").unwrap();
        assert_eq!(all.classes(), ["ill", "well"]);
        assert_held_out_whole(&all, 10);
    }
    fs::write(&list, table.replace("finding", "label")).unwrap();
    assert_refused(open("slide"), ErrorKind::InvalidArgument, &["no column \"slide\"", "patient"]);
    fs::remove_file(&list).unwrap();
    assert_refused(
        Loader::new().group_column("patient").open(&folder),
        ErrorKind::InvalidArgument,
        &["only lists"],
    );
}

#[test]
fn a_group_in_two_of_the_datas_own_splits_is_named() {
    let folder = pictures(&[
        "train/a/p1_0.png",
        "train/b/p2_0.png",
        "train/b/p2_1.png",
        "test/a/p2_2.png",
        "test/a/p3_0.png",
    ]);
    let lines = Loader::new().group_pattern("^p.").open(&folder).unwrap().shared_groups();
    assert!(
        matches!(&lines[..], [line] if line.contains("test split shares 1 of its groups") && line.ends_with("\"p2\""))
    );
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_has_copies_and_groups() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/groups.parquet");
    assert_eq!(samples(&Loader::new().info(file).unwrap().copies), [[0, 3]]);
    for (loader, wanted) in [
        (Loader::new().group_column("patient"), [Some("7"), Some("7"), None, Some("9")]),
        (Loader::new().group_pattern("^(.)_"), [Some("a"), Some("b"), Some("b"), None]),
    ] {
        let all = loader.open_split(file, Split::Train).unwrap();
        assert_eq!([0, 1, 2, 3].map(|row| all.group(row)), wanted);
    }
    assert_refused(Loader::new().group_column("slide").open(file), ErrorKind::InvalidArgument, &["patient"]);
}
