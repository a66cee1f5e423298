//! All that comes before the first step. Nothing is written here.

use fatwood_datasets::{Augment, Collection};
use fatwood_models::Detector;
use fatwood_nn::Network;
use fatwood_nn::ndarray::ArrayD;
use fatwood_run_folder::{FORMAT, RECORD};
use fatwood_trainer::{Mode, Model};

use crate::any_model::AnyModel;
use crate::data::{Data, is_floats, sample_shape};
use crate::error::{Error, ErrorKind};
use crate::event::Watcher;
use crate::feed::{Feed, Preparation};
use crate::filters::has_long_filters;
use crate::holdout::listing;
use crate::record::Record;
use crate::settings::Conditions;
use crate::start::Start;
use crate::{Freeze, Training, calibration};

pub(crate) struct Setup {
    pub model: AnyModel,
    /// Copies of the frozen backbone and of the head, if the head alone learns.
    pub parts: Option<(Network, Network)>,
    pub data: Data,
    preparation: Preparation,
    threads: usize,
}

pub(crate) struct Feeds {
    pub train: Feed,
    pub validation: Option<Feed>,
    pub test: Option<Feed>,
}

impl Setup {
    /// Opens the model and the data, and settles every setting.
    pub(crate) fn new(asked: &Training, watcher: &mut Watcher) -> Result<(Self, Record), Error> {
        let device = asked.open_device()?;
        let saved = saved_record(asked)?;
        let edition = asked.edition.or(saved.as_ref().and_then(|saved| saved.settings.edition));
        let asked = &Training { edition, ..asked.clone() };
        let pinned = pinned(asked, saved.as_ref());
        let start = Start::open(&pinned)?;
        let first_weights = start.fingerprint()?;
        let mut data = Data::open(asked, start.classes(), saved.as_ref(), watcher)?;
        let (mut model, source) = start.fit(asked, &data.train)?;
        let glyphs = !Augment::suited_to(&data.train).flips();
        let is_detector = model.detector().is_some();
        let is_pretrained = |key: &str| !is_detector || Detector::is_in_backbone(key);
        let long_filters =
            asked.gets_full_recipe(source, data.tuning) && has_long_filters(model.network()?, is_pretrained)?;
        let conditions =
            Conditions { source, tuning: data.tuning, samples: data.train.len(), glyphs, long_filters };
        let mut settings = match model.detector() {
            Some(detector) => {
                asked.with_defaults_for_boxes(conditions, detector.is_detr()).resolved(conditions)
            }
            None => asked.resolved(conditions),
        };
        settings.validation =
            if data.fingerprints.contains_key("validation") { asked.validation } else { Some(data.share) };

        let threads = device.cpu().threads();
        let mut parts = None;
        model = model.with_device(device);
        if settings.freeze == Freeze::Backbone && is_detector {
            // A pyramid takes several of the backbone's images, so the two stay one network.
            model.network()?.freeze(Detector::is_in_backbone);
        } else if settings.freeze == Freeze::Backbone {
            let network = model.network()?;
            let head = network
                .head()
                .ok_or_else(|| ErrorKind::Model.at(&asked.model, "has no last layer to train"))?;
            let (backbone, _) = parts.insert(network.split_before(head)?);
            data.fingerprints.insert("backbone".into(), fingerprint(backbone));
        }

        check_scores(&settings, &data)?;
        if settings.calibrate {
            calibration::check(model.network()?)?;
        }

        let stored = sample_shape(&data.train)
            .filter(|_| is_floats(&data.train) || !data.tuning && asked.image_size.is_none());
        let framing = model.detector().map(|detector| detector.framing().clone());
        let preparation = match framing.clone() {
            Some(framing) => Preparation::Framing(framing),
            None => Preparation::of(model.preprocess().filter(|_| stored.is_none())),
        };
        let record = Record {
            format: FORMAT,
            fatwood: Some(env!("CARGO_PKG_VERSION").into()),
            started_in: std::env::current_dir().ok().map(|folder| folder.to_string_lossy().into_owned()),
            first_weights,
            model_commit: cached_commit(&pinned),
            settings,
            fingerprints: data.fingerprints.clone(),
            input_shape: preparation.shape().map_or_else(|| stored.unwrap_or_default().into(), Vec::from),
            floats: is_floats(&data.train),
            preprocess: model.preprocess().cloned(),
            framing,
            classes: data.train.classes().into(),
            held_out: data.held_out.clone(),
            listing: data.validation.as_ref().map(listing).unwrap_or_default(),
        };
        if parts.is_none() {
            check_last_batch(model.network()?, &record, data.train.len())?;
        }
        Ok((Self { model, parts, data, preparation, threads }, record))
    }

    /// Checks every sample, and runs a frozen backbone on those that are the same in each epoch.
    pub(crate) fn feeds(&mut self, settings: &Training, watcher: &mut Watcher) -> Result<Feeds, Error> {
        let Data { train, validation, test, .. } = &self.data;
        let threads = self.threads;
        let cut = |samples: &Collection| {
            let batches = samples.batches(settings.batch_size.unwrap_or_default());
            batches.shuffle(settings.shuffle).seed(settings.seed).threads(threads)
        };
        let augment = settings.augmentation();
        let task = self.model.task(train)?;
        let batches = self.preparation.apply(cut(train)).augment(augment);
        let held_out = |samples| {
            Feed::held_out(samples, task.clone(), self.preparation.clone(), threads, &settings.ranks)
        };
        let mut feeds = Feeds {
            train: Feed::new(train, task.clone(), batches, &settings.ranks),
            validation: validation.as_ref().map(held_out),
            test: test.as_ref().map(held_out),
        };

        let all = [Some(&feeds.train), feeds.validation.as_ref(), feeds.test.as_ref()];
        Feed::check(&all.into_iter().flatten().collect::<Vec<_>>(), &settings.data, watcher)?;
        if let Some((backbone, _)) = &mut self.parts {
            if augment == Augment::none() {
                feeds.train.keep_features(backbone, cut, watcher)?;
            }
            if let Some(feed) = &mut feeds.validation {
                feed.keep_features(backbone, |features| features.batches(256).threads(1), watcher)?;
            }
        }
        Ok(feeds)
    }
}

/// That of the run which is resumed, if one is.
fn saved_record(asked: &Training) -> Result<Option<Record>, Error> {
    let path = asked.out.as_ref().map(|out| out.join(RECORD)).filter(|path| asked.resume && path.exists());
    path.map(|path| Record::read(&path)).transpose()
}

/// The settings with which to open the model. An `hf:` model that a run is resumed with stays at that run's commit.
fn pinned(asked: &Training, saved: Option<&Record>) -> Training {
    let mut settings = asked.clone();
    let (Some(name), Some(saved)) = (hf_name(asked), saved) else { return settings };
    settings.hub = settings.hub.update(false);
    if let Some(commit) = saved.model_commit.as_ref().filter(|_| saved.settings.model == asked.model) {
        let id = name.split_once('@').map_or(name, |(id, _)| id);
        settings.model = format!("{id}@{commit}").into();
    }
    settings
}

/// Refuses settings that need a validation which the run will not have.
fn check_scores(settings: &Training, data: &Data) -> Result<(), Error> {
    let needs =
        [(settings.calibrate, "calibration"), (settings.keep_by.is_some(), "choosing the epoch by a score")];
    match needs.into_iter().find(|&(is_asked, _)| is_asked && data.validation.is_none()) {
        Some((_, job)) => Err(ErrorKind::Setting
            .because(format!("{job} needs samples to validate on; give a validation share"))),
        None => Ok(()),
    }
}

fn cached_commit(settings: &Training) -> Option<String> {
    settings.hub.clone().update(false).force_reload(false).hf_model(hf_name(settings)?).ok()?.commit()
}

fn hf_name(settings: &Training) -> Option<&str> {
    settings.model.to_str().filter(|name| name.starts_with("hf:"))
}

fn fingerprint(network: &Network) -> String {
    format!("{:08x}", crc32fast::hash(bytemuck::cast_slice(network.memory().weights())))
}

/// Batch normalization may refuse a last batch of one sample. That must not cost a whole epoch first.
fn check_last_batch(network: &Network, record: &Record, count: usize) -> Result<(), Error> {
    let size = record.settings.batch_size.unwrap_or_default();
    if (count - 1).checked_rem(size) != Some(0) {
        return Ok(());
    }
    let one = ArrayD::zeros([&[1], &record.input_shape[..]].concat());
    network.clone().forward(one.view(), Mode::Train { seed: 0 }).map(drop).map_err(|error| {
        let fault = format!(
            "{count} samples in batches of {size} leave one alone, and {error}; choose another batch size"
        );
        ErrorKind::Setting.because(fault)
    })
}
