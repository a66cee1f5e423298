//! From layers to nodes. Nothing is fused here, and no layout is chosen: the graph's passes do that.

mod layers;
mod streams;
mod trace;
mod transformer;

use fatwood_graph::ValueId;

pub(crate) use self::streams::streams;
pub(crate) use self::trace::Traced;
pub(crate) use self::transformer::resampled_positions;
use crate::compose::{Kind, Layer, Node};
use crate::error::Error;
use crate::params::join;
use crate::scope::{Place, Scope};

impl Scope {
    /// Applies a built-in layer, a [`Sequential`](crate::Sequential) or another module, whose keys go under `name`.
    ///
    /// Here a layer takes whatever it does in PyTorch: [`Linear`](crate::Linear) acts on the last axis of any shape,
    /// and [`BatchNorm`](crate::BatchNorm) on axis 1.
    pub fn layer(&mut self, name: &str, layer: impl Into<Layer>, x: ValueId) -> Result<ValueId, Error> {
        let place = Place { name: join(&self.place.name, name), in_module: true, ..self.place };
        self.at(place, |scope| Ok(scope.chain(&layer.into(), x)?.0))
    }

    /// [`Scope::layer`], but if `name` has been used, the layer has the same weights as there: one module, called twice.
    pub fn shared(&mut self, name: &str, layer: impl Into<Layer>, x: ValueId) -> Result<ValueId, Error> {
        self.at(Place { shares: true, ..self.place.clone() }, |scope| scope.layer(name, layer, x))
    }

    /// Records layers one after another, and says what went through each.
    pub(crate) fn chain(&mut self, layers: &Layer, mut x: ValueId) -> Result<(ValueId, Vec<Traced>), Error> {
        let mut trace = Vec::new();
        for node in &layers.chain {
            let input = self.sample_shape(x)?;
            let trained = self.trained;
            let place = Place { name: join(&self.place.name, &node.name), ..self.place };
            let branches;
            (x, branches) = match &node.kind {
                // The names in its branches are whole already.
                Kind::Residual(residual) => self.residual(place, &residual.branches, x)?,
                _ => (self.at(place.clone(), |scope| scope.single(node, x))?, Vec::new()),
            };
            trace.push(Traced {
                input,
                output: self.sample_shape(x)?,
                trains: self.trained > trained,
                branches,
            });
        }
        Ok((x, trace))
    }

    fn single(&mut self, node: &Node, x: ValueId) -> Result<ValueId, Error> {
        match &node.kind {
            Kind::Attention(layer) => transformer::attention(self, layer, x),
            Kind::AvgPool2d(layer) => layers::average_pool(self, layer, x),
            Kind::BatchNorm(layer) => layers::batch_norm(self, layer, x),
            Kind::Conv2d(layer) => layers::conv(self, layer, x),
            Kind::Dropout(layer) => layers::dropout(self, layer, x),
            Kind::Flatten(_) => layers::flatten(self, x),
            Kind::Gelu(_) => self.gelu(x),
            Kind::GlobalAvgPool(_) => layers::global_average_pool(self, x),
            Kind::LayerNorm(layer) => transformer::layer_norm(self, layer, x),
            Kind::LayerScale(layer) => transformer::layer_scale(self, layer, x),
            Kind::Linear(layer) => layers::linear(self, layer, x),
            Kind::MaxPool2d(layer) => layers::max_pool(self, layer, x),
            Kind::Module(layer) => {
                self.place.in_module = true;
                layer.module.record(self, x)
            }
            Kind::Relu(_) => self.relu(x),
            Kind::Residual(_) => unreachable!("a chain records the branches itself"),
            &Kind::TokenPool(layer) => transformer::token_pool(self, layer, x),
            Kind::Tokens(layer) => transformer::tokens(self, layer, x),
        }
    }

    fn residual(
        &mut self,
        place: Place,
        [main, shortcut]: &[Layer; 2],
        x: ValueId,
    ) -> Result<(ValueId, Vec<Vec<Traced>>), Error> {
        let (main, main_trace) = self.chain(main, x)?;
        let (shortcut, shortcut_trace) = self.chain(shortcut, x)?;
        let sum =
            self.at(place, |scope| match [scope.sample_shape(main)?, scope.sample_shape(shortcut)?] {
                [a, b] if a != b => Err(scope.error(format!("cannot add samples of {a:?} and {b:?}"))),
                _ => scope.add(main, shortcut),
            })?;
        Ok((sum, vec![main_trace, shortcut_trace]))
    }

    fn at<T>(&mut self, place: Place, record: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.place, place);
        let result = record(self);
        self.place = outer;
        result
    }

    /// The shape of a value that goes into a layer or comes out of one, less the batch.
    fn sample_shape(&self, value: ValueId) -> Result<Vec<usize>, Error> {
        let value = self.graph.get(value).ok_or_else(|| self.error("has a value of another recording"))?;
        let (_, sample) =
            value.shape.split_first().ok_or_else(|| self.error("has a value with no batch axis"))?;
        Ok(sample.into())
    }
}
