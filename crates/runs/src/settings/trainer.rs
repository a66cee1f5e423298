//! From settings to the loop that they describe.

use fatwood_nn::Network;
use fatwood_trainer::{
    Accuracy, Adagrad, Adam, AdamW, Annealing, Clip, Constant, Cosine, CrossEntropy, Group, OneCycle,
    RmsProp, Schedule, Sgd, StepDecay, Trainer, Triangular, WarmRestarts, Warmup,
};

use super::{ClassWeights, OptimizerKind, ScheduleKind, Training};
use crate::error::{Error, ErrorKind};

pub(crate) type Loop<'a> = Trainer<&'a mut Network>;

impl Training {
    /// The loop for settings that are [resolved](Self::resolved), and training data with so many of each class.
    pub(crate) fn trainer<'a>(&self, network: &'a mut Network, counts: &[usize]) -> Result<Loop<'a>, Error> {
        let factor = self.head_lr_factor.filter(|&factor| factor != 1.0);
        let head = network.head().zip(factor).map(|(head, factor)| Group::layer(head).rate_factor(factor));
        let trainer = Trainer::new(network)
            .ranks(&self.ranks)
            .loss(self.loss(counts)?)
            .metric(Accuracy)
            .batch_size(self.batch_size.unwrap_or_default())
            .accumulate(self.accumulate)
            .clip(self.clip_norm.map(Clip::Norm))
            .shuffle(self.shuffle)
            .seed(self.seed);
        Ok(self.with_schedule(self.with_optimizer(head.into_iter().fold(trainer, Trainer::group))))
    }

    fn loss(&self, counts: &[usize]) -> Result<CrossEntropy, Error> {
        let loss = CrossEntropy::new().label_smoothing(self.label_smoothing.unwrap_or(0.0));
        Ok(match &self.class_weights {
            None => loss,
            Some(ClassWeights::List(weights)) if weights.len() == counts.len() => {
                loss.class_weights(weights.clone())
            }
            Some(ClassWeights::List(weights)) => {
                let fault = format!("got {} class weights for {} classes", weights.len(), counts.len());
                return Err(ErrorKind::Setting.because(fault));
            }
            // scikit-learn's formula.
            Some(ClassWeights::Balanced) => {
                let mean = counts.iter().sum::<usize>() as f32 / counts.len() as f32;
                let weight = |&count: &usize| if count == 0 { 0.0 } else { mean / count as f32 };
                loss.class_weights(counts.iter().map(weight).collect::<Vec<_>>())
            }
        })
    }

    fn with_optimizer<'a>(&self, trainer: Loop<'a>) -> Loop<'a> {
        let [momentum, decay] = [self.momentum, self.weight_decay].map(Option::unwrap_or_default);
        match self.optimizer {
            OptimizerKind::Sgd => {
                trainer.optimizer(Sgd::new().momentum(momentum).nesterov(self.nesterov).weight_decay(decay))
            }
            OptimizerKind::Adam => trainer.optimizer(Adam::new().weight_decay(decay)),
            OptimizerKind::AmsGrad => trainer.optimizer(Adam::new().amsgrad(true).weight_decay(decay)),
            OptimizerKind::AdamW => trainer.optimizer(AdamW::new().weight_decay(decay)),
            OptimizerKind::RmsProp => {
                trainer.optimizer(RmsProp::new().momentum(momentum).weight_decay(decay))
            }
            OptimizerKind::Adagrad => trainer.optimizer(Adagrad::new().weight_decay(decay)),
        }
    }

    fn with_schedule<'a>(&self, trainer: Loop<'a>) -> Loop<'a> {
        let ([rate, period], epochs) =
            ([self.lr, self.period].map(Option::unwrap_or_default), self.epochs.unwrap_or_default());
        // RMSprop's steps grow tenfold with a momentum of 0.9, which its default rate does not expect.
        let cycle_momentum = self.momentum.is_none() && self.optimizer != OptimizerKind::RmsProp;
        match self.schedule {
            None | Some(ScheduleKind::Constant) => self.warmed(trainer, Constant(rate)),
            Some(ScheduleKind::Annealing) => self.warmed(trainer, Annealing::new(rate, period)),
            Some(ScheduleKind::Step) => self.warmed(trainer, StepDecay::new(rate, period.ceil() as usize)),
            Some(ScheduleKind::Cosine) => self.warmed(trainer, Cosine::new(rate, epochs)),
            Some(ScheduleKind::WarmRestarts) => {
                self.warmed(trainer, WarmRestarts::new(rate, period.ceil() as usize))
            }
            Some(ScheduleKind::Cyclic) => {
                self.warmed(trainer, Triangular::new(rate / 10.0, rate, period / 2.0))
            }
            Some(ScheduleKind::OneCycle) => {
                self.warmed(trainer, OneCycle::new(rate, epochs).cycle_momentum(cycle_momentum))
            }
        }
    }

    fn warmed<'a>(&self, trainer: Loop<'a>, schedule: impl Schedule + 'static) -> Loop<'a> {
        if self.warmup > 0.0 {
            trainer.schedule(Warmup::over(schedule, self.warmup))
        } else {
            trainer.schedule(schedule)
        }
    }
}
