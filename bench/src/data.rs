use anyhow::{Result, bail};
use fatwood::datasets::{self, Loader, Preprocess, Resize, Split};

use crate::timing::seconds_per_call;

/// Seconds for one row of `data.py`.
pub(crate) fn row(name: &str, path: &str, threads: usize) -> Result<f64> {
    let load = || Ok(datasets::load(path, Split::Train)?);
    match name {
        "load" => seconds_per_call(5, load),
        "u8" => {
            let data = load()?;
            seconds_per_call(5, || Ok(datasets::normalize(data.images.as_u8()?, &[1, 2])?))
        }
        "f32" => {
            let images = load()?.images.as_u8()?.mapv(f32::from);
            seconds_per_call(5, || Ok(datasets::normalize(images.view(), &[1, 2])?))
        }
        "folder" => {
            let steps = Preprocess::builder(Resize::ShortSide(256)).center_crop([224, 224]);
            let steps = steps.normalize(&Preprocess::IMAGENET_MEAN, &Preprocess::IMAGENET_STD).build()?;
            let photos = Loader::new().open_split(path, Split::Train)?;
            // With no cache, every epoch decodes every file, as the peers do.
            let batches = photos.batches(16).preprocess(steps).shuffle(true).threads(threads).cache(0);
            seconds_per_call(3, || Ok(batches.epoch(0)?.try_for_each(|batch| batch.map(drop))?))
        }
        _ => bail!("there is no row `{name}`"),
    }
}
