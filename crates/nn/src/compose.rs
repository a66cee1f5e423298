use crate::layers::{AvgPool2d, BatchNorm, Conv2d, Dropout, Flatten, GlobalAvgPool, Linear, MaxPool2d, Relu};
use crate::module::{AnyModule, Module};
use crate::params::join;
use crate::transformer::{Attention, Gelu, LayerNorm, LayerScale, TokenPool, Tokens};

/// Any layer, [`Module`] or group of layers; each of them converts to this.
#[derive(Clone, Debug)]
pub struct Layer {
    /// Nested sequences are spread out, so that a network can be cut between any two.
    pub(crate) chain: Vec<Node>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// The start of the layer's keys, such as `layer1.0.conv2`.
    pub name: String,
    pub kind: Kind,
}

macro_rules! kinds {
    ($($layer:ident),*) => {
        #[derive(Clone, Debug)]
        pub(crate) enum Kind {
            $($layer($layer),)*
            Module(AnyModule),
        }

        $(impl From<$layer> for Layer {
            fn from(layer: $layer) -> Self {
                Self { chain: vec![Node { name: String::new(), kind: Kind::$layer(layer) }] }
            }
        })*
    };
}

kinds! {
    Attention, AvgPool2d, BatchNorm, Conv2d, Dropout, Flatten, Gelu, GlobalAvgPool, LayerNorm, LayerScale, Linear,
    MaxPool2d, Relu, Residual, TokenPool, Tokens
}

impl<M: Module> From<M> for Layer {
    fn from(module: M) -> Self {
        Self { chain: vec![Node { name: String::new(), kind: Kind::Module(AnyModule::new(module)) }] }
    }
}

impl Layer {
    fn put_under(&mut self, prefix: &str) {
        for node in &mut self.chain {
            node.name = join(prefix, &node.name);
            if let Kind::Residual(residual) = &mut node.kind {
                residual.branches.iter_mut().for_each(|branch| branch.put_under(prefix));
            }
        }
    }
}

/// Layers run one after another. Their weights get the keys that `torch.nn.Sequential` gives them.
#[derive(Clone, Debug, Default)]
pub struct Sequential {
    chain: Vec<Node>,
    children: usize,
}

impl Sequential {
    /// No layers, which passes the input on.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a layer, named by its position from 0.
    #[must_use]
    pub fn push(self, layer: impl Into<Layer>) -> Self {
        let name = self.children.to_string();
        self.named(&name, layer)
    }

    /// Appends a layer under a name, like an attribute of a PyTorch module. An empty name adds nothing to the keys.
    #[must_use]
    pub fn named(mut self, name: &str, layer: impl Into<Layer>) -> Self {
        let mut layer = layer.into();
        layer.put_under(name);
        self.chain.append(&mut layer.chain);
        self.children += 1;
        self
    }

    /// Its layers one by one, with nested sequences spread out, for a [`Module`] that needs the values between them.
    /// Each keeps its keys.
    pub fn layers(&self) -> impl Iterator<Item = Layer> {
        self.chain.iter().map(|node| Layer { chain: vec![node.clone()] })
    }
}

impl From<Sequential> for Layer {
    fn from(sequential: Sequential) -> Self {
        Self { chain: sequential.chain }
    }
}

/// The sum of two branches on one input. They add nothing to their layers' keys, so name those apart.
#[derive(Clone, Debug)]
pub struct Residual {
    pub(crate) branches: [Layer; 2],
}

impl Residual {
    /// `main(x) + x`.
    pub fn new(main: impl Into<Layer>) -> Self {
        Self { branches: [main.into(), Sequential::new().into()] }
    }

    /// `main(x) + shortcut(x)`.
    #[must_use]
    pub fn shortcut(mut self, shortcut: impl Into<Layer>) -> Self {
        self.branches[1] = shortcut.into();
        self
    }
}
