//! Prints the mean brightness of each class of Fashion-MNIST.

use fatwood_datasets::{Error, Split, load};

fn main() -> Result<(), Error> {
    let data = load("fashion-mnist", Split::Test)?;
    let images = data.images.as_u8()?;
    for (class, name) in (0..).zip(&data.classes) {
        let own = images.outer_iter().zip(&data.labels).filter(|&(_, &label)| label == class);
        let means: Vec<_> = own.filter_map(|(image, _)| image.mapv(f64::from).mean()).collect();
        println!(
            "{name}: {} images, brightness {:.0}",
            means.len(),
            means.iter().sum::<f64>() / means.len() as f64
        );
    }
    Ok(())
}
