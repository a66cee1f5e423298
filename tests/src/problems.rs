//! Models whose scores are no softmax.

use fatwood::models::{Classifier, Problem};
use fatwood::ndarray::Axis;
use serde_json::json;

use crate::classifier::picture;
use crate::configs::{CONFIG, changed};
use crate::{assert_close, fixture};

fn scores(model: &Classifier) -> Vec<f32> {
    model.label_frame(&picture(35, 46)).unwrap().probabilities().into()
}

/// What the network itself gives.
fn outputs(model: &Classifier) -> Vec<f32> {
    let input = model.preprocess().apply(&picture(35, 46)).unwrap().insert_axis(Axis(0));
    model.network().unwrap().infer(input.view()).unwrap().into_iter().collect()
}

fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + (-logit).exp())
}

fn one_output() -> Classifier {
    Classifier::open(fixture("basic")).unwrap().with_new_head(["red"], 0).unwrap()
}

#[test]
fn each_problem_has_its_own_scores_also_when_saved_or_exported() {
    let declared =
        |problem| Classifier::open(changed("basic", CONFIG, &json!({"problem_type": problem}))).unwrap();
    let timm = Classifier::open(changed("timm", "other.json", &json!({}))).unwrap();
    let cases: [(_, fn(f32) -> f32); 5] = [
        (declared("multi_label_classification"), sigmoid),
        (declared("regression").with_image_size(40).unwrap(), |value| value),
        (one_output(), sigmoid),
        (one_output().with_problem(Problem::Regression).unwrap(), |value| value),
        (timm.with_problem(Problem::MultiLabel).unwrap(), sigmoid),
    ];
    for (model, score) in cases {
        let folder = tempfile::tempdir().unwrap();
        let wanted: Vec<_> = outputs(&model).into_iter().map(score).collect();
        model.save(&folder).unwrap();
        model.export(folder.path().join("model.onnx")).unwrap();
        let stored = ["", "model.onnx"].into_iter().take(1 + usize::from(cfg!(feature = "onnx")));
        for copy in
            stored.map(|name| Classifier::open(folder.path().join(name)).unwrap()).chain([model.clone()])
        {
            assert_eq!(copy.problem(), model.problem());
            assert_close(&scores(&copy), &wanted, 1e-4, 1.0, "the scores");
        }
    }
}

#[test]
fn one_output_with_two_names_is_the_chance_of_the_second() {
    let chance = scores(&one_output())[0];
    let binary = one_output().with_labels(["other", "red"]).unwrap();
    assert_close(&scores(&binary), &[1.0 - chance, chance], 1e-6, 1.0, "two names");
    assert!(one_output().with_labels(["a", "b", "c"]).is_err());
    assert!(one_output().with_problem(Problem::Regression).unwrap().with_labels(["a", "b"]).is_err());
}
