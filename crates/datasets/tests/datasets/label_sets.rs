//! Tables whose samples have any number of labels.

use std::fs;

use fatwood_datasets::{Collection, ErrorKind, Loader, Result, Split};
use proptest::prelude::*;

use crate::support::{as_people_save, assert_refused, pictures, seeded};

/// What every form of the table says.
const WANTED: &str = "cat+hot dog, cat, , cat+hot dog+owl";

fn loader() -> Loader {
    Loader::new().multi_label(true)
}

fn open(loader: Loader, name: &str, table: impl AsRef<[u8]>) -> Result<Collection> {
    let folder = pictures(&["a.png", "b.png", "c.png", "d.png"]);
    fs::write(folder.path().join(name), table).unwrap();
    Ok(loader.open(&folder)?.train)
}

fn told(samples: &Collection) -> String {
    let names = |index| {
        let mut names: Vec<_> = samples
            .labels_of(index)
            .iter()
            .map(|&label| samples.classes()[label as usize].to_lowercase())
            .collect();
        names.sort();
        names.join("+")
    };
    (0..samples.len()).map(names).collect::<Vec<_>>().join(", ")
}

/// A list with these cells for its four files.
fn of_cells(cells: [&str; 4]) -> String {
    let row = |(file, cell): (char, &str)| format!("{file}.png,\"{}\"\n", cell.replace('"', "\"\""));
    "file,tags\n".to_owned() + &"abcd".chars().zip(cells).map(row).collect::<String>()
}

#[test]
fn a_cell_lists_labels_as_people_and_programs_write_them() {
    for cells in [
        ["cat;hot dog", "cat", "", "owl;cat;hot dog"],
        ["Cat ; hot dog;", "cat;cat", ";", "owl; cat; hot dog"],
        ["cat|hot dog", "cat", "", "owl|cat|hot dog"],
        ["cat, hot dog", "cat", "", "owl,cat,hot dog"],
        [r#"["cat", "hot dog"]"#, r#"["cat"]"#, "[]", r#"["owl", "cat", "hot dog"]"#],
        ["['cat', 'hot dog']", "('cat',)", "set()", "{'owl', \"cat\", 'hot dog'}"],
        ["['cat' 'hot dog']", "[np.str_('cat')]", "[]", "['owl' 'cat'\n 'hot dog']"],
        ["{cat,\"hot dog\"}", "{cat}", "{}", "[owl, cat, hot dog]"],
    ] {
        assert_eq!(told(&open(loader(), "list.csv", of_cells(cells)).unwrap()), WANTED, "{cells:?}");
    }
    for (cells, wanted) in [
        (["red, ripe;big", "big", "", "red, ripe"], "big+red, ripe, big, , red, ripe"),
        (["haze road", "road", "road haze", "haze"], "haze+road, road, haze+road, haze"),
        (["hot dog", "dog", "cat", ""], "hot dog, dog, cat, "),
        (["16 0", "7", "", "7 1.0"], "0+16, 7, , 1+7"),
        (["[0 2]", "[1]", "[]", "[1, 0]"], "0+2, 1, , 0+1"),
        (["[1, 0, 1]", "[0. 1. 0.]", "[0, 0, 0]", "[1.0, 1.0, 0.0]"], "0+2, 1, , 0+1"),
    ] {
        assert_eq!(told(&open(loader(), "list.csv", of_cells(cells)).unwrap()), wanted, "{cells:?}");
    }
}

#[test]
fn labels_may_have_columns_or_rows_of_their_own() {
    let flags =
        "image,owl,cat,hot dog,day\na.png,0,1,1,mon\nb.png,0,1,0,tue\nc.png,0,0,0,wed\nd.png,1,1,1,thu\n";
    for table in as_people_save(flags) {
        let samples = open(loader(), "list.csv", &table).unwrap();
        assert_eq!((told(&samples), samples.counts()), (WANTED.into(), vec![1, 3, 2]), "{table:?}");
        assert!(samples.account().notes()[0].to_lowercase().contains("owl, cat, hot dog, and not day"));
    }
    for table in [
        ",id,owl,cat,hot dog\n0,a,False,True,1.0\n1,b,False,True,0.0\n2,c,False,False,0.0\n3,d,True,True,1.0\n",
        "file,owl,cat,hot dog\na.png,,x,X\nb.png,,x\nc.png\nd.png,x,x,x\n",
        "file,owl,cat,hot dog\na.png,-1,1,1\nb.png,-1,1,-1\nc.png,-1,-1,-1\nd.png,1,1,1\n",
        "file,label1,label2,label3\na.png,cat,hot dog,\nb.png,cat,,\nc.png,,,\nd.png,owl,cat,hot dog\n",
        "a.png,cat,hot dog\nb.png,cat\nc.png\nd.png,owl,cat,hot dog\n",
        "a.png,cat;hot dog\nb.png,cat\nc.png,\nd.png,owl;cat;hot dog\n",
        "file,label\na.png,cat\nb.png,cat\nc.png,\nd.png,owl\na.png,hot dog\nd.png,cat;hot dog\n",
    ] {
        assert_eq!(told(&open(loader(), "list.csv", table).unwrap()), WANTED, "{table}");
    }
    assert_eq!(
        told(&open(loader().label_column("Owl,4"), "list.csv", flags).unwrap()),
        "hot dog, , , hot dog+owl"
    );
}

#[test]
fn json_lines_have_lists_objects_or_a_key_for_each_label() {
    for values in [
        [
            r#""labels": ["cat", "hot dog"]"#,
            r#""labels": "cat""#,
            r#""labels": []"#,
            r#""labels": "owl;cat;hot dog""#,
        ],
        [
            r#""tags": {"cat": true, "hot dog": 1}"#,
            r#""tags": {"cat": 1, "owl": 0}"#,
            r#""tags": {}"#,
            r#""tags": {"cat": true, "hot dog": true, "owl": true}"#,
        ],
        [
            r#""cat": true, "hot dog": 1"#,
            r#""cat": 1"#,
            r#""owl": false"#,
            r#""cat": 1, "hot dog": 1, "owl": true"#,
        ],
    ] {
        let line =
            |(file, value)| format!("{{\"file_name\": \"{file}.png\", \"text\": \"a {file}\", {value}}}\n");
        let lines: String = "abcd".chars().zip(values).map(line).collect();
        assert_eq!(told(&open(loader(), "metadata.jsonl", &lines).unwrap()), WANTED, "{lines}");
    }
}

#[test]
fn what_is_unclear_is_refused_or_counted() {
    for (table, words) in [
        (of_cells(["cat", "NaN", "", "owl"]), ["line 3", "only an empty cell means none"]),
        (of_cells(["[1, 0, 1]", "[0, 1]", "[0, 0, 0]", "[1, 1, 0]"]), ["line 3", "2 of the 3"]),
        (of_cells(["['cat']", "['owl", "[]", "[]"]), ["line 3", "not closed"]),
        (
            "file,cat,owl\na.png,1,0\nb.png,-1,1\nc.png,0,0\nd.png,1,1\n".into(),
            ["line 3", "\"-1\" for \"cat\""],
        ),
        (
            "file,cat,owl\na.png,1,0\nb.png,1,2\nc.png,0,0\nd.png,1,1\n".into(),
            ["line 3", "\"2\" for \"owl\""],
        ),
        ("file,tags\na.png,cat\nb.png,cat,owl\nc.png,\nd.png,owl\n".into(), ["line 3", "3 cells, not 2"]),
    ] {
        assert_refused(open(loader(), "list.csv", &table), ErrorKind::InvalidData, &words);
        assert_eq!(open(loader().skip_bad(true), "list.csv", &table).unwrap().len(), 3, "{table}");
    }
    assert_refused(open(loader(), "list.csv", of_cells([""; 4])), ErrorKind::InvalidData, &["no labels"]);
    let unknown = open(loader().label_column("tags,owl"), "list.csv", of_cells(["cat"; 4]));
    assert_refused(unknown, ErrorKind::InvalidArgument, &["no column \"owl\""]);
    let samples = open(loader(), "list.csv", of_cells(["cat"; 4])).unwrap();
    assert_refused(samples.to_dataset(), ErrorKind::Unsupported, &["one label for each sample"]);
}

#[test]
fn an_empty_cell_beside_zeros_is_taken_for_no_with_a_warning() {
    for (no, is_warned_of) in [("0", true), ("", false)] {
        let table = format!("file,cat,owl\na.png,1,{no}\nb.png,,1\nc.png,{no},{no}\nd.png,1,1\n");
        let samples = open(loader(), "list.csv", table).unwrap();
        assert_eq!(told(&samples), "cat, owl, , cat+owl");
        assert_eq!(samples.account().notes().concat().contains("the empty cells of cat are"), is_warned_of);
    }
}

#[test]
fn held_out_samples_follow_the_training_ones() {
    let folder = pictures(&["a.png", "b.png", "c.png", "d.png", "e.png", "f.png"]);
    fs::write(folder.path().join("train.csv"), of_cells(["haze road", "road", "road haze", "haze"])).unwrap();
    fs::write(folder.path().join("val.csv"), "file,tags\ne.png,road haze\n").unwrap();
    fs::write(folder.path().join("test.csv"), "file,tags\nf.png,\n").unwrap();
    let splits = loader().open(&folder).unwrap();
    assert!(splits.test.is_none());
    assert_eq!(told(&splits.val.unwrap()), "haze+road");
    let val = loader().open_split(&folder, Split::Val).unwrap();
    assert_eq!(val.with_classes(&["road", "sea", "haze"].map(String::from)).unwrap().labels_of(0), [0, 2]);

    let relabelled = |last| splits.train.with_label_sets([vec![0], vec![0, 1], vec![0], last]).unwrap();
    assert_ne!(relabelled(vec![]).fingerprint(), relabelled(vec![0]).fingerprint());
    let (rest, held) = relabelled(vec![1, 0]).hold_out(0.5, 0).unwrap();
    assert_eq!((rest.counts(), held.counts()), (vec![2, 1], vec![2, 1]));
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_has_lists_text_or_a_column_for_each_label() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/sets.parquet");
    assert_eq!(loader().open(path).unwrap().train.classes(), ["owl", "cat", "hot dog"]);
    for column in ["labels", "names", "joined", "hot", "cat,owl,hot dog"] {
        let samples = loader().label_column(column).open(path).unwrap().train;
        assert_eq!(
            (told(&samples), samples.frame(3).unwrap().view()[[0, 0, 0]]),
            (WANTED.into(), 103),
            "{column}"
        );
    }
    assert_refused(loader().label_column("gaps").open(path), ErrorKind::InvalidData, &["row 1 has \"null\""]);
    assert_refused(Loader::new().open(path), ErrorKind::InvalidData, &["--multi-label"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_cell_loses_a_row_in_silence(cell in r#"[\[\]{}()'"\\;,| :01aé-]{0,9}"#) {
        if let Ok(samples) = open(loader(), "list.csv", of_cells(["cat;owl", &cell, "", "owl"])) {
            prop_assert_eq!((samples.len(), samples.labels_of(0).len()), (4, 2));
        }
    }
}
