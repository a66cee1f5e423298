//! timm's `config.json`.

mod arguments;
mod families;
mod wrapper;
mod writing;

use std::collections::BTreeMap;

use fatwood_nn::Sequential;
use fatwood_video_io::{Filter, Resize};
use serde_json::Value;

use self::arguments::Arguments;
pub(super) use self::families::STOCHASTIC_DEPTH;
use self::wrapper::Wrapper;
pub(super) use self::wrapper::is_wrapped;
pub(super) use self::writing::{arguments_in, describe, relabel, resize, squash};
use super::keys::{Keys, Name};
use super::{MAX_CLASSES, Recipe, TensorNames, imagenet, not_native, unsupported, wrong};
use crate::{Architecture, Error, ErrorKind, Preprocess};

const FILTERS: [(&str, Filter); 4] = [
    ("nearest", Filter::Nearest),
    ("bilinear", Filter::Bilinear),
    ("bicubic", Filter::Bicubic),
    ("lanczos", Filter::Lanczos),
];

/// The keys of `PretrainedCfg` that say where timm found the first weights.
const SOURCES: &str = "url file state_dict hf_hub_id hf_hub_filename source custom_load";
/// Those that describe the model, or serve only for other sizes than `input_size`.
const DESCRIPTIONS: &str = "architecture tag license description origin_url paper_name paper_ids notes first_conv \
    classifier pool_size min_input_size test_input_size test_crop_pct test_pool_size";

/// What the top of the file and `pretrained_cfg` may both say of the classes.
struct Classes {
    count: Option<usize>,
    /// By index. A list has a name for each class, and an object may have gaps.
    names: Option<BTreeMap<usize, Name>>,
    is_list: bool,
    descriptions: Option<BTreeMap<String, String>>,
}

pub(super) fn recipe(keys: &mut Keys, own: Option<Architecture>) -> Result<Recipe, Error> {
    let architecture = architecture(keys, own)?;
    let arguments = keys.section("model_args", |keys| Arguments::read(keys, architecture))?;
    arguments::pool(keys, architecture)?;
    // transformers' key, which it also reads in a file of timm's.
    let problem = keys.or("problem_type", Default::default())?;
    keys.inert("num_features");
    let wrapper = Wrapper::read(keys)?;

    let mut classes = Classes::read(keys)?;
    if let Some(labels) = wrapper.labels.filter(|_| classes.names.is_none()) {
        classes.count = classes.count.or(Some(labels.len()));
        classes.names = Some(labels.into_iter().map(Name::Text).enumerate().collect());
    }
    let settings = |keys: &mut Keys| Ok((preprocess(keys, &arguments)?, Classes::read(keys)?));
    // Older files have everything at the top. In newer ones, the top is free for the publisher's notes.
    let is_flat = keys.peek("pretrained_cfg").is_none();
    let (preprocess, inner) =
        if is_flat { settings(keys)? } else { keys.section("pretrained_cfg", settings)? };
    if !is_flat {
        keys.rest_is_unread();
    }
    // A head of another size than that of `pretrained_cfg` has other classes.
    let is_same_head = classes.count.is_none() || inner.count.is_none() || classes.count == inner.count;
    if classes.names.is_none() && is_same_head {
        classes.names = inner.names;
        classes.is_list = inner.is_list;
    }
    classes.descriptions = classes.descriptions.or(inner.descriptions);
    let count = classes.count.or(inner.count).or(arguments.classes).unwrap_or(1000);
    if let Some(other) = arguments.classes.filter(|&other| other != count) {
        return Err(
            keys.wrong("model_args.num_classes", format_args!("is {other}, but `num_classes` is {count}"))
        );
    }
    let count = if wrapper.is_backbone { 0 } else { count };
    Ok(Recipe {
        layers: (arguments.layers)(count),
        preprocess,
        classes: count,
        labels: classes.labels(count)?,
        problem,
        head: architecture.head(),
        tuning_rate: architecture.tuning_rate(),
        tensors: TensorNames::default(),
    })
}

fn architecture(keys: &mut Keys, own: Option<Architecture>) -> Result<Architecture, Error> {
    let name: Option<String> = keys.get("architecture")?;
    // Ours, not timm's: the architecture is a user's.
    let is_own = keys.or("own_architecture", false)?;
    match (name.as_deref(), own) {
        (Some(name), Some(own)) if name == own.name() => own.check().map(|()| own),
        (name, Some(own)) => {
            Err(wrong(format!("describes `{}`, not `{own}`", name.unwrap_or("another model"))))
        }
        (None, None) => Err(wrong("has neither timm's `architecture` nor transformers' `model_type`")),
        (Some(name), None) if is_own => {
            let advice =
                "give it to `Classifier::open_as` there, or use a file that `Classifier::export` wrote";
            let fault = format!("`{name}` is a Rust program's own architecture: {advice}");
            Err(Error::new(ErrorKind::Unsupported, fault))
        }
        (Some(name), None) => Architecture::all().find(|known| known.name() == name).ok_or_else(|| {
            not_native(format_args!("the architecture `{name}`"), &Architecture::listing(name))
        }),
    }
}

/// Reads all of a `PretrainedCfg` but its classes.
fn preprocess(keys: &mut Keys, arguments: &Arguments) -> Result<Preprocess, Error> {
    keys.inert(SOURCES);
    keys.inert(DESCRIPTIONS);
    keys.only("label_offset", &[0])?;

    let [channels, height, width] = keys.or("input_size", [3, 224, 224])?;
    let channels = arguments.channels.unwrap_or(channels);
    if !matches!(channels, 1 | 3) {
        let key = if arguments.channels.is_some() { "model_args.in_chans" } else { "input_size" };
        return Err(unsupported(format_args!("an input of {channels} channels, as in `{key}`,")));
    }
    let is_fixed = keys.or("fixed_input_size", false)? && !arguments.takes_any_size;
    let crop @ [height, width] = match arguments.size {
        Some(size) if is_fixed || size == [height, width] => size,
        Some(size) => {
            return Err(unsupported(format_args!(
                "`model_args.img_size` of {size:?} with another `input_size`"
            )));
        }
        None => [height, width],
    };

    let share = keys.or("crop_pct", 0.875)?;
    let size = crop.map(|side| (side as f64 / share) as usize);
    let resize = match keys.choice("crop_mode", &[("center", false), ("squash", true)])? {
        Some(true) => Resize::Exact(size),
        _ if height == width => Resize::ShortSide(size[0]),
        _ => {
            return Err(
                keys.unsupported("crop_mode", format_args!("\"center\" for an `input_size` of {crop:?}"))
            );
        }
    };
    let filter = keys.choice("interpolation", &FILTERS)?.unwrap_or(Filter::Bicubic);
    let builder = Preprocess::builder(resize).filter(filter).center_crop(crop);
    builder.clone().build().map_err(|error| wrong(format!("`input_size` and `crop_pct`: {error}")))?;

    let mean = keys.per_channel("mean", channels, &Preprocess::IMAGENET_MEAN)?;
    let std = keys.per_channel("std", channels, &Preprocess::IMAGENET_STD)?;
    builder.normalize(&mean, &std).build().map_err(|error| wrong(format!("`mean` and `std`: {error}")))
}

impl Classes {
    fn read(keys: &mut Keys) -> Result<Self, Error> {
        let key = if keys.peek("label_names").is_some() { "label_names" } else { "labels" };
        let is_list = !keys.peek(key).is_some_and(Value::is_object);
        let names = match is_list {
            true => keys.get::<Vec<Name>>(key)?.map(|names| names.into_iter().enumerate().collect()),
            false => keys.get(key)?,
        };
        Ok(Self {
            count: keys.at_most("num_classes", MAX_CLASSES)?,
            names: names.filter(|names: &BTreeMap<_, _>| !names.is_empty()),
            is_list,
            descriptions: keys.get("label_descriptions")?,
        })
    }

    fn labels(self, count: usize) -> Result<Vec<String>, Error> {
        let Some(mut names) = self.names.filter(|_| count > 0) else { return Ok(imagenet::names(count)) };
        let named = names.last_key_value().map_or(0, |(last, _)| last.saturating_add(1));
        if named > count || self.is_list && named < count {
            return Err(wrong(format!("`label_names` is for {named} classes, but `num_classes` is {count}")));
        }
        let descriptions = self.descriptions.unwrap_or_default();
        let name = |index: usize| names.remove(&index).map_or_else(|| index.to_string(), String::from);
        Ok((0..count).map(name).map(|name| descriptions.get(&name).cloned().unwrap_or(name)).collect())
    }
}

/// A network's layers for so many classes.
pub(crate) type Layers = Box<dyn Fn(usize) -> Sequential>;
