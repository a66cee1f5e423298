//! How a run or an evaluation is shown while it goes: a line for each epoch and, on a terminal, a bar.

use std::time::Instant;

use fatwood::runs::{Epoch, Event, Pass, Plan, Task};
use fatwood::trainer::Step;
use indicatif::ProgressBar;

use crate::terminal;

/// A batch's loss is too jumpy to read, so the bar shows a mean over about so many.
const SMOOTHING: usize = 50;

pub(crate) struct Display {
    /// Spans the whole run, so its time left includes validation.
    run: Option<ProgressBar>,
    /// For a pass over the data outside a run, or before it.
    pass: Option<ProgressBar>,
    epochs: usize,
    has_boxes: bool,
    began: Instant,
    loss: f64,
    /// Since this process began to train.
    steps: usize,
    samples: usize,
}

impl Display {
    pub(crate) fn new() -> Self {
        Self {
            run: None,
            pass: None,
            epochs: 0,
            has_boxes: false,
            began: Instant::now(),
            loss: 0.0,
            steps: 0,
            samples: 0,
        }
    }

    pub(crate) fn show(&mut self, event: Event<'_>) {
        match event {
            Event::Recipe(recipe) => {
                self.has_boxes = recipe.settings.boxes == Some(true);
                terminal::note(recipe);
            }
            Event::Pass(pass) => self.pass(pass),
            Event::Start(plan) => self.start(plan),
            Event::Step(step) => self.step(step),
            Event::Epoch(epoch) => self.epoch(epoch),
            _ => {}
        }
    }

    fn pass(&mut self, &Pass { task, done, total, .. }: &Pass) {
        let name = match task {
            Task::Check => "checking files",
            Task::Copies => "looking for copies",
            Task::Features => "computing features",
            Task::Validation => "validating",
            _ => "scoring",
        };
        if let Some(run) = &self.run {
            return run.set_message(format!("{name}, {done}/{total},"));
        }
        let bar = self.pass.get_or_insert_with(|| terminal::bar("{prefix} [{wide_bar}] {pos}/{len}, {left}"));
        bar.set_prefix(name);
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        if done == total {
            self.pass = None;
        }
    }

    fn start(&mut self, plan: &Plan) {
        let Plan { train, validation, test, classes, steps, done, .. } = *plan;
        let held = [(validation, "validate"), (test, "test")].into_iter().filter(|&(count, _)| count > 0);
        let held: String = held.map(|(count, job)| format!(", {count} to {job}")).collect();
        terminal::note(format_args!("{classes} classes; {train} samples to train on{held}"));
        if done == steps {
            terminal::note(format_args!("finishing after epoch {}", plan.epochs));
        } else if done > 0 {
            terminal::note(format_args!("resuming after step {done} of {steps}"));
        }
        let bar = terminal::bar("{prefix} [{wide_bar}] {msg} {left}");
        bar.set_length(steps);
        bar.set_position(done);
        bar.reset_eta();
        (self.run, self.epochs, self.began) = (Some(bar), plan.epochs, Instant::now());
    }

    fn step(&mut self, step: &Step) {
        let Some(bar) = self.run.as_ref().filter(|bar| !bar.is_hidden()) else { return };
        (self.steps, self.samples) = (self.steps + 1, self.samples + step.samples);
        self.loss += (step.loss - self.loss) / self.steps.min(SMOOTHING).min(step.progress.batches) as f64;
        let speed = self.samples as f64 / self.began.elapsed().as_secs_f64();
        bar.set_prefix(format!("epoch {}/{}", step.progress.epoch + 1, self.epochs));
        bar.set_message(format!("loss {:.4}, {speed:.0} samples/s,", self.loss));
        bar.inc(1);
    }

    fn epoch(&self, epoch @ &Epoch { number, train, validation, .. }: &Epoch) {
        let brief = |score| crate::scores::brief(epoch, score, self.has_boxes);
        let mut scores = brief(train);
        scores.extend(validation.map(|score| format!("; validation {}", brief(score))));
        let seconds = self.began.elapsed().as_secs_f64();
        if let Some(bar) = &self.run {
            bar.suspend(|| {
                terminal::note(format_args!("epoch {number}/{}: {scores} ({seconds:.1} s)", self.epochs))
            });
        }
    }
}
