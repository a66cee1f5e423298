//! transformers' `SiglipTokenizer`: SentencePiece on a text in lower case and without punctuation.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::sentencepiece::{self, Replacements, SPACE};
use super::{Class, Document, Files, Vocabulary, WHOLE, load_model, wrong};
use crate::Error;

/// How a text is made ready for the vocabulary.
pub(super) struct Cleaner {
    lowers: bool,
    replacements: Replacements,
}

/// From `spiece.model`, which transformers reads and saves, or else from `tokenizer.json`.
pub(super) fn vocabulary(files: &Files, lowers: bool) -> Result<Vocabulary, Error> {
    let (source, model, table) = match files.optional_bytes("spiece.model")? {
        Some((path, bytes)) => {
            let source = Document { path: Some(path), ..Document::default() };
            let (model, table) = sentencepiece::read(&bytes).map_err(|error| source.blame(error))?;
            (source, model, table.to_vec())
        }
        None => {
            let lacks = || files.lacks("spiece.model or tokenizer.json");
            let mut whole = files.optional_document(WHOLE)?.ok_or_else(lacks)?;
            let model = whole.object.remove("model").unwrap_or_default();
            let normalizer = whole.object.get("normalizer").unwrap_or(&Value::Null);
            let steps =
                normalizer["normalizers"].as_array().map_or(std::slice::from_ref(normalizer), Vec::as_slice);
            let table =
                steps.iter().find_map(|step| step["precompiled_charsmap"].as_str()).unwrap_or_default();
            let table = STANDARD.decode(table).map_err(|error| whole.blame(wrong(error)))?;
            (whole, model, table)
        }
    };
    let replacements = Replacements::new(&table).map_err(|error| source.blame(error))?;
    Ok(Vocabulary {
        class: Class::Siglip(Cleaner { lowers, replacements }),
        pieces: load_model(model, Value::Null, &source)?,
        added: BTreeMap::new(),
        defaults: [None, Some("</s>"), Some("</s>"), Some("<unk>")],
    })
}

/// The text with a mark that its first word starts here. A word right after a special token has none.
pub(super) fn marked(text: &str) -> String {
    format!("{SPACE}{}", text.replace(SPACE, " "))
}

impl Cleaner {
    pub(super) fn clean(&self, text: &str) -> String {
        let mut text = if self.lowers { text.to_lowercase() } else { text.into() };
        text.retain(|c| !c.is_ascii_punctuation());
        // Python counts four separators of ASCII as spaces too.
        let words = text.split(|c: char| c.is_whitespace() || ('\x1c'..='\x1f').contains(&c));
        let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
        self.replacements.normalize(&words.join(" "))
    }
}
