//! The functions of each element as ONNX's operators.

use std::f32::consts::{FRAC_2_PI, SQRT_2};

use fatwood_graph::ops::{Binary, OnnxAttribute, Unary};
use rten_onnx::onnx::DataType;

use super::builder::{Builder, int};

pub(super) fn unary(file: &mut Builder, x: &str, op: Unary) -> String {
    let alpha = |value: f32| [("alpha", OnnxAttribute::Float(value))];
    let operator = match op {
        Unary::Abs => "Abs",
        Unary::Atan => "Atan",
        Unary::Clip(min, max) => {
            let [min, max] = [min, max].map(|bound| file.floats(&[], &[bound]));
            return file.op("Clip", &[x, &min, &max], &[]);
        }
        Unary::Cos => "Cos",
        Unary::Erf => "Erf",
        Unary::Exact => "Identity",
        Unary::Exp => "Exp",
        Unary::Floor => "Floor",
        Unary::Gelu => {
            let scaled = with_scalar(file, "Div", x, SQRT_2);
            return gelu(file, x, "Erf", &scaled);
        }
        Unary::GeluTanh => {
            let cube = with_scalar(file, "Pow", x, 3.0);
            let cubic = with_scalar(file, "Mul", &cube, Unary::CUBIC as f32);
            let sum = file.op("Add", &[x, &cubic], &[]);
            let scaled = with_scalar(file, "Mul", &sum, FRAC_2_PI.sqrt());
            return gelu(file, x, "Tanh", &scaled);
        }
        Unary::HardSigmoid => return file.op("HardSigmoid", &[x], &alpha(1.0 / 6.0)),
        Unary::HardSwish => "HardSwish",
        Unary::LeakyRelu(slope) => return file.op("LeakyRelu", &[x], &alpha(slope)),
        Unary::Log => "Log",
        Unary::Relu => "Relu",
        Unary::Round => "Round",
        Unary::Sigmoid => "Sigmoid",
        Unary::Sign => "Sign",
        Unary::Silu => {
            let gate = file.op("Sigmoid", &[x], &[]);
            return file.op("Mul", &[x, &gate], &[]);
        }
        Unary::Sin => "Sin",
        Unary::Softplus => "Softplus",
        Unary::Sqrt => "Sqrt",
        Unary::Tanh => "Tanh",
    };
    file.op(operator, &[x], &[])
}

pub(super) fn binary(file: &mut Builder, operands: &[&str], op: Binary) -> String {
    let operator = match op {
        Binary::Add => "Add",
        Binary::Sub => "Sub",
        Binary::Mul => "Mul",
        Binary::Div => "Div",
        Binary::Rem => return file.op("Mod", operands, &[("fmod", int(1))]),
        Binary::Pow => "Pow",
        Binary::Max => "Max",
        Binary::Min => "Min",
        Binary::Equal | Binary::Less => {
            let truth = file.op(if op == Binary::Equal { "Equal" } else { "Less" }, operands, &[]);
            return file.cast(&truth, DataType::FLOAT);
        }
        Binary::Mask => {
            let condition = file.cast(operands[1], DataType::BOOL);
            let zero = file.floats(&[], &[0.0]);
            return file.op("Where", &[&condition, operands[0], &zero], &[]);
        }
    };
    file.op(operator, operands, &[])
}

fn with_scalar(file: &mut Builder, operator: &str, x: &str, scalar: f32) -> String {
    let scalar = file.floats(&[], &[scalar]);
    file.op(operator, &[x, &scalar], &[])
}

/// `x · (1 + curve(scaled)) / 2`, in the order that PyTorch writes it, which runtimes know how to fuse.
fn gelu(file: &mut Builder, x: &str, curve: &str, scaled: &str) -> String {
    let curve = file.op(curve, &[scaled], &[]);
    let gate = with_scalar(file, "Add", &curve, 1.0);
    let twice = file.op("Mul", &[x, &gate], &[]);
    with_scalar(file, "Mul", &twice, 0.5)
}
