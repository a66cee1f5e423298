//! Files that PyTorch wrote read as PyTorch reads them.

use fatwood_weights::half::{bf16, f16};
use fatwood_weights::ndarray::array;
use fatwood_weights::{DType, Element, ErrorKind, Format, Tensor, Weights, convert, info};
use zip::CompressionMethod::Deflated;

use crate::support::*;

#[test]
fn every_container_and_protocol_gives_pytorchs_tensors() {
    let cases: [(&str, &[&str]); 4] = [
        ("dtypes", &["zip", "legacy"]),
        ("views", &["zip", "legacy"]),
        ("training", &["zip2", "zip3", "zip4", "zip5", "legacy2", "legacy5"]),
        ("small", &["zip", "legacy", "tar", "cuda", "no-crc", "big-endian"]),
    ];
    let folder = folder();
    let output = folder.path().join("out.safetensors");
    for (name, variants) in cases {
        let expected = open_fixture(&format!("{name}.safetensors"));
        for variant in variants {
            let input = format!("{name}.{variant}.pth");
            assert_same(&open_fixture(&input), &expected);
            convert(fixture(&input), &output).unwrap();
            assert_same(&Weights::open(&output).unwrap(), &expected);
        }
    }
}

#[test]
fn format_is_told_by_content_and_order_is_kept() {
    for (name, format) in
        [("zip", Format::TorchZip), ("legacy", Format::TorchLegacy), ("tar", Format::TorchTar)]
    {
        let weights = open_bytes(&fixture_bytes(&format!("small.{name}.pth"))).unwrap();
        assert_eq!((weights.format(), names(&weights)), (format, vec!["weight", "turned", "tail", "steps"]));
        assert!(weights.get("absent").is_none() && weights.metadata().is_empty());
    }
}

#[test]
fn compressed_archives_and_zipped_files_are_read() {
    let expected = open_fixture("views.safetensors");
    let deflated = zip(&unzip(&fixture_bytes("views.zip.pth")), Deflated);
    assert_same(&open_bytes(&deflated).unwrap(), &expected);
    for name in ["views.legacy.pth", "views.zip.pth"] {
        assert_same(&open_bytes(&zip(&[(name, fixture_bytes(name))], Deflated)).unwrap(), &expected);
    }
}

#[test]
fn the_saving_device_is_reported() {
    assert_eq!(open_fixture("small.cuda.pth").get("tail").unwrap().device(), "cuda:1");
    assert_eq!(open_fixture("small.safetensors").get("tail").unwrap().device(), "cpu");
}

#[test]
fn every_real_dtype_converts_to_pytorchs_f32() {
    let common = open_fixture("dtypes.zip.pth");
    let rare = open_fixture("torch-only.pth");
    let bits = |values: &[f32]| values.iter().map(|v| (!v.is_nan()).then(|| v.to_bits())).collect::<Vec<_>>();
    for (name, expected) in open_fixture("as-f32.safetensors").iter() {
        let tensor = common.get(name).or(rare.get(name)).unwrap();
        assert_eq!(tensor.dtype().to_string(), name);
        let mut values = vec![0.0; tensor.len()];
        tensor.read_f32_into(&mut values).unwrap();
        assert_eq!(bits(&values), bits(expected.view().unwrap().as_slice().unwrap()), "{name}");
    }
}

#[test]
fn each_element_type_is_viewed_and_copied_alike() {
    fn check<T: Element + PartialEq + std::fmt::Debug>(weights: &Weights) {
        let tensor = weights.get(&T::DTYPE.to_string()).unwrap();
        let array = tensor.to_array::<T>().unwrap();
        assert_eq!(tensor.view::<T>().unwrap(), array);
        let lent = Tensor::from_slice(array.shape(), array.as_slice().unwrap()).unwrap();
        assert_eq!(lent.to_bytes().unwrap(), tensor.to_bytes().unwrap());
    }
    let weights = open_fixture("dtypes.zip.pth");
    let floats = [check::<f32>, check::<f64>, check::<f16>, check::<bf16>];
    let signed = [check::<i8>, check::<i16>, check::<i32>, check::<i64>];
    let unsigned = [check::<u8>, check::<u16>, check::<u32>, check::<u64>];
    floats.iter().chain(&signed).chain(&unsigned).for_each(|check| check(&weights));
    check::<bool>(&weights);
}

#[test]
fn views_keep_their_strides_and_share_their_storage() {
    let weights = open_fixture("views.zip.pth");
    let view = |name| weights.get(name).unwrap().view::<f32>().unwrap();
    for name in ["base", "row", "permuted", "stepped", "expanded", "windows", "scalar", "empty"] {
        assert_eq!(view(name), weights.get(name).unwrap().to_array::<f32>().unwrap(), "{name}");
    }
    assert_eq!(view("permuted").strides(), [1, 12, 4]);
    assert_eq!(view("permuted").as_ptr(), view("base").as_ptr());
}

#[test]
fn bytes_that_need_work_are_copied_but_not_viewed() {
    let weights = open_fixture("small.big-endian.pth");
    let steps = weights.get("steps").unwrap();
    assert!(steps.view::<i64>().is_none());
    assert_eq!(steps.to_array::<i64>().unwrap(), array![7, -8].into_dyn());
    assert!(open_fixture("views.zip.pth").get("negated").unwrap().view::<f32>().is_none());

    let mut file = safetensors(r#"{"b":{"dtype":"BOOL","shape":[2],"data_offsets":[0,2]}}"#, 2);
    *file.last_mut().unwrap() = 2;
    let weights = open_bytes(&file).unwrap();
    assert!(weights.get("b").unwrap().view::<bool>().is_none());
    assert_eq!(weights.get("b").unwrap().to_array::<bool>().unwrap(), array![false, true].into_dyn());
}

#[test]
fn a_wrong_type_or_length_names_the_file_and_tensor() {
    let weights = open_fixture("dtypes.zip.pth");
    let floats = weights.get("float32").unwrap();
    let complex = weights.get("complex64").unwrap();
    assert!(floats.view::<i32>().is_none());
    let invalid = ErrorKind::InvalidInput;
    assert_fails(floats.to_array::<i32>(), invalid, &["dtypes.zip.pth", "`float32`", "as int32"]);
    assert_fails(floats.read_f32_into(&mut [0.0; 5]), invalid, &["[2, 3]", "has 5"]);
    assert_fails(complex.read_f32_into(&mut [0.0; 3]), invalid, &["complex64 cannot"]);
}

#[test]
fn a_dtype_that_safetensors_lacks_is_read_but_not_written() {
    let weights = open_fixture("torch-only.pth");
    let tensor = weights.get("complex128").unwrap();
    let expected = [1.0, 2.0, 1.0, 2.0, 3.0, 4.0, 3.0, 4.0].map(f64::to_le_bytes).concat();
    assert_eq!((tensor.dtype(), tensor.to_bytes().unwrap()), (DType::C128, expected));
    let result = convert(weights.path(), folder().path().join("out"));
    assert_fails(result, ErrorKind::Unsupported, &["no dtype for complex128"]);
}

#[test]
fn tensors_without_dense_values_are_refused_by_name() {
    for (name, cause) in [("sparse", "to_dense"), ("quantized", "dequantize"), ("meta", "no values")] {
        assert_fails(
            Weights::open(fixture(&format!("{name}.pth"))),
            ErrorKind::Unsupported,
            &["`odd`", cause],
        );
    }
    assert_fails(Weights::open(fixture("in-namespace.pth")), ErrorKind::Unsupported, &["Python objects"]);
}

#[test]
fn info_is_a_table_or_json() {
    let info = info(fixture("small.cuda.pth")).unwrap();
    let table = "\
name    dtype    shape   device
weight  float32  [2, 3]  cuda:1
turned  float32  [3, 2]  cuda:1
tail    float32  [3]     cuda:1
steps   int64    [2]     cuda:1

PyTorch zip: 4 tensors, 17 elements, 76 bytes";
    assert_eq!(info.to_string(), table);
    let start =
        r#"{"format":"torch-zip","elements":17,"bytes":76,"metadata":{},"tensors":[{"name":"weight","#;
    assert!(info.to_json().starts_with(start), "{}", info.to_json());
    assert!(info.to_json().ends_with(r#""dtype":"int64","shape":[2],"device":"cuda:1"}]}"#));
}

#[test]
fn threads_share_one_file() {
    let weights = open_bytes(&zip(&unzip(&fixture_bytes("views.zip.pth")), Deflated)).unwrap();
    let expected = open_fixture("views.safetensors");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_same(&weights, &expected));
        }
    });
}
