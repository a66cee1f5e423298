//! SentencePiece's model file, and its normalization.
//!
//! The `tokenizers` crate reads no such file. It also applies the table of replacements to each grapheme by itself,
//! which gives other tokens than SentencePiece for decomposed Korean or Vietnamese, as macOS spells file names.

use serde_json::{Value, json};

use super::protobuf::{Field, fields};
use crate::Error;
use crate::pretrained::{unsupported, wrong};

/// Stands for a space in a piece.
pub(super) const SPACE: char = '▁';

/// Two kinds of piece.
const UNKNOWN: u64 = 2;
const BYTE: u64 = 6;

fn damaged() -> Error {
    wrong("is no model of SentencePiece, or is damaged")
}

/// The `model` of a `tokenizer.json` that has the same pieces, and the table of [`Replacements`].
pub(super) fn read(file: &[u8]) -> Result<(Value, &[u8]), Error> {
    let mut pieces = Vec::new();
    let mut kinds = Vec::new();
    let mut table = &[][..];
    for (number, field) in fields(file).ok_or_else(damaged)? {
        let (1..=3, Field::Bytes(message)) = (number, field) else { continue };
        let mut piece = ("", 0.0);
        let mut kind = 1;
        for (inner, field) in fields(message).ok_or_else(damaged)? {
            // A piece is message 1, the trainer's settings 2, and the normalizer's 3.
            match (number, inner, field) {
                (1, 1, Field::Bytes(text)) => piece.0 = str::from_utf8(text).map_err(|_| damaged())?,
                (1, 2, Field::Float(score)) => piece.1 = f64::from(score),
                (1, 3, Field::Whole(own)) => kind = own,
                (2, 3, Field::Whole(2..)) => return Err(unsupported("another `model_type` than unigram")),
                (2, 24, Field::Whole(1)) => return Err(unsupported("`treat_whitespace_as_suffix`")),
                (3, 2, Field::Bytes(bytes)) => table = bytes,
                (3, 4 | 5, Field::Whole(0)) => return Err(unsupported("a normalizer that keeps spaces")),
                _ => {}
            }
        }
        if number == 1 {
            pieces.push(json!([piece.0, piece.1]));
            kinds.push(kind);
        }
    }
    let unknown = kinds.iter().position(|&kind| kind == UNKNOWN).ok_or_else(damaged)?;
    let mut model = json!({"type": "Unigram", "unk_id": unknown, "byte_fallback": kinds.contains(&BYTE)});
    model["vocab"] = pieces.into();
    Ok((model, table))
}

/// Strings with what takes their place: a double-array trie, whose leaves point to texts that end in a zero byte.
#[derive(Default)]
pub(super) struct Replacements {
    trie: Vec<u32>,
    texts: String,
}

impl Replacements {
    /// An empty table replaces nothing.
    pub(super) fn new(table: &[u8]) -> Result<Self, Error> {
        let Some((len, rest)) = table.split_first_chunk() else { return Ok(Self::default()) };
        let (trie, texts) = rest.split_at_checked(u32::from_le_bytes(*len) as usize).ok_or_else(damaged)?;
        Ok(Self {
            trie: trie.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect(),
            texts: str::from_utf8(texts).map_err(|_| damaged())?.into(),
        })
    }

    /// The text with all replacements made, one [`SPACE`] for each run of spaces, and none at the end.
    pub(super) fn normalize(&self, mut text: &str) -> String {
        let mut normal = String::new();
        while let Some(first) = text.chars().next() {
            let (taken, replacement) =
                self.longest(text).unwrap_or((first.len_utf8(), &text[..first.len_utf8()]));
            for c in replacement.chars() {
                if c != ' ' || !normal.ends_with(' ') {
                    normal.push(c);
                }
            }
            text = &text[taken..];
        }
        normal.trim_end_matches([' ', SPACE]).replace(' ', SPACE.encode_utf8(&mut [0; 4]))
    }

    /// The length of the longest start of `text` that is replaced, and its replacement.
    fn longest(&self, text: &str) -> Option<(usize, &str)> {
        const HAS_LEAF: u32 = 1 << 8;
        const IS_LEAF: u32 = 1 << 31;
        let offset = |unit: u32| ((unit >> 10) << ((unit & 1 << 9) >> 6)) as usize;
        let mut node = offset(*self.trie.first()?);
        let mut longest = None;
        for (at, byte) in text.bytes().enumerate() {
            node ^= usize::from(byte);
            let is_edge = |unit: &&u32| **unit & (IS_LEAF | 0xff) == u32::from(byte);
            let Some(&unit) = self.trie.get(node).filter(is_edge) else { break };
            node ^= offset(unit);
            if unit & HAS_LEAF != 0 && text.is_char_boundary(at + 1) {
                let start = (self.trie.get(node)? & !IS_LEAF) as usize;
                longest = Some((at + 1, self.texts.get(start..)?.split('\0').next()?));
            }
        }
        longest
    }
}
