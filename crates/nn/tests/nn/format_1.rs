//! Stored runs depend on the order of the weight row, on the first weights and on dropout's masks.
//!
//! `fixtures/format_1.txt` has a line for each of some random networks, which [`summary`] gave with the release that
//! wrote format 1. Never write that file again, and never change how the networks are made.

use fatwood_nn::*;
use fatwood_trainer::{Mode, Model};

use crate::wavy;

/// Knuth's linear congruential generator, which no library's update can change.
struct Dice(u64);

impl Dice {
    fn roll(&mut self, sides: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % sides
    }

    /// A layer that may suit samples of `shape`.
    fn layer(&mut self, shape: &[usize], depth: usize) -> Layer {
        let width = shape[shape.len() - 1];
        match (self.roll(16), shape.len()) {
            (0..3, _) => Dropout::new(0.3).into(),
            (3, _) => Relu.into(),
            (4, _) => Gelu.into(),
            (5, _) => BatchNorm::new().into(),
            (6 | 7, _) if depth < 2 => {
                let main = self.layers(shape, depth + 1, 4);
                let shortcut = self.layers(shape, depth + 1, 2);
                Residual::new(main).shortcut(Sequential::new().named("side", shortcut)).into()
            }
            (6..12, 3) => Conv2d::new([shape[0], shape[0], 1, 4][self.roll(4)], 3).padding(1).into(),
            (12, 3) => [MaxPool2d::new(2), MaxPool2d::new(3).stride(1).padding(1)][self.roll(2)].into(),
            (13, 3) => {
                [Layer::from(AvgPool2d::new(1)), GlobalAvgPool.into(), Flatten.into()][self.roll(3)].clone()
            }
            (14, 3) => [Tokens::new(), Tokens::new().grid(3)][self.roll(2)].clone().into(),
            (15, 3) => Sequential::new().push(Conv2d::new(shape[0], 1)).push(BatchNorm::new()).into(),
            (6..11, _) => Linear::new([width, width, 6][self.roll(3)]).into(),
            (11, _) => LayerNorm::new().epsilon(0.1).into(),
            (12, _) => Sequential::new().push(Linear::new(width)).push(LayerScale::new(0.7)).into(),
            (13, _) => [Attention::new(1), Attention::new(1).projections(["q", "k", "v"])][self.roll(2)]
                .clone()
                .into(),
            (14, _) => [TokenPool::Class, TokenPool::ClassAndMean][self.roll(2)].into(),
            _ => Conv2d::new(2, 1).into(),
        }
    }

    /// Up to `most` layers that fit one after another.
    fn layers(&mut self, input: &[usize], depth: usize, most: usize) -> Sequential {
        let mut layers = Sequential::new();
        let mut shape = input.to_vec();
        for _ in 0..self.roll(most + 1) {
            let longer = layers.clone().push(self.layer(&shape, depth));
            if let Ok(network) = Network::new(longer.clone(), input, 0) {
                shape = network.output_shape().into();
                layers = longer;
            }
        }
        layers
    }
}

/// A hash of the keys, shapes and first weights in their order, and one number each of a training pass and of the
/// evaluation after it.
fn summary(seed: u64) -> (u64, [f32; 2]) {
    let dice = &mut Dice(seed);
    let sample = [&[3, 6, 5][..], &[3, 6, 5], &[4, 6], &[5]][dice.roll(4)];
    let layers = dice.layers(sample, 0, 14).push(Dropout::new(0.5));
    let mut network = Network::new(layers, sample, seed).unwrap().with_cpu(Cpu::with_threads(1));
    let frozen = dice.roll(2 * network.memory().params().len() + 1);
    let mut index = 0..;
    network.freeze(|_| index.next().unwrap() < frozen / 2 || frozen % 2 == 1 && dice.roll(4) == 0);

    let tensors = network.tensors().unwrap();
    let keys: Vec<_> = tensors.iter().map(|(key, tensor)| (key, tensor.shape())).collect();
    // Rounded, since a logarithm's last bit may differ between systems.
    let weights = network.memory().weights().iter().map(|weight| (weight * 64.0) as i8 as u8);
    let bytes = format!("{keys:?}").into_bytes().into_iter().chain(weights);
    let hash = bytes.fold(0_u64, |hash, byte| hash.wrapping_mul(0x0100_0000_01B3) ^ u64::from(byte));

    let x = wavy(&[&[7], sample].concat());
    let numbers = [Mode::Train { seed }, Mode::Eval].map(|mode| {
        let y = network.forward(x.view(), mode).unwrap();
        (&y * &wavy(y.shape())).sum() / y.pow2().sum().sqrt().max(1.0)
    });
    (hash, numbers)
}

#[test]
fn random_networks_have_the_weights_and_masks_of_format_1() {
    let lines: Vec<_> = include_str!("../fixtures/format_1.txt").lines().collect();
    assert_eq!(lines.len(), 1000);
    for (seed, line) in lines.into_iter().enumerate() {
        let (hash, numbers) = summary(seed as u64);
        let mut stored = line.split(' ');
        assert_eq!(Some(&*format!("{hash:x}")), stored.next(), "seed {seed}");
        for (got, want) in numbers.into_iter().zip(stored.map(|number| number.parse::<f32>().unwrap())) {
            assert!((got - want).abs() < 2e-3, "seed {seed}: {got}, not {want}");
        }
    }
}
