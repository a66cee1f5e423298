//! Runs with several labels, and the choice of the kept epoch. `fixtures/make_scores.py` made PyTorch's losses.

use std::fs;
use std::ops::ControlFlow;
use std::path::{MAIN_SEPARATOR, Path};

use fatwood::datasets::Split;
use fatwood::models::{Classifier, Problem};
use fatwood::runs::{Augmentation, ClassWeights, Event, Freeze, Measure, OptimizerKind, Scoring, Training};
use serde_json::{Value, json};

use crate::scores::{READER, scoring, workplace};
use crate::{assert_close, fixture, floats, read_json};

fn training(folder: &Path, out: &str) -> Training {
    let mut training = Training::new(folder.join("model"), folder.join("list.csv"));
    training.own_architecture = Some(READER);
    training.out = Some(folder.join(out));
    training.augment = Some(Augmentation::None);
    training.optimizer = OptimizerKind::Sgd;
    training.lr = Some(1.0);
    training.batch_size = Some(16);
    training.epochs = Some(3);
    training
}

#[test]
fn the_losses_are_pytorchs() {
    let case = &read_json(&fixture("scores.json"))["tags"];
    let folder = workplace(case);
    for (name, smoothing, weights) in
        [("plain", None, None), ("balanced", Some(0.1), Some(ClassWeights::Balanced))]
    {
        let mut training = training(folder.path(), name);
        training.multi_label = true;
        training.shuffle = false;
        training.validation = Some(0.0);
        training.label_smoothing = smoothing;
        training.class_weights = weights;
        let mut losses = Vec::new();
        let record = |event: Event<'_>| {
            if let Event::Step(step) = event {
                losses.push(step.loss as f32);
            }
            ControlFlow::Continue(())
        };
        training.run_with(record).unwrap();
        assert_close(&losses, &floats(&case["losses"][name]), 1e-5, 0.0, name);
    }
}

#[test]
fn a_run_of_each_kind_of_model_resumes_calibrates_scores_and_exports() {
    let folder = workplace(&read_json(&fixture("scores.json"))["tags"]);
    let root = folder.path();
    let onnx = cfg!(feature = "onnx").then(|| (root.join("run0.onnx"), Freeze::None));
    let models =
        [(fixture("basic"), Freeze::None), (fixture("vit"), Freeze::Backbone), ("mlp".into(), Freeze::None)];
    for (index, (model, freeze)) in models.into_iter().chain(onnx).enumerate() {
        let mut whole = Training::new(&model, root.join("list.csv"));
        whole.multi_label = true;
        whole.calibrate = true;
        whole.freeze = freeze;
        whole.epochs = Some(2);
        whole.image_size = (model == Path::new("mlp")).then_some(8);
        whole.out = Some(root.join(format!("run{index}")));
        let run = whole.run().unwrap();
        assert_eq!(run.kept.keep_by, Measure::Map);

        let stopped = root.join(format!("stopped{index}"));
        whole.out = Some(stopped.clone());
        let stop = |event: Event<'_>| match event {
            Event::Epoch(_) => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        whole.run_with(stop).unwrap_err();
        Training::resuming(&stopped).unwrap().run().unwrap();
        for file in ["model.safetensors", "metrics.jsonl", "report.html"] {
            assert!(
                fs::read(stopped.join(file)).unwrap() == fs::read(run.folder.join(file)).unwrap(),
                "{file}"
            );
        }

        let mut scoring = Scoring::new(&run.folder, root.join("list.csv"));
        scoring.split = Some(Split::Val);
        let scored = scoring.run().unwrap();
        let validated = run.kept.validation.unwrap();
        assert_eq!((scored.score.samples, scored.score.micro_f1), (validated.samples, validated.micro_f1));
        assert!(scored.score.loss < validated.loss, "{model:?}: calibration did nothing");

        let export = run.folder.with_extension("onnx");
        Classifier::open(&run.folder).unwrap().export(&export).unwrap();
        for stored in [&run.folder, &export].into_iter().take(1 + usize::from(cfg!(feature = "onnx"))) {
            let stored = Classifier::open(stored).unwrap();
            let prediction = stored.label_file(&scored.rows[0].name).unwrap();
            let wanted = scored.probabilities().unwrap().row(0).to_vec();
            assert_eq!(stored.problem(), Problem::MultiLabel);
            assert_close(prediction.probabilities(), &wanted, 1e-3, 1.0, "the probabilities");
            let mut chosen: Vec<_> = prediction.chosen(None).iter().map(|guess| guess.index).collect();
            chosen.sort_unstable();
            assert_eq!(chosen, scored.rows[0].guesses);
        }
    }
}

#[test]
fn wrong_training_labels_are_named_and_a_resume_remembers_them() {
    const WRONG: [usize; 4] = [3, 14, 25, 36];
    let pixels: Vec<_> = (0..48).map(|index| [[200, 60 + index], [60 + index, 200]][index % 2]).collect();
    let labels: Vec<_> = (0..48).map(|index| [(index + usize::from(WRONG.contains(&index))) % 2]).collect();
    let folder = workplace(&json!({"pixels": pixels, "labels": labels}));
    for multi_label in [false, true] {
        let mut training = training(folder.path(), &format!("whole-{multi_label}"));
        training.multi_label = multi_label;
        training.validation = Some(0.1);
        training.lr = Some(0.01);
        let page = fs::read_to_string(training.run().unwrap().report).unwrap();
        let (before, doubted) = page.split_once(" in the training set").unwrap();
        let held_out = before.split_once("Likely wrong labels").unwrap().1;
        let named = |part: &str| {
            (0..48).filter(|index| part.contains(&format!("{MAIN_SEPARATOR}{index}.png"))).collect()
        };
        let mut all: Vec<usize> = named(doubted);
        assert!(all.len() >= 2, "{all:?}");
        all.extend(named(held_out));
        all.sort_unstable();
        assert_eq!(all, WRONG);

        let stopped = folder.path().join(format!("stopped-{multi_label}"));
        training.out = Some(stopped.clone());
        let stop = |event: Event<'_>| match event {
            Event::Step(step) if step.progress.epoch == 2 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        };
        training.run_with(stop).unwrap_err();
        training.resume = true;
        assert!(fs::read_to_string(training.run().unwrap().report).unwrap() == page);
    }
}

#[test]
fn the_kept_epoch_is_the_best_by_any_score() {
    let folder = workplace(&read_json(&fixture("scores.json"))["skewed"]);
    let mut kept = Vec::new();
    for measure in Measure::all() {
        let mut training = training(folder.path(), &measure.to_string());
        training.keep_by = Some(measure.to_string().replace('_', "-").parse().unwrap());
        training.validation = Some(0.5);
        training.lr = Some(3.0);
        training.epochs = Some(6);
        if ["map50", "map75", "map_small", "map_medium", "map_large", "mar"].contains(&&*measure.to_string())
        {
            assert!(training.run().unwrap_err().to_string().contains("the data has no boxes"), "{measure}");
            continue;
        }
        let run = training.run().unwrap();
        let sign = if measure == Measure::Loss { -1.0 } else { 1.0 };
        let merit = |epoch: &fatwood::runs::Epoch| sign * epoch.validation.unwrap().get(measure).unwrap();
        assert!(run.epochs.iter().all(|epoch| merit(epoch) <= merit(&run.kept)), "{measure}");
        let mut scoring = scoring(folder.path(), &measure.to_string());
        scoring.split = Some(Split::Val);
        assert!((scoring.run().unwrap().score.loss - run.kept.validation.unwrap().loss).abs() < 1e-6);

        let metrics = fs::read_to_string(run.folder.join("metrics.jsonl")).unwrap();
        let last: Value = serde_json::from_str(metrics.lines().last().unwrap()).unwrap();
        assert!(last[format!("val_{measure}")].is_number(), "{last}");
        training.resume = true;
        assert_eq!(training.run().unwrap().kept, run.kept);
        kept.push(run.kept.number);
    }
    assert!(kept.iter().any(|&epoch| epoch != kept[0]), "all scores keep the same epoch");
}
