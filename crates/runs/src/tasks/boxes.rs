//! Each picture has any number of objects, each with a class and a box.

use fatwood_datasets::{Batch, Bounds, Collection, Object};
use fatwood_models::{AnswerOptions, BoxDecoder, BoxLoss, Detector};
use fatwood_nn::Network;
use fatwood_nn::ndarray::{ArrayView2, ArrayViewD, Axis, concatenate};
use fatwood_trainer::{Group, Metric, Mode, Model, Targets};
use maud::Markup;

use super::{Labelling, LearningTask, Tally};
use crate::error::{Error, ErrorKind};
use crate::evaluation::BoxEvaluator;
use crate::report::{self, Scored};
use crate::settings::Loop;
use crate::{Evaluation, Measure, Training};

#[derive(Clone)]
pub(crate) struct Boxes {
    decoder: BoxDecoder,
    loss: BoxLoss,
}

/// Refuses what only a classifier can be asked for, and data with nothing to find.
pub(super) fn check(settings: &Training, train: &Collection) -> Result<(), Error> {
    let is_on = |strength: Option<f64>| strength.is_some_and(|strength| strength > 0.0);
    let flags = [
        (settings.calibrate, "--calibrate"),
        (settings.class_weights.is_some(), "--class-weights"),
        (is_on(settings.label_smoothing), "--label-smoothing"),
        (is_on(settings.mixup), "--mixup"),
        (is_on(settings.cutmix), "--cutmix"),
        (is_on(settings.rotation), "--rotation"),
        (settings.trivial_augment, "--trivial-augment"),
        (settings.preprocess.is_some(), "--resize and its like; --image-size gives its size"),
    ];
    if let Some((_, flag)) = flags.into_iter().find(|&(is_set, _)| is_set) {
        return Err(ErrorKind::Setting.because(format!("the data has boxes, and a detector takes no {flag}")));
    }
    if (0..train.len()).all(|sample| learnt(train.objects(sample)).next().is_none()) {
        return Err(ErrorKind::Data.at(&settings.data, "no training picture has a box to learn from"));
    }
    Ok(())
}

/// The classes and the boxes that a loss is shown. A crowd is no one object.
fn learnt(objects: &[Object]) -> impl Iterator<Item = (usize, Bounds)> {
    objects.iter().filter(|object| !object.is_crowd).map(|object| (object.class as usize, object.bounds))
}

/// Those with which a detector gives all boxes that count for the mAP.
pub(crate) fn all_boxes() -> AnswerOptions {
    let mut options = AnswerOptions::default();
    options.threshold = Some(BoxEvaluator::LEAST_PROB);
    options
}

impl Boxes {
    pub(crate) fn of(detector: &Detector) -> Result<Self, Error> {
        Ok(Self { decoder: detector.decoder(), loss: detector.loss()? })
    }
}

impl LearningTask for Boxes {
    fn labelling(&self) -> Option<&dyn Labelling> {
        None
    }

    fn usual_measure(&self) -> Measure {
        Measure::Map
    }

    fn targets<'a>(&self, _: &'a Collection, batch: &Batch) -> Targets<'a> {
        let pictures: Vec<_> = batch.objects().iter().map(|objects| learnt(objects).collect()).collect();
        BoxLoss::targets(&pictures).into()
    }

    fn with_loss<'a>(&self, trainer: Loop<'a>, _: &Training, _: &Collection) -> Result<Loop<'a>, Error> {
        Ok(trainer.loss(self.loss).metric(self.loss.recall()))
    }

    fn head(&self, _: &Network) -> Option<Group> {
        Some(Group::new(|key, _| !Detector::is_in_backbone(key)))
    }

    fn predictions(&self, network: &mut Network, inputs: ArrayViewD<f32>) -> Result<Vec<f32>, Error> {
        let outputs = network.forward_named(&[("", inputs)].into(), Mode::Eval);
        let outputs = outputs.map_err(|error| ErrorKind::Model.because(error))?;
        let outputs: Vec<_> = outputs.iter().map(|(_, output)| output.view()).collect();
        let joined = concatenate(Axis(2), &outputs).map_err(|error| ErrorKind::Model.because(error))?;
        Ok(joined.into_iter().collect())
    }

    fn tally(&self, samples: &Collection) -> Box<dyn Tally> {
        let evaluator = BoxEvaluator::new(samples, self.decoder.threshold().into());
        Box::new(Count { task: self.clone(), evaluator, loss: 0.0 })
    }

    fn sections(&self, scored: &Scored) -> Markup {
        report::boxes::sections(scored)
    }
}

struct Count {
    task: Boxes,
    evaluator: BoxEvaluator,
    /// The sum over the pictures.
    loss: f64,
}

impl Tally for Count {
    fn add(&mut self, predictions: ArrayView2<f32>, sample: usize) -> Result<(), Error> {
        let Boxes { decoder, loss } = &self.task;
        let samples = &self.evaluator.samples;
        let columns = samples.classes().len() + 5;
        let rows = predictions.into_shape_with_order((predictions.len() / columns, columns));
        let rows = rows.map_err(|error| ErrorKind::Model.because(error))?;
        let size = samples.picture_size(sample).expect("the picture has been read");

        let placement = decoder.framing().place(size);
        let truths =
            learnt(samples.objects(sample)).map(|(class, bounds)| (class, placement.to_frame(bounds)));
        let targets = BoxLoss::targets(&[truths.filter(|(_, bounds)| bounds.area().is_normal()).collect()]);
        self.loss += loss.measure(rows.insert_axis(Axis(0)).into_dyn(), &targets.into())?;
        self.evaluator.add(sample, &decoder.boxes(rows, size, &all_boxes())?);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Evaluation {
        let pictures = self.evaluator.samples.len();
        self.evaluator.finish(self.loss / pictures as f64)
    }
}
