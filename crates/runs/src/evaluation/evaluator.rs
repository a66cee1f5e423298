//! What is counted alike for one label and for several.

use fatwood_datasets::Collection;
use fatwood_nn::ndarray::{Array2, ArrayView1};

use super::statistics::{Bins, mean, ranking, share, wilson};
use super::{ClassScore, Evaluation, Mistake, Row};
use crate::Score;

/// How many of the worst mistakes are kept.
const MISTAKES: usize = 24;
/// A mistake so sure is a suspect, even where the model is usually surer still.
const CERTAIN: f64 = 0.95;
/// The most outputs of a split that are held at once.
pub(crate) const MAX_KEPT: usize = 1 << 26;

/// An [`Evaluation`] in the making.
pub(crate) struct Evaluator {
    pub samples: Collection,
    pub bins: Bins,
    classes: Vec<ClassScore>,
    /// For each class.
    masses: Vec<Mass>,
    rows: Vec<Row>,
    mistakes: Vec<Mistake>,
    probabilities: Option<Array2<f32>>,
}

/// The mean probability of a class among its own samples, and among the others, where there are any.
#[derive(Clone, Copy)]
pub(crate) struct Usual {
    pub own: Option<f64>,
    pub others: Option<f64>,
}

/// The sum of a class's probability over its own samples, and over all.
#[derive(Clone, Copy, Default)]
struct Mass {
    own: f64,
    all: f64,
}

impl Evaluator {
    pub(crate) fn new(samples: &Collection) -> Self {
        let classes: Vec<_> = samples.classes().iter().map(|name| ClassScore::new(name)).collect();
        let fits = samples.items().count().saturating_mul(classes.len()) <= MAX_KEPT;
        Self {
            samples: samples.clone(),
            bins: Bins::default(),
            masses: vec![Mass::default(); classes.len()],
            rows: Vec::new(),
            mistakes: Vec::new(),
            probabilities: fits.then(|| Array2::zeros((0, classes.len()))),
            classes,
        }
    }

    /// Adds the next picture or clip, which `sample` shows. `guesses` rise. If they are wrong, the worst of it is that
    /// the first of `confused` was taken for the second.
    pub(crate) fn add(
        &mut self,
        sample: usize,
        probabilities: ArrayView1<f32>,
        guesses: Vec<usize>,
        loss: f64,
        confused: [usize; 2],
    ) {
        let labels: Vec<_> = self.samples.labels_of(sample).iter().map(|&label| label as usize).collect();
        for &label in &labels {
            let class = &mut self.classes[label];
            class.samples += 1;
            class.right += usize::from(guesses.contains(&label));
            guesses.iter().for_each(|&guess| *class.guesses.entry(guess).or_default() += 1);
            self.masses[label].own += f64::from(probabilities[label]);
        }
        guesses.iter().for_each(|&guess| self.classes[guess].guessed += 1);
        self.masses.iter_mut().zip(probabilities).for_each(|(mass, &prob)| mass.all += f64::from(prob));
        if let Some(all) = &mut self.probabilities {
            all.push_row(probabilities).expect("each row has a value for each class");
        }

        let name = self.samples.name(sample);
        if guesses != labels {
            let [label, guess] = confused;
            self.mistakes.push(Mistake {
                name: name.clone(),
                label,
                guess,
                prob: probabilities[guess].into(),
                loss,
                labels: labels.clone(),
                guesses: guesses.clone(),
                sample,
            });
        }
        let prob = probabilities.fold(0.0, |largest, &prob| prob.max(largest));
        self.rows.push(Row { name, labels, guesses, prob, loss });
    }

    /// The means are over the classes that `counts`. A mistake is a suspect if the model `is_sure` of it, given what is
    /// usual for its guess.
    pub(crate) fn finish(
        mut self,
        counts: impl Fn(&ClassScore) -> bool,
        is_sure: impl Fn(&Mistake, Usual) -> bool,
    ) -> Evaluation {
        self.rank();
        let Self { bins, classes, masses, rows, mut mistakes, probabilities, .. } = self;
        let usual = |class: usize| {
            let Mass { own, all } = masses[class];
            let samples = classes[class].samples;
            let per = |mass: f64, count: usize| (count > 0).then(|| mass / count as f64);
            Usual { own: per(own, samples), others: per(all - own, rows.len() - samples) }
        };
        let is_suspect = |mistake: &&Mistake| {
            mistake.dissent() > CERTAIN || mistake.dissent() > 0.5 && is_sure(mistake, usual(mistake.guess))
        };
        let accuracy = share(rows.len() - mistakes.len(), rows.len()).unwrap_or(0.0);
        mistakes.sort_by(|a, b| b.loss.total_cmp(&a.loss));
        let mut suspects: Vec<_> = mistakes.iter().filter(is_suspect).cloned().collect();
        suspects.sort_by(|a, b| b.dissent().total_cmp(&a.dissent()));
        mistakes.truncate(MISTAKES);

        let loss = mean(rows.iter().map(|row| row.loss)).unwrap_or(0.0);
        let score = Score::new(rows.len(), loss, accuracy).with_means_of(&classes, counts);
        Evaluation {
            score,
            accuracy_interval: wilson(accuracy, rows.len()),
            threshold: None,
            temperature: None,
            calibration_error: bins.error(),
            reliability: bins.reliability(),
            coverage: Vec::new(),
            tradeoff: Vec::new(),
            classes,
            mistakes,
            suspects,
            boxes: None,
            rows,
            probabilities,
        }
    }

    /// Gives each class the scores that need no threshold.
    fn rank(&mut self) {
        let Some(probabilities) = &self.probabilities else { return };
        for (index, class) in self.classes.iter_mut().enumerate().filter(|(_, class)| class.samples > 0) {
            let scores = |is_own: bool| {
                let pairs = self.rows.iter().zip(probabilities.column(index));
                pairs.filter(move |(row, _)| row.labels.contains(&index) == is_own).map(|(_, &prob)| prob)
            };
            [class.average_precision, class.auc] = ranking(scores(true).collect(), scores(false));
        }
    }
}

impl Score {
    /// With the scores that follow from the `classes`. Means are over those that it `counts`.
    pub(super) fn with_means_of(self, classes: &[ClassScore], counts: impl Fn(&ClassScore) -> bool) -> Self {
        let macro_mean = |value: fn(&ClassScore) -> Option<f64>| {
            mean(classes.iter().filter(|class| counts(class)).map(|class| value(class).unwrap_or(0.0)))
        };
        let total = |count: fn(&ClassScore) -> usize| classes.iter().map(count).sum::<usize>();
        let weighted: f64 = classes.iter().filter_map(|class| Some(class.f1()? * class.samples as f64)).sum();
        let labelled = total(|class| class.samples);
        Self {
            macro_f1: macro_mean(ClassScore::f1),
            macro_precision: macro_mean(ClassScore::precision),
            macro_recall: macro_mean(ClassScore::recall),
            weighted_f1: Some(weighted / labelled.max(1) as f64),
            micro_f1: share(2 * total(|class| class.right), labelled + total(|class| class.guessed))
                .or(Some(0.0)),
            auc: mean(classes.iter().filter_map(|class| class.auc)),
            ..self
        }
    }
}
