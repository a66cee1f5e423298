//! Stands in for the tokenizer without the feature `text`.

use super::files::Files;
use crate::architectures::towers::Towers;
use crate::{Error, ErrorKind};

#[derive(Debug)]
pub(crate) enum Tokenizer {}

impl Tokenizer {
    pub(super) fn read(_: &Files, _: Towers) -> Result<Self, Error> {
        Err(Error::new(ErrorKind::Unsupported, "reading words needs the feature `text`"))
    }

    pub(super) fn hides_padding(&self) -> bool {
        match *self {}
    }

    pub(crate) fn encode(&self, _: &str, _: usize) -> Result<(Vec<u32>, bool), Error> {
        match *self {}
    }

    pub(crate) fn padded(&self, _: &[u32], _: usize) -> Vec<(u32, bool)> {
        match *self {}
    }
}
