//! A network that `fixtures/make_families.py` describes.

use std::fs::{self, File};
use std::path::Path;

use fatwood::models::{Architecture, Classifier, Error, Preprocess, load};
use fatwood::ndarray::Array4;
use fatwood::trainer::{Constant, Samples, Sgd, Trainer};
use fatwood::video_io::{Filter, Resize};
use fatwood::weights::Tensor;
use flate2::read::GzDecoder;
use serde_json::Value;
use tempfile::TempDir;

use crate::classifier::picture;
use crate::{assert_close, fixture, floats};

const PERIOD: usize = 10007;

/// The script's numbers.
fn pattern(count: usize, centre: f32, spread: f32, start: usize) -> Vec<f32> {
    let wave = |index: u64| ((index * index * 7919 + index * 31) % PERIOD as u64) as f32 / 5003.0 - 1.0;
    let period: Vec<_> =
        (start as u64..).take(count.min(PERIOD)).map(|index| centre + spread * wave(index)).collect();
    let mut values = period.repeat(count.div_ceil(PERIOD));
    values.truncate(count);
    values
}

pub(super) fn inputs(count: usize, height: usize, width: usize) -> Array4<f32> {
    Array4::from_shape_vec((count, 3, height, width), pattern(count * 3 * height * width, 0.0, 2.0, 0))
        .unwrap()
}

/// For the script's usual inputs.
pub(super) fn logits(model: &Classifier) -> Vec<f32> {
    model.logits(inputs(2, 66, 77).view()).unwrap().into_iter().collect()
}

/// Takes so many steps on one batch of four, and gives their losses.
pub(super) fn train(model: &mut Classifier, steps: usize, rate: f64) -> Vec<f32> {
    let [_, height, width] = model.preprocess().shape();
    let x = inputs(4, height, width);
    let y: fatwood::ndarray::Array1<u32> = (0..4).map(|class| class % model.labels().len() as u32).collect();
    let samples = Samples::new(&x, &y).unwrap();
    let trainer = Trainer::new(model.network_mut().unwrap()).batch_size(4).shuffle(false);
    let mut trainer = trainer.optimizer(Sgd::new().momentum(0.9)).schedule(Constant(rate));
    (0..steps).map(|_| trainer.train(&samples).unwrap().loss as f32).collect()
}

pub(super) struct Case(pub Value);

impl Case {
    pub(super) fn stored() -> Vec<Self> {
        let text = std::io::read_to_string(GzDecoder::new(File::open(fixture("families.json.gz")).unwrap()));
        serde_json::from_str::<Vec<Value>>(&text.unwrap()).unwrap().into_iter().map(Self).collect()
    }

    pub(super) fn named(name: &str) -> Self {
        Self::stored().into_iter().find(|case| case.name() == name).unwrap()
    }

    pub(super) fn name(&self) -> &str {
        self.0["name"].as_str().unwrap()
    }

    /// Its files, as its library saves them.
    pub(super) fn folder(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in self.0["files"].as_object().into_iter().flatten() {
            fs::write(folder.path().join(name), content.to_string()).unwrap();
        }
        let rows: Vec<(String, Vec<usize>, f32, f32)> =
            serde_json::from_value(self.0["tensors"].clone()).unwrap();
        let values = rows.iter().enumerate().map(|(place, (_, shape, centre, spread))| {
            pattern(shape.iter().product(), *centre, *spread, 97 * place)
        });
        let values: Vec<_> = values.collect();
        let tensors = rows.iter().zip(&values);
        let tensors = tensors
            .map(|((key, shape, ..), values)| (key.as_str(), Tensor::from_slice(shape, values).unwrap()));
        fatwood::weights::save(folder.path().join("model.safetensors"), tensors).unwrap();
        folder
    }

    pub(super) fn open(&self, folder: &Path) -> Result<Classifier, Error> {
        match self.name().strip_prefix("tv_") {
            Some(entry) => {
                load("pytorch/vision", entry).weights_file(folder.join("model.safetensors")).build()
            }
            None => Classifier::open(folder),
        }
    }

    /// Compares the network and its preprocessing with its library's.
    pub(super) fn check(&self) {
        let name = self.name();
        let folder = self.folder();
        let model = self.open(folder.path()).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_close(&logits(&model), &floats(&self.0["logits"]), 2e-4, 0.0, name);

        if let Some(pixels) = self.0.get("pixels") {
            let input = model.preprocess().apply(&picture(40, 40)).unwrap();
            assert_close(
                &input.into_iter().step_by(101).collect::<Vec<_>>(),
                &floats(pixels),
                1e-5,
                0.0,
                name,
            );
        } else {
            assert_eq!(
                &name.parse::<Architecture>().unwrap().preprocess().unwrap(),
                model.preprocess(),
                "{name}"
            );
        }
        if let Some(version) = self.0["versions"].get("IMAGENET1K_V1") {
            assert_eq!(model.preprocess(), &preprocess(version), "{name}");
        }
    }
}

/// That of a version of torchvision's weights.
pub(super) fn preprocess(version: &Value) -> Preprocess {
    let side = |key: &str| version[key].as_u64().unwrap() as usize;
    Preprocess::builder(Resize::ShortSide(side("resized")))
        .filter(if version["filter"] == "bicubic" { Filter::Bicubic } else { Filter::Bilinear })
        .center_crop([side("crop"); 2])
        .normalize(&floats(&version["mean"]), &floats(&version["std"]))
        .build()
        .unwrap()
}
