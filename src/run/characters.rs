//! `-t char`. Texts are encoded as code points, which become ids once all of them are known.

use std::collections::BTreeSet;

use crate::config::Settings;
use crate::segment::{Segment, Unit};

/// A bit for each code point that a segment has listed.
#[derive(Default)]
pub(super) struct Seen(Vec<u64>);

impl Seen {
    /// Lists the new characters of the segment's next record, whose payload begins at `start`.
    pub fn note(&mut self, segment: &mut Segment, start: usize, unit: Unit) {
        for unit in segment.payload[start..].chunks_exact(unit.bytes()) {
            let code = u32::from_le_bytes([unit[0], unit[1], unit[2], unit[3]]);
            let (word, bit) = (code as usize / 64, 1 << (code % 64));
            self.0.resize(self.0.len().max(word + 1), 0);
            if self.0[word] & bit == 0 {
                self.0[word] |= bit;
                segment
                    .characters
                    .extend(char::from_u32(code).map(|new| (new, segment.records.len())));
            }
        }
    }
}

/// The characters that have ids, in the order of those.
pub(super) fn alphabet(mut used: BTreeSet<char>, settings: &Settings) -> Vec<char> {
    // An untokenized format has only counted them, and still needs some tokenizer.
    let extra =
        settings.pad.as_deref().unwrap_or(if settings.format.is_tokenized() { "" } else { " " });
    used.extend(extra.chars().take(1));
    used.into_iter().collect()
}

/// The id of each code point.
pub(super) fn ids_of_codes(alphabet: &[char]) -> Vec<u32> {
    let mut ids = vec![0; alphabet.last().map_or(0, |&last| last as usize) + 1];
    alphabet.iter().zip(0..).for_each(|(&character, id)| ids[character as usize] = id);
    ids
}
