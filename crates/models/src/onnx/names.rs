//! The class names in an export of Ultralytics', which stores Python's `str` of a dict from index to name.

use std::collections::BTreeMap;

use fatwood_onnx::Graph;
use py_literal::Value;

const KEY: &str = "names";

/// A name for each of so many classes. Other makers may mean something else by the key, so a misfit is no error.
pub(super) fn of(graph: &Graph, classes: usize) -> Option<Vec<String>> {
    let names = parse(graph.metadata(KEY)?).filter(|names| names.len() == classes);
    if names.is_none() {
        let path = graph.path().display();
        log::warn!("{path}: the metadata `{KEY}` does not name {classes} classes, so they are numbered");
    }
    names
}

/// From `{0: 'ant', 1: 'bee'}`, the same in JSON, or a list.
pub(crate) fn parse(text: &str) -> Option<Vec<String>> {
    let name = |value: &Value| value.as_string().cloned().or_else(|| Some(value.as_integer()?.to_string()));
    // The parser recurses, and takes a time that doubles with each level.
    match is_flat(text).then(|| text.trim().parse().ok())?? {
        Value::List(names) => names.iter().map(name).collect(),
        Value::Dict(pairs) => {
            let numbered =
                pairs.iter().map(|(index, value)| Some((name(index)?.parse().ok()?, name(value)?)));
            let numbered: BTreeMap<usize, _> = numbered.collect::<Option<_>>()?;
            numbered.keys().copied().eq(0..pairs.len()).then(|| numbered.into_values().collect())
        }
        _ => None,
    }
}

/// Whether at most one bracket is opened outside of strings.
fn is_flat(text: &str) -> bool {
    let mut letters = text.chars();
    let mut quote = None;
    let mut opened = 0;
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (Some(_), '\\') => _ = letters.next(),
            (Some(open), _) if letter == open => quote = None,
            (None, '\'' | '"') => quote = Some(letter),
            (None, '{' | '[' | '(') => opened += 1,
            _ => {}
        }
    }
    opened <= 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_python_prints_them() {
        let text = r#"{1: "jack-o'-lantern", 0: 'a, b: {c} (d)', 2: 'it\'s "猫"\\', 3: 7}"#;
        assert_eq!(parse(text).unwrap(), ["a, b: {c} (d)", "jack-o'-lantern", "it's \"猫\"\\", "7"]);
        for text in [r#"{"0": "ant", "1": "bee"}"#, "['ant', 'bee']"] {
            assert_eq!(parse(text).unwrap(), ["ant", "bee"]);
        }
        for text in ["{0: 'a', 2: 'b'}", "{0: 'a', 0: 'b'}", "ant, bee", "{0: 'a", "", &"{".repeat(100_000)] {
            assert_eq!(parse(text), None);
        }
    }
}
