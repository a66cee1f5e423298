//! Lists the tensors of a Hugging Face model.

fn main() -> Result<(), fatwood_hub::Error> {
    for (name, tensor) in fatwood_hub::Hub::new().hf_model("timm/resnet18.a1_in1k")?.weights()?.iter() {
        println!("{name} {:?}", tensor.shape());
    }
    Ok(())
}
