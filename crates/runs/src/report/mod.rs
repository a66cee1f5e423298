//! `report.html`: one file with no script and nothing to fetch. The template escapes all that comes from the user.

mod chart;
mod confusion;
mod thumbnail;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::{Map, Value};

use self::chart::{Chart, Series};
pub(crate) use self::thumbnail::thumbnail;
use crate::metrics::{History, Step};
use crate::{Evaluation, Score};

const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

pub(crate) struct Report<'a> {
    pub title: &'a str,
    pub settings: Map<String, Value>,
    pub history: &'a History,
    pub scored: Option<Scored<'a>>,
}

/// The samples that the matrix and the mistakes are about.
pub(crate) struct Scored<'a> {
    /// Such as `the test set`.
    pub samples: &'a str,
    pub evaluation: &'a Evaluation,
    /// A JPEG for each mistake that is a picture.
    pub pictures: Vec<Option<Vec<u8>>>,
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
                    @if !self.history.steps.is_empty() { .charts { (self.charts()) } }
                    @if let Some(scored) = &self.scored { (scored.sections()) } @else {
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

    fn headline(&self) -> Markup {
        let (history, kept) = (self.history, self.history.kept());
        let scores = [
            (
                "Overall",
                self.scored.as_ref().filter(|_| kept.is_none()).map(|scored| scored.evaluation.score),
            ),
            ("Test", history.test),
            ("Validation", kept.and_then(|epoch| epoch.validation)),
            ("Training", kept.map(|epoch| epoch.train)),
        ];
        html! {
            dl.headline {
                @for (split, score) in scores {
                    @if let Some(Score { samples, loss, accuracy }) = score {
                        div {
                            dt { (split) " accuracy" }
                            dd { b { (percent(accuracy)) } (format!("of {samples} samples, loss {loss:.3}")) }
                        }
                    }
                }
                @if let Some(kept) = kept {
                    div {
                        dt { "Epoch kept" }
                        dd {
                            b { (kept.number) " of " (history.epochs.len()) }
                            @if kept.validation.is_some() { "the best in validation" } @else { "the last" }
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
        let draw = |title, unit, series: &[Series]| Chart { title, unit, series, kept }.draw();
        html! {
            (draw("Loss", "", &curves(|step| step.loss, |score| score.loss)))
            (draw("Accuracy", "%", &curves(|step| 100.0 * step.accuracy, |score| 100.0 * score.accuracy)))
            (draw("Learning rate", "", &[by_step("training", |step| step.lr)]))
        }
    }
}

impl Scored<'_> {
    fn sections(&self) -> Markup {
        let Evaluation { classes, mistakes, .. } = self.evaluation;
        html! {
            .pair {
                section { h2 { "Confusions in " (self.samples) } (confusion::matrix(classes)) }
                section { h2 { "Classes" } (confusion::table(classes)) }
            }
            h2 { "Worst mistakes" }
            @if mistakes.is_empty() { p.note { "There are none." } }
            .mistakes {
                @for (mistake, picture) in mistakes.iter().zip(&self.pictures) {
                    figure {
                        @if let Some(jpeg) = picture {
                            img src={ "data:image/jpeg;base64," (STANDARD.encode(jpeg)) } alt=(mistake.name);
                        }
                        figcaption {
                            div { b { (classes[mistake.label].name) } }
                            div { "taken for " em { (classes[mistake.guess].name) } (format!(", {:.0}%", 100.0 * mistake.prob)) }
                            .note { (mistake.name) }
                        }
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fatwood_nn::ndarray::Array2;

    use super::*;
    use crate::Epoch;
    use crate::evaluation::Tally;

    /// The report of a run in which each class is taken for the next once.
    fn page(classes: &[String], steps: u64, name: &str) -> String {
        let mut tally = Tally::new(classes, fatwood_models::Problem::SingleLabel);
        for label in 0..classes.len() {
            let sure = |(_, class)| f32::from(class == (label + 1) % classes.len());
            tally.add(Array2::from_shape_fn((1, classes.len()), sure).view(), label, label);
        }
        let evaluation = tally.finish(|_| name.into());
        let history = History {
            steps: (1..=steps)
                .map(|step| Step { epoch: 1, step, loss: 1.0, accuracy: 0.5, lr: 0.0 })
                .collect(),
            epochs: vec![Epoch { number: 1, train: evaluation.score, validation: Some(evaluation.score) }],
            test: None,
        };
        let scored =
            Scored { samples: "the test set", evaluation: &evaluation, pictures: vec![Some(vec![0]); 24] };
        let settings = Map::from_iter([("data".into(), name.into())]);
        Report { title: name, settings, history: &history, scored: Some(scored) }.html()
    }

    #[test]
    fn names_stay_text() {
        let name = "\"><u>a & b</u>";
        let page = page(&[name.into(), "other".into()], 1, name);
        assert!(
            page.contains("&quot;&gt;&lt;u&gt;a &amp; b") && !page.contains("<u>") && !page.contains("NaN")
        );
    }

    #[test]
    fn a_long_run_with_many_classes_makes_a_small_page() {
        let page =
            page(&(0..1000).map(|class| format!("class {class}")).collect::<Vec<_>>(), 100_000, "a.jpg");
        assert!(page.len() < 200_000 && page.contains("<td>class 999</td>"), "{}", page.len());
        assert_eq!(page.matches("scope=\"row\" title").count(), 30);
        assert!(page.contains("title=\"class 29 → others\">1<"));
    }
}
