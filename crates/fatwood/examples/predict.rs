//! Labels a photo with a ResNet from Hugging Face: `predict PHOTO`.

fn main() -> Result<(), fatwood::trainer::BoxError> {
    let photo = std::env::args_os().nth(1).ok_or("give the path of a photo")?;
    let model = fatwood::models::Classifier::open("hf:timm/resnet18.a1_in1k")?;
    for guess in model.label_file(photo)?.top(5) {
        println!("{:5.1}%  {}", 100.0 * guess.prob, guess.label);
    }
    Ok(())
}
