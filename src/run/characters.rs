//! `-t char`. Texts are encoded as code points, which become ids once all of them are known.

use rayon::prelude::*;

use crate::config::Settings;
use crate::segment::Segment;
use crate::{Result, Tokenizer};

/// Numbers the characters in their sorted order, and returns the tokenizer for that.
pub(super) fn renumber(splits: &mut [Vec<Segment>; 2], settings: &Settings) -> Result<Tokenizer> {
    let mut is_used = vec![false; char::MAX as usize + 1];
    let payloads = splits
        .iter()
        .flatten()
        .map(|segment| &segment.payload)
        .filter(|_| settings.format.is_tokenized());
    payloads
        .flat_map(|payload| payload.as_chunks().0)
        .for_each(|&code| is_used[u32::from_le_bytes(code) as usize] = true);
    // An untokenized format has only counted them, and still needs some tokenizer.
    let extra =
        settings.pad.as_deref().unwrap_or(if settings.format.is_tokenized() { "" } else { " " });
    extra.chars().take(1).for_each(|character| is_used[character as usize] = true);
    let alphabet: Vec<_> =
        ('\0'..=char::MAX).filter(|&character| is_used[character as usize]).collect();

    let mut ids = vec![0; is_used.len()];
    alphabet.iter().zip(0_u32..).for_each(|(&character, id)| ids[character as usize] = id);
    for segments in splits.iter_mut().filter(|_| settings.format.is_tokenized()) {
        segments.par_iter_mut().for_each(|segment| {
            for code in segment.payload.as_chunks_mut().0 {
                *code = ids[u32::from_le_bytes(*code) as usize].to_le_bytes();
            }
        });
    }
    Tokenizer::of_characters(&alphabet)
}
