//! As much of Protocol Buffers' encoding as `Example` and ArrayRecord's footer need.

use std::io;

use super::read::invalid;

pub(in crate::output) fn push_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(in crate::output) fn varint_bytes(value: usize) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// The start of a field that holds so many bytes.
pub(in crate::output) fn push_length(field: u8, bytes: usize, out: &mut Vec<u8>) {
    out.push(field << 3 | 2);
    push_varint(bytes as u64, out);
}

/// Fields 1 and up.
pub(in crate::output) fn push_numbers(values: &[u64], out: &mut Vec<u8>) {
    for (&value, field) in values.iter().zip(1..) {
        out.push(field << 3);
        push_varint(value, out);
    }
}

pub(in crate::output) fn varint(bytes: &mut &[u8]) -> io::Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let &byte = bytes.split_off_first().ok_or_else(broken)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(broken())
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

/// The value of a number field, which is 0 if it is left out.
pub(in crate::output) fn number_in(message: &[u8], field: u64) -> io::Result<u64> {
    let mut first = None;
    each_field(message, |found, value| {
        if let (true, Value::Number(number)) = (found == field, value) {
            first.get_or_insert(number);
        }
        Ok(())
    })?;
    Ok(first.unwrap_or(0))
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
