//! Models whose scores are no softmax.

use fatwood::models::{Classifier, Problem};
use fatwood::ndarray::Axis;
use fatwood::runs::{Evaluation, Scoring};
use fatwood::video_io::{Channels, write_frame};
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
    type Score = fn(f32) -> f32;
    let cases: [(_, Score); 5] = [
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

/// How `model` does on one picture of each of these classes, which is the same for all.
fn evaluate(model: &Classifier, classes: &[&str]) -> Result<Evaluation, fatwood::runs::Error> {
    let data = tempfile::tempdir().unwrap();
    for class in classes {
        write_frame(data.path().join(class).join("0.png"), &picture(35, 46).view(), Channels::Last).unwrap();
    }
    let mut scoring = Scoring::new("model", data.path());
    scoring.classifier = Some(model.clone());
    scoring.run()
}

#[test]
fn several_labels_are_scored_by_their_own_sigmoids() {
    let model = one_output().with_new_head(["a", "b"], 0).unwrap().with_problem(Problem::MultiLabel).unwrap();
    let [a, b] = scores(&model)[..] else { panic!() };
    let scored = evaluate(&model, &["a", "b"]).unwrap();
    let loss = -(a * (1.0 - b) * b * (1.0 - a)).ln() / 4.0;
    assert_close(
        &[scored.score.loss as f32, scored.mistakes[0].prob as f32],
        &[loss, a.max(b)],
        1e-4,
        1.0,
        "eval",
    );

    let error = evaluate(&model.with_problem(Problem::Regression).unwrap(), &["a", "b"]).unwrap_err();
    assert!(error.to_string().contains("model: the model is a regression"), "{error}");
}

#[test]
fn one_output_is_scored_on_its_own_class_and_another() {
    let chance = scores(&one_output())[0];
    for other in ["blue", "white"] {
        let scored = evaluate(&one_output(), &["red", other]).unwrap();
        let guessed: Vec<_> =
            scored.classes.iter().map(|class| (class.name.as_str(), class.guessed > 0)).collect();
        assert_eq!(guessed, [(other, chance <= 0.5), ("red", chance > 0.5)]);
        assert_close(
            &[scored.score.loss as f32],
            &[-(chance * (1.0 - chance)).ln() / 2.0],
            1e-4,
            1.0,
            "the loss",
        );
    }
    assert!(evaluate(&one_output(), &["a", "b"]).unwrap_err().to_string().contains("--labels"));
}

#[test]
fn imagenets_classes_are_found_by_their_wordnet_ids() {
    let imagenet = fatwood::models::load("pytorch/vision", "resnet18").build().unwrap();
    let model = one_output().with_new_head(imagenet.labels(), 0).unwrap();
    let scored = evaluate(&model, &["n01443537", "n02102040"]).unwrap();
    let present = scored.classes.iter().enumerate().filter(|(_, class)| class.samples > 0);
    assert_eq!(present.map(|(index, _)| index).collect::<Vec<_>>(), [1, 217]);
}
