//! Convolution with groups, dilation or uneven padding. With one channel in each group it is [`depthwise`]; all else is
//! [`products`].

mod depthwise;
mod frame;
mod line;
mod products;
mod tile;

use crate::{Activation, Cpu, Image, PackedConv, Window};

/// A 2-d convolution whose channels fall into groups that do not see each other. [`Conv`](crate::Conv) is faster where
/// it applies: for one group, no dilation and the same padding on both sides.
///
/// The weight is `[out_channels, in_channels / groups, height, width]`.
#[derive(Clone, Copy, Debug)]
pub struct GroupedConv {
    input: Image,
    output: Image,
    groups: usize,
    window: Window,
    dilation: [usize; 2],
    activation: Activation,
}

impl GroupedConv {
    /// The window's padding is that of the top and the left. The other sides get as much as `output` needs.
    ///
    /// `None` if a size is zero, `groups` does not divide the channels, or a padded image has over 2³² values.
    pub fn new(
        input: Image,
        output: Image,
        groups: usize,
        window: Window,
        dilation: [usize; 2],
    ) -> Option<Self> {
        let sizes = [input, output].map(|image| [image.height, image.width]);
        // No padded copy, in either direction, is longer than this.
        let longest = |axis: usize| {
            let reach = window.size[axis].checked_sub(1)?.checked_mul(dilation[axis])?;
            let travel = sizes[1][axis].checked_sub(1)?.checked_mul(window.stride[axis])?;
            reach.checked_add(travel.max(sizes[0][axis]).max(window.padding[axis]))?.checked_add(1)
        };
        let values =
            longest(0)?.checked_mul(longest(1)?)?.checked_mul(input.channels.max(output.channels))?;
        let counts = [sizes[0], window.stride, dilation, [input.channels, output.channels]];
        let fits = values <= u32::MAX as usize
            && !counts.as_flattened().contains(&0)
            && input.channels.is_multiple_of(groups)
            && output.channels.is_multiple_of(groups);
        fits.then_some(Self { input, output, groups, window, dilation, activation: Activation::Identity })
    }

    /// Ends [`GroupedConv::forward`] with this. The other methods take the gradient from before it.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    /// Whether each channel is a group of its own.
    pub fn is_depthwise(&self) -> bool {
        self.input.channels == self.groups && self.output.channels == self.groups
    }

    /// Prepares `weight` and `bias` for [`GroupedConv::forward`]. `scale` multiplies the weights of each output channel.
    pub fn pack(
        &self,
        cpu: &Cpu,
        weight: &[f32],
        scale: Option<&[f32]>,
        bias: Option<&[f32]>,
        packed: &mut PackedConv,
    ) {
        self.check_weight(weight);
        let fits = [scale, bias].iter().flatten().all(|row| row.len() == self.output.channels);
        assert!(fits, "the scale or the bias does not fit {self:?}");
        match self.is_depthwise() {
            true => self.pack_depthwise(weight, scale, bias, packed.values.first(self.depthwise_len())),
            false => self.pack_products(cpu, weight, scale, bias, &mut packed.values),
        }
    }

    /// Overwrites `y`.
    pub fn forward(&self, cpu: &Cpu, x: &[f32], packed: &PackedConv, y: &mut [f32]) {
        self.input.batch(x.len(), self.output, y.len());
        match self.is_depthwise() {
            true => self.depthwise_forward(cpu, x, &packed.values, y),
            false => self.products_forward(cpu, x, &packed.values, y),
        }
    }

    /// Overwrites `dx` with the input's gradient.
    pub fn input_gradient(&self, cpu: &Cpu, weight: &[f32], dy: &[f32], dx: &mut [f32]) {
        self.check_weight(weight);
        self.input.batch(dx.len(), self.output, dy.len());
        match self.is_depthwise() {
            true => self.depthwise_input_gradient(cpu, weight, dy, dx),
            false => self.products_input_gradient(cpu, weight, dy, dx),
        }
    }

    /// Adds to the weight's gradient.
    pub fn add_weight_gradient(&self, cpu: &Cpu, x: &[f32], dy: &[f32], dw: &mut [f32]) {
        self.check_weight(dw);
        if self.input.batch(x.len(), self.output, dy.len()) == 0 {
            return;
        }
        match self.is_depthwise() {
            true => self.depthwise_weight_gradient(cpu, x, dy, dw),
            false => self.products_weight_gradient(cpu, x, dy, dw),
        }
    }

    fn taps(&self) -> usize {
        self.window.size[0] * self.window.size[1]
    }

    /// From a window's first tap to its last.
    fn reach(&self, axis: usize) -> usize {
        (self.window.size[axis] - 1) * self.dilation[axis]
    }

    fn check_weight(&self, weight: &[f32]) {
        let len = self.output.channels.strict_mul(self.input.channels / self.groups).strict_mul(self.taps());
        assert_eq!(weight.len(), len, "the weight does not fit {self:?}");
    }
}
