//! The labels in one cell, as people type them and as programs print lists.

use std::collections::HashSet;

use serde_json::Value;

use crate::formats::class_names::is_missing;

/// What always parts the labels of a cell.
pub(super) const SEMICOLON: char = ';';

/// What a cell says of a label that has a column of its own. An empty one says no.
pub(super) fn flag(cell: &str) -> Option<bool> {
    let is_any = |words: &[&str]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
    match cell.replace(',', ".").parse::<f64>() {
        Ok(1.0) => Some(true),
        Ok(0.0 | -1.0) => Some(false),
        _ if is_any(&["true", "yes", "y", "t", "x", "✓", "✔"]) => Some(true),
        _ if is_any(&["", "false", "no", "n", "f"]) => Some(false),
        _ => None,
    }
}

/// What parts the labels of these `cells`, and what to call it. It is `;` if any has one.
pub(super) fn separator<'a>(cells: impl Iterator<Item = &'a str>) -> (char, &'static str) {
    let plain: HashSet<_> = cells.filter(|cell| !cell.is_empty() && list(cell).is_none()).collect();
    let marks = [(SEMICOLON, "semicolons"), ('|', "bars"), (',', "commas")];
    if let Some(found) = marks.into_iter().find(|(mark, _)| plain.iter().any(|cell| cell.contains(*mark))) {
        return found;
    }
    // A name may have spaces too. Labels show in that few words make many different cells.
    let words: HashSet<_> = plain.iter().flat_map(|cell| cell.split_whitespace()).collect();
    let are_labels = words.len() < plain.len() || words.iter().all(|word| word.parse::<f64>().is_ok());
    if are_labels && plain.iter().any(|cell| cell.contains(' ')) { (' ', "spaces") } else { marks[0] }
}

/// The labels of a cell in their order, or what is wrong with it.
pub(super) fn labels(cell: &str, separator: char) -> Result<Vec<String>, String> {
    let parts = match list(cell) {
        Some(parts) => parts?,
        None if cell.starts_with(['[', '{']) && !cell.contains([']', '}']) => {
            return Err("has a list that is not closed; put text that holds the separator in quotes".into());
        }
        None => cell.split([SEMICOLON, separator]).map(String::from).collect(),
    };
    let parts = parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty());
    let label = |part: &str| match part {
        _ if is_missing(part) => Err(format!("has {part:?} for a label; only an empty cell means none")),
        _ if part.contains('\n') => Err("has a label of several lines; is a quote left open?".into()),
        // Spreadsheets and pandas write a whole number in a column of floats as `3.0`.
        _ => Ok(part.strip_suffix(".0").filter(|rest| rest.parse::<i64>().is_ok()).unwrap_or(part).into()),
    };
    parts.map(label).collect()
}

/// The items of a list as JSON, Python, NumPy or PostgreSQL writes it, if the cell is one.
fn list(cell: &str) -> Option<Result<Vec<String>, String>> {
    let inside = |[open, close]: [&str; 2]| cell.strip_prefix(open)?.strip_suffix(close);
    let is_tuple = |inner: &&str| inner.is_empty() || inner.starts_with(['\'', '"']);
    let inner = inside(["[", "]"]).or(inside(["{", "}"])).or(inside(["set(", ")"]));
    let inner = inner.or(inside(["(", ")"]).filter(is_tuple))?;
    match serde_json::from_str(cell) {
        Ok(value) => Some(json_items(value)),
        Err(_) if inner.contains(['[', ']', '{', '}']) && !inner.contains(['\'', '"']) => None,
        Err(_) => Some(printed_items(inner)),
    }
}

fn json_items(value: Value) -> Result<Vec<String>, String> {
    let text = |item: Value| match item {
        Value::String(text) => Ok(text),
        Value::Array(_) | Value::Object(_) => Err("has lists or objects within its labels".to_owned()),
        other => Ok(other.to_string()),
    };
    match value {
        Value::Array(items) => items.into_iter().map(text).collect(),
        Value::Object(flags) => {
            let mut labels = Vec::new();
            for (name, value) in flags {
                let is_set = flag(&text(value)?).ok_or_else(|| format!("has no yes or no for {name:?}"))?;
                labels.extend(is_set.then_some(name));
            }
            Ok(labels)
        }
        other => Ok(vec![text(other)?]),
    }
}

/// From what is between the brackets.
fn printed_items(inner: &str) -> Result<Vec<String>, String> {
    let mut items = Vec::new();
    let mut rest = inner;
    loop {
        rest = rest.trim_start_matches(|letter: char| letter.is_whitespace() || ",;".contains(letter));
        // NumPy 2 prints its strings as calls.
        let call = rest.strip_prefix("np.str_(");
        rest = call.unwrap_or(rest);
        match rest.chars().next() {
            None => return Ok(items),
            Some(quote @ ('\'' | '"')) => {
                let (item, after) = quoted(&rest[1..], quote).ok_or("has a quote that is left open")?;
                items.push(item);
                rest = call.and(after.strip_prefix(')')).unwrap_or(after);
            }
            Some(_) => {
                let (item, after) = rest.split_once([',', SEMICOLON]).unwrap_or((rest, ""));
                if item.contains([':', '[', '{']) {
                    return Err("has lists or objects within its labels".into());
                }
                // NumPy parts numbers by spaces alone, and writes `1.` for a float.
                let numbers = item.split_whitespace().map(|word| word.trim_end_matches('.'));
                if numbers.clone().all(|word| word.parse::<i64>().is_ok()) {
                    items.extend(numbers.map(String::from));
                } else {
                    items.push(item.into());
                }
                rest = after;
            }
        }
    }
}

/// The string that `text` is the inside of, and what follows its closing `quote`.
fn quoted(text: &str, quote: char) -> Option<(String, &str)> {
    let mut item = String::new();
    let mut letters = text.chars();
    loop {
        match letters.next()? {
            '\\' => item.push(letters.next()?),
            letter if letter == quote => return Some((item, letters.as_str())),
            letter => item.push(letter),
        }
    }
}
