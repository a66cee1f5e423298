use std::fs;
use std::io::ErrorKind::{InvalidData, InvalidFilename, InvalidInput, Unsupported};
use std::io::Result;

use fatwood_files::ndarray::{Array, ArrayD, array};
use fatwood_files::npy::{self, Header, Number, Reader};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::tempdir;

use crate::assert_refused;

/// A file laid out as NumPy lays it out.
fn file(descriptor: &str, fortran_order: &str, shape: &str, values: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': {descriptor}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), values].concat()
}

fn parse<T: Number>(mut bytes: &[u8]) -> Result<ArrayD<T>> {
    Header::read(&mut bytes)?.read_array(&mut bytes, 0)
}

#[test]
fn every_type_and_order_gives_the_same_values() {
    let wanted = array![[1.0_f32, -2.0], [3.0, 4.0]].into_dyn();
    let bytes = file("'|i1'", "False", "(2, 2)", &[1, 254, 3, 4]);
    let version_2 = [b"\x93NUMPY\x02\x00\x76\x00\x00\x00", &bytes[10..]].concat();
    for bytes in [
        bytes,
        version_2,
        file("'|i1'", "False", "(2L, 2L)", &[1, 254, 3, 4]),
        file("'>i2'", "True", "(2, 2)", &[0, 1, 0, 3, 255, 254, 0, 4]),
        file("'<f2'", "False", "(2, 2)", &[0, 0x3c, 0, 0xc0, 0, 0x42, 0, 0x44]),
        file("'>f4'", "False", "(2, 2)", &[1.0, -2.0, 3.0, 4.0].map(f32::to_be_bytes).concat()),
        file("'<f8'", "False", "(2, 2)", &[1.0, -2.0, 3.0, 4.0].map(f64::to_le_bytes).concat()),
    ] {
        assert_eq!(parse::<f32>(&bytes).unwrap(), wanted);
        assert_refused(parse::<u8>(&bytes), InvalidData, "-2 does not fit in u8");
    }
    assert_eq!(parse::<u8>(&file("'|b1'", "False", "(2L,)", &[1, 0])).unwrap(), array![1, 0].into_dyn());
}

#[test]
fn a_header_that_lies_or_holds_no_numbers_is_refused() {
    for (bytes, kind, words) in [
        (file("'<f4'", "False", "(99999999999, 99999999999)", &[0; 4]), InvalidData, "impossible shape"),
        (file("'<f4'", "False", "(999999999999,)", &[0; 4]), InvalidData, "cut off"),
        (file("'|O'", "False", "(1,)", &[0; 8]), Unsupported, "pickles"),
        (file("'<c8'", "False", "(1,)", &[0; 8]), Unsupported, "<c8"),
        (file("[('x', '<f4')]", "False", "(1,)", &[0; 4]), Unsupported, "structured"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), InvalidData, "4294967295 bytes"),
        (b"x,y\n1,2\n".to_vec(), InvalidData, "not a NumPy array"),
    ] {
        assert_refused(parse::<f32>(&bytes), kind, words);
    }
}

#[test]
fn what_is_saved_has_numpys_bytes_and_is_read_in_stretches() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("a.npy");
    npy::save(&path, &array![[1_u8, 2, 3], [4, 5, 6]].t()).unwrap();
    let saved = fs::read(&path).unwrap();
    assert_eq!(saved[saved.len() / 64 * 64..], [1, 4, 2, 5, 3, 6]);
    let mut reader = Reader::open(&path).unwrap();
    let mut stretch = [0.0_f32; 2];
    reader.read(3, &mut stretch).unwrap();
    assert_eq!((&reader.header().shape[..], stretch), (&[3, 2][..], [5.0, 3.0]));
    assert_refused(reader.read(5, &mut stretch), InvalidInput, "past the end");

    let long = Array::from_iter(0..200_000_u32).into_dyn();
    npy::save(&path, &long).unwrap();
    assert_eq!(npy::load::<i64>(&path).unwrap(), long.mapv(i64::from));
    assert_eq!(parse::<u32>(&fs::read(&path).unwrap()).unwrap(), long);
    assert_refused(npy::save(folder.path().join("a.npz"), &long), InvalidFilename, ".npy");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_file_is_refused_or_gives_its_own_bytes(at in 0..128_usize, typo: u8, cut in 0..134_usize) {
        let mut bytes = file("'|u1'", "False", "(2L, 3L)", &[1, 2, 3, 4, 5, 6]);
        prop_assert!(parse::<u8>(&bytes[..cut]).is_err());
        bytes[at] = typo;
        if let Ok(array) = parse::<u8>(&bytes) {
            prop_assert!(array.len() <= 6 && array.iter().copied().eq(1..=array.len() as u8));
        }
    }
}
