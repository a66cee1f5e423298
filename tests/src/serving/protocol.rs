//! The Open Inference Protocol. The forms of its messages are tested in `fatwood-serve`.

use serde_json::{Value, json};

use super::*;
use crate::floats;

pub(super) const INFER: &str = "POST /v2/models/model/infer";

fn values(colours: &[[f32; 3]]) -> Vec<f32> {
    colours.as_flattened().iter().flat_map(|&channel| [channel; 4]).collect()
}

/// The JSON of a request for the [`colour_meter`].
pub(super) fn request(colours: &[[f32; 3]], is_binary: bool) -> String {
    let mut input = json!({"name": "input", "datatype": "FP32", "shape": [colours.len(), 3, 2, 2]});
    match is_binary {
        true => input["parameters"] = json!({"binary_data_size": 48 * colours.len()}),
        false => input["data"] = json!(values(colours)),
    }
    json!({"id": "own", "inputs": [input], "parameters": {"binary_data_output": is_binary}}).to_string()
}

/// The line and the body of a request in binary.
pub(super) fn binary(colours: &[[f32; 3]]) -> (String, Vec<u8>) {
    let json = request(colours, true);
    let bytes = values(colours).into_iter().flat_map(f32::to_le_bytes);
    (format!("{INFER}\nInference-Header-Content-Length: {}", json.len()), json.bytes().chain(bytes).collect())
}

/// The JSON of an answer in binary, and the floats that follow it.
pub(super) fn parts(reply: &Reply) -> (Value, Vec<f32>) {
    assert_eq!(reply.header("content-type"), Some("application/octet-stream"), "{}", reply.text());
    let (json, bytes) =
        reply.body.split_at(reply.header("inference-header-content-length").unwrap().parse().unwrap());
    (
        serde_json::from_slice(json).unwrap(),
        bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
    )
}

/// Colours whose means are exact.
fn colours(first: usize, count: usize) -> Vec<[f32; 3]> {
    (first..first + count).map(|number| [-(number as f32), -0.5, 0.25]).collect()
}

#[test]
fn the_metadata_describe_the_server_and_the_model() {
    let (_server, address) = listen(Service::builder(colour_meter(1).0).name("my model"));
    let get = |path: &str| ask(address, &format!("GET /v2{path}"), b"");
    assert_eq!(get("").json()["extensions"], json!(["binary_tensor_data"]));
    assert_eq!(get("/health/live").json(), json!({"live": true}));
    for model in ["/models/my%20model", "/models/my%20model/versions/1"] {
        let metadata = json!({
            "name": "my model", "versions": ["1"], "platform": "fatwood",
            "inputs": [{"name": "input", "datatype": "FP32", "shape": [-1, 3, 2, 2]}],
            "outputs": [{"name": "output", "datatype": "FP32", "shape": [-1, 3]}],
        });
        assert_eq!(get(model).json(), metadata);
        assert_eq!(get(&format!("{model}/ready")).json(), json!({"name": "my model", "ready": true}));
    }
    get("/models/other/ready").assert_refused(404, "is called `my model`");
    get("/models/my%20model/versions/2").assert_refused(404, "version is 1");
    get("/models/%ff").assert_refused(400, "UTF-8");
    ask(address, INFER, b"{}").assert_refused(404, "not `model`");
}

#[test]
fn batches_of_any_size_run_in_a_few_sizes() {
    let (model, gate) = colour_meter(2);
    let (_server, address) = serve(model);
    for count in [0, 1, 3, 8, 13, 100] {
        let colours = colours(0, count);
        let mut output = json!({"name": "output", "datatype": "FP32", "shape": [count, 3], "data": colours.as_flattened()});
        let answer = |output: &Value| json!({"model_name": "model", "model_version": "1", "id": "own", "outputs": [output]});
        assert_eq!(ask(address, INFER, request(&colours, false).as_bytes()).json(), answer(&output));

        output.as_object_mut().unwrap().remove("data");
        output["parameters"] = json!({"binary_data_size": 12 * count});
        let (line, body) = binary(&colours);
        assert_eq!(parts(&ask(address, &line, &body)), (answer(&output), colours.concat()));
    }
    assert!(gate.batches().iter().all(|size| [1, 2, 4, 8].contains(size)));

    let good = request(&colours(0, 1), false);
    for (right, wrong, says) in [
        ("FP32", "FP64", "takes FP32"),
        ("[1,3,2,2]", "[1,2,2,3]", "[-1, 3, 2, 2]"),
        ("inputs", "input", "inputs"),
    ] {
        ask(address, INFER, good.replace(right, wrong).as_bytes()).assert_refused(400, says);
    }
    for len in ["9999", "-1"] {
        let line = format!("{INFER}\ninference-header-content-length: {len}");
        ask(address, &line, good.as_bytes()).assert_refused(400, "Inference-Header-Content-Length");
    }
}

#[test]
fn waiting_tensors_are_joined_and_each_gets_its_own_rows() {
    let (model, gate) = colour_meter(1);
    let (_server, address) = serve(model);
    let held = gate.lock.lock().unwrap();
    let not_finite = vec![[f32::from(NOT_FINITE) / 255.0; 3]];
    let sent = [colours(0, 1), colours(10, 3), not_finite.clone(), colours(20, 2), colours(30, 2)];
    let send = |colours: &Vec<_>| {
        let client = enqueue(address, INFER, request(colours, false).as_bytes());
        wait_until(|| gate.batches() == [1, 1]);
        client
    };
    let clients: Vec<_> = sent.iter().map(send).collect();
    drop(held);
    for (mut client, colours) in clients.into_iter().zip(sent) {
        let reply = client.reply().unwrap();
        match colours == not_finite {
            true => reply.assert_refused(400, "not finite"),
            false => assert_eq!(floats(&reply.json()["outputs"][0]["data"]), colours.concat()),
        }
    }
    assert_eq!(gate.batches(), [1, 1, 8]);
}

#[cfg(feature = "onnx")]
#[test]
fn onnx_files_give_their_own_arrays() {
    use fatwood::ndarray::ArrayD;
    use fatwood::onnx::Graph;

    let graph = |name: &str| Graph::open(crate::fixture(&format!("onnx/{name}.onnx"))).unwrap();
    let infer = |address, input: &ArrayD<f32>| {
        let input =
            json!({"name": "input", "datatype": "FP32", "shape": input.shape(), "data": input.as_slice()});
        floats(
            &ask(address, INFER, json!({"inputs": [input]}).to_string().as_bytes()).json()["outputs"][0]["data"],
        )
    };
    let input = |shape: &[usize]| {
        let values = (0..shape.iter().product()).map(|index: usize| (index % 17) as f32 / 17.0);
        ArrayD::from_shape_vec(shape, values.collect()).unwrap()
    };
    let preprocess = Preprocess::builder(Resize::Exact([4, 5])).build().unwrap();

    // Its channels come last, and its batch is exactly two.
    let (_server, address) = serve(Classifier::from_graph(graph("quirky"), preprocess).unwrap());
    assert_eq!(ask(address, "GET /v2/models/model", b"").json()["inputs"][0]["shape"], json!([-1, 4, 5, 3]));
    let three = input(&[3, 4, 5, 3]);
    let wanted = graph("plain").predict(three.view().permuted_axes(vec![0, 3, 1, 2])).unwrap();
    let softmax = |logits: ArrayViewD<f32>| (logits.exp() / logits.exp().sum()).into_iter();
    let wanted: Vec<_> = wanted.outer_iter().flat_map(softmax).collect();
    crate::assert_close(&infer(address, &three), &wanted, 1e-5, 0.0, "three samples");

    let (_server, address) = listen(Service::builder_for_arrays(graph("segmenter").into()));
    let three = input(&[3, 3, 4, 5]);
    assert_eq!(infer(address, &three), graph("segmenter").predict(three.view()).unwrap().as_slice().unwrap());
    ask(address, "POST /predict", &flat([0; 3], 4)).assert_refused(404, "only arrays");
}

#[test]
#[ignore = "needs tritonclient"]
fn nvidias_client_reads_the_metadata_and_infers() {
    let folder = tempfile::tempdir().unwrap();
    let model = Classifier::open(crate::fixture("basic")).unwrap();
    model.export(folder.path().join("model.onnx")).unwrap();
    let (_server, address) = serve(model);
    crate::parity::python("triton_client.py", &address.to_string(), folder.path());
}
