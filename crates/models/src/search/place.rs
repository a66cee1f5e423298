//! Where the stores are, and which is a model's.

use std::path::{Path, PathBuf};
use std::{env, fs};

use fatwood_hub::Cached;
use fatwood_nn::DeviceKind;
use fatwood_trainer::Model;
use ndarray::{Array4, Axis};

use crate::{Embedder, Error, ErrorKind};

/// The most characters of a model's name in that of its store.
const MAX_NAME: usize = 64;

/// `FATWOOD_SEARCH_DIR`, or `fatwood/search` in the user's cache.
pub(super) fn usual_root() -> Result<PathBuf, Error> {
    let chosen = env::var_os("FATWOOD_SEARCH_DIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let homeless = || Error::new(ErrorKind::Files, "this user has no cache folder; set FATWOOD_SEARCH_DIR");
    chosen.or_else(|| Some(dirs::cache_dir()?.join("fatwood/search"))).ok_or_else(homeless)
}

/// The name and the path of each store. The root may be a folder of the user's, with other things in it.
fn stores(root: &Path) -> Vec<(String, PathBuf)> {
    let is_store = |name: &str| {
        name.rsplit_once('@')
            .is_some_and(|(_, key)| key.len() == 16 && key.bytes().all(|it| it.is_ascii_hexdigit()))
    };
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let mut stores: Vec<_> =
        entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect();
    stores.retain(|(name, path)| is_store(name) && path.is_dir());
    stores.sort();
    stores
}

pub(super) fn cached(root: &Path) -> Vec<Cached> {
    stores(root).into_iter().map(|(name, path)| Cached::new(format!("search:{name}"), path)).collect()
}

/// The model's store, which need not exist yet. It is named after the model, but found by the key alone.
pub(super) fn store_of(model: &Embedder, root: &Path) -> Result<PathBuf, Error> {
    let key = key(model)?;
    if let Some((_, path)) = stores(root).into_iter().find(|(name, _)| name.ends_with(&key)) {
        return Ok(path);
    }
    let name = model.backbone.name.as_deref().and_then(Path::file_name).unwrap_or("model".as_ref());
    let plain = |c: char| if c.is_alphanumeric() || c == '-' { c } else { '_' };
    let name: String = name.to_string_lossy().chars().take(MAX_NAME).map(plain).collect();
    Ok(root.join(format!("{name}@{key}")))
}

/// Two checksums that change with whatever changes the features: one of the weights, and one of all else.
fn key(model: &Embedder) -> Result<String, Error> {
    let backbone = &model.backbone;
    let mut weights = crc32fast::Hasher::new();
    if let Ok(network) = backbone.network() {
        for (key, tensor) in network.tensors()? {
            weights.update(key.as_bytes());
            match network.memory().get(&key).and_then(|values| values.to_slice()) {
                Some(values) => weights.update(bytemuck::cast_slice(values)),
                None => weights.update(&tensor.to_bytes()?),
            }
        }
    }
    // With no configuration, as for an ONNX file, what the model does is told by what it gives.
    if backbone.card.is_none() {
        let [channels, height, width] = model.preprocess().shape();
        let stripes = |(_, c, y, x)| ((c + 3 * y + 5 * x) % 17_usize) as f32 / 16.0;
        let features =
            model.embed_batch(Array4::from_shape_fn((1, channels, height, width), stripes).view())?;
        weights.update(bytemuck::cast_slice(&features.index_axis(Axis(0), 0).to_vec()));
    }
    let device = backbone.engine.device();
    let precision =
        if device.kind() == DeviceKind::GpuF16 { "f16".into() } else { device.cpu().precision().to_string() };
    let config = backbone.card.as_deref().map(|card| card.config_text());
    let rest = serde_json::json!([config, model.preprocess(), precision]);
    Ok(format!("{:08x}{:08x}", weights.finalize(), crc32fast::hash(rest.to_string().as_bytes())))
}
