//! As much of Protocol Buffers as a model of SentencePiece needs.

#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Whole(u64),
    Float(f32),
    Bytes(&'a [u8]),
}

/// Each field of a message with its number, unless the message is damaged.
pub(super) fn fields(mut message: &[u8]) -> Option<Vec<(u64, Field<'_>)>> {
    let mut fields = Vec::new();
    while !message.is_empty() {
        let tag = varint(&mut message)?;
        let field = match tag & 7 {
            0 => Field::Whole(varint(&mut message)?),
            1 => Field::Bytes(message.split_off(..8)?),
            2 => {
                let len = usize::try_from(varint(&mut message)?).ok()?;
                Field::Bytes(message.split_off(..len)?)
            }
            5 => Field::Float(f32::from_le_bytes(message.split_off(..4)?.try_into().ok()?)),
            _ => return None,
        };
        fields.push((tag >> 3, field));
    }
    Some(fields)
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let &byte = bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
