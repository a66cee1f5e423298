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
        "p3,p2,p1,p0,label\n255,20,10,0,7\n1,2,3,4,1\n",
        "label,p10,p11,p8,p9\n7,20,255,0,10\n1,2,1,4,3\n",
        "V1,V10,V11,V8,V9\n7,20,255,0,10\n1,2,1,4,3\n",
        "p0,p1,p2,p3,animal,id\n0,10,20,255,7,0\n4,3,2,1,1,1\n",
        "label,p0,p1,p2,p3,remarks\n7,0,10,20,255,checked\n1,4,3,2,1,\n",
        "label,1x1,1x2,2x1,2x2\n7,0,10,20,255\n1,4,3,2,1\n",
        "label,x0y0,x1y0,x0y1,x1y1\n-,-,-,-,-\n7,0,10,20,255\n1,4,3,2,1\n",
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
        (",4,3,2,1", "the label is empty"),
        ("1,4,3,2,", "column 5"),
    ] {
        let text = format!("{PIXELS}\n{row}\n").replace('\n', "\r\n");
        assert_refused(read(text.as_bytes()), ErrorKind::InvalidData, &["digits.csv, line 5", cause]);
    }
    assert_refused(read(b"p0,p1,p2,p3\n1,2,3,9\n"), ErrorKind::InvalidData, &["no label"]);
}

#[test]
fn a_header_that_leaves_doubt_is_refused() {
    for (text, cause) in [
        ("label,1x1,2x2,1x2,2x1\n7,0,10,20,255\n", "\"1x2\" follows \"2x2\""),
        ("label,p0,p1,p1,p3\n7,0,10,20,255\n", "\"p1\" follows \"p1\""),
        ("age,p0,p1,p2,p3,sex\n7,0,10,20,255,1\n", "2 columns could hold the labels"),
        ("label,r0,r1,r2,r3,g0,g1,g2,g3,b0,b1,b2,b3\n7,5,5,5,5,6,6,6,6,9,9,9,9\n", "13 columns"),
    ] {
        assert_refused(read(text.as_bytes()), ErrorKind::InvalidData, &["digits.csv", cause]);
    }
}

#[test]
fn padding_makes_no_class_of_its_own() {
    let data = read(b"label,p0,p1,p2,p3\ncat\0\0,0,10,20,255\ncat,4,3,2,1\n").unwrap();
    assert_eq!(data.classes, ["cat"]);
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
