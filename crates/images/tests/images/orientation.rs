use std::fs;

use fatwood_images::ndarray::{Array3, s};
use fatwood_images::{Decoder, Format, Frame};

use crate::support::{card, deflated, segment, with_chunk};
use crate::tiff_file::TiffFile;

const SIZE: [usize; 2] = [8, 16];

fn exif(number: usize, kind: u16, big_endian: bool) -> Vec<u8> {
    let mut file = TiffFile::new(SIZE, 2, 3, 8).typed(274, kind, [number]);
    file.big_endian = big_endian;
    file.bytes(&[])
}

fn signed(exif: &[u8]) -> Vec<u8> {
    [b"Exif\0\0", exif].concat()
}

fn jpeg(segments: &[&[u8]]) -> Vec<u8> {
    let plain = card(SIZE).encode(Format::Jpeg).unwrap();
    let segments: Vec<u8> = segments.iter().flat_map(|body| segment(0xe1, body)).collect();
    [&plain[..2], &segments, &plain[2..]].concat()
}

fn jpeg_xmp(packet: &str) -> Vec<u8> {
    format!("http://ns.adobe.com/xap/1.0/\0{packet}").into_bytes()
}

fn webp(name: &[u8], flag: u8, body: &[u8]) -> Vec<u8> {
    let chunk = |name: &[u8], body: &[u8]| {
        [name, &(body.len() as u32).to_le_bytes(), body, &vec![0; body.len() % 2]].concat()
    };
    let extended = chunk(b"VP8X", &[flag, 0, 0, 0, SIZE[1] as u8 - 1, 0, 0, SIZE[0] as u8 - 1, 0, 0]);
    let plain = card(SIZE).encode(Format::WebP).unwrap();
    chunk(b"RIFF", &[b"WEBP", &extended[..], &plain[12..], &chunk(name, body)].concat())
}

/// One file for each way of stating orientation `number`.
fn files(number: usize) -> Vec<Vec<u8>> {
    let short = exif(number, 3, false);
    let element =
        format!("<rdf:Description><tiff:Orientation>\n {number}</tiff:Orientation></rdf:Description>");
    let attribute = format!("<rdf:Description tiff:Orientation = '{number}'/>");
    let plain_png = card(SIZE).encode(Format::Png).unwrap();
    let png = |name: &[u8], parts: &[&[u8]], late| with_chunk(&plain_png, name, &parts.concat(), late);
    let hex: String = signed(&short).iter().map(|byte| format!("{byte:02x}")).collect();
    let profile = format!("\nexif\n{:8}\n{}\n{}\n", hex.len() / 2, &hex[..72], &hex[72..]);
    let tiff = TiffFile::new(SIZE, 2, 3, 8);
    let pixels = [card(SIZE).view().iter().copied().collect()];
    vec![
        jpeg(&[&signed(&short)]),
        jpeg(&[&signed(&exif(number, 3, true))]),
        jpeg(&[&signed(&exif(number, 4, true))]),
        jpeg(&[&signed(&exif(number, 1, true))]),
        jpeg(&[&jpeg_xmp(&element)]),
        jpeg(&[&signed(&tiff.bytes(&[])), &jpeg_xmp(&attribute)]),
        jpeg(&[&signed(&short), &signed(b"the rest of a long block")]),
        jpeg(&[&jpeg_xmp("<tiff:Orientation>3</tiff:Orientation>"), &signed(&short)]),
        png(b"eXIf", &[&short], false),
        png(b"eXIf", &[&signed(&short)], true),
        png(b"iTXt", &[b"XML:com.adobe.xmp\0\0\0\0\0", element.as_bytes()], false),
        png(b"iTXt", &[b"XML:com.adobe.xmp\0\x01\0en\0\0", &deflated(attribute.as_bytes())], true),
        png(b"tEXt", &[b"Raw profile type exif\0", profile.as_bytes()], true),
        png(b"zTXt", &[b"Raw profile type APP1\0\0", &deflated(profile.as_bytes())], false),
        webp(b"EXIF", 8, &short),
        webp(b"EXIF", 8, &signed(&short)),
        webp(b"XMP ", 4, attribute.as_bytes()),
        tiff.clone().tag(274, [number]).bytes(&pixels),
        tiff.clone().typed(700, 1, element.bytes().map(usize::from)).bytes(&pixels),
        tiff.typed(700, 7, attribute.bytes().map(usize::from)).bytes(&pixels),
    ]
}

fn upright(number: usize) -> Array3<u8> {
    let stored = card(SIZE).into_array();
    let turned = if number > 4 { stored.permuted_axes([1, 0, 2]) } else { stored };
    let [down, across] = [[1, 1], [1, -1], [-1, -1], [-1, 1]][(number - 1) % 4];
    turned.slice(s![..;down, ..;across, ..]).to_owned()
}

#[test]
fn every_way_of_stating_each_orientation_is_followed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for number in 1..=8 {
        let wanted = upright(number);
        for (way, bytes) in files(number).iter().enumerate() {
            fs::write(&file, bytes).unwrap();
            assert_eq!(Decoder::new().size(&file).unwrap(), wanted.shape()[..2], "{number} in way {way}");
            let got = Frame::open(&file).unwrap();
            assert!(wanted.iter().zip(got.view()).all(|(a, &b)| a.abs_diff(b) < 8), "{number} in way {way}");
        }
    }
}

#[test]
fn damaged_metadata_leaves_the_picture_as_stored() {
    let stored = Frame::decode(&jpeg(&[])).unwrap();
    let whole = signed(&exif(9, 3, false));
    for len in 0..=whole.len() {
        assert_eq!(Frame::decode(&jpeg(&[&whole[..len], &jpeg_xmp("tiff:Orientation=")])).unwrap(), stored);
    }
}

/// Every format, for tests that damage files.
pub(crate) fn samples() -> Vec<Vec<u8>> {
    let others = [Format::Bmp, Format::Tiff].map(|format| card(SIZE).encode(format).unwrap());
    files(6).into_iter().chain(others).collect()
}
