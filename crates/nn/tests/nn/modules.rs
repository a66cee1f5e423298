//! Layers of a user's own, and networks with several inputs and outputs.

use std::panic::RefUnwindSafe;

use fatwood_nn::ndarray::{ArrayD, ArrayViewD, Axis, array};
use fatwood_nn::*;
use fatwood_trainer::{Mode, Model};

use crate::{assert_fails, wavy};

const TRAIN: Mode = Mode::Train { seed: 3 };

/// A module from a closure.
struct Recorded<F>(F);

impl<F> Module for Recorded<F>
where
    F: Fn(&mut Scope, ValueId) -> Result<ValueId, Error> + Send + Sync + RefUnwindSafe + 'static,
{
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        self.0(g, x)
    }
}

fn module(record: fn(&mut Scope, ValueId) -> Result<ValueId, Error>) -> Layer {
    Recorded(record).into()
}

fn keys(network: &Network) -> Vec<String> {
    network.tensors().unwrap().into_iter().map(|(key, _)| key).collect()
}

/// `left - right` as the output `gap`, and `left` again as `own`, after one tower with shared weights.
fn twins() -> Network {
    let twins = module(|g, left| {
        let tower = || Sequential::new().push(Linear::new(2)).push(BatchNorm::new());
        let left = g.shared("tower", tower(), left)?;
        let right = g.shared("tower", tower(), g.input("right")?)?;
        g.output("own", left)?;
        let gap = g.sub(left, right)?;
        g.output("gap", gap)
    });
    Network::with_inputs(twins, &[("left", &[3]), ("right", &[3])], 0).unwrap()
}

#[test]
fn a_module_stands_anywhere_and_has_its_keys_under_its_name() {
    let gate = || {
        module(|g, x| {
            let last = g.permute(x, &[0, 2, 3, 1])?;
            let mixed =
                g.layer("mix", Sequential::new().push(LayerNorm::new()).push(Linear::new(2)), last)?;
            g.permute(mixed, &[0, 3, 1, 2])
        })
    };
    let layers = Sequential::new().push(gate()).named("block", Residual::new(gate())).push(Flatten);
    let network = Network::new(layers.push(Tanh).named("fc", Linear::new(4)), &[2, 3, 3], 0).unwrap();
    assert_eq!(keys(&network)[2..5], ["0.mix.1.weight", "0.mix.1.bias", "block.mix.0.weight"]);
    let layers = network.describe();
    assert!(matches!(layers[3].kind, LayerKind::Module { type_name, .. } if type_name.ends_with("Tanh")));

    let x = wavy(&[3, 2, 3, 3]);
    let (body, head) = network.with_new_head(5, 0).unwrap().split_before("fc").unwrap();
    assert_eq!(head.infer(body.infer(x.view()).unwrap().view()).unwrap().shape(), [3, 5]);
    assert_fails(network.split_before("0.mix"), "inside a residual branch or a module");
}

#[test]
fn a_shared_layer_has_one_set_of_weights_and_the_sum_of_the_gradients() {
    let mut network = twins();
    assert_eq!(keys(&network).len(), 7);
    assert_eq!(network.outputs().map(|(name, _)| name).collect::<Vec<_>>(), ["gap", "own"]);
    let x = wavy(&[4, 3]);
    let dy = wavy(&[4, 2]);
    let inputs: NamedArrays = [("right", x.view()), ("left", x.view())].into();
    let outputs = network.forward_named(&inputs, TRAIN).unwrap();
    assert!(
        outputs.first().unwrap().iter().all(|&gap| gap == 0.0) && outputs.get("own").unwrap()[[0, 0]] != 0.0
    );

    network.backward_named(&inputs, &[("gap", dy.view())].into(), &mut |_, _| ()).unwrap();
    assert!(network.memory().gradient().iter().all(|value| value.abs() < 1e-5), "the two uses must cancel");
    network.backward_named(&inputs, &[("own", dy.view())].into(), &mut |_, _| ()).unwrap();
    assert!(network.memory().gradient().iter().any(|value| value.abs() > 0.1));
    let batches = network.tensors().unwrap().pop().unwrap().1.to_array::<i64>().unwrap();
    assert_eq!(batches.sum(), 2, "each use counts once, and the repeated backward pass not at all");
}

#[test]
fn arrays_must_match_the_inputs_by_name() {
    let network = twins();
    let [x, short] = [4, 3].map(|batch| wavy(&[batch, 3]));
    let infer = |inputs: &[(&str, &ArrayD<f32>)]| {
        network.infer_named(&inputs.iter().map(|&(name, array)| (name, array.view())).collect()).map(drop)
    };
    infer(&[("", &x), ("right", &x)]).unwrap();
    assert_fails(network.infer(x.view()), "input `right` is missing");
    assert_fails(infer(&[("left", &x), ("rigth", &x)]), "no input `rigth`, only `left`, `right`");
    assert_fails(infer(&[("left", &x), ("right", &short)]), "`right` has 3 samples, but the first has 4");
    assert_fails(infer(&[("", &x), ("left", &x), ("right", &x)]), "`left` is given twice");
    assert_fails(infer(&[("left", &x), ("right", &wavy(&[4, 5]))]), "samples of [3] in `right`, not [5]");
    assert_fails(Network::with_inputs(Relu, &[("a", &[1]), ("a", &[1])], 0), "a name of its own");
    assert_fails(Network::with_inputs(Relu, &[], 0), "needs an input");
}

#[test]
fn a_modules_mistakes_are_named() {
    let build = |layer| Network::new(Sequential::new().named("bad", layer), &[2, 3], 0);
    let twice = module(|g, x| {
        let x = g.layer("fc", Linear::new(3), x)?;
        g.layer("fc", Linear::new(3), x)
    });
    assert_fails(build(twice), "`bad.fc.weight` is already in use");
    assert_fails(build(module(|g, x| g.sum(x, &[0]))), "must have the batch first");
    assert_fails(build(module(|g, x| g.softmax(x, 3))), "layer `bad` gets [2, 2, 3], which has no axis 3");
    assert_fails(build(module(|g, x| g.permute(x, &[0, 1, 1]))), "needs each axis");
    assert_fails(build(module(|g, x| g.reshape(x, &[5]))), "cannot reshape [2, 2, 3] to [5]");
    assert_fails(build(module(|g, x| g.slice(x, 1, 1..3))), "cannot take 1..3 of axis 1");
    assert_fails(build(module(|g, x| g.pad(x, 1, usize::MAX, 1))), "cannot have a tensor");
    assert_fails(build(module(|g, x| g.matmul(x, x))), "cannot multiply matrices");
    assert_fails(build(module(|g, x| g.conv2d(x, x, None, 1, 0))), "needs images");
    assert_fails(build(module(|g, _| g.concat(&[], 0))), "nothing to join");
    assert_fails(build(module(|g, _| g.input("other"))), "asks for the input `other`");
    assert_fails(build(module(|g, _| g.tied("other.weight"))), "which no earlier layer has");
    assert_fails(build(module(|g, _| g.scalar(1.0))), "no batch axis");
    assert_fails(build(module(|g, _| Err(g.error("needs a friend")))), "layer `bad` needs a friend");
    assert_fails(build(Embedding::new(1 << 25, 1).into()), "at most 16777216 rows");
}

#[test]
fn training_may_have_weights_and_outputs_that_evaluation_lacks() {
    let aided = module(|g, x| {
        if g.is_training() {
            let aid = g.layer("aid", Linear::new(1), x)?;
            g.output("aid", aid)?;
        }
        g.layer("fc", Linear::new(2), x)
    });
    let mut network = Network::new(aided, &[3], 0).unwrap();
    let x = wavy(&[2, 3]);
    let inputs: NamedArrays = [("", x.view())].into();
    let evaluated = network.infer_named(&inputs).unwrap().into_iter().map(|(_, y)| y).collect::<Vec<_>>();
    let trained = network.forward_named(&inputs, TRAIN).unwrap();
    assert_eq!((evaluated.len(), trained.len()), (1, 2));
    assert!((&evaluated[0] - trained.first().unwrap()).abs().sum() < 1e-6);
}

#[test]
fn an_embedding_takes_whole_numbers_in_range() {
    let network = Network::new(Sequential::new().named("words", Embedding::new(4, 3)), &[2], 0).unwrap();
    let table = network.memory().get("words.weight").unwrap();
    let rows = network.infer(array![[3.0, 0.0]].view()).unwrap();
    assert_eq!(rows.index_axis(Axis(0), 0), table.select(Axis(0), &[3, 0]));
    let error = network.infer(array![[4.0, 0.0]].view()).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Input && error.to_string().contains("`words` needs indices"),
        "{error}"
    );
}

#[test]
fn threads_infer_at_once_what_one_would() {
    let layers = Sequential::new().push(Conv2d::new(16, 3)).push(Sigmoid).push(Conv2d::new(16, 3));
    let inputs: Vec<_> = (1..40).map(|size| wavy(&[1 + size % 3, 3, 5 + size, 7])).collect();
    for threads in [1, 2] {
        let mut network =
            Network::new(layers.clone(), &[3, 8, 8], 0).unwrap().with_cpu(Cpu::with_threads(threads));
        let alone: Vec<_> = inputs.iter().map(|x| network.predict(x.view()).unwrap().to_owned()).collect();
        let network = &network.clone();
        let infer = |x: ArrayViewD<'_, f32>| network.infer(x).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert!(inputs.iter().zip(&alone).all(|(x, y)| infer(x.view()) == y)));
            }
        });
    }
}
