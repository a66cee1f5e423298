//! A trainer's state to and from named tensors.

use fatwood_weights::{Tensor, Weights};

use crate::device::History;
use crate::trainer::step::Pending;
use crate::{BoxError, Error, ErrorKind, Model, Progress, Ritual, Summary, Trainer};

const FORMAT: u64 = 1;
const COUNTERS: [&str; 7] = ["epoch", "batch", "batches", "step", "updates", "samples", "regularized"];
const SUMS: [&str; 3] = ["loss", "metric", "penalty"];
const PENDING: [&str; 2] = ["pending.weight", "pending.unit"];

/// All that a [`Trainer`] knows beyond its settings and its model: the progress, the epoch's running sums, the
/// optimizer's arrays and counts, and any gradient that is not yet used up. The arrays are borrowed.
#[derive(Debug)]
pub struct State<'a> {
    integers: Vec<(String, i64)>,
    floats: Vec<(&'static str, f64)>,
    arrays: Vec<(String, &'a [usize], &'a [f32])>,
}

impl State<'_> {
    /// The state as tensors for [`fatwood_weights::save`]. Every name starts with `trainer.`, so one file can hold
    /// the model too.
    pub fn tensors(&self) -> impl Iterator<Item = (String, Tensor<'_>)> {
        use std::slice::from_ref;
        let integers =
            self.integers.iter().map(|(key, n)| (key.as_str(), Tensor::from_slice(&[], from_ref(n))));
        let floats = self.floats.iter().map(|(key, x)| (*key, Tensor::from_slice(&[], from_ref(x))));
        let arrays = self.arrays.iter().map(|(key, shape, xs)| (key.as_str(), Tensor::from_slice(shape, xs)));
        let all = integers.chain(floats).chain(arrays);
        all.map(|(key, tensor)| (format!("trainer.{key}"), tensor.expect("the values fit their shape")))
    }
}

impl<M: Model, R: Ritual<M>> Trainer<M, R> {
    /// The state for a checkpoint, between any two batches. Several [ranks](Trainer::ranks) have one state, which any
    /// number of ranks can restore, but only after a batch that [updated](crate::Step::updated).
    pub fn state(&self) -> Result<State<'_>, Error> {
        let Self { learner, sums, pending, .. } = self;
        if pending.is_some() && self.stage.ranks.count() > 1 {
            let fault =
                "each rank holds a gradient of its own until the next update, so take the state after that";
            return Err(Error::new(ErrorKind::State, fault));
        }
        let Progress { epoch, batch, batches, step } = learner.progress;
        let [epoch, batch, batches, samples] = [epoch, batch, batches, sums.samples].map(|n| n as u64);
        let counters = [epoch, batch, batches, step, learner.updates, samples, learner.regularized.into()];
        let named =
            [("format", FORMAT)].into_iter().chain(self.order()).chain(COUNTERS.into_iter().zip(counters));
        let mut state = State {
            integers: named.map(|(key, n)| (key.into(), n.cast_signed())).collect(),
            floats: SUMS.into_iter().zip([sums.loss, sums.metric, sums.penalty]).collect(),
            arrays: Vec::new(),
        };
        state.floats.extend(pending.iter().flat_map(|it| PENDING.into_iter().zip([it.weight, it.unit])));

        let memory = learner.model.memory();
        let stepper = &learner.stepper;
        for (index, (name, param)) in memory.params().enumerate() {
            if let Some(history) = stepper.histories.get(index).filter(|history| history.steps > 0) {
                state.integers.push((format!("optimizer.{name}.step"), history.steps.cast_signed()));
                for (array, values) in stepper.names.iter().zip(&history.arrays) {
                    values.fetch().map_err(|error| Error::new(ErrorKind::Model, error))?;
                    let values = &values.get()[..param.range().len()];
                    state.arrays.push((format!("optimizer.{name}.{array}"), param.shape(), values));
                }
            }
            if (pending.is_some() || !self.clear_gradient) && !memory.is_frozen(name) {
                state.arrays.push((
                    format!("gradient.{name}"),
                    param.shape(),
                    &memory.gradient()[param.range()],
                ));
            }
        }
        Ok(state)
    }

    /// Takes the [state](Trainer::state) from a file, and ignores its other tensors. With the model's weights of the
    /// same moment and the same settings, training then goes on as if it had never stopped.
    ///
    /// A state that is damaged, or does not fit the model or the optimizer, is an error and changes nothing. So is
    /// one from the middle of an epoch that was cut into other batches.
    pub fn restore(&mut self, file: &Weights) -> Result<(), Error> {
        self.read(Reader { file, taken: Vec::new() })
            .map_err(|fault| Error::new(ErrorKind::State, format!("{}: {fault}", file.path().display())))
    }

    /// The settings that decide which samples the rest of an epoch holds, and when it updates.
    pub(crate) fn order(&self) -> [(&'static str, u64); 4] {
        let size = self.stage.batch_size as u64;
        let group = self.learner.accumulate as u64;
        [
            ("seed", self.learner.seed),
            ("shuffle", self.shuffle.into()),
            ("batch_size", size),
            ("accumulate", group),
        ]
    }

    fn read(&mut self, mut file: Reader<'_>) -> Result<(), BoxError> {
        match file.integer("format")? {
            FORMAT => {}
            format => return Err(format!("the trainer's state has format {format}, not {FORMAT}").into()),
        }
        let [epoch, batch, batches, step, updates, samples, regularized] =
            file.all(COUNTERS, Reader::count)?;
        let [loss, metric, penalty] = file.all(SUMS, Reader::float)?;
        let pending = file.has(PENDING[0]).then(|| file.all(PENDING, Reader::float)).transpose()?;
        let pending = pending.map(|[weight, unit]| Pending { weight, unit });
        let sound = |it: Pending| it.weight >= 0.0 && it.unit > 0.0 && (1..batches).contains(&batch);
        if batch > batches || (batch == 0) != (samples == 0) || !pending.is_none_or(sound) {
            return Err(format!("the trainer's counters do not fit batch {batch} of {batches}").into());
        }
        for (key, ours) in self.order() {
            let theirs = file.integer(key)?;
            if batch > 0 && theirs != ours {
                return Err(
                    format!("the epoch was begun with {key} {theirs}, and cannot go on with {ours}").into()
                );
            }
        }

        let progress = Progress { epoch, batch, batches, step: step as u64 };
        let learner = &mut self.learner;
        let updates = updates as u64;
        let names = learner.stepper.optimizer.arrays(learner.pace_at(progress, updates))?;
        let mut histories = Vec::new();
        let mut gradients = Vec::new();
        for (name, param) in learner.model.memory().params() {
            let mut history = History::default();
            let len = param.range().len();
            if file.has(&format!("optimizer.{name}.step")) {
                history.steps = file.count(&format!("optimizer.{name}.step"))? as u64;
                history.grow(names.len(), len)?;
                for (array, values) in names.iter().zip(&mut history.arrays) {
                    file.array(
                        &format!("optimizer.{name}.{array}"),
                        param.shape(),
                        &mut values.get_mut()[..len],
                    )?;
                }
            }
            histories.push(history);
            if file.has(&format!("gradient.{name}")) {
                let mut values = vec![0.0; len];
                file.array(&format!("gradient.{name}"), param.shape(), &mut values)?;
                gradients.push((param.range(), values));
            }
        }
        file.finish()?;

        learner.clear_gradient();
        let gradient = learner.model_mut().memory_mut().gradient_mut();
        gradients.into_iter().for_each(|(range, values)| gradient[range].copy_from_slice(&values));
        (learner.stepper.names, learner.stepper.histories) = (names, histories);
        (learner.progress, learner.updates, learner.regularized) = (progress, updates, regularized > 0);
        // Batches that wait for their update must be counted once, not once for each rank.
        let pending = pending.filter(|_| self.stage.ranks.rank() == 0);
        (self.sums, self.pending) = (Summary { samples, loss, metric, penalty }, pending);
        Ok(())
    }
}

/// Reads the tensors under `trainer.`, and notes which.
struct Reader<'a> {
    file: &'a Weights,
    taken: Vec<String>,
}

impl<'a> Reader<'a> {
    fn has(&self, key: &str) -> bool {
        self.file.get(&format!("trainer.{key}")).is_some()
    }

    fn take(&mut self, key: &str, shape: &[usize]) -> Result<Tensor<'a>, BoxError> {
        let key = format!("trainer.{key}");
        let tensor = self.file.get(&key).ok_or_else(|| format!("the file lacks {key}"))?;
        if tensor.shape() != shape {
            return Err(format!("{key} is {:?}, but the trainer needs {shape:?}", tensor.shape()).into());
        }
        self.taken.push(key);
        Ok(tensor)
    }

    fn integer(&mut self, key: &str) -> Result<u64, BoxError> {
        Ok(self.take(key, &[])?.to_array::<i64>()?.sum().cast_unsigned())
    }

    fn count(&mut self, key: &str) -> Result<usize, BoxError> {
        let count = self.integer(key)?.cast_signed();
        Ok(count.try_into().map_err(|_| format!("trainer.{key} is {count}, which is no count"))?)
    }

    fn float(&mut self, key: &str) -> Result<f64, BoxError> {
        let value = self.take(key, &[])?.to_array::<f64>()?.sum();
        if value.is_finite() { Ok(value) } else { Err(format!("trainer.{key} is {value}").into()) }
    }

    fn array(&mut self, key: &str, shape: &[usize], to: &mut [f32]) -> Result<(), BoxError> {
        self.take(key, shape)?.read_f32_into(to)?;
        // A mean square may have overflowed in an honest run, but a NaN would spread to the weights.
        let spoilt = to.iter().fold(false, |spoilt, value| spoilt | value.is_nan());
        if spoilt { Err(format!("trainer.{key} holds a NaN").into()) } else { Ok(()) }
    }

    fn all<T: Copy + Default, const N: usize>(
        &mut self,
        keys: [&str; N],
        read: fn(&mut Self, &str) -> Result<T, BoxError>,
    ) -> Result<[T; N], BoxError> {
        let mut values = [T::default(); N];
        for (value, key) in values.iter_mut().zip(keys) {
            *value = read(self, key)?;
        }
        Ok(values)
    }

    fn finish(mut self) -> Result<(), BoxError> {
        self.taken.sort();
        let left = |key: &&str| self.taken.binary_search_by(|taken| taken.as_str().cmp(key)).is_err();
        match self.file.iter().map(|(key, _)| key).filter(|key| key.starts_with("trainer.")).find(left) {
            Some(key) => Err(format!("this model and optimizer have no place for {key}").into()),
            None => Ok(()),
        }
    }
}
