//! Operations that users write by hand.

use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD};

use super::rules::{Array, Backprop, Checked, Differentiable, Rules};
use crate::error::Error;
use crate::value::ValueId;

/// An operation with a hand-written forward and backward pass, like a `torch.autograd.Function`.
///
/// It takes up to [`Custom::MAX_INPUTS`] arrays, weights among them, and gives one. All have PyTorch's order of axes
/// and the standard layout. It is called on the thread that runs the network, and may be called by several at once.
pub trait CustomOp: Send + Sync + RefUnwindSafe + 'static {
    /// What profiles and messages call it.
    fn name(&self) -> &str;

    /// The shape of the output for inputs of these shapes, or why they do not fit. By default it is the first's.
    fn shape(&self, inputs: &[&[usize]]) -> Result<Vec<usize>, String> {
        Ok(inputs[0].into())
    }

    /// Fills `output`, which holds zeros.
    fn forward(&self, inputs: &[ArrayViewD<'_, f32>], output: ArrayViewMutD<'_, f32>);

    /// Fills `gradient`, which holds zeros, with that of input number `input`, given `dy`, that of the output. It is
    /// called once for each input that needs one.
    fn backward(
        &self,
        input: usize,
        inputs: &[ArrayViewD<'_, f32>],
        dy: ArrayViewD<'_, f32>,
        gradient: ArrayViewMutD<'_, f32>,
    );

    /// The operator of ONNX that computes the same from the same inputs, if there is one. An export needs it.
    fn onnx(&self) -> Option<OnnxOperator> {
        None
    }
}

/// An operator of ONNX's default domain, in opset 17.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OnnxOperator {
    /// Such as `Elu`.
    pub name: String,
    /// Each with its name.
    pub attributes: Vec<(String, OnnxAttribute)>,
}

/// A setting of an [`OnnxOperator`].
#[derive(Clone, Debug, PartialEq)]
pub enum OnnxAttribute {
    /// A number.
    Float(f32),
    /// A whole number.
    Int(i64),
    /// Whole numbers.
    Ints(Vec<i64>),
    /// A word.
    Text(String),
}

impl OnnxOperator {
    /// The operator with its default settings.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), attributes: Vec::new() }
    }

    /// Adds a setting.
    #[must_use]
    pub fn with(mut self, name: &str, value: OnnxAttribute) -> Self {
        self.attributes.push((name.into(), value));
        self
    }
}

/// `(x, …)`: a [`CustomOp`].
#[derive(Clone)]
pub struct Custom(pub Arc<dyn CustomOp>);

impl Custom {
    /// The most inputs of one operation.
    pub const MAX_INPUTS: usize = 8;
}

/// Runs hand-written `f32` code for the interpreter.
fn narrowed(
    inputs: &[&Array],
    shape: &[usize],
    run: impl FnOnce(&[ArrayViewD<'_, f32>], ArrayViewMutD<'_, f32>),
) -> Vec<Array> {
    let inputs: Vec<_> = inputs.iter().map(|input| input.as_standard_layout().mapv(|x| x as f32)).collect();
    let mut output = ArrayD::zeros(shape);
    run(&inputs.iter().map(|input| input.view()).collect::<Vec<_>>(), output.view_mut());
    vec![output.mapv(f64::from)]
}

impl Rules for Custom {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        let name = self.name();
        if !(1..=Self::MAX_INPUTS).contains(&inputs.len()) {
            return Err(format!("must give `{name}` 1 to {} inputs, not {}", Self::MAX_INPUTS, inputs.len()));
        }
        Ok(vec![self.0.shape(inputs).map_err(|fault| format!("cannot run `{name}`: {fault}"))?])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        let shapes: Vec<_> = inputs.iter().map(|input| input.shape()).collect();
        Ok(narrowed(inputs, &self.0.shape(&shapes)?, |inputs, output| self.0.forward(inputs, output)))
    }

    fn is_pure(&self) -> bool {
        false
    }
}

impl Differentiable for Custom {
    fn gradient(&self, back: &mut Backprop<'_>, dy: ValueId) -> Result<(), Error> {
        let operands = [&[dy], &back.node.inputs[..]].concat();
        for (input, &value) in operands[1..].iter().enumerate() {
            back.give(value, |graph| graph.add(CustomGradient { op: self.clone(), input }, &operands))?;
        }
        Ok(())
    }
}

/// Two are equal if they are one object.
impl PartialEq for Custom {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Custom").field(&self.0.name()).finish()
    }
}

/// `(dy, x, …)`: the gradient of one input of a [`Custom`].
#[derive(Clone, Debug, PartialEq)]
pub struct CustomGradient {
    /// The forward operation.
    pub op: Custom,
    /// The number of the input.
    pub input: usize,
}

impl Rules for CustomGradient {
    fn name(&self) -> &str {
        self.op.name()
    }

    fn shapes(&self, inputs: &[&[usize]]) -> Checked<Vec<Vec<usize>>> {
        Ok(vec![inputs[1 + self.input].into()])
    }

    fn evaluate(&self, inputs: &[&Array], _: u64) -> Checked<Vec<Array>> {
        Ok(narrowed(inputs, inputs[1 + self.input].shape(), |operands, gradient| {
            self.op.0.backward(self.input, &operands[1..], operands[0].view(), gradient);
        }))
    }

    fn is_pure(&self) -> bool {
        false
    }
}
