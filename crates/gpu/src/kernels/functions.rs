//! The functions of one and of two numbers, as WGSL expressions.

use std::fmt::Write;

use fatwood_graph::ops::{Binary, Unary};

use crate::kernel::Kernel;

/// What the expressions call.
pub(super) const FUNCTIONS: &str = include_str!("functions.wgsl");

/// The activations that can end a product or a normalization. Their settings here mean nothing.
const FUSED: [Unary; 8] = [
    Unary::Relu,
    Unary::Gelu,
    Unary::Silu,
    Unary::Clip(0.0, 0.0),
    Unary::HardSwish,
    Unary::HardSigmoid,
    Unary::Sigmoid,
    Unary::LeakyRelu(0.0),
];

/// A function of `x`, and `dy` times its derivative. There `x` is the output, if the graph's gradient reads that.
///
/// They may use what [`with_settings`] gives.
pub(super) fn unary(op: Unary) -> [&'static str; 2] {
    match op {
        Unary::Abs => ["abs(x)", "dy * sign(x)"],
        Unary::Atan => ["atan(x)", "dy / (1.0 + x * x)"],
        Unary::Clip(..) => ["clip(x, p.low, p.high)", "dy * inside(x, p.low, p.high)"],
        Unary::Cos => ["cos(x)", "-dy * sin(x)"],
        Unary::Erf => {
            ["sign(x) * abs(2.0 * normal(1.4142135 * abs(x)) - 1.0)", "dy * 1.1283792 * exp(-x * x)"]
        }
        Unary::Exact => ["x", "dy"],
        Unary::Exp => ["exp(x)", "dy * x"],
        Unary::Floor => ["floor(x)", "0.0"],
        Unary::Gelu => ["x * normal(x)", "dy * (normal(x) + x * bell(x))"],
        Unary::GeluTanh => [
            "x * tanh_gate(x)",
            "dy * tanh_gate(x) * (1.0 + x * tanh_gate(-x) * 1.5957691 * (1.0 + 0.134145 * x * x))",
        ],
        Unary::HardSigmoid => ["hard_sigmoid(x)", "dy * inside(x, 0.0, 1.0) / 6.0"],
        Unary::HardSwish => {
            ["x * hard_sigmoid(x)", "dy * (hard_sigmoid(x) + inside(x, -3.0, 3.0) * x / 6.0)"]
        }
        Unary::LeakyRelu(_) => ["select(x * p.low, x, x > 0.0)", "select(dy * p.low, dy, x > 0.0)"],
        Unary::Log => ["log(x)", "dy / x"],
        Unary::Relu => ["select(max(x, 0.0), x, is_nan(x))", "select(dy, 0.0, x <= 0.0)"],
        Unary::Round => ["round(x)", "0.0"],
        Unary::Sigmoid => ["sigmoid(x)", "dy * x * (1.0 - x)"],
        Unary::Sign => ["sign(x)", "0.0"],
        Unary::Silu => ["x * sigmoid(x)", "dy * sigmoid(x) * (1.0 + x * sigmoid(-x))"],
        Unary::Sin => ["sin(x)", "dy * cos(x)"],
        Unary::Softplus => ["max(x, 0.0) + log_1p(exp(-abs(x)))", "dy * sigmoid(x)"],
        Unary::Sqrt => ["sqrt(x)", "0.5 * dy / x"],
        Unary::Tanh => ["hyperbolic(x)", "dy * (1.0 - x * x)"],
    }
}

/// A function of `a` and `b`.
pub(super) fn binary(op: Binary) -> &'static str {
    match op {
        Binary::Add => "a + b",
        Binary::Sub => "a - b",
        Binary::Mul => "a * b",
        Binary::Div => "a / b",
        Binary::Rem => "left_over(a, b)",
        Binary::Pow => "power(a, b, p.nan)",
        Binary::Max => "larger(a, b)",
        Binary::Min => "smaller(a, b)",
        Binary::Equal => "select(0.0, 1.0, a == b)",
        Binary::Less => "select(0.0, 1.0, a < b)",
        Binary::Mask => "select(a, 0.0, b == 0.0)",
    }
}

/// Gives a kernel all that the expressions use.
pub(super) fn with_settings(kernel: Kernel, op: Option<Unary>) -> Kernel {
    let [low, high] = match op {
        Some(Unary::Clip(low, high)) => [low, high],
        Some(Unary::LeakyRelu(slope)) => [slope, 0.0],
        _ => [0.0; 2],
    };
    kernel.with(FUNCTIONS).float("low", low).float("high", high).float("nan", f32::NAN)
}

fn fused_number(op: Unary) -> Option<usize> {
    FUSED.iter().position(|fused| std::mem::discriminant(fused) == std::mem::discriminant(&op))
}

pub(super) fn can_be_fused(op: Unary) -> bool {
    fused_number(op).is_some()
}

/// Gives a kernel `activate(x)`, and `through_activation(x, dy)` for the gradient of its input `x`.
///
/// A number chooses among them. All threads take the same branch, which costs less than compiling a kernel for each.
pub(super) fn with_activation(kernel: Kernel, op: Option<Unary>) -> Kernel {
    let mut forward = String::new();
    let mut backward = String::new();
    for (number, fused) in FUSED.into_iter().enumerate() {
        let [function, gradient] = unary(fused);
        let kept = if fused.gradient_reads_output() { function } else { "x" };
        _ = writeln!(forward, "case {number} {{ return {function}; }}");
        _ = writeln!(backward, "case {number} {{ let kept = {kept}; let x = kept; return {gradient}; }}");
    }
    let number = op.map_or(FUSED.len(), |op| fused_number(op).expect("only what can be fused is"));
    with_settings(kernel, op).int("activation", number).with(&format!(
        "fn activate(x: f32) -> f32 {{ switch p.activation {{ {forward} default {{ return x; }} }} }}
        fn through_activation(x: f32, dy: f32) -> f32 {{ switch p.activation {{ {backward} default {{ return dy; }} }} }}"
    ))
}
