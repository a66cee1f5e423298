//! Writing safetensors, and reading large tensors back.

use std::fs;

use fatwood_weights::ErrorKind::{DuplicateName, InvalidInput, Io};
use fatwood_weights::ndarray::Array;
use fatwood_weights::{Tensor, Weights, convert, save, save_with_metadata};
use safetensors::SafeTensors;

use crate::support::*;

fn scalar(value: &f32) -> Tensor<'_> {
    Tensor::from_slice(&[], std::slice::from_ref(value)).unwrap()
}

#[test]
fn the_reference_reader_agrees_on_every_dtype() {
    let folder = folder();
    let path = folder.path().join("out");
    convert(fixture("dtypes.zip.pth"), &path).unwrap();
    let ours = fs::read(&path).unwrap();
    let theirs = fixture_bytes("dtypes.safetensors");
    let [ours, theirs] = [&ours, &theirs].map(|bytes| SafeTensors::deserialize(bytes).unwrap());
    assert_eq!(ours.len(), theirs.len());
    for (name, tensor) in theirs.iter() {
        assert_eq!(ours.tensor(name).unwrap(), tensor, "{name}");
    }
}

#[test]
fn the_bytes_depend_only_on_the_input() {
    let folder = folder();
    let path = folder.path().join("new/folders/out");
    let tensors = [("z", Tensor::from_slice(&[1], &[9_u8]).unwrap()), ("a", scalar(&1.0))];
    save_with_metadata(&path, tensors, [("step", "7"), ("epoch", "2")]).unwrap();
    let header = concat!(
        r#"{"__metadata__":{"epoch":"2","format":"pt","step":"7"},"#,
        r#""z":{"dtype":"U8","shape":[1],"data_offsets":[4,5]},"#,
        r#""a":{"dtype":"F32","shape":[],"data_offsets":[0,4]}}"#,
    );
    let padded = format!("{header:0$}", header.len().next_multiple_of(8));
    let expected = [&safetensors(&padded, 0)[..], &1.0_f32.to_le_bytes(), &[9]].concat();
    assert_eq!(fs::read(&path).unwrap(), expected);

    convert(&path, &path).unwrap();
    assert_eq!(fs::read(&path).unwrap(), expected);
}

#[test]
fn a_failure_leaves_the_old_file_and_nothing_else() {
    let folder = folder();
    let path = folder.path().join("out");
    let taken = folder.path().join("taken");
    fs::write(&path, "old").unwrap();
    fs::create_dir(&taken).unwrap();
    assert_fails(save(&path, [("a", scalar(&1.0)), ("a", scalar(&2.0))]), DuplicateName, &["out", "`a`"]);
    assert_fails(save(&path, [("__metadata__", scalar(&1.0))]), InvalidInput, &["reserves"]);
    assert_fails(save(&taken, [("a", scalar(&1.0))]), Io, &["taken", "cannot write"]);
    assert_fails(save(path.join("below"), [("a", scalar(&1.0))]), Io, &["below", "its folder"]);
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
}

#[test]
fn a_saved_file_has_the_usual_permissions() {
    let folder = folder();
    let [ours, usual] = ["ours", "usual"].map(|name| folder.path().join(name));
    save(&ours, [("a", scalar(&1.0))]).unwrap();
    fs::write(&usual, "").unwrap();
    assert_eq!(ours.metadata().unwrap().permissions(), usual.metadata().unwrap().permissions());
}

#[test]
fn a_slice_must_fill_its_shape() {
    assert_fails(Tensor::from_slice(&[2, 3], &[0_i64; 5]), InvalidInput, &["[2, 3]", "not 5"]);
}

#[test]
fn a_strided_tensor_is_right_across_the_pieces_that_it_is_read_in() {
    let values: Vec<_> = (0..7 * 11 * 2000).map(|n| n as f32).collect();
    let turned = tensor(values.len() as i64, 0, &[7, 2000, 11], &[1, 77, 7]);
    let weights = open_bytes(&checkpoint(&[&turned], &values)).unwrap();
    let expected = Array::from_shape_vec((2000, 11, 7), values).unwrap();
    let actual = weights.get("tensor").unwrap().to_array::<f32>().unwrap();
    assert_eq!(actual, expected.permuted_axes([2, 0, 1]).into_dyn());
}

#[test]
#[cfg(target_os = "linux")]
fn a_copy_leaves_none_of_the_file_resident() {
    let folder = folder();
    let path = folder.path().join("large");
    let values: Vec<_> = (0..1_500_000).map(|n| n as f32).collect();
    let large = Tensor::from_slice(&[values.len()], &values).unwrap();
    save(&path, [("first", scalar(&1.0)), ("large", large), ("last", scalar(&2.0))]).unwrap();
    let resident_kib = || {
        let maps = fs::read_to_string("/proc/self/smaps").unwrap();
        let (_, ours) = maps.split_once(path.to_str().unwrap()).unwrap();
        ours.split_once("Rss:").unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap()
    };

    let weights = Weights::open(&path).unwrap();
    let tensor = weights.get("large").unwrap();
    assert_eq!(resident_kib(), 0);
    assert!(tensor.view::<f32>().unwrap().as_slice().unwrap() == values);
    assert!(resident_kib() > 5000);
    let mut copy = vec![0.0; values.len()];
    tensor.read_f32_into(&mut copy).unwrap();
    assert!(copy == values);
    assert_eq!(resident_kib(), 0);
}

#[test]
fn tensors_can_be_renamed_and_dropped() {
    let folder = folder();
    let path = folder.path().join("out");
    save(&path, [("a", scalar(&1.0)), ("b", scalar(&2.0))]).unwrap();
    let renamed = Weights::open(&path).unwrap().rename(|name| (name == "b").then(|| "c".into())).unwrap();
    assert_eq!(renamed.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["c"]);
    assert_eq!(renamed.get("c").unwrap().to_array::<f32>().unwrap().first(), Some(&2.0));
    assert_eq!(Weights::open(&path).unwrap().rename(|_| Some("c".into())).unwrap_err().kind(), DuplicateName);
}

#[test]
fn an_output_may_have_any_name_but_that_of_a_checkpoint_that_it_is_made_from() {
    let folder = folder();
    let [input, index, other] = ["input", "index.json", "other.pth"].map(|name| folder.path().join(name));
    fs::write(&input, fixture_bytes("small.zip.pth")).unwrap();
    fs::write(&index, r#"{"weight_map": {"weight": "input"}}"#).unwrap();
    assert_fails(convert(&input, &input), InvalidInput, &["would replace the input"]);
    assert_fails(convert(&index, &input), InvalidInput, &["would replace the input"]);
    convert(&input, &other).unwrap();
    assert_eq!(fs::read(&input).unwrap(), fixture_bytes("small.zip.pth"));
    assert!(fatwood_weights::Weights::open(&other).is_ok());
}
