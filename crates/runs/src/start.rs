//! The model that a run trains: where it comes from, and how it is fitted to the data.

use std::collections::BTreeMap;
use std::path::Path;

use fatwood_datasets::Collection;
use fatwood_hub::Hub;
use fatwood_models::{Architecture, Checkpoint, Classifier, Detector, Open, Predictor, Preprocess, Problem};
use fatwood_nn::Network;
use fatwood_video_io::Resize;

use crate::any_model::AnyModel;
use crate::data::{is_floats, sample_shape};
use crate::error::{Error, ErrorKind};
use crate::imported::{check_gradients, with_head_for};
use crate::settings::Source;
use crate::{Freeze, Training, tasks};

/// The model before the data is known.
pub(crate) enum Start {
    /// With the file of its first weights, if they are not random.
    Fresh(Architecture, Option<Box<Checkpoint>>),
    Pretrained(Box<Classifier>),
    /// It came from an ONNX file, which knows its classes by their number alone.
    Imported(Box<Classifier>),
    Detector(Box<Detector>),
}

impl Start {
    pub(crate) fn open(settings: &Training) -> Result<Self, Error> {
        let model = &settings.model;
        if let Some(architecture) = settings.architecture() {
            let open = |init| Checkpoint::open(architecture, init, settings.weights_prefix.as_deref());
            let init = settings.init.as_ref().map(open).transpose()?.map(Box::new);
            return Ok(Self::Fresh(init.as_deref().map_or(architecture, Checkpoint::architecture), init));
        }
        if !model.exists() && model.extension().is_none() && !model.to_string_lossy().contains([':', '/']) {
            let known = Architecture::listing(&model.to_string_lossy());
            let mut fault = format!(
                "no such folder; a model is `hf:owner/name`, a model's folder, an .onnx file, or one of {known}"
            );
            if settings.resume {
                fault += "; a Rust program resumes a run of its own architecture with `own_architecture` set";
            }
            return Err(ErrorKind::Setting.at(model, fault));
        }
        let changes = settings.preprocess.clone().unwrap_or_default();
        let model =
            opening(model, settings.own_architecture, &settings.hub).preprocess(changes).predictor()?;
        if let Predictor::Detector(model) = model {
            model.tuning_rate()?;
            return Ok(Self::Detector(model.into()));
        }
        let model = Classifier::try_from(model)?;
        if model.network().is_ok() {
            return Ok(Self::Pretrained(model.into()));
        }
        let model = sized(model, settings)?;
        Ok(Self::Imported(model.into_trainable()?.into()))
    }

    /// A checksum of the first weights, unless they are random. It does not depend on their order.
    pub(crate) fn fingerprint(&self) -> Result<Option<String>, Error> {
        let tensors: BTreeMap<_, _> = match self {
            Self::Fresh(_, None) => return Ok(None),
            Self::Fresh(_, Some(init)) => {
                init.weights().iter().map(|(key, tensor)| (key.to_owned(), tensor)).collect()
            }
            Self::Pretrained(model) | Self::Imported(model) => {
                model.network()?.tensors()?.into_iter().collect()
            }
            Self::Detector(model) => model.network()?.tensors()?.into_iter().collect(),
        };
        let mut hasher = crc32fast::Hasher::new();
        for (key, tensor) in tensors {
            hasher.update(key.as_bytes());
            hasher.update(&tensor.to_bytes()?);
        }
        Ok(Some(format!("{:08x}", hasher.finalize())))
    }

    /// The number of classes that a file of first weights has.
    pub(crate) fn classes(&self) -> Option<usize> {
        let Self::Fresh(_, Some(init)) = self else { return None };
        init.classes()
    }

    /// The model with its first weights, and a head for the classes of `train`.
    ///
    /// Version 0.1.0 gave a checkpoint the preprocessing and the rates of random weights, and so must a run with
    /// its defaults.
    pub(crate) fn fit(self, settings: &Training, train: &Collection) -> Result<(AnyModel, Source), Error> {
        let (mut model, source) = if train.has_boxes() {
            self.fit_to_boxes(settings, train)?
        } else {
            self.fit_to_labels(settings, train)?
        };
        match model.network()?.first_not_finite() {
            Some(key) => Err(ErrorKind::Model
                .at(settings.init.as_ref().unwrap_or(&settings.model), format!("{key} is not finite"))),
            None => Ok((model, source)),
        }
    }

    fn fit_to_boxes(self, settings: &Training, train: &Collection) -> Result<(AnyModel, Source), Error> {
        let is_pretrained = !matches!(self, Self::Fresh(_, None));
        let (model, size) = match self {
            Self::Detector(model) => {
                if settings.drop_path.is_some() {
                    return Err(
                        ErrorKind::Setting.because("a detector keeps the stochastic depth that it has")
                    );
                }
                // One that has been trained here goes on at its size.
                let own = model.framing().shape().filter(|_| settings.image_size.is_none());
                let size = own.map_or_else(
                    || settings.frame_for(train, model.is_detr()),
                    |[_, height, width]| [height, width],
                );
                (Predictor::from(*model), size)
            }
            Self::Pretrained(model) | Self::Imported(model) => {
                (with_drops(*model, settings)?.into(), settings.frame_for(train, false))
            }
            Self::Fresh(architecture, init) => {
                let preprocess = architecture.preprocess()?;
                let mut model =
                    Classifier::untrained(architecture, preprocess, train.classes(), settings.seed)?;
                load_first_weights(init, model.network_mut()?, architecture, settings)?;
                (with_drops(model, settings)?.into(), settings.frame_for(train, false))
            }
        };
        let mut model = model.into_detector(train.classes(), size, settings.seed)?;
        if is_pretrained {
            model.freeze_first_layers()?;
        }
        let source = if is_pretrained { Source::Pretrained(model.tuning_rate()?) } else { Source::Fresh };
        Ok((AnyModel::Boxes(model.into()), source))
    }

    fn fit_to_labels(self, settings: &Training, train: &Collection) -> Result<(AnyModel, Source), Error> {
        if settings.image_size.is_some() && is_floats(train) {
            return Err(
                ErrorKind::Data.at(&settings.data, "floats are used as they are, so they take no image size")
            );
        }
        let takes_arrays = matches!(self, Self::Fresh(..)) && train.arrays().is_some();
        if settings.preprocess.is_some() && takes_arrays {
            let fault = "these arrays are used as they are, so they take no preprocessing";
            return Err(ErrorKind::Data.at(&settings.data, fault));
        }
        let classes = train.classes();
        let problem = tasks::of(train).labelling().map(|task| task.problem()).unwrap_or_default();
        let (model, source) = match self {
            Self::Detector(_) => {
                let fault = format!("the model is a detector, and {} has no boxes", settings.data.display());
                return Err(ErrorKind::Model.at(&settings.model, fault));
            }
            Self::Imported(model) => {
                let model = with_head_for(*model, settings, classes)?;
                let source = Source::Pretrained(model.tuning_rate()?);
                let mut model = AnyModel::Pictures(model.into());
                if settings.freeze != Freeze::Backbone {
                    check_gradients(model.network()?, &settings.model)?;
                }
                (model, source)
            }
            Self::Pretrained(model) => {
                let model = sized(*model, settings)?;
                if problem == Problem::SingleLabel && model.problem() != problem {
                    log::warn!(
                        "{} does not pick one class for each picture, but this run will",
                        settings.model.display()
                    );
                }
                let unapplied = model.unapplied_keys();
                if !unapplied.is_empty() && settings.freeze != Freeze::Backbone {
                    log::warn!("training does not apply the model's {}", unapplied.join(", "));
                }
                let model = if model.labels() == classes {
                    model
                } else {
                    model.with_new_head(classes, settings.seed)?
                };
                let source = Source::Pretrained(model.tuning_rate()?);
                (AnyModel::Pictures(model.into()), source)
            }
            Self::Fresh(architecture, init) => {
                let trained = init.as_deref().filter(|_| !settings.is_first_edition());
                let mut model = fresh(architecture, trained, settings, train)?;
                // On arrays, these two start from a file to go on as they began.
                let is_small = takes_arrays && ["mlp", "convnet"].contains(&architecture.name());
                let is_tuned = trained.is_some() && !is_small;
                load_first_weights(init, model.network()?, architecture, settings)?;
                (model, if is_tuned { Source::Pretrained(architecture.tuning_rate()) } else { Source::Fresh })
            }
        };
        match model {
            AnyModel::Pictures(model) => {
                Ok((AnyModel::Pictures(with_drops(model.with_problem(problem)?, settings)?.into()), source))
            }
            _ if settings.drop_path.is_some() => {
                Err(ErrorKind::Data.at(&settings.data, "stochastic depth is for a run on pictures"))
            }
            arrays => Ok((arrays, source)),
        }
    }
}

fn load_first_weights(
    init: Option<Box<Checkpoint>>,
    network: &mut Network,
    architecture: Architecture,
    settings: &Training,
) -> Result<(), Error> {
    if let Some(init) = init {
        init.load_into(network)?;
    } else if settings.freeze == Freeze::Backbone {
        log::warn!(
            "the frozen backbone of {architecture} has random weights; for trained ones, give --init or a pretrained \
             model such as hf:timm/resnet18.a1_in1k"
        );
    }
    Ok(())
}

/// `model` with the stochastic depth that the settings give, if they give one.
fn with_drops(model: Classifier, settings: &Training) -> Result<Classifier, Error> {
    let Some(rate) = settings.drop_path else { return Ok(model) };
    model.with_stochastic_depth(rate as f32).map_err(|error| ErrorKind::Setting.because(error))
}

/// `model` at the size that the settings give, if they give one.
fn sized(model: Classifier, settings: &Training) -> Result<Classifier, Error> {
    Ok(match (settings.image_size, settings.image_width) {
        (Some(height), Some(width)) => model.with_image_squashed([height, width])?,
        (Some(side), None) => model.with_image_size(side)?,
        (None, _) => model,
    })
}

/// A model of a built-in architecture, or else of the `own` one.
pub(crate) fn opening(model: &Path, own: Option<Architecture>, hub: &Hub) -> Open {
    let opening = fatwood_models::open(model).hub(hub.clone());
    match own {
        Some(own) => opening.own_architecture(own),
        None => opening,
    }
}

fn fresh(
    architecture: Architecture,
    init: Option<&Checkpoint>,
    settings: &Training,
    train: &Collection,
) -> Result<AnyModel, Error> {
    let classes = train.classes();
    let stored = sample_shape(train);
    let preprocess = match stored {
        _ if is_floats(train) => None,
        None => Some(Ok(for_files(architecture, init, settings)?)),
        Some(&[height, width]) => Some(plain(1, settings.image_sides().unwrap_or([height, width]))),
        Some(&[channels @ (1 | 3), height, width]) => {
            Some(plain(channels, settings.image_sides().unwrap_or([height, width])))
        }
        Some(_) => None,
    };
    let misfit = |shape: &[usize], error: &dyn std::fmt::Display| {
        ErrorKind::Data
            .at(&settings.data, format!("{architecture} cannot take samples of {shape:?}: {error}"))
    };
    match (preprocess, stored.filter(|_| settings.image_size.is_none())) {
        (Some(Ok(preprocess)), _) => {
            let shape = preprocess.shape();
            let model = Classifier::untrained(architecture, preprocess, classes, settings.seed);
            Ok(AnyModel::Pictures(model.map_err(|error| misfit(&shape, &error))?.into()))
        }
        (_, Some(shape)) => {
            let network = architecture.network(classes.len(), shape, settings.seed);
            Ok(AnyModel::Arrays(network.map_err(|error| misfit(shape, &error))?.into()))
        }
        (Some(Err(error)), None) => Err(ErrorKind::Setting.because(error)),
        (None, None) => {
            Err(ErrorKind::Data
                .at(&settings.data, "the samples are not pictures, so they take no image size"))
        }
    }
}

/// The preprocessing of an architecture that is shown picture files.
fn for_files(
    architecture: Architecture,
    init: Option<&Checkpoint>,
    settings: &Training,
) -> Result<Preprocess, Error> {
    let usual = match (init.map(Checkpoint::preprocess).transpose()?, settings.image_size) {
        (Some(usual), None) => Ok(usual),
        (Some(usual), Some(side)) => usual.with_size([side; 2]),
        (None, side) => Preprocess::builder(Resize::ShortSide(side.unwrap_or(architecture.image_size())))
            .normalize(&Preprocess::IMAGENET_MEAN, &Preprocess::IMAGENET_STD)
            .build(),
    };
    let usual = match settings.image_sides().filter(|_| settings.image_width.is_some()) {
        Some(size) => usual.and_then(|usual| usual.squashed_to(size)),
        None => usual,
    };
    let usual = usual.map_err(|error| ErrorKind::Setting.because(error))?;
    let changes = settings.preprocess.clone().unwrap_or_default();
    changes.apply(Some(&usual)).map_err(|error| ErrorKind::Setting.because(error))
}

/// What makes a picture look like a sample of an array of bytes.
fn plain(channels: usize, size @ [height, width]: [usize; 2]) -> fatwood_video_io::Result<Preprocess> {
    let resize = if height == width { Resize::ShortSide(height) } else { Resize::Exact(size) };
    Preprocess::builder(resize).normalize(&[0.0; 3][..channels], &[1.0; 3][..channels]).build()
}
