//! Boxes in three formats, as tools and editors save them.

use std::fs;
use std::path::Path;

use fatwood_datasets::{Augment, Collection, ErrorKind, Framing, Loader, Reason, Split, Splits, Unit};
use fatwood_images::Sizing;
use fatwood_video_io::{Channels, write_frame};
use ndarray::{Array3, s};
use proptest::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{assert_refused, folder, seeded};

/// A class and four edges, in a picture of 40 by 80 pixels.
type Boxed = (&'static str, [f32; 4]);

const CAT: Boxed = ("cat", [10.0, 5.0, 30.0, 25.0]);
const DOG: Boxed = ("dog", [40.0, 10.0, 80.0, 40.0]);
const NAMES: &str = "names: [cat, dog]\n";

/// A dataset of these files. One that is named as a picture is one, with white where the [`CAT`] is.
fn dataset(files: &[(&str, &str)]) -> TempDir {
    let texts: Vec<_> = files.iter().map(|(name, text)| (*name, text.as_bytes())).collect();
    let root = folder(&texts);
    let mut pixels = Array3::<u8>::zeros((40, 80, 3));
    pixels.slice_mut(s![5..25, 10..30, ..]).fill(255);
    for (name, _) in files.iter().filter(|(name, _)| fatwood_images::is_image_path(name.as_ref())) {
        write_frame(root.path().join(name), &pixels, Channels::Last).unwrap();
    }
    root
}

fn yolo(boxes: &[Boxed]) -> String {
    let row = |(name, [x0, y0, x1, y1]): &Boxed| {
        let class = usize::from(*name == "dog");
        format!(
            "{class} {} {} {} {}\n",
            (x0 + x1) / 160.0,
            (y0 + y1) / 80.0,
            (x1 - x0) / 80.0,
            (y1 - y0) / 40.0
        )
    };
    boxes.iter().map(row).collect()
}

fn voc(boxes: &[Boxed]) -> String {
    let object = |(name, [x0, y0, x1, y1]): &Boxed| {
        let edges = format!("<xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1:.1}</xmax><ymax> {y1} </ymax>");
        format!("\n<object><name>{name}</name><bndbox>{edges}</bndbox></object><segmented>0</segmented>")
    };
    let objects: String = boxes.iter().map(object).collect();
    format!(
        "<annotation><filename>old.png</filename><size><width>80</width><height>40</height></size>{objects}</annotation>"
    )
}

/// Its ids of classes have a gap, and are not in order.
fn coco(pictures: &[(&str, &[Boxed])]) -> Value {
    let image = |(id, (name, _)): (usize, &(&str, _))| json!({"id": id, "file_name": name, "width": 80, "height": 40});
    let mut annotations = Vec::new();
    for (image, (_, boxes)) in pictures.iter().enumerate() {
        for (name, [x0, y0, x1, y1]) in *boxes {
            let class = if *name == "cat" { 1 } else { 7 };
            annotations
                .push(json!({"image_id": image, "category_id": class, "bbox": [x0, y0, x1 - x0, y1 - y0]}));
        }
    }
    let images: Vec<_> = pictures.iter().enumerate().map(image).collect();
    json!({"images": images, "annotations": annotations, "categories": [{"id": 7, "name": "dog"}, {"id": 1, "name": "cat"}]})
}

fn open(path: impl AsRef<Path>) -> Splits {
    Loader::new().open(path).unwrap()
}

fn boxes(samples: &Collection) -> Vec<Vec<(&str, [f32; 4])>> {
    let boxed = |object: &fatwood_datasets::Object| {
        (&*samples.classes()[object.class as usize], <[f32; 4]>::from(object.bounds).map(f32::round))
    };
    (0..samples.len()).map(|sample| samples.objects(sample).iter().map(boxed).collect()).collect()
}

#[test]
fn every_tools_layout_gives_the_same_boxes() {
    let [both, none, dog]: [&[Boxed]; 3] = [&[CAT, DOG], &[], &[DOG]];
    let [voc_both, voc_none, voc_dog] = [both, none, dog].map(voc);
    let [rows_both, rows_dog] = [both, dog].map(yolo);
    let mut roboflow = [coco(&[("a.png", both), ("b.png", none)]), coco(&[("a.png", dog)])];
    for file in &mut roboflow {
        file["categories"][0]["supercategory"] = "pets".into();
        file["categories"]
            .as_array_mut()
            .unwrap()
            .push(json!({"id": 0, "name": "pets", "supercategory": "none"}));
    }
    let [roboflow_train, roboflow_valid] = roboflow.map(|file| file.to_string());
    let cvat_train = coco(&[("a.png", both), ("C:\\data\\b.png", none)]).to_string();
    let cvat_val = coco(&[("a.png", dog)]).to_string().replace("\"image_id\":0", "\"image_id\":\"0\"");
    let yaml = format!("train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 2\n{NAMES}");
    let listed =
        "path: /content/pets\nTrain: train.txt\nValidation: [images/val]\nnames:\n  0: cat\n  1: dog\n";
    let flat = ["train/a.png", "train/b.png", "valid/a.png"];
    let nested = ["images/train/a.png", "images/train/b.png", "images/val/a.png"];
    type Layout<'a> = ([&'a str; 3], &'a [(&'a str, &'a str)]);
    let layouts: [Layout; 7] = [
        (
            flat,
            &[
                ("train/_annotations.coco.json", &roboflow_train),
                ("valid/_annotations.coco.json", &roboflow_valid),
            ],
        ),
        (
            nested,
            &[
                ("annotations/instances_Train.json", &cvat_train),
                ("annotations/instances_Validation.json", &cvat_val),
            ],
        ),
        (flat, &[("train/a.xml", &voc_both), ("train/b.XML", &voc_none), ("valid/a.xml", &voc_dog)]),
        (
            ["JPEGImages/a.png", "JPEGImages/b.png", "JPEGImages/c.1.png"],
            &[
                ("Annotations/a.xml", &voc_both),
                ("Annotations/b.xml", &voc_none),
                ("Annotations/c.1.xml", &voc_dog),
                ("ImageSets/Main/train.txt", "\u{feff}a\r\n\r\nB.png\r\n"),
                ("ImageSets/Main/val.txt", "c.1"),
                ("ImageSets/Main/trainval.txt", "a\nb\nc.1\n"),
                ("ImageSets/Main/cat_val.txt", "c.1 -1\n"),
            ],
        ),
        (
            ["train/images/a.png", "train/images/b.png", "valid/images/a.png"],
            &[("data.yaml", &yaml), ("train/labels/a.txt", &rows_both), ("valid/Labels/A.TXT", &rows_dog)],
        ),
        (
            nested,
            &[
                ("pets.yml", listed),
                ("train.txt", "data/images/train/a.png\n./images/train/b.png\n"),
                ("labels/train/a.txt", &rows_both),
                ("labels/train/b.txt", ""),
                ("labels/val/a.txt", &rows_dog),
            ],
        ),
        (
            ["obj_train_data/a.png", "obj_train_data/b.png", "obj_Validation_data/a.png"],
            &[
                ("obj.names", "cat\rdog"),
                ("obj_train_data/a.txt", &rows_both),
                ("obj_Validation_data/a.txt", &rows_dog),
            ],
        ),
    ];
    for (pictures, files) in layouts {
        let root = dataset(&[&pictures.map(|name| (name, ""))[..], files].concat());
        let Splits { train, val, test, .. } = open(&root);
        assert_eq!(
            (train.classes(), boxes(&train)),
            (&["cat", "dog"].map(String::from)[..], vec![both.into(), vec![]])
        );
        assert_eq!((boxes(&val.unwrap()), test.is_none()), (vec![dog.to_vec()], true), "{}", files[0].0);
        assert_eq!(train.account().skipped(), [], "{}", files[0].0);
        assert_eq!(train.picture_size(0), Some([40, 80]));
    }
}

#[test]
fn rows_as_people_save_them_give_the_same_boxes() {
    let rows = yolo(&[CAT, DOG]);
    let texts = [
        format!("\u{feff}{}", rows.replace('\n', "\r\n\r\n")),
        rows.replace(' ', "\t").replace('\n', "\r"),
        rows.replace(' ', ","),
        rows.replace(' ', ", "),
        rows.replace(' ', ";").replace('.', ","),
        format!("class x y w h\n{rows}"),
        format!("# week 3\n{rows},,,,\n"),
        rows.replace('\n', " 0.93\n"),
        rows.replace("0 0.25", "Cat 0.25").replace("1 0.75", "1.0 0.75"),
        format!("0 0.125 0.125 0.375 0.3 0.2 0.625\n{}", yolo(&[DOG, DOG])),
    ];
    let utf16: Vec<_> = format!("\u{feff}{rows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        let root = dataset(&[("images/a.png", ""), ("classes.txt", "cat\ndog\n"), ("labels/a.txt", "")]);
        fs::write(root.path().join("labels/a.txt"), &bytes).unwrap();
        assert_eq!(boxes(&open(&root).train), [[CAT, DOG]], "{}", bytes.escape_ascii());
    }
    let yaml = format!("{NAMES}kpt_shape: [1, 2]");
    let root = dataset(&[("a.png", ""), ("data.yaml", &yaml), ("a.txt", &rows.replace('\n', " 0.1 0.1\n"))]);
    assert_eq!(boxes(&open(root.path().join("data.yaml")).train), [[CAT, DOG]]);
}

#[test]
fn each_box_that_is_left_out_or_changed_is_named() {
    let flat = ("cat", [9.0, 9.0, 9.0, 20.0]);
    let outside = ("cat", [90.0, 0.0, 100.0, 20.0]);
    let overhanging = ("dog", [40.0, 10.0, 100.0, 40.0]);
    let all = [CAT, CAT, flat, outside, overhanging];
    let mut json = coco(&[("a.png", &all)]);
    json["annotations"]
        .as_array_mut()
        .unwrap()
        .push(json!({"image_id": 0, "category_id": 3, "bbox": [1, 1, 5, 5]}));
    let files = [
        ("a.json", json.to_string()),
        ("a.xml", voc(&[&all[..], &[("", CAT.1)]].concat())),
        ("a.txt", yolo(&all) + "2 0.5 0.5 0.1 0.1"),
    ];
    for (name, text) in files {
        let root = dataset(&[("a.png", ""), ("classes.txt", "cat\ndog"), (name, &text)]);
        let info = Loader::new().info(&root).unwrap();
        assert_eq!(boxes(&info.splits[&None].0), [[CAT, DOG]], "{name}");
        let skipped: Vec<_> = info.account.skipped().iter().filter(|it| it.unit == Unit::Box).collect();
        let reasons: Vec<_> =
            skipped.iter().map(|it| (it.reason, it.count, it.places[0].contains(name))).collect();
        assert_eq!(
            reasons,
            [Reason::Repeated, Reason::NoArea, Reason::Outside, Reason::NoClass].map(|it| (it, 1, true))
        );
        assert!(
            info.account.to_string().contains("cut at its edge") && info.to_string().contains("2  (boxes)")
        );
        assert!(info.contact_sheet().unwrap().height() > 400);
    }
}

#[test]
fn boxes_follow_a_picture_that_was_resized_or_is_stored_turned() {
    let stated = |size: [usize; 2], drawn: Boxed| {
        let mut json = coco(&[("a.jpg", &[drawn])]);
        json["images"][0]["height"] = size[0].into();
        json["images"][0]["width"] = size[1].into();
        dataset(&[("a.jpg", ""), ("a.json", &json.to_string())])
    };
    let assert_gives = |root: &TempDir, wanted: Boxed, words: &str| {
        let train = open(root).train;
        assert_eq!(boxes(&train), [[wanted]]);
        assert!(train.account().to_string().contains(words), "{}", train.account());
    };
    assert_gives(&stated([80, 160], ("cat", CAT.1.map(|edge| 2.0 * edge))), CAT, "scaled with them");
    assert_gives(&stated([500, 500], CAT), CAT, "as they stand");
    assert_gives(&stated([0, 0], CAT), CAT, "");

    // A quarter turn clockwise.
    let exif = b"\xff\xe1\x00\x22Exif\0\0MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let upright = ("cat", [15.0, 10.0, 35.0, 30.0]);
    for (root, words) in [(stated([40, 80], CAT), "turned with them"), (stated([80, 40], upright), "")] {
        let path = root.path().join("a.jpg");
        let jpeg = fs::read(&path).unwrap();
        fs::write(path, [&jpeg[..2], exif, &jpeg[2..]].concat()).unwrap();
        assert_gives(&root, upright, words);
        assert!(
            open(&root)
                .train
                .frame(0)
                .unwrap()
                .view()
                .slice(s![12..28, 17..33, ..])
                .iter()
                .all(|&it| it > 200)
        );
    }
}

#[test]
fn a_damaged_file_is_named_and_can_be_skipped() {
    let json = coco(&[("a.png", &[CAT]), ("gone.png", &[DOG])]).to_string();
    let cases = [
        ("b.txt", "0 20 15 20 20".into(), "look like pixels"),
        ("b.txt", "0 0.5 0.5 0.1".into(), "has 3 numbers"),
        ("b.txt", "0 0.5 0.5 0.1 nan".into(), "\"nan\" is no number"),
        ("b.xml", voc(&[CAT])[..120].into(), "damaged XML"),
        ("b.xml", voc(&[CAT]).replace("xmin", "left"), "lacks a number"),
        ("gone.xml", voc(&[CAT]), "no picture \"gone.png\""),
        ("a.json", json.clone(), "no picture \"gone.png\""),
        (
            "a.json",
            json.replace("gone", "b").replace("\"image_id\":1", "\"image_id\":5"),
            "no image has the id 5",
        ),
    ];
    for (name, text, words) in cases {
        let sound = if name.ends_with("txt") { ("a.txt", yolo(&[CAT])) } else { ("a.xml", voc(&[CAT])) };
        let root = dataset(&[
            ("a.png", ""),
            ("b.png", ""),
            ("data.yaml", NAMES),
            (sound.0, &sound.1),
            (name, &text),
        ]);
        let error = Loader::new().open(&root).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(words) && error.contains("--skip-bad"), "{error}");
        let train = Loader::new().skip_bad(true).open(&root).unwrap().train;
        assert!(
            boxes(&train)[0] == [CAT] && train.account().to_string().contains(words),
            "{}",
            train.account()
        );
    }
    let root = dataset(&[("a.png", ""), ("a.json", &json[..json.len() - 9])]);
    assert_refused(Loader::new().open(&root), ErrorKind::InvalidData, &["a.json", "is no COCO JSON"]);
    let root = dataset(&[("a.png", ""), ("a.txt", &yolo(&[CAT])), ("data.yaml", &format!("nc: 3\n{NAMES}"))]);
    assert_refused(Loader::new().open(&root), ErrorKind::InvalidData, &["data.yaml", "`nc` is 3"]);
    let deep = format!("<annotation>{}<bndbox>", "<a>".repeat(200_000));
    assert!(Loader::new().open(dataset(&[("a.png", ""), ("a.xml", &deep)])).is_err());
}

#[test]
fn class_folders_and_tables_keep_their_labels_unless_boxes_are_asked_for() {
    let [cat, dog] = [[CAT], [DOG]].map(|boxes| voc(&boxes));
    let folders = dataset(&[("x/a.png", ""), ("x/a.xml", &cat), ("y/a.png", ""), ("y/a.xml", &dog)]);
    let table = "file,label\na.png,x\nb.png,y\n";
    let listed =
        dataset(&[("a.png", ""), ("a.xml", &cat), ("b.png", ""), ("b.xml", &dog), ("labels.csv", table)]);
    for root in [&folders, &listed] {
        let train = open(root).train;
        assert!(train.classes() == ["x", "y"] && train.account().to_string().contains("--boxes yes"));
        assert_eq!(boxes(&Loader::new().boxes(true).open(root).unwrap().train), [[CAT], [DOG]]);
    }

    let root = dataset(&[("a.png", ""), ("a.xml", &voc(&[CAT, DOG]))]);
    let labelled = Loader::new().multi_label(true).open_split(&root, Split::Train).unwrap();
    assert!(!labelled.has_boxes() && labelled.labels_of(0) == [0, 1]);
    let renamed = open(&root).train.with_classes(&["ant", "Dog", "cat"].map(String::from)).unwrap();
    assert_eq!(boxes(&renamed), [[CAT, ("Dog", DOG.1)]]);
    let moved = dataset(&[("a.png", ""), ("a.xml", &voc(&[CAT, ("dog", CAT.1)]))]);
    assert_ne!(open(&root).train.fingerprint(), open(&moved).train.fingerprint());
}

#[test]
fn augmentation_moves_a_box_as_it_moves_the_pixels() {
    let root = dataset(&[("a.png", ""), ("a.xml", &voc(&[CAT]))]);
    let framing = Framing::new(Sizing::Letterbox { size: [64, 96], stride: None, fill: 114 });
    let plain = open(&root).train.batches(1).framing(framing).threads(1);
    let changed = plain.clone().augment(Augment::none().crop(0.4).flip(true).vertical_flip(true));
    let mut corners = std::collections::HashSet::new();
    for (epoch, batches) in [plain.clone()].into_iter().chain(vec![changed; 40]).enumerate() {
        let batch = batches.epoch(epoch).unwrap().next().unwrap().unwrap();
        let [object] = batch.objects()[0][..] else { continue };
        let images = batch.images();
        let white = images
            .indexed_iter()
            .filter(|(_, value)| **value > 0.7)
            .map(|(at, _)| [at[3], at[2], at[3] + 1, at[2] + 1]);
        let hull =
            white.reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]).unwrap();
        let edges = <[f32; 4]>::from(object.bounds);
        assert!(
            hull.iter().zip(edges).all(|(&seen, edge)| (seen as f32 - edge).abs() < 1.1),
            "{hull:?} {edges:?}"
        );
        corners.insert(hull);
    }
    assert!(corners.len() > 25);
    assert_refused(
        plain.augment(Augment::none().mixup(0.2)).epoch(0),
        ErrorKind::InvalidArgument,
        &["mixup"],
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_files_never_panic(format in 0..4_usize, at in any::<prop::sample::Index>(), junk in "[-0-9.,e<>/\"{}\\[\\]: \n]{0,6}") {
        let (name, mut text) = [
            ("a.txt", yolo(&[CAT, DOG])),
            ("a.xml", voc(&[CAT, DOG])),
            ("a.json", coco(&[("a.png", &[CAT, DOG])]).to_string()),
            ("data.yaml", format!("{NAMES}nc: 2")),
        ][format].clone();
        let at = at.index(text.len());
        text.replace_range(at..=at, &junk);
        let root = dataset(&[("a.png", ""), ("a.txt", &yolo(&[CAT])), (name, &text)]);
        for (_, [x0, y0, x1, y1]) in Loader::new().open(&root).iter().flat_map(|splits| boxes(&splits.train).concat()) {
            prop_assert!(0.0 <= x0 && x0 <= x1 && x1 <= 80.0 && 0.0 <= y0 && y0 <= y1 && y1 <= 40.0);
        }
    }
}
