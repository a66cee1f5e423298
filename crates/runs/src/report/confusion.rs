//! The confusion matrix.

use std::cmp::Reverse;

use maud::{Markup, html};

use crate::ClassScore;

/// The most classes that the matrix shows.
const SHOWN: usize = 30;

/// The classes that occur, in order; of too many, those that take part in the most mistakes.
fn shown(classes: &[ClassScore]) -> (Vec<usize>, bool) {
    let mut occurring: Vec<_> =
        (0..classes.len()).filter(|&at| classes[at].samples + classes[at].guessed > 0).collect();
    let cut = occurring.len() > SHOWN;
    occurring.sort_by_key(|&at| Reverse(classes[at].samples + classes[at].guessed - 2 * classes[at].right));
    occurring.truncate(SHOWN);
    occurring.sort_unstable();
    (occurring, cut)
}

pub(crate) fn matrix(classes: &[ClassScore]) -> Markup {
    let (shown, cut) = shown(classes);
    let cell = |class: &ClassScore, guess: &str, count: usize, right: bool| {
        // The root keeps a few mistakes visible beside a full diagonal.
        let shade = (count as f64 / class.samples as f64).sqrt();
        html! {
            @if count == 0 { td {} } @else {
                td.right[right].wrong[!right] style=(format!("--shade:{shade:.2}")) title={ (class.name) " → " (guess) } { (count) }
            }
        }
    };
    html! {
        p.note {
            "Rows are the true classes, and columns the guesses."
            @if cut { " These are the " (SHOWN) " classes with the most mistakes." }
        }
        .scroll {
            table.matrix {
                tr {
                    td {}
                    @for &at in &shown { th scope="col" title=(classes[at].name) { span { (classes[at].name) } } }
                    @if cut { th scope="col" { span { i { "others" } } } }
                }
                @for (row, class) in shown.iter().map(|&at| (at, &classes[at])) {
                    @let count = |guess: &usize| class.guesses.get(guess).copied().unwrap_or(0);
                    tr {
                        th scope="row" title=(class.name) { span { (class.name) } }
                        @for guess in &shown { (cell(class, &classes[*guess].name, count(guess), *guess == row)) }
                        @if cut { (cell(class, "others", class.samples - shown.iter().map(count).sum::<usize>(), false)) }
                    }
                }
            }
        }
    }
}
