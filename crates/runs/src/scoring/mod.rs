//! A finished model on other data.

mod selection;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fatwood_datasets::{Collection, Loader, Split};
use fatwood_hub::Hub;
use fatwood_models::{Architecture, Classifier, Detector, Predictor, Problem};
use fatwood_nn::{Cpu, Device, DeviceKind};
use fatwood_trainer::Ranks;
use maud::Markup;

use self::selection::select;
use crate::any_model::AnyModel;
use crate::data::is_floats;
use crate::error::{Error, ErrorKind};
use crate::evaluation::BoxEvaluator;
use crate::event::Watcher;
use crate::feed::{Feed, Preparation};
use crate::logits::Logits;
use crate::matching::{renamed_for, worded_for};
use crate::metrics::History;
use crate::network::{network_of, read_record};
use crate::output::check_output;
use crate::record::Record;
use crate::report::{self, Report, Scored};
use crate::start::opening;
use crate::tasks::boxes::all_boxes;
use crate::tasks::{LearningTask, ManyLabels, OneLabel};
use crate::{Evaluation, Event, Measure, Task, calibration, files};

/// What to score, and on what. Start from [`Scoring::new`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scoring {
    /// A run folder, or any model that [`Classifier::open`] or [`Detector::open`] takes.
    pub model: PathBuf,
    /// A dataset's name or path. Its classes are matched to the model's by name, and it need not have them all.
    pub data: PathBuf,
    /// By default the test split, or else the validation split, or else all of the data. If the model is a run that
    /// held out a share of this data, [`Split::Val`] is that share.
    pub split: Option<Split>,
    /// The column of a table that holds the labels, as [`Loader::label_column`] takes it. By default it is the run's,
    /// if the data has that.
    pub label_column: Option<String>,
    /// Whether a sample has any number of labels, and the model a sigmoid for each. That is so anyway for a run that
    /// was trained on such, and for a model of sigmoids if a sample has other than one label.
    pub multi_label: bool,
    /// With several labels, the probability from which one counts as given: 0.5 by default. With one, a further
    /// threshold at which to give the [coverage](Evaluation::coverage). For a detector, what a box must pass to count
    /// as given; the mAP does not depend on it.
    pub threshold: Option<f64>,
    /// A new folder, or an `.onnx` file, for a copy of the model that is [calibrated](crate::Training::calibrate) on these
    /// samples, which by default are then the validation split. The scores are the copy's.
    pub calibrate: Option<PathBuf>,
    /// Whether faulty rows and unreadable samples are left out and counted in the log. By default they are errors.
    pub skip_bad: bool,
    /// A model that is open already, such as an ONNX graph with a preprocessing of your own. `model` then only names it.
    pub classifier: Option<Classifier>,
    /// The same, if it is a detector.
    pub detector: Option<Detector>,
    /// How many frames stand for a video clip. By default as many as in training.
    pub frames: Option<usize>,
    /// An HTML file to write, with the scores, the worst mistakes and the likely wrong labels.
    pub report: Option<PathBuf>,
    /// All cores by default.
    pub threads: Option<usize>,
    /// Where the network computes: the CPU by default.
    pub device: DeviceKind,
    /// The model's architecture, if it is [one of your own](Architecture::new).
    pub own_architecture: Option<Architecture>,
    /// Finds and downloads the data.
    pub loader: Loader,
    /// Finds and downloads the model.
    pub hub: Hub,
}

impl Scoring {
    /// Scores `model` on `data` with the default of every other field.
    pub fn new(model: impl Into<PathBuf>, data: impl Into<PathBuf>) -> Self {
        Self {
            model: model.into(),
            data: data.into(),
            split: None,
            label_column: None,
            multi_label: false,
            threshold: None,
            calibrate: None,
            skip_bad: false,
            classifier: None,
            detector: None,
            frames: None,
            report: None,
            threads: None,
            device: DeviceKind::Cpu,
            own_architecture: None,
            loader: Loader::new(),
            hub: Hub::new(),
        }
    }

    /// Runs the model on every sample.
    ///
    /// # Errors
    /// If the model or a sample cannot be read, or a sample has a class that the model lacks.
    pub fn run(&self) -> Result<Evaluation, Error> {
        self.run_with(|_| ControlFlow::Continue(()))
    }

    /// [`Scoring::run`], telling `on_event` how it goes. If that breaks, this fails with [`ErrorKind::Stopped`].
    pub fn run_with(
        &self,
        mut on_event: impl FnMut(Event<'_>) -> ControlFlow<()>,
    ) -> Result<Evaluation, Error> {
        if let Some(report) = &self.report {
            check_output(report, &[&self.model, &self.data])?;
            fatwood_files::warn_of_extension(report, &["html", "htm"]);
        }
        if let Some(threshold) = self.threshold.filter(|threshold| !(0.0..=1.0).contains(threshold)) {
            return Err(
                ErrorKind::Setting.because(format!("the threshold must be from 0 to 1, not {threshold}"))
            );
        }
        self.calibrate.iter().try_for_each(|out| calibration::check_copy(out, &[&self.model, &self.data]))?;
        let record = read_record(&self.model)?;
        let ranks = &Ranks::default();
        let watcher = &mut Watcher { on_event: &mut on_event, ranks };
        let cpu = self.threads.map_or_else(Cpu::new, Cpu::with_threads);
        let threads = cpu.threads();
        let device = Device::open(self.device, cpu)?;
        let model = match record.as_ref().filter(|record| !record.takes_pictures()) {
            Some(_) => AnyModel::Arrays(network_of(&self.model, self.own_architecture)?.into()),
            None => match self.predictor()? {
                Predictor::Detector(model) => {
                    return self.score_boxes(model.with_device(device), record.as_ref(), watcher);
                }
                model => AnyModel::Pictures(Box::new(model.try_into()?)),
            },
        };
        let is_declared =
            self.multi_label || record.as_ref().is_some_and(|record| record.settings.multi_label);
        let model = if is_declared { self.with_sigmoids(model)? } else { model }.with_device(device);
        let (samples, name) = select(self, record.as_ref(), is_declared || has_sigmoids(&model), None)?;
        if samples.has_boxes() {
            let fault = "the data has boxes, and the model is a classifier; --boxes no reads any other labels that it has";
            return Err(ErrorKind::Data.at(&self.data, fault));
        }
        let model = match model {
            AnyModel::Pictures(model) => {
                AnyModel::Pictures(worded_for(*model, &self.model, &samples)?.into())
            }
            arrays => arrays,
        };
        let has_sigmoids = has_sigmoids(&model);

        let (mut model, original, classes) = match model {
            AnyModel::Pictures(original) => {
                let model = renamed_for((*original).clone(), &self.model, &samples)?;
                let classes = model.labels().to_vec();
                (AnyModel::Pictures(model.into()), self.calibrate.is_some().then_some(*original), classes)
            }
            arrays => {
                (arrays, None, record.as_ref().map(|record| record.classes.clone()).unwrap_or_default())
            }
        };
        let samples = self.relabelled(&samples, record.as_ref(), &classes)?;
        let preparation = Preparation::of(model.preprocess().filter(|_| !is_floats(&samples)));
        let task = self.task(&samples, is_declared, has_sigmoids);
        let feed = Feed::held_out(&samples, task, preparation, threads, ranks);
        Feed::check(&[&feed], &self.data, watcher)?;
        let mut evaluation = feed.score_with(&mut logits(&mut model)?, Task::Test, watcher)?;
        if let Some(out) = &self.calibrate {
            let fault = "a run on floats can be calibrated only as it is trained";
            let original = original.ok_or_else(|| ErrorKind::Model.at(&self.model, fault))?;
            let is_flawless = evaluation.score.accuracy == 1.0;
            let temperature = calibration::fit(&feed, &mut logits(&mut model)?, is_flawless, watcher)?;
            let copy = calibration::write_copy(original, temperature, out)?;
            model = AnyModel::Pictures(copy.with_labels(classes)?.into());
            evaluation = feed.score_with(&mut logits(&mut model)?, Task::Test, watcher)?;
            evaluation.temperature = Some(temperature);
        }
        if let Some(path) = &self.report {
            let scored = Scored::new(&feed.samples, &evaluation, name);
            let scored =
                scored.with_maps(|sample| feed.as_seen(sample), &mut logits(&mut model)?, usize::MAX);
            self.write_report(path, feed.task.sections(&scored), &evaluation)?;
        }
        Ok(evaluation)
    }

    fn predictor(&self) -> Result<Predictor, Error> {
        Ok(match (&self.classifier, &self.detector) {
            (Some(model), _) => model.clone().into(),
            (None, Some(model)) => model.clone().into(),
            (None, None) => opening(&self.model, self.own_architecture, &self.hub).predictor()?,
        })
    }

    /// Each picture goes through the detector as in `predict`, and so may have a shape of its own.
    fn score_boxes(
        &self,
        model: Detector,
        record: Option<&Record>,
        watcher: &mut Watcher,
    ) -> Result<Evaluation, Error> {
        if self.calibrate.is_some() || self.multi_label {
            return Err(ErrorKind::Setting.because("a detector takes neither --calibrate nor --multi-label"));
        }
        let (samples, name) = select(self, record, false, Some(true))?;
        let samples = self.relabelled(&samples, record, model.labels())?;
        watcher.pass(Task::Check, 0, samples.len())?;
        let advice = |error| {
            ErrorKind::Data.at(&self.data, format!("{error}; --skip-bad (skip_bad) leaves such samples out"))
        };
        samples.survey().require_readable().map_err(advice)?;

        let mut evaluator = BoxEvaluator::new(&samples, self.threshold.unwrap_or(model.threshold().into()));
        for sample in 0..samples.len() {
            evaluator.add(sample, &model.detect_frame_with(&samples.frame(sample)?, &all_boxes())?);
            watcher.pass(Task::Test, sample + 1, samples.len())?;
        }
        let evaluation = evaluator.finish(f64::NAN);
        if let Some(path) = &self.report {
            self.write_report(
                path,
                report::boxes::sections(&Scored::new(&samples, &evaluation, name)),
                &evaluation,
            )?;
        }
        Ok(evaluation)
    }

    fn write_report(&self, path: &Path, sections: Markup, evaluation: &Evaluation) -> Result<(), Error> {
        let report = Report {
            title: &format!("{} on {}", self.model.display(), self.data.display()),
            settings: Default::default(),
            history: &History::default(),
            has_boxes: evaluation.boxes.is_some(),
            usual_measure: if evaluation.threshold.is_some() { Measure::Map } else { Measure::Accuracy },
            smoothing: None,
            scored: Some((evaluation.score, sections)),
        };
        files::write(path, &report.html())
    }

    fn with_sigmoids(&self, model: AnyModel) -> Result<AnyModel, Error> {
        let AnyModel::Pictures(model) = model else { return Ok(model) };
        if model.problem() != Problem::SingleLabel || model.labels().is_empty() {
            return Ok(AnyModel::Pictures(model));
        }
        log::warn!(
            "{} does not say that it was trained for several labels, but each gets a sigmoid of its own",
            self.model.display()
        );
        Ok(AnyModel::Pictures(model.with_problem(Problem::MultiLabel)?.into()))
    }

    /// Several labels are scored if they were `declared`, or if `samples` do not have one each.
    fn task(&self, samples: &Collection, is_declared: bool, has_sigmoids: bool) -> Arc<dyn LearningTask> {
        let threshold = self.threshold;
        if is_declared || (0..samples.len()).any(|index| samples.labels_of(index).len() != 1) {
            warn_of_absent_labels(samples);
            return Arc::new(ManyLabels { threshold });
        }
        if has_sigmoids {
            log::info!(
                "each sample has one label, so the likeliest is the guess; --multi-label scores each by itself"
            );
        }
        let problem = if has_sigmoids { Problem::MultiLabel } else { Problem::SingleLabel };
        Arc::new(OneLabel { problem, threshold })
    }

    /// The samples, labelled as the model labels them.
    fn relabelled(
        &self,
        samples: &Collection,
        record: Option<&Record>,
        classes: &[String],
    ) -> Result<Collection, Error> {
        if samples.is_empty() {
            return Err(ErrorKind::Data.at(&self.data, "the data is empty: it has no samples"));
        }
        if !samples.has_class_names() && !samples.classes().iter().all(|number| classes.contains(number)) {
            log::warn!(
                "the data has no class names, so its labels are taken to count the model's classes from 0"
            );
        }
        if is_floats(samples) != record.is_some_and(|record| record.floats) {
            log::warn!(
                "floats are used as they are and bytes are scaled; the model was trained on the other kind"
            );
        }
        samples.with_classes(classes).map_err(|error| ErrorKind::Data.at(&self.data, error))
    }
}

/// A column that is missing or empty looks just so.
fn warn_of_absent_labels(samples: &Collection) {
    let counted = samples.classes().iter().zip(samples.counts());
    let absent: Vec<_> = counted.filter(|&(_, count)| count == 0).map(|(name, _)| name).collect();
    if let Some(first) = absent.first() {
        log::warn!(
            "no sample has {} of the model's {} labels, such as {first:?}; each counts as 0 in mAP and the macro scores",
            absent.len(),
            samples.classes().len()
        );
    }
}

/// One output stands for two classes instead.
fn has_sigmoids(model: &AnyModel) -> bool {
    matches!(model, AnyModel::Pictures(model) if model.problem() == Problem::MultiLabel && model.labels().len() > 1)
}

fn logits(model: &mut AnyModel) -> Result<Logits<'_>, Error> {
    let is_plain =
        |model: &Classifier| model.network().is_ok_and(|it| it.output_shape() == [model.labels().len()]);
    Ok(match model {
        AnyModel::Pictures(model) => match is_plain(model) {
            true => Logits::Parts(None, model.network_mut()?),
            false => Logits::Whole(model),
        },
        other => Logits::Parts(None, other.network()?),
    })
}
