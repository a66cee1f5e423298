//! `report.html`: one file with no script and nothing to fetch. The template escapes all that comes from the user.

pub(crate) mod boxes;
mod chart;
pub(crate) mod confusion;
pub(crate) mod gallery;
mod occlusion;
pub(crate) mod tables;
mod thumbnail;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::{Map, Value};

use self::chart::{Chart, Series};
pub(crate) use self::gallery::Scored;
pub(crate) use self::occlusion::maps_within;
use crate::evaluation::statistics::wilson;
use crate::metrics::{History, Step};
use crate::{Measure, Score};

const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

pub(crate) struct Report<'a> {
    pub title: &'a str,
    pub settings: Map<String, Value>,
    pub history: &'a History,
    pub has_boxes: bool,
    /// What the model is judged by, if no epoch says.
    pub usual_measure: Measure,
    pub smoothing: Option<Smoothing>,
    /// The score of held-out samples, and the task's part of the page on them.
    pub scored: Option<(Score, Markup)>,
}

/// The label smoothing in training.
pub(crate) struct Smoothing {
    pub share: f64,
    /// That of perfect answers.
    pub least_loss: f64,
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

impl Report<'_> {
    pub(crate) fn html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    title { (self.title) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { (self.title) }
                    (self.headline())
                    @if !self.history.steps.is_empty() { .charts { (self.charts()) } (self.remarks()) }
                    @if let Some((_, sections)) = &self.scored { (sections) } @else {
                        p.note { "No samples were held out. With --validation, this page also shows the model's mistakes." }
                    }
                    @if !self.settings.is_empty() {
                        h2 { "Settings" }
                        dl.settings {
                            @for (key, value) in self.settings.iter().filter(|(_, value)| !value.is_null()) {
                                div { dt { (key) } dd { (value.as_str().map_or_else(|| value.to_string(), String::from)) } }
                            }
                        }
                    }
                }
            }
        };
        page.into_string()
    }

    /// What the model is judged by.
    fn measure(&self) -> Measure {
        self.history.kept().map_or(self.usual_measure, |epoch| epoch.keep_by)
    }

    /// That, unless it is shown anyway.
    fn deciding(&self) -> Option<Measure> {
        Some(self.measure()).filter(|measure| ![Measure::Accuracy, Measure::Loss].contains(measure))
    }

    /// What the curves do not tell.
    fn remarks(&self) -> Markup {
        html! {
            @if let Some(Smoothing { share, least_loss }) = self.smoothing {
                p.note.below {
                    "The training loss may lie above the validation loss, and that is no fault. Training smooths its \
                     labels by " (share) ", so even perfect answers have a loss of "
                    (format!("{least_loss:.2}"))
                    " there. Validation uses the plain labels, whose loss can reach 0, and pictures that are not augmented."
                }
            }
            @if let Some(temperature) = self.history.temperature {
                p.note.below {
                    (format!("The kept weights were then calibrated on the validation set, with a temperature of {temperature:.2}. "))
                    @if self.history.test.is_some() { "The test score and all below are" } @else { "All below is" }
                    " of the calibrated model."
                }
            }
        }
    }

    fn headline(&self) -> Markup {
        let history = self.history;
        let kept = self.history.kept();
        let scores = [
            ("Overall", self.scored.as_ref().filter(|_| kept.is_none()).map(|(score, _)| *score)),
            ("Test", history.test),
            ("Validation", kept.and_then(|epoch| epoch.validation)),
            ("Training", kept.map(|epoch| epoch.train)),
        ];
        html! {
            dl.headline {
                @for (split, score) in scores {
                    @if let Some(score) = score.filter(|_| self.has_boxes) {
                        (boxes::headline(split, score))
                    } @else if let Some(score @ Score { samples, loss, accuracy, .. }) = score {
                        div {
                            dt { (split) " accuracy" }
                            dd {
                                b { (percent(accuracy)) }
                                (format!("of {samples} samples, loss {loss:.3}"))
                                @if let Some(value) = self.deciding().and_then(|measure| score.get(measure)) {
                                    ", " (self.measure().title()) " " (percent(value))
                                }
                                @if split != "Training" {
                                    @let [low, high] = wilson(accuracy, samples).map(percent);
                                    br; "95% interval: " (low) " to " (high)
                                }
                            }
                        }
                    }
                }
                @if let Some(kept) = kept {
                    div {
                        dt { "Epoch kept" }
                        dd {
                            b { (kept.number) " of " (history.epochs.len()) }
                            @if kept.validation.is_some() { "the best " (kept.keep_by.title()) " in validation" } @else { "the last" }
                        }
                    }
                }
            }
        }
    }

    fn charts(&self) -> Markup {
        let History { steps, epochs, .. } = self.history;
        let by_step = |name, value: fn(&Step) -> f64| {
            let epochs = steps.chunk_by(|a, b| a.epoch == b.epoch);
            let points = epochs.flat_map(|steps| {
                let done = move |index, step: &Step| {
                    step.epoch as f64 - 1.0 + (index + 1) as f64 / steps.len() as f64
                };
                steps.iter().enumerate().map(move |(index, step)| [done(index, step), value(step)])
            });
            Series { name, points: points.collect(), marked: false }
        };
        let curves = |step: fn(&Step) -> f64, value: fn(Score) -> f64| {
            let train = epochs.iter().map(|epoch| [epoch.number as f64, value(epoch.train)]);
            let validation =
                epochs.iter().filter_map(|epoch| Some([epoch.number as f64, value(epoch.validation?)]));
            [
                by_step("batches", step),
                Series { name: "training", points: train.collect(), marked: true },
                Series { name: "validation", points: validation.collect(), marked: true },
            ]
        };
        let kept = self.history.kept().filter(|epoch| epoch.validation.is_some()).map(|epoch| epoch.number);
        let draw = |title: &str, unit: &str, series: &[Series]| Chart { title, unit, series, kept }.draw();
        let validated = |measure| {
            let points =
                epochs.iter().filter_map(|it| Some([it.number as f64, 100.0 * it.validation?.get(measure)?]));
            Series { name: "validation", points: points.collect(), marked: true }
        };
        html! {
            (draw("Loss", "", &curves(|step| step.loss, |score| score.loss)))
            (draw(if self.has_boxes { "Boxes found" } else { "Accuracy" }, "%", &curves(|step| 100.0 * step.accuracy, |score| 100.0 * score.accuracy)))
            @if let Some(measure) = self.deciding().filter(|_| kept.is_some()) {
                (draw(&format!("Validation {}", measure.title()), "%", &[validated(measure)]))
            }
            (draw("Learning rate", "", &[by_step("training", |step| step.lr)]))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Epoch;

    #[test]
    fn a_long_run_makes_a_small_page_in_which_settings_stay_text() {
        let name = "\"><u>a & b</u>";
        let score = Score::new(10, 1.0, 0.5);
        let history = History {
            steps: (1..=100_000)
                .map(|step| Step { epoch: 1, step, loss: 1.0, accuracy: 0.5, lr: 0.0 })
                .collect(),
            epochs: vec![Epoch { number: 1, train: score, validation: Some(score), keep_by: Measure::Loss }],
            ..History::default()
        };
        let report = Report {
            title: name,
            settings: Map::from_iter([("data".into(), name.into())]),
            history: &history,
            has_boxes: false,
            usual_measure: Measure::Map,
            smoothing: Some(Smoothing { share: 0.1, least_loss: 0.2 }),
            scored: None,
        };
        let page = report.html();
        assert!(page.len() < 40_000 && page.contains("a loss of 0.20 there"), "{}", page.len());
        assert!(
            page.contains("&quot;&gt;&lt;u&gt;a &amp; b") && !page.contains("<u>") && !page.contains("NaN")
        );
    }
}
