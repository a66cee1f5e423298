//! Fine-tunes ResNet-18 on a folder for each class, and labels a new picture: `fine_tune PHOTOS NEW.jpg`.

use fatwood::models::Classifier;
use fatwood::runs::Training;
use fatwood::trainer::BoxError;

fn main() -> Result<(), BoxError> {
    let [_, photos, picture] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: fine_tune PHOTOS NEW.jpg".into());
    };
    let run = Training::new("hf:timm/resnet18.a1_in1k", photos).run()?;
    let prediction = Classifier::open(&run.folder)?.label_file(picture)?;
    println!("{picture} is a {}; see {}", prediction.top(1)[0].label, run.report.display());
    Ok(())
}
