use fatwood_images::ndarray::arr3;
use fatwood_images::{ErrorKind, Format, Frame, Pixels, distinct_colour, draw_dot, list_frames};

use crate::support::{assert_refused, card, deep};

#[test]
fn netpbm_is_read_as_text_and_as_bytes() {
    let grey = arr3(&[[[255; 3], [0; 3]]]);
    let colour = arr3(&[[[255, 0, 51], [0, 102, 0]]]);
    for (bytes, wanted) in [
        (&b"P1\n2 1\n01"[..], &grey),
        (b"P2\r\n# made by hand\r\n2 1\r\n15\r\n15 0\r\n", &grey),
        (b"P3 2 1 5\n5 0 1  0 2 0\n", &colour),
        (b"P4\n2 1\n\x40", &grey),
        (b"P5\n2 1\n1023\n\x03\xff\0\0", &grey),
        (b"P6\n2 1\n255\n\xff\0\x33\0\x66\0", &colour),
        (
            b"P7\nWIDTH 2\nHEIGHT 1\nDEPTH 2\nMAXVAL 255\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\n\xff\0\0\xff",
            &grey,
        ),
    ] {
        let frame = Frame::decode(bytes).unwrap();
        assert_eq!(frame.view(), wanted);
        assert_eq!(frame.was_grey(), wanted == grey);
    }
    assert_eq!(deep(b"P5 1 1 65535\n\x03\xe8").unwrap(), Pixels::U16(arr3(&[[[1000; 3]]])));
    assert_refused(b"P6\n2 1\n255\n\xff\0\x33", ErrorKind::InvalidData, "cut off");
    assert_refused(b"P1,P2,label\n", ErrorKind::InvalidData, "not a JPEG");
}

#[test]
fn a_drawing_is_saved_as_its_extension_says() {
    let folder = tempfile::tempdir().unwrap();
    let mut frame = card([9, 9]);
    draw_dot(&mut frame.view_mut(), [8.0, 0.0], 2.0, distinct_colour(0));
    assert_eq!([0, 1, 2].map(|channel| frame.view()[[0, 8, channel]]), [255, 0, 0]);
    assert_eq!(frame.view()[[8, 0, 0]], card([9, 9]).view()[[8, 0, 0]]);

    for (name, format) in [("a.PNG", Format::Png), ("b.webp", Format::WebP), ("c.tif", Format::Tiff)] {
        let path = folder.path().join(name);
        frame.save(&path).unwrap();
        assert_eq!(Format::of(&std::fs::read(&path).unwrap()), Some(format));
        assert_eq!(Frame::open(&path).unwrap(), frame);
    }
    assert_eq!(frame.save(folder.path().join("d.heic")).unwrap_err().kind(), ErrorKind::Unsupported);
    std::fs::create_dir(folder.path().join("e.png")).unwrap();
    assert_eq!(frame.save(folder.path().join("e.png")).unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(list_frames(folder.path()).unwrap().len(), 3);
}
