use fatwood_images::ndarray::Array3;
use fatwood_images::{ErrorKind, Format, Frame};

use crate::support::{assert_refused, card, segment};

const END: &[u8] = b"\xff\xd9";

#[test]
fn only_the_end_marker_may_be_missing() {
    let whole = card([24, 40]).encode(Format::Jpeg).unwrap();
    let unended = whole.strip_suffix(END).unwrap();
    let other = card([8, 8]).encode(Format::Jpeg).unwrap();
    for trailer in
        [&b""[..], b"\xff", b"\0\0\x01\x0aMaker_Data\0\0", &[0; 999], b"SEF\xff\x3a\x7f\x7f", &other]
    {
        assert_eq!(Frame::decode(&[unended, trailer].concat()).unwrap(), Frame::decode(&whole).unwrap());
    }
    let scan = whole.windows(2).position(|marker| marker == b"\xff\xda").unwrap();
    for len in scan..unended.len() {
        assert_refused(&whole[..len], ErrorKind::InvalidData, "cut off");
    }
    // A download that was given its room in advance, and a second picture after the cut.
    for filling in [&[0; 9999][..], &other] {
        assert_refused(&[&whole[..unended.len() - 20], filling].concat(), ErrorKind::InvalidData, "cut off");
    }
}

#[test]
fn a_progressive_jpeg_needs_its_last_scan() {
    // One grey block. Each table has one code, 0: for a mean of four bits, and for the end of the block.
    let table = |class, symbol| segment(0xc4, &[&[class, 1][..], &[0; 15], &[symbol]].concat());
    let scan = |first, last| [segment(0xda, &[1, 1, 0, first, last, 0]), vec![0b0111_1111]].concat();
    let parts = [
        b"\xff\xd8".to_vec(),
        segment(0xdb, &[&[0][..], &[8; 64]].concat()),
        segment(0xc2, &[8, 0, 8, 0, 8, 1, 1, 0x11, 0]),
        table(0x00, 4),
        table(0x10, 0),
        scan(0, 0),
        scan(1, 5),
        scan(6, 63),
    ];
    let unended = parts.concat();
    assert_eq!(Frame::decode(&unended).unwrap().view(), Array3::from_elem((8, 8, 3), 128 + 15));
    for cut in [&parts[..7].concat()[..], &unended[..unended.len() - 1]] {
        assert_refused(cut, ErrorKind::InvalidData, "cut off");
    }
}
