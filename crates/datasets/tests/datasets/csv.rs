use fatwood_datasets::{Dataset, ErrorKind, Result, Split, load};
use proptest::prelude::*;

use crate::support::{as_people_save, assert_refused, folder, gzip, seeded};

const PIXELS: &str = "label,p0,p1,p2,p3\n7,0,10,20,255\n1,4,3,2,1\n";

fn read(bytes: &[u8]) -> Result<Dataset> {
    load(folder(&[("digits.csv", bytes)]).path().join("digits.csv"), Split::Train)
}

#[test]
fn pixels_read_the_same_however_they_were_saved() {
    let others = [
        "7,0,10,20,255\n1,4,3,2,1",
        "p0,p1,p2,p3,label\n0,10,20,255,7\n4,3,2,1,1\n",
        ",label,0,1,2,3\n0,7.0,0.0,10.0,20.0,255.0\n1,1.0,4.0,3.0,2.0,1.0\n",
    ];
    let others = others.map(Vec::from).into_iter().chain([gzip(PIXELS.as_bytes())]);
    for bytes in as_people_save(PIXELS).into_iter().chain(others) {
        let data = read(&bytes).unwrap_or_else(|error| panic!("{}: {error}", bytes.escape_ascii()));
        assert_eq!((data.images.shape(), data.labels.to_vec()), (&[2, 2, 2][..], vec![7, 1]));
        assert_eq!(data.images.as_u8().unwrap().as_slice().unwrap(), [0, 10, 20, 255, 4, 3, 2, 1]);
    }
}

#[test]
fn a_bad_row_is_named_by_its_line() {
    for (row, cause) in [
        ("1,4,3,2", "4 values"),
        ("1,4,3,2,256", "\"256\""),
        ("1,4,3,0.5,1", "column 4"),
        ("-1,4,3,2,1", "the label"),
        ("cat,4,3,2,1", "the label"),
    ] {
        let text = format!("{PIXELS}\n{row}\n").replace('\n', "\r\n");
        assert_refused(read(text.as_bytes()), ErrorKind::InvalidData, &["digits.csv, line 5", cause]);
    }
    assert_refused(read(b"p0,p1,p2,p3\n1,2,3,9\n"), ErrorKind::InvalidData, &["no label"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_table_gives_paired_arrays_or_an_error(text in "(label|id|a\\.png|[0-9]{1,3}|[,,,;\t\n\n\r\".-]){0,60}") {
        if let Ok(data) = read(text.as_bytes()) {
            prop_assert_eq!(data.images.shape()[0], data.labels.len());
        }
    }
}
