//! The layers of transformers. A sample of tokens has the shape T,D: a row of D features for each token.

use crate::layers::Pair;

/// `x · Φ(x)`, as `torch.nn.GELU` in its default, `erf` form.
#[derive(Clone, Copy, Debug)]
pub struct Gelu;

/// Normalizes each token, or each flat sample, as `torch.nn.LayerNorm` over the last axis.
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm {
    pub(crate) epsilon: f32,
}

impl LayerNorm {
    /// An epsilon of 1e-5.
    pub fn new() -> Self {
        Self { epsilon: 1e-5 }
    }

    /// Adds this to each variance.
    #[must_use]
    pub fn epsilon(self, epsilon: f32) -> Self {
        Self { epsilon }
    }
}

impl Default for LayerNorm {
    fn default() -> Self {
        Self::new()
    }
}

/// Multiplies each feature of a token, or of a flat sample, by a learned number (Touvron et al., arXiv 2103.17239).
#[derive(Clone, Debug)]
pub struct LayerScale {
    pub(crate) start: f32,
    pub(crate) key: String,
}

impl LayerScale {
    /// All the numbers begin at `start`. Their key is `gamma`, as in timm.
    pub fn new(start: f32) -> Self {
        Self { start, key: "gamma".into() }
    }

    /// Gives the numbers another key under the layer's name.
    #[must_use]
    pub fn key(self, key: &str) -> Self {
        Self { key: key.into(), ..self }
    }
}

/// Multi-head self-attention: projects tokens to queries, keys and values, and joins the heads' results.
///
/// With a [`Linear`](crate::Linear) after it, as the output projection, it is `torch.nn.MultiheadAttention`.
#[derive(Clone, Debug)]
pub struct Attention {
    pub(crate) heads: usize,
    pub(crate) bias: bool,
    /// The names of one projection, or of three.
    pub(crate) projections: Vec<String>,
}

impl Attention {
    /// So many heads, which share the features evenly. As in timm, the projection is one linear layer, `qkv`, with
    /// a bias.
    pub fn new(heads: usize) -> Self {
        Self { heads, bias: true, projections: vec!["qkv".into()] }
    }

    /// Whether the projections add a bias.
    #[must_use]
    pub fn bias(self, bias: bool) -> Self {
        Self { bias, ..self }
    }

    /// Keeps the projections to queries, keys and values as three linear layers with these names. They still run as
    /// one product.
    #[must_use]
    pub fn projections(self, names: [&str; 3]) -> Self {
        Self { projections: names.map(String::from).into(), ..self }
    }
}

/// Turns a C,H,W image of patches into 1 + H·W tokens: a learned class token and then the patches, row by row, each
/// with a learned position added.
#[derive(Clone, Debug)]
pub struct Tokens {
    pub(crate) keys: [String; 2],
    pub(crate) grid: Option<[usize; 2]>,
    pub(crate) has_class_token: bool,
    pub(crate) is_batched: bool,
}

impl Tokens {
    /// A position for each patch of the input. As in timm, the keys are `cls_token` and `pos_embed`.
    pub fn new() -> Self {
        Self {
            keys: ["cls_token", "pos_embed"].map(String::from),
            grid: None,
            has_class_token: true,
            is_batched: true,
        }
    }

    /// Gives the class token and the positions other keys under the layer's name.
    #[must_use]
    pub fn keys(self, class_token: &str, positions: &str) -> Self {
        Self { keys: [class_token, positions].map(String::from), ..self }
    }

    /// Learns positions for so many patches, down and across, whatever the input has. Each pass resamples them as
    /// `interpolate(mode="bicubic")` does, so the network takes images of any size.
    #[must_use]
    pub fn grid(self, grid: impl Into<Pair>) -> Self {
        Self { grid: Some(grid.into().0), ..self }
    }

    /// Gives the patches alone.
    #[must_use]
    pub fn without_class_token(self) -> Self {
        Self { has_class_token: false, ..self }
    }

    /// Keeps the class token as D and the positions as T,D, as CLIP does, in place of 1,1,D and 1,T,D.
    #[must_use]
    pub fn unbatched(self) -> Self {
        Self { is_batched: false, ..self }
    }
}

impl Default for Tokens {
    fn default() -> Self {
        Self::new()
    }
}

/// Makes one row of a sample's tokens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenPool {
    /// The first token.
    Class,
    /// The first token, and after it the mean of the others.
    ClassAndMean,
}
