//! Class folders, and lists of files.

use std::fs;

use fatwood_datasets::{Collection, ErrorKind, Loader, Split};

use crate::support::{as_people_save, assert_refused, pictures};

/// Each sample as `value:class`.
fn contents(samples: &Collection) -> String {
    let value = |index| samples.frame(index).unwrap().view()[[0, 0, 0]];
    let each = samples.labels().iter().enumerate();
    each.map(|(index, &label)| format!("{}:{}", value(index), samples.classes()[label as usize]))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn splits_match_their_classes_by_name_and_litter_is_skipped() {
    let folder = pictures(&[
        "Train/cat/b.png",
        "Train/cat/more/a.PNG",
        "Train/dog/a.png",
        "valid/Dog/a.png",
        "Train/cat/._b.png",
        "Train/.ipynb_checkpoints/a.png",
        "__MACOSX/Train/cat/b.png",
    ]);
    fs::write(folder.path().join("Train/dog/Thumbs.db"), "x").unwrap();
    let splits = Loader::new().open(&folder).unwrap();
    assert_eq!(contents(&splits.train), "0:cat 1:cat 2:dog");
    assert_eq!(
        splits.val.as_ref().map(|val| (contents(val), val.labels())),
        Some(("3:dog".into(), &[1][..]))
    );
    assert!(splits.test.is_none());
}

#[test]
fn folders_that_give_no_sure_labels_are_refused() {
    for (names, cause) in [
        (&["a.png", "b.png"][..], "no labels"),
        (&["train/a.png", "test/b.png"], "no labels"),
        (&["train/cat/a.png", "val/owl/a.png"], "\"owl\""),
        (&["train/cat/a.png", "val/cat/a.png", "validation/cat/a.png"], "could both be"),
    ] {
        assert_refused(Loader::new().open(pictures(names)), ErrorKind::InvalidData, &[cause]);
    }
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let folder = pictures(&["images/b.png", "images/é 1.png", "images/c.png"]);
    let others = [
        "b.png,dog\né 1.png,cat\nc.png,dog",
        "id,breed\nb,dog\né 1,cat\nc,dog\nb,dog",
        ",Class,Path\n0,dog,images\\b.png\n1,cat,images\\é 1.png\n2,dog,images\\c.png",
    ];
    let lists = as_people_save("file,label\nb.png,dog\né 1.png,cat\nc.png,dog\n");
    for bytes in lists.into_iter().chain(others.map(Vec::from)) {
        fs::write(folder.path().join("labels.csv"), &bytes).unwrap();
        let splits =
            Loader::new().open(&folder).unwrap_or_else(|error| panic!("{}: {error}", bytes.escape_ascii()));
        assert_eq!(contents(&splits.train), "0:dog 1:cat 2:dog", "{}", bytes.escape_ascii());
    }
}

#[test]
fn a_list_may_name_splits_and_may_not_be_ambiguous() {
    let folder = pictures(&["a.png", "b.png", "c.png"]);
    let open = |list: &[u8]| {
        fs::write(folder.path().join("list.csv"), list).unwrap();
        Loader::new().open(folder.path().join("list.csv"))
    };
    let splits = open(b"file,label,split\na.png,10,train\nb.png,9,TRAIN\nc.png,10,test").unwrap();
    assert_eq!(splits.train.classes(), ["9", "10"]);
    assert_eq!([splits.train, splits.test.unwrap()].each_ref().map(contents), ["0:10 1:9", "2:10"]);
    assert_eq!(contents(&open(b"a.png,Cat\nb.png,cat\nc.png,cat").unwrap().train), "0:cat 1:cat 2:cat");
    for (list, cause) in [
        (&b"file,label\na.png,cat\na.png,dog"[..], "one label"),
        (b"file,label\na.png,cat\nb.png,", "line 3: b.png has no label"),
        (b"file,label\na.png,cat\nb.png,dog, small\nc.png,cat", "in quotes"),
        (b"file,label\na.png,caf\xe9", "not UTF-8"),
        (b"file,colour,size\na.png,red,big", "2 columns"),
    ] {
        assert_refused(open(list), ErrorKind::InvalidData, &["list.csv", cause]);
    }
}

#[test]
fn info_counts_and_names_what_is_unreadable() {
    let folder = pictures(&["cat/a.png", "cat/b.png", "dog/a.png"]);
    fs::write(folder.path().join("dog/bad.jpg"), "<html>").unwrap();
    let info = Loader::new().info(&folder).unwrap();
    assert_eq!(info.counts(), [("cat", vec![2]), ("dog", vec![2])]);
    let text = info.to_string();
    assert!(
        ["3 sizes from 6x8 to 8x8", "unreadable: 1", "bad.jpg"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    // The middle of the second class's first tile.
    assert_eq!(info.contact_sheet().unwrap().view()[[180, 52, 0]], 2);
}

#[test]
fn a_held_out_share_is_stratified_and_seeded() {
    let names: Vec<_> = (0..31).map(|n| format!("{}/{n}.png", ["a", "a", "b", "c"][n / 10])).collect();
    let folder = pictures(&names);
    let all = Loader::new().open_split(&folder, Split::Train).unwrap();
    let [(rest, held), (_, again), (_, other)] = [1, 1, 2].map(|seed| all.hold_out(0.2, seed).unwrap());
    assert_eq!((rest.counts(), held.counts()), (vec![16, 8, 1], vec![4, 2, 0]));
    assert!(held.fingerprint() == again.fingerprint() && held.fingerprint() != other.fingerprint());
    assert!((0..held.len()).all(|one| (0..rest.len()).all(|other| held.name(one) != rest.name(other))));
}
