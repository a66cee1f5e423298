use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::pool::MaxPool2dConfig;
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::optim::{AdamConfig, GradientsParams};
use burn::prelude::*;
use burn::tensor::Distribution;
use burn::tensor::activation::relu;
use burn::tensor::module::adaptive_avg_pool2d;

use crate::{BATCH, BLOCKS, Net, SAMPLES, Step, below};

#[derive(Module, Debug)]
struct Small {
    convs: Vec<Conv2d>,
    hidden: Vec<Linear>,
    head: Linear,
}

impl Small {
    fn forward(&self, images: Tensor<4>) -> Tensor<2> {
        let pool = MaxPool2dConfig::new([2, 2]).init();
        let features = self.convs.iter().fold(images, |x, conv| pool.forward(relu(conv.forward(x))));
        let hidden = self.hidden.iter().fold(features.flatten(1, 3), |x, layer| relu(layer.forward(x)));
        self.head.forward(hidden)
    }
}

fn padding(width: usize) -> PaddingConfig2d {
    PaddingConfig2d::Explicit(width, width, width, width)
}

fn conv(channels: [usize; 2], size: usize, stride: usize, device: &Device) -> Conv2d {
    Conv2dConfig::new(channels, [size; 2])
        .with_stride([stride; 2])
        .with_padding(padding(size / 2))
        .init(device)
}

fn integers(count: usize, limit: usize, device: &Device) -> Tensor<1, Int> {
    Tensor::from_data(TensorData::new(below(count, limit), [count]), device)
}

pub(crate) fn training(net: Net) -> Step {
    let device = Device::flex().autodiff();
    let linear = |inputs, outputs| LinearConfig::new(inputs, outputs).init(&device);
    let (convs, hidden) = match net {
        Net::Mlp => (vec![], vec![linear(784, 256), linear(256, 128)]),
        Net::Convnet => {
            (vec![conv([1, 32], 3, 1, &device), conv([32, 64], 3, 1, &device)], vec![linear(3136, 128)])
        }
    };
    let mut model = Some(Small { convs, hidden, head: linear(128, 10) });
    let mut adam = AdamConfig::new().init();
    let criterion = CrossEntropyLossConfig::new().init(&device);
    let images = Tensor::<4>::random([SAMPLES, 1, 28, 28], Distribution::Default, &device);
    let labels = integers(SAMPLES, 10, &device);
    Box::new(move || {
        let before = model.take().expect("each step puts it back");
        let rows = integers(BATCH, SAMPLES, &device);
        let logits = before.forward(images.clone().select(0, rows.clone()));
        let loss = criterion.forward(logits, labels.clone().select(0, rows));
        let gradients = GradientsParams::from_grads(loss.backward(), &before);
        model = Some(adam.step(1e-3, before, gradients));
        Ok(loss.into_scalar())
    })
}

pub(crate) fn resnet18() -> Step {
    let device = Device::flex();
    let blocks = BLOCKS.map(|(width, stride)| {
        let down = (stride > 1).then(|| conv([width / stride, width], 1, stride, &device));
        (conv([width / stride, width], 3, stride, &device), conv([width; 2], 3, 1, &device), down)
    });
    let stem = conv([3, 64], 7, 2, &device);
    let head = LinearConfig::new(512, 1000).init(&device);
    let pool = MaxPool2dConfig::new([3, 3]).with_strides([2, 2]).with_padding(padding(1)).init();
    let image = Tensor::<4>::random([1, 3, 224, 224], Distribution::Default, &device);
    Box::new(move || {
        let mut x = pool.forward(relu(stem.forward(image.clone())));
        for (first, second, down) in &blocks {
            let main = second.forward(relu(first.forward(x.clone())));
            x = relu(main + down.iter().fold(x, |x, down| down.forward(x)));
        }
        Ok(head.forward(adaptive_avg_pool2d(x, [1, 1]).flatten::<2>(1, 3)).sum().into_scalar())
    })
}
