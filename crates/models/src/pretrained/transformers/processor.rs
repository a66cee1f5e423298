//! transformers' image processors.

use fatwood_video_io::{Filter, Resize, Rounding};
use serde_json::{Map, Value, json};

use super::{Keys, family, unsupported, wrong};
use crate::pretrained::keys::Sides;
use crate::{Error, Preprocess};

/// One class of image processor.
pub(in crate::pretrained) struct Class {
    /// What comes before `ImageProcessor` in its name.
    name: &'static str,
    /// Its attributes. Those that it does not have are off.
    defaults: fn() -> Value,
    /// From `size` and any `crop_size` to the resize and the crop. It takes the keys that this class alone reads.
    geometry: ReadGeometry,
    /// Whether it reads `rescale_offset` and `include_top`, which go on from the usual steps.
    has_keras_steps: bool,
}

type Geometry = (Resize, [usize; 2]);
type ReadGeometry = fn(&mut Keys, Resize, Option<[usize; 2]>) -> Result<Geometry, Error>;
type Object = Map<String, Value>;

pub(super) const VIT: Class = Class {
    name: "ViT",
    defaults: || json!({"size": {"height": 224, "width": 224}, "default_to_square": true, "resample": 2}),
    geometry: resize_and_crop,
    has_keras_steps: false,
};

pub(super) const BIT: Class = Class {
    name: "Bit",
    defaults: || {
        json!({
            "size": {"shortest_edge": 224}, "resample": 3, "do_center_crop": true,
            "image_mean": [0.481_454_66, 0.457_827_5, 0.408_210_73],
            "image_std": [0.268_629_54, 0.261_302_58, 0.275_777_11],
        })
    },
    geometry: resize_and_crop,
    has_keras_steps: false,
};

pub(super) const CONVNEXT: Class = Class {
    name: "ConvNext",
    defaults: || json!({"size": {"shortest_edge": WARPED_FROM}, "resample": 3}),
    geometry: crop_a_share,
    has_keras_steps: false,
};

pub(super) const MOBILENET_V2: Class = Class {
    name: "MobileNetV2",
    defaults: || json!({"size": {"shortest_edge": 256}, "resample": 2, "do_center_crop": true}),
    ..VIT
};

pub(super) const EFFICIENTNET: Class = Class {
    name: "EfficientNet",
    defaults: || {
        json!({
            "size": {"height": 346, "width": 346}, "default_to_square": true, "crop_size": 289, "resample": 3,
            "include_top": true,
        })
    },
    has_keras_steps: true,
    ..VIT
};

pub(super) const CLIP: Class = Class {
    name: "CLIP",
    geometry: |keys, resize, crop| {
        keys.only("use_square_size", &[false])?;
        resize_and_crop(keys, resize, crop)
    },
    ..BIT
};

pub(super) const SIGLIP: Class = Class {
    name: "Siglip",
    defaults: || json!({"size": {"height": 224, "width": 224}, "resample": 3}),
    ..VIT
};

const CLASSES: [&Class; 7] = [&VIT, &BIT, &CONVNEXT, &MOBILENET_V2, &EFFICIENTNET, &CLIP, &SIGLIP];

/// From this size up, [`CONVNEXT`] stretches the whole picture instead of cropping it.
const WARPED_FROM: usize = 384;
/// Pillow's numbers.
pub(crate) const FILTERS: [(u8, Filter); 4] =
    [(0, Filter::Nearest), (1, Filter::Lanczos), (2, Filter::Bilinear), (3, Filter::Bicubic)];

/// The class that reads `processor` beside the model's `config`, and its settings with that class's defaults.
pub(in crate::pretrained) fn with_defaults(
    config: &Object,
    processor: &Object,
) -> Result<(&'static Class, Object), Error> {
    let class = class(config, processor)?;
    let shared = json!({"do_resize": true, "do_rescale": true, "do_normalize": true, "crop_size": 224});
    let mut settings = Object::new();
    for defaults in [shared, (class.defaults)()] {
        settings.extend(defaults.as_object().cloned().unwrap_or_default());
    }
    // A null turns a switch off.
    let overrules = |key: &str| key.starts_with("do_") || ["default_to_square", "include_top"].contains(&key);
    settings.extend(processor.clone().into_iter().filter(|(key, value)| !value.is_null() || overrules(key)));
    Ok((class, settings))
}

fn class(config: &Object, processor: &Object) -> Result<&'static Class, Error> {
    let places = [
        (processor, "image_processor_type"),
        (processor, "feature_extractor_type"),
        (config, "image_processor_type"),
    ];
    let named =
        places.into_iter().find_map(|(file, key)| Some((key, file.get(key).filter(|it| !it.is_null())?)));
    let Some((key, name)) = named else { return Ok(family(config)?.processor) };
    let kinds = ["ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"];
    let is_named = |class: &&Class| kinds.iter().any(|kind| *name == format!("{}{kind}", class.name));
    CLASSES.into_iter().find(is_named).ok_or_else(|| unsupported(format_args!("`{key}` of {name}")))
}

impl Class {
    /// Reads the settings that [`with_defaults`] gives.
    pub(in crate::pretrained) fn preprocess(&self, keys: &mut Keys) -> Result<Preprocess, Error> {
        take_common_keys(keys)?;
        if !keys.or("do_resize", false)? {
            return Err(keys.unsupported("do_resize", "false, which leaves each picture its own size,"));
        }
        let is_square = keys.or("default_to_square", false)?;
        let resize = size(keys, "size", is_square)?;
        let crop = keys.or("do_center_crop", false)?.then(|| sides(keys, "crop_size")).transpose()?;
        let (resize, crop) = (self.geometry)(keys, resize, crop)?;
        let filter = keys.choice("resample", &FILTERS)?.unwrap_or(Filter::Bilinear);
        let mut builder =
            Preprocess::builder(resize).filter(filter).center_crop(crop).rounding(Rounding::Down);
        builder
            .clone()
            .build()
            .map_err(|error| wrong(format!("`size`, and `crop_size` or `crop_pct`: {error}")))?;

        let rescales = keys.or("do_rescale", false)?;
        builder = builder.scale(if rescales { keys.or("rescale_factor", 1.0 / 255.0)? } else { 1.0 });
        let normalizes = keys.or("do_normalize", false)?;
        let is_offset = self.has_keras_steps && keys.or("rescale_offset", false)? && rescales;
        let divides_again = self.has_keras_steps && keys.or("include_top", false)?;
        if normalizes || is_offset || divides_again {
            let mut mean = if normalizes { keys.per_channel("image_mean", 3, &[0.5])? } else { vec![0.0; 3] };
            mean.iter_mut().for_each(|mean| *mean += f32::from(is_offset));
            let mut deviation = keys.per_channel("image_std", 3, &[0.5])?;
            let divisions = i32::from(normalizes) + i32::from(divides_again);
            deviation.iter_mut().for_each(|deviation| *deviation = deviation.powi(divisions));
            builder = builder.normalize(&mean, &deviation);
        }
        // Any that are left belong to steps that are off.
        keys.inert("crop_size pad_size rescale_factor image_mean image_std");
        builder
            .build()
            .map_err(|error| wrong(format!("`rescale_factor`, `image_mean` and `image_std`: {error}")))
    }
}

/// Takes the keys that any processor may have, and that say nothing of its steps.
pub(crate) fn take_common_keys(keys: &mut Keys) -> Result<(), Error> {
    // Pictures are RGB by now, and the rest says where and in what form Python gets the result.
    keys.inert("_* image_processor_type feature_extractor_type processor_class do_convert_rgb");
    keys.inert("device return_tensors disable_grouping image_seq_length");
    // For a segmenter's labels.
    keys.inert("do_reduce_labels");
    keys.neutral(
        json!({"auto_map": {}, "data_format": "channels_first", "input_data_format": "channels_last"}),
    )
}

/// The steps of the base class.
fn resize_and_crop(keys: &mut Keys, resize: Resize, crop: Option<[usize; 2]>) -> Result<Geometry, Error> {
    keys.inert("crop_pct");
    let crop = match (crop, resize) {
        (Some(size), _) | (None, Resize::Exact(size)) => size,
        _ => return Err(keys.unsupported("size", "a shortest_edge without a crop")),
    };
    // With no size to pad to, pictures are padded to the largest among them.
    if keys.or("do_pad", false)? && keys.peek("pad_size").is_some() && sides(keys, "pad_size")? != crop {
        return Err(keys.unsupported("do_pad", format_args!("true, with another `pad_size` than {crop:?},")));
    }
    Ok((resize, crop))
}

/// Keeps `crop_pct` of the short side, and then crops again if it is told to. It never pads.
fn crop_a_share(keys: &mut Keys, resize: Resize, crop: Option<[usize; 2]>) -> Result<Geometry, Error> {
    keys.inert("do_pad");
    let share = keys.or("crop_pct", 0.875)?;
    let Resize::ShortSide(side) = resize else {
        return Err(keys.wrong("size", "must be a shortest_edge, or a number without `default_to_square`"));
    };
    let crop = crop.unwrap_or([side; 2]);
    if side >= WARPED_FROM {
        return Ok((Resize::Exact([side; 2]), crop));
    }
    // Two crops from the centre are one, unless the second pads, or both round.
    if crop.iter().any(|&kept| kept > side || (side - kept) % 2 == 1) {
        let value = format_args!("{crop:?}, which is not an even number of pixels less than `size`,");
        return Err(keys.unsupported("crop_size", value));
    }
    Ok((Resize::ShortSide((side as f64 / share) as usize), crop))
}

/// Takes a size. One number is a square's side if `is_square`, and else the short side.
fn size(keys: &mut Keys, key: &str, is_square: bool) -> Result<Resize, Error> {
    if !keys.peek(key).is_some_and(Value::is_object) {
        return match keys.get(key)? {
            Some(Sides::Square(side)) if !is_square => Ok(Resize::ShortSide(side)),
            Some(sides) => Ok(Resize::Exact(sides.into())),
            None => Err(keys.wrong(key, "is missing")),
        };
    }
    let named = keys.section(key, |keys| {
        keys.neutral(json!({
            "longest_edge": null, "max_height": null, "max_width": null, "min_pixels": null, "max_pixels": null,
        }))?;
        Ok([keys.get("height")?, keys.get("width")?, keys.get("shortest_edge")?])
    })?;
    match named {
        [Some(height), Some(width), None] => Ok(Resize::Exact([height, width])),
        [None, None, Some(short)] => Ok(Resize::ShortSide(short)),
        _ => Err(keys.wrong(key, "must have either a height and a width, or a shortest_edge")),
    }
}

/// Takes a height and a width.
fn sides(keys: &mut Keys, key: &str) -> Result<[usize; 2], Error> {
    match size(keys, key, true)? {
        Resize::Exact(sides) => Ok(sides),
        _ => Err(keys.wrong(key, "must have a height and a width")),
    }
}

/// Multiplies the sizes of `processor` by `times` / `over`, also those that it leaves to a default.
pub(in crate::pretrained) fn scale(
    config: &Object,
    processor: &mut Object,
    times: usize,
    over: usize,
) -> Result<(), Error> {
    fn scaled(size: &Value, times: u64, over: u64) -> Value {
        match size {
            Value::Array(sides) => sides.iter().map(|side| scaled(side, times, over)).collect(),
            Value::Object(sides) => {
                sides.iter().map(|(key, side)| (key, scaled(side, times, over))).collect()
            }
            _ => size
                .as_u64()
                .map_or_else(|| size.clone(), |pixels| (pixels.saturating_mul(times) / over).into()),
        }
    }
    let (_, mut settings) = with_defaults(config, processor)?;
    if settings.get("do_center_crop") != Some(&true.into()) && !processor.contains_key("crop_size") {
        settings.remove("crop_size");
    }
    settings.retain(|key, _| ["size", "crop_size", "pad_size"].contains(&key.as_str()));
    processor
        .extend(settings.iter().map(|(key, size)| (key.clone(), scaled(size, times as u64, over as u64))));
    Ok(())
}

/// Makes `processor` squash whole pictures to this height and width.
pub(in crate::pretrained) fn squash(
    config: &Object,
    processor: &mut Object,
    [height, width]: [usize; 2],
) -> Result<(), Error> {
    let (class, mut settings) = with_defaults(config, processor)?;
    processor.retain(|key, _| !["crop_size", "crop_pct", "do_pad", "pad_size"].contains(&key.as_str()));
    // That class makes squares alone.
    if class.name == CONVNEXT.name {
        processor.remove("feature_extractor_type");
        processor.insert("image_processor_type".into(), format!("{}ImageProcessor", VIT.name).into());
        processor.extend(settings.remove_entry("resample"));
    }
    processor.insert("size".into(), json!({"height": height, "width": width}));
    processor.insert("do_center_crop".into(), false.into());
    Ok(())
}

/// Removes the keys of which a run's `processor` may hold values that its training did not follow.
pub(in crate::pretrained) fn forget_unfollowed(config: &Object, processor: &mut Object) {
    let unfollowed = ["default_to_square", "do_pad", "auto_map", "data_format", "input_data_format"];
    processor.retain(|key, value| !value.is_null() && !unfollowed.contains(&key.as_str()));
    if class(config, processor).is_ok_and(|class| class.name == CONVNEXT.name) {
        processor.remove("do_center_crop");
    }
}
