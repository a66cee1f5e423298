//! Clipping and the built-in optimizers: one pass over each page of the rows, whatever the parameters' settings.

use fatwood_graph::Span;
use fatwood_trainer::device::{Clipping, Rule};

use super::reduce::{Combine, Reduction};
use super::status;
use crate::code::{Builder, Home, RowPages, Stage};
use crate::kernel::{Element, Kernel};
use crate::slot::{ARRAYS, Area, RowId, Slot};

/// The floats in each entry of the table of settings. The first entry is the whole update's, and then each parameter has
/// one.
pub(crate) const ENTRY: usize = 12;
/// A parameter is cut into blocks of so many weights, and a table says where each lies.
const BLOCK: usize = 256;

/// The first entry: the kind of clipping, and its limit.
pub(crate) fn header(clip: Option<Clipping>) -> [f32; ENTRY] {
    match clip {
        None => entry(&[]),
        Some(Clipping::Norm(limit)) => entry(&[1.0, limit]),
        Some(Clipping::Value(limit)) => entry(&[2.0, limit]),
    }
}

/// A parameter's entry: the kind of rule, the rate, the decay through the gradient, epsilon, and then the kind's own.
pub(crate) fn settings(rule: Option<&Rule>) -> [f32; ENTRY] {
    let wide = f64::from;
    match rule {
        None => entry(&[]),
        Some(Rule::Sgd(step)) => {
            let [rate, decay, momentum] = [step.rate, step.weight_decay, step.momentum].map(wide);
            entry(&[1.0, rate, decay, 0.0, momentum, step.nesterov.into()])
        }
        Some(Rule::Adam(step)) => {
            let [first, second] = step.betas.map(|beta| 1.0 - beta.powf(step.step as f64));
            let [decay, shrink] = match step.decoupled {
                true => [0.0, 1.0 - step.rate * step.weight_decay],
                false => [step.weight_decay, 1.0],
            };
            let [beta1, beta2] = step.betas;
            let rate = step.rate / first;
            let unbias = second.sqrt().recip();
            let amsgrad = step.amsgrad.into();
            entry(&[2.0, rate, decay, step.epsilon, 1.0 - beta1, beta2, 1.0 - beta2, unbias, shrink, amsgrad])
        }
        Some(Rule::RmsProp(step)) => {
            let [rate, decay, epsilon, momentum] =
                [step.rate, step.weight_decay, step.epsilon, step.momentum].map(wide);
            entry(&[3.0, rate, decay, epsilon, momentum, step.alpha, 1.0 - step.alpha, step.centered.into()])
        }
        Some(Rule::Adagrad { step, start }) => {
            let [rate, decay, epsilon] = [step.rate, step.weight_decay, step.epsilon].map(wide);
            entry(&[4.0, rate, decay, epsilon, start.is_some().into(), start.map_or(0.0, wide)])
        }
    }
}

fn entry(numbers: &[f64]) -> [f32; ENTRY] {
    std::array::from_fn(|index| numbers.get(index).map_or(0.0, |&number| number as f32))
}

/// `locate(i)` gives a weight's place in the page and where its entry starts, or a place of -1 if there is no weight to
/// step.
const LOCATE: &str = "
fn locate(i: i32) -> vec2i {
    let block = i / 256 * 3;
    let at = i32(blocks(block)) + i % 256;
    let entry = i32(blocks(block + 2));
    return vec2i(select(-1, at, at < i32(blocks(block + 1)) && table(entry) != 0.0), entry);
}";

const STEP: &str = "
    let found = locate(i);
    let at = found.x;
    let entry = found.y;
    if at < 0 || status(STEPPED) == 0.0 { return; }
    var weight = weights(at);
    var g = gradient(at) * status(FACTOR);
    if table(0) == 2.0 { g = clamp(g, -table(1), table(1)); }
    g += table(entry + 2) * weight;
    let epsilon = table(entry + 3);
    let momentum = table(entry + 4);
    var change = g;
    switch i32(table(entry)) {
        case 1 {
            if momentum != 0.0 {
                let velocity = momentum * array0(at) + g;
                set_array0(at, velocity);
                change = select(velocity, g + momentum * velocity, table(entry + 5) != 0.0);
            }
        }
        case 2 {
            let mean = array0(at) + momentum * (g - array0(at));
            var square = table(entry + 5) * array1(at) + table(entry + 6) * g * g;
            set_array0(at, mean);
            set_array1(at, square);
            if table(entry + 9) != 0.0 { square = max(square, array2(at)); set_array2(at, square); }
            weight *= table(entry + 8);
            change = mean / (sqrt(square) * table(entry + 7) + epsilon);
        }
        case 3 {
            let is_centred = table(entry + 7) != 0.0;
            var variance = table(entry + 5) * array0(at) + table(entry + 6) * g * g;
            set_array0(at, variance);
            if is_centred {
                let mean = array1(at) + table(entry + 6) * (g - array1(at));
                set_array1(at, mean);
                variance = max(variance - mean * mean, 0.0);
            }
            change = g / (sqrt(variance) + epsilon);
            if momentum != 0.0 && is_centred { change += momentum * array2(at); set_array2(at, change); }
            if momentum != 0.0 && !is_centred { change += momentum * array1(at); set_array1(at, change); }
        }
        default {
            let sum = select(array0(at), table(entry + 5), momentum != 0.0) + g * g;
            set_array0(at, sum);
            change = g / (sqrt(sum) + epsilon);
        }
    }
    set_weights(at, weight - table(entry + 1) * change);
    set_gradient(at, 0.0);";

/// One thread decides whether the update goes ahead, and how far it is clipped.
const DECIDE: &str = "
    var sum = 0.0;
    for (var page = 0; page < p.pages && table(0) != 0.0; page++) { sum += squares(page); }
    let norm = sqrt(sum);
    set_status(NORM, norm);
    set_status(FACTOR, select(1.0, min(table(1) / (norm + 1.0e-6), 1.0), table(0) == 1.0));
    set_status(STEPPED, select(0.0, 1.0, is_finite(sum) && is_finite(status(LOSS)) && status(NODE) == 0.0));";

fn row(row: RowId, page: usize) -> Slot {
    Slot { area: Area::Row { row, page, changes: true }, start: 0 }
}

/// Adds the stage that multiplies the gradient by a factor, and returns the slot of that.
pub(crate) fn keep(builder: &mut Builder, rows: &RowPages) -> Slot {
    let factor = builder.tensor(Home::Inbox, 1);
    builder.stage = Stage::Keep;
    for (page, range) in rows.pages.iter().enumerate() {
        let kernel = Kernel::new().reads("factor", factor).writes("gradient", row(RowId::Gradient, page));
        let body = "if factor(0) == 0.0 { set_gradient(i, 0.0); } else { set_gradient(i, gradient(i) * factor(0)); }";
        builder.launch(kernel.for_each(range.len(), body));
    }
    factor
}

/// Adds the stages of an update, and returns the slot of its table.
pub(crate) fn lower(builder: &mut Builder, rows: &RowPages, status: Slot) -> Slot {
    let params = rows.offsets.len() - 1;
    let table = builder.tensor(Home::Inbox, (1 + params) * ENTRY);
    let squares = builder.scratch(rows.pages.len().max(1));
    let mut pages = Vec::new();
    for (page, range) in rows.pages.iter().enumerate() {
        let within = (0..params).filter(|&param| range.contains(&rows.offsets[param]));
        let blocks = within.flat_map(|param| {
            let end = rows.range(param).end - range.start;
            rows.range(param).step_by(BLOCK).map(move |start| [start - range.start, end, (1 + param) * ENTRY])
        });
        let blocks: Vec<_> = blocks.flatten().map(|word| word as u32).collect();
        let len = blocks.len() / 3 * BLOCK;
        let kernel =
            Kernel::new().reads_as("blocks", builder.words(blocks), Element::Word).reads("table", table);
        pages.push((kernel.writes("gradient", row(RowId::Gradient, page)).with(LOCATE), len));
    }

    builder.stage = Stage::Norm;
    for (page, (kernel, len)) in pages.iter().enumerate() {
        let term =
            "let at = locate(i).x; if at < 0 { return vec4f(); } return vec4f(gradient(at) * gradient(at));";
        let span = Span { outer: 1, len: *len, inner: 1 };
        Reduction { span, combine: Combine::Sum, term, finish: "set_squares(0, total.x);" }
            .launch(builder, kernel.clone().writes("squares", squares.at(page)));
    }

    builder.stage = Stage::Update;
    let places = format!(
        "const LOSS = {}; const NORM = {}; const FACTOR = {}; const STEPPED = {}; const NODE = {};",
        status::LOSS,
        status::NORM,
        status::FACTOR,
        status::STEPPED,
        status::NODE
    );
    let kernel = Kernel::new().reads("table", table).reads("squares", squares).writes("status", status);
    builder.launch(kernel.int("pages", pages.len()).with(&places).for_each(1, DECIDE));
    for (page, (kernel, len)) in pages.into_iter().enumerate() {
        let kernel = kernel.writes("weights", row(RowId::Weights, page)).reads("status", status);
        let with_array = |kernel: Kernel, number| {
            kernel.writes(&format!("array{number}"), row(RowId::Array(number), page))
        };
        builder.launch((0..ARRAYS).fold(kernel, with_array).with(&places).for_each(len, STEP));
    }
    table
}
