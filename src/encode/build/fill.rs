//! Puts a build's input groups in the log, all of them side by side.

use super::Build;
use crate::base::progress::Phase;
use crate::encode::collector::Collector;
use crate::encode::load::TokenizedInput;
use crate::encode::schedule::{self, Work};
use crate::encode::segments::SegmentEncoder;
use crate::encode::source::PreparedSource;
use crate::encode::tokenize::Encoders;
use crate::encode::{Remarks, SegmentSource, width_of};
use crate::input::Input;
use crate::job::{InputGroup, TrainOn};
use crate::work::segment::Extent;
use crate::{Dataset, Result, Split};

impl Build<'_> {
    /// The threads' encoders for conversations, or for other text. `-t char` has none.
    pub fn encoders(&self, is_chat: bool, input_bytes: Option<u64>) -> Option<Encoders<'_>> {
        let for_chat = self.for_chat.as_ref().filter(|_| is_chat);
        let tokenizer = for_chat.or(self.vocabulary().map(|used| used.tokenizer))?;
        Some(Encoders::new(
            tokenizer,
            input_bytes,
            self.tasks,
            self.job().budget,
            self.setup.progress,
        ))
    }

    /// The bytes of all inputs, unless one is of unknown length.
    fn total_bytes(&self) -> Option<u64> {
        let id_bytes = width_of(self.vocabulary()).bytes() as u64;
        let sizes = self.groups().flat_map(|(group, source, inputs)| {
            let splits =
                source.datasets.iter().filter_map(|dataset| dataset.split(group.split).ok());
            inputs
                .iter()
                .map(Input::size)
                .chain(splits.map(|split| split.tokens.checked_mul(id_bytes)))
        });
        sizes.sum()
    }

    pub(super) fn encode_and_load(&self, collector: &Collector) -> Result<Remarks> {
        let total_bytes = self.total_bytes();
        for (group, source, _) in self.groups().filter(|(group, ..)| group.split == Split::Train) {
            if collector.wants(&Extent::of_inputs(group.inputs.clone())) {
                source
                    .datasets
                    .iter()
                    .try_for_each(|dataset| dataset.verify_checksums(self.setup.progress))?;
            }
        }
        self.setup.progress.begin(Phase::Encoding, total_bytes);
        // The two kinds of text take turns, since the memory has caches for only one tokenizer.
        let checked_samples = self.encode(false, total_bytes, collector)?
            + self.encode(true, total_bytes, collector)?;
        self.load(self.setup.outline.groups.iter(), collector);
        self.sources.iter().for_each(|source| source.reader.report_passed_over());

        // A file may have been edited since its last byte was read. A limit leaves some unread.
        let read =
            self.groups().filter(|(group, ..)| !group.has_limit() && !collector.has_failed());
        read.flat_map(|(.., inputs)| inputs)
            .try_for_each(|input| input.stored.check_unchanged())?;
        self.datasets().try_for_each(Dataset::check_unchanged)?;
        let used = self.vocabulary().filter(|_| self.setup.settings.needs_tokens());
        Ok(Remarks {
            checked_samples,
            slow_engine_reason: used
                .and_then(|used| used.tokenizer.engine.slow_reason())
                .map(Into::into),
            idle_settings: self.idle_settings(|reader, _| reader.idle_settings()),
        })
    }

    /// Encodes the conversations, or else all other text. Returns how many samples were checked.
    fn encode(
        &self,
        is_chat: bool,
        total_bytes: Option<u64>,
        collector: &Collector,
    ) -> Result<u64> {
        let is_wanted = |source: &PreparedSource, inputs: &[Input]| {
            source.chat.is_some() == is_chat && !inputs.is_empty()
        };
        let groups =
            Vec::from_iter(self.groups().filter(|(_, source, inputs)| is_wanted(source, inputs)));
        if groups.is_empty() {
            return Ok(0);
        }
        let encoders = self.encoders(is_chat, total_bytes);
        let segment_encoders = Vec::from_iter(groups.iter().map(|(_, source, _)| {
            SegmentEncoder::new(collector.job, source, self.vocabulary(), encoders.as_ref())
        }));
        let work =
            groups.iter().zip(&segment_encoders).flat_map(|((group, _, inputs), encoder)| {
                group.inputs.clone().zip(inputs.iter().map(|input| Work::Text(encoder, input)))
            });
        schedule::run(&Vec::from_iter(work), collector);
        // After a failed self-check any segment may have wrong ids, so none is kept.
        encoders.map_or(Ok(0), Encoders::finish).inspect_err(|_| collector.log.folder.keep(false))
    }

    /// Loads the tokenized inputs of these groups.
    pub fn load<'g>(&self, groups: impl Iterator<Item = &'g InputGroup>, collector: &Collector) {
        let Some(used) = self.vocabulary() else { return };
        let mut inputs = Vec::new();
        for InputGroup { source, split, inputs: numbers, .. } in groups {
            let source = self.source(*source);
            inputs.extend(numbers.clone().zip(source.datasets_with(*split).map(
                |(dataset, first_origin)| TokenizedInput {
                    dataset,
                    split: *split,
                    tokenizer: used.tokenizer,
                    first_origin,
                    padding_owed: 0,
                    keeps_mask: source.reading.train_on != TrainOn::All,
                },
            )));
        }
        let work = inputs.iter().map(|(number, input)| (*number, Work::Tokenized(input)));
        schedule::run(&Vec::from_iter(work), collector);
    }
}
