//! A classifier that was changed and saved opens as the same classifier.

use std::fs;

use fatwood::models::{Classifier, load};
use fatwood::video_io::{Preprocess, Resize};

use crate::classifier::picture;
use crate::fixture;

#[test]
fn every_kind_of_model_comes_back_from_its_folder() {
    let tuned = |model: Classifier| model.with_new_head(["b", "a"], 1).unwrap().with_image_size(42).unwrap();
    let fresh = |name: &str, resize, crop, mean: &[f32]| {
        let preprocess = Preprocess::builder(resize).center_crop(crop).normalize(mean, mean).build().unwrap();
        Classifier::untrained(name.parse().unwrap(), preprocess, ["b", "a"], 1).unwrap()
    };
    let cases = [
        (tuned(Classifier::open(fixture("basic")).unwrap()), [3, 42, 42], Resize::ShortSide(46)),
        (tuned(load("pytorch/vision", "resnet18").build().unwrap()), [3, 42, 42], Resize::ShortSide(48)),
        (fresh("mlp", Resize::Exact([5, 7]), [5, 7], &[0.3]), [1, 5, 7], Resize::Exact([5, 7])),
        (fresh("convnet", Resize::ShortSide(29), [28, 28], &[0.1; 3]), [3, 28, 28], Resize::ShortSide(29)),
    ];
    for (model, shape, resize) in cases {
        let folder = tempfile::tempdir().unwrap();
        model.save(folder.path().join("new")).unwrap();
        let again = Classifier::open(folder.path().join("new")).unwrap();
        assert_eq!((again.preprocess().shape(), again.preprocess().resize()), (shape, resize));
        assert_eq!(again.labels(), ["b", "a"]);
        assert_eq!(
            again.label_frame(&picture(50, 60)).unwrap(),
            model.label_frame(&picture(50, 60)).unwrap()
        );
    }
}

#[test]
fn a_run_that_cannot_label_says_why() {
    let folder = tempfile::tempdir().unwrap();
    for (file, text, expected) in [
        ("run.json", r#"{"format": 2}"#, "the format 2"),
        ("run.json", r#"{"format": 1}"#, "not finished"),
        ("model.safetensors", "", "has no config.json"),
    ] {
        fs::write(folder.path().join(file), text).unwrap();
        let message = Classifier::open(folder.path()).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
