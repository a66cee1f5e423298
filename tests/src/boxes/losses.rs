//! Both losses, and their gradients for every weight.

use std::path::Path;

use fatwood::models::{self, BoxLoss, Detector};
use fatwood::ndarray::{Array4, ArrayD};
use fatwood::nn::Device;
use fatwood::trainer::{Loss, Metric, Mode, Model};

use super::expected;
use crate::{assert_close, fixture, floats, read_json};

const FRAME: [usize; 2] = [160, 288];

fn trainable(folder: &Path) -> Detector {
    models::open(folder).predictor().unwrap().into_detector(["ant", "bee", "cat"], FRAME, 0).unwrap()
}

#[track_caller]
fn assert_learns_as(case: &str, model: Detector, device: Device) {
    let expected = expected();
    let rows: Vec<Vec<[f32; 5]>> = serde_json::from_value(expected["targets"].clone()).unwrap();
    let boxed = |&[class, edges @ ..]: &[f32; 5]| (class as usize, edges.into());
    let pictures: Vec<_> = rows.iter().map(|rows| rows.iter().map(boxed).collect()).collect();
    let targets = BoxLoss::targets(&pictures).into();
    let values =
        (0..3 * 3 * FRAME[0] * FRAME[1]).map(|index| ((index * index % 1009) as f64 / 504.0 - 1.0) as f32);
    let inputs = Array4::from_shape_vec((3, 3, FRAME[0], FRAME[1]), values.collect()).unwrap().into_dyn();

    let mut model = model.with_device(device);
    let loss = model.loss().unwrap();
    let network = model.network_mut().unwrap();
    let outputs = network.forward(inputs.view(), Mode::Train { seed: 0 }).unwrap();
    let mut gradient = ArrayD::zeros(outputs.shape());
    let value = loss.differentiate(outputs.view(), &targets, gradient.view_mut()).unwrap();
    assert!((0.0..1.0).contains(&loss.recall().measure(outputs, &targets).unwrap()));
    assert_close(&[value as f32], &[expected[case]["loss"].as_f64().unwrap() as f32], 1e-5, 1.0, case);

    network.backward(inputs.view(), gradient.view()).unwrap();
    let memory = network.memory();
    for (key, param) in memory.params().filter(|(key, _)| !memory.is_frozen(key)) {
        let gradient = &memory.gradient()[param.range()];
        let length = gradient.iter().map(|slope| slope * slope).sum::<f32>().sqrt();
        let weighted = (0..).zip(gradient).map(|(index, slope)| slope * f64::from(index).sin() as f32).sum();
        assert_close(&[length, weighted], &floats(&expected[case]["gradients"][key]), 2e-3, 0.05, key);
    }
}

#[test]
fn fcos_has_torchvisions_loss_and_gradients() {
    assert_learns_as("fcos", trainable(&fixture("boxes/fcos")), Device::default());
}

#[test]
fn detr_has_transformers_loss_and_gradients_with_and_without_auxiliary_ones() {
    let original = fixture("detectors/detr");
    assert_learns_as("detr", trainable(&original), Device::default());

    let folder = tempfile::tempdir().unwrap();
    trainable(&original).save(&folder).unwrap();
    let path = folder.path().join("config.json");
    let mut config = read_json(&path);
    config["auxiliary_loss"] = true.into();
    std::fs::write(path, config.to_string()).unwrap();
    assert_learns_as("auxiliary", trainable(folder.path()), Device::default());
}

#[cfg(feature = "gpu")]
#[test]
fn a_gpu_has_them_too() {
    let gpu = crate::gpu::open();
    assert_learns_as("fcos", trainable(&fixture("boxes/fcos")), gpu.clone().into());
    assert_learns_as("detr", trainable(&fixture("detectors/detr")), gpu.into());
}

#[test]
fn targets_that_do_not_fit_are_errors() {
    let loss = trainable(&fixture("boxes/fcos")).loss().unwrap();
    let outputs = ArrayD::zeros(vec![1, 945, 8]);
    let measure = |class, edges: [f32; 4]| {
        loss.measure(outputs.view(), &BoxLoss::targets(&[vec![(class, edges.into())]]).into())
    };
    assert!(measure(2, [0.0, 0.0, 30.0, 30.0]).unwrap() > 0.0);
    assert!(measure(3, [0.0, 0.0, 30.0, 30.0]).is_err() && measure(0, [9.0, 0.0, 9.0, 30.0]).is_err());
    assert!(loss.measure(outputs.view(), &BoxLoss::targets(&[vec![], vec![]]).into()).is_err());
}
