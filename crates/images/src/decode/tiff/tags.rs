//! The tags of a TIFF's first picture.

use std::io::{self, Cursor};

use tiff::TiffError;
use tiff::decoder::ifd::Value;
use tiff::decoder::{Decoder, Limits};
pub(super) use tiff::tags::Tag;

use crate::{Error, ErrorKind, Format, Result};

pub(super) struct Tags<'a> {
    decoder: Decoder<Cursor<&'a [u8]>>,
    pub(super) big_endian: bool,
}

impl<'a> Tags<'a> {
    /// This also checks that no side is 0, and that every strip or tile has an offset and a length.
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self> {
        let mut limits = Limits::default();
        limits.ifd_value_size = bytes.len();
        let decoder = Decoder::new(Cursor::new(bytes)).map_err(explain)?.with_limits(limits);
        Ok(Self { decoder, big_endian: bytes.starts_with(b"MM") })
    }

    pub(super) fn has(&mut self, tag: Tag) -> bool {
        self.decoder.image_ifd().find_entry(tag).is_some()
    }

    /// None if the tag is missing.
    pub(super) fn numbers<T: TryFrom<u64>>(&mut self, tag: Tag) -> Result<Vec<T>> {
        Ok(self.decoder.find_tag_unsigned_vec(tag).map_err(explain)?.unwrap_or_default())
    }

    /// The first number.
    pub(super) fn number<T: TryFrom<u64>>(&mut self, tag: Tag) -> Result<Option<T>> {
        Ok(self.numbers(tag)?.into_iter().next())
    }

    pub(super) fn number_or(&mut self, tag: Tag, default: usize) -> Result<usize> {
        Ok(self.number(tag)?.unwrap_or(default))
    }

    /// None if the tag is missing.
    pub(super) fn bytes(&mut self, tag: Tag) -> Result<Vec<u8>> {
        match self.decoder.find_tag(tag).map_err(explain)? {
            Some(Value::Ascii(text)) => Ok(text.into_bytes()),
            Some(value) => value.into_u8_vec().map_err(explain),
            None => Ok(Vec::new()),
        }
    }

    pub(super) fn ratios_or<const N: usize>(&mut self, tag: Tag, default: [f32; N]) -> Result<[f32; N]> {
        let Some(value) = self.decoder.find_tag(tag).map_err(explain)? else { return Ok(default) };
        let ratio = |value: &Value| match *value {
            Value::Rational(above, below @ 1..) => Some(above as f32 / below as f32),
            Value::Unsigned(whole) => Some(whole as f32),
            _ => None,
        };
        let Value::List(values) = value else { return Err(wrong(tag)) };
        let ratios: Option<Vec<f32>> = values.iter().map(ratio).collect();
        ratios.and_then(|ratios| ratios.try_into().ok()).ok_or_else(|| wrong(tag))
    }
}

pub(super) fn wrong(tag: Tag) -> Error {
    Format::Tiff.damaged(format_args!("its tag {} makes no sense", tag.to_u16()))
}

fn explain(error: TiffError) -> Error {
    match error {
        TiffError::IoError(error) if error.kind() == io::ErrorKind::UnexpectedEof => Format::Tiff.cut_off(),
        TiffError::UnsupportedError(cause) => {
            Error::unsupported(format_args!("this TIFF is not supported: {cause}"))
        }
        TiffError::LimitsExceeded => Error::new(ErrorKind::TooLarge, "a tag of the TIFF is too long"),
        error => Format::Tiff.damaged(error),
    }
}
