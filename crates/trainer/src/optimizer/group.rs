use std::fmt;

use crate::error::{not_negative, require};
use crate::{Error, Memory};

/// Chooses a parameter by its name and shape.
type Choice = dyn Fn(&str, &[usize]) -> bool + Send;

/// Parameters with a rate or a weight decay of their own.
///
/// Groups may overlap: for each of the two settings, the last group that sets it wins. A group that holds no
/// parameter is an error.
pub struct Group {
    pub(super) holds: Box<Choice>,
    layer: Option<String>,
    pub(super) rate_factor: Option<f64>,
    pub(super) weight_decay: Option<f64>,
}

impl Group {
    /// The parameters whose name and shape `holds` accepts. Biases and the scales of normalization, which are often
    /// spared decay, are `|_, shape| shape.len() == 1`.
    pub fn new(holds: impl Fn(&str, &[usize]) -> bool + Send + 'static) -> Self {
        Self { holds: Box::new(holds), layer: None, rate_factor: None, weight_decay: None }
    }

    /// The parameter of this name, or those under it: `fc` holds `fc.weight` and `fc.bias`, but not `fc2.bias`.
    pub fn layer(name: impl Into<String>) -> Self {
        let name = name.into();
        let layer = Some(name.clone());
        let holds = move |key: &str, _: &[usize]| {
            key.strip_prefix(&name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        Self { layer, ..Self::new(holds) }
    }

    /// Steps them at this multiple of the schedule's rate.
    #[must_use]
    pub fn rate_factor(self, factor: f64) -> Self {
        Self { rate_factor: Some(factor), ..self }
    }

    /// Gives them this weight decay instead of the optimizer's.
    #[must_use]
    pub fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay: Some(weight_decay), ..self }
    }

    pub(super) fn check(&self, index: usize, memory: &Memory) -> Result<(), Error> {
        not_negative("a group's rate factor", self.rate_factor.unwrap_or(1.0))?;
        not_negative("a group's weight decay", self.weight_decay.unwrap_or(0.0))?;
        require(memory.params().any(|(name, param)| (self.holds)(name, param.shape())), || {
            match &self.layer {
                Some(layer) => format!("the model has no layer or parameter `{layer}` to make a group of"),
                None => format!("group {} holds none of the model's parameters", index + 1),
            }
        })
    }
}

impl fmt::Debug for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Group")
            .field("layer", &self.layer)
            .field("rate_factor", &self.rate_factor)
            .field("weight_decay", &self.weight_decay)
            .finish_non_exhaustive()
    }
}
