//! A run on a Hugging Face model whose cache moves on before the run is resumed.

use std::fs;
use std::ops::ControlFlow;

use fatwood::datasets::Dataset;
use fatwood::hub::Hub;
use fatwood::models::{Architecture, Classifier, Preprocess};
use fatwood::ndarray::{Array1, Array4};
use fatwood::runs::{ErrorKind, Event, Freeze, Training};
use fatwood::video_io::Resize;

use crate::read_json;

#[test]
fn a_resumed_run_keeps_the_commit_that_it_started_from() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let push = |seed: u64| {
        let cached = folder.join("hf/models--me--net");
        let commit = seed.to_string().repeat(40);
        let preprocess = Preprocess::builder(Resize::Exact([8, 8])).build().unwrap();
        let model =
            Classifier::untrained("mlp".parse::<Architecture>().unwrap(), preprocess, ["a", "b"], seed);
        model.unwrap().save(cached.join("snapshots").join(&commit)).unwrap();
        fs::create_dir_all(cached.join("refs")).unwrap();
        fs::write(cached.join("refs/main"), &commit).unwrap();
        commit
    };
    let images = Array4::from_shape_fn((12, 3, 8, 8), |(n, c, y, x)| (n * 19 + c * 5 + y * x) as u8);
    let data = Dataset::new(images, Array1::from_shape_fn(12, |n| n as u32 % 2)).unwrap();
    data.save_npz(folder.join("data.npz")).unwrap();
    let training = |out: &str| {
        let mut training = Training::new("hf:me/net", folder.join("data.npz"));
        training.hub = Hub::new().hf_cache(folder.join("hf")).offline(true);
        training.out = Some(folder.join(out));
        training.freeze = Freeze::Backbone;
        training.epochs = Some(3);
        training.resume = true;
        training
    };

    let first = push(1);
    let whole = training("whole").run().unwrap();
    let stop = |event: Event| match event {
        Event::Epoch(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    assert_eq!(training("stopped").run_with(stop).unwrap_err().kind(), ErrorKind::Stopped);
    push(2);
    let resumed = training("stopped").run().unwrap();
    assert_eq!(read_json(&resumed.folder.join("run.json"))["model_commit"], first);
    assert!(fs::read(resumed.weights).unwrap() == fs::read(whole.weights).unwrap());
}
