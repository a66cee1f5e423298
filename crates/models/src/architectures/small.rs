use fatwood_nn::{Conv2d, Flatten, Linear, MaxPool2d, Relu, Sequential};

/// A perceptron with hidden layers of 256 and 128 units, for samples of any shape.
pub fn mlp(classes: usize) -> Sequential {
    Sequential::new()
        .push(Flatten)
        .push(Linear::new(256))
        .push(Relu)
        .push(Linear::new(128))
        .push(Relu)
        .push(Linear::new(classes))
}

/// Two pooled 3×3 convolutions of 32 and 64 channels, and a hidden layer of 128 units, for images of 4×4 or more.
pub fn convnet(classes: usize) -> Sequential {
    let stage = |layers: Sequential, channels| {
        layers.push(Conv2d::new(channels, 3).padding(1)).push(Relu).push(MaxPool2d::new(2))
    };
    let features = [32, 64].into_iter().fold(Sequential::new(), stage);
    features.push(Flatten).push(Linear::new(128)).push(Relu).push(Linear::new(classes))
}
