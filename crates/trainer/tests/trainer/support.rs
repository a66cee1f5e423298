use std::ops::{ControlFlow, Range};
use std::sync::LazyLock;

use fatwood_trainer::ndarray::{Array1, Array2, ArrayD, ArrayView2, ArrayViewD, Axis, Ix1, Ix2};
use fatwood_trainer::*;
use serde_json::Value;

/// `y = w * x`, which notes each forward pass.
#[derive(Debug)]
pub(crate) struct Scale {
    pub memory: Memory,
    outputs: ArrayD<f32>,
    pub passes: Vec<(Vec<f32>, Mode)>,
}

impl Scale {
    pub(crate) fn new(w: f32) -> Self {
        let mut memory = Memory::new();
        memory.add("w", [1]).unwrap();
        memory.set(&[w]).unwrap();
        Self { memory, outputs: ArrayD::default(vec![0]), passes: Vec::new() }
    }

    pub(crate) fn w(&self) -> f32 {
        self.memory.weights()[0]
    }

    pub(crate) fn seen(&mut self) -> Vec<f32> {
        self.passes.drain(..).flat_map(|(inputs, _)| inputs).collect()
    }
}

impl Model for Scale {
    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn memory_mut(&mut self) -> &mut Memory {
        &mut self.memory
    }

    fn forward(&mut self, x: ArrayViewD<f32>, mode: Mode) -> Result<ArrayViewD<'_, f32>, BoxError> {
        self.passes.push((x.iter().copied().collect(), mode));
        self.outputs = &x * self.w();
        Ok(self.outputs.view())
    }

    fn backward(&mut self, x: ArrayViewD<f32>, dy: ArrayViewD<f32>) -> Result<(), BoxError> {
        self.memory.gradient_mut()[0] += (&x * &dy).sum();
        Ok(())
    }
}

/// Plain descent on the squared error, in order, in batches of 2.
pub(crate) fn trainer(rate: f64) -> Trainer<Scale> {
    Trainer::new(Scale::new(1.0))
        .loss(Mse)
        .optimizer(Sgd::new())
        .schedule(Constant(rate))
        .batch_size(2)
        .shuffle(false)
}

/// These inputs, with targets of zero.
pub(crate) fn samples(x: &[f32]) -> Samples<'static> {
    Samples::new(Array1::from(x.to_vec()), Array1::<f32>::zeros(x.len())).unwrap()
}

pub(crate) fn steps<M: Model, R: Ritual<M>>(
    trainer: &mut Trainer<M, R>,
    data: impl Feed,
) -> (Summary, Vec<Step>) {
    let mut steps = Vec::new();
    let record = |step: &Step, _: &mut _| {
        steps.push(*step);
        ControlFlow::Continue(())
    };
    (trainer.train_with(data, record).unwrap(), steps)
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, message: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(message), "{:?}: {error}", error.kind());
}

#[track_caller]
pub(crate) fn assert_close(
    got: impl IntoIterator<Item: Into<f64>>,
    want: &[f32],
    tolerance: f64,
    what: &str,
) {
    let got: Vec<f64> = got.into_iter().map(Into::into).collect();
    assert_eq!(got.len(), want.len(), "{what}");
    for (index, (got, want)) in got.into_iter().zip(want.iter().map(|&want| f64::from(want))).enumerate() {
        assert!(
            (got - want).abs() <= tolerance * want.abs().max(1.0),
            "{what}: [{index}] is {got}, not {want}"
        );
    }
}

pub(crate) static PYTORCH: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../fixtures/pytorch.json")).unwrap());

pub(crate) fn floats(list: &Value) -> Vec<f32> {
    serde_json::from_value(list.clone()).unwrap()
}

pub(crate) fn classes(list: &Value) -> Array1<u32> {
    floats(list).into_iter().map(|class| class as u32).collect()
}

/// The eleven samples that PyTorch trained [`Dense`] on.
pub(crate) fn arrays() -> (Array2<f32>, Array1<u32>) {
    (Array2::from_shape_vec((11, 4), floats(&PYTORCH["x"])).unwrap(), classes(&PYTORCH["y"]))
}

pub(crate) fn dense_samples() -> Samples<'static> {
    let (x, y) = arrays();
    Samples::new(x, y).unwrap()
}

/// SGD with momentum on [`Dense`], in order, in batches of 3.
pub(crate) fn dense_trainer() -> Trainer<Dense> {
    let trainer = Trainer::new(Dense::new()).optimizer(Sgd::new().momentum(0.9)).schedule(Constant(0.1));
    trainer.batch_size(3).shuffle(false)
}

/// The weights after three epochs in all.
pub(crate) fn trained<R: Ritual<Dense>>(mut trainer: Trainer<Dense, R>) -> Vec<f32> {
    trainer.fit(3, &dense_samples(), None, &mut ()).unwrap();
    trainer.model().memory.weights().to_vec()
}

/// Two linear layers with `tanh` between them. Its backward pass reports each layer, and ignores what is frozen.
#[derive(Debug)]
pub(crate) struct Dense {
    pub memory: Memory,
    /// Counts training passes, as a buffer.
    pub passes: f32,
    layers: [(Param<Ix2>, Param<Ix1>); 2],
    hidden: Array2<f32>,
    outputs: Array2<f32>,
}

impl Dense {
    pub(crate) fn new() -> Self {
        let mut memory = Memory::new();
        let layers = [("hidden", 5, 4), ("out", 3, 5)].map(|(name, rows, columns)| {
            let weight = memory.add(format!("{name}.weight"), [rows, columns]).unwrap();
            (weight, memory.add(format!("{name}.bias"), [rows]).unwrap())
        });
        memory.set(&floats(&PYTORCH["first"])).unwrap();
        Self { memory, passes: 0.0, layers, hidden: Default::default(), outputs: Default::default() }
    }

    fn linear(&self, layer: usize, x: ArrayView2<f32>) -> Array2<f32> {
        x.dot(&self.memory.view(self.layers[layer].0).t()) + self.memory.view(self.layers[layer].1)
    }
}

impl Model for Dense {
    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn memory_mut(&mut self) -> &mut Memory {
        &mut self.memory
    }

    fn forward(&mut self, x: ArrayViewD<f32>, mode: Mode) -> Result<ArrayViewD<'_, f32>, BoxError> {
        self.passes += f32::from(mode != Mode::Eval);
        self.hidden = self.linear(0, x.into_dimensionality()?).tanh();
        self.outputs = self.linear(1, self.hidden.view());
        Ok(self.outputs.view().into_dyn())
    }

    fn backward(&mut self, x: ArrayViewD<f32>, dy: ArrayViewD<f32>) -> Result<(), BoxError> {
        self.backward_in_parts(x, dy, &mut |_, _| ())
    }

    fn backward_in_parts(
        &mut self,
        x: ArrayViewD<f32>,
        dy: ArrayViewD<f32>,
        done: &mut dyn FnMut(&mut Memory, Range<usize>),
    ) -> Result<(), BoxError> {
        let x = x.into_dimensionality::<Ix2>()?;
        let dy = dy.into_dimensionality::<Ix2>()?;
        let dh = dy.dot(&self.memory.view(self.layers[1].0)) * (1.0 - self.hidden.pow2());
        for ((weight, bias), x, dy) in
            [(self.layers[1], self.hidden.view(), dy.view()), (self.layers[0], x.view(), dh.view())]
        {
            self.memory.gradient_view_mut(weight).scaled_add(1.0, &dy.t().dot(&x));
            self.memory.gradient_view_mut(bias).scaled_add(1.0, &dy.sum_axis(Axis(0)));
            done(&mut self.memory, weight.range().start..bias.range().end);
        }
        Ok(())
    }

    fn visit_buffers(&mut self, visit: &mut dyn FnMut(&mut [f32])) {
        visit(std::slice::from_mut(&mut self.passes));
    }
}
