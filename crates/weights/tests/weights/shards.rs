//! An index of shards opens as one file.

use std::fs;

use fatwood_weights::ErrorKind::{Damaged, DuplicateName, NotFound, NotWeights};
use fatwood_weights::{Format, Result, Tensor, Weights, save};

use crate::support::*;

/// Opens an index in a folder with the shards `a.safetensors` and `sub/b.bin`, and another just outside it.
fn open(weight_map: &[(&str, &str)]) -> Result<Weights> {
    let outside = folder();
    let folder = outside.path().join("model");
    let tensor = Tensor::from_slice(&[1], &[5.0_f32])?;
    save(outside.path().join("a.safetensors"), [("bias", tensor.clone())])?;
    save(folder.join("a.safetensors"), [("bias", tensor)])?;
    fs::create_dir(folder.join("sub")).unwrap();
    fs::copy(fixture("small.cuda.pth"), folder.join("sub/b.bin")).unwrap();
    let entries: Vec<_> = weight_map.iter().map(|(name, file)| format!("{name:?}: {file:?}")).collect();
    let index = format!(r#"{{"metadata": {{"total_size": 1}}, "weight_map": {{{}}}}}"#, entries.join(", "));
    fs::write(folder.join("index.json"), index).unwrap();
    Weights::open(folder.join("index.json"))
}

#[test]
fn shards_of_either_format_are_joined_in_the_order_of_the_index() {
    let weights =
        open(&[("tail", "sub/b.bin"), ("bias", "./a.safetensors"), ("steps", "sub/b.bin")]).unwrap();
    assert_eq!((weights.format(), names(&weights)), (Format::Sharded, vec!["tail", "bias", "steps"]));
    assert_eq!(weights.metadata()["format"], "pt");
    assert_eq!(weights.get("tail").unwrap().view::<f32>().unwrap().sum(), 12.0);
    assert_eq!(weights.get("bias").unwrap().view::<f32>().unwrap().sum(), 5.0);
}

#[test]
fn a_shard_cannot_be_outside_the_folder() {
    let absolute = fixture("small.safetensors");
    for file in ["../a.safetensors", "sub/../../a.safetensors", absolute.to_str().unwrap(), ""] {
        assert_fails(open(&[("bias", file)]), Damaged, &["index.json", "`bias`", "not inside"]);
    }
}

#[test]
fn an_index_must_agree_with_its_shards() {
    assert_fails(open(&[("bias", "c.safetensors")]), NotFound, &["c.safetensors"]);
    assert_fails(open(&[("lost", "a.safetensors")]), Damaged, &["`lost`", "a.safetensors"]);
    assert_fails(open(&[("bias", "a.safetensors"); 2]), DuplicateName, &["`bias`"]);
    assert_fails(open(&[("bias", "index.json")]), NotWeights, &["JSON"]);
}

#[test]
fn files_that_were_read_may_then_be_cut() {
    let folder = folder();
    let [shard, index] = ["a.safetensors", "index.json"].map(|name| folder.path().join(name));
    save(&shard, [("bias", Tensor::from_slice(&[5000], &[2.0_f32; 5000]).unwrap())]).unwrap();
    fs::write(&index, r#"{"weight_map": {"bias": "a.safetensors"}}"#).unwrap();
    let both = [&shard, &index].map(|path| Weights::read(path).unwrap());
    fs::write(&shard, "").unwrap();
    for weights in both {
        assert_eq!(weights.get("bias").unwrap().to_array::<f32>().unwrap().sum(), 10_000.0);
    }
}
