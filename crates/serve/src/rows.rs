//! Samples of any number, in batches of a few sizes. A network is compiled for each size that it meets, and its memory
//! grows to the largest.

use fatwood_models::{Runner, Value};
use ndarray::{Axis, Slice, concatenate};

use crate::refusal::Refusal;

/// The most numbers in the outputs of one request. Many tiny samples could otherwise ask for gigabytes.
const MAX_OUTPUT_VALUES: usize = 1 << 26;

/// The sizes of batch that a model gets.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Sizes {
    /// Powers of two, up to this.
    UpTo(usize),
    /// Its graph takes no other, so a smaller batch is padded.
    Fixed(usize),
}

impl Sizes {
    pub(crate) fn most(self) -> usize {
        self.part_of(usize::MAX)
    }

    /// How many of so many samples, which are at least one, go into the next batch.
    pub(crate) fn part_of(self, samples: usize) -> usize {
        match self {
            Self::UpTo(most) => 1 << samples.min(most).ilog2(),
            Self::Fixed(size) => samples.min(size),
        }
    }

    /// Every output, for each of the `inputs` of a model that has one input and keeps its samples apart.
    pub(crate) fn run(self, runner: &Runner, inputs: &[&Value]) -> Result<Vec<Vec<Value<'static>>>, Refusal> {
        let all = join(&inputs.iter().map(|input| input.view()).collect::<Vec<_>>())?;
        let samples = all.shape()[0];
        let mut parts = vec![Vec::new(); runner.outputs().len()];
        let mut done = 0;
        while done < samples {
            let count = self.part_of(samples - done);
            let outputs = self.run_part(runner, rows(&all, done, count))?;
            let values: usize =
                outputs.iter().map(|output| output.shape()[1..].iter().product::<usize>()).sum();
            if values.saturating_mul(samples) > MAX_OUTPUT_VALUES {
                let fault =
                    format!("the outputs of {samples} samples would have over {MAX_OUTPUT_VALUES} numbers");
                return Err(Refusal::too_large(fault));
            }
            parts.iter_mut().zip(outputs).for_each(|(parts, output)| parts.push(output));
            done += count;
        }
        let outputs = parts.iter().map(|parts| join(parts)).collect::<Result<Vec<_>, _>>()?;
        let mut start = 0;
        let share = |input: &&Value| {
            let count = input.shape()[0];
            start += count;
            outputs.iter().map(|output| join(&[rows(output, start - count, count)])).collect()
        };
        inputs.iter().map(share).collect()
    }

    fn run_part(self, runner: &Runner, part: Value) -> Result<Vec<Value<'static>>, Refusal> {
        let count = part.shape()[0];
        let (size, outputs) = match self {
            Self::Fixed(size) if size > count => {
                let padding = (count..size).map(|_| rows(&part, 0, 1));
                (size, runner.run(&[join(&[part.view()].into_iter().chain(padding).collect::<Vec<_>>())?]))
            }
            _ => (count, runner.run(&[part])),
        };
        let unpadded = |output: &Value| match output.shape().first() == Some(&size) {
            true => join(&[rows(output, 0, count)]),
            false => Err(Refusal::internal("an output of the model has no row for each sample")),
        };
        outputs.map_err(Refusal::bad)?.iter().map(unpadded).collect()
    }
}

fn rows<'a>(value: &'a Value, start: usize, count: usize) -> Value<'a> {
    let range = Slice::from(start..start + count);
    match value {
        Value::F32(array) => array.slice_axis(Axis(0), range).into(),
        Value::I64(array) => array.slice_axis(Axis(0), range).into(),
        Value::U8(array) => array.slice_axis(Axis(0), range).into(),
        _ => unreachable!("the engine has no other type"),
    }
}

/// A copy of all the `parts`, one after another.
fn join(parts: &[Value]) -> Result<Value<'static>, Refusal> {
    macro_rules! join_if {
        ($variant:ident) => {
            let views = parts.iter().map(|part| match part {
                Value::$variant(array) => Some(array.view()),
                _ => None,
            });
            if let Some(Ok(joined)) =
                views.collect::<Option<Vec<_>>>().map(|views| concatenate(Axis(0), &views))
            {
                return Ok(joined.into());
            }
        };
    }
    join_if!(F32);
    join_if!(I64);
    join_if!(U8);
    Err(Refusal::internal("the model's outputs vary in shape from sample to sample"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::Sizes;

    #[test]
    fn any_number_of_samples_takes_few_sizes() {
        let sizes = |sizes: Sizes| (1..500).map(|samples| sizes.part_of(samples)).collect::<BTreeSet<_>>();
        assert_eq!(sizes(Sizes::UpTo(12)), [1, 2, 4, 8].into());
        assert_eq!(sizes(Sizes::Fixed(3)), [1, 2, 3].into());
    }
}
