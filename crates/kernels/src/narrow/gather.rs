//! The windows of some output pixels, each as one row.

use std::ops::Range;

use super::IntegerConv;

impl IntegerConv {
    /// Writes a row for each of `pixels`, which count through the whole batch. Padding gets the byte for zero.
    #[inline(always)]
    pub(super) fn gather<T: From<u8> + Copy>(
        &self,
        x: &[u8],
        pixels: Range<usize>,
        rows: &mut [T],
        step: usize,
    ) {
        let Self { input, output, window, dilation, .. } = *self;
        let zero = T::from(self.levels.zero);
        let line_len = window.size[1] * input.channels;
        for (pixel, row) in pixels.zip(rows.chunks_mut(step)) {
            let image = &x[pixel / (output.height * output.width) * input.size()..];
            // A place in the padding before the image wraps round, and so lies beyond it too.
            let top =
                (pixel / output.width % output.height * window.stride[0]).wrapping_sub(window.padding[0]);
            let left = (pixel % output.width * window.stride[1]).wrapping_sub(window.padding[1]);
            let is_one_run = dilation[1] == 1 && left < input.width && window.size[1] <= input.width - left;
            for (i, line) in row.chunks_exact_mut(line_len).take(window.size[0]).enumerate() {
                let y = top.wrapping_add(i * dilation[0]);
                if y >= input.height {
                    line.fill(zero);
                } else if is_one_run {
                    widen(&image[(y * input.width + left) * input.channels..], line);
                } else {
                    for (j, tap) in line.chunks_exact_mut(input.channels).enumerate() {
                        match left.wrapping_add(j * dilation[1]) {
                            x if x < input.width => {
                                widen(&image[(y * input.width + x) * input.channels..], tap)
                            }
                            _ => tap.fill(zero),
                        }
                    }
                }
            }
        }
    }
}

/// Fills `to` from the start of `from`.
#[inline(always)]
fn widen<T: From<u8>>(from: &[u8], to: &mut [T]) {
    for (to, &byte) in to.iter_mut().zip(from) {
        *to = byte.into();
    }
}
