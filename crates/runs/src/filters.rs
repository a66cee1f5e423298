//! How far a pretrained network's convolutions move at a given rate.

use fatwood_nn::Network;

use crate::error::Error;

/// A filter starts about 1 long, and torchvision's first recipe leaves it so. timm's A1 recipe makes it about 10 long.
const LONG: f32 = 4.0;

/// Whether most of its pretrained convolutions have long filters, and it has batch normalization.
///
/// The length then changes nothing of what the network computes. But Adam's steps have one size, and turn a long filter
/// less, so the usual rate leaves such a network short of what it could learn.
pub(crate) fn has_long_filters(
    network: &Network,
    is_pretrained: impl Fn(&str) -> bool,
) -> Result<bool, Error> {
    let tensors = network.tensors()?;
    if !tensors.iter().any(|(key, _)| key.ends_with("running_var")) {
        return Ok(false);
    }
    let mut lengths = Vec::new();
    for (_, tensor) in tensors.iter().filter(|(key, tensor)| tensor.shape().len() == 4 && is_pretrained(key))
    {
        let squares: f32 = tensor.to_array::<f32>()?.iter().map(|weight| weight * weight).sum();
        lengths.push((squares / tensor.shape()[0] as f32).sqrt());
    }
    Ok(2 * lengths.iter().filter(|&&length| length > LONG).count() > lengths.len())
}
