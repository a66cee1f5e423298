// WGSL promises little of its own `tanh`, `pow` and `log` near their edges, and has no error function.

fn clip(x: f32, low: f32, high: f32) -> f32 { return select(min(max(x, low), high), x, is_nan(x)); }
fn inside(x: f32, low: f32, high: f32) -> f32 { return select(0.0, 1.0, low < x && x < high); }
fn hard_sigmoid(x: f32) -> f32 { return clip(x / 6.0 + 0.5, 0.0, 1.0); }

fn sigmoid(x: f32) -> f32 {
    let small = exp(-min(abs(x), 100.0));
    return select(select(1.0, small, x < 0.0) / (1.0 + small), x, is_nan(x));
}

// ln(1 + x), for x from 0 to 1.
fn log_1p(x: f32) -> f32 {
    return select(log(1.0 + x), x * (1.0 - x * (0.5 - x * (1.0 / 3.0 - x * 0.25))), x < 0.03);
}

// The density of the standard normal distribution.
fn bell(x: f32) -> f32 { return 0.39894228 * exp(-0.5 * min(x * x, 200.0)); }

// That distribution, by formula 7.1.26 of Abramowitz and Stegun.
fn normal(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.23164189 * abs(x));
    let tail = bell(x) * t * (0.31938153 + t * (-0.35656378 + t * (1.7814779 + t * (-1.821256 + t * 1.3302744))));
    return select(1.0 - tail, tail, x < 0.0);
}

// Its approximation: (1 + tanh(u)) / 2 is sigmoid(2u).
fn tanh_gate(x: f32) -> f32 { return sigmoid(1.5957691 * x * (1.0 + 0.044715 * x * x)); }

fn hyperbolic(x: f32) -> f32 {
    let square = x * x;
    let near = x * (1.0 + square * (-1.0 / 3.0 + square * (2.0 / 15.0 + square * (-17.0 / 315.0 + square * 62.0 / 2835.0))));
    return select(2.0 * sigmoid(2.0 * x) - 1.0, near, abs(x) < 0.3);
}

// `nan` is one, which WGSL cannot write.
fn power(a: f32, b: f32, nan: f32) -> f32 {
    if b == 0.0 { return 1.0; }
    if b == 1.0 { return a; }
    if b == 2.0 { return a * a; }
    if a == 0.0 { return select(1.0 / abs(a), 0.0, b > 0.0); }
    let size = pow(abs(a), b);
    if a > 0.0 { return size; }
    return select(select(size, -size, fract(0.5 * b) != 0.0), nan, fract(b) != 0.0 || is_nan(a));
}

// A division may be off in its last digits, so the quotient is put right by what it leaves.
fn left_over(a: f32, b: f32) -> f32 {
    let divisor = abs(b);
    var left = fma(-trunc(abs(a) / divisor), divisor, abs(a));
    if left < 0.0 { left += divisor; } else if left >= divisor { left -= divisor; }
    return select(left, -left, a < 0.0);
}
