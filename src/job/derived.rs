//! What follows from the settings.

use super::{CHAR_NAME, Pack, Reading, Settings, SplitBy, Tail, Trainer, Val};
use crate::base::url::without_credentials;

const USUAL_SIMILARITY: f64 = 0.8;

impl Settings {
    pub(crate) fn least_similarity(&self) -> f64 {
        self.similarity.unwrap_or(USUAL_SIMILARITY)
    }

    pub(crate) fn all_inputs(&self) -> impl Iterator<Item = &String> {
        let of_sources = self.sources.iter().flat_map(|source| &source.inputs);
        self.inputs.iter().chain(of_sources).chain(&self.val_input)
    }

    pub(crate) fn has_char_tokenizer(&self) -> bool {
        self.tokenizer.eq_ignore_ascii_case(CHAR_NAME)
    }

    /// The start of a file's name, after any `--name`.
    pub(crate) fn prefixed(&self, stem: impl std::fmt::Display) -> String {
        self.name.as_ref().map_or(stem.to_string(), |name| format!("{name}_{stem}"))
    }

    /// These settings with all that only arranges or writes documents, or names inputs, set to its
    /// default. A setting that is not listed here counts as one that decides encoding. Where a listed
    /// one can change a segment, the job's identity must take it in again.
    pub(crate) fn for_encoding(&self) -> Self {
        let mut own = self.clone();
        (own.inputs, own.val_input, own.decontaminate, own.reading.on_error) = Default::default();
        (own.dedup, own.total_tokens, own.split_by, own.shuffle, own.seed) = Default::default();
        (own.trainer, own.context, own.seq_len, own.pack, own.long_chats) = Default::default();
        (own.tail, own.pad, own.format, own.dtype, own.shard_tokens, own.name) = Default::default();
        (own.val_per_source, own.similarity, own.after) = Default::default();
        own.val = Val::Fraction(0.0);
        for source in &mut own.sources {
            (source.inputs, source.reading.on_error, source.weight, source.epochs) =
                Default::default();
        }
        own
    }

    /// The settings as a manifest has them.
    pub(crate) fn without_credentials(&self) -> Self {
        let shown =
            |inputs: &[String]| inputs.iter().map(|input| without_credentials(input)).collect();
        let mut settings =
            Self { inputs: shown(&self.inputs), val_input: shown(&self.val_input), ..self.clone() };
        (settings.decontaminate, settings.after) = (shown(&self.decontaminate), shown(&self.after));
        settings.sources.iter_mut().for_each(|source| source.inputs = shown(&source.inputs));
        settings
    }

    /// The tokens in each file of a format that [has full chunks](Format::has_full_chunks).
    pub(crate) fn chunk_tokens(&self) -> Option<u64> {
        let usual = self.seq_len.unwrap_or(2049) * 1024;
        self.format.has_full_chunks().then(|| self.shard_tokens.unwrap_or(usual))
    }

    pub(crate) fn needs_tokens(&self) -> bool {
        self.format.is_tokenized()
            || self.cleaning.counts_tokens()
            || self.sources.iter().any(|source| source.cleaning.counts_tokens())
    }

    /// Whether `--val` asks for anything.
    pub(crate) fn holds_out(&self) -> bool {
        !matches!(self.val, Val::Fraction(0.0) | Val::Tokens(0))
    }

    pub(crate) fn has_val(&self) -> bool {
        self.holds_out() || !self.val_input.is_empty()
    }

    /// Each way in which something is read.
    pub(crate) fn readings(&self) -> impl Iterator<Item = &Reading> {
        let is_used = self.sources.is_empty() || !self.val_input.is_empty();
        self.all_readings().skip(usize::from(!is_used))
    }

    /// The settings' own reading, whether it is used or not, and then that of each source.
    pub(crate) fn all_readings(&self) -> impl Iterator<Item = &Reading> {
        [&self.reading].into_iter().chain(self.sources.iter().map(|source| &source.reading))
    }

    /// Whether no row may cut any document that is read.
    pub(crate) fn keeps_all_whole(&self) -> bool {
        self.readings().all(Reading::keeps_documents_whole)
    }

    /// Whether all that is read is conversations.
    pub(crate) fn has_only_chat(&self) -> bool {
        self.readings().all(Reading::is_chat)
    }

    pub(crate) fn has_chat(&self) -> bool {
        self.readings().any(Reading::is_chat)
    }

    /// Whether documents are packed into rows without being cut at each row's end.
    pub(crate) fn packs_whole(&self) -> bool {
        self.pack.is_some_and(|pack| pack != Pack::Concat)
    }

    /// Whether a row may end with padding.
    pub(crate) fn pads(&self) -> bool {
        self.packs_whole() || self.tail == Tail::Pad
    }

    pub(crate) fn has_mask(&self) -> bool {
        let masks = |reading: &Reading| reading.loss_mask || reading.masks_prompts();
        // OLMo trains on padding unless it has a mask.
        let is_needed = self.pads() && self.trainer == Some(Trainer::Olmo);
        self.format.is_tokenized()
            && (is_needed || self.reading.loss_mask || self.readings().any(masks))
    }

    /// Whether a source may be sampled or repeated.
    pub(crate) fn has_amounts(&self) -> bool {
        self.sources.iter().any(|source| source.weight.or(source.epochs).is_some())
    }

    /// Whether a document may be divided into parts, or lose its tokens at the end of a split.
    pub(crate) fn may_cut_documents(&self) -> bool {
        self.seq_len.is_some() || self.format.has_full_chunks() || self.split_by == SplitBy::Tail
    }
}
