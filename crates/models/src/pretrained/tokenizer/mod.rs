//! From a text to its tokens, as transformers' `AutoTokenizer` makes them.
//!
//! The `tokenizers` crate cuts words into pieces. transformers' classes for CLIP and SigLIP clean a text in their own
//! way first, whatever `tokenizer.json` says, and so do we.

mod clip;
mod protobuf;
mod sentencepiece;
mod siglip;

use std::collections::BTreeMap;
use std::{fmt, iter};

use serde::Deserialize;
use serde_json::{Value, json};
use tokenizers::{EncodeOptions, Override, TruncationParams};

use self::siglip::Cleaner;
use super::files::{Document, Files};
use super::wrong;
use crate::architectures::towers::Towers;
use crate::{Error, ErrorKind};

const SETTINGS: &str = "tokenizer_config.json";
const WHOLE: &str = "tokenizer.json";

pub(crate) struct Tokenizer {
    class: Class,
    pieces: tokenizers::Tokenizer,
    /// What stands for itself wherever a text has it, the longest first.
    specials: Vec<(String, u32)>,
    start: Option<u32>,
    end: Option<u32>,
    padding: u32,
    pads_left: bool,
    hides_padding: bool,
}

enum Class {
    Clip,
    Siglip(Cleaner),
    /// `tokenizer.json` says it all.
    Other {
        lowers: bool,
    },
}

/// What is read of `tokenizer_config.json`.
#[derive(Default, Deserialize)]
struct Settings {
    tokenizer_class: Option<String>,
    bos_token: Option<Token>,
    eos_token: Option<Token>,
    pad_token: Option<Token>,
    unk_token: Option<Token>,
    added_tokens_decoder: Option<BTreeMap<u32, Token>>,
    do_lower_case: Option<bool>,
    padding_side: Option<String>,
    model_input_names: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a token")]
enum Token {
    Plain(String),
    Described { content: String },
}

impl Token {
    fn text(&self) -> &str {
        let (Self::Plain(text) | Self::Described { content: text }) = self;
        text
    }
}

/// A class's vocabulary, before its special tokens are known.
struct Vocabulary {
    class: Class,
    pieces: tokenizers::Tokenizer,
    added: BTreeMap<String, u32>,
    /// The class's own start, end, padding and unknown token.
    defaults: [Option<&'static str>; 4],
}

impl Tokenizer {
    pub(super) fn read(files: &Files, towers: Towers) -> Result<Self, Error> {
        let document = files.optional_document(SETTINGS)?.unwrap_or_default();
        let settings: Settings = serde_path_to_error::deserialize(Value::from(document.object.clone()))
            .map_err(|error| document.blame(wrong(error.to_string())))?;
        let usual = if towers == Towers::Clip { "CLIPTokenizer" } else { "SiglipTokenizer" };
        let name = settings.tokenizer_class.as_deref().unwrap_or(usual).trim_end_matches("Fast");
        let Vocabulary { class, pieces, mut added, defaults } = match name {
            "CLIPTokenizer" => clip::vocabulary(files)?,
            "SiglipTokenizer" => siglip::vocabulary(files, settings.do_lower_case.unwrap_or(true))?,
            _ => Vocabulary {
                class: Class::Other { lowers: name == "Siglip2Tokenizer" },
                pieces: load(&files.document(WHOLE)?)?,
                added: BTreeMap::new(),
                defaults: [None, None, Some("<pad>"), None],
            },
        };
        let listed = settings.added_tokens_decoder.iter().flatten();
        added.extend(listed.map(|(&id, token)| (token.text().to_owned(), id)));

        let named = [&settings.bos_token, &settings.eos_token, &settings.pad_token, &settings.unk_token];
        let mut ids = [None; 4];
        // A class has no use for a token that it has no default for.
        for ((id, named), default) in ids.iter_mut().zip(named).zip(defaults) {
            let Some(text) = default.map(|default| named.as_ref().map_or(default, Token::text)) else {
                continue;
            };
            *id = added.get(text).copied().or_else(|| pieces.token_to_id(text));
            added.extend(id.map(|id| (text.to_owned(), id)));
        }
        let [start, end, padding, _] = ids;
        let is_lacking = |role: usize| defaults[role].is_some() && ids[role].is_none();
        if let Some(role) = (0..3).find(|&role| is_lacking(role) && (role < 2 || towers == Towers::Siglip)) {
            let key = ["bos_token", "eos_token", "pad_token"][role];
            return Err(document.blame(wrong(format!("the tokenizer's `{key}` is not in its vocabulary"))));
        }
        let mut specials: Vec<_> = added.into_iter().filter(|(text, _)| !text.is_empty()).collect();
        specials.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
        let is_left_by_default = ["GemmaTokenizer", "Siglip2Tokenizer"].contains(&name);
        let pads_left = settings.padding_side.map_or(is_left_by_default, |side| side == "left");
        Ok(Self {
            class,
            pieces,
            specials,
            start,
            end,
            padding: padding.unwrap_or_default(),
            pads_left: pads_left && towers == Towers::Siglip,
            hides_padding: settings
                .model_input_names
                .is_none_or(|names| names.contains(&"attention_mask".into())),
        })
    }

    /// Whether transformers gives the model a mask of the padding.
    pub(super) fn hides_padding(&self) -> bool {
        self.hides_padding
    }

    /// At `most` so many tokens, with those that start and end a text, and whether any were cut off.
    pub(crate) fn encode(&self, text: &str, most: usize) -> Result<(Vec<u32>, bool), Error> {
        let mut ids = match &self.class {
            Class::Clip => self.between_specials(text, clip::words)?,
            Class::Siglip(cleaner) => {
                let mut ids =
                    self.between_specials(&siglip::marked(text), |part| vec![cleaner.clean(part)])?;
                ids.pop_if(|&mut last| Some(last) == self.end);
                ids
            }
            &Class::Other { lowers } => {
                let text = if lowers { &lowered(text) } else { text };
                let ids = self.run(text, Override::Off)?;
                let mut cut = TruncationParams::default();
                cut.max_length = most;
                return Ok(if ids.len() > most { (self.run(text, cut.into())?, true) } else { (ids, false) });
            }
        };
        let room = most.saturating_sub(self.start.iter().chain(&self.end).count());
        let is_cut = ids.len() > room;
        ids.truncate(room);
        Ok((self.start.into_iter().chain(ids).chain(self.end).collect(), is_cut))
    }

    /// `ids` filled up to `length`, each with whether it is padding.
    pub(crate) fn padded(&self, ids: &[u32], length: usize) -> Vec<(u32, bool)> {
        let own = ids.iter().map(|&id| (id, false));
        let padding = iter::repeat_n((self.padding, true), length.saturating_sub(ids.len()));
        if self.pads_left { padding.chain(own).collect() } else { own.chain(padding).collect() }
    }

    /// The special tokens of a text, and the pieces of the `words` that lie between them.
    fn between_specials(
        &self,
        mut text: &str,
        words: impl Fn(&str) -> Vec<String>,
    ) -> Result<Vec<u32>, Error> {
        let mut ids = Vec::new();
        while !text.is_empty() {
            let special_at = |at: usize| {
                let (token, id) = self.specials.iter().find(|(token, _)| text[at..].starts_with(token))?;
                Some((at, at + token.len(), Some(*id)))
            };
            let found = text.char_indices().find_map(|(at, _)| special_at(at));
            let (start, end, special) = found.unwrap_or((text.len(), text.len(), None));
            for word in words(&text[..start]).iter().filter(|word| !word.is_empty()) {
                ids.extend(self.run(word, Override::Off)?);
            }
            ids.extend(special);
            text = &text[end..];
        }
        Ok(ids)
    }

    fn run(&self, text: &str, truncation: Override<TruncationParams>) -> Result<Vec<u32>, Error> {
        let mut options = EncodeOptions::default();
        options.padding = Override::Off;
        options.truncation = truncation;
        let encodings = self.pieces.encode(text, &options).wait();
        let encodings = encodings.map_err(|error| Error::new(ErrorKind::Input, error).at("the tokenizer"))?;
        Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tokenizer").field("specials", &self.specials).finish_non_exhaustive()
    }
}

fn load(document: &Document) -> Result<tokenizers::Tokenizer, Error> {
    let text = Value::from(document.object.clone()).to_string();
    tokenizers::from_str(&text).map_err(|error| document.blame(wrong(error)))
}

/// A tokenizer of nothing but these two parts. `source` is blamed for their faults.
fn load_model(model: Value, pre_tokenizer: Value, source: &Document) -> Result<tokenizers::Tokenizer, Error> {
    let mut whole = json!({"version": "1.0", "added_tokens": []});
    whole["model"] = model;
    whole["pre_tokenizer"] = pre_tokenizer;
    tokenizers::from_str(&whole.to_string()).map_err(|error| source.blame(wrong(error)))
}

/// Each letter by itself, as the `tokenizers` library does it: a last sigma gets no form of its own.
fn lowered(text: &str) -> String {
    text.chars().flat_map(char::to_lowercase).collect()
}
