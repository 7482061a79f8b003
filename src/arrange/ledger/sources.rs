//! Accounts for each source, and for what dedup and a mix make of its documents.

use bytemuck::{Pod, Zeroable};

use super::Ledger;
use crate::arrange::{Arrangement, arrange, dedup, targets};
use crate::base::progress::Progress;
use crate::base::words::quoted;
use crate::encode::source::{Part, PreparedSource};
use crate::io::spill::SpillVec;
use crate::job::Dedup;
use crate::job::manifest::SourceInfo;
use crate::work::layout::{Item, Layout};
use crate::work::segment::{Reason, Record};
use crate::{Dataset, Result, Split};

/// Muennighoff et al. (2023) found that repeats beyond so many teach ever less.
const ADVISED_EPOCHS: f64 = 4.0;
/// How far a source's tokens may fall short without a notice.
const TOLERANCE: f64 = 0.005;

/// What a document adds to the counts.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Facts {
    text_bytes: u64,
    dropped_bytes: u32,
    frame_tokens: u32,
    remarks: [u8; 8],
}

impl From<&Record> for Facts {
    fn from(record: &Record) -> Self {
        let Record { text_bytes, frame_tokens, has_special_text, has_lone_surrogates, .. } =
            *record;
        let remarks = [
            has_special_text,
            has_lone_surrogates,
            record.has_line_breaks_replaced,
            record.is_trimmed,
            record.lacks_reasoning,
            false,
            false,
            false,
        ];
        Self {
            text_bytes,
            dropped_bytes: record.dropped_bytes,
            frame_tokens,
            remarks: remarks.map(u8::from),
        }
    }
}

/// So that a manifest reads back as the very same.
fn rounded(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}

pub(crate) fn tell_epochs(source: &str, epochs: f64, progress: &Progress) {
    if epochs > ADVISED_EPOCHS {
        let name = quoted(source);
        progress.notice(format!(
            "source {name} is used for {epochs:.1} epochs; repeats beyond four teach little"
        ));
    }
}

impl Ledger<'_> {
    /// Counts a document of this length so many more times.
    pub(crate) fn count(&mut self, facts: Facts, length: u64, times: i64) {
        let (Facts { text_bytes, dropped_bytes, frame_tokens, remarks }, documents) =
            (facts, &mut self.documents);
        let tokens = u64::from(self.settings.format.is_tokenized());
        for (count, amount) in [
            (&mut documents.written, 1),
            (&mut documents.text_bytes, text_bytes),
            (&mut documents.with_special_text, remarks[0].into()),
            (&mut documents.with_lone_surrogates, remarks[1].into()),
            (&mut documents.with_line_breaks_replaced, remarks[2].into()),
            (&mut documents.with_reasoning_left_out, remarks[4].into()),
            (&mut documents.trimmed, remarks[3].into()),
            (&mut documents.with_dropped_bytes, (dropped_bytes > 0).into()),
            (&mut documents.dropped_bytes, dropped_bytes.into()),
            (&mut self.tokens.frame, tokens * u64::from(frame_tokens)),
            (&mut self.tokens.text, tokens * length.saturating_sub(frame_tokens.into())),
        ] {
            *count = count.saturating_add_signed(amount as i64 * times);
        }
    }

    /// Makes room for a part's origins, which `read` adds to. They begin with those of its datasets.
    pub fn with_origins(
        &mut self,
        part: &Part,
        prepared: &PreparedSource,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (start, datasets) = (self.origins.start_anew(), &prepared.datasets);
        let trained = part.source.filter(|_| part.split == Split::Train);
        if let Some(number) = trained {
            self.sources[number].origins = [start; 2];
            datasets.iter().try_for_each(|data| data.copy_origins(&mut self.origins).map(drop))?;
        }
        part.source.inspect(|&number| self.first_origin = self.sources[number].origins[0]);
        read(self)?;
        if prepared.datasets.is_empty() && prepared.reading.keeps_documents_whole() {
            self.origins.conversations.push([start, self.origins.end()]);
        }
        if let Some(number) = trained {
            let counts = datasets.iter().map(Dataset::manifest);
            let counts = counts.map(|of| (of.documents.text_bytes as f64, of.tokens.text as f64));
            let own = self.texts[number].map(|count| count as f64).into();
            let (bytes, tokens) = counts.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).unwrap_or(own);
            let source = &mut self.sources[number];
            source.bytes_per_token = (bytes * tokens > 0.0).then(|| rounded(bytes / tokens));
            source.origins[1] = self.origins.end();
        }
        Ok(())
    }

    /// Also counts what `read` enters for the part's source.
    pub fn for_source(
        &mut self,
        part: &Part,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (before, tokens_before) = (self.documents.clone(), self.tokens.text);
        self.numbering.stretches.push((self.numbering.count, part.source));
        read(self)?;
        let Some(number) = part.source else {
            return Ok(());
        };
        let (source, documents) = (&mut self.sources[number], &self.documents);
        source.read += documents.read - before.read;
        for (reason, &count) in &documents.dropped {
            if let more @ 1.. = count - before.dropped.get(reason).unwrap_or(&0) {
                *source.dropped.entry(reason.clone()).or_default() += more;
            }
        }
        if part.split == Split::Train {
            self.texts[number] =
                [documents.text_bytes - before.text_bytes, self.tokens.text - tokens_before];
        }
        Ok(())
    }

    /// Leaves out duplicates, and then splits, mixes and shuffles.
    pub fn arrange(&mut self, mut all: Arrangement, progress: &Progress) -> Result<Arrangement> {
        let (settings, scratch, numbering) =
            (self.settings, self.scratch.clone(), self.numbering.clone());
        let facts = self.facts.take();
        if settings.dedup == Dedup::Exact || (self.may_leak && all.val.parts > 0) {
            all = dedup(all, settings.dedup, &scratch, &mut self.recounter(facts.as_ref()))?;
        }
        let (all, available) =
            arrange(all, &numbering, settings, &scratch, &mut self.recounter(facts.as_ref()))?;
        self.note_mix(&available, &self.tokens_by_source(&all.train)?, progress).map(|()| all)
    }

    pub fn recounter(
        &mut self,
        facts: Option<&SpillVec<Facts>>,
    ) -> impl FnMut(&Item, u64, Reason) -> Result<()> {
        let mut rest = facts.into_iter().flat_map(SpillVec::all).zip(self.first_number..);
        move |item, copies, reason| {
            if copies != 1 {
                let found = rest.find(|&(_, number)| number == item.number);
                let (facts, _) = found.expect("all documents have facts, and come in order");
                self.recount(item, facts?, copies, reason);
            }
            Ok(())
        }
    }

    fn recount(&mut self, item: &Item, facts: Facts, copies: u64, reason: Reason) {
        self.count(facts, item.length, copies as i64 - 1);
        self.documents.repeated += copies.saturating_sub(1);
        let own = self.numbering.source_of(item).map(|source| &mut self.sources[source].dropped);
        for dropped in own.into_iter().chain([&mut self.documents.dropped]).filter(|_| copies == 0)
        {
            *dropped.entry(reason.key().into()).or_default() += 1;
        }
    }

    pub fn tokens_by_source(&self, layout: &Layout) -> Result<Vec<u64>> {
        let mut tokens = vec![0; self.sources.len()];
        for placed in layout.items.all().take_while(|_| !self.sources.is_empty()) {
            let item = placed?.item;
            let source = self.numbering.source_of(&item).filter(|_| !item.is_padding());
            source.inspect(|&source| tokens[source] += item.length);
        }
        Ok(tokens)
    }

    /// Takes the tokens that each source has for training, and those that the mix has taken.
    pub fn note_mix(
        &mut self,
        available: &[u64],
        taken: &[u64],
        progress: &Progress,
    ) -> Result<()> {
        self.sources.iter_mut().zip(available).for_each(|(one, &all)| one.available_tokens = all);
        let targets = targets(self.settings, available)?;
        for ((source, target), &tokens) in self.sources.iter().zip(targets).zip(taken) {
            if (tokens as f64) < (1.0 - TOLERANCE) * target as f64 {
                let name = quoted(&source.name);
                progress.notice(format!("source {name} gives {tokens} tokens of {target}, since its documents stay whole"));
            }
        }
        Ok(())
    }

    /// Notes what each source has in the splits as they are written.
    pub fn close_sources(&mut self, [train, val]: [Vec<u64>; 2], progress: &Progress) {
        let all = train.iter().sum::<u64>().max(1) as f64;
        for (number, source) in self.sources.iter_mut().enumerate() {
            (source.tokens, source.val_tokens) = (train[number], val[number]);
            let SourceInfo { name, tokens, available_tokens, .. } = source;
            let (share, epochs) = (*tokens as f64 / all, *tokens as f64 / *available_tokens as f64);
            tell_epochs(name, epochs, progress);
            (source.share, source.epochs) = (rounded(share), rounded(epochs));
        }
    }
}
