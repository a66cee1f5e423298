//! Moves two parameters towards 3, with an optimizer that sees only the flat rows.

use fatwood_param_memory::{Error, Memory};

fn main() -> Result<(), Error> {
    let mut memory = Memory::new();
    let params = [memory.add("weight", [2, 2])?, memory.add("bias", [1, 2])?];
    for _ in 0..20 {
        for param in params {
            let slope = &memory.view(param) - 3.0;
            memory.gradient_view_mut(param).assign(&slope);
        }
        let (weights, gradient) = memory.rows_mut();
        weights.iter_mut().zip(gradient).for_each(|(weight, slope)| *weight -= 0.5 * *slope);
    }
    println!("{:.1?}", memory.weights());
    Ok(())
}
