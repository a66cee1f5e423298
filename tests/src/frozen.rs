//! Partly frozen networks against PyTorch. `fixtures/make_frozen.py` made the expected values.

use fatwood::nn::{Network, Weights};
use fatwood::trainer::{Mode, Model};

use crate::pytorch::{layers, values};
use crate::{assert_close, fixture};

const CASES: [(&str, &[&str]); 3] = [
    ("prefix", &["0.", "3.", "5.shortcut."]),
    ("middle", &["3.", "5.main.0.", "5.shortcut.1.", "7.", "11.", "12."]),
    ("halves", &["0.0.weight", "0.1.bias", "7.weight", "12.bias"]),
];

#[test]
fn outputs_gradients_and_statistics_match() {
    let expected = Weights::open(fixture("frozen.safetensors")).unwrap();
    let [x, dy] = ["x", "dy"].map(|key| values(&expected, key));
    // One network for all cases, so that a plan or packed weights that are out of date would show.
    let mut network = Network::new(layers("residual"), &x.shape()[1..], 0).unwrap();
    for (case, frozen) in CASES {
        let compare = |key: &str, got: &[f32]| {
            let key = format!("{case}/{key}");
            assert_close(got, values(&expected, &key).as_slice().unwrap(), 2e-5, 1.0, &key);
        };
        network.freeze(|key| frozen.iter().any(|start| key.starts_with(start)));
        network.forward(x.view(), Mode::Train { seed: 0 }).unwrap();
        network.load(&expected).unwrap();
        network.memory_mut().gradient_mut().fill(0.0);
        compare("y", network.forward(x.view(), Mode::Train { seed: 0 }).unwrap().as_slice().unwrap());

        let mut end = network.memory().len();
        network
            .backward_in_parts(x.view(), dy.view(), &mut |memory, part| {
                assert_eq!(std::mem::replace(&mut end, part.start), part.end, "{case}");
                for (key, param) in memory.params().filter(|(_, param)| part.contains(&param.range().start)) {
                    compare(key, &memory.gradient()[param.range()]);
                }
            })
            .unwrap();
        assert_eq!(end, 0, "{case}");
        for (key, tensor) in
            network.tensors().unwrap().iter().filter(|(key, _)| !network.memory().contains(key))
        {
            let mut got = vec![0.0; tensor.shape().iter().product()];
            tensor.read_f32_into(&mut got).unwrap();
            compare(key, &got);
        }
    }
}
