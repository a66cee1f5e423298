//! The model that a run trains: where it comes from, and how it is fitted to the data.

use std::collections::BTreeMap;
use std::path::Path;

use fatwood_datasets::Collection;
use fatwood_hub::Hub;
use fatwood_models::{Architecture, Classifier, Preprocess, Problem};
use fatwood_nn::{Cpu, Network, Weights};
use fatwood_video_io::Resize;

use crate::data::{is_floats, sample_shape};
use crate::error::{Error, ErrorKind};
use crate::folder::MODEL;
use crate::settings::Source;
use crate::{Freeze, Training};

/// The model before the data is known.
pub(crate) enum Start {
    /// With the file of its first weights, if they are not random.
    Fresh(Architecture, Option<Box<Weights>>),
    Pretrained(Box<Classifier>),
}

/// The model that is trained or scored.
pub(crate) enum Subject {
    Pictures(Box<Classifier>),
    /// It takes arrays that no picture is known to map to.
    Arrays(Box<Network>),
}

impl Start {
    pub(crate) fn open(settings: &Training) -> Result<Self, Error> {
        let model = &settings.model;
        if let Some(architecture) = settings.architecture() {
            return Ok(Self::Fresh(
                architecture,
                settings.init.as_ref().map(Weights::open).transpose()?.map(Box::new),
            ));
        }
        if !model.exists() && !model.to_string_lossy().contains(':') {
            let known = Architecture::all().map(|known| known.name()).collect::<Vec<_>>().join(", ");
            let mut fault =
                format!("no such folder; a model is `hf:owner/name`, a model's folder, or one of {known}");
            if settings.resume {
                fault += "; a Rust program resumes a run of its own architecture with `own_architecture` set";
            }
            return Err(ErrorKind::Setting.at(model, fault));
        }
        Ok(Self::Pretrained(open_classifier(model, settings.own_architecture, &settings.hub)?.into()))
    }

    /// A checksum of the first weights, unless they are random. It does not depend on their order.
    pub(crate) fn fingerprint(&self) -> Result<Option<String>, Error> {
        let tensors: BTreeMap<_, _> = match self {
            Self::Fresh(_, None) => return Ok(None),
            Self::Fresh(_, Some(init)) => init.iter().map(|(key, tensor)| (key.to_owned(), tensor)).collect(),
            Self::Pretrained(model) => model.network()?.tensors()?.into_iter().collect(),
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
        let Self::Fresh(architecture, Some(init)) = self else { return None };
        architecture.classes_in(init)
    }

    /// The model with its first weights, and a head for the classes of `train`.
    pub(crate) fn fit(self, settings: &Training, train: &Collection) -> Result<(Subject, Source), Error> {
        if settings.image_size.is_some() && is_floats(train) {
            return Err(
                ErrorKind::Data.at(&settings.data, "floats are used as they are, so they take no image size")
            );
        }
        let (classes, stored) = (train.classes(), self.classes());
        let (mut subject, source) = match self {
            Self::Pretrained(model) => {
                let model = settings.image_size.into_iter().try_fold(*model, Classifier::with_image_size)?;
                if model.problem() != Problem::SingleLabel {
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
                    model.with_problem(Problem::SingleLabel)?
                } else {
                    model.with_new_head(classes, settings.seed)?
                };
                let source = Source::Pretrained(model.tuning_rate()?);
                (Subject::Pictures(model.into()), source)
            }
            Self::Fresh(architecture, init) => {
                let mut subject = fresh(architecture, settings, train)?;
                if let Some(init) = init {
                    let new_head =
                        stored.is_some_and(|stored| stored != classes.len()).then(|| architecture.head());
                    subject.network()?.load_except(&init, new_head.as_slice())?;
                } else if settings.freeze == Freeze::Backbone {
                    log::warn!(
                        "the frozen backbone of {architecture} has random weights; for trained ones, give --init or a \
                         pretrained model such as hf:timm/resnet18.a1_in1k"
                    );
                }
                (subject, Source::Fresh)
            }
        };
        match subject.network()?.first_not_finite() {
            Some(key) => Err(ErrorKind::Model
                .at(settings.init.as_ref().unwrap_or(&settings.model), format!("{key} is not finite"))),
            None => Ok((subject, source)),
        }
    }
}

/// A model of a built-in architecture, or else of the `own` one.
pub(crate) fn open_classifier(
    model: &Path,
    own: Option<Architecture>,
    hub: &Hub,
) -> Result<Classifier, Error> {
    Ok(match own {
        Some(architecture) => Classifier::open_as_with(model, architecture, hub)?,
        None => Classifier::open_with(model, hub)?,
    })
}

fn fresh(architecture: Architecture, settings: &Training, train: &Collection) -> Result<Subject, Error> {
    let (classes, stored) = (train.classes(), sample_shape(train));
    let preprocess = match stored {
        _ if is_floats(train) => None,
        None => {
            let side = settings.image_size.unwrap_or(architecture.image_size());
            let builder = Preprocess::builder(Resize::ShortSide(side));
            Some(builder.normalize(&Preprocess::IMAGENET_MEAN, &Preprocess::IMAGENET_STD).build())
        }
        Some(&[height, width]) => {
            Some(plain(1, settings.image_size.map_or([height, width], |side| [side; 2])))
        }
        Some(&[channels @ (1 | 3), height, width]) => {
            Some(plain(channels, settings.image_size.map_or([height, width], |side| [side; 2])))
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
            Ok(Subject::Pictures(model.map_err(|error| misfit(&shape, &error))?.into()))
        }
        (_, Some(shape)) => {
            let network = architecture.network(classes.len(), shape, settings.seed);
            Ok(Subject::Arrays(network.map_err(|error| misfit(shape, &error))?.into()))
        }
        (Some(Err(error)), None) => Err(ErrorKind::Setting.because(error)),
        (None, None) => {
            Err(ErrorKind::Data
                .at(&settings.data, "the samples are not pictures, so they take no image size"))
        }
    }
}

/// What makes a picture look like a sample of an array of bytes.
fn plain(channels: usize, size @ [height, width]: [usize; 2]) -> fatwood_video_io::Result<Preprocess> {
    let resize = if height == width { Resize::ShortSide(height) } else { Resize::Exact(size) };
    Preprocess::builder(resize).normalize(&[0.0; 3][..channels], &[1.0; 3][..channels]).build()
}

impl Subject {
    pub(crate) fn network(&mut self) -> Result<&mut Network, Error> {
        match self {
            Self::Pictures(model) => Ok(model.network_mut()?),
            Self::Arrays(network) => Ok(network),
        }
    }

    pub(crate) fn with_cpu(self, cpu: Cpu) -> Self {
        match self {
            Self::Pictures(model) => Self::Pictures(model.with_cpu(cpu).into()),
            Self::Arrays(network) => Self::Arrays(network.with_cpu(cpu).into()),
        }
    }

    pub(crate) fn preprocess(&self) -> Option<&Preprocess> {
        let Self::Pictures(model) = self else { return None };
        Some(model.preprocess())
    }

    /// Writes the weights last.
    pub(crate) fn save(&self, folder: &Path) -> Result<(), Error> {
        match self {
            Self::Pictures(model) => model.save(folder).map_err(|error| ErrorKind::Folder.because(error)),
            Self::Arrays(network) => {
                network.save(folder.join(MODEL)).map_err(|error| ErrorKind::Folder.because(error))
            }
        }
    }
}
