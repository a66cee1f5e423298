use std::ops::Range;

use fatwood_kernels::Buffer;
use fatwood_param_memory::Mirror;

use crate::device::{History, Rule};
use crate::error::not_negative;
use crate::{Adam, Cpu, Error, ErrorKind, Group, Memory, Optimizer, Pace, Update};

impl History {
    /// Makes sure of `count` arrays of `len` values.
    pub(crate) fn grow(&mut self, count: usize, len: usize) -> Result<(), Error> {
        while self.arrays.len() < count {
            let mut array = Buffer::default();
            array.try_grow(len).map_err(|_| {
                Error::new(
                    ErrorKind::TooLarge,
                    format!("there is not enough memory to optimize {len} weights"),
                )
            })?;
            self.arrays.push(Mirror::new(array));
        }
        Ok(())
    }
}

/// A parameter that the update under way has yet to step.
struct Waiting {
    index: usize,
    range: Range<usize>,
    /// The shape's place in [`Stepper::axes`].
    shape: Range<usize>,
    pace: Pace,
    weight_decay: Option<f64>,
}

/// Applies an optimizer to a memory, a parameter at a time.
pub(crate) struct Stepper {
    pub optimizer: Box<dyn Optimizer>,
    pub groups: Vec<Group>,
    /// The names of each history's arrays.
    pub names: &'static [&'static str],
    /// One for each parameter.
    pub histories: Vec<History>,
    /// The update under way as data: for each parameter, its step.
    pub rules: Vec<Option<Rule>>,
    waiting: Vec<Waiting>,
    axes: Vec<usize>,
}

impl Stepper {
    pub(crate) fn new() -> Self {
        let (groups, histories, rules, waiting, axes) = Default::default();
        Self { optimizer: Box::new(Adam::new()), groups, names: &[], histories, rules, waiting, axes }
    }

    /// Forgets all earlier steps.
    pub(crate) fn reset(&mut self) {
        (self.names, self.histories) = Default::default();
    }

    /// Begins an update with all that can fail, so that no error leaves the weights half stepped.
    pub(crate) fn begin(&mut self, memory: &Memory, pace: Pace) -> Result<(), Error> {
        not_negative("the learning rate", pace.rate)?;
        self.groups.iter().enumerate().try_for_each(|(index, group)| group.check(index, memory))?;
        let names = self.optimizer.arrays(pace)?;
        if names.len() > self.names.len() {
            self.names = names;
        }
        self.histories.resize_with(memory.params().len(), History::default);
        self.waiting.clear();
        self.axes.clear();
        for (index, (name, param)) in
            memory.params().enumerate().filter(|(_, (name, _))| !memory.is_frozen(name))
        {
            self.histories[index].grow(names.len(), param.range().len())?;
            let groups = || self.groups.iter().rev().filter(|group| (group.holds)(name, param.shape()));
            let rate = pace.rate * groups().find_map(|group| group.rate_factor).unwrap_or(1.0);
            let weight_decay = groups().find_map(|group| group.weight_decay);
            let shape = self.axes.len()..self.axes.len() + param.shape().len();
            self.axes.extend(param.shape());
            let pace = Pace { rate, ..pace };
            self.waiting.push(Waiting { index, range: param.range(), shape, pace, weight_decay });
        }
        Ok(())
    }

    /// Turns the waiting parameters into [`Stepper::rules`], for a device to step.
    pub(crate) fn write_rules(&mut self) {
        self.rules.clear();
        self.rules.resize(self.histories.len(), None);
        for Waiting { index, pace, weight_decay, .. } in self.waiting.drain(..) {
            self.rules[index] = self.optimizer.rule(pace, weight_decay, self.histories[index].steps + 1);
        }
    }

    /// Notes that the device has stepped them.
    pub(crate) fn count_rules(&mut self) {
        for (history, rule) in self.histories.iter_mut().zip(&self.rules) {
            history.steps += u64::from(rule.is_some());
        }
    }

    /// Steps the waiting parameters that lie from `start` on, and with `clear` zeroes their gradient.
    ///
    /// A small parameter is one task, which a kernel runs without waking any other thread.
    pub(crate) fn step_from(&mut self, start: usize, memory: &mut Memory, clear: bool, cpu: &Cpu) {
        let (weights, gradient) = memory.rows_mut();
        while let Some(next) = self.waiting.pop_if(|next| next.range.start >= start) {
            let History { steps, arrays } = &mut self.histories[next.index];
            *steps += 1;
            let mut update = Update {
                pace: next.pace,
                weight_decay: next.weight_decay,
                step: *steps,
                shape: &self.axes[next.shape],
                cpu,
                weights: &mut weights[next.range.clone()],
                gradient: &mut gradient[next.range],
                arrays,
                clear,
            };
            self.optimizer.step(&mut update);
            if update.clear {
                fatwood_kernels::fill(cpu, update.gradient, 0.0);
            }
        }
    }
}
