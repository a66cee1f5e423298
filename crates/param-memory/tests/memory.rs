//! `Memory` against a plain list of named vectors.

use fatwood_param_memory::{Error, ErrorKind, Memory, Param};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

#[derive(Clone, Debug)]
enum Action {
    Add(u8, Vec<usize>),
    NameGradient(u8, u8),
    Write(u8, f32),
    Set(f32),
}

fn actions() -> impl Strategy<Value = Vec<Action>> {
    let action = prop_oneof![
        3 => (0..24_u8, vec(0..7_usize, 0..4)).prop_map(|(name, shape)| Action::Add(name, shape)),
        2 => (0..24_u8, 0..24_u8).prop_map(|(name, param)| Action::NameGradient(name, param)),
        4 => (0..24_u8, -9.0..9.0_f32).prop_map(|(name, value)| Action::Write(name, value)),
        1 => (-9.0..9.0_f32).prop_map(Action::Set),
    ];
    vec(action, 0..50)
}

struct Entry {
    name: String,
    gradient_names: Vec<String>,
    handle: Param,
    shape: Vec<usize>,
    weights: Vec<f32>,
    gradient: Vec<f32>,
}

fn kind<T>(result: Result<T, Error>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

fn ramp(first: f32, len: usize) -> Vec<f32> {
    (0..len).map(|i| first + i as f32).collect()
}

fn play(capacity: usize, prefix: &str, actions: Vec<Action>) -> (Memory, Vec<Entry>) {
    let mut memory = Memory::with_capacity(capacity).unwrap();
    let mut plain = Vec::<Entry>::new();
    for action in actions {
        let named = |number: u8| format!("{prefix}{number}");
        let find =
            |name: &String| plain.iter().position(|e| e.name == *name || e.gradient_names.contains(name));
        match action {
            Action::Add(name, shape) => {
                let name = named(name);
                let added = memory.add(&name, shape.clone());
                if find(&name).is_some() {
                    assert_eq!(kind(added), Some(ErrorKind::DuplicateName));
                    continue;
                }
                let handle = added.unwrap();
                let zeros = vec![0.0; shape.iter().product()];
                plain.push(Entry {
                    name,
                    gradient_names: vec![],
                    handle,
                    shape,
                    weights: zeros.clone(),
                    gradient: zeros,
                });
            }
            Action::NameGradient(name, param) => {
                let name = named(name);
                let param = named(param);
                let fault = kind(memory.add_gradient(&name, &param));
                match (find(&name), plain.iter_mut().find(|entry| entry.name == param)) {
                    (Some(_), _) => assert_eq!(fault, Some(ErrorKind::DuplicateName)),
                    (None, None) => assert_eq!(fault, Some(ErrorKind::UnknownName)),
                    (None, Some(entry)) => entry.gradient_names.push(name),
                }
            }
            Action::Write(name, first) => {
                let name = named(name);
                assert_eq!(memory.contains(&name), find(&name).is_some());
                let Some(entry) = find(&name).map(|index| &mut plain[index]) else {
                    assert!(memory.get(&name).is_none() && memory.get_mut(&name).is_none());
                    continue;
                };
                let row = if entry.name == name { &mut entry.weights } else { &mut entry.gradient };
                *row = ramp(first, row.len());
                memory.get_mut(&name).unwrap().as_slice_mut().unwrap().copy_from_slice(row);
            }
            Action::Set(first) => {
                plain.iter_mut().for_each(|entry| entry.weights = ramp(first, entry.weights.len()));
                memory
                    .set(&plain.iter().flat_map(|entry| entry.weights.clone()).collect::<Vec<_>>())
                    .unwrap();
                assert_eq!(kind(memory.set(&ramp(0.0, memory.len() + 1))), Some(ErrorKind::WrongLength));
            }
        }
        assert_same(&memory, &plain);
    }
    (memory, plain)
}

fn assert_same(memory: &Memory, plain: &[Entry]) {
    assert_eq!(memory.weights(), plain.iter().flat_map(|entry| entry.weights.clone()).collect::<Vec<_>>());
    assert_eq!(memory.gradient(), plain.iter().flat_map(|entry| entry.gradient.clone()).collect::<Vec<_>>());
    assert!(
        [memory.weights(), memory.gradient()]
            .iter()
            .all(|row| row.is_empty() || row.as_ptr().addr() % 64 == 0)
    );
    assert!(memory.params().eq(plain.iter().map(|entry| (entry.name.as_str(), &entry.handle))));
    for entry in plain {
        let weights = memory.view(entry.handle.clone());
        let gradient = memory.gradient_view(entry.handle.clone());
        assert_eq!((weights.shape(), weights.as_slice().unwrap()), (&entry.shape[..], &entry.weights[..]));
        assert_eq!(gradient.as_slice().unwrap(), entry.gradient);
        assert_eq!(memory.get(&entry.name).unwrap(), weights);
        entry.gradient_names.iter().for_each(|name| assert_eq!(memory.get(name).unwrap(), gradient));
    }
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn acts_like_plain_vectors(capacity in 0..40_usize, actions in actions()) {
        let (memory, plain) = play(capacity, "p", actions);
        assert_same(&memory.clone(), &plain);
    }

    #[test]
    fn merging_concatenates(first in actions(), second in actions(), third in actions()) {
        let (mut memory, mut plain) = play(0, "a", first);
        let others = [play(0, "b", second), play(0, "c", third)];
        let remaps = memory.merge(others.iter().map(|(memory, _)| memory)).unwrap();
        for ((_, entries), remap) in others.into_iter().zip(remaps) {
            plain.extend(entries.into_iter().map(|entry| Entry { handle: remap.apply(entry.handle), ..entry }));
        }
        assert_same(&memory, &plain);
    }
}

#[test]
fn grows_by_doubling_and_only_when_full() {
    let mut memory = Memory::with_capacity(128).unwrap();
    memory.add("exact", [128]).unwrap();
    assert_eq!(memory.capacity(), 128);
    memory.add("one more", ()).unwrap();
    assert_eq!((memory.len(), memory.capacity()), (129, 256));
}

#[test]
fn a_refused_change_leaves_no_trace() {
    let mut memory = Memory::new();
    let mut other = Memory::new();
    memory.add("a", [2]).unwrap();
    other.add("b", [3]).unwrap();
    for shape in [[usize::MAX, 2, 1], [1 << 31, 1 << 31, 1], [1 << 20, 1 << 20, 1 << 15], [0, usize::MAX, 2]]
    {
        assert_eq!(kind(memory.add("huge", shape)), Some(ErrorKind::TooLarge), "{shape:?}");
    }
    assert_eq!(kind(Memory::with_capacity(usize::MAX)), Some(ErrorKind::TooLarge));
    assert_eq!(kind(memory.merge([&other, &other])), Some(ErrorKind::DuplicateName));
    assert_eq!(format!("{memory:?}"), r#"Memory {"a": [2]}"#);
    assert!(memory.len() == 2 && !memory.contains("huge") && !memory.contains("b"));
}

#[test]
#[should_panic(expected = "another Memory")]
fn a_foreign_handle_is_caught() {
    let mut memory = Memory::new();
    let mut other = Memory::new();
    memory.add("a", [2]).unwrap();
    memory.view(other.add("a", [2]).unwrap());
}

#[test]
fn frozen_parameters_leave_gaps_in_the_trainable_ranges() {
    let mut memory = Memory::new();
    let mut other = Memory::new();
    for (name, len) in [("a", 2), ("b", 3), ("c", 4), ("d", 0), ("e", 1)] {
        memory.add(name, len).unwrap();
    }
    other.add("f", 5).unwrap();
    other.freeze(|_| true);
    memory.freeze(|name| name == "b");
    memory.merge([&other]).unwrap();
    assert_eq!(memory.trainable().collect::<Vec<_>>(), [0..2, 5..10]);
    assert_eq!(["a", "b", "f", "z"].map(|name| memory.is_frozen(name)), [false, true, true, false]);
    memory.freeze(|_| false);
    assert_eq!(memory.trainable().map(|range| range.len()).collect::<Vec<_>>(), [15]);
}

#[test]
fn prefixes_keep_equal_names_apart() {
    let mut tower = Memory::new();
    let bias = tower.add("1.bias", 2).unwrap();
    tower.add_gradient("1.d_bias", "1.bias").unwrap();
    tower.set(&[1.0, 2.0]).unwrap();
    tower.gradient_mut().fill(3.0);

    let mut both = Memory::new();
    assert_eq!(
        both.merge_under([("a", &tower), ("a", &tower)]).unwrap_err().kind(),
        ErrorKind::DuplicateName
    );
    let remaps = both.merge_under([("left", &tower), ("right", &tower)]).unwrap();
    assert_eq!(both.params().map(|(name, _)| name).collect::<Vec<_>>(), ["left.1.bias", "right.1.bias"]);
    assert_eq!(remaps[1].apply(bias).range(), 2..4);
    assert_eq!(both.get("right.1.bias"), tower.get("1.bias"));
    assert_eq!(both.get("right.1.d_bias"), tower.get("1.d_bias"));
}

#[test]
fn only_a_gradient_that_is_asked_for_takes_memory() {
    let mut memory = Memory::new();
    let param = memory.add("a", 3).unwrap();
    memory.view_mut(param).fill(1.0);
    memory.get_mut("a").unwrap().fill(2.0);
    memory.add("b", 100).unwrap();
    let mut merged = Memory::new();
    merged.merge([&memory.clone()]).unwrap();
    assert!(!memory.has_gradient() && !merged.has_gradient());
    assert_eq!(merged.gradient(), [0.0; 103]);
    assert!(merged.has_gradient() && merged.clone().has_gradient());
}
