//! Products in `f16`. Debian 12's software driver has no matrix units, and is only seen to be refused; Mesa 26 has them.

use fatwood_gpu::{Bindings, ErrorKind, Outputs, Program, Session, Weights};
use fatwood_graph::ops;

use crate::case::Case;
use crate::edges::{conv, node, square};
use crate::{OnGpu, request};

#[test]
fn matrix_units_are_exact_on_halves_and_keep_tiny_gradients_or_else_are_refused() {
    let gpu = match request().f16(true).open() {
        Ok(gpu) => gpu,
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Refused, "{error}");
            return assert!(error.to_string().contains("offers no matrix units"), "{error}");
        }
    };
    let linear = |rows, columns, depth| node(ops::Linear, &[&[rows, depth], &[columns, depth]]);
    for graph in [
        linear(68, 60, 36),
        linear(4, 64, 520),
        linear(65, 63, 17),
        conv([2, 4, 9, 8], 8, square(3, 2, 1), 1),
    ] {
        let mut case = Case::new(&graph, 3);
        for number in case.inputs.iter_mut().flatten().chain(&mut case.weights) {
            *number = (*number * 512.0).round() / 512.0;
        }
        case.check(&graph, &mut OnGpu::new(gpu.clone()), &case.interpret(|_| 0.0, |_| 0.0));

        // The smallest `f16` is 2⁻²⁴.
        let program = Program::for_training(&gpu, graph).unwrap();
        let [plain, tiny] = [1.0, 0.5_f32.powi(60)].map(|factor| {
            let mut memory = case.memory();
            memory.gradient_mut().fill(0.0);
            let mut session = Session::new(&gpu);
            let model = Bindings { weights: Weights::Memory(&memory), state: &[] };
            session.forward(&program, &model, |_| &[], 0, &mut Outputs::new()).unwrap();
            let slope: Vec<_> = case.inputs[0].iter().map(|slope| slope * factor).collect();
            session.backward(&program, &mut memory, |_| &slope).unwrap();
            memory.gradient().iter().map(|sum| sum / factor).collect::<Vec<_>>()
        });
        assert!(plain == tiny);
    }
}
