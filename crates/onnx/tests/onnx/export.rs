use fatwood_nn::*;
use fatwood_onnx::{ErrorKind, Export, Graph};
use fatwood_trainer::{Mode, Model};
use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD};

fn batch(count: usize, sample: &[usize]) -> ArrayD<f32> {
    let shape = [&[count], sample].concat();
    let values = (0..shape.iter().product()).map(|index: usize| ((index * index % 97) as f32).sin());
    ArrayD::from_shape_vec(shape, values.collect()).unwrap()
}

#[track_caller]
fn assert_exports(layers: Sequential, sample: &[usize]) {
    let mut network = Network::new(layers, sample, 1).unwrap();
    // Scales of 1, biases of 0 and fresh running statistics would hide a tensor in the wrong place.
    for (index, weight) in network.memory_mut().weights_mut().iter_mut().enumerate() {
        *weight += 0.2 * (index as f32 * 1.7).sin();
    }
    network.forward(batch(4, sample).view(), Mode::Train { seed: 0 }).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    Export::new(&network).metadata("key", "välue").save(file.path()).unwrap();

    let graph = Graph::open(file.path()).unwrap();
    assert_eq!((graph.metadata("key"), graph.gives_probabilities()), (Some("välue"), false));
    for input in [batch(1, sample), batch(3, sample)] {
        let got = graph.predict(input.view()).unwrap();
        let wanted = network.predict(input.view()).unwrap();
        assert!(got.shape() == wanted.shape() && graph.outputs()[0].fits(wanted.shape()));
        let scale = wanted.fold(0.0, |scale, value| value.abs().max(scale));
        let error = (&got - &wanted).fold(0.0, |worst, error| error.abs().max(worst));
        assert!(scale > 0.0 && error < 1e-5 * scale, "off by {error} at a scale of {scale}");
    }
}

#[test]
fn dense_layers() {
    let hidden = Sequential::new().push(Linear::new(7).bias(false)).push(BatchNorm::new().epsilon(0.1));
    assert_exports(hidden.push(Relu).push(Dropout::new(0.5)).push(Linear::new(3)), &[5]);
}

#[test]
fn windows_that_differ_by_axis() {
    let layers = Sequential::new()
        .push(Conv2d::new(5, (3, 2)).stride((1, 2)).padding((2, 1)))
        .push(MaxPool2d::new((2, 3)).stride((2, 1)).padding((0, 1)))
        .push(AvgPool2d::new((3, 2)).stride((1, 2)).padding((1, 0)));
    assert_exports(layers.clone(), &[2, 11, 14]);
    assert_exports(layers.push(Flatten).push(Linear::new(4)), &[2, 11, 14]);
}

#[test]
fn residuals_with_and_without_a_shortcut() {
    let block = |stride| {
        Sequential::new().push(Conv2d::new(4, 3).stride(stride).padding(1).bias(false)).push(BatchNorm::new())
    };
    let down = Residual::new(block(2)).shortcut(Sequential::new().named("down", Conv2d::new(4, 1).stride(2)));
    let body = Sequential::new().push(down).push(Relu).push(Residual::new(block(1)));
    assert_exports(body.push(GlobalAvgPool).push(Flatten).push(Linear::new(3)), &[3, 9, 8]);
}

#[test]
fn grey_samples_without_a_channel_axis() {
    assert_exports(Sequential::new().push(Conv2d::new(2, 3)), &[6, 5]);
    assert_exports(Sequential::new().push(BatchNorm::new()).push(MaxPool2d::new(2)), &[6, 5]);
    assert_exports(Sequential::new().push(Flatten).push(Linear::new(2)), &[6, 5]);
}

#[test]
fn transformers_in_both_libraries_forms() {
    let fused = (Tokens::new(), Attention::new(2), TokenPool::Class);
    let apart = Attention::new(3).bias(false).projections(["query", "key", "value"]);
    for (tokens, attention, pool) in [fused, (Tokens::new().grid(4), apart, TokenPool::ClassAndMean)] {
        let norm = || Sequential::new().push(LayerNorm::new().epsilon(0.01));
        let mixing = norm().push(attention).push(Linear::new(12)).push(LayerScale::new(0.5));
        let dense = norm().push(Linear::new(20).bias(false)).push(Gelu).push(Linear::new(12));
        let patches = Sequential::new().push(Conv2d::new(12, 4).stride(4)).push(tokens);
        let body = patches.push(Residual::new(mixing)).push(Residual::new(dense));
        assert_exports(body.clone(), &[3, 8, 12]);
        assert_exports(body.push(pool).push(LayerNorm::new()).push(Linear::new(3)), &[3, 8, 12]);
    }
}

#[test]
fn a_file_that_cannot_be_written_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let network = Network::new(Linear::new(1), &[1], 0).unwrap();
    Export::new(&network).save(folder.path().join("new/a.onnx")).unwrap();
    let error = Export::new(&network).save(folder.path().join("new/a.onnx/b.onnx")).unwrap_err();
    assert!(error.kind() == ErrorKind::Io && error.to_string().contains("b.onnx"), "{error}");
}

/// Regroups each sample's values in a way that leaves the batch on two axes, and then undoes that.
struct Regroup;

impl Module for Regroup {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let batch = g.shape(x)[0];
        let rows = g.reshape(x, &[2 * batch, 1, 3])?;
        let pairs = g.expand(rows, &[2 * batch, batch, 3])?;
        let turned = g.reshape(pairs, &[batch, 2, batch, 3])?;
        let turned = g.reshape(turned, &[1, batch, 2 * batch, 3])?;
        let first = g.slice(turned, 2, 0..1)?;
        g.reshape(first, &[batch, 3])
    }
}

#[test]
fn shapes_that_follow_the_batch() {
    assert_exports(Sequential::new().push(Linear::new(6)).push(Regroup), &[5]);
}

struct Square {
    /// Whether an export records built-in operations instead.
    gives_way: bool,
}

impl CustomOp for Square {
    fn name(&self) -> &str {
        "square"
    }

    fn forward(&self, inputs: &[ArrayViewD<'_, f32>], mut output: ArrayViewMutD<'_, f32>) {
        output += &inputs[0].pow2();
    }

    fn backward(
        &self,
        _: usize,
        x: &[ArrayViewD<'_, f32>],
        dy: ArrayViewD<'_, f32>,
        mut dx: ArrayViewMutD<'_, f32>,
    ) {
        dx += &(2.0 * &x[0] * dy);
    }
}

impl Module for Square {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        if self.gives_way && g.is_exporting() { g.mul(x, x) } else { g.custom(Self { ..*self }, &[x]) }
    }
}

/// Subtracts the batch's mean.
struct Centre;

impl Module for Centre {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let mean = g.mean(x, &[0])?;
        g.sub(x, mean)
    }
}

#[test]
fn a_layer_that_no_file_can_hold_is_named() {
    assert_exports(Sequential::new().push(Linear::new(2)).push(Square { gives_way: true }), &[3]);
    let file = tempfile::NamedTempFile::new().unwrap();
    let cases: [(Layer, _); 2] = [
        (Square { gives_way: false }.into(), "has `square`"),
        (Centre.into(), "depends on the size of the batch"),
    ];
    for (layer, fault) in cases {
        let network = Network::new(Sequential::new().named("mine", layer), &[3], 0).unwrap();
        let error = Export::new(&network).save(file.path()).unwrap_err();
        let message = error.to_string();
        assert!(
            error.kind() == ErrorKind::Unsupported && message.contains("`mine`") && message.contains(fault),
            "{error}"
        );
    }
}
