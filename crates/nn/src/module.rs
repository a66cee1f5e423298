use std::fmt;
use std::panic::RefUnwindSafe;
use std::sync::Arc;

use fatwood_graph::ValueId;

use crate::error::Error;
use crate::scope::Scope;

/// A layer or a whole network of your own, like a `torch.nn.Module`. It can stand wherever a built-in layer can.
///
/// ```
/// use fatwood_nn::{Conv2d, Error, Module, Network, Scope, Sequential, ValueId};
///
/// struct SqueezeExcite {
///     hidden: usize,
/// }
///
/// impl Module for SqueezeExcite {
///     fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error> {
///         let channels = g.shape(x)[1];
///         let mean = g.mean(x, &[2, 3])?;
///         let hidden = g.layer("fc1", Conv2d::new(self.hidden, 1), mean)?;
///         let hidden = g.silu(hidden)?;
///         let gate = g.layer("fc2", Conv2d::new(channels, 1), hidden)?;
///         let gate = g.sigmoid(gate)?;
///         g.mul(x, gate)
///     }
/// }
///
/// let layers = Sequential::new().push(Conv2d::new(8, 3)).named("se", SqueezeExcite { hidden: 2 });
/// let network = Network::new(layers, &[3, 9, 9], 0)?;
/// assert_eq!(network.tensors()?[2].0, "se.fc1.weight");
/// # Ok::<(), Error>(())
/// ```
pub trait Module: Send + Sync + RefUnwindSafe + 'static {
    /// Says what is computed from `x`. Nothing is computed here: the network calls this once for each shape of batch,
    /// and runs what was recorded. The same shapes must give the same recording.
    fn record(&self, g: &mut Scope, x: ValueId) -> Result<ValueId, Error>;
}

/// A module of any type.
#[derive(Clone)]
pub(crate) struct AnyModule {
    pub module: Arc<dyn Module>,
    pub type_name: &'static str,
}

impl AnyModule {
    pub(crate) fn new<M: Module>(module: M) -> Self {
        Self { module: Arc::new(module), type_name: std::any::type_name::<M>() }
    }
}

impl fmt::Debug for AnyModule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.type_name)
    }
}
