//! A finished model on other data.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use fatwood_datasets::{Batch, Collection, Loader, Split};
use fatwood_hub::Hub;
use fatwood_models::{Architecture, Classifier, Problem};
use fatwood_nn::ndarray::Axis;
use fatwood_nn::{Cpu, Network, Weights};
use fatwood_trainer::Ranks;

use crate::data::is_floats;
use crate::error::{Error, ErrorKind};
use crate::event::Watcher;
use crate::feed::Feed;
use crate::folder::{self, MODEL, RECORD};
use crate::matching::renamed_for;
use crate::metrics::History;
use crate::output::check_output;
use crate::record::Record;
use crate::report::Report;
use crate::selection::select;
use crate::subject::{Subject, opening};
use crate::{Evaluation, Event, Task, Training};

/// What to score, and on what. Start from [`Scoring::new`] and set fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scoring {
    /// A run folder, or any model that [`Classifier::open`](fatwood_models::Classifier::open) takes.
    pub model: PathBuf,
    /// A dataset's name or path. Its classes are matched to the model's by name, and it need not have them all.
    pub data: PathBuf,
    /// By default the test split, or else the validation split, or else all of the data. If the model is a run that
    /// held out a share of this data, [`Split::Val`] is that share.
    pub split: Option<Split>,
    /// The column of a table that holds the labels, as [`Loader::label_column`] takes it. By default it is the run's,
    /// if the data has that.
    pub label_column: Option<String>,
    /// Whether faulty rows and unreadable samples are left out and counted in the log. By default they are errors.
    pub skip_bad: bool,
    /// A model that is open already, such as an ONNX graph with a preprocessing of your own. `model` then only names it.
    pub classifier: Option<Classifier>,
    /// How many frames stand for a video clip. By default as many as in training.
    pub frames: Option<usize>,
    /// An HTML file to write, with the confusion matrix and the worst mistakes.
    pub report: Option<PathBuf>,
    /// All cores by default.
    pub threads: Option<usize>,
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
            skip_bad: false,
            classifier: None,
            frames: None,
            report: None,
            threads: None,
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
        let (record, ranks) = (read_record(&self.model)?, &Ranks::default());
        let watcher = &mut Watcher { on_event: &mut on_event, ranks };
        let subject = match record.as_ref().filter(|record| record.preprocess.is_none()) {
            Some(_) => Subject::Arrays(network_of(&self.model, self.own_architecture)?.into()),
            None => Subject::Pictures(Box::new(match &self.classifier {
                Some(model) => model.clone(),
                None => opening(&self.model, self.own_architecture, &self.hub).build()?,
            })),
        };
        let (samples, name) = select(self, record.as_ref())?;
        let (subject, classes) = match subject {
            Subject::Pictures(model) => {
                let model = renamed_for(*model, &self.model, samples.classes())?;
                let classes = model.labels().to_vec();
                (Subject::Pictures(model.into()), classes)
            }
            arrays => (arrays, record.as_ref().map(|record| record.classes.clone()).unwrap_or_default()),
        };
        let cpu = self.threads.map_or_else(Cpu::new, Cpu::with_threads);
        let (threads, mut subject) = (cpu.threads(), subject.with_cpu(cpu));

        let samples = self.relabelled(&samples, record.as_ref(), &classes)?;
        let feed =
            Feed::held_out(&samples, subject.preprocess().filter(|_| !is_floats(&samples)), threads, ranks);
        Feed::check(&[&feed], &self.data, watcher)?;
        let evaluation = match &subject {
            Subject::Pictures(model) if !is_as_in_training(model) => {
                feed.score_with(|batch| logits(model, batch), model.problem(), Task::Test, watcher)?
            }
            _ => feed.score(None, subject.network()?, Task::Test, watcher)?,
        };
        if let Some(path) = &self.report {
            let title = &format!("{} on {}", self.model.display(), self.data.display());
            let scored = Some(feed.illustrate(&evaluation, name));
            folder::write(
                path,
                &Report { title, settings: Default::default(), history: &History::default(), scored }.html(),
            )?;
        }
        Ok(evaluation)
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

/// Whether it has a network whose outputs are the logits of a softmax.
fn is_as_in_training(model: &Classifier) -> bool {
    model.problem() == Problem::SingleLabel
        && model.network().is_ok_and(|network| network.output_shape() == [model.labels().len()])
}

fn logits(model: &Classifier, batch: &Batch) -> Result<Vec<f32>, Error> {
    let mut pictures = batch.images();
    // Grey arrays have no axis for their one channel.
    if pictures.ndim() == 3 {
        pictures.insert_axis_inplace(Axis(1));
    }
    let pictures = pictures.into_dimensionality();
    let pictures = pictures.map_err(|_| ErrorKind::Data.because("the model takes pictures alone"))?;
    Ok(model.logits(pictures)?.into_iter().collect())
}

fn read_record(folder: &Path) -> Result<Option<Record>, Error> {
    let path = folder.join(RECORD);
    path.exists().then(|| Record::read(&path)).transpose()
}

/// The network of a run. Unlike [`Classifier::open`](fatwood_models::Classifier::open), this
/// also opens a run that was trained on floats.
///
/// # Errors
/// If the folder holds no run with weights, or one of a newer format.
pub fn load_network(folder: impl AsRef<Path>) -> Result<Network, Error> {
    network_of(folder.as_ref(), None)
}

/// [`load_network`] for a run of an [architecture of your own](Architecture::new).
pub fn load_network_as(folder: impl AsRef<Path>, architecture: Architecture) -> Result<Network, Error> {
    network_of(folder.as_ref(), Some(architecture))
}

fn network_of(folder: &Path, own_architecture: Option<Architecture>) -> Result<Network, Error> {
    let record = read_record(folder)?.ok_or_else(|| ErrorKind::Folder.at(folder, "holds no finished run"))?;
    let network = || opening(folder, own_architecture, &Hub::new()).network();
    if !folder.join(MODEL).exists() {
        return network().map_err(|error| ErrorKind::Folder.because(error));
    }
    let Some(architecture) = (Training { own_architecture, ..record.settings }).architecture() else {
        return Ok(network()?);
    };
    let weights = Weights::open(folder.join(MODEL))?;
    let architecture = architecture.fitting(&weights);
    let layers = architecture.layers(record.classes.len());
    let network = Network::from_weights(layers, &record.input_shape, &weights)?;
    Ok(network.with_head(architecture.head())?)
}
