//! Spells ids from a table, which is many times as fast as a tokenizer's own decoding.
//!
//! A byte-level tokenizer's text is just the bytes of its tokens. Others add and remove spaces between
//! tokens, so their table leaves all whitespace out. It then tells which documents cannot have a text.

use crate::Tokenizer;

/// A token's bytes, and in the last byte their count; or for a longer token, that count is [`LONG`].
type Short = [u8; 16];
const LONG: u8 = u8::MAX;

pub(crate) struct SpellingTable {
    short: Vec<Short>,
    long: foldhash::HashMap<u32, Vec<u8>>,
    /// The bytes of each token, with its whitespace.
    lengths: Vec<u32>,
    /// Which bytes the table keeps.
    keeps: [bool; 256],
}

impl SpellingTable {
    pub fn new(tokenizer: &Tokenizer) -> Self {
        let engine = &tokenizer.engine;
        let (mut tokens, mut keeps) =
            (vec![Vec::new(); tokenizer.vocab_size() as usize], [true; 256]);
        if engine.token_bytes(0).is_some() {
            for (token, id) in tokens.iter_mut().zip(0..) {
                *token = engine.token_bytes(id).unwrap_or_default().into();
            }
        } else {
            let mut has_parts_of_characters = false;
            engine.for_each_token(|id, written| {
                let token = &mut tokens[id as usize];
                if let Some(byte) = fallback_byte(written)
                    .filter(|_| engine.decode(&[id]).is_ok_and(|text| text != written))
                {
                    return token.push(byte);
                }
                // Alone, a token may keep a mark that it loses after another, or lose its space.
                let [once, twice] =
                    [1, 2].map(|count| engine.decode(&[id; 2][..count]).unwrap_or_default());
                let text = twice.strip_prefix(&once).unwrap_or(&once);
                has_parts_of_characters |=
                    text.contains('\u{fffd}') && !written.contains('\u{fffd}');
                *token = text.into();
            });
            for (keeps, byte) in keeps.iter_mut().zip(0..=u8::MAX) {
                *keeps =
                    !byte.is_ascii_whitespace() && (byte.is_ascii() || !has_parts_of_characters);
            }
        }
        let lengths = tokens.iter().map(|token| token.len() as u32).collect();
        let mut table = Self { short: Vec::new(), long: Default::default(), lengths, keeps };
        for (token, id) in tokens.iter().zip(0..) {
            let (kept, mut short) = (table.kept_of(token), [LONG; _]);
            if kept.len() < size_of::<Short>() {
                short[..kept.len()].copy_from_slice(&kept);
                short[size_of::<Short>() - 1] = kept.len() as u8;
            } else {
                table.long.insert(id, kept);
            }
            table.short.push(short);
        }
        table
    }

    /// Whether it spells a text as decoding does, but for parts of characters.
    pub fn is_exact(&self) -> bool {
        self.keeps[usize::from(b' ')]
    }

    /// What the table would give for this text.
    pub fn kept_of(&self, text: &[u8]) -> Vec<u8> {
        text.iter().copied().filter(|&byte| self.keeps[usize::from(byte)]).collect()
    }

    /// Spells `ids` at the start of `buffer`, which it makes longer if need be.
    pub fn spell<'b>(&self, ids: &[u32], buffer: &'b mut Vec<u8>) -> &'b [u8] {
        let mut end = 0;
        for ids in ids.chunks(1024) {
            let room = size_of::<Short>() * ids.len();
            buffer.resize(buffer.len().max(end + room), 0);
            for id in ids {
                let short = &self.short[*id as usize];
                if let [.., LONG] = short {
                    let long = &self.long[id];
                    buffer.resize(buffer.len().max(end + long.len() + room), 0);
                    buffer[end..][..long.len()].copy_from_slice(long);
                    end += long.len();
                } else {
                    buffer[end..end + short.len()].copy_from_slice(short);
                    end += usize::from(short[short.len() - 1]);
                }
            }
        }
        &buffer[..end]
    }

    /// The place among `ids` of the token that spells the byte at this offset.
    pub fn token_at(&self, ids: &[u32], offset: usize) -> usize {
        let mut end = 0;
        let passes_offset = |id: &u32| {
            end += match self.short[*id as usize] {
                [.., LONG] => self.long[id].len(),
                [.., length] => length.into(),
            };
            end > offset
        };
        ids.iter().position(passes_offset).unwrap_or(ids.len().saturating_sub(1))
    }

    /// About how many bytes the text of `ids` has.
    pub fn text_bytes(&self, ids: &[u32]) -> u64 {
        ids.iter().map(|&id| u64::from(self.lengths[id as usize])).sum()
    }
}

/// The byte of a token such as `<0x0A>`.
fn fallback_byte(written: &str) -> Option<u8> {
    u8::from_str_radix(written.strip_prefix("<0x")?.strip_suffix('>')?, 16).ok()
}
