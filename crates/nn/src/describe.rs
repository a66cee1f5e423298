//! A read-only view of a network's layers.

use crate::compose::{Kind, Layer, Node};
use crate::layers::WindowInfo;
use crate::network::Network;
use crate::params::join;
use crate::record::Traced;
use crate::resize::patches;
use crate::transformer::TokenPool;

/// One layer of a network, from [`Network::describe`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LayerInfo {
    /// The start of its tensors' keys, such as `layer1.0.conv2`. It may be empty, and layers may share it.
    pub name: String,
    /// What it computes.
    pub kind: LayerKind,
    /// The shape of one sample that it takes, as in PyTorch. A layer for images takes H,W as 1,H,W.
    pub input_shape: Vec<usize>,
    /// The shape of one sample that it gives.
    pub output_shape: Vec<usize>,
}

impl LayerInfo {
    /// The key under which [`Network::tensors`] has this layer's `tensor`, such as `weight`.
    pub fn key(&self, tensor: &str) -> String {
        join(&self.name, tensor)
    }
}

/// A layer's kind, and the options that its shapes do not tell. Each is named after the layer that it describes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum LayerKind {
    /// Has a `weight` of outputs × inputs, which acts on the last axis.
    #[non_exhaustive]
    Linear {
        /// Whether it has a `bias`.
        bias: bool,
    },
    /// Has a `weight` of outputs × inputs / groups × height × width.
    #[non_exhaustive]
    Conv2d {
        /// The padding is zeros.
        window: WindowInfo,
        /// The channels fall into so many groups, each of which sees only its own.
        groups: usize,
        /// Whether it has a `bias`.
        bias: bool,
    },
    /// The padding never wins.
    MaxPool2d(WindowInfo),
    /// The padding counts as zeros.
    AvgPool2d(WindowInfo),
    /// Gives C,1,1.
    GlobalAvgPool,
    /// `max(x, 0)`.
    Relu,
    /// Gives one row.
    Flatten,
    /// Does nothing in evaluation.
    #[non_exhaustive]
    Dropout {
        /// The chance that a value is zeroed.
        probability: f32,
    },
    /// Has a `weight`, `bias`, `running_mean` and `running_var`.
    #[non_exhaustive]
    BatchNorm {
        /// Added to each variance.
        epsilon: f32,
        /// How far the running statistics move towards each batch's.
        momentum: f32,
    },
    /// `x · Φ(x)`, with `erf`.
    Gelu,
    /// Has a `weight` and a `bias`, and acts on the last axis.
    #[non_exhaustive]
    LayerNorm {
        /// Added to each variance.
        epsilon: f32,
    },
    /// Multiplies the last axis by a tensor.
    #[non_exhaustive]
    LayerScale {
        /// The tensor's whole key.
        weight: String,
    },
    /// `softmax(q · kᵀ / √depth) · v` for each head, with no output projection.
    #[non_exhaustive]
    Attention {
        /// Each has its own run of `depth` features.
        heads: usize,
        /// Whether each projection has a `bias`.
        bias: bool,
        /// The whole names of the linear layers that give queries, keys and values in this order: one for all, or
        /// three.
        projections: Vec<String>,
    },
    /// Makes each pixel a token, after any class token, and adds positions.
    #[non_exhaustive]
    Tokens {
        /// The class token's whole key, or nothing if there is none.
        class_token: String,
        /// The positions' whole key.
        positions: String,
        /// The height and width that the positions are stored for.
        grid: [usize; 2],
        /// The output for an input of zeros: the positions as resampled, with the class token added to the first.
        table: Vec<f32>,
    },
    /// Gives one row.
    TokenPool(TokenPool),
    /// The sum of two branches on the input. An empty branch passes it on.
    #[non_exhaustive]
    Residual {
        /// The first branch.
        main: Vec<LayerInfo>,
        /// The second branch.
        shortcut: Vec<LayerInfo>,
    },
    /// A [`Module`](crate::Module), such as [`Embedding`](crate::Embedding) or one of your own. [`Network::graph`] has
    /// what it computes.
    #[non_exhaustive]
    Module {
        /// The name of its type, for people.
        type_name: &'static str,
    },
}

impl Network {
    /// The layers in the order that they run, as they were written (nothing is fused), for samples of
    /// [`Network::input_shape`].
    pub fn describe(&self) -> Vec<LayerInfo> {
        describe(self, &self.blueprint.layers, &self.blueprint.trace)
    }
}

fn describe(network: &Network, layers: &Layer, trace: &[Traced]) -> Vec<LayerInfo> {
    let info = |(node, traced): (&Node, &Traced)| LayerInfo {
        name: node.name.clone(),
        kind: kind(network, node, traced),
        input_shape: traced.input.clone(),
        output_shape: traced.output.clone(),
    };
    layers.chain.iter().zip(trace).map(info).collect()
}

fn kind(network: &Network, node: &Node, traced: &Traced) -> LayerKind {
    match &node.kind {
        Kind::Linear(layer) => LayerKind::Linear { bias: layer.bias },
        Kind::Conv2d(layer) => LayerKind::Conv2d {
            window: WindowInfo::of(layer.window(&traced.input)),
            groups: layer.groups,
            bias: layer.bias,
        },
        Kind::MaxPool2d(layer) => LayerKind::MaxPool2d(WindowInfo::of(layer.slide)),
        Kind::AvgPool2d(layer) => LayerKind::AvgPool2d(WindowInfo::of(layer.slide)),
        Kind::GlobalAvgPool(_) => LayerKind::GlobalAvgPool,
        Kind::Relu(_) => LayerKind::Relu,
        Kind::Flatten(_) => LayerKind::Flatten,
        Kind::Dropout(layer) => LayerKind::Dropout { probability: layer.probability },
        Kind::BatchNorm(layer) => LayerKind::BatchNorm { epsilon: layer.epsilon, momentum: layer.momentum },
        Kind::Gelu(_) => LayerKind::Gelu,
        Kind::LayerNorm(layer) => LayerKind::LayerNorm { epsilon: layer.epsilon },
        Kind::LayerScale(layer) => LayerKind::LayerScale { weight: join(&node.name, &layer.key) },
        Kind::Attention(layer) => {
            let projections = layer.projections.iter().map(|name| join(&node.name, name)).collect();
            LayerKind::Attention { heads: layer.heads, bias: layer.bias, projections }
        }
        Kind::Tokens(layer) => {
            let [class_token, positions] = layer.keys.each_ref().map(|key| join(&node.name, key));
            let class_token = if layer.has_class_token { class_token } else { String::new() };
            let patches = patches(&traced.input);
            let grid = layer.grid.unwrap_or(patches);
            let mut table = network.positions(&positions, layer, grid, patches);
            let class = network.memory.get(&class_token).into_iter().flatten();
            table.iter_mut().zip(class).for_each(|(position, class)| *position += class);
            LayerKind::Tokens { class_token, positions, grid, table }
        }
        Kind::Module(layer) => LayerKind::Module { type_name: layer.type_name },
        &Kind::TokenPool(layer) => LayerKind::TokenPool(layer),
        Kind::Residual(layer) => {
            let [main, shortcut] =
                [0, 1].map(|branch| describe(network, &layer.branches[branch], &traced.branches[branch]));
            LayerKind::Residual { main, shortcut }
        }
    }
}
