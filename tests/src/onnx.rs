//! Classifiers to and from ONNX files. `fixtures/onnx/make_onnx.py` made the files of other makers.

use std::fs;

use fatwood::hub::Hub;
use fatwood::models::{Classifier, ErrorKind, Inputs, Preprocess, load};
use fatwood::nn::{Flatten, Linear, Network, Sequential};
use fatwood::onnx::{Export, Graph};
use fatwood::video_io::{Channels, Resize, write_frame};

use crate::classifier::picture;
use crate::{assert_close, fixture, floats, read_json};

fn squash(size: [usize; 2]) -> Preprocess {
    Preprocess::builder(Resize::Exact(size)).build().unwrap()
}

fn foreign(name: &str, size: [usize; 2]) -> Result<Classifier, fatwood::models::Error> {
    Classifier::from_graph(Graph::open(fixture(&format!("onnx/{name}.onnx"))).unwrap(), squash(size))
}

#[track_caller]
fn assert_says<T: std::fmt::Debug>(outcome: Result<T, impl std::error::Error>, says: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(says), "{message}");
}

#[test]
fn an_export_labels_as_its_source_does() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.ONNX");
    let source = Classifier::open(fixture("bottleneck")).unwrap();
    for mut native in [source.clone(), source.with_image_size(40).unwrap()] {
        native.export(&path).unwrap();
        let mut exported = Classifier::open(&path).unwrap();
        assert_eq!((exported.labels(), exported.preprocess()), (native.labels(), native.preprocess()));
        let [got, wanted] =
            [&mut exported, &mut native].map(|model| model.label_frame(&picture(35, 46)).unwrap());
        assert_close(got.probabilities(), wanted.probabilities(), 1e-5, 0.0, "the export");
        assert_says(exported.network_mut(), "can be run but not trained");
        assert_says(native.export(folder.path().join("model.safetensors")), "must end in .onnx");
    }
}

/// One model as PyTorch exports it, and as others do: with a softmax, channels last, and batches of exactly two.
#[test]
fn files_of_other_makers_give_pytorchs_probabilities() {
    let folder = tempfile::tempdir().unwrap();
    let expected = read_json(&fixture("onnx/probabilities.json"));
    for index in 0..3 {
        let shifted = picture(4, 5).into_array() - 40 * index;
        write_frame(folder.path().join(format!("{index}.png")), &shifted.view(), Channels::Last).unwrap();
    }
    for name in ["plain", "quirky"] {
        let model = foreign(name, [4, 5]).unwrap();
        let labelled = model.label_all(&Inputs::new([folder.path()]));
        let got: Vec<_> = labelled.flat_map(|result| result.unwrap().1.probabilities().to_vec()).collect();
        assert_close(&got, &floats(&expected), 1e-5, 0.0, name);
    }
}

#[test]
fn preprocessing_is_never_guessed() {
    assert_says(Classifier::open(fixture("onnx/plain.onnx")), "--resize, --mean and --std");
    assert_says(foreign("plain", [5, 4]), "takes input [?, 3, 4, 5], but the preprocessing gives [3, 5, 4]");
    assert_says(foreign("segmenter", [4, 5]), "gives [1, 4, 2, 3] for a batch of 1");
}

#[test]
fn wrong_or_newer_metadata_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let network = Network::new(Sequential::new().push(Flatten).push(Linear::new(2)), &[3, 1, 1], 0).unwrap();
    let cases = [
        (r#"{"format": 2, "labels": {}}"#, "has the format 2"),
        (r#"{"format": 1, "labels": ["a"]}"#, "1 names for 2 classes"),
        ("cat, dog", "the metadata `fatwood` is wrong"),
    ];
    for (facts, says) in cases {
        Export::new(&network).metadata("fatwood", facts).save(file.path()).unwrap();
        assert_says(Classifier::from_graph(Graph::open(file.path()).unwrap(), squash([1, 1])), says);
    }
}

#[test]
fn class_names_are_read_as_editors_save_them() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let read = |bytes: &[u8]| {
        fs::write(file.path(), bytes).unwrap();
        foreign("plain", [4, 5]).unwrap().with_labels_file(file.path())
    };
    let text = "\u{feff}cat, tabby\r\nÉlan \r\n\r\nc\rd\n\n";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(read(bytes).unwrap().labels(), ["cat, tabby", "Élan", "c", "d"]);
    }
    assert_says(read(b"name\na\nb\nc\nd"), "5 names for 4 classes");
    assert_says(read(b"a\n\xc9lan\nc\nd"), "not UTF-8");
}

#[test]
fn only_native_calls_load_without_trust() {
    let folder = tempfile::tempdir().unwrap();
    let hub = Hub::new().dir(folder.path()).python("no-such-python").offline(true);
    let resnet =
        load("pytorch/vision", "resnet18").hub(hub.clone()).kwarg("pretrained", false).num_classes(3);
    let graph = resnet.clone().graph().unwrap();
    assert!(graph.path().starts_with(folder.path()) && graph.outputs()[0].fits(&[9, 3]), "{graph:?}");

    let alexnet = load("pytorch/vision", "alexnet").hub(hub);
    for call in [alexnet, resnet.clone().kwarg("zero_init_residual", true), resnet.arg(1)] {
        assert_eq!(call.build().unwrap_err().kind(), ErrorKind::Untrusted);
    }
}
