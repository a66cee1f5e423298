//! The flags of `train` that add random changes, or average the weights.

use fatwood::runs::{ColorJitter, Training};

#[derive(clap::Args)]
#[command(next_help_heading = "More augmentation, as in torchvision and timm")]
pub(crate) struct AugmentArgs {
    /// A random crop keeps at least this share of the picture [default: 0.6; 0.75 in the recipe for a pretrained model]
    #[arg(long, value_name = "SHARE")]
    crop_area: Option<f64>,
    /// Mirror half of the pictures top to bottom
    #[arg(long, alias = "vflip")]
    vertical_flip: bool,
    /// Turn each picture by up to so many degrees either way
    #[arg(long, value_name = "DEGREES", alias = "rotate")]
    rotation: Option<f64>,
    /// Vary brightness, contrast and saturation by this much, such as 0.4; or give each, and perhaps the hue
    #[arg(long, value_name = "S|B,C,S[,H]", alias = "colour-jitter")]
    color_jitter: Option<ColorJitter>,
    /// Give each picture one random change of shape or colour (TrivialAugmentWide)
    #[arg(long)]
    trivial_augment: bool,
    /// Blank a random rectangle in this share of the pictures [default: 0; 0.25 in the recipe for a pretrained model]
    #[arg(long, value_name = "SHARE", alias = "random-erase")]
    erase: Option<f64>,
    /// Blend pairs of pictures and their labels, with this alpha, such as 0.2
    #[arg(long, value_name = "ALPHA")]
    mixup: Option<f64>,
    /// Paste a part of one picture into another, with this alpha, such as 1
    #[arg(long, value_name = "ALPHA")]
    cutmix: Option<f64>,
    /// Validate and keep a moving average of the weights, with this decay; 0 for none [default: 0; 0.99 in the recipe for a pretrained model]
    #[arg(long, value_name = "DECAY")]
    ema: Option<f64>,
}

impl AugmentArgs {
    pub(crate) fn overrule(self, training: &mut Training) {
        training.crop_area = self.crop_area.or(training.crop_area);
        training.vertical_flip |= self.vertical_flip;
        training.rotation = self.rotation.or(training.rotation);
        training.color_jitter = self.color_jitter.or(training.color_jitter);
        training.trivial_augment |= self.trivial_augment;
        training.erase = self.erase.or(training.erase);
        training.mixup = self.mixup.or(training.mixup);
        training.cutmix = self.cutmix.or(training.cutmix);
        training.ema = self.ema.or(training.ema);
    }
}
