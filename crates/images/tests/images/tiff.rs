use fatwood_images::ndarray::{Array3, arr3, array, s};
use fatwood_images::{ErrorKind, Format, Frame, Pixels};
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{assert_refused, card, deep, deflated, seeded};
use crate::tiff_file::TiffFile;

fn decode(file: &TiffFile, data: &[u8]) -> Array3<u8> {
    Frame::decode(&file.bytes(&[data.to_vec()])).unwrap().into_array()
}

/// Bits as text, padded to whole bytes.
fn packed(bits: &str) -> Vec<u8> {
    let bits: Vec<u8> = bits.bytes().filter(|bit| *bit != b' ').collect();
    bits.chunks(8)
        .map(|byte| (0..8).map(|at| u8::from(byte.get(at) == Some(&b'1')) << (7 - at)).sum())
        .collect()
}

fn compressed(method: usize, data: &[u8]) -> Vec<u8> {
    let run = |run: &[u8]| match run {
        [first, second] if first == second => vec![255, *first],
        _ => [&[run.len() as u8 - 1], run].concat(),
    };
    match method {
        5 => weezl::encode::Encoder::with_tiff_size_switch(weezl::BitOrder::Msb, 8).encode(data).unwrap(),
        8 => deflated(data),
        32773 => data.chunks(2).flat_map(run).collect(),
        50000 => ruzstd::encoding::compress_to_vec(data, ruzstd::encoding::CompressionLevel::Uncompressed),
        _ => data.to_vec(),
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_layout_gives_the_same_pixels(
        size in [1..36usize, 1..36usize],
        (tiled, planar, big_endian, reversed, differences) in any::<(bool, bool, bool, bool, bool)>(),
        strip in 1..20usize,
        (photometric, channels) in select(&[(0, 1), (1, 1), (2, 3)][..]),
        extra in 0..2usize,
        bits in select(&[1, 2, 4, 8, 8, 12, 16, 16][..]),
        method in select(&[1, 5, 8, 32773, 50000][..]),
    ) {
        let samples = channels + extra;
        let most = (1usize << bits) - 1;
        let stored = |y: usize, x: usize, sample: usize| (y * 7919 + x * x * 613 + sample * 24_593) & most;
        let differences = differences && bits % 8 == 0 && matches!(method, 5 | 8 | 50000);
        let mut file = TiffFile::new(size, photometric, samples, bits)
            .tag(259, [method])
            .tag(266, [1 + usize::from(reversed)])
            .tag(284, [1 + usize::from(planar)])
            .tag(317, [1 + usize::from(differences)]);
        file = if tiled { file.tag(322, [16]).tag(323, [32]) } else { file.tag(278, [strip]) };
        // A fourth sample need not be alpha.
        file = if extra == 1 { file.tag(338, [if channels == 1 { 2 } else { 0 }]) } else { file };
        file.big_endian = big_endian;

        let [rows, columns] = if tiled { [32, 16] } else { [strip, size[1]] };
        let row = |y, left, held: &[usize]| -> Vec<u8> {
            let before = |x, sample| if differences && x > left { stored(y, x - 1, sample) } else { 0 };
            let places = (left..left + columns).flat_map(|x| held.iter().map(move |&sample| (x, sample)));
            let numbers = places.map(|(x, sample)| stored(y, x, sample).wrapping_sub(before(x, sample)) & most);
            match bits {
                16 => numbers.flat_map(|number| file.number(number as u64, 2)).collect(),
                _ => packed(&numbers.map(|number| format!("{number:0bits$b}")).collect::<String>()),
            }
        };
        let mut chunks = Vec::new();
        for held in Vec::from_iter(0..samples).chunks(if planar { 1 } else { samples }) {
            for top in (0..size[0]).step_by(rows) {
                for left in (0..size[1]).step_by(columns) {
                    let end = if tiled { top + rows } else { size[0].min(top + rows) };
                    let chunk = compressed(method, &Vec::from_iter((top..end).flat_map(|y| row(y, left, held))));
                    chunks.push(chunk.iter().map(|&byte| if reversed { byte.reverse_bits() } else { byte }).collect());
                }
            }
        }

        let bytes = file.bytes(&chunks);
        let got = match deep(&bytes).unwrap() {
            Pixels::U8(levels) => levels.mapv(|level| f64::from(level) / 255.0),
            Pixels::U16(levels) => levels.mapv(|level| f64::from(level) / 65535.0),
            Pixels::F32(_) => unreachable!(),
        };
        prop_assert_eq!(got.dim(), (size[0], size[1], 3));
        for ((y, x, channel), got) in got.indexed_iter() {
            let share = stored(y, x, channel % channels) as f64 / most as f64;
            prop_assert!((got - if photometric == 0 { 1.0 - share } else { share }).abs() < 1e-5, "at {},{}", y, x);
        }
        // Whatever a cut takes away is padding, or is missed.
        let cut = Frame::decode(&bytes[..bytes.len() - chunks.concat().len().div_ceil(2)]);
        prop_assert!(cut.ok().is_none_or(|cut| cut == Frame::decode(&bytes).unwrap()));
    }
}

#[test]
fn a_palette_and_inks_become_rgb() {
    let reds_greens_blues = [255, 0, 10, 0, 0, 255, 20, 0, 0, 0, 30, 255];
    for scale in [1, 256, 257] {
        let file = TiffFile::new([1, 3], 3, 1, 2).tag(320, reds_greens_blues.map(|level| level * scale));
        assert_eq!(decode(&file, &packed("11 10 00")), arr3(&[[[0, 0, 255], [10, 20, 30], [255, 0, 0]]]));
    }
    let inks = [255, 0, 55, 0, 0, 255, 0, 155];
    assert_eq!(decode(&TiffFile::new([1, 2], 5, 4, 8), &inks), arr3(&[[[0, 255, 200], [100, 0, 100]]]));
}

#[test]
fn ycbcr_follows_its_subsampling_and_range() {
    // Red, and then grey. The blocks reach past the picture's edges.
    let blocks = [76, 76, 76, 76, 85, 255, 50, 0, 200, 0, 128, 128];
    let pixels = decode(&TiffFile::new([2, 3], 6, 3, 8), &blocks);
    let red = [254, 0, 0];
    assert_eq!(pixels, arr3(&[[red, red, [50; 3]], [red, red, [200; 3]]]));

    let video_range = [16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1];
    let file = TiffFile::new([1, 2], 6, 3, 8).tag(530, [2, 1]).typed(532, 5, video_range);
    assert_eq!(decode(&file, &[16, 235, 128, 128]), arr3(&[[[0; 3], [255; 3]]]));
}

#[test]
fn jpeg_tiles_share_their_tables() {
    let picture = card([16, 32]);
    let tile = |left| {
        let part = Frame::from_array(picture.view().slice(s![.., left..left + 16, ..]).to_owned()).unwrap();
        part.encode(Format::Jpeg).unwrap()
    };
    let tiles = [tile(0), tile(16)];
    let find = |marker| tiles[0].windows(2).position(|pair| pair == [0xff, marker]).unwrap();
    let shared = find(0xdb)..find(0xda);
    let tables = [b"\xff\xd8", &tiles[0][shared.clone()], b"\xff\xd9"].concat();
    let tiles = tiles.map(|tile| [&tile[..shared.start], &tile[shared.end..]].concat());
    let file = TiffFile::new([13, 27], 6, 3, 8).tag(259, [7]).tag(322, [16]).tag(323, [16]);
    let bytes = file.typed(347, 7, tables.into_iter().map(usize::from)).bytes(&tiles);

    let got = Frame::decode(&bytes).unwrap().into_array();
    assert_eq!(got.dim(), (13, 27, 3));
    assert!(got.indexed_iter().all(|(at, level)| level.abs_diff(picture.view()[at]) < 6));
    assert_refused(&bytes[..bytes.len() - 9], ErrorKind::InvalidData, "cut off");
}

#[test]
fn fax_codes_are_read() {
    // Twice: two white pixels, three black and two white.
    let row = "0111 10 0111";
    for (method, data) in [
        (2, [packed(row), packed(row)].concat()),
        (3, packed(&format!("000000000001 {row} 000 000000000001 {row}"))),
        (4, packed("001 0111 10 1  1 1 1")),
    ] {
        let pixels = decode(&TiffFile::new([2, 7], 0, 1, 1).tag(259, [method]), &data);
        let wanted = [255_u8, 255, 0, 0, 0, 255, 255];
        assert_eq!(pixels.slice(s![.., .., 0]), array![wanted, wanted], "{method}");
    }
}

#[test]
fn floats_are_kept_and_another_scale_is_no_blank_picture() {
    let file = TiffFile::new([1, 2], 1, 1, 32).tag(339, [3]);
    // 0.25 and 1 start with 3e 80 and 3f 80.
    let differences = deflated(&[0x3e, 1, 0x41, 0, 0x80, 0, 0, 0]);
    let predicted = file.clone().tag(259, [8]).tag(317, [3]).bytes(&[differences]);
    assert_eq!(deep(&predicted).unwrap(), Pixels::F32(arr3(&[[[0.25; 3], [1.0; 3]]])));
    assert_eq!(Frame::decode(&predicted).unwrap().view(), arr3(&[[[64; 3], [255; 3]]]));

    let bytes = file.bytes(&[[0.0f32, 180.0].map(f32::to_le_bytes).concat()]);
    assert_eq!(deep(&bytes).unwrap(), Pixels::F32(arr3(&[[[0.0; 3], [180.0; 3]]])));
    assert_refused(&bytes, ErrorKind::InvalidData, "outside 0..1");
}

#[test]
fn what_has_no_plain_colours_is_refused_by_name() {
    let grey = TiffFile::new([1, 1], 1, 1, 16);
    for (file, words) in [
        (TiffFile::new([1, 1], 1, 4, 8), "4 bands"),
        (TiffFile::new([1, 1], 8, 3, 8), "Lab"),
        (TiffFile::new([1, 1], 1, 1, 32), "32-bit integers"),
        (grey.clone().tag(339, [2]), "signed"),
        (grey.clone().tag(259, [34712]), "JPEG 2000"),
        (grey.tag(254, [1]).typed(330, 4, [8]), "raw file"),
    ] {
        assert_refused(&file.bytes(&[vec![0; 4]]), ErrorKind::Unsupported, words);
    }
}
