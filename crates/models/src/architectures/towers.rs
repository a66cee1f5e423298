//! The two towers of CLIP (Radford et al., arXiv 2103.00020) and of SigLIP (Zhai et al., arXiv 2303.15343), with
//! transformers' keys.

use fatwood_nn::{
    Attention, Conv2d, Embedding, Error, Fill, Layer, LayerNorm, Linear, Module, Residual, Scope, Sequential,
    TokenPool, Tokens, ValueId,
};
use ndarray::{Array1, Array2};

/// The name of the layer that gives the scores.
pub(crate) const HEAD: &str = "classifier";
/// Added to a score of attention, it leaves no weight.
pub(crate) const HIDDEN: f32 = -1e30;

const PROJECTIONS: [&str; 3] = ["q_proj", "k_proj", "v_proj"];
const SMALL: Fill = Fill::Normal { deviation: 0.02 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Towers {
    Clip,
    Siglip,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Activation {
    Gelu,
    GeluTanh,
    /// `x · sigmoid(1.702 x)`.
    QuickGelu,
}

/// The blocks of one tower. There is at least one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Encoder {
    pub width: usize,
    pub depth: usize,
    pub heads: usize,
    /// Features inside a block's perceptron.
    pub hidden: usize,
    pub epsilon: f32,
    pub activation: Activation,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PictureTower {
    pub towers: Towers,
    pub encoder: Encoder,
    /// The side of a patch, in pixels.
    pub patch: usize,
}

/// A sample has three rows, with a number for each token: its id, 0 or [`HIDDEN`], and 1 for the one token that stands
/// for the text.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TextTower {
    pub towers: Towers,
    pub encoder: Encoder,
    pub vocabulary: usize,
    pub positions: usize,
    /// How many features it gives.
    pub features: usize,
    /// CLIP's token that stands for the text. With none, the one with the highest id does.
    pub end_token: Option<u32>,
    /// Whether SigLIP's attention heeds the second row.
    pub hides_padding: bool,
}

impl Encoder {
    fn norm(&self) -> LayerNorm {
        LayerNorm::new().epsilon(self.epsilon)
    }

    fn perceptron(&self, norm: &str) -> Residual {
        let branch = Sequential::new()
            .named(norm, self.norm())
            .named("mlp.fc1", Linear::new(self.hidden))
            .named("mlp.activation_fn", self.activation)
            .named("mlp.fc2", Linear::new(self.width));
        Residual::new(branch)
    }

    fn plain_attention(&self) -> Layer {
        Attention::new(self.heads).projections(PROJECTIONS).into()
    }

    /// No token sees another after the last attention, so `pool` drops those that are not needed there.
    fn blocks(&self, attention: &Layer, pool: Layer) -> Sequential {
        (0..self.depth).fold(Sequential::new(), |blocks, index| {
            let branch = Sequential::new()
                .named("layer_norm1", self.norm())
                .named("self_attn", attention.clone())
                .named("self_attn.out_proj", Linear::new(self.width));
            let mut block = Sequential::new().named("", Residual::new(branch));
            if index + 1 == self.depth {
                block = block.named("", pool.clone());
            }
            blocks.named(&format!("encoder.layers.{index}"), block.named("", self.perceptron("layer_norm2")))
        })
    }
}

impl PictureTower {
    /// Up to the last block.
    fn body(&self, pool: impl Into<Layer>) -> Sequential {
        let Self { towers, encoder, patch } = *self;
        let patches = Conv2d::new(encoder.width, patch).stride(patch).bias(towers == Towers::Siglip);
        let tokens = Tokens::new().keys("class_embedding", "position_embedding.weight").unbatched();
        let start = Sequential::new().named("embeddings.patch_embedding", patches);
        let start = match towers {
            // The misspelling is in the published weights.
            Towers::Clip => start.named("embeddings", tokens).named("pre_layrnorm", encoder.norm()),
            Towers::Siglip => start.named("embeddings", tokens.without_class_token()),
        };
        start.named("", encoder.blocks(&encoder.plain_attention(), pool.into()))
    }

    /// Gives what is compared with a text's features. CLIP projects to so many `features`.
    pub(crate) fn backbone(&self, features: usize) -> Sequential {
        let encoder = self.encoder;
        match self.towers {
            Towers::Clip => Sequential::new()
                .named("vision_model", self.body(TokenPool::Class).named("post_layernorm", encoder.norm()))
                .named("visual_projection", Linear::new(features).bias(false)),
            Towers::Siglip => {
                let body = self
                    .body(Sequential::new())
                    .named("post_layernorm", encoder.norm())
                    .named("head", Probe { heads: encoder.heads })
                    .named("head", encoder.perceptron("layernorm"));
                Sequential::new().named("vision_model", body)
            }
        }
    }

    /// transformers' classifier, which reads the mean of the patches.
    pub(crate) fn classifier(&self, classes: usize) -> Sequential {
        let body = self.body(Sequential::new());
        let norm = self.encoder.norm();
        let body = match self.towers {
            Towers::Clip => body.named("post_layernorm", Idle(norm)).named("", Mean { first: 1 }),
            Towers::Siglip => body.named("post_layernorm", norm).named("", Mean { first: 0 }),
        };
        Sequential::new().named("vision_model", body).named(HEAD, Linear::new(classes))
    }
}

/// A head whose weights are the features of labels. It takes a picture's features at unit length.
pub(crate) fn comparison(labels: usize) -> Sequential {
    Sequential::new().named(HEAD, Sequential::new().named("unit", UnitLength).named("", Linear::new(labels)))
}

impl Module for TextTower {
    fn record(&self, g: &mut Scope, rows: ValueId) -> Result<ValueId, Error> {
        let Self { encoder, vocabulary, positions, features, .. } = *self;
        let batch = g.shape(rows)[0];
        let length = g.shape(rows)[2];
        let row = |g: &mut Scope, index: usize, shape: &[usize]| {
            let row = g.slice(rows, 1, index..index + 1)?;
            g.reshape(row, shape)
        };
        let ids = row(g, 0, &[batch, length])?;
        let x =
            g.layer("text_model.embeddings.token_embedding", Embedding::new(vocabulary, encoder.width), ids)?;
        let table =
            g.param("text_model.embeddings.position_embedding.weight", &[positions, encoder.width], SMALL)?;
        let table = g.slice(table, 0, 0..length)?;
        let x = g.add(x, table)?;

        let masked = |mask| MaskedAttention { heads: encoder.heads, mask }.into();
        let attention = match self.towers {
            Towers::Clip => {
                let hides_later = |(query, key)| if key > query { HIDDEN } else { 0.0 };
                masked(g.constant(Array2::from_shape_fn((length, length), hides_later).view())?)
            }
            Towers::Siglip if self.hides_padding => masked(row(g, 1, &[batch, 1, 1, length])?),
            Towers::Siglip => encoder.plain_attention(),
        };
        let pool = Pick(row(g, 2, &[batch, length, 1])?);
        let x = g.layer("text_model", encoder.blocks(&attention, pool.into()), x)?;
        let x = g.layer("text_model.final_layer_norm", encoder.norm(), x)?;
        match self.towers {
            Towers::Clip => g.layer("text_projection", Linear::new(features).bias(false), x),
            Towers::Siglip => g.layer("text_model.head", Linear::new(features), x),
        }
    }
}

impl Module for Activation {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        const SLOPE: f32 = 1.702;
        match self {
            Self::Gelu => g.gelu(x),
            Self::GeluTanh => g.gelu_tanh(x),
            Self::QuickGelu => {
                // A factor for each feature is folded into the layer before, which then also takes the SiLU.
                let slopes = Array1::from_elem(g.shape(x).last().copied().unwrap_or(1), SLOPE);
                let slopes = g.constant(slopes.view())?;
                let steep = g.mul(x, slopes)?;
                let gated = g.silu(steep)?;
                let back = g.scalar(SLOPE.recip())?;
                g.mul(gated, back)
            }
        }
    }
}

/// `softmax(q · kᵀ / √depth + mask) · v` for each head. The three are N,T,D, and the queries may have another T.
fn attend(g: &mut Scope, qkv: [ValueId; 3], heads: usize, mask: Option<ValueId>) -> Result<ValueId, Error> {
    let [queries, keys, values] = qkv;
    let shape = g.shape(queries);
    let depth = shape[2] / heads;
    let by_head = |g: &mut Scope, x: ValueId, order: &[usize]| {
        let tokens = g.shape(x)[1];
        let x = g.reshape(x, &[shape[0], tokens, heads, depth])?;
        g.permute(x, order)
    };
    let scale = g.scalar((depth as f32).sqrt().recip())?;
    let queries = g.mul(queries, scale)?;
    let queries = by_head(g, queries, &[0, 2, 1, 3])?;
    let keys = by_head(g, keys, &[0, 2, 3, 1])?;
    let values = by_head(g, values, &[0, 2, 1, 3])?;
    let scores = g.matmul(queries, keys)?;
    let scores = mask.into_iter().try_fold(scores, |scores, mask| g.add(scores, mask))?;
    let weights = g.softmax(scores, 3)?;
    let mixed = g.matmul(weights, values)?;
    let mixed = g.permute(mixed, &[0, 2, 1, 3])?;
    g.reshape(mixed, &shape)
}

struct MaskedAttention {
    heads: usize,
    mask: ValueId,
}

impl Module for MaskedAttention {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let projection = Linear::new(g.shape(x)[2]);
        let [queries, keys, values] = PROJECTIONS.map(|name| g.layer(name, projection, x));
        attend(g, [queries?, keys?, values?], self.heads, Some(self.mask))
    }
}

/// Pools tokens by the attention that one learned query pays to them, with the keys of `torch.nn.MultiheadAttention`.
struct Probe {
    heads: usize,
}

impl Module for Probe {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let batch = g.shape(x)[0];
        let width = g.shape(x)[2];
        let probe = g.param("probe", &[1, 1, width], SMALL)?;
        let probes = g.expand(probe, &[batch, 1, width])?;
        let weights = g.param("attention.in_proj_weight", &[3 * width, width], SMALL)?;
        let biases = g.param("attention.in_proj_bias", &[3 * width], Fill::Constant(0.0))?;
        let mut project = |part: usize, x: ValueId| {
            let weight = g.slice(weights, 0, part * width..(part + 1) * width)?;
            let bias = g.slice(biases, 0, part * width..(part + 1) * width)?;
            g.linear(x, weight, Some(bias))
        };
        let qkv = [project(0, probes)?, project(1, x)?, project(2, x)?];
        let pooled = attend(g, qkv, self.heads, None)?;
        let pooled = g.reshape(pooled, &[batch, width])?;
        g.layer("attention.out_proj", Linear::new(width), pooled)
    }
}

/// The token of each sample for which this N,T,1 value is 1, and not 0.
struct Pick(ValueId);

impl Module for Pick {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let shape = g.shape(x);
        let picked = g.mul(x, self.0)?;
        let sum = g.sum(picked, &[1])?;
        g.reshape(sum, &[shape[0], shape[2]])
    }
}

/// The mean of the tokens from the `first` on.
struct Mean {
    first: usize,
}

impl Module for Mean {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let shape = g.shape(x);
        let patches = g.slice(x, 1, self.first..shape[1])?;
        let mean = g.mean(patches, &[1])?;
        g.reshape(mean, &[shape[0], shape[2]])
    }
}

/// A layer whose result is not used. transformers still wants its weights in a saved file.
struct Idle(LayerNorm);

impl Module for Idle {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        g.layer("", self.0, x).map(|_| x)
    }
}

struct UnitLength;

impl Module for UnitLength {
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
        let squares = g.mul(x, x)?;
        let sum = g.sum(squares, &[1])?;
        let length = g.sqrt(sum)?;
        g.div(x, length)
    }
}
