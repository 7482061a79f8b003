//! The parts of Protocol Buffers' encoding that are used without prost's derived messages.
//!
//! A derived `Example` would take over 20 times the bytes of a record with many empty features, and
//! would hold each id in 8 bytes. These functions borrow the fields and copy nothing.

use std::io;

// prost leaves its `encoding` module out of its docs, but its derived code depends on that.
pub(in crate::output) use prost::encoding::encode_varint;

use super::read::invalid;

/// Appends the start of a field that holds so many bytes.
pub(in crate::output) fn push_length(field: u8, bytes: usize, out: &mut Vec<u8>) {
    out.push(field << 3 | 2);
    encode_varint(bytes as u64, out);
}

pub(in crate::output) fn varint(bytes: &mut &[u8]) -> io::Result<u64> {
    prost::encoding::decode_varint(bytes).map_err(|_| broken())
}

pub(in crate::output) fn decode<M: prost::Message + Default>(message: &[u8]) -> io::Result<M> {
    M::decode(message).map_err(|_| broken())
}

pub(in crate::output) fn split_off<'a>(bytes: &mut &'a [u8], length: u64) -> io::Result<&'a [u8]> {
    usize::try_from(length).ok().and_then(|length| bytes.split_off(..length)).ok_or_else(broken)
}

pub(in crate::output) enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// Calls `visit` with each field's number and value.
pub(in crate::output) fn each_field<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u64, Value<'a>) -> io::Result<()>,
) -> io::Result<()> {
    let bytes = &mut message;
    while !bytes.is_empty() {
        let tag = varint(bytes)?;
        let length = match tag & 7 {
            0 => {
                visit(tag >> 3, Value::Number(varint(bytes)?))?;
                continue;
            }
            1 => 8,
            2 => varint(bytes)?,
            5 => 4,
            _ => return Err(broken()),
        };
        visit(tag >> 3, Value::Bytes(split_off(bytes, length)?))?;
    }
    Ok(())
}

/// The values of a field that holds bytes or a message.
pub(in crate::output) fn bytes_in(message: &[u8], field: u64) -> io::Result<Vec<&[u8]>> {
    let mut values = Vec::new();
    each_field(message, |found, value| {
        if let (true, Value::Bytes(bytes)) = (found == field, value) {
            values.push(bytes);
        }
        Ok(())
    })?;
    Ok(values)
}

fn broken() -> io::Error {
    invalid("a record is not a valid message")
}
