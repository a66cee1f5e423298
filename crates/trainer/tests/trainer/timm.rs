//! Mixed targets and averaged weights against timm's numbers.

use fatwood_trainer::ndarray::{ArrayD, array};
use fatwood_trainer::*;
use serde_json::Value;

use crate::support::*;

fn timm() -> Value {
    serde_json::from_str(include_str!("../fixtures/timm.json")).unwrap()
}

#[test]
fn the_loss_of_mixed_targets_matches() {
    let timm = timm();
    let [outputs, targets] =
        ["outputs", "targets"].map(|key| ArrayD::from_shape_vec(vec![5, 3], floats(&timm[key])).unwrap());
    let smoothed = CrossEntropy::new().label_smoothing(0.2);
    for (name, loss) in
        [("smoothed", smoothed.clone()), ("weighted", smoothed.class_weights([0.5, 2.0, 1.25]))]
    {
        let mut gradient = ArrayD::from_elem(vec![5, 3], f32::NAN);
        let value = loss.differentiate(outputs.view(), &(&targets).into(), gradient.view_mut()).unwrap();
        assert_close([value], &floats(&timm[name]["loss"]), 3e-7, name);
        assert_close(gradient, &floats(&timm[name]["gradient"]), 3e-7, name);
    }
}

#[test]
fn a_mixed_sample_counts_as_its_likelier_class_and_other_values_are_refused() {
    let outputs = array![[1.0_f32, 0.0], [1.0, 0.0]].into_dyn();
    let accuracy = |targets: ndarray::Array2<f32>| Accuracy.measure(outputs.view(), &targets.into());
    assert_eq!(accuracy(array![[0.7, 0.3], [0.4, 0.6]]).unwrap(), 0.5);
    assert_fails(accuracy(array![[1.0, 1.0], [0.0, 1.0]]), ErrorKind::Data, "add up to 1");
    assert_fails(accuracy(array![[1.0], [1.0]]), ErrorKind::Data, "[2, 1]");
}

#[test]
fn averages_match() {
    for (name, warmup) in [("average", false), ("warmed", true)] {
        let mut average = Scale::new(9.0);
        let averaged = |update: u64| {
            let mut model = Scale::new((update * (update % 7)) as f32);
            Ema::new(0.85).warmup(warmup).update(&mut average, &mut model, update).unwrap();
            average.w()
        };
        assert_close((1..=40).map(averaged), &floats(&timm()[name]), 1e-6, name);
    }
    assert!(Ema::new(1.0).update(&mut Scale::new(0.0), &mut Scale::new(0.0), 1).is_err());
}
