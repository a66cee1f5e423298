//! transformers' `CLIPTokenizer`: byte pairs within words.

use std::collections::BTreeMap;

use icu_normalizer::ComposingNormalizerBorrowed;
use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup};
use serde_json::{Value, json};

use super::{Class, Files, Vocabulary, WHOLE, load_model, lowered, wrong};
use crate::Error;

const START: &str = "<|startoftext|>";
const END: &str = "<|endoftext|>";
const CONTRACTIONS: [&str; 7] = ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d"];

/// From `tokenizer.json`, or else from the two files of older releases.
pub(super) fn vocabulary(files: &Files) -> Result<Vocabulary, Error> {
    let mut model = json!({"type": "BPE", "end_of_word_suffix": "</w>", "continuing_subword_prefix": ""});
    let mut added = BTreeMap::new();
    let source = match files.optional_document(WHOLE)? {
        Some(mut whole) => {
            for key in ["vocab", "merges", "unk_token"] {
                let value = whole.object.get_mut("model").and_then(|model| model.get_mut(key));
                model[key] = value.map(Value::take).unwrap_or_default();
            }
            let listed = whole.object.get("added_tokens").and_then(Value::as_array).into_iter().flatten();
            added.extend(listed.filter_map(|token| {
                Some((token["content"].as_str()?.into(), token["id"].as_u64()?.try_into().ok()?))
            }));
            whole
        }
        None => {
            let (mut vocabulary, (path, merges)) = files
                .optional_document("vocab.json")?
                .zip(files.optional_bytes("merges.txt")?)
                .ok_or_else(|| files.lacks("tokenizer.json, nor vocab.json with merges.txt"))?;
            let merges = String::from_utf8(merges).map_err(|error| wrong(error).at(path.display()))?;
            let pairs = merges.lines().filter(|line| !line.is_empty() && !line.starts_with("#version"));
            model["merges"] = pairs.collect();
            model["vocab"] = std::mem::take(&mut vocabulary.object).into();
            model["unk_token"] = END.into();
            vocabulary
        }
    };
    let bytes =
        json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false});
    let pieces = load_model(model, bytes, &source)?;
    Ok(Vocabulary { class: Class::Clip, pieces, added, defaults: [START, END, END, END].map(Some) })
}

#[derive(PartialEq)]
enum Kind {
    Letter,
    Number,
    Other,
}

fn kind(c: char) -> Kind {
    match CodePointMapData::<GeneralCategory>::new().get(c) {
        category if GeneralCategoryGroup::Letter.contains(category) => Kind::Letter,
        category if GeneralCategoryGroup::Number.contains(category) => Kind::Number,
        _ => Kind::Other,
    }
}

/// English contractions, runs of letters, single digits, and runs of anything else but spaces.
pub(super) fn words(text: &str) -> Vec<String> {
    let text = lowered(&ComposingNormalizerBorrowed::new_nfc().normalize(text));
    let mut words = Vec::new();
    for mut rest in text.split_whitespace() {
        while let Some(first) = rest.chars().next() {
            let end = match (CONTRACTIONS.iter().find(|&known| rest.starts_with(known)), kind(first)) {
                (Some(contraction), _) => contraction.len(),
                (_, Kind::Number) => first.len_utf8(),
                (_, run) => rest.find(|c| kind(c) != run).unwrap_or(rest.len()),
            };
            words.push(rest[..end].into());
            rest = &rest[end..];
        }
    }
    words
}
