//! Learning boxes, against torchvision, transformers and pycocotools. `fixtures/make_boxes.py` made their values.

mod losses;
mod runs;

use std::fs;
use std::path::Path;

use fatwood::images::Frame;
use fatwood::models::{AnswerOptions, Detection, Detector};
use fatwood::ndarray::Axis;
use fatwood::runs::Scoring;
use fatwood::video_io::{Channels, write_frame};
use serde_json::{Value, json};

use crate::classifier::picture;
use crate::{assert_close, fixture, floats, read_json};

fn expected() -> Value {
    read_json(&fixture("boxes/expected.json"))
}

fn save(path: &Path, frame: &Frame) {
    write_frame(path, &frame.view(), Channels::Last).unwrap();
}

#[test]
fn an_fcos_gives_torchvisions_boxes() {
    let mut options = AnswerOptions::default();
    options.threshold = Some(0.001);
    let model = Detector::open(fixture("boxes/fcos")).unwrap();
    let found = model.detect_frame_with(&picture(160, 288), &options).unwrap();
    assert_eq!(found.len(), 300);
    for (found, wanted) in found.iter().zip(expected()["boxes"].as_array().unwrap().iter().map(floats)) {
        let bounds = found.bounds;
        assert_close(
            &[found.index as f32, found.prob],
            &wanted[..2],
            1e-5,
            1.0,
            "a class and its probability",
        );
        assert_close(
            &[bounds.x0, bounds.y0, bounds.width(), bounds.height()],
            &wanted[2..],
            1e-5,
            100.0,
            "a box",
        );
    }
}

#[test]
fn over_a_hundred_boxes_of_a_class_are_no_misses() {
    let data = tempfile::tempdir().unwrap();
    let frame = picture(160, 288);
    save(&data.path().join("crowd.png"), &frame);
    let mut options = AnswerOptions::default();
    options.threshold = Some(0.001);
    let model = Detector::open(fixture("boxes/fcos")).unwrap();
    let found = model.detect_frame_with(&frame, &options).unwrap();
    let of_class = |class: usize| found.iter().filter(|found| found.index == class).count();
    assert!((0..model.labels().len()).any(|class| of_class(class) > 100));

    let row = |(id, found): (usize, &Detection)| {
        let bounds = found.bounds;
        let bbox = [bounds.x0, bounds.y0, bounds.width(), bounds.height()];
        json!({"id": id, "image_id": 0, "category_id": found.index, "bbox": bbox})
    };
    let category = |(id, name): (usize, &String)| json!({"id": id, "name": name});
    let coco = json!({
        "images": [{"id": 0, "file_name": "crowd.png", "height": 160, "width": 288}],
        "categories": model.labels().iter().enumerate().map(category).collect::<Vec<_>>(),
        "annotations": found.iter().enumerate().map(row).collect::<Vec<_>>(),
    });
    fs::write(data.path().join("coco.json"), coco.to_string()).unwrap();
    let mut scoring = Scoring::new(fixture("boxes/fcos"), data.path());
    scoring.threshold = Some(0.001);
    assert_eq!(scoring.run().unwrap().boxes.unwrap().misses, 0);
}

#[test]
fn the_scores_are_pycocotools_with_crowds_and_an_empty_picture() {
    let data = tempfile::tempdir().unwrap();
    fs::copy(fixture("boxes/coco.json"), data.path().join("coco.json")).unwrap();
    let coco = read_json(&fixture("boxes/coco.json"));
    for image in coco["images"].as_array().unwrap() {
        let [height, width] = ["height", "width"].map(|key| image[key].as_u64().unwrap() as usize);
        let mut pixels = picture(height, width).into_array();
        if image["id"] == 4 {
            pixels.invert_axis(Axis(0));
            pixels.invert_axis(Axis(1));
        }
        let frame = Frame::from_array(pixels.as_standard_layout().into_owned()).unwrap();
        save(&data.path().join(image["file_name"].as_str().unwrap()), &frame);
    }
    assert!(coco["annotations"].as_array().unwrap().iter().any(|row| row["iscrowd"] == 1));

    let evaluation = Scoring::new(fixture("boxes/fcos"), data.path()).run().unwrap();
    let ours = serde_json::to_value(&evaluation).unwrap();
    let expected = expected();
    for (name, wanted) in expected["scores"].as_object().unwrap() {
        let [ours, wanted] = [&ours[name], wanted].map(|value| value.as_f64().unwrap());
        assert!(wanted > 0.0 && (ours - wanted).abs() < 1e-6, "{name} is {ours}, not {wanted}");
    }
    let classes: Vec<_> =
        evaluation.classes.iter().map(|class| class.average_precision.unwrap() as f32).collect();
    assert_close(&classes, &floats(&expected["classes"]), 1e-6, 1.0, "the classes");

    let mut rows = Vec::new();
    evaluation.write_csv(&mut rows).unwrap();
    let rows = String::from_utf8(rows).unwrap();
    let boxes = evaluation.boxes.unwrap();
    assert_eq!(
        [",miss,", ",false alarm,"].map(|word| rows.matches(word).count()),
        [boxes.misses, boxes.false_alarms]
    );
    let truths = coco["annotations"].as_array().unwrap().iter().filter(|row| row["iscrowd"] == 0).count();
    assert_eq!(rows.matches(",hit,").count() + boxes.misses, truths);
}
