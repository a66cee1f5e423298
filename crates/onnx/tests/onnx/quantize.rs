//! Files that we quantize. `import.rs` runs ONNX Runtime's own.

use std::path::{Path, PathBuf};

use fatwood_onnx::{ErrorKind, Graph, Quantization, Quantizer};
use ndarray::{Array, ArrayD};
use tempfile::TempDir;

use crate::support::assert_fails;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/{name}.onnx"))
}

fn samples(count: usize, pace: f64) -> ArrayD<f32> {
    let values = (0..count * 120).map(|index| (pace * (index as f64).powi(2)).sin() as f32);
    Array::from_shape_vec(&[count, 4, 5, 6][..], values.collect()).unwrap()
}

fn quantized(name: &str, quantizer: Quantizer) -> (TempDir, Graph, Quantization) {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("int8.onnx");
    let outcome =
        quantizer.quantize(fixture(name), samples(41, 0.7).view(), samples(40, 1.3).view(), &out).unwrap();
    (folder, Graph::open_without_fallback(out).unwrap(), outcome)
}

fn cosine(a: &ArrayD<f32>, b: &ArrayD<f32>) -> f64 {
    f64::from((a * b).sum() / ((a * a).sum() * (b * b).sum()).sqrt())
}

fn kinds(graph: &Graph) -> Vec<String> {
    graph
        .profile()
        .unwrap()
        .steps
        .into_iter()
        .map(|step| step.kind)
        .filter(|kind| kind != "transpose")
        .collect()
}

#[test]
fn a_trunk_of_convolutions_stays_in_integers_and_the_report_is_true_of_the_file() {
    let (_folder, graph, outcome) = quantized("residual", Quantizer::new().agreement(0.0));
    assert_eq!((outcome.quantized, outcome.share, outcome.calibrated, outcome.checked), (4, 1.0, 41, 40));
    let check = samples(40, 1.3);
    let wanted = Graph::open(fixture("residual")).unwrap().predict(check.view()).unwrap();
    let got = graph.predict(check.view()).unwrap();
    assert!(
        outcome.similarity > 0.999 && (cosine(&wanted, &got) - outcome.similarity).abs() < 1e-5,
        "{outcome:?}"
    );
    let best = |scores: &ArrayD<f32>| -> Vec<_> {
        scores
            .rows()
            .into_iter()
            .map(|row| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b])))
            .collect()
    };
    let agreed = best(&wanted).into_iter().zip(best(&got)).filter(|(a, b)| a == b).count();
    assert_eq!(outcome.agreement, Some(agreed as f64 / 40.0));
    let trunk = ["quantize", "int8 conv+relu", "max pool", "int8 conv+relu", "int8 conv+add+relu"];
    assert_eq!(kinds(&graph), [&trunk[..], &["quantize", "int8 linear"]].concat());
}

#[test]
fn a_layer_that_bytes_would_ruin_stays_in_floats() {
    let (_folder, _, ruined) = quantized("fragile", Quantizer::new().classes(false).agreement(0.0));
    assert!(ruined.similarity < 0.9, "{ruined:?}");
    let (_folder, _, outcome) = quantized("fragile", Quantizer::new().classes(false));
    assert_eq!(outcome.left_in_floats, ["uneven"]);
    assert!(outcome.is_close && outcome.similarity > 0.999 && outcome.agreement.is_none(), "{outcome:?}");
    let (_folder, _, strict) = quantized("fragile", Quantizer::new().classes(false).agreement(1.0));
    assert!(!strict.is_close && strict.share >= 1.0 / 3.0, "{strict:?}");
}

#[test]
fn the_outliers_of_a_layer_normalization_move_into_the_weights() {
    let (_folder, _, outcome) = quantized("outliers", Quantizer::new().classes(false).agreement(0.0));
    assert!(outcome.quantized == 2 && outcome.similarity > 0.995, "{outcome:?}");
}

#[test]
fn a_fixed_batch_and_both_exporters_files_are_taken() {
    for name in ["block_traced", "block_dynamo"] {
        let (_folder, graph, outcome) = quantized(name, Quantizer::new().classes(false));
        assert!(outcome.quantized == 3 && outcome.is_close, "{outcome:?}");
        graph.predict(samples(2, 0.1).view()).unwrap();
        assert!(kinds(&graph).contains(&"int8 linear+gelu".into()), "{:?}", kinds(&graph));
    }
}

#[test]
fn what_cannot_be_quantized_is_refused_and_nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("int8.onnx");
    let some = samples(2, 0.7);
    let quantize =
        |name, check: &ArrayD<f32>| Quantizer::new().quantize(fixture(name), some.view(), check.view(), &out);
    assert_fails(quantize("residual_qdq", &some), ErrorKind::Unsupported, "quantized already");
    assert_fails(quantize("operators_9", &some), ErrorKind::Unsupported, "13 or later");
    assert_fails(quantize("residual", &samples(0, 1.0)), ErrorKind::Input, "others to check");
    assert_fails(quantize("residual", &ArrayD::zeros(&[2, 3, 5, 6][..])), ErrorKind::Run, "needs a weight");
    assert!(!out.exists());
}
