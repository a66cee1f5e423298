//! Layers and architectures of a user's own. `fixtures/make_modules.py` made PyTorch's numbers.

use std::ops::ControlFlow;

use fatwood::models::{Architecture, Classifier, Embedder, Preprocess};
use fatwood::ndarray::{ArrayViewD, ArrayViewMutD, Zip, array};
use fatwood::nn::*;
use fatwood::runs::{Event, Freeze, Scoring, Training, load_network_as};
use fatwood::trainer::{Mode, Model};
use fatwood::video_io::Resize;

use crate::{assert_close, fixture, read_json};

struct Elu;

impl CustomOp for Elu {
    fn name(&self) -> &str {
        "elu"
    }

    fn forward(&self, inputs: &[ArrayViewD<'_, f32>], output: ArrayViewMutD<'_, f32>) {
        Zip::from(output).and(&inputs[0]).for_each(|y, &x| *y = if x > 0.0 { x } else { 0.5 * x.exp_m1() });
    }

    fn backward(
        &self,
        _: usize,
        x: &[ArrayViewD<'_, f32>],
        dy: ArrayViewD<'_, f32>,
        dx: ArrayViewMutD<'_, f32>,
    ) {
        Zip::from(dx)
            .and(&x[0])
            .and(&dy)
            .for_each(|dx, &x, &dy| *dx = if x > 0.0 { dy } else { 0.5 * dy * x.exp() });
    }

    fn onnx(&self) -> Option<OnnxOperator> {
        Some(OnnxOperator::new("Elu").with("alpha", OnnxAttribute::Float(0.5)))
    }
}

/// Every method of `Scope`, in a network that makes no other sense.
struct Medley;

impl Module for Medley {
    fn record(&self, g: &mut Scope, image: ValueId) -> Result<ValueId, Error> {
        let batch = g.shape(image)[0];
        let weight = g.param("kernel", &[4, 3, 3, 2], Fill::Constant(0.0))?;
        let mean = g.mean(weight, &[1, 2, 3])?;
        let weight = g.sub(weight, mean)?;
        let x = g.conv2d(image, weight, None, (2, 1), (1, 0))?;
        let x = g.custom(Elu, &[x])?;
        let gate = g.mean(x, &[2, 3])?;
        let gate = g.layer("gate", Sequential::new().push(Conv2d::new(4, 1)).push(Sigmoid), gate)?;
        let x = g.mul(gate, x)?;
        let shares = g.layer("", Softmax::new(1), x)?;
        let x = g.concat(&[shares, x], 1)?;
        let x = g.pad(x, 3, 1, 0)?;
        let x = g.slice(x, 1, 1..7)?;
        let x = g.permute(x, &[0, 2, 3, 1])?;
        let x = g.layer("pixels", Sequential::new().push(LayerNorm::new()).push(Linear::new(4)), x)?;
        let x = g.silu(x)?;
        let pixels = g.reshape(x, &[batch, 15, 4])?;

        let words = g.layer("words", Embedding::new(7, 4), g.input("words")?)?;
        let start = g.param("start", &[4], Fill::Constant(0.0))?;
        let start = g.expand(start, &[batch, 1, 4])?;
        let words = g.concat(&[start, words], 1)?;
        let words = g.layer("norm", BatchNorm::new(), words)?;
        let [queries, keys] = [words, pixels].map(|x| g.shared("project", Linear::new(4), x));
        let keys = g.permute(keys?, &[0, 2, 1])?;
        let scores = g.matmul(queries?, keys)?;
        let two = g.scalar(2.0)?;
        let scores = g.div(scores, two)?;
        let scores = g.softmax(scores, 2)?;
        g.output("attention", scores)?;
        let x = g.matmul(scores, pixels)?;
        let x = g.layer("", Tanh, x)?;

        let size = g.abs(x)?;
        let size = g.exp(size)?;
        let size = g.sum(size, &[2])?;
        let size = g.log(size)?;
        let size = g.sqrt(size)?;
        let x = g.div(x, size)?;
        let rows = g.reshape(x, &[3 * batch, 4])?;
        let turn =
            g.constant(array![[0.0, 1.0, 0.0, 2.0], [1.0, 0.0, 0.5, 0.0], [0.0; 4], [3.0; 4]].view())?;
        let rows = g.matmul(rows, turn)?;
        let table = g.tied("words.weight")?;
        let rows = g.linear(rows, table, None)?;
        g.reshape(rows, &[batch, 3, 7])
    }
}

#[test]
fn every_operation_of_a_module_gives_pytorchs_outputs_and_gradients_and_is_exported() {
    let file = Weights::open(fixture("modules.safetensors")).unwrap();
    let array = |key: &str| file.get(key).unwrap().to_array::<f32>().unwrap();
    let check = |got: &ArrayViewD<'_, f32>, key: &str| {
        assert_eq!(got.shape(), array(key).shape(), "{key}");
        assert_close(
            &got.iter().copied().collect::<Vec<_>>(),
            array(key).as_slice().unwrap(),
            1e-5,
            1.0,
            key,
        );
    };
    let [image, words, dy, d_attention] = ["image", "words", "dy", "d_attention"].map(array);
    let inputs: NamedArrays = [("image", image.view()), ("words", words.view())].into();
    let mut network = Network::with_inputs(Medley, &[("image", &[3, 6, 5]), ("words", &[2])], 0).unwrap();
    network.load(&file).unwrap();

    for (name, y) in network.forward_named(&inputs, Mode::Train { seed: 0 }).unwrap() {
        check(&y, &format!("trained/{name}"));
    }
    let gradients = [("output", dy.view()), ("attention", d_attention.view())].into();
    network.backward_named(&inputs, &gradients, &mut |_, _| ()).unwrap();
    for (key, param) in network.memory().params() {
        check(&network.memory().gradient_view(param.clone()), &format!("gradient/{key}"));
    }
    for (name, y) in network.infer_named(&inputs).unwrap() {
        check(&y.view(), &format!("evaluated/{name}"));
    }

    #[cfg(feature = "onnx")]
    {
        let export = tempfile::NamedTempFile::new().unwrap();
        fatwood::onnx::Export::new(&network).save(export.path()).unwrap();
        let graph = fatwood::onnx::Graph::open(export.path()).unwrap();
        assert_eq!(graph.outputs().len(), 2);
        for (port, y) in graph.outputs().iter().zip(graph.run([image, words]).unwrap()) {
            check(&y.into_f32().view(), &format!("evaluated/{}", port.name));
        }
    }
}

/// A hand-written activation, and a gate on the channels.
struct Gated;

impl Module for Gated {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let x = g.custom(Elu, &[x])?;
        let mean = g.mean(x, &[2, 3])?;
        let gate = g.layer("gate", Conv2d::new(g.shape(x)[1], 1), mean)?;
        let gate = g.sigmoid(gate)?;
        g.mul(x, gate)
    }
}

/// Its head has no linear layer, and its body has one.
fn gated(classes: usize) -> Sequential {
    let body = Sequential::new().push(Conv2d::new(6, 3)).push(Gated).push(GlobalAvgPool).push(Flatten);
    Sequential::new().named("body", body.push(Linear::new(5))).named("scores", Scores(classes))
}

struct Scores(usize);

impl Module for Scores {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let centres = g.param("centres", &[5, self.0], Fill::Normal { deviation: 1.0 })?;
        g.matmul(x, centres)
    }
}

const GATED: Architecture =
    Architecture::new("gated", "scores", gated).with_image_size(12).with_tuning_rate(7e-4);

fn training(out: &std::path::Path) -> Training {
    let mut training = Training::for_architecture(GATED, fixture("stored/1/photos"));
    training.out = Some(out.into());
    training.epochs = Some(8);
    training.lr = Some(0.02);
    training
}

#[test]
fn an_own_architecture_trains_resumes_opens_scores_and_exports() {
    let root = tempfile::tempdir().unwrap();
    let [whole, stopped] = ["whole", "stopped"].map(|name| root.path().join(name));
    let run = training(&whole).run().unwrap();
    let stop = |event: Event<'_>| {
        if matches!(event, Event::Epoch(_)) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    training(&stopped).run_with(stop).unwrap_err();
    let mut resumed = Training::resuming(&stopped).unwrap();
    assert!(resumed.run().unwrap_err().to_string().contains("own_architecture"));
    resumed.own_architecture = Some(GATED);
    assert_eq!(std::fs::read(resumed.run().unwrap().weights).unwrap(), std::fs::read(&run.weights).unwrap());

    let photo = fixture("stored/1/photos/red/0.png");
    let model = Classifier::open_as(&whole, GATED).unwrap();
    let best = model.label_file(&photo).unwrap().top(1).remove(0);
    assert_eq!((&*best.label, model.preprocess().shape()), ("red", [3, 12, 12]));
    assert_eq!(load_network_as(&whole, GATED).unwrap().head(), Some("scores"));
    assert_eq!(Embedder::new(model.clone()).unwrap().embed_file(&photo).unwrap().len(), 5);
    let mut scoring = Scoring::new(&whole, fixture("stored/1/photos"));
    scoring.own_architecture = Some(GATED);
    assert_eq!(scoring.run().unwrap().score.accuracy, 1.0);
    assert!(Classifier::open(&whole).unwrap_err().to_string().contains("`gated` is a Rust program's own"));
    assert!(Classifier::open_as(fixture("basic"), GATED).unwrap_err().to_string().contains("not `gated`"));

    model.export(root.path().join("model.onnx")).unwrap();
    #[cfg(feature = "onnx")]
    {
        let again = Classifier::open(root.path().join("model.onnx")).unwrap().label_file(&photo).unwrap();
        assert_close(&[again.top(1)[0].prob], &[best.prob], 1e-5, 1.0, "the export");
    }
}

#[test]
fn tuning_goes_by_the_declared_head_and_rate() {
    let root = tempfile::tempdir().unwrap();
    let start = root.path().join("start");
    let preprocess = Preprocess::builder(Resize::ShortSide(32)).build().unwrap();
    let first = Classifier::untrained(GATED, preprocess.clone(), ["a", "b", "c"], 0).unwrap();
    first.save(&start).unwrap();
    for (freeze, rate) in [(Freeze::None, 7e-4), (Freeze::Backbone, 1e-2)] {
        let mut tuning = training(&root.path().join(format!("{freeze:?}")));
        (tuning.model, tuning.lr, tuning.freeze) = (start.clone(), None, freeze);
        let run = tuning.run().unwrap();
        assert_eq!(read_json(&run.folder.join("run.json"))["settings"]["lr"], rate);
        let tuned = load_network_as(&run.folder, GATED).unwrap();
        assert_eq!(tuned.memory().get("scores.centres").unwrap().shape(), [5, 2]);
        let is_kept =
            tuned.memory().get("body.4.weight") == first.network().unwrap().memory().get("body.4.weight");
        assert_eq!(is_kept, freeze == Freeze::Backbone);
    }

    let refused =
        |architecture| Classifier::untrained(architecture, preprocess.clone(), ["a", "b"], 0).unwrap_err();
    assert!(
        refused(Architecture::new("ResNet18", "scores", gated)).to_string().contains("a name of its own")
    );
    assert!(
        refused(Architecture::new("gated", "fc", gated)).to_string().contains("`fc` is not in the network")
    );
    assert!(
        refused(Architecture::new("gated", "scores", |_| gated(9))).to_string().contains("[9] for 2 classes")
    );
}

#[test]
fn a_classifier_whose_network_was_replaced_is_not_saved() {
    let root = tempfile::tempdir().unwrap();
    let preprocess = Preprocess::builder(Resize::ShortSide(32)).build().unwrap();
    let mut model = Classifier::untrained("mlp".parse().unwrap(), preprocess.clone(), ["a", "b"], 0).unwrap();
    let hidden = |layers: Sequential, units| layers.push(Linear::new(units)).push(Gelu);
    let same_keys = [256, 128].into_iter().fold(Sequential::new().push(Flatten), hidden).push(Linear::new(2));
    for (layers, fault) in
        [(gated(2), "where the layers have 1.weight"), (same_keys, "compute something else")]
    {
        *model.network_mut().unwrap() = Network::new(layers, &preprocess.shape(), 0).unwrap();
        let error = model.save(root.path().join("model")).unwrap_err().to_string();
        assert!(error.contains(fault) && !root.path().join("model").exists(), "{error}");
    }
}
