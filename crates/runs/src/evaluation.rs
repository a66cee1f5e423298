//! From a model's outputs to its score, its confusions and its worst mistakes.

use std::collections::BTreeMap;

use fatwood_models::Problem;
use fatwood_nn::ndarray::ArrayView2;
use serde::Serialize;

use crate::Score;

/// How many of the worst mistakes are kept.
const MISTAKES: usize = 24;

/// How a model did on a set of samples, class by class.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// Over all samples.
    #[serde(flatten)]
    pub score: Score,
    /// Each of the model's classes, in its order.
    pub classes: Vec<ClassScore>,
    /// The wrong guesses with the largest loss, worst first; at most 24.
    pub mistakes: Vec<Mistake>,
}

/// One class of an [`Evaluation`].
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ClassScore {
    /// Its name.
    pub name: String,
    /// The samples that have this label.
    pub samples: usize,
    /// Those of them that the model got right.
    pub right: usize,
    /// The samples of any class that the model gave this label.
    pub guessed: usize,
    /// Its row of the confusion matrix: how many of its samples got each class. Zeros are left out.
    pub guesses: BTreeMap<usize, usize>,
}

impl ClassScore {
    /// The share of its samples that the model got right, if it has any.
    pub fn recall(&self) -> Option<f64> {
        (self.samples > 0).then(|| self.right as f64 / self.samples as f64)
    }

    /// The share of the guesses for this class that were right, if there were any.
    pub fn precision(&self) -> Option<f64> {
        (self.guessed > 0).then(|| self.right as f64 / self.guessed as f64)
    }
}

/// A sample that got the wrong label.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Mistake {
    /// Its file, or its place in the data.
    pub name: String,
    /// Its class.
    pub label: usize,
    /// The model's guess.
    pub guess: usize,
    /// The probability that the model gave to that guess.
    pub prob: f64,
    /// Its [loss](Problem::loss).
    pub loss: f64,
    /// The sample that shows it.
    #[serde(skip)]
    pub(crate) sample: usize,
}

/// An [`Evaluation`] in the making. Its loss is a sum, and its mistakes have no names yet.
pub(crate) struct Tally(Evaluation, Problem);

impl Tally {
    /// The `problem` must have classes.
    pub(crate) fn new(classes: &[String], problem: Problem) -> Self {
        let class = |name: &String| ClassScore {
            name: name.clone(),
            samples: 0,
            right: 0,
            guessed: 0,
            guesses: BTreeMap::new(),
        };
        let score = Score { samples: 0, loss: 0.0, accuracy: 0.0 };
        Self(
            Evaluation { score, classes: classes.iter().map(class).collect(), mistakes: Vec::new() },
            problem,
        )
    }

    /// Adds the next picture or clip, which `sample` shows. It has a row of finite logits for each of its pictures, whose probabilities are averaged.
    pub(crate) fn add(&mut self, logits: ArrayView2<f32>, label: usize, sample: usize) {
        let Evaluation { score, classes, mistakes } = &mut self.0;
        // In logarithms, so that a sure mistake has a large loss and not an infinite one.
        let logs = self.1.log_probabilities(logits).expect("the problem has classes");
        let loss = self.1.loss(logits, label).expect("the label is one of the classes");
        let guess =
            (0..logs.len()).fold(0, |best, class| if logs[class] > logs[best] { class } else { best });

        score.samples += 1;
        score.loss += loss;
        classes[guess].guessed += 1;
        classes[label].samples += 1;
        *classes[label].guesses.entry(guess).or_default() += 1;
        if guess == label {
            classes[label].right += 1;
        } else {
            let mistake =
                Mistake { name: String::new(), label, guess, prob: logs[guess].exp(), loss, sample };
            mistakes.insert(mistakes.partition_point(|worse| worse.loss >= loss), mistake);
            mistakes.truncate(MISTAKES);
        }
    }

    pub(crate) fn finish(self, name: impl Fn(usize) -> String) -> Evaluation {
        let Self(mut done, _) = self;
        let samples = done.score.samples as f64;
        done.score.loss /= samples;
        done.score.accuracy = done.classes.iter().map(|class| class.right).sum::<usize>() as f64 / samples;
        done.mistakes.iter_mut().for_each(|mistake| mistake.name = name(mistake.sample));
        done
    }
}

#[cfg(test)]
mod tests {
    use fatwood_nn::ndarray::array;

    use super::*;

    #[test]
    fn a_clip_is_judged_by_its_mean_probabilities_and_the_worst_mistake_comes_first() {
        let mut tally = Tally::new(&["a", "b"].map(String::from), Problem::SingleLabel);
        // The mean of these logits would say `b`.
        let clip = array![[0.9_f32, 0.1], [0.9, 0.1], [1e-9, 1.0]].mapv(f32::ln);
        tally.add(clip.view(), 0, 0);
        tally.add(array![[0.25_f32, 0.75]].mapv(f32::ln).view(), 0, 1);
        tally.add(array![[2000.0, 0.0]].view(), 1, 2);
        let done = tally.finish(|index| format!("#{index}"));

        let loss = (2000.0 - 0.6_f64.ln() - 0.25_f64.ln()) / 3.0;
        assert!((done.score.loss - loss).abs() < 1e-6 && done.score.accuracy == 1.0 / 3.0, "{done:?}");
        assert_eq!(done.mistakes.iter().map(|mistake| &mistake.name).collect::<Vec<_>>(), ["#2", "#1"]);
        assert!((done.mistakes[1].prob - 0.75).abs() < 1e-6);
        let [a, b] = &done.classes[..] else { panic!() };
        assert_eq!((a.recall(), a.precision(), b.recall()), (Some(0.5), Some(0.5), Some(0.0)));
        assert_eq!((&a.guesses, &b.guesses), (&[(0, 1), (1, 1)].into(), &[(0, 1)].into()));
    }
}
