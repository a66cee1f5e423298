//! The built-in losses, with their gradients.

use fatwood_graph::Span;
use fatwood_trainer::device::{Formula, Term};

use super::functions::FUNCTIONS;
use super::reduce::{Combine, Reduction, row_totals};
use super::status;
use crate::code::{Builder, Home, Stage};
use crate::kernel::{Element, Kernel};
use crate::slot::Slot;

/// What the host fills for a loss.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Given {
    /// A number for each output.
    pub targets: Slot,
    /// See [`settings`].
    pub settings: Slot,
}

/// The numbers that tell the kernels which loss to compute. The gradient is multiplied by `share`.
pub(crate) fn settings(formula: Formula, share: f32) -> [f32; 4] {
    let (kind, setting) = match formula.term {
        Term::CrossEntropy => (0.0, 0.0),
        Term::Squared => (1.0, 0.0),
        Term::Absolute => (2.0, 0.0),
        Term::Huber { delta } => (3.0, delta),
        Term::Binary { positive_weight } => (4.0, positive_weight),
    };
    [kind, setting as f32, formula.scale as f32, formula.scale as f32 * share]
}

/// Each element's loss and slope. A row's total has its largest logit, the sum of its exponentials, and its mass.
const TERM: &str = "
    let output = outputs(i);
    let aim = targets(i);
    let gap = output - aim;
    let setting = settings(1);
    var loss = 0.0;
    var slope = 0.0;
    switch i32(settings(0)) {
        case 0 {
            let row = row_total(i / p.width * 4);
            let shortfall = row.x - output;
            loss = select(aim * (log(row.y) + shortfall), 0.0, aim == 0.0 && !is_nan(output));
            slope = exp(-shortfall) / row.y * row.z - aim;
        }
        case 1 { loss = gap * gap; slope = 2.0 * gap; }
        case 2 { loss = abs(gap); slope = sign(gap); }
        case 3 { slope = clip(gap, -setting, setting); loss = slope * (gap - 0.5 * slope); }
        default {
            let yes = setting * aim;
            let no = 1.0 - aim;
            loss = (yes + no) * log_1p(exp(-abs(output))) + yes * larger(-output, 0.0) + no * larger(output, 0.0);
            slope = no * sigmoid(output) - yes * sigmoid(-output);
        }
    }
    set_gradient(i, slope * settings(3));
    return vec4f(loss);";

/// Adds the stages that score `outputs`, which have so many rows and columns, and write their `gradient`.
pub(crate) fn lower(
    builder: &mut Builder,
    [outputs, gradient, status]: [Slot; 3],
    shape: [usize; 2],
) -> Given {
    let len = shape[0] * shape[1];
    let given = Given { targets: builder.tensor(Home::Inbox, len), settings: builder.tensor(Home::Inbox, 4) };
    let kernel = Kernel::new().reads("outputs", outputs).reads("targets", given.targets);
    builder.stage = Stage::Softmax;
    let term = "return vec4f(outputs(i), 1.0, targets(i), 0.0);";
    let totals = row_totals(builder, kernel.clone(), shape, Combine::Exponentials, term);

    builder.stage = Stage::Loss;
    let kernel = kernel.reads_as("row_total", totals, Element::Vector).reads("settings", given.settings);
    let kernel = kernel.writes("gradient", gradient).writes("status", status).int("width", shape[1]);
    let finish = &format!("set_status({}, total.x * settings(2));", status::LOSS);
    Reduction { span: Span { outer: 1, len, inner: 1 }, combine: Combine::Sum, term: TERM, finish }
        .launch(builder, kernel.with(FUNCTIONS));
    given
}
