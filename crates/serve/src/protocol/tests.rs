use ndarray::{ArrayD, array};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::datatype::{Datatype, Numbers};
use super::request::Wanted;
use super::*;

fn read(shape: Json, datatype: &str, data: Json) -> Result<fatwood_models::Value<'static>, String> {
    let request = json!({"inputs": [{"name": "x", "shape": shape, "datatype": datatype, "data": data}]});
    Ok(echo().read(request.to_string().as_bytes(), None)?.inputs.remove(0))
}

#[test]
fn data_are_flat_or_nested_as_the_shape_says() {
    for data in [json!([1, 2, 3, 4, 5, 6.0]), json!([[[1, 2, 3], [4, 5, 6]]]), json!([[1, 2, 3, 4, 5, 6]])] {
        assert_eq!(read(json!([1, 2, 3]), "INT8", data), Ok(array![[[1_i64, 2, 3], [4, 5, 6]]].into()));
    }
    assert_eq!(read(json!([2]), "BOOL", json!([true, 0])), Ok(array![1_i64, 0].into()));
    assert_eq!(read(json!([]), "FP32", json!([0.5])), Ok(ArrayD::from_elem(vec![], 0.5).into()));
    assert_eq!(read(json!([0, 2]), "UINT8", json!([])), Ok(ArrayD::<u8>::zeros(vec![0, 2]).into()));
    let faults = [
        (json!([2, 3]), "FP32", json!([[1, 2], [3, 4], [5, 6]]), "has 2 values, where [3] needs 3"),
        (json!([2, 1]), "FP32", json!([[1], [2], [3]]), "has 3 lists, where [2, 1] needs 2"),
        (json!([2, 1]), "FP32", json!([[1], 2]), "mixes"),
        (json!([1]), "FP32", json!([[1]]), "deeper"),
        (json!([2]), "FP32", json!(1), "one number"),
        (json!([1]), "FP32", json!([1e39]), "does not fit FP32"),
        (json!([1]), "FP32", json!([true]), "does not fit FP32"),
        (json!([1]), "FP32", json!([null]), "null"),
        (json!([1]), "UINT8", json!([256]), "does not fit UINT8"),
        (json!([1]), "INT64", json!([0.5]), "does not fit INT64"),
        (json!([1]), "INT64", json!([u64::MAX]), "does not fit INT64"),
        (json!([1]), "BYTES", json!(["a"]), "BYTES is not supported"),
        (json!([-1]), "FP32", json!([1]), "-1"),
        (json!([0, 1_u64 << 40, 1_u64 << 40]), "FP32", json!([]), "too large"),
        (json!(vec![1; 33]), "FP32", json!([1]), "axes"),
    ];
    for (shape, datatype, data, says) in faults {
        let fault = read(shape, datatype, data).unwrap_err();
        assert!(fault.contains(says), "{fault}");
    }
}

#[test]
fn bytes_go_to_the_inputs_in_the_order_of_the_json() {
    let ports = |names: &[&str]| names.iter().map(|&name| Port::for_samples(name, &[])).collect();
    let signature =
        Signature { name: "m".into(), inputs: ports(&["a", "b"]), outputs: ports(&["y", "z", "y"]) };
    let input =
        |name| json!({"name": name, "shape": [1], "datatype": "FP32", "parameters": {"binary_data_size": 4}});
    let read = |request: &Json, floats: &[f32]| {
        let mut body = request.to_string().into_bytes();
        let json_len = body.len();
        body.extend(floats.iter().flat_map(|number| number.to_le_bytes()));
        signature.read(&body, Some(json_len))
    };
    let mut request =
        json!({"inputs": [input("b"), input("a")], "parameters": {"binary_data_output": true, "own": 1}});
    let got = read(&request, &[1.0, 2.0]).unwrap();
    assert_eq!(got.inputs, [array![2.0].into(), array![1.0].into()]);
    assert_eq!(got.outputs, [0, 1].map(|index| Wanted { index, is_binary: true }));
    assert!(read(&request, &[1.0]).unwrap_err().contains("0 are left"));
    assert!(read(&request, &[1.0; 3]).unwrap_err().contains("4 bytes follow"));

    request["outputs"] = json!([{"name": "z", "parameters": {"binary_data": false}}, {"name": "y"}]);
    let wanted = [Wanted { index: 1, is_binary: false }, Wanted { index: 0, is_binary: true }];
    assert_eq!(read(&request, &[1.0, 2.0]).unwrap().outputs, wanted);
    for (key, value, says) in [
        ("inputs", json!([input("a")]), "`b` is missing"),
        ("inputs", json!([input("a"), input("a")]), "given twice"),
        ("inputs", json!([input("c")]), "none is called `c`"),
        ("outputs", json!([{"name": "y"}, {"name": "y"}]), "asked for twice"),
        ("outputs", json!([{"name": "y", "parameters": {"classification": 3}}]), "classification"),
        ("outputs", json!([{"name": "y", "parameters": {"shared_memory_region": "r"}}]), "shared memory"),
    ] {
        let mut request = request.clone();
        request[key] = value;
        let fault = read(&request, &[1.0, 2.0]).unwrap_err();
        assert!(fault.contains(says), "{fault}");
    }
}

#[test]
fn each_type_has_its_bytes() {
    assert_eq!(Datatype::Fp16.decode(&[0x00, 0xc1]), Numbers::Floats(vec![-2.5]));
    assert_eq!(Datatype::Bf16.decode(&[0x20, 0xc0]), Numbers::Floats(vec![-2.5]));
    assert_eq!(Datatype::Int16.decode(&[0xfe, 0xff]), Numbers::Integers(vec![-2]));
    for datatype in Datatype::all() {
        assert_eq!(Datatype::named(datatype.name()), Some(datatype));
        let numbers = match datatype.range() {
            Some(range) => Numbers::Integers(vec![*range.start(), *range.end()]),
            None => Numbers::Floats(vec![-2.5, 96.0]),
        };
        let mut bytes = Vec::new();
        datatype.encode(&numbers, &mut bytes);
        assert_eq!(bytes.len(), 2 * datatype.bytes());
        assert_eq!(datatype.decode(&bytes), numbers);
    }
}

const SAMPLES: [&[u8]; 2] = [
    br#"{"id":"1","inputs":[{"name":"x","shape":[2,1,2],"datatype":"INT8","data":[[[1,2]],[[3,4]]]}],"outputs":[{"name":"y"}]}"#,
    b"{\"inputs\":[{\"name\":\"x\",\"shape\":[1,2],\"datatype\":\"FP16\",\"parameters\":{\"binary_data_size\":4}}]}\0abcd",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

    #[test]
    fn a_damaged_request_never_panics(
        sample in prop::sample::select(&SAMPLES[..]),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"[]{},:\"0129-e.\0\xff"[..]), any::<bool>()), 1..4),
    ) {
        prop_assert!(is_inference_request(sample));
        let mut body = sample.to_vec();
        for (place, byte, inserts) in edits {
            let place = place.index(body.len());
            body.splice(place..place + usize::from(!inserts), [byte]);
        }
        is_inference_request(&body);
    }
}
