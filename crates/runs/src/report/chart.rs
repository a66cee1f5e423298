//! Line charts as inline SVG.

use maud::{Markup, html};

/// The most points that a line is drawn with. Longer series are averaged down to this.
const POINTS: usize = 240;
/// Up to this many, the points of a marked line get dots with their values.
const DOTS: usize = 40;
const WIDTH: f64 = 360.0;
const HEIGHT: f64 = 220.0;
/// The plot's left, right, top and bottom edges.
const EDGES: [f64; 4] = [52.0, WIDTH - 10.0, 10.0, HEIGHT - 34.0];

pub(super) struct Series {
    /// For the legend; also its class in the style sheet.
    pub name: &'static str,
    /// The epochs done, and the value.
    pub points: Vec<[f64; 2]>,
    pub marked: bool,
}

pub(super) struct Chart<'a> {
    pub title: &'a str,
    pub unit: &'a str,
    pub series: &'a [Series],
    /// An epoch to draw a rule at.
    pub kept: Option<usize>,
}

/// An axis from one round number to another.
struct Scale {
    range: [f64; 2],
    step: f64,
    pixels: [f64; 2],
}

impl Scale {
    /// Covers `low..=high` in about five steps, each 1, 2 or 5 times a power of ten, and at least `least`.
    fn new(low: f64, high: f64, least: f64, pixels: [f64; 2]) -> Self {
        let rough = Some((high - low) / 5.0).filter(|rough| rough.is_normal()).unwrap_or(1.0).max(least);
        let power = 10_f64.powf(rough.log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|times| times * power >= rough).unwrap_or(10.0);
        let last = (high / step - 1e-9).ceil().max(1.0);
        Self { range: [(low / step).floor().min(last - 1.0) * step, last * step], step, pixels }
    }

    fn at(&self, value: f64) -> String {
        let [low, high] = self.range;
        let [from, to] = self.pixels;
        format!("{:.1}", from + (value - low) / (high - low) * (to - from))
    }

    /// For an upright axis: a line across the plot at each tick, with its value.
    fn rules(&self, unit: &str) -> Markup {
        let [left, right, ..] = EDGES;
        html! {
            @for (at, text) in self.ticks() {
                line x1=(left) x2=(right) y1=(at) y2=(at) {}
                text x=(left - 6.0) y=(at) dy="4" text-anchor="end" { (text) (unit) }
            }
        }
    }

    /// The place and text of each tick.
    fn ticks(&self) -> impl Iterator<Item = (String, String)> {
        let [low, high] = self.range;
        let decimals = (-self.step.log10()).ceil().max(0.0) as usize;
        let values =
            (0..=((high - low) / self.step).round() as usize).map(move |tick| low + tick as f64 * self.step);
        values.map(move |value| {
            let plain = value == 0.0 || decimals <= 4 && high < 1e6;
            (
                self.at(value),
                if plain { format!("{value:.*}", decimals.min(4)) } else { format!("{value:.1e}") },
            )
        })
    }
}

fn thinned(points: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let mean =
        |run: &[[f64; 2]]| [0, 1].map(|axis| run.iter().map(|point| point[axis] / run.len() as f64).sum());
    points.chunks(points.len().div_ceil(POINTS).max(1)).map(mean).collect()
}

impl Chart<'_> {
    pub(super) fn draw(&self) -> Markup {
        let drawn = self.series.iter().filter(|series| !series.points.is_empty());
        let lines: Vec<_> = drawn.map(|series| (series, thinned(&series.points))).collect();
        let values = |axis: usize| {
            lines.iter().flat_map(move |(_, points)| points.iter().map(move |point| point[axis]))
        };
        let [left, right, top, bottom] = EDGES;
        let high = values(1).fold(0.0, f64::max);
        let low = if self.unit == "%" { values(1).fold(high, f64::min) } else { 0.0 };
        let end = values(0).fold(1.0, f64::max).ceil();
        let mut x = Scale::new(0.0, end, 1.0, [left, right]);
        let y = Scale::new(low, high, 0.0, [bottom, top]);
        x.range[1] = end;
        let ticks = x.ticks().take((end / x.step) as usize + 1);
        html! {
            figure {
                figcaption {
                    b { (self.title) }
                    @for (series, _) in lines.iter().filter(|_| lines.len() > 1) { span class=(series.name) { (series.name) } }
                }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label={ (self.title) " by epoch" } {
                    (y.rules(self.unit))
                    @for (at, text) in ticks { text x=(at) y=(bottom + 16.0) text-anchor="middle" { (text) } }
                    text x=((left + right) / 2.0) y=(HEIGHT - 3.0) text-anchor="middle" { "epoch" }
                    @if let Some(at) = self.kept.map(|epoch| x.at(epoch as f64)) {
                        line.kept x1=(at) x2=(at) y1=(top) y2=(bottom) { title { "The epoch that was kept" } }
                    }
                    @for (series, points) in &lines {
                        g class=(series.name) {
                            polyline points={ @for &[a, b] in points { (x.at(a)) "," (y.at(b)) " " } } {}
                            @if series.marked && points.len() <= DOTS || points.len() == 1 {
                                @for &[a, b] in points {
                                    circle cx=(x.at(a)) cy=(y.at(b)) r="3" {
                                        title { (format!("epoch {a}: {b:.3}{}", self.unit)) }
                                    }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// For each name, its precisions at evenly spaced recalls from 0 to 1.
pub(super) fn precision_against_recall(curves: &[(&str, &[f64])]) -> Markup {
    let [left, right, top, bottom] = EDGES;
    let x = Scale::new(0.0, 100.0, 0.0, [left, right]);
    let y = Scale::new(0.0, 100.0, 0.0, [bottom, top]);
    let colour = |place: usize| format!("--line:hsl({} 65% 50%)", (215 + 135 * place) % 360);
    html! {
        figure.curves {
            figcaption { @for (place, (name, _)) in curves.iter().enumerate() { span style=(colour(place)) { (name) } " " } }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label="Precision by recall" {
                (y.rules("%"))
                @for (at, text) in x.ticks() { text x=(at) y=(bottom + 16.0) text-anchor="end" dx="8" { (text) "%" } }
                text x=((left + right) / 2.0) y=(HEIGHT - 3.0) text-anchor="middle" { "recall" }
                @for (place, (_, precisions)) in curves.iter().enumerate() {
                    @let step = 100.0 / (precisions.len() - 1) as f64;
                    polyline style=(colour(place)) points={
                        @for (index, precision) in precisions.iter().enumerate() {
                            (x.at(index as f64 * step)) "," (y.at(100.0 * precision)) " "
                        }
                    } {}
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_round_and_cover_any_range() {
        let ticks =
            |low, high| Scale::new(low, high, 0.0, [0.0, 1.0]).ticks().map(|tick| tick.1).collect::<Vec<_>>();
        assert_eq!(ticks(0.0, 2.3), ["0.0", "0.5", "1.0", "1.5", "2.0", "2.5"]);
        assert_eq!(ticks(63.0, 100.0), ["60", "70", "80", "90", "100"]);
        assert_eq!(ticks(100.0, 100.0), ["99", "100"]);
        assert_eq!(ticks(0.0, 0.0), ["0", "1"]);
        assert_eq!(ticks(0.0, 3e-7)[1..], ["1.0e-7", "2.0e-7", "3.0e-7"]);
        assert_eq!(ticks(0.0, 3e30)[3], "3.0e30");
    }
}
