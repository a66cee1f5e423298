//! Each row, file and folder is used, or counted with its reason.

use std::fs;
use std::path::Path;

use fatwood_datasets::{Account, ErrorKind, Loader, Reason, Split, Splits, Unit};
use proptest::prelude::*;

use crate::support::{assert_refused, folder, npy, npz, pictures, seeded};

fn count(account: &Account, reason: Reason, unit: Unit) -> usize {
    let lines = account.skipped().iter().filter(|skipped| skipped.reason == reason && skipped.unit == unit);
    lines.map(|skipped| skipped.count).sum()
}

fn total(account: &Account, units: &[Unit]) -> usize {
    account
        .skipped()
        .iter()
        .filter(|skipped| units.contains(&skipped.unit))
        .map(|skipped| skipped.count)
        .sum()
}

fn sizes(splits: &Splits) -> [usize; 3] {
    [Some(&splits.train), splits.val.as_ref(), splits.test.as_ref()]
        .map(|split| split.map_or(0, |it| it.len()))
}

#[track_caller]
fn assert_noted(splits: &Splits, words: &str) {
    let notes = splits.train.account().notes();
    assert!(notes.iter().any(|note| note.contains(words)), "{notes:?} lack {words:?}");
}

/// Opens `text` as a list of the pictures `0.png` to `15.png`.
fn list(loader: Loader, name: &str, text: &str) -> fatwood_datasets::Result<Splits> {
    let folder = pictures(&(0..16).map(|n| format!("{n}.png")).collect::<Vec<_>>());
    fs::write(folder.path().join(name), text).unwrap();
    loader.open(folder.path().join(name))
}

fn csv(text: &str) -> fatwood_datasets::Result<Splits> {
    list(Loader::new(), "list.csv", text)
}

fn lenient() -> Loader {
    Loader::new().skip_bad(true)
}

#[test]
fn every_file_among_class_folders_has_its_reason() {
    let folder = pictures(&["cat/a.png", "cat/.b.png", "dog/a.png", "stray.png"]);
    for name in ["fox/a.dcm", "fox/b.dcm", "dog/notes\n.txt", "README.md"] {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), "x").unwrap();
    }
    fs::create_dir(folder.path().join("owl")).unwrap();
    let info = Loader::new().info(&folder).unwrap();
    for (reason, unit, wanted) in [
        (Reason::Litter, Unit::File, 2),
        (Reason::UnknownFormat, Unit::File, 3),
        (Reason::Unlabelled, Unit::File, 1),
        (Reason::Empty, Unit::Folder, 1),
    ] {
        assert_eq!(count(&info.account, reason, unit), wanted, "{reason:?} in {}", info.account);
    }
    assert!(info.account.notes()[0].ends_with("no classes: fox"), "{}", info.account);
    assert!(info.account.to_string().contains("notes\\n.txt"), "{}", info.account);
    assert!(info.to_string().contains("skipped: 2 files of a format that is not read (.dcm)"), "{info}");
}

#[test]
fn splits_are_told_from_classes() {
    for (top, wanted, skipped) in [
        ("train2017 val2017", [2, 2, 0], 0),
        ("TrainSet TestSet", [2, 0, 2], 0),
        ("train dev eval", [2, 2, 2], 0),
        ("train test test_ood", [2, 0, 2], 2),
        ("train holdout", [2, 0, 0], 2),
    ] {
        let names =
            top.split(' ').flat_map(|split| ["ant", "bee"].map(|class| format!("{split}/{class}/a.png")));
        let splits = Loader::new().open(pictures(&names.collect::<Vec<_>>())).unwrap();
        assert_eq!((splits.train.classes().join(" "), sizes(&splits)), ("ant bee".into(), wanted), "{top}");
        assert_eq!(count(splits.train.account(), Reason::UnknownSplit, Unit::File), skipped, "{top}");
    }
    let splits = Loader::new().open(pictures(&["bullet_train/a.png", "test_tube/a.png"])).unwrap();
    assert_eq!((splits.train.classes().len(), splits.train.account()), (2, &Account::default()));
    let folds = pictures(&["a/ant/0.png", "a/bee/0.png", "b/ant/0.png", "b/bee/0.png"]);
    assert_noted(&Loader::new().open(folds).unwrap(), "each holds the folders ant, bee");
}

#[test]
fn unicode_forms_are_one_name() {
    let folder = pictures(&["train/cafe\u{301}/a.png", "train/tea/a.png", "val/caf\u{e9}/a.png"]);
    assert_eq!(Loader::new().open(folder).unwrap().val.unwrap().labels(), [0]);
    let folder = pictures(&["cafe\u{301}/a.png", "caf\u{e9}/b.png", "tea/a.png"]);
    assert_eq!(Loader::new().open(&folder).unwrap().train.labels(), [0, 0, 1]);
    fs::write(
        folder.path().join("list.csv"),
        "caf\u{e9}/a.png,\u{e9}\ncaf\u{e9}/b.png,e\u{301}\ntea/a.png,x",
    )
    .unwrap();
    let listed = lenient().open(folder.path().join("list.csv")).unwrap().train;
    assert_eq!(listed.counts(), [2, 1]);
}

#[cfg(target_os = "linux")]
#[test]
fn names_that_are_not_utf8_stay_apart() {
    use std::os::unix::ffi::OsStrExt;
    let names = [&b"train/\xb9\xb7/a.png"[..], b"train/\xc4\xf1/a.png", b"val/\xc4\xf1/a.png"];
    let splits = Loader::new().open(pictures(&names.map(std::ffi::OsStr::from_bytes))).unwrap();
    assert_eq!(splits.train.classes(), ["\\xb9\\xb7", "\\xc4\\xf1"]);
    assert_eq!(splits.val.unwrap().labels(), [1]);
    let lossy = Loader::new().open(pictures(&[std::ffi::OsStr::from_bytes(b"caf\xe9/a.png")])).unwrap();
    assert_eq!(lossy.train.with_classes(&["tea".into(), "caf\u{fffd}".into()]).unwrap().labels(), [1]);
}

#[test]
fn an_open_quote_swallows_no_rows() {
    for (rows, good) in [
        ("0.png,a,\"dark\n1.png,b,ok\n2.png,b,ok", 2),
        ("0.png,a,\"dark\n1.png,b,5\" wide\n2.png,b,ok", 2),
        ("0.png,a,\"dark\n1.png,b\n2.png,b,sharp\"", 2),
        ("0,a,\"dark\n1,b,ok\n2,b,sharp\"", 2),
        ("0.png,a,\"dark\n1.png,b,\"dim\n2.png,b,ok", 1),
    ] {
        let text = format!("file,label,notes\n{rows}\n");
        assert_refused(csv(&text), ErrorKind::InvalidData, &["line 2", "quote is left open", "--skip-bad"]);
        let train = list(lenient(), "list.csv", &text).unwrap().train;
        assert_eq!([train.len(), count(train.account(), Reason::Bad, Unit::Row)], [good, 3 - good], "{rows}");
    }
    assert_refused(
        csv("\"0.png,a\n1.png,b\n2.png,a\n"),
        ErrorKind::InvalidData,
        &["line 1", "quote is left open"],
    );
    let prose = "file,label,notes\n0.png,a,\"dark, dim,\r\n\r\nand \"\"odd\"\", see 1.png\"\n1.png,b,ok\n";
    assert_eq!(csv(prose).unwrap().train.len(), 2);
}

#[test]
fn rows_without_an_extension_are_not_titles() {
    for (top, titles) in [("file,animal\n", 0), ("", 0), ("Week 3\nBild,Tier\n", 2)] {
        let train = csv(&format!("{top}0,owl\n1,y\n2.png,cat\n3.png,dog\n")).unwrap().train;
        assert_eq!([train.len(), count(train.account(), Reason::Title, Unit::Row)], [4, titles], "{top}");
        assert_eq!(count(train.account(), Reason::Unlisted, Unit::File), 12);
    }
}

#[test]
fn what_is_no_class_does_not_become_one_unasked() {
    for missing in ["NaN", "nan", "#N/A", "NA", "NULL", "<NA>"] {
        let text = format!("0.png,na\n1.png,{missing}\n2.png,ki\n");
        assert_refused(csv(&text), ErrorKind::InvalidData, &["line 2", "has no label"]);
        assert_eq!(list(lenient(), "list.csv", &text).unwrap().train.classes(), ["ki", "na"]);
    }
    assert_noted(&csv("0.png,cat\n1.png,None\n").unwrap(), "\"None\" is read as a class");

    let rows: String = (0..16).map(|n| format!("{n}.png,4.{n}1\n")).collect();
    let text = format!("file,weight\n{rows}");
    assert_refused(csv(&text), ErrorKind::InvalidData, &["measurements", "--label-column"]);
    let asked = list(Loader::new().label_column("weight"), "list.csv", &text).unwrap();
    assert_eq!(asked.train.classes().len(), 16);
    assert_noted(&csv(&text.replace("4.", "")).unwrap(), "16 samples have 16 different labels");
    assert_refused(csv("age,kids,rooms,cars,price\n31,2,4,1,90\n"), ErrorKind::InvalidData, &["plain table"]);
    assert_noted(&csv("31,2,4,1,90\n").unwrap(), "picture of 2x2");
}

#[test]
fn slips_in_labels_are_noted() {
    for slip in ["big dog.", "big_dog", "ｂｉｇ dog"] {
        assert_noted(&csv(&format!("0.png,big dog\n1.png,{slip}\n")).unwrap(), "look alike");
    }
    assert_eq!(
        csv("0.png,C\n1.png,c\n2.png,C++\n3.png,v1.1\n4.png,v11").unwrap().train.account().notes().len(),
        0
    );
    assert_noted(&csv("0.png,cat,train\n1.png,dog,train\n2.png,owl,val").unwrap(), "no sample of owl");
    let pixels = "label,p0,p1,p2,p3\nabout 7,0,9,9,9\n1,9,0,9,9\n0,9,0,9,9\n";
    assert_eq!(list(lenient(), "list.csv", pixels).unwrap().train.labels(), [1, 0]);
}

#[test]
fn the_column_of_labels_can_be_chosen() {
    let text = "file,label,Größe\n0.png,cat,big\n1.png,dog,small\n";
    for column in ["größe", "3"] {
        assert_eq!(
            list(Loader::new().label_column(column), "list.csv", text).unwrap().train.classes(),
            ["big", "small"]
        );
    }
    let chosen = Loader::new().label_column("age");
    assert_refused(list(chosen.clone(), "list.csv", text), ErrorKind::InvalidArgument, &["\"age\"", "Größe"]);
    assert_refused(chosen.open(pictures(&["a/0.png", "b/0.png"])), ErrorKind::InvalidArgument, &["\"age\""]);
    let pixels = list(chosen, "list.csv", "sex,p0,p1,p2,p3,age\n1,0,10,20,255,7\n").unwrap();
    assert_eq!(pixels.train.labels(), [7]);
}

#[test]
fn json_lines_give_the_labels_unless_they_are_captions() {
    let folder = pictures(&["monday/a.png", "tuesday/b.png"]);
    let open = |key: &str| {
        let row = |file, label| format!("{{\"file_name\": \"{file}\", \"{key}\": \"{label}\"}}\n");
        fs::write(
            folder.path().join("metadata.jsonl"),
            row("monday/a.png", "bee") + &row("tuesday/b.png", "ant"),
        )
        .unwrap();
        Loader::new().open(&folder).unwrap().train
    };
    assert_eq!((open("label").classes().join(" "), open("label").labels()), ("ant bee".into(), &[1, 0][..]));
    let captioned = open("text");
    assert_eq!(captioned.classes(), ["monday", "tuesday"]);
    assert!(captioned.account().to_string().contains("metadata.jsonl"));
    for row in
        ["{\"file_name\": \"1.png\", \"label\": [1, 2]}", "{\"file_name\": \"1.png\"}", "{\"file_name\": "]
    {
        let text = format!("{{\"file_name\": \"0.png\", \"label\": 1}}\n{row}\n");
        assert_refused(list(Loader::new(), "metadata.jsonl", &text), ErrorKind::InvalidData, &["line 2"]);
    }
}

#[test]
fn lists_are_found_as_competitions_and_archives_lay_them_out() {
    let folder = pictures(&["data/train/a.png", "data/train/b.png", "data/test/c.png"]);
    let write = |name: &str, text: &str| fs::write(folder.path().join("data").join(name), text).unwrap();
    write("labels.csv", "train/a.png,x\ntrain/b.png,y\ntest/c.png,y\n");
    assert_noted(&Loader::new().open(&folder).unwrap(), "read as one split");
    fs::remove_file(folder.path().join("data/labels.csv")).unwrap();
    write("train.csv", "id,label\na,x\nb,y\n");
    write("test.csv", "id\nc\n");
    let splits = Loader::new().open(&folder).unwrap();
    assert_eq!((sizes(&splits), total(splits.train.account(), &[Unit::File])), ([2, 0, 0], 2));
}

#[test]
fn other_arrays_beside_class_folders_are_a_stray_file() {
    let folder = pictures(&["cat/a.png", "dog/a.png"]);
    let arrays = npz(zip::CompressionMethod::Stored, &[("features", &npy("|u1", &[1], &[0]))]);
    fs::write(folder.path().join("features.npz"), arrays).unwrap();
    let train = Loader::new().open(&folder).unwrap().train;
    assert_eq!([train.len(), total(train.account(), &[Unit::File])], [2, 1]);
}

#[test]
fn files_in_two_splits_are_noted() {
    let listed = csv("file,label,split\n0.png,a,train\n1.png,b,train\n./0.png,a,val\n2.png,b,val\n").unwrap();
    assert_noted(&listed, "the val split shares 1 of its files with train");
    let folder = pictures(&["train/a/0.png", "train/b/0.png", "test/a/0.png", "test/b/0.png"]);
    assert_eq!(Loader::new().open(&folder).unwrap().train.account(), &Account::default());
    fs::copy(folder.path().join("train/b/0.png"), folder.path().join("test/b/copy.png")).unwrap();
    assert_noted(&Loader::new().open(&folder).unwrap(), "copy.png (as ");
}

#[test]
fn a_held_out_table_of_pixels_numbers_its_classes_as_train_does() {
    let train = &b"label,p0,p1,p2,p3\nant,0,9,9,9\nbee,9,0,9,9\n"[..];
    let dev = b"label,p0,p1,p2,p3\nbee,9,0,9,9\n";
    let folder = folder(&[("train.csv", train), ("dev.csv", dev), ("extra.csv", dev)]);
    let val = Loader::new().open_split(&folder, Split::Val).unwrap();
    assert_eq!((val.labels(), count(val.account(), Reason::UnknownSplit, Unit::File)), (&[1][..], 1));
}

#[test]
fn an_endless_line_is_refused() {
    let text = format!("file,label\n0.png,cat\n{}", ",".repeat(5 << 20));
    assert_refused(
        list(lenient(), "list.csv", &text),
        ErrorKind::InvalidData,
        &["list.csv", "line 3 is longer"],
    );
}

#[cfg(unix)]
#[test]
fn a_pipe_among_the_pictures_is_unreadable() {
    let folder = pictures(&["cat/a.png", "dog/a.png"]);
    for name in ["cat/camera.png", "dog/camera.mp4"] {
        assert!(
            std::process::Command::new("mkfifo").arg(folder.path().join(name)).status().unwrap().success()
        );
    }
    let all = Loader::new().open(&folder).unwrap().train;
    assert_refused(all.survey().require_readable(), ErrorKind::InvalidData, &["camera.png", "camera.mp4"]);
    assert_eq!(lenient().open(&folder).unwrap().train.counts(), [1, 1]);
}

/// The row for the picture `n`, damaged in the way that `damage` numbers.
fn damaged_row(n: usize, damage: usize) -> String {
    let class = ["cat", "dog"][n % 2];
    match damage {
        0 => format!("{n}.png,{class},train,\"open"),
        1 => format!("{n}.png,{class},train,closed\""),
        2 => format!("{n}.png,\"{class},train,"),
        3 => format!("\"{n}.png,{class},train,"),
        4 => format!("{n},{class},train,"),
        5 => format!("{n}.png,NaN,train,"),
        6 => format!("{n}.png,,test,"),
        7 => format!("{n}.png"),
        8 => format!("{n}.png,{class},train,too,many"),
        9 => format!("gone{n}.png,{class},train,"),
        10 => format!("./0.png,{class},train,"),
        11 => format!("{n}.png,{class},elsewhere,"),
        12 => format!("{n}.png,{class},train_extra,"),
        13 => format!("{n}.png,{class},dev,"),
        14 => format!("{n}.png,{class},train,\"two\nlines\""),
        15 => "file,label,split,notes".into(),
        16 => format!("broken.png,{class},train,"),
        _ => format!("{n}.png,{class},train,ok"),
    }
}

fn damage_file(root: &Path, file: &Path, damage: usize) {
    let name = file.file_name().unwrap();
    let moved = match damage {
        0 => file.with_extension("jxl"),
        1 => file.with_extension(""),
        2 => file.with_file_name(format!(".{}", name.display())),
        3 => root.join(name),
        4 => root.join("train").join(name),
        5 => root.join("extra/cat").join(name),
        6 => root.join("test").join(name),
        7 => root.join("train/fox").join(name).with_extension("dcm"),
        8 => return fs::write(file, "no picture").unwrap(),
        _ => return,
    };
    fs::create_dir_all(moved.parent().unwrap()).unwrap();
    fs::rename(file, moved).unwrap();
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn rows_used_and_rows_reported_are_the_rows_present(
        damages in prop::collection::vec(0..24usize, 1..8),
        separator in "[,;\t]",
        line_end in "\n|\r\n|\r|\n\n",
    ) {
        // The first rows are whole, so that the table has a training split with both classes.
        let damages: Vec<_> = [99; 4].into_iter().chain(damages).collect();
        let rows: Vec<_> = damages.iter().enumerate().map(|(n, &damage)| damaged_row(n, damage)).collect();
        let text = format!("file,label,split,notes\n{}", rows.join("\n")).replace(',', &separator).replace('\n', &line_end);
        let folder = pictures(&(0..rows.len()).map(|n| format!("{n}.png")).collect::<Vec<_>>());
        fs::write(folder.path().join("broken.png"), "no picture").unwrap();
        fs::write(folder.path().join("list.csv"), text).unwrap();
        for loader in [lenient(), Loader::new()] {
            match loader.open(folder.path().join("list.csv")) {
                Ok(splits) => {
                    let reported = total(splits.train.account(), &[Unit::Row, Unit::Sample]);
                    prop_assert_eq!(sizes(&splits).iter().sum::<usize>() + reported, rows.len(), "{}", splits.train.account());
                }
                // Such an error cannot come where bad rows are skipped.
                Err(error) => prop_assert!(error.to_string().contains("--skip-bad"), "{error}"),
            }
        }
    }

    #[test]
    fn files_used_and_files_reported_are_the_files_present(damages in prop::collection::vec(0..12usize, 1..6)) {
        let folders = ["train/cat", "train/dog", "val/cat", "val/dog"];
        let names: Vec<_> = (0..12 + damages.len()).map(|n| format!("{}/{n}.png", folders[n % 4])).collect();
        let folder = pictures(&names);
        for (name, &damage) in names[12..].iter().zip(&damages) {
            damage_file(folder.path(), &folder.path().join(name), damage);
        }
        for loader in [lenient(), Loader::new()] {
            let splits = loader.open(&folder).unwrap();
            let reported = total(splits.train.account(), &[Unit::File, Unit::Sample]);
            prop_assert_eq!(sizes(&splits).iter().sum::<usize>() + reported, names.len(), "{}", splits.train.account());
        }
    }
}
