//! Vision transformers (Dosovitskiy et al., arXiv 2010.11929), and DINOv2's (Oquab et al., arXiv 2304.07193).

use fatwood_nn::{
    Attention, Conv2d, Dropout, Gelu, LayerNorm, LayerScale, Linear, Residual, Sequential, TokenPool, Tokens,
};

/// The names of the layers. Those from `attention_norm` to `scales` lie under their block's.
#[derive(Debug)]
pub(crate) struct VitKeys {
    /// Goes before all but the head.
    prefix: &'static str,
    patches: &'static str,
    /// The class token and the positions.
    tokens: [&'static str; 2],
    blocks: &'static str,
    attention_norm: &'static str,
    attention: &'static str,
    /// `None` for a single `qkv`.
    projections: Option<[&'static str; 3]>,
    attention_output: &'static str,
    mlp_norm: &'static str,
    mlp: [&'static str; 2],
    scales: [&'static str; 2],
    norm: &'static str,
    pub head: &'static str,
}

impl VitKeys {
    const TIMM: Self = Self {
        prefix: "",
        patches: "patch_embed.proj",
        tokens: ["cls_token", "pos_embed"],
        blocks: "blocks",
        attention_norm: "norm1",
        attention: "attn",
        projections: None,
        attention_output: "attn.proj",
        mlp_norm: "norm2",
        mlp: ["mlp.fc1", "mlp.fc2"],
        scales: ["ls1.gamma", "ls2.gamma"],
        norm: "norm",
        head: "head",
    };

    pub(crate) const DINOV2: Self = Self {
        prefix: "dinov2",
        patches: "embeddings.patch_embeddings.projection",
        tokens: ["embeddings.cls_token", "embeddings.position_embeddings"],
        blocks: "encoder.layer",
        attention: "attention.attention",
        projections: Some(["query", "key", "value"]),
        attention_output: "attention.output.dense",
        scales: ["layer_scale1.lambda1", "layer_scale2.lambda1"],
        norm: "layernorm",
        head: "classifier",
        ..Self::TIMM
    };

    pub(crate) const TRANSFORMERS: Self = Self {
        prefix: "vit",
        attention_norm: "layernorm_before",
        mlp_norm: "layernorm_after",
        mlp: ["intermediate.dense", "output.dense"],
        ..Self::DINOV2
    };
}

#[derive(Clone, Debug)]
pub(crate) struct Vit {
    pub keys: &'static VitKeys,
    /// The side of a patch, in pixels.
    pub patch: usize,
    /// Features in a token.
    pub width: usize,
    pub depth: usize,
    pub heads: usize,
    /// Features inside a block's perceptron.
    pub hidden: usize,
    pub epsilon: f32,
    pub qkv_bias: bool,
    pub dropout: f32,
    /// Where each branch's [`LayerScale`] starts, if it has one.
    pub scale: Option<f32>,
    /// The side of the grid of positions, if that does not follow the input.
    pub grid: Option<usize>,
    pub pool: TokenPool,
}

impl Vit {
    /// timm's network of this size.
    pub(crate) fn new(patch: usize, width: usize, depth: usize) -> Self {
        Self {
            keys: &VitKeys::TIMM,
            patch,
            width,
            depth,
            heads: width / 64,
            hidden: 4 * width,
            epsilon: 1e-6,
            qkv_bias: true,
            dropout: 0.0,
            scale: None,
            grid: None,
            pool: TokenPool::Class,
        }
    }

    /// With no classes, there is no head.
    pub(crate) fn layers(&self, classes: usize) -> Sequential {
        let keys = self.keys;
        let norm = LayerNorm::new().epsilon(self.epsilon);
        let [class_token, positions] = keys.tokens;
        let mut tokens = Tokens::new().keys(class_token, positions);
        if let Some(grid) = self.grid {
            tokens = tokens.grid(grid);
        }

        let mut body = Sequential::new()
            .named(keys.patches, Conv2d::new(self.width, self.patch).stride(self.patch))
            .named("", tokens);
        body = self.with_dropout(body);

        // No token sees another after the last attention, so those that the head ignores are dropped there.
        let pools_early = self.pool == TokenPool::Class && self.depth > 0;
        for index in 0..self.depth {
            let mut attention = Attention::new(self.heads).bias(self.qkv_bias);
            if let Some(projections) = keys.projections {
                attention = attention.projections(projections);
            }

            let attention = Sequential::new()
                .named(keys.attention_norm, norm)
                .named(keys.attention, attention)
                .named(keys.attention_output, Linear::new(self.width));
            let mlp = Sequential::new()
                .named(keys.mlp_norm, norm)
                .named(keys.mlp[0], Linear::new(self.hidden))
                .push(Gelu)
                .named(keys.mlp[1], Linear::new(self.width));
            let mut block = Sequential::new().named("", self.residual(attention, keys.scales[0]));
            if pools_early && index + 1 == self.depth {
                block = block.named("", self.pool);
            }
            body = body.named(
                &format!("{}.{index}", keys.blocks),
                block.named("", self.residual(mlp, keys.scales[1])),
            );
        }
        body = body.named(keys.norm, norm);
        let layers =
            Sequential::new().named(keys.prefix, if pools_early { body } else { body.named("", self.pool) });
        if classes == 0 { layers } else { layers.named(keys.head, Linear::new(classes)) }
    }

    fn residual(&self, branch: Sequential, scale_key: &str) -> Residual {
        let branch = self.with_dropout(branch);
        Residual::new(match self.scale {
            Some(start) => branch.named("", LayerScale::new(start).key(scale_key)),
            None => branch,
        })
    }

    fn with_dropout(&self, layers: Sequential) -> Sequential {
        if self.dropout == 0.0 { layers } else { layers.named("dropout", Dropout::new(self.dropout)) }
    }
}
