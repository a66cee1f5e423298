//! A classifier's last linear layer, as exporters write it: a `Gemm`, a `MatMul` or a convolution of one pixel, and then
//! perhaps an `Add` and a softmax.

use ndarray::ArrayView2;
use rten_onnx::onnx::DataType;

use crate::file::{Attribute, Model, Node, Producers};

pub(super) struct Head {
    /// The name of its input.
    pub features: String,
    /// Classes × features.
    pub weight: Vec<f32>,
    pub bias: Vec<f32>,
}

struct Search<'a> {
    model: &'a Model,
    producers: Producers<'a>,
}

impl Head {
    /// `None` unless the first output comes from a linear layer with weights of `f32`.
    pub(super) fn find(model: &Model) -> Option<Self> {
        Search { model, producers: Producers::new(&model.body) }.head()
    }

    /// The number of its inputs.
    pub(super) fn width(&self) -> usize {
        self.weight.len() / self.bias.len()
    }
}

/// The name of the first output or, if that holds probabilities, of the logits that they are made of.
pub(super) fn logits(model: &Model) -> &str {
    let output = &model.outputs[0].name;
    let node = Producers::new(&model.body).source(output).ok();
    let node = node.filter(|node| matches!(&node.operator[..], "LogSoftmax" | "Sigmoid" | "Softmax"));
    node.and_then(|node| node.inputs.first()).unwrap_or(output)
}

impl<'a> Search<'a> {
    fn maker(&self, value: &'a str) -> Option<&'a Node> {
        self.producers.source(value).ok()
    }

    /// The numbers of a bias, which may have been reshaped on its way.
    fn bias(&self, value: &'a str) -> Option<Vec<f32>> {
        match self.producers.source(value) {
            Ok(node) => match node.attribute("value").filter(|_| node.operator == "Constant")? {
                Attribute::Tensor(numbers) if numbers.dtype == DataType::FLOAT => {
                    Some(numbers.values.iter().map(|&number| number as f32).collect())
                }
                _ => None,
            },
            Err(name) => Some(self.weight(name)?.iter().copied().collect()),
        }
    }

    /// A stored weight, as a matrix with a row for each place along its first axis.
    fn weight(&self, name: &str) -> Option<ArrayView2<'a, f32>> {
        let weight = self
            .model
            .weights
            .iter()
            .find(|weight| weight.name == name && weight.dtype == DataType::FLOAT)?;
        let rows = weight.shape.first().copied().unwrap_or(1);
        ArrayView2::from_shape(
            (rows, weight.range.len().checked_div(rows)?),
            &self.model.row[weight.range.clone()],
        )
        .ok()
    }

    fn head(&self) -> Option<Head> {
        let mut node = self.maker(logits(self.model))?;
        let mut biases = Vec::new();
        if let ("Add", [first, second]) = (&node.operator[..], &node.inputs[..]) {
            let parted = |[product, bias]: [&'a String; 2]| Some((self.bias(bias)?, self.maker(product)?));
            let (bias, product) = parted([first, second]).or_else(|| parted([second, first]))?;
            biases.push(bias);
            node = product;
        }
        let [features, weight, rest @ ..] = &node.inputs[..] else { return None };
        for bias in rest.iter().filter(|name| !name.is_empty()) {
            biases.push(self.bias(bias)?);
        }

        let is_on = |name: &str| matches!(node.attribute(name), Some(Attribute::Int(1..)));
        let is_one = |name: &str| {
            matches!(node.attribute(name), None | Some(Attribute::Float(1.0) | Attribute::Int(1)))
        };
        let is_padded =
            matches!(node.attribute("pads"), Some(Attribute::Ints(pads)) if pads.iter().any(|&pad| pad != 0));
        let is_plain = ["alpha", "beta", "group"].into_iter().all(is_one) && !is_on("transA") && !is_padded;
        let stored = self.weight(weight).filter(|stored| is_plain && !stored.is_empty())?;
        // A convolution is a linear layer only if it gives one pixel.
        let output = self.model.outputs[0].shape.as_deref().unwrap_or_default();
        let is_row = output.iter().skip(1).flatten().filter(|&&len| len > 1).count() <= 1;
        let weight = match &node.operator[..] {
            "Conv" if is_row => stored,
            "Gemm" if is_on("transB") => stored,
            "Gemm" | "MatMul" => stored.reversed_axes(),
            _ => return None,
        };
        let classes = weight.nrows();
        let bias = |class: usize| biases.iter().map(|bias| bias[class]).sum();
        biases.iter().all(|bias| bias.len() == classes).then(|| Head {
            features: features.clone(),
            weight: weight.iter().copied().collect(),
            bias: (0..classes).map(bias).collect(),
        })
    }
}
