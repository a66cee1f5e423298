//! DETR (Carion et al., arXiv 2005.12872), under the keys that transformers saves.

use std::f32::consts::{FRAC_PI_2, TAU};

use fatwood_nn::{Conv2d, Dropout, Error, Fill, LayerNorm, Linear, Module, Scope, Sequential, ValueId};
use ndarray::{Array1, Array2, Array3, Array4};

/// The longest wave of the positions, in pictures.
const TEMPERATURE: f32 = 10_000.0;
/// The most cells along a side of the backbone's features: 4096 pixels at a stride of 16.
const MAX_CELLS: usize = 256;

pub(crate) type Activation = fn(&mut Scope, ValueId) -> Result<ValueId, Error>;

/// It takes pictures of any size, with no padding, and gives `logits` and `pred_boxes` for each query. In training these
/// are one output, side by side, with the rows of any auxiliary layers first.
#[derive(Clone, Debug)]
pub(crate) struct Detr {
    pub backbone: Sequential,
    /// The features of a token. A multiple of 4, and of the heads.
    pub width: usize,
    pub encoder: Stack,
    pub decoder: Stack,
    pub queries: usize,
    /// Without "no object", which is one more logit.
    pub classes: usize,
    pub activation: Activation,
    pub dropout: f32,
    pub activation_dropout: f32,
    /// With `auxiliary_loss`, transformers applies the decoder's last normalization between its layers too.
    pub normalizes_between: bool,
}

/// The encoder or the decoder.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stack {
    pub layers: usize,
    pub heads: usize,
    pub hidden: usize,
}

/// N,T,D features, and the positions that queries and keys get on top.
#[derive(Clone, Copy)]
struct Tokens {
    values: ValueId,
    positions: ValueId,
}

impl Detr {
    pub(crate) const BACKBONE: &str = "model.backbone.conv_encoder.model";
    pub(crate) const CLASS_LAYER: &str = "class_labels_classifier";

    /// What the original does not train: the backbone's normalizations, its stem and its first stage.
    pub(crate) fn is_frozen(key: &str) -> bool {
        let parts = [".bn", ".downsample.1.", ".normalization.", ".layer1.", ".embedder.", ".stages.0."];
        key.strip_prefix(Self::BACKBONE)
            .is_some_and(|key| key.starts_with(".conv1.") || parts.iter().any(|part| key.contains(part)))
    }

    fn encode(&self, g: &mut Scope, pictures: ValueId) -> Result<Tokens, Error> {
        let features = g.layer(Self::BACKBONE, self.backbone.clone(), pictures)?;
        let features = g.layer("model.input_projection", Conv2d::new(self.width, 1), features)?;
        let positions = match g.is_exporting() {
            true => counted_positions(g, features)?,
            false => g.constant(positions(&g.shape(features)).view())?,
        };
        let values = as_tokens(g, features)?;
        let mut x = Tokens { values: g.layer("", Dropout::new(self.dropout), values)?, positions };
        for index in 0..self.encoder.layers {
            let layer = format!("model.encoder.layers.{index}");
            x.values = self.attend(g, &format!("{layer}.self_attn"), self.encoder, x, None)?;
            x.values = self.feed_forward(g, &layer, self.encoder, x.values)?;
        }
        Ok(x)
    }

    fn decode(&self, g: &mut Scope, memory: Tokens) -> Result<ValueId, Error> {
        let shape = [self.queries, self.width];
        let positions =
            g.param("model.query_position_embeddings.weight", &shape, Fill::Normal { deviation: 1.0 })?;
        let zero = g.scalar(0.0)?;
        let batch = g.shape(memory.values)[0];
        let mut x = Tokens { values: g.expand(zero, &[batch, self.queries, self.width])?, positions };
        let keyed = g.add(memory.values, memory.positions)?;
        let normalize = |g: &mut Scope, x| g.shared("model.decoder.layernorm", LayerNorm::new(), x);
        let mut stages = Vec::new();
        for index in 0..self.decoder.layers {
            let layer = format!("model.decoder.layers.{index}");
            x.values = self.attend(g, &format!("{layer}.self_attn"), self.decoder, x, None)?;
            let picture = Some([keyed, memory.values]);
            x.values = self.attend(g, &format!("{layer}.encoder_attn"), self.decoder, x, picture)?;
            x.values = self.feed_forward(g, &layer, self.decoder, x.values)?;
            if self.normalizes_between {
                x.values = normalize(g, x.values)?;
                stages.extend((g.is_training() && index + 1 < self.decoder.layers).then_some(x.values));
            }
        }
        stages.push(normalize(g, x.values)?);
        if let [only] = stages[..] { Ok(only) } else { g.concat(&stages, 1) }
    }

    /// `x` attends to itself, or to what the keys and the values of `others` are made from.
    fn attend(
        &self,
        g: &mut Scope,
        name: &str,
        Stack { heads, .. }: Stack,
        x: Tokens,
        others: Option<[ValueId; 2]>,
    ) -> Result<ValueId, Error> {
        let placed = g.add(x.values, x.positions)?;
        let [keys, values] = others.unwrap_or([placed, x.values]);
        let project = |g: &mut Scope, part, x| g.layer(&format!("{name}.{part}"), Linear::new(self.width), x);
        let parts =
            [project(g, "q_proj", placed)?, project(g, "k_proj", keys)?, project(g, "v_proj", values)?];
        let mixed = match others {
            Some(_) => cross_attention(g, parts, heads)?,
            None => {
                let joined = g.concat(&parts, 2)?;
                g.attention(joined, heads)?
            }
        };
        let branch = project(g, "out_proj", mixed)?;
        self.join(g, &format!("{name}_layer_norm"), x.values, branch)
    }

    fn feed_forward(&self, g: &mut Scope, layer: &str, stack: Stack, x: ValueId) -> Result<ValueId, Error> {
        let hidden = g.layer(&format!("{layer}.fc1"), Linear::new(stack.hidden), x)?;
        let hidden = (self.activation)(g, hidden)?;
        let hidden = g.layer("", Dropout::new(self.activation_dropout), hidden)?;
        let branch = g.layer(&format!("{layer}.fc2"), Linear::new(self.width), hidden)?;
        self.join(g, &format!("{layer}.final_layer_norm"), x, branch)
    }

    /// The end of a residual block.
    fn join(&self, g: &mut Scope, norm: &str, x: ValueId, branch: ValueId) -> Result<ValueId, Error> {
        let branch = g.layer("", Dropout::new(self.dropout), branch)?;
        let sum = g.add(branch, x)?;
        g.layer(norm, LayerNorm::new(), sum)
    }
}

impl Module for Detr {
    fn record(&self, g: &mut Scope, pictures: ValueId) -> Result<ValueId, Error> {
        let memory = self.encode(g, pictures)?;
        let objects = self.decode(g, memory)?;
        let logits = g.layer(Self::CLASS_LAYER, Linear::new(self.classes + 1), objects)?;
        let mut boxes = objects;
        for index in 0..2 {
            boxes = g.layer(&format!("bbox_predictor.layers.{index}"), Linear::new(self.width), boxes)?;
            boxes = g.relu(boxes)?;
        }
        let boxes = g.layer("bbox_predictor.layers.2", Linear::new(4), boxes)?;
        let boxes = g.sigmoid(boxes)?;
        if g.is_training() {
            return g.concat(&[logits, boxes], 2);
        }
        g.output("pred_boxes", boxes)?;
        g.output("logits", logits)
    }
}

/// From N,C,H,W to N,H·W,C.
pub(super) fn as_tokens(g: &mut Scope, images: ValueId) -> Result<ValueId, Error> {
    let shape = g.shape(images);
    let pixels = g.permute(images, &[0, 2, 3, 1])?;
    g.reshape(pixels, &[shape[0], shape[2] * shape[3], shape[1]])
}

/// There are few queries, so their scores are small enough to be written out.
fn cross_attention(
    g: &mut Scope,
    [queries, keys, values]: [ValueId; 3],
    heads: usize,
) -> Result<ValueId, Error> {
    let shape = g.shape(queries);
    let depth = shape[2] / heads;
    let scale = g.scalar((depth as f32).sqrt().recip())?;
    let queries = g.mul(queries, scale)?;
    let mut by_head = |x, order: [usize; 4]| {
        let split = g.reshape(x, &[shape[0], g.shape(x)[1], heads, depth])?;
        g.permute(split, &order)
    };
    let queries = by_head(queries, [0, 2, 1, 3])?;
    let keys = by_head(keys, [0, 2, 3, 1])?;
    let values = by_head(values, [0, 2, 1, 3])?;
    let scores = g.matmul(queries, keys)?;
    let shares = g.softmax(scores, 3)?;
    let mixed = g.matmul(shares, values)?;
    let joined = g.permute(mixed, &[0, 2, 1, 3])?;
    g.reshape(joined, &shape)
}

/// The frequency and the phase of each feature along one axis: sines and cosines in turn.
fn waves(features: usize) -> [Array1<f32>; 2] {
    let frequency = |feature: usize| TAU / TEMPERATURE.powf((feature / 2 * 2) as f32 / features as f32);
    let phase = |feature: usize| (feature % 2) as f32 * FRAC_PI_2;
    [Array1::from_shape_fn(features, frequency), Array1::from_shape_fn(features, phase)]
}

/// For features of the shape N,C,H,W: waves of each cell's share of the way down, and then of the way across.
fn positions(shape: &[usize]) -> Array3<f32> {
    let half = shape[1] / 2;
    let [frequencies, phases] = waves(half);
    let table = |cells: usize| {
        Array2::from_shape_fn((cells, half), |(cell, feature)| {
            ((cell + 1) as f32 / cells as f32 * frequencies[feature] + phases[feature]).sin()
        })
    };
    let down = table(shape[2]);
    let across = table(shape[3]);
    Array3::from_shape_fn((1, shape[2] * shape[3], shape[1]), |(_, cell, feature)| match feature < half {
        true => down[[cell / shape[3], feature]],
        false => across[[cell % shape[3], feature - half]],
    })
}

/// The same by operations that name no size, so that an exported file takes any. A convolution of ones counts the cells.
fn counted_positions(g: &mut Scope, features: ValueId) -> Result<ValueId, Error> {
    let [frequencies, phases] = waves(g.shape(features)[1] / 2);
    let frequencies = g.constant(frequencies.view())?;
    let phases = g.constant(phases.view())?;
    let channel = g.slice(features, 1, 0..1)?;
    let ones = g.clamp(channel, 1.0, 1.0)?;
    let mut halves = Vec::new();
    for (axis, window) in [(2, [1, 1, MAX_CELLS, 1]), (3, [1, 1, 1, MAX_CELLS])] {
        let padded = g.pad(ones, axis, MAX_CELLS - 1, 0)?;
        let window = g.constant(Array4::ones(window).view())?;
        let counts = g.conv2d(padded, window, None, 1, 0)?;
        let cells = g.sum(ones, &[axis])?;
        let shares = g.div(counts, cells)?;
        let shares = as_tokens(g, shares)?;
        let angles = g.mul(shares, frequencies)?;
        let angles = g.add(angles, phases)?;
        halves.push(g.sin(angles)?);
    }
    g.concat(&halves, 2)
}

/// What a `DetrConfig` says of the loss.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matching {
    pub queries: usize,
    /// How much each term counts in choosing the pairs.
    pub class_cost: f64,
    pub bbox_cost: f64,
    pub giou_cost: f64,
    /// How much each counts in the loss, beside the classes' 1.
    pub bbox_weight: f64,
    pub giou_weight: f64,
    /// How much "no object" counts among the classes.
    pub no_object_weight: f64,
}
