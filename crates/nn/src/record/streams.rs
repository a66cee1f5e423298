//! The masks of the dropout layers in a list. **This is a file format: nothing here may change.**
//!
//! A stored run must resume with the masks that it would have had. Format 1 draws a layer's mask from the number of
//! the steps before it, with some neighbours counted as one step and each change of layout as one more, and counts the
//! elements of an image channels last once an image layer has had it. This file counts in that way, whatever the engine
//! fuses.

use std::iter::Peekable;

use fatwood_graph::Layout;

use super::trace::Traced;
use crate::compose::{Kind, Layer};
use crate::scope::Stream;

/// The stream of each dropout layer outside any module, in order. `trace` is that of a training pass.
pub(crate) fn streams(layers: &Layer, trace: &[Traced]) -> Vec<Stream> {
    let mut counter = Counter::default();
    counter.chain(layers, trace, Flow::default());
    counter.streams
}

/// A value on its way through the layers.
#[derive(Clone, Copy, Default)]
struct Flow {
    /// The number of the step that made it, from 1.
    step: u64,
    /// Whether a parameter that trains feeds into it.
    learned: bool,
    channels_last: bool,
}

#[derive(Default)]
struct Counter {
    steps: u64,
    /// Whether a residual's sum would count as part of the last step.
    takes_sum: bool,
    streams: Vec<Stream>,
}

/// The layers that follow.
struct Rest<I: Iterator>(Peekable<I>);

impl<'a, I: Iterator<Item = (&'a Kind, &'a Traced)>> Rest<I> {
    /// Counts the next layer as part of this step, if it is `wanted` and trains nothing.
    fn take(&mut self, wanted: impl Fn(&Kind) -> bool) -> bool {
        self.0.next_if(|(kind, traced)| wanted(kind) && !traced.trains).is_some()
    }

    fn take_relu(&mut self) -> bool {
        self.take(|kind| matches!(kind, Kind::Relu(_)))
    }
}

/// Whether it is a max-pooling whose windows neither overlap nor leave gaps.
fn tiles(kind: &Kind) -> bool {
    matches!(kind, Kind::MaxPool2d(pool) if pool.slide.size == pool.slide.stride && pool.slide.padding == [0, 0])
}

impl Counter {
    fn chain(&mut self, layers: &Layer, trace: &[Traced], mut x: Flow) -> Flow {
        let mut rest = Rest(layers.chain.iter().map(|node| &node.kind).zip(trace).peekable());
        while let Some((kind, traced)) = rest.0.next() {
            let shape = &traced.input[..];
            let learned = x.learned || traced.trains;
            let rows = Flow { learned, channels_last: false, ..x };
            x = match kind {
                Kind::Flatten(_) => self.arrange(x, shape, false),
                Kind::Gelu(_) | Kind::Relu(_) => self.step(x, false),
                Kind::LayerNorm(_) | Kind::LayerScale(_) | Kind::TokenPool(_) => self.step(rows, false),
                Kind::Module(_) => self.step(Flow { channels_last: traced.output.len() == 3, ..rows }, false),
                Kind::Dropout(_) => {
                    let rank = 1 + shape.len();
                    let order =
                        if x.channels_last { Layout::channels_last(rank) } else { Layout::plain(rank) };
                    self.streams.push(Stream { number: self.steps, order });
                    self.step(x, false)
                }
                Kind::Attention(_) => {
                    self.step(rows, false);
                    self.step(rows, false)
                }
                Kind::Linear(_) => {
                    _ = !learned && rest.take(|next| matches!(next, Kind::LayerScale(_)));
                    let relu = rest.take_relu();
                    let gelu = !learned && rest.take(|next| matches!(next, Kind::Gelu(_)));
                    self.step(rows, !learned && !relu && !gelu)
                }
                Kind::Tokens(_) => {
                    self.image(x, shape);
                    self.step(rows, false)
                }
                Kind::AvgPool2d(_) | Kind::GlobalAvgPool(_) | Kind::MaxPool2d(_) => {
                    let x = self.image(x, shape);
                    self.step(x, false)
                }
                Kind::BatchNorm(_) => {
                    let x = if shape.len() == 1 { x } else { self.image(x, shape) };
                    self.step(Flow { learned, ..x }, !rest.take_relu())
                }
                Kind::Conv2d(_) => {
                    let x = self.image(x, shape);
                    _ = !learned && rest.take(|next| matches!(next, Kind::BatchNorm(_)));
                    let relu = rest.take_relu();
                    let pooled = rest.take(tiles);
                    _ = pooled && rest.take_relu();
                    self.step(Flow { learned, ..x }, !relu && !pooled)
                }
                Kind::Residual(residual) => {
                    rest.take_relu();
                    let main = self.chain(&residual.branches[0], &traced.branches[0], x);
                    let shortcut = self.chain(&residual.branches[1], &traced.branches[1], x);
                    let shortcut = self.arrange(shortcut, &traced.output, main.channels_last);
                    self.sum(x, main, shortcut)
                }
            };
        }
        x
    }

    fn step(&mut self, x: Flow, takes_sum: bool) -> Flow {
        self.steps += 1;
        self.takes_sum = takes_sum;
        Flow { step: self.steps, ..x }
    }

    fn sum(&mut self, input: Flow, main: Flow, shortcut: Flow) -> Flow {
        let (earlier, later) = if main.step < shortcut.step { (main, shortcut) } else { (shortcut, main) };
        let is_last = later.step == self.steps && later.step != input.step;
        if self.takes_sum && is_last && (later.learned || !earlier.learned) {
            self.steps -= 1;
        }
        self.step(Flow { learned: main.learned || shortcut.learned, ..main }, false)
    }

    /// A sample with two axes is a grey image, whose layouts are the same.
    fn image(&mut self, x: Flow, shape: &[usize]) -> Flow {
        if shape.len() == 2 { Flow { channels_last: true, ..x } } else { self.arrange(x, shape, true) }
    }

    fn arrange(&mut self, x: Flow, shape: &[usize], channels_last: bool) -> Flow {
        let differ = matches!(shape, [(2..), pixels @ ..] if pixels.iter().any(|&len| len > 1));
        let moves = differ && x.channels_last != channels_last;
        let x = Flow { channels_last, ..x };
        if moves { self.step(x, false) } else { x }
    }
}
