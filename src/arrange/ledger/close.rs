//! Turns the sum of all ledgers into the counts of the manifest, and gives the notices that follow.

use super::Ledger;
use crate::arrange::mix::targets;
use crate::base::progress::Progress;
use crate::base::words::{counted, quoted};
use crate::filter::Reason;
use crate::job::files::SKIPPED_PATH;
use crate::job::manifest::SourceInfo;
use crate::job::{Format, Job, Settings};
use crate::{Error, Manifest, Result};

/// Muennighoff et al. (2023) found that repeats beyond so many teach ever less.
const ADVISED_EPOCHS: f64 = 4.0;
/// How far a source's tokens may fall short without a notice.
const TOLERANCE: f64 = 0.005;

/// Keeps six decimals, so that a manifest reads back as the very same.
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

impl Ledger {
    /// Accounts for what packing has made of the documents. `masked` tokens of theirs have no loss.
    pub fn close(&mut self, job: &Job, masked: u64, pads_with_eos: bool) {
        let (settings, written) = (job.settings, self.placed[0].plus(self.placed[1]));
        if settings.format.is_tokenized() {
            let tokens = &mut self.tokens;
            (tokens.written, tokens.padding) = (written.tokens, written.padding);
            tokens.cut = tokens.text + tokens.frame + tokens.padding - tokens.written;
            tokens.masked = if settings.has_mask() { masked + tokens.padding } else { 0 };
            if let Some(recorded) = job.outline.recorded_text {
                // The bytes of a single document are not known, so those that are dropped count by their tokens.
                let kept = if self.documents.dropped.is_empty() {
                    1.0
                } else {
                    tokens.text as f64 / recorded.tokens.max(1) as f64
                };
                self.documents.text_bytes = (recorded.bytes as f64 * kept.min(1.0)).round() as u64;
            }
        } else {
            // The lengths that were counted are bytes.
            self.tokens = Default::default();
        }
        let distinct =
            if settings.may_cut_documents() { self.distinct_documents } else { written.parts };
        if let cut @ 1.. = self.documents.written - distinct {
            self.documents.dropped.insert(Reason::Cut.key().into(), cut);
        }
        (self.documents.written, self.documents.divided) = (distinct, written.parts - distinct);
        self.give_notices(settings, pads_with_eos, job.progress);
    }

    pub fn give_notices(&self, settings: &Settings, pads_with_eos: bool, progress: &Progress) {
        if let Some(first) = self.first_skipped.clone().map(Error::from) {
            let count = counted(self.skipped_count, "error");
            progress
                .notice(format!("skipped {count}, listed in {SKIPPED_PATH}; the first is {first}"));
        }
        let is_padding_marked = settings.has_mask() || settings.format == Format::Parquet;
        if self.tokens.padding > 0 && pads_with_eos && !is_padding_marked {
            let notice =
                "the padding is EOS, and a trainer cannot tell them apart; --loss-mask marks it";
            progress.notice(notice.into());
        }
        if settings.has_mask() && self.tokens.masked == 0 {
            let notice = "the loss mask leaves nothing out: there is no padding, and no input has a \
                          mask or no_loss_ranges";
            progress.notice(notice.into());
        }
    }

    /// What each source has given. `inputs_of` returns the range that a source has of the origins,
    /// and the manifests of its inputs if those are tokenized.
    pub fn source_infos<'a>(
        &self,
        job: &Job,
        inputs_of: impl Fn(usize) -> ([u64; 2], Vec<&'a Manifest>),
    ) -> Result<Vec<SourceInfo>> {
        let targets = targets(job.settings, &self.available_tokens())?;
        let all_tokens = self.sources.iter().map(|source| source.written_tokens[0]).sum::<u64>();
        let infos = self.sources.iter().zip(targets).enumerate().map(|(number, (counts, target))| {
            let (name, [tokens, val_tokens]) = (&job.settings.sources[number].name, counts.written_tokens);
            if (counts.mixed_tokens as f64) < (1.0 - TOLERANCE) * target as f64 {
                let (name, mixed) = (quoted(name), counts.mixed_tokens);
                let notice = format!("source {name} gives {mixed} tokens of {target}, since its documents stay whole");
                job.progress.notice(notice);
            }
            let epochs = tokens as f64 / counts.available_tokens as f64;
            tell_epochs(name, epochs, job.progress);
            let (origins, manifests) = inputs_of(number);
            let own_tokens = if job.settings.format.is_tokenized() { counts.text_tokens } else { 0 };
            let recorded = manifests.iter().map(|of| (of.documents.text_bytes as f64, of.tokens.text as f64));
            let (text_bytes, text_tokens) = recorded
                .reduce(|sum, next| (sum.0 + next.0, sum.1 + next.1))
                .unwrap_or((counts.text_bytes as f64, own_tokens as f64));
            SourceInfo {
                name: name.clone(),
                read: counts.read,
                dropped: counts.dropped.clone(),
                available_tokens: counts.available_tokens,
                tokens,
                val_tokens,
                share: rounded(tokens as f64 / all_tokens.max(1) as f64),
                epochs: rounded(epochs),
                bytes_per_token: (text_bytes * text_tokens > 0.0).then(|| rounded(text_bytes / text_tokens)),
                origins,
            }
        });
        Ok(infos.collect())
    }
}
