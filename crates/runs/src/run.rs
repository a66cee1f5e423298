use std::ops::ControlFlow;
use std::path::PathBuf;

use fatwood_models::Architecture;
use fatwood_nn::ndarray::ArrayD;
use fatwood_nn::{Cpu, Network, Weights};
use fatwood_trainer::{Accuracy, BoxError, Mode, Model, Step, Summary};
use serde_json::json;

use crate::Training;
use crate::data::Data;
use crate::error::{Error, ErrorKind};
use crate::folder::{Folder, Record};

/// What a run reports as it goes. Each `metric` is the accuracy, from 0 to 1.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A batch is done.
    Step(&'a Step),
    /// An epoch is done, and its checkpoint is saved.
    Epoch(&'a Summary),
}

/// A finished run. Each `metric` is the accuracy, from 0 to 1.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// The run folder.
    pub folder: PathBuf,
    /// The file of weights in it.
    pub weights: PathBuf,
    /// The trained network.
    pub network: Network,
    /// The last epoch's means.
    pub train: Summary,
    /// The score on the data's test split, if it has one.
    pub test: Option<Summary>,
}

impl Training {
    /// Trains, tests and saves.
    pub fn run(&self) -> Result<Outcome, Error> {
        self.run_with(|_| ())
    }

    /// [`Training::run`], telling `on_event` how it goes.
    pub fn run_with(&self, mut on_event: impl FnMut(Event<'_>)) -> Result<Outcome, Error> {
        let settings = self.resolved()?;
        let architecture: Architecture =
            settings.model.parse().map_err(|error| ErrorKind::Setting.because(error))?;
        Folder::check(&settings)?;
        let data = Data::load(&settings.loader, &settings.data)?;
        let (train, test) = data.samples()?;
        let network = settings.network(architecture, &data)?;
        let (shape, classes) = (data.sample_shape(), network.output_shape()[0]);
        let mut trainer = settings.trainer(network).metric(Accuracy);
        let record =
            Record::new(&settings, shape, data.train.images.as_u8().is_ok(), &data.train.classes, classes);

        let (mut folder, mut summary) = (LazyFolder { record, folder: None }, Summary::default());
        for epoch in 1..=settings.epochs {
            let mut logged = Ok(());
            let trained = trainer.train_with(&train, |step, _| {
                logged = folder.get().and_then(|folder| folder.log(&step_line(step)));
                on_event(Event::Step(step));
                if logged.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            });
            summary = logged.and(trained.map_err(Error::from))?;
            if let Some(key) = trainer.model().first_not_finite() {
                let fault =
                    format!("epoch {epoch}: training diverged, and {key} is not finite; lower the rate");
                return Err(ErrorKind::Diverged.because(fault));
            }
            folder.get()?.log(
                &json!({"epoch": epoch, "train_loss": summary.loss, "train_accuracy": summary.metric}),
            )?;
            folder.get()?.checkpoint(trainer.model())?;
            on_event(Event::Epoch(&summary));
        }

        let test = test.map(|test| trainer.test(&test)).transpose()?;
        if let Some(test) = test {
            folder.get()?.log(&json!({"test_loss": test.loss, "test_accuracy": test.metric}))?;
        }
        let (folder, weights) = folder.get()?.finish()?;
        Ok(Outcome { folder, weights, network: trainer.into_model(), train: summary, test })
    }

    /// The network with its first weights, checked against the data.
    fn network(&self, architecture: Architecture, data: &Data) -> Result<Network, Error> {
        let init = self.init.as_ref().map(Weights::open).transpose().map_err(bad_model)?;
        let classes = data.classes(init.as_ref().and_then(|init| architecture.classes_in(init)))?;
        let (layers, shape) = (architecture.layers(classes), data.sample_shape());
        let built = match &init {
            Some(init) => Network::from_weights(layers, shape, init),
            None => Network::new(layers, shape, self.seed),
        };
        let network = built.map_err(|error| match error.kind() {
            fatwood_nn::ErrorKind::Layer => ErrorKind::Data
                .at(&self.data, format!("{architecture} cannot take samples of {shape:?}: {error}")),
            _ => bad_model(error),
        })?;
        if let Some((init, key)) = init.and_then(|init| Some((init, network.first_not_finite()?))) {
            return Err(ErrorKind::Model.at(init.path(), format!("{key} is not finite")));
        }

        // Batch normalization may refuse a last batch of one sample. That must not cost a whole epoch first.
        let (count, size) = (data.train.len(), self.batch_size);
        if (count - 1).checked_rem(size) == Some(0) {
            let one = ArrayD::zeros([&[1], shape].concat());
            if let Err(error) = network.clone().forward(one.view(), Mode::Train { seed: 0 }) {
                let fault = format!(
                    "{count} samples in batches of {size} leave one alone, and {error}; choose another batch size"
                );
                return Err(ErrorKind::Setting.because(fault));
            }
        }
        Ok(network.with_cpu(self.threads.map_or_else(Cpu::new, Cpu::with_threads)))
    }
}

/// The run folder, created when there is first something to put in it. A run whose settings the trainer refuses at
/// its first step so leaves nothing behind.
struct LazyFolder<'a> {
    record: Record<'a>,
    folder: Option<Folder>,
}

impl LazyFolder<'_> {
    fn get(&mut self) -> Result<&mut Folder, Error> {
        let folder = self.folder.take().map_or_else(|| Folder::create(&self.record), Ok)?;
        Ok(self.folder.insert(folder))
    }
}

fn step_line(step: &Step) -> serde_json::Value {
    let (epoch, number) = (step.progress.epoch + 1, step.progress.step + 1);
    json!({"epoch": epoch, "step": number, "loss": step.loss, "accuracy": step.metric, "lr": step.rate})
}

fn bad_model(error: impl Into<BoxError>) -> Error {
    ErrorKind::Model.because(error)
}
