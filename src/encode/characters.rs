//! `-t char`. Texts are encoded as code points, which become ids once all of them are known.

use super::{Job, Vocabulary};
use crate::arrange::ledger::Ledger;
use crate::job::manifest::TokenizerInfo;
use crate::work::segment::{Segment, Unit};
use crate::{Result, Tokenizer};

/// A bit for each code point that a segment has listed.
#[derive(Default)]
pub(crate) struct Seen(Vec<u64>);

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

/// The tokenizer of the characters that were read.
pub(crate) struct Characters {
    /// The character of each id.
    pub alphabet: Vec<char>,
    tokenizer: Tokenizer,
    info: TokenizerInfo,
}

impl Characters {
    /// `None` unless the job encodes code points.
    pub fn of(ledger: &Ledger, job: &Job) -> Result<Option<Self>> {
        let Job { settings, progress, .. } = *job;
        if !job.outline.has_code_points {
            return Ok(None);
        }
        ledger.refuse_no_documents(settings)?;
        // An untokenized format has only counted them, and still needs some tokenizer.
        let filler = if settings.format.is_tokenized() { "" } else { " " };
        let mut used = ledger.characters.clone();
        used.extend(settings.pad.as_deref().unwrap_or(filler).chars().take(1));
        let alphabet = Vec::from_iter(used);
        let tokenizer = Tokenizer::of_characters(&alphabet)?;
        Ok(Some(Self { info: tokenizer.info(settings, progress)?, alphabet, tokenizer }))
    }

    pub fn vocabulary(&self) -> Vocabulary<'_> {
        Vocabulary { tokenizer: &self.tokenizer, info: &self.info }
    }
}
