//! The worst mistakes and the likely wrong labels, as pictures.

use fatwood_datasets::{Batch, Collection};
use fatwood_video_io::Frame;
use maud::{Markup, html};

use super::occlusion;
use super::thumbnail::{address, shrunk};
use crate::logits::Logits;
use crate::{Evaluation, Mistake};

/// The longer side of a picture.
const SIDE: usize = 160;
/// Of a split's suspects, so many are shown, and so many more are named.
const SHOWN: usize = 16;
const NAMED: usize = 200;

/// The samples that the scores and the mistakes are about.
pub(crate) struct Scored<'a> {
    /// Such as `the test set`.
    pub samples: &'a str,
    pub collection: &'a Collection,
    pub evaluation: &'a Evaluation,
    mistakes: Vec<Card<'a>>,
    suspects: Vec<Suspects<'a>>,
}

struct Card<'a> {
    mistake: &'a Mistake,
    /// Addresses that hold the picture, if the sample is one, and where the model looked.
    picture: Option<String>,
    map: Option<String>,
}

/// Those of one split.
struct Suspects<'a> {
    samples: &'a str,
    all: &'a [Mistake],
    cards: Vec<Card<'a>>,
}

impl<'a> Card<'a> {
    fn new(collection: &Collection, mistake: &'a Mistake) -> Self {
        let picture = collection.frame(mistake.sample).ok().and_then(|frame| address(&shrunk(&frame, SIDE)?));
        Self { mistake, picture, map: None }
    }

    fn html(&self, caption: &dyn Fn(&Mistake) -> Markup) -> Markup {
        html! {
            figure.wide[self.map.is_some()] {
                .pictures {
                    @if let Some(picture) = &self.picture { img src=(picture) alt=(self.mistake.name); }
                    @if let Some(map) = &self.map { img src=(map) alt="Where the model looked"; }
                }
                figcaption { (caption(self.mistake)) .note { (self.mistake.name) } }
            }
        }
    }
}

impl<'a> Scored<'a> {
    pub(crate) fn new(collection: &'a Collection, evaluation: &'a Evaluation, samples: &'a str) -> Self {
        let mistakes = evaluation.mistakes.iter().map(|mistake| Card::new(collection, mistake)).collect();
        let mut scored = Self { samples, collection, evaluation, mistakes, suspects: Vec::new() };
        scored.add_suspects(collection, &evaluation.suspects, samples);
        scored
    }

    /// Shows where the model looked for so many of the worst mistakes. `as_seen` gives what the model is shown of a
    /// sample: to look at, and as a batch.
    pub(crate) fn with_maps(
        mut self,
        as_seen: impl Fn(usize) -> Option<(Frame, Batch)>,
        logits: &mut Logits,
        count: usize,
    ) -> Self {
        for card in self.mistakes.iter_mut().take(count) {
            card.map = as_seen(card.mistake.sample)
                .and_then(|(seen, input)| map(&seen, &input, card.mistake, logits));
        }
        self
    }

    pub(crate) fn add_suspects(&mut self, collection: &Collection, all: &'a [Mistake], samples: &'a str) {
        let cards = all.iter().take(SHOWN).map(|mistake| Card::new(collection, mistake)).collect();
        self.suspects.push(Suspects { samples, all, cards });
    }
}

fn map(seen: &Frame, input: &Batch, mistake: &Mistake, logits: &mut Logits) -> Option<String> {
    let map = occlusion::map(input.images(), mistake, logits)?;
    address(&occlusion::paint(shrunk(seen, SIDE)?, &map)?)
}

pub(crate) fn mistakes(scored: &Scored, caption: &dyn Fn(&Mistake) -> Markup) -> Markup {
    let mapped = scored.mistakes.iter().filter(|card| card.map.is_some()).count();
    html! {
        h2 { "Worst mistakes" }
        @if scored.mistakes.is_empty() { p.note { "There are none." } }
        @if mapped > 0 {
            p.note {
                "Beside a picture is what the model saw of it, lit where it looked: covering those parts lessens the mistake."
                @if mapped < scored.mistakes.len() { " " code { "fatwood eval --report" } " shows that for all." }
            }
        }
        .mistakes { @for card in &scored.mistakes { (card.html(caption)) } }
    }
}

pub(crate) fn suspects(scored: &Scored, caption: &dyn Fn(&Mistake) -> Markup) -> Markup {
    html! {
        h2 { "Likely wrong labels" }
        p.note {
            "The model is sure of another answer or, for a sample that it trained on, preferred another until it learnt \
             the label by heart. Each of these is labelled wrongly, or is a hard case."
        }
        @for Suspects { samples, all, cards } in &scored.suspects {
            h3 { @if all.is_empty() { "None" } @else { (all.len()) } " in " (samples) }
            .mistakes { @for card in cards { (card.html(caption)) } }
            @if all.len() > SHOWN {
                details {
                    summary { "The next " ((all.len() - SHOWN).min(NAMED)) }
                    .mistakes {
                        @for mistake in all.iter().skip(SHOWN).take(NAMED) {
                            (Card { mistake, picture: None, map: None }.html(caption))
                        }
                    }
                }
            }
        }
    }
}
