//! Turns a split of a tokenized dataset back into a segment.

use std::collections::HashMap;

use super::Job;
use crate::format::Kind;
use crate::index::Entry;
use crate::manifest::TokenInfo;
use crate::segment::{Record, Segment};
use crate::{Dataset, Result, Split, Tokenizer};

pub(super) struct Loader<'a> {
    job: &'a Job<'a>,
    tokenizer: &'a Tokenizer,
    /// What the last dataset's last row lacked.
    padding_owed: u32,
}

impl<'a> Loader<'a> {
    pub fn new(job: &'a Job, tokenizer: &'a Tokenizer) -> Self {
        Self { job, tokenizer, padding_owed: 0 }
    }

    pub fn load(&mut self, dataset: &Dataset, split: Split) -> Result<Segment> {
        let (width, has_masks) =
            (self.tokenizer.engine.width(), self.job.settings.reading.loss_mask);
        let (mut segment, info) = (Segment::default(), dataset.tokenizer_info()?);
        dataset.scan_all(split, &mut |ids, mask| {
            width.extend(ids, &mut segment.payload);
            match mask {
                _ if !has_masks => {}
                Some(mask) => segment.masks.extend(mask),
                None => segment.masks.resize(segment.masks.len() + ids.len(), 1),
            }
            self.job.progress.advance((ids.len() * width.bytes()) as u64);
            true
        })?;

        // Documents move forward over the padding between them.
        let (origins, mut numbers) = (dataset.origins()?, HashMap::new());
        let (mut last_end, mut kept) = (0, 0);
        for Entry { end, padding_before, offset, origin, line, hash } in dataset.entries(split)? {
            let place = std::mem::replace(&mut last_end, end as usize) + padding_before as usize
                ..end as usize;
            segment.payload.copy_within(
                place.start * width.bytes()..place.end * width.bytes(),
                kept * width.bytes(),
            );
            if has_masks {
                segment.masks.copy_within(place.clone(), kept);
            }
            kept += place.len();
            let origin = *numbers.entry(origin).or_insert_with(|| {
                segment.origins.push(origins.name_at(origin).into());
                segment.origins.len() as u64 - 1
            });
            let padding_before = if self.job.keeps_rows {
                padding_before + std::mem::take(&mut self.padding_owed)
            } else {
                0
            };
            let goes_on = |last: &&mut Record| {
                (last.hash, last.origin, last.line, u64::from(last.offset) + last.tokens)
                    == (hash, origin, line, offset.into())
            };
            let record = match segment
                .records
                .last_mut()
                .filter(goes_on)
                .filter(|_| offset > 0 && !self.job.keeps_rows)
            {
                Some(last) => last,
                None => segment.records.push_mut(Record {
                    hash,
                    origin,
                    line,
                    offset,
                    padding_before,
                    ..Record::default()
                }),
            };
            record.tokens += place.len() as u64;
            record.payload_bytes += place.len() * width.bytes();
        }
        segment.payload.truncate(kept * width.bytes());
        segment.masks.truncate(kept);
        self.padding_owed = self
            .job
            .settings
            .seq_len
            .map_or(0, |row| (last_end.next_multiple_of(row as usize) - last_end) as u32);
        self.measure(&mut segment, [&info.before, &info.after])?;
        Ok(segment)
    }

    /// Counts each document's frame. For an untokenized format, also decodes it.
    fn measure(&self, segment: &mut Segment, frame: [&[TokenInfo]; 2]) -> Result<()> {
        let width = self.tokenizer.engine.width();
        let [before, after] = frame.map(|tokens| {
            let mut bytes = Vec::new();
            tokens.iter().for_each(|token| width.push(token.id, &mut bytes));
            bytes
        });
        let (mut rest, mut lines) = (&segment.payload[..], Vec::new());
        for record in &mut segment.records {
            let whole = rest.split_off(..record.payload_bytes).expect("records cover the payload");
            let text =
                whole.strip_prefix(&before[..]).filter(|_| record.offset == 0).unwrap_or(whole);
            let text = text.strip_suffix(&after[..]).unwrap_or(text);
            record.frame_tokens = ((whole.len() - text.len()) / width.bytes()) as u32;
            if let Kind::Text(format) = self.job.settings.format.kind() {
                let (text, start) =
                    (self.tokenizer.decode(&Vec::from_iter(width.ids(text)))?, lines.len());
                record.has_line_breaks_replaced = format.write(&text, &mut lines);
                (record.text_bytes, record.payload_bytes, record.offset) =
                    (text.len() as u64, lines.len() - start, 0);
            }
        }
        if !self.job.settings.format.is_tokenized() {
            segment.payload = lines;
        }
        Ok(())
    }
}
