use anyhow::Result;
use candle_core::{DType, Device, Module, Tensor};
use candle_nn::{AdamW, Conv2dConfig, Optimizer, ParamsAdamW, VarBuilder, VarMap, conv2d, linear, loss, seq};

use crate::{BATCH, BLOCKS, Net, SAMPLES, Step, below};

const CPU: &Device = &Device::Cpu;

pub(crate) fn training(net: Net) -> Result<Step> {
    let vars = VarMap::new();
    let root = VarBuilder::from_varmap(&vars, DType::F32, CPU);
    let pool = |x: &Tensor| x.relu()?.max_pool2d(2);
    let same = Conv2dConfig { padding: 1, ..Default::default() };
    let features = match net {
        Net::Mlp => {
            seq().add_fn(|x| x.flatten_from(1)).add(linear(784, 256, root.pp(0))?).add_fn(Tensor::relu)
        }
        Net::Convnet => seq()
            .add(conv2d(1, 32, 3, same, root.pp(0))?)
            .add_fn(pool)
            .add(conv2d(32, 64, 3, same, root.pp(1))?)
            .add_fn(pool)
            .add_fn(|x| x.flatten_from(1)),
    };
    let model = features
        .add(linear(if net == Net::Mlp { 256 } else { 3136 }, 128, root.pp(2))?)
        .add_fn(Tensor::relu)
        .add(linear(128, 10, root.pp(3))?);
    let mut adam = AdamW::new(vars.all_vars(), ParamsAdamW { weight_decay: 0.0, ..Default::default() })?;
    let images = Tensor::rand(0_f32, 1.0, (SAMPLES, 1, 28, 28), CPU)?;
    let labels = Tensor::new(below(SAMPLES, 10), CPU)?;
    Ok(Box::new(move || {
        let rows = Tensor::new(below(BATCH, SAMPLES), CPU)?;
        let logits = model.forward(&images.index_select(&rows, 0)?)?;
        let loss = loss::cross_entropy(&logits, &labels.index_select(&rows, 0)?)?;
        adam.backward_step(&loss)?;
        Ok(loss.to_scalar()?)
    }))
}

/// Plain tensors rather than variables, so that nothing is recorded for a backward pass.
fn random(shape: &[usize]) -> Result<(Tensor, Option<Tensor>)> {
    let bound = (shape[1..].iter().product::<usize>() as f32).powf(-0.5);
    Ok((Tensor::rand(-bound, bound, shape, CPU)?, Some(Tensor::rand(-bound, bound, shape[0], CPU)?)))
}

fn conv(inputs: usize, outputs: usize, size: usize, stride: usize) -> Result<candle_nn::Conv2d> {
    let (weight, bias) = random(&[outputs, inputs, size, size])?;
    Ok(candle_nn::Conv2d::new(weight, bias, Conv2dConfig { padding: size / 2, stride, ..Default::default() }))
}

pub(crate) fn resnet18() -> Result<Step> {
    // Pooling has no padding of its own. After a ReLU, zeros do as well as minus infinity.
    let pool =
        |x: &Tensor| x.relu()?.pad_with_zeros(2, 1, 1)?.pad_with_zeros(3, 1, 1)?.max_pool2d_with_stride(3, 2);
    let mut model = seq().add(conv(3, 64, 7, 2)?).add_fn(pool);
    for (width, stride) in BLOCKS {
        let first = conv(width / stride, width, 3, stride)?;
        let second = conv(width, width, 3, 1)?;
        let down = (stride > 1).then(|| conv(width / stride, width, 1, stride)).transpose()?;
        model = model
            .add_fn(move |x| (x.apply(&first)?.relu()?.apply(&second)? + x.apply(&down.as_ref())?)?.relu());
    }
    let (weight, bias) = random(&[1000, 512])?;
    let model = model.add_fn(|x| x.flatten_from(2)?.mean(2)).add(candle_nn::Linear::new(weight, bias));
    let image = Tensor::rand(0_f32, 1.0, (1, 3, 224, 224), CPU)?;
    Ok(Box::new(move || Ok(model.forward(&image)?.sum_all()?.to_scalar()?)))
}
