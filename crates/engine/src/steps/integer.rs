//! Rounding to bytes, and products of bytes.

use fatwood_graph::{DType, Value, ValueId, Window, ops};
use fatwood_kernels::{Image, IntegerConv, Levels, Stored, StoredMut};

use super::conv::{image, too_large, window};
use super::step::{Site, Step, Unfit};
use crate::call::Call;

fn levels(levels: ops::Levels) -> Levels {
    Levels::new(levels.scale, levels.zero)
}

/// How a value lies in its floats.
#[derive(Clone, Copy)]
struct Storage {
    bytes: Option<Levels>,
    len: usize,
}

impl Storage {
    fn of(value: &Value) -> Self {
        let bytes = if let DType::U8(own) = value.dtype { Some(levels(own)) } else { None };
        Self { bytes, len: value.size() }
    }

    fn read<'a>(self, call: &Call<'a>, value: ValueId) -> Stored<'a> {
        match self.bytes {
            Some(levels) => Stored::Bytes(&bytemuck::cast_slice(call.read(value))[..self.len], levels),
            None => Stored::Floats(call.read(value)),
        }
    }

    fn write(self, floats: &mut [f32]) -> StoredMut<'_> {
        match self.bytes {
            Some(_) => StoredMut::Bytes(&mut bytemuck::cast_slice_mut(floats)[..self.len]),
            None => StoredMut::Floats(floats),
        }
    }
}

pub(super) fn quantize(site: &Site, op: &ops::Quantize) -> Step {
    let [x] = site.inputs();
    let levels = levels(op.0);
    let output = Storage::of(site.output());
    Step::new(move |call, [y, ..]| levels.quantize(call.cpu(), call.read(x), output.write(y)))
}

pub(super) fn product(site: &Site, op: &ops::IntegerProduct) -> Result<Step, Unfit> {
    let [x, weight] = site.inputs();
    let epilogue = site.node.epilogue;
    let kernel = kernel(site, op)?
        .activation(site.activation())
        .rounding(epilogue.product_levels.map(levels), epilogue.result_levels.map(levels));
    let input = Storage::of(&site.graph[x]);
    let addend = epilogue.addend.map(|addend| (addend, Storage::of(&site.graph[addend])));
    let output = Storage::of(site.output());
    let step = Step::new(move |call, [y, ..]| {
        let addend = addend.map(|(addend, storage)| storage.read(call, addend));
        kernel.forward(call.cpu(), input.read(call, x), &call.packed().conv, addend, output.write(y));
    });
    Ok(step.packing("int8", move |call, packed| {
        let scale = epilogue.scale.map(|scale| call.read(scale));
        let bias = epilogue.bias.map(|bias| call.read(bias));
        kernel.pack(call.cpu(), call.read(weight), scale, bias, &mut packed.conv);
    }))
}

fn kernel(site: &Site, op: &ops::IntegerProduct) -> Result<IntegerConv, Unfit> {
    let [x, weight] = site.inputs();
    let levels = levels(op.levels);
    let Some(slide) = op.window else {
        // Each row of a linear layer is a sample of one pixel.
        let pixel = |channels| Image { height: 1, width: 1, channels };
        let point = window(Window::new([1, 1], [1, 1], [0, 0]));
        let kernel =
            IntegerConv::new(pixel(site.width(x)), pixel(site.shape(weight)[0]), point, [1, 1], levels);
        return kernel.ok_or_else(|| "has over 2³² outputs".into());
    };
    IntegerConv::new(image(site.shape(x)), image(&site.output().shape), window(slide), slide.dilation, levels)
        .ok_or_else(|| too_large(slide, site.shape(x)))
}
