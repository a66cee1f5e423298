//! One axis of a depthwise convolution.

use super::GroupedConv;

/// Which inputs and taps make some evenly spaced outputs along one axis. Output number `n` is the sum over `k` of input
/// `origin + n · stride + k · dilation`, where there is one, times tap `first_tap + k · tap_step`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Line {
    pub origin: isize,
    pub stride: usize,
    pub dilation: usize,
    /// It may be zero.
    pub taps: usize,
    pub first_tap: usize,
    pub tap_step: isize,
    /// The outputs lie at `first_output`, `first_output + output_step`, and so on.
    pub outputs: usize,
    pub first_output: usize,
    pub output_step: usize,
}

impl Line {
    /// The input under step `k` of output `n`. One before the start wraps round, and so lies past the end.
    #[inline(always)]
    pub(super) fn input(&self, n: usize, k: usize) -> usize {
        (n * self.stride + k * self.dilation).wrapping_add_signed(self.origin)
    }

    #[inline(always)]
    pub(super) fn tap(&self, k: usize) -> usize {
        self.first_tap.wrapping_add_signed(k as isize * self.tap_step)
    }
}

impl GroupedConv {
    /// The forward pass along an axis.
    pub(super) fn line(&self, axis: usize) -> Line {
        Line {
            origin: -(self.window.padding[axis] as isize),
            stride: self.window.stride[axis],
            dilation: self.dilation[axis],
            taps: self.window.size[axis],
            first_tap: 0,
            tap_step: 1,
            outputs: [self.output.height, self.output.width][axis],
            first_output: 0,
            output_step: 1,
        }
    }

    /// The gradient of the inputs whose place leaves `remainder` modulo the stride. The same taps reach all of them, so
    /// they are a convolution with stride 1 of the output's gradient, and no work goes into inserted zeros.
    pub(super) fn phase(&self, axis: usize, remainder: usize) -> Line {
        let stride = self.window.stride[axis] as isize;
        let distance = |tap: usize| {
            (remainder + self.window.padding[axis]) as isize - (tap * self.dilation[axis]) as isize
        };
        let mut reaching = (0..self.window.size[axis]).rev().filter(|&tap| distance(tap) % stride == 0);
        let taps = reaching.clone().count();
        let first_tap = reaching.next().unwrap_or(0);
        let gap = reaching.next().map_or(0, |second| first_tap - second);
        Line {
            origin: distance(first_tap) / stride,
            stride: 1,
            dilation: (gap * self.dilation[axis] / stride as usize).max(1),
            taps,
            first_tap,
            tap_step: -(gap as isize),
            outputs: ([self.input.height, self.input.width][axis] - remainder).div_ceil(stride as usize),
            first_output: remainder,
            output_step: stride as usize,
        }
    }
}
