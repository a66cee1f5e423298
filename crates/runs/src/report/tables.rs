//! The scores of held-out samples, as tables.

use maud::{Markup, html};

use super::{Scored, percent};
use crate::{ClassScore, Coverage, Evaluation, Tradeoff};

pub(super) fn cell(share: Option<f64>) -> Markup {
    html! { td { (share.map_or("–".into(), percent)) } }
}

/// A cell that also shows its share as a bar.
pub(super) fn bar(share: Option<f64>) -> Markup {
    share.map_or(
        cell(None),
        |share| html! { td.bar style=(format!("--share:{share:.2}")) { (percent(share)) } },
    )
}

pub(crate) fn scores(scored: &Scored) -> Markup {
    let Evaluation { score, classes, .. } = scored.evaluation;
    html! {
        h2 { "Scores on " (scored.samples) }
        dl.scores {
            @if !score.is_of_boxes() { div { dt { "accuracy" } dd { (percent(score.accuracy)) } } }
            @for (measure, value) in score.others(classes.len()) {
                div { dt { (measure.title()) } dd { (percent(value)) } }
            }
        }
    }
}

/// Every class that has samples or was guessed, weakest first.
pub(crate) fn classes(classes: &[ClassScore]) -> Markup {
    let mut rows: Vec<_> = classes.iter().filter_map(|class| Some((class.f1()?, class))).collect();
    rows.sort_by(|a, b| (a.1.samples == 0).cmp(&(b.1.samples == 0)).then(a.0.total_cmp(&b.0)));
    html! {
        p.note { "The weakest come first." }
        .scroll.tall {
            table.list {
                tr {
                    th { "Class" } th { "Samples" } th { "Recall" } th { "Precision" } th { "F1" }
                    th title="Average precision, over all thresholds" { "AP" }
                }
                @for (f1, class) in rows {
                    tr {
                        td { (class.name) }
                        td { (class.samples) }
                        (cell(class.recall())) (cell(class.precision())) (cell(Some(f1))) (cell(class.average_precision))
                    }
                }
            }
        }
    }
}

pub(crate) fn coverage(steps: &[Coverage]) -> Markup {
    html! {
        p.note { "With " code { "predict --threshold" } ", the model says “unsure” below it." }
        table.list {
            tr { th { "Threshold" } th { "Samples" } th { "Answered" } th { "Right, of those" } }
            @for step in steps {
                tr { td { (step.threshold) } td { (step.samples) } (bar(Some(step.coverage))) (bar(step.accuracy)) }
            }
        }
    }
}

/// `counted` says what has the probabilities.
pub(crate) fn tradeoff(steps: &[Tradeoff], counted: &str) -> Markup {
    html! {
        p.note { "All " (counted) " together, for each " code { "predict --threshold" } "." }
        table.list {
            tr { th { "Threshold" } th { "Precision" } th { "Recall" } th { "F1" } }
            @for step in steps {
                tr { td { (step.threshold) } (bar(step.precision)) (bar(step.recall)) (bar(step.f1)) }
            }
        }
    }
}

/// `counted` says what has the probabilities.
pub(crate) fn reliability(evaluation: &Evaluation, counted: &str) -> Markup {
    html! {
        p.note { (format!("Probabilities are off by {:.1} points on average.", 100.0 * evaluation.calibration_error)) }
        table.list {
            tr { th { (counted) } th { "Mean probability" } th { "Came true" } }
            @for bin in &evaluation.reliability {
                tr { td { (bin.count) } (bar(Some(bin.said))) (bar(Some(bin.found))) }
            }
        }
    }
}
