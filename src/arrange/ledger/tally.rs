//! What a ledger has counted, in a form that adds up over the tasks of a cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::job::manifest::{DocumentCounts, SourceInfo, TokenCounts};
use crate::work::segment::Skipped;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    documents: DocumentCounts,
    tokens: TokenCounts,
    characters: BTreeSet<char>,
    conversations: u64,
    skipped_count: u64,
    first_skipped: Option<Skipped>,
    /// Each one's records, its drops, and the bytes and tokens of its text.
    sources: Vec<(u64, BTreeMap<String, u64>, [u64; 2])>,
}

fn add_drops(sum: &mut BTreeMap<String, u64>, more: &BTreeMap<String, u64>) {
    more.iter().for_each(|(reason, count)| *sum.entry(reason.clone()).or_default() += count);
}

impl Ledger<'_> {
    /// Before it is closed.
    pub fn tally(&self) -> Tally {
        let of_source = |(one, &text): (&SourceInfo, _)| (one.read, one.dropped.clone(), text);
        Tally {
            documents: self.documents.clone(),
            tokens: self.tokens.clone(),
            characters: self.characters.clone(),
            conversations: self.conversations,
            skipped_count: self.skipped_count,
            first_skipped: self.first_skipped.clone(),
            sources: self.sources.iter().zip(&self.texts).map(of_source).collect(),
        }
    }

    /// Adds what comes after all that it has.
    pub fn add(&mut self, more: &Tally) {
        let (documents, others) = (&mut self.documents, &more.documents);
        for (sum, count) in [
            (&mut documents.read, others.read),
            (&mut documents.repeated, others.repeated),
            (&mut documents.written, others.written),
            (&mut documents.with_special_text, others.with_special_text),
            (&mut documents.with_lone_surrogates, others.with_lone_surrogates),
            (&mut documents.with_line_breaks_replaced, others.with_line_breaks_replaced),
            (&mut documents.with_dropped_bytes, others.with_dropped_bytes),
            (&mut documents.dropped_bytes, others.dropped_bytes),
            (&mut documents.with_reasoning_left_out, others.with_reasoning_left_out),
            (&mut documents.trimmed, others.trimmed),
            (&mut self.conversations, more.conversations),
            (&mut documents.text_bytes, others.text_bytes),
            (&mut self.tokens.text, more.tokens.text),
            (&mut self.tokens.frame, more.tokens.frame),
            (&mut self.tokens.masked, more.tokens.masked),
            (&mut self.skipped_count, more.skipped_count),
        ] {
            *sum += count;
        }
        add_drops(&mut documents.dropped, &others.dropped);
        self.characters.extend(&more.characters);
        self.first_skipped = self.first_skipped.take().or_else(|| more.first_skipped.clone());
        let sources = self.sources.iter_mut().zip(&mut self.texts);
        for ((source, text), (read, dropped, [bytes, tokens])) in sources.zip(&more.sources) {
            (source.read, *text) = (source.read + read, [text[0] + bytes, text[1] + tokens]);
            add_drops(&mut source.dropped, dropped);
        }
    }
}
