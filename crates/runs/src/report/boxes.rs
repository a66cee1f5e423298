//! A detector's part of the page: precision against recall, and its worst faults on their pictures.

use std::collections::HashSet;

use fatwood_datasets::Collection;
use fatwood_images::{Mark, draw_boxes};
use maud::{Markup, html};

use super::chart::precision_against_recall;
use super::thumbnail::{address, shrunk};
use super::{Scored, percent, tables};
use crate::evaluation::Verdict;
use crate::{ClassScore, Evaluation, Score};

/// Of misses and of false alarms, so many are shown, each in a picture of its own.
const SHOWN: usize = 8;
/// The longer side of such a picture.
const SIDE: usize = 400;
/// The most classes that get a curve.
const CURVES: usize = 8;

const TRUE: [f32; 3] = [43.0, 108.0, 184.0];
const FAULT: [f32; 3] = [255.0, 110.0, 0.0];

/// The card of one `split`.
pub(super) fn headline(split: &str, score: Score) -> Markup {
    let loss = score.loss.is_finite().then(|| format!(", loss {:.3}", score.loss));
    html! {
        div {
            @if let Some((map, map50)) = score.map.zip(score.map50) {
                dt { (split) " mAP" }
                dd { b { (percent(map)) } (percent(map50)) " at 0.5, in " (score.samples) " pictures" (loss.unwrap_or_default()) }
            } @else {
                dt { (split) ": boxes found" }
                dd { b { (percent(score.accuracy)) } "in " (score.samples) " pictures" (loss.unwrap_or_default()) }
            }
        }
    }
}

pub(crate) fn sections(scored: &Scored) -> Markup {
    let Evaluation { classes, tradeoff, threshold, boxes: Some(boxes), .. } = scored.evaluation else {
        return html! {};
    };
    let mut weakest: Vec<_> =
        classes.iter().zip(&boxes.curves).filter(|(class, _)| class.samples > 0).collect();
    let precision = |class: &ClassScore| class.average_precision.unwrap_or(0.0);
    weakest.sort_by(|a, b| precision(a.0).total_cmp(&precision(b.0)));
    let curves: Vec<_> =
        weakest.iter().take(CURVES).map(|(class, curve)| (&class.name[..], &curve[..])).collect();

    let mut false_alarms: Vec<_> = boxes.verdicts.iter().filter(|verdict| !verdict.is_true).collect();
    false_alarms.sort_by(|a, b| b.prob.total_cmp(&a.prob));
    let mut misses: Vec<_> = boxes.verdicts.iter().filter(|verdict| !verdict.is_given).collect();
    misses.sort_by(|a, b| a.prob.total_cmp(&b.prob).then(b.bounds.area().total_cmp(&a.bounds.area())));
    html! {
        (tables::scores(scored))
        p.note {
            "Recall, precision and F1 are of the boxes above a probability of " (threshold.unwrap_or_default())
            ", and a box counts as found from an IoU of 0.5. The mAP takes all boxes, and IoUs from 0.5 to 0.95."
        }
        h2 { "Classes" }
        p.note { "The weakest come first." }
        .scroll.tall {
            table.list {
                tr { th { "Class" } th { "Boxes" } th { "Recall" } th { "Precision" } th { "AP at 0.5" } th { "AP" } }
                @for (class, _) in &weakest {
                    tr {
                        td { (class.name) }
                        td { (class.samples) }
                        (tables::cell(class.recall())) (tables::cell(class.precision()))
                        (tables::cell(class.average_precision50)) (tables::bar(class.average_precision))
                    }
                }
            }
        }
        .pair.even {
            section { h2 { "Precision against recall" } (precision_against_recall(&curves)) }
            section { h2 { "Thresholds" } (tables::tradeoff(tradeoff, "boxes")) }
        }
        h2 { "Worst misses, of " (boxes.misses) }
        p.note { "The missed box is orange, and the picture's other true boxes are blue." }
        (gallery(scored.collection, misses))
        h2 { "Worst false alarms, of " (boxes.false_alarms) }
        p.note { "The model's box is orange, and the true ones are blue. A sure one is often an object that nobody labelled." }
        (gallery(scored.collection, false_alarms))
    }
}

/// The first of the `faults` in each picture.
fn gallery(samples: &Collection, mut faults: Vec<&Verdict>) -> Markup {
    let mut seen = HashSet::new();
    faults.retain(|fault| seen.insert(fault.sample));
    html! {
        .mistakes.scenes {
            @for fault in faults.into_iter().take(SHOWN) {
                figure {
                    @if let Some(picture) = draw(samples, fault) { img src=(picture) alt=(samples.name(fault.sample)); }
                    figcaption {
                        b { (samples.classes()[fault.class]) }
                        @if fault.prob > 0.0 { (format!(", given {:.0}%", 100.0 * fault.prob)) } @else { ", not seen at all" }
                        .note { (samples.name(fault.sample)) }
                    }
                }
            }
        }
    }
}

fn draw(samples: &Collection, fault: &Verdict) -> Option<String> {
    let picture = samples.frame(fault.sample).ok()?;
    let mut small = shrunk(&picture, SIDE)?;
    let scale = SIDE as f32 / picture.height().max(picture.width()) as f32;
    let truths = samples.objects(fault.sample).iter().map(|object| (object.bounds, TRUE));
    let marks = truths
        .chain([(fault.bounds, FAULT)])
        .map(|(bounds, colour)| Mark::new(bounds.scaled(scale, scale), "", colour));
    draw_boxes(&mut small.view_mut(), &marks.collect::<Vec<_>>());
    address(&small)
}
