//! A model of any task. Whatever predicts, exports or serves asks here, and need not know which.

use std::path::{Path, PathBuf};

use fatwood_images::{Fitted, Frame};
use fatwood_nn::{Cpu, Device, Profile};

use crate::answers::Answers;
use crate::detector::tuning::over;
use crate::engine::Engine;
use crate::{Answer, AnswerOptions, Classifier, Detector, Error, ErrorKind, Inputs, Runner, batch};

/// A model of pictures, whatever it says of them. [`Open::predictor`](crate::Open::predictor) gives one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Predictor {
    /// It says what a picture shows.
    Classifier(Classifier),
    /// It finds objects.
    Detector(Detector),
}

/// A picture that waits for its [`Answer`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Question<'a> {
    /// What the answer calls it.
    pub input: &'a Path,
    /// From [`Predictor::fit`].
    pub picture: &'a Fitted,
    /// Those for single pictures count: `top`, `threshold` and `iou`.
    pub options: &'a AnswerOptions,
}

impl<'a> Question<'a> {
    /// About the `picture` called `input`.
    pub fn new(
        input: &'a (impl AsRef<Path> + ?Sized),
        picture: &'a Fitted,
        options: &'a AnswerOptions,
    ) -> Self {
        Self { input: input.as_ref(), picture, options }
    }
}

impl Predictor {
    /// Computes on `cpu`, instead of on all cores with the best instruction set.
    #[must_use]
    pub fn with_cpu(self, cpu: Cpu) -> Self {
        self.with_device(cpu.into())
    }

    /// Computes on `device`, which may be a GPU.
    #[must_use]
    pub fn with_device(self, device: Device) -> Self {
        match self {
            Self::Classifier(model) => model.with_device(device).into(),
            Self::Detector(model) => model.with_device(device).into(),
        }
    }

    /// Renames the classes from a text file, as [`Classifier::with_labels_file`] does.
    pub fn with_labels_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        match self {
            Self::Classifier(model) => model.with_labels_file(path).map(Self::from),
            Self::Detector(model) => {
                let named = model.with_labels(crate::read_lines(path)?);
                named.map(Self::from).map_err(|error| error.at(path.display()))
            }
        }
    }

    /// A clone for each of its threads, as [`Classifier::per_thread`] describes.
    pub fn per_thread(&self) -> Vec<Self> {
        let with = |engine| {
            let mut model = self.clone();
            match &mut model {
                Self::Classifier(model) => model.engine = engine,
                Self::Detector(model) => model.engine = engine,
            }
            model
        };
        self.engine().per_thread().into_iter().map(with).collect()
    }

    /// How many threads it computes on.
    pub fn threads(&self) -> usize {
        self.engine().threads()
    }

    /// Where the time went, unless rten did the work.
    pub fn profile(&self) -> Option<Profile> {
        self.engine().profile()
    }

    /// The channels, height and width that the network gets of each picture, unless they follow the picture's shape.
    pub fn input_shape(&self) -> Option<[usize; 3]> {
        match self {
            Self::Classifier(model) => Some(model.preprocess().shape()),
            Self::Detector(model) => model.framing().shape(),
        }
    }

    /// Writes an ONNX file that opens as the same model.
    pub fn export(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        match self {
            Self::Classifier(model) => model.export(path),
            Self::Detector(model) => model.export(path),
        }
    }

    /// Fails if a number of the `options` is out of range, or this model cannot give such answers.
    pub fn check(&self, options: &AnswerOptions) -> Result<(), Error> {
        match self {
            Self::Classifier(model) => options.check(model),
            Self::Detector(_) => options.check_for_boxes(),
        }
    }

    /// The picture at the size that the network takes. Other threads can do this while it runs.
    pub fn fit(&self, picture: &Frame) -> Result<Fitted, fatwood_images::Error> {
        match self {
            Self::Classifier(model) => model.preprocess().fit(picture).map(Fitted::from),
            Self::Detector(model) => model.framing().fit(picture),
        }
    }

    /// An answer for each of the `questions`, in as few passes of the network as suit it.
    pub fn answer_batch(&self, questions: &[Question]) -> Result<Vec<Answer>, Error> {
        match self {
            Self::Classifier(model) => {
                let mut inputs = batch::zeros(questions.len(), model.preprocess().shape())?;
                for (question, mut values) in questions.iter().zip(inputs.outer_iter_mut()) {
                    let values = values.as_slice_mut().expect("a new array is contiguous");
                    model.preprocess().normalize_into(question.picture.frame(), values)?;
                }
                let pairs = questions.iter().zip(model.label_batch(inputs.view())?);
                Ok(pairs.map(|(asked, said)| model.answer(asked.input, &said, asked.options)).collect())
            }
            Self::Detector(model) => {
                let pictures: Vec<_> = questions.iter().map(|asked| (asked.picture, asked.options)).collect();
                let pairs = questions.iter().zip(model.detect_batch(&pictures)?);
                Ok(pairs
                    .map(|(asked, boxes)| {
                        Answer::of_boxes(asked.input.into(), asked.picture.placement().picture, boxes)
                    })
                    .collect())
            }
        }
    }

    fn engine(&self) -> &Engine {
        match self {
            Self::Classifier(model) => &model.engine,
            Self::Detector(model) => &model.engine,
        }
    }
}

impl From<Classifier> for Predictor {
    fn from(model: Classifier) -> Self {
        Self::Classifier(model)
    }
}

impl From<Detector> for Predictor {
    fn from(model: Detector) -> Self {
        Self::Detector(model)
    }
}

impl From<Predictor> for Runner {
    fn from(model: Predictor) -> Self {
        model.engine().clone().into()
    }
}

impl TryFrom<Predictor> for Classifier {
    type Error = Error;

    fn try_from(model: Predictor) -> Result<Self, Error> {
        let fault = "this is a detector, and no classifier; `predict`, `serve`, `export` and `run` take it, as do \
                     `train` and `eval` on data with boxes, and `Detector::open` from Rust";
        match model {
            Predictor::Classifier(model) => Ok(model),
            Predictor::Detector(model) => Err(model.error(ErrorKind::Unsupported, fault)),
        }
    }
}

impl TryFrom<Predictor> for Detector {
    type Error = Error;

    fn try_from(model: Predictor) -> Result<Self, Error> {
        match model {
            Predictor::Detector(model) => Ok(model),
            Predictor::Classifier(model) => {
                let fault = Error::new(ErrorKind::Unsupported, "this is a classifier, which gives no boxes");
                Err(fault.at(model.name.unwrap_or_else(|| PathBuf::from("the model")).display()))
            }
        }
    }
}

impl Predictor {
    /// A detector to train on these classes, which shows its network inputs of this height and width.
    ///
    /// A classifier gives its layers before the pooling to an FCOS: a feature pyramid and a dense head, drawn from `seed`.
    /// Its sides are rounded up to multiples of 32. A detector gets a new layer for the classes, unless they are its own.
    ///
    /// # Errors
    /// If the model is an ONNX file, or a classifier with no images at an 8th, a 16th and a 32nd of its input.
    pub fn into_detector(
        self,
        labels: impl IntoIterator<Item = impl Into<String>>,
        size: [usize; 2],
        seed: u64,
    ) -> Result<Detector, Error> {
        let labels: Vec<String> = labels.into_iter().map(Into::into).collect();
        if labels.is_empty() {
            return Err(Error::new(ErrorKind::Config, "a detector needs a class"));
        }
        match self {
            Self::Classifier(model) => over(model, labels, size, seed),
            Self::Detector(model) => model.for_classes(labels, size, seed),
        }
    }
}

impl Predictor {
    /// This is `fatwood predict`: a [classifier's](crate::Classifier::answer_all) or a
    /// [detector's](crate::Detector::answer_all) answers for all of `inputs`.
    pub fn answer_all(&self, inputs: &Inputs, options: &AnswerOptions) -> Result<Answers<'_>, Error> {
        match self {
            Self::Classifier(model) => model.answer_all(inputs, options),
            Self::Detector(model) => model.answer_all(inputs, options),
        }
    }
}
