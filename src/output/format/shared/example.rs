//! `tf.train.Example`, with the ids in the int64 feature `text` and any mask in `loss_mask`.
//!
//! ```text
//! 1: features { 1: entry { 1: "text", 2: feature { 3: int64_list { 1: packed varints } } } ... }
//! ```

use std::io;
use std::ops::Range;

use super::piece::Piece;
use super::read::{Visit, invalid, visit_record};
use super::wire::{Value, bytes_in, each_field, encode_varint, push_length, varint};
use crate::job::Dtype;

/// The names of the feature that holds the ids. We write the first, and other programs the rest.
const ID_FEATURES: [&str; 4] = ["text", "input_ids", "tokens", "targets"];
const MASK_FEATURE: &str = "loss_mask";
/// The memory for each byte of an example: itself, and the id or the field that it may become.
pub(in crate::output) const GROWTH: u64 = 10;

/// Appends the example for these tokens.
pub(in crate::output) fn write(
    piece: &Piece,
    tokens: Range<u64>,
    out: &mut Vec<u8>,
    scratch: &mut Vec<u8>,
) {
    // The ids pass through the end of `out`, and their varints gather in `scratch`.
    let (start, has_mask) = (out.len(), piece.unit.has_mask);
    piece.append(tokens.clone(), Dtype::Uint32, out);
    pack(&out[start..], scratch);
    out.truncate(start);
    let id_bytes = scratch.len();
    if has_mask {
        piece.append_mask(tokens, scratch);
    }
    let (ids, mask) = scratch.split_at(id_bytes);
    let features = &[(ID_FEATURES[0], ids), (MASK_FEATURE, mask)][..1 + usize::from(has_mask)];

    let field = |bytes: usize| 1 + prost::length_delimiter_len(bytes) + bytes;
    let entry =
        |(name, values): &(&str, &[u8])| field(name.len()) + field(field(field(values.len())));
    push_length(1, features.iter().map(entry).map(field).sum(), out);
    for feature @ (name, values) in features {
        push_length(1, entry(feature), out);
        push_length(1, name.len(), out);
        out.extend(name.as_bytes());
        push_length(2, field(field(values.len())), out);
        push_length(3, field(values.len()), out);
        push_length(1, values.len(), out);
        out.extend_from_slice(values);
    }
}

/// Replaces `out` with the varints of little-endian `u32`.
fn pack(ids: &[u8], out: &mut Vec<u8>) {
    let ids = ids.as_chunks().0.iter().map(|&id| u32::from_le_bytes(id));
    out.clear();
    if ids.clone().fold(0, u32::max) >= 1 << 21 {
        return ids.for_each(|id| encode_varint(id.into(), out));
    }
    // Lengths vary at random, so a branch on them would mostly be mispredicted.
    out.resize(4 * ids.len(), 0);
    let mut at = 0;
    for id in ids {
        let (has_second, has_third) = (u32::from(id >= 1 << 7), u32::from(id >= 1 << 14));
        let spread = id & 0x7f | (id & 0x3f80) << 1 | (id >> 14) << 16;
        out[at..at + 4]
            .copy_from_slice(&(spread | has_second << 7 | has_third << 15).to_le_bytes());
        at += (1 + has_second + has_third) as usize;
    }
    out.truncate(at);
}

/// Visits the example's ids and mask, and returns whether more are wanted.
pub(in crate::output) fn read(example: &[u8], visit: Visit) -> io::Result<bool> {
    let mut named = Vec::new();
    for features in bytes_in(example, 1)? {
        for entry in bytes_in(features, 1)? {
            named.extend(bytes_in(entry, 1)?.pop().zip(bytes_in(entry, 2)?.pop()));
        }
    }
    let find = |wanted: &str| {
        let (_, feature) = named.iter().find(|(name, _)| *name == wanted.as_bytes())?;
        bytes_in(feature, 3).map(|mut lists| lists.pop()).transpose()
    };
    let ids = ID_FEATURES.into_iter().find_map(find);
    let ids = integers(ids.ok_or_else(|| {
        invalid(format!("a record has no int64 feature {}", ID_FEATURES.join(" or ")))
    })??)?;
    let mask = find(MASK_FEATURE).map(|list| integers(list?)).transpose()?;
    visit_record(&ids, mask.as_deref(), visit)
}

fn integers(list: &[u8]) -> io::Result<Vec<u32>> {
    let mut values = Vec::new();
    let mut push = |value: u64| {
        value
            .try_into()
            .map(|value| values.push(value))
            .map_err(|_| invalid("it holds a negative or huge id"))
    };
    each_field(list, |_, value| {
        match value {
            Value::Number(value) => push(value)?,
            Value::Bytes(mut packed) => {
                while !packed.is_empty() {
                    push(varint(&mut packed)?)?;
                }
            }
        }
        Ok(())
    })?;
    Ok(values)
}
