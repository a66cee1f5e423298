use fatwood_nn::ndarray::{ArrayD, Axis};
use fatwood_nn::*;
use fatwood_trainer::{Mode, Model};
use fatwood_weights::Tensor;

use crate::{assert_fails, wavy};

fn small() -> Sequential {
    let features = Sequential::new().push(Conv2d::new(4, 3)).push(BatchNorm::new()).push(Relu);
    features.push(Flatten).named("head", Linear::new(2))
}

#[test]
fn first_weights_have_pytorchs_distributions() {
    let conv = Conv2d::new(200, 3).padding(1);
    let layers = Sequential::new()
        .push(conv)
        .push(conv.init(Init::KaimingFanOut))
        .push(Flatten)
        .push(Linear::new(300));
    let network = Network::new(layers, &[16, 2, 2], 0).unwrap();
    let uniform = |fan_in: f32| ((3.0 * fan_in).sqrt().recip(), 3_f32.sqrt());
    let cases = [
        ("0.weight", uniform(144.0)),
        ("0.bias", uniform(144.0)),
        ("1.weight", ((2.0 / 1800.0_f32).sqrt(), 6.0)),
        ("1.bias", uniform(1800.0)),
        ("3.weight", uniform(800.0)),
        ("3.bias", uniform(800.0)),
    ];
    for (key, (deviation, bound)) in cases {
        let values = network.memory().get(key).unwrap().mapv(|value| value / deviation);
        let slack = 4.0 / (values.len() as f32).sqrt();
        let largest = values.fold(0.0_f32, |a, b| a.max(b.abs()));
        assert!(values.mean().unwrap().abs() < slack && (values.std(0.0) - 1.0).abs() < slack, "{key}");
        assert!(largest <= bound * 1.0001 && largest > 0.6 * bound, "{key} reaches {largest} deviations");
    }
}

/// Smooth layers only, so that differences in `f32` are a fair judge.
#[test]
fn gradients_through_forks_and_dropout_match_finite_differences() {
    let conv = || Sequential::new().push(Conv2d::new(3, 3).padding(1));
    let nested = Sequential::new().named("inner", Residual::new(conv())).push(Dropout::new(0.3));
    let layers = Sequential::new()
        .push(Residual::new(conv()))
        .push(Residual::new(Sequential::new()))
        .push(Residual::new(nested).shortcut(Sequential::new().named("side", conv())))
        .push(Residual::new(Sequential::new()).shortcut(conv()))
        .push(Dropout::new(0.5));
    let mut network = Network::new(layers, &[3, 4, 5], 0).unwrap();
    let x = wavy(&[2, 3, 4, 5]);
    let mode = Mode::Train { seed: 5 };
    let dy = x.mapv(f32::cos);
    for _ in 0..2 {
        network.forward(x.view(), mode).unwrap();
        network.backward(x.view(), dy.view()).unwrap();
    }
    for index in (0..network.memory().len()).step_by(5) {
        let mut loss = |step: f32| {
            network.memory_mut().weights_mut()[index] += step;
            (&network.forward(x.view(), mode).unwrap() * &dy).sum()
        };
        let above = loss(0.5);
        let below = loss(-1.0);
        let _ = loss(0.5);
        let got = network.memory().gradient()[index] / 2.0;
        let want = above - below;
        assert!(
            (got - want).abs() < 1e-3 * want.abs().max(1.0),
            "weight {index}: {got}, by differences {want}"
        );
    }
}

#[test]
fn dropout_follows_the_seed_and_rests_in_evaluation() {
    let twice = Sequential::new().push(Dropout::new(0.5)).push(Dropout::new(0.5));
    let mut network = Network::new(twice, &[4000], 0).unwrap();
    let x = ArrayD::ones(vec![1, 4000]);
    let [a, again, b] =
        [1, 1, 2].map(|seed| network.forward(x.view(), Mode::Train { seed }).unwrap().to_owned());
    assert!(a == again && a != b);
    assert!((a.mean().unwrap() - 1.0).abs() < 0.1, "the two layers must not share a mask");
    assert_eq!(network.predict(x.view()).unwrap(), x);
}

#[test]
fn a_sample_gives_the_same_output_in_any_batch_and_layout() {
    let mut network = Network::new(small(), &[1, 6, 6], 0).unwrap();
    let x = wavy(&[9, 1, 6, 6]);
    let all = network.predict(x.view()).unwrap().to_owned();
    assert_eq!(network.predict(x.select(Axis(0), &[7]).view()).unwrap(), all.select(Axis(0), &[7]));
    assert_eq!(network.predict(x.index_axis(Axis(1), 0)).unwrap(), all);
    assert_eq!(network.predict(x.t().as_standard_layout().t()).unwrap(), all);
    assert_eq!(network.predict(x.select(Axis(0), &[]).view()).unwrap().shape(), [0, 2]);
}

#[test]
fn impossible_layers_are_named() {
    let build = |layer: Layer, shape: &[usize]| Network::new(Sequential::new().named("bad", layer), shape, 0);
    assert_fails(build(Linear::new(3).into(), &[2, 2, 2]), "layer `bad` needs flat samples");
    assert_fails(build(Linear::new(0).into(), &[2]), "layer `bad` cannot have a weight of shape [0, 2]");
    assert_fails(build(Linear::new(usize::MAX).into(), &[2]), "layer `bad` cannot have a weight");
    assert_fails(build(Linear::new(1 << 50).into(), &[2]), "not enough memory");
    assert_fails(build(Conv2d::new(3, 3).into(), &[9]), "layer `bad` needs images");
    assert_fails(build(Conv2d::new(3, 5).into(), &[4, 9]), "layer `bad` cannot slide a 5x5 window");
    assert_fails(build(Conv2d::new(3, 1).stride(0).into(), &[4, 9]), "stride 0x0");
    assert_fails(build(Conv2d::new(3, 1).padding(usize::MAX).into(), &[4, 9]), "cannot slide");
    assert_fails(build(Dropout::new(1.5).into(), &[4]), "probability");
    assert_fails(build(Residual::new(Linear::new(3)).into(), &[4]), "cannot add samples of [3] and [4]");
    assert_fails(
        build(Residual::new(Linear::new(4)).shortcut(Linear::new(4)).into(), &[4]),
        "`bad.weight` is already",
    );
    assert_fails(build(Attention::new(3).into(), &[5, 8]), "cannot share 8 features among 3 heads");
    assert_fails(build(Attention::new(0).into(), &[5, 8]), "among 0 heads");
    assert_fails(build(Attention::new(2).into(), &[8]), "layer `bad` needs tokens");
    assert_fails(build(LayerNorm::new().epsilon(0.0).into(), &[8]), "needs an epsilon above 0");
    assert_fails(build(LayerScale::new(1.0).into(), &[2, 2, 2]), "needs flat samples or tokens");
    assert_fails(build(Tokens::new().grid(0).into(), &[2, 2, 2]), "cannot have a grid of [0, 0]");
    assert_fails(build(TokenPool::ClassAndMean.into(), &[1, 8]), "needs more tokens");
    assert_fails(build(Relu.into(), &[4, 0]), "[4, 0]");
}

#[test]
fn a_stride_beyond_the_image_takes_one_window() {
    let conv = Conv2d::new(2, 2).stride(usize::MAX / 3);
    let mut network = Network::new(Sequential::new().push(Conv2d::new(3, 1)).push(conv), &[4, 5], 0).unwrap();
    let x = wavy(&[1, 4, 5]);
    let y = network.forward(x.view(), Mode::Train { seed: 0 }).unwrap().to_owned();
    network.backward(x.view(), y.view()).unwrap();
    assert_eq!(y.shape(), [1, 2, 1, 1]);
}

#[test]
fn wrong_inputs_are_errors() {
    let mut network = Network::new(small(), &[2, 3, 3], 0).unwrap();
    let train = Mode::Train { seed: 0 };
    assert_fails(
        network.predict(wavy(&[1, 3, 3, 3]).view()),
        "0.weight is [4, 2, 3, 3], and would have to be [4, 3, 3, 3]",
    );
    assert_fails(network.predict(wavy(&[]).view()), "built for samples of [2, 3, 3], not []");
    assert_fails(network.forward(wavy(&[1, 2, 3, 3]).view(), train), "layer `1` needs more than one value");
    let x = wavy(&[3, 2, 3, 3]);
    assert_fails(network.backward(x.view(), wavy(&[3, 2]).view()), "no training pass");
    network.forward(x.view(), train).unwrap();
    assert_fails(network.backward(x.view(), wavy(&[2, 2]).view()), "no training pass");

    network.forward(x.mapv(|_| f32::NAN).view(), train).unwrap();
    assert_eq!(network.first_not_finite(), None, "a bad batch must not reach the running statistics");
    network.memory_mut().get_mut("1.bias").unwrap()[3] = f32::INFINITY;
    assert_eq!(network.first_not_finite().unwrap(), "1.bias");
}

#[test]
fn loading_names_what_does_not_fit_and_accepts_prefixes() {
    let folder = tempfile::tempdir().unwrap();
    let x = wavy(&[3, 2, 4, 4]);
    let [mut source, fresh] = [1, 2].map(|seed| Network::new(small(), &[2, 4, 4], seed).unwrap());
    source.forward(x.view(), Mode::Train { seed: 0 }).unwrap();
    source.save(folder.path().join("source")).unwrap();
    let saved = Weights::open(folder.path().join("source")).unwrap();
    let other = [0.0_f32; 3];
    let rewrite = |prefixes: &[&str], without: &str, with: &[&str]| {
        let kept = || saved.iter().filter(|(key, _)| *key != without);
        let renamed = prefixes
            .iter()
            .flat_map(|prefix| kept().map(move |(key, tensor)| (format!("{prefix}{key}"), tensor)));
        let added = with.iter().map(|key| (key.to_string(), Tensor::from_slice(&[3], &other).unwrap()));
        fatwood_weights::save(folder.path().join("edited"), renamed.chain(added)).unwrap();
        Weights::open(folder.path().join("edited")).unwrap()
    };

    let good = [rewrite(&["module."], "", &[]), rewrite(&["model.module."], "", &["optimizer.0.weight"])];
    for weights in good.iter().chain([&rewrite(&[""], "1.num_batches_tracked", &[])]) {
        let mut network = fresh.clone();
        network.predict(x.view()).unwrap();
        network.load(weights).unwrap();
        assert_eq!(network.predict(x.view()).unwrap(), source.predict(x.view()).unwrap());
    }

    let mut network = fresh.clone();
    assert_fails(
        network.load(&rewrite(&["module."], "1.running_var", &[])),
        "edited: the file lacks 1.running_var",
    );
    assert_fails(network.load(&rewrite(&[""], "", &["9.bias"])), "the model has no place for 9.bias");
    assert_fails(network.load(&rewrite(&["ema.", "model."], "", &[])), "more than once, under ema., model.");
    let misshapen = rewrite(&[""], "head.bias", &["head.bias"]);
    assert_fails(network.load(&misshapen), "head.bias is [3], but the model needs [2]");
    assert_eq!(network.memory().weights(), fresh.memory().weights());

    network.load_except(&misshapen, &["head"]).unwrap();
    assert_eq!(network.memory().get("0.weight"), source.memory().get("0.weight"));
    assert_eq!(network.memory().get("head.weight"), fresh.memory().get("head.weight"));
}

#[test]
fn a_frozen_network_trains_as_it_predicts_and_sees_edits() {
    let mut network = Network::new(small(), &[2, 3, 3], 0).unwrap();
    let x = wavy(&[1, 2, 3, 3]);
    network.freeze(|_| true);
    for key in ["0.weight", "0.weight", "1.bias"] {
        network.memory_mut().get_mut(key).unwrap().mapv_inplace(|value| 0.5 - value);
        let y = network.forward(x.view(), Mode::Train { seed: 0 }).unwrap().to_owned();
        network.backward(x.view(), y.view()).unwrap();
        assert_eq!(network.predict(x.view()).unwrap(), y);
    }
    assert!(network.memory().gradient().iter().all(|&value| value == 0.0));
}

#[test]
fn parts_of_a_network_compute_the_whole_and_go_back_into_it() {
    let mut network = Network::new(small(), &[2, 4, 5], 0).unwrap();
    let x = wavy(&[3, 2, 4, 5]);
    network.forward(x.view(), Mode::Train { seed: 0 }).unwrap();
    network.freeze(|_| true);
    let mut wider = network.with_new_head(7, 1).unwrap();
    assert_eq!((wider.head(), wider.output_shape()), (Some("head"), &[7][..]));
    assert!(wider.memory().is_frozen("0.weight") && !wider.memory().is_frozen("head.bias"));
    let y = wider.predict(x.view()).unwrap().to_owned();

    for layer in ["0", "2", "head"] {
        let (mut backbone, mut head) = wider.split_before(layer).unwrap();
        assert_eq!(head.predict(backbone.predict(x.view()).unwrap()).unwrap(), y);
        let mut other = network.with_new_head(7, 2).unwrap();
        assert_ne!(other.predict(x.view()).unwrap(), y);
        other.copy_from(&head).unwrap();
        assert_eq!(other.predict(x.view()).unwrap(), y);
    }
    assert_fails(network.copy_from(&wider), "head.weight is [7, 24], but the model needs [2, 24]");
    assert_fails(network.split_before("hea"), "layer `hea` is not in the network");
    assert_fails(network.split_before("head").unwrap().0.with_new_head(2, 0), "no linear layer");
}

#[test]
fn a_description_has_each_layer_with_its_shapes() {
    let block = Residual::new(Sequential::new().named("conv", Conv2d::new(2, (3, 1)).padding((1, 0))));
    let layers = Sequential::new().named("block", block).push(MaxPool2d::new(2)).named("", small());
    let layers = Network::new(layers, &[2, 8, 6], 0).unwrap().describe();
    let shapes: Vec<_> = layers.iter().map(|layer| &layer.output_shape[..]).collect();
    assert_eq!(shapes, [&[2, 8, 6][..], &[2, 4, 3], &[4, 2, 1], &[4, 2, 1], &[4, 2, 1], &[8], &[2]]);
    let LayerKind::Residual { main, shortcut, .. } = &layers[0].kind else { panic!("{layers:?}") };
    assert!(shortcut.is_empty() && main[0].key("bias") == "block.conv.bias");
    assert!(matches!(main[0].kind, LayerKind::Conv2d { window, bias: true, .. } if window.padding == [1, 0]));
}

#[test]
fn a_backward_pass_can_be_repeated_and_survives_a_prediction_or_a_clone() {
    let layers = Sequential::new().push(small()).push(Dropout::new(0.5)).push(Linear::new(2));
    let mut network = Network::new(layers, &[2, 4, 4], 0).unwrap();
    let x = wavy(&[3, 2, 4, 4]);
    let dy = network.forward(x.view(), Mode::Train { seed: 1 }).unwrap().to_owned();
    let mut clone = network.clone();
    network.predict(wavy(&[1, 2, 4, 4]).view()).unwrap();
    for network in [&mut network, &mut clone] {
        network.backward(x.view(), dy.view()).unwrap();
    }
    let once = network.memory().gradient().to_vec();
    assert!(clone.memory().gradient() == once && once.iter().any(|&value| value != 0.0));
    clone.memory_mut().gradient_mut().fill(0.0);
    clone.backward(x.view(), dy.view()).unwrap();
    assert_eq!(clone.memory().gradient(), once);
}

#[test]
fn a_memory_that_was_replaced_is_an_error() {
    let mut network = Network::new(small(), &[2, 3, 3], 0).unwrap();
    *network.memory_mut() = fatwood_trainer::Memory::new();
    assert_fails(network.predict(wavy(&[1, 2, 3, 3]).view()), "numbers for its weights, and gets 0");
}

#[test]
fn the_profile_adds_up_batches_of_any_size() {
    let layers = Sequential::new().named("conv", Conv2d::new(4, 3)).push(Relu).push(MaxPool2d::new(2));
    let mut network = Network::new(layers.push(Flatten).named("fc", Linear::new(2)), &[1, 6, 6], 0).unwrap();
    for batch in [4, 4, 1] {
        let x = wavy(&[batch, 1, 6, 6]);
        network.forward(x.view(), Mode::Train { seed: 0 }).unwrap();
        network.backward(x.view(), wavy(&[batch, 2]).view()).unwrap();
    }
    let profile = network.training_profile();
    let rows: Vec<_> = profile.steps.iter().map(|step| (&*step.name, &*step.kind)).collect();
    assert_eq!(rows, [("conv", "conv+pool+relu"), ("", "transpose"), ("fc", "linear")]);
    let [conv, fc] = [0, 2].map(|row| &profile.steps[row]);
    assert_eq!((profile.samples, conv.forward_operations), (9, 9.0 * 2.0 * 64.0 * 9.0));
    assert_eq!(
        [conv.backward_operations, fc.backward_operations],
        [conv.forward_operations, 2.0 * fc.forward_operations]
    );
}
