//! Scores, calibration and the report's findings. `fixtures/make_scores.py` made scikit-learn's numbers.

use std::fs;
use std::path::Path;

use fatwood::models::{Architecture, Classifier, Preprocess, Problem};
use fatwood::ndarray::Array3;
use fatwood::nn::{Flatten, Linear, Sequential};
use fatwood::runs::{Evaluation, Scoring};
use fatwood::trainer::Model;
use fatwood::video_io::{Channels, Resize, write_frame};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{fixture, read_json};

/// That of the fixtures.
const THRESHOLD: f64 = 0.65;

pub(crate) const READER: Architecture = Architecture::new("reader", "fc", |classes| {
    Sequential::new().push(Flatten).named("fc", Linear::new(classes))
});

fn name(class: usize) -> String {
    format!("tag{class}")
}

/// A model that reads its logits off the first of a picture's 16 pixels.
fn reader(classes: usize, problem: Problem) -> Classifier {
    let preprocess = Preprocess::builder(Resize::ShortSide(4)).normalize(&[0.0], &[1.0]).build().unwrap();
    let mut model = Classifier::untrained(READER, preprocess, (0..classes).map(name), 0).unwrap();
    let memory = model.network_mut().unwrap().memory_mut();
    for (index, weight) in memory.get_mut("fc.weight").unwrap().indexed_iter_mut() {
        *weight = if index[0] == index[1] { 255.0 / 16.0 } else { 0.0 };
    }
    memory.get_mut("fc.bias").unwrap().fill(-127.5 / 16.0);
    model.with_problem(problem).unwrap()
}

/// A folder with the `model` and the `list.csv` of a case.
pub(crate) fn workplace(case: &Value) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let pixels: Vec<Vec<u8>> = serde_json::from_value(case["pixels"].clone()).unwrap();
    let labels: Vec<Vec<usize>> = serde_json::from_value(case["labels"].clone()).unwrap();
    let mut list = String::from("file,labels\n");
    for (index, (pixels, labels)) in pixels.iter().zip(&labels).enumerate() {
        let picture =
            Array3::from_shape_fn((4, 4, 3), |(y, x, _)| pixels.get(4 * y + x).copied().unwrap_or(0));
        write_frame(folder.path().join(format!("{index}.png")), &picture, Channels::Last).unwrap();
        list += &format!("{index}.png,{}\n", labels.iter().copied().map(name).collect::<Vec<_>>().join(";"));
    }
    fs::write(folder.path().join("list.csv"), list).unwrap();
    let has_one = labels.iter().all(|labels| labels.len() == 1);
    let problem = if has_one { Problem::SingleLabel } else { Problem::MultiLabel };
    reader(pixels[0].len(), problem).save(folder.path().join("model")).unwrap();
    folder
}

pub(crate) fn scoring(folder: &Path, model: &str) -> Scoring {
    let mut scoring = Scoring::new(folder.join(model), folder.join("list.csv"));
    scoring.own_architecture = Some(READER);
    scoring
}

/// Asserts that `got` has all that `wanted` has.
#[track_caller]
fn assert_has(got: &Value, wanted: &Value, place: &str) {
    match wanted {
        Value::Object(keys) => {
            keys.iter().for_each(|(key, it)| assert_has(&got[key], it, &format!("{place}.{key}")))
        }
        Value::Array(items) => {
            assert_eq!(got.as_array().map(Vec::len), Some(items.len()), "{place}");
            items.iter().enumerate().for_each(|(at, it)| assert_has(&got[at], it, &format!("{place}[{at}]")));
        }
        Value::Number(number) => {
            let is_close = got.as_f64().is_some_and(|got| (got - number.as_f64().unwrap()).abs() < 1e-6);
            assert!(is_close, "{place} is {got}, not {number}");
        }
        _ => assert_eq!(got, wanted, "{place}"),
    }
}

#[test]
fn every_score_is_scikit_learns() {
    for (name, case) in read_json(&fixture("scores.json")).as_object().unwrap() {
        let folder = workplace(case);
        let mut scoring = scoring(folder.path(), "model");
        scoring.threshold = Some(THRESHOLD);
        let got = json!(scoring.run().unwrap());
        assert_has(&got, &case["scores"], name);
        let table = if case["coverage"].is_null() { "tradeoff" } else { "coverage" };
        let step = got[table].as_array().unwrap().iter().find(|step| step["threshold"] == THRESHOLD);
        assert_has(step.unwrap(), &case[table], name);
    }
}

#[test]
fn a_calibrated_copy_has_the_best_temperature_and_the_same_answers() {
    for (name, case) in read_json(&fixture("scores.json")).as_object().unwrap() {
        let folder = workplace(case);
        let before = scoring(folder.path(), "model").run().unwrap();
        let mut calibrating = scoring(folder.path(), "model");
        calibrating.calibrate = Some(folder.path().join("copy"));
        let after = calibrating.run().unwrap();
        let temperature = after.temperature.unwrap();
        match case["temperature"].as_f64() {
            Some(best) => {
                assert!((temperature / best - 1.0).abs() < 2e-3, "{name}: {temperature}, not {best}")
            }
            // Nine right answers of nine.
            None => assert!(((-after.score.loss).exp() - 10.0 / 11.0).abs() < 1e-4, "{name}: {after:?}"),
        }
        let copy = scoring(folder.path(), "copy").run().unwrap();
        assert_eq!((copy.score, copy.score.macro_f1), (after.score, before.score.macro_f1), "{name}");
        assert!(calibrating.run().unwrap_err().to_string().contains("copy: is taken"));
    }
}

/// The evaluation and the report of a case.
fn reported(case: &Value) -> (Evaluation, String) {
    let folder = workplace(case);
    let mut scoring = scoring(folder.path(), "model");
    scoring.report = Some(folder.path().join("report.html"));
    (scoring.run().unwrap(), fs::read_to_string(folder.path().join("report.html")).unwrap())
}

#[test]
fn a_sure_mistake_is_a_likely_wrong_label_and_a_near_miss_is_not() {
    let pixels = [[200, 100], [180, 100], [100, 190], [100, 200], [90, 210], [130, 140], [170, 90]];
    let one = json!({"pixels": pixels, "labels": [[0], [0], [1], [1], [0], [0], [0]]});
    let many = json!({"pixels": pixels, "labels": [[0], [0], [1], [1], [], [0], [0]]});
    for case in [one, many] {
        let (scored, page) = reported(&case);
        let files = |mistakes: &[fatwood::runs::Mistake]| -> Vec<_> {
            mistakes.iter().map(|mistake| Path::new(&mistake.name).file_name().unwrap().to_owned()).collect()
        };
        assert_eq!(files(&scored.mistakes), ["4.png", "5.png"]);
        assert_eq!(files(&scored.suspects), ["4.png"]);
        assert!(page.contains("<h3>1 in the data</h3>") && !page.contains("NaN"), "{page}");
        assert_eq!(page.matches("Where the model looked").count(), 2);

        let mut csv = Vec::new();
        scored.write_csv(&mut csv).unwrap();
        let lines: Vec<_> = str::from_utf8(&csv).unwrap().lines().collect();
        assert_eq!(
            (lines.len(), lines[0]),
            (8, "input,label,guess,right,prob,loss,suspect,prob_tag0,prob_tag1")
        );
        let cells: Vec<_> = lines[5].split(',').collect();
        assert_eq!([cells[2], cells[3], cells[6], cells[8]], ["tag1", "0", "1", cells[4]]);
    }
}

#[test]
fn many_classes_make_a_small_page_in_which_names_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let classes: Vec<_> = (0..300).map(|class| format!("<u>a & {class}")).collect();
    write_frame(folder.path().join("0.png"), &Array3::<u8>::zeros((4, 4, 3)), Channels::Last).unwrap();
    let mut list = String::from("file,label\n");
    for (index, class) in classes.iter().enumerate() {
        fs::hard_link(folder.path().join("0.png"), folder.path().join(format!("{index}b.png"))).unwrap();
        list += &format!("{index}b.png,{class}\n");
    }
    fs::write(folder.path().join("list.csv"), list).unwrap();
    let mut scoring = scoring(folder.path(), "model");
    scoring.classifier = Some(reader(300, Problem::SingleLabel).with_labels(classes).unwrap());
    scoring.report = Some(folder.path().join("report.html"));
    scoring.run().unwrap();
    let page = fs::read_to_string(folder.path().join("report.html")).unwrap();
    assert!(page.len() < 200_000 && page.contains("<td>&lt;u&gt;a &amp; 299</td>") && !page.contains("<u>"));
    assert_eq!(page.matches("scope=\"row\" title").count(), 30);
}
