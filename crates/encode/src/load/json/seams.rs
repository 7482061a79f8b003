//! The merges of a file that was converted from ranks, as Llama 3's was. Those list every way to each
//! token, in the order of the tokens, so what each merge makes needs no look-up.

use foldhash::HashSet;

use super::lists::MergeText;
use super::models::Ids;
use crate::vocabulary::{Vocabulary, read_spelled_byte};

/// Where each token may be joined.
pub(super) struct Seams {
    /// The bytes of each merge's left half.
    lengths: Vec<usize>,
    /// For each id, its first merge; and then their count.
    starts: Vec<usize>,
}

impl Seams {
    /// `None` unless the merges make tokens, in the order of their ids.
    pub fn of(merges: &[MergeText], tokens: &Vocabulary) -> Option<Self> {
        let (mut lengths, mut starts) = (Vec::with_capacity(merges.len()), vec![0]);
        let (mut id, mut joined) = (0, Vec::new());
        for (left, right) in merges.iter().filter_map(MergeText::halves) {
            joined.clear();
            let (left, _) = (append(left, &mut joined)?, append(right, &mut joined)?);
            while tokens.bytes(id) != joined {
                id = (id < tokens.max_id()).then_some(id + 1)?;
                starts.push(lengths.len());
            }
            lengths.push(left);
        }
        starts.resize(tokens.max_id() as usize + 2, lengths.len());
        Some(Self { lengths, starts })
    }

    pub fn has(&self, id: u32, left_bytes: usize) -> bool {
        self.lengths[self.starts[id as usize]..self.starts[id as usize + 1]].contains(&left_bytes)
    }
}

/// Whether both halves of each merge are tokens.
pub(super) fn join_tokens(merges: &[MergeText], ids: &Ids) -> bool {
    // A short token is looked up by value, which spares a trip to memory for its text.
    let short: HashSet<_> = ids.keys().filter_map(|token| packed(token)).collect();
    let is_token =
        |half| packed(half).map_or_else(|| ids.contains_key(half), |key| short.contains(&key));
    merges
        .iter()
        .filter_map(MergeText::halves)
        .all(|(left, right)| is_token(left) && is_token(right))
}

/// The bytes of a text of at most seven, after a bit that tells its length.
fn packed(text: &str) -> Option<u64> {
    (text.len() < 8).then(|| text.bytes().fold(1, |key, byte| key << 8 | u64::from(byte)))
}

/// Returns how many bytes there are then. `None` unless `half` spells some.
fn append(half: &str, bytes: &mut Vec<u8>) -> Option<usize> {
    for character in half.chars() {
        bytes.push(read_spelled_byte(character)?);
    }
    (!half.is_empty()).then_some(bytes.len())
}
