//! From settings to the loop that they describe.

use fatwood_nn::Network;
use fatwood_trainer::{
    Adagrad, Adam, AdamW, Annealing, Clip, Constant, Cosine, OneCycle, RmsProp, Schedule, Sgd, StepDecay,
    Trainer, Triangular, WarmRestarts, Warmup,
};

use crate::error::Error;
use crate::feed::Feed;
use crate::settings::{Loop, OptimizerKind, ScheduleKind, Training};

impl Training {
    /// The loop for settings that are [resolved](Self::resolved), and this training data.
    pub(crate) fn trainer<'a>(&self, network: &'a mut Network, train: &Feed) -> Result<Loop<'a>, Error> {
        let factor = self.head_lr_factor.filter(|&factor| factor != 1.0);
        let head = train.task.head(network).zip(factor).map(|(head, factor)| head.rate_factor(factor));
        let trainer = Trainer::new(network)
            .ranks(&self.ranks)
            .batch_size(self.batch_size.unwrap_or_default())
            .accumulate(self.accumulate)
            .clip(self.clip_norm.map(Clip::Norm))
            .shuffle(self.shuffle)
            .seed(self.seed);
        let mut trainer = train.task.with_loss(trainer, self, &train.samples)?;
        if let Some(head) = head {
            trainer = trainer.group(head);
        }
        Ok(self.with_schedule(self.with_optimizer(trainer)))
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
        let [rate, period] = [self.lr, self.period].map(Option::unwrap_or_default);
        let epochs = self.epochs.unwrap_or_default();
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
