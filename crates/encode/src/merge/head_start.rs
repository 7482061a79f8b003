//! Starts byte-level merging from whole characters, wherever that is sure to change nothing.
//!
//! While a character is not yet whole, one of its own merges is waiting, so only merges of a lower
//! rank can happen. If none of those joins a part of it to a neighbour, and none would join the whole
//! character to one, then the same merges happen in the same order with it whole from the start.
//! Whether such a merge exists is told from the neighbouring bytes.

use std::sync::OnceLock;

use foldhash::HashMap;

use super::{Merge, Merges, NO_MERGE};

const BLOCK_CHARACTERS: usize = 64;

/// A character that is one token. Each mask has bit `byte % 64` set for each neighbouring byte that
/// forbids starting from that token.
#[derive(Clone, Copy)]
struct Whole {
    id: u32,
    before: u64,
    after: u64,
}

/// The rank of each merge that a token has on one side, and the byte that it meets there.
type Seams = HashMap<u32, Vec<(u32, u8)>>;
type Block = Box<[Option<Whole>; BLOCK_CHARACTERS]>;

pub(super) struct HeadStart {
    before: Seams,
    after: Seams,
    /// How many characters beyond ASCII are tokens.
    pub characters: usize,
    /// For the characters of up to three bytes, worked out when first met.
    blocks: Box<[OnceLock<Block>]>,
}

fn bit(byte: u8) -> u64 {
    1 << (byte % 64)
}

impl HeadStart {
    pub fn new() -> Self {
        let blocks = (0..0x1_0000 / BLOCK_CHARACTERS).map(|_| OnceLock::new()).collect();
        Self { before: Seams::default(), after: Seams::default(), characters: 0, blocks }
    }

    /// `left` and `right` are the bytes of its two tokens.
    #[inline]
    pub fn note(&mut self, merge: Merge, rank: u32, left: &[u8], right: &[u8]) {
        if let (
            [.., last],
            [0xc2..0xe0] | [0xc2..0xe0, _] | [0xe0..0xf0] | [0xe0..0xf0, _] | [0xe0..0xf0, _, _],
        ) = (left, right)
        {
            self.before.entry(merge.right).or_default().push((rank, *last));
        }
        if let ([0x80..0xc0] | [_, 0x80..0xc0] | [0xe0..0xf0, _, _], [first, ..]) = (left, right) {
            self.after.entry(merge.left).or_default().push((rank, *first));
        }
        let is_character = matches!(
            (left, left.len() + right.len()),
            ([0xc2..0xe0, ..], 2) | ([0xe0..0xf0, ..], 3)
        );
        self.characters += usize::from(is_character);
    }
}

impl Merges {
    /// Whether so many characters are tokens that it pays to look for them.
    pub fn knows_many_characters(&self) -> bool {
        self.head_start.characters >= 1000
    }

    /// Appends ids that merge to what the bytes of `text` merge to. No merge may be added after this.
    pub fn start_from_characters(&self, text: &str, byte_ids: &[u32; 256], ids: &mut Vec<u32>) {
        let bytes = text.as_bytes();
        let bit_at = |at: usize| bytes.get(at).map_or(0, |&byte| bit(byte));
        for (at, character) in text.char_indices() {
            let (code, end) = (character as usize, at + character.len_utf8());
            let block = self.head_start.blocks.get(code / BLOCK_CHARACTERS);
            let block = block.map(|block| block.get_or_init(|| self.block(code, byte_ids)));
            match block.and_then(|block| block[code % BLOCK_CHARACTERS]) {
                Some(Whole { id, before, after })
                    if before & bit_at(at.wrapping_sub(1)) | after & bit_at(end) == 0 =>
                {
                    ids.push(id)
                }
                _ => ids.extend(bytes[at..end].iter().map(|&byte| byte_ids[usize::from(byte)])),
            }
        }
    }

    #[cold]
    fn block(&self, code: usize, byte_ids: &[u32; 256]) -> Block {
        let first = code - code % BLOCK_CHARACTERS;
        Box::new(std::array::from_fn(|at| {
            self.whole(char::from_u32((first + at) as u32)?, byte_ids)
        }))
    }

    fn whole(&self, character: char, byte_ids: &[u32; 256]) -> Option<Whole> {
        let threats = |seams: &Seams, id: u32, limit: u32| {
            let early = seams.get(&id).into_iter().flatten().filter(|&&(rank, _)| rank <= limit);
            early.fold(0, |bits, &(_, byte)| bits | bit(byte))
        };
        let HeadStart { before: lefts, after: rights, .. } = &self.head_start;
        let mut parts: Vec<_> =
            character.to_string().bytes().map(|byte| byte_ids[usize::from(byte)]).collect();
        let (mut before, mut after, mut highest) = (0, 0, 0);
        while let [first, .., last] = parts[..] {
            let ranks = parts.windows(2).map(|pair| self.pairs.view().rank(pair[0], pair[1]));
            let (rank, at) = ranks.zip(0..).min().filter(|&(rank, _)| rank < NO_MERGE)?;
            (before, after) =
                (before | threats(lefts, first, rank), after | threats(rights, last, rank));
            highest = highest.max(rank);
            parts[at] = self.results.merged(rank, || [parts[at], parts[at + 1]]);
            parts.remove(at + 1);
        }
        let id = parts[0];
        Some(Whole {
            id,
            before: before | threats(lefts, id, highest),
            after: after | threats(rights, id, highest),
        })
    }
}
