//! Puts a build's input groups in the log, all of them side by side.

use super::Build;
use crate::base::progress::Phase;
use crate::encode::collector::Collector;
use crate::encode::count::Counting;
use crate::encode::document::DocumentEncoder;
use crate::encode::load::TokenizedInput;
use crate::encode::schedule::{self, Work};
use crate::encode::segments::SegmentEncoder;
use crate::encode::self_check::{Checked, SelfCheck, check_put_off};
use crate::encode::source::PreparedSource;
use crate::encode::tokenize::Encoders;
use crate::encode::{Remarks, SegmentSource, width_of};
use crate::input::Input;
use crate::job::{InputGroup, Job, TrainOn};
use crate::work::Log;
use crate::work::segment::{Extent, Unit};
use crate::{Dataset, Result, Split, Tokenizer};

impl Build<'_> {
    /// The threads' encoders for conversations, or for other text. `-t char` has none.
    pub fn encoders<'s>(
        &'s self,
        is_chat: bool,
        input_bytes: Option<u64>,
        log: Option<&'s Log>,
    ) -> Option<Encoders<'s>> {
        let Job { budget, progress, .. } = self.job();
        let check = SelfCheck::new(self.tokenizer_for(is_chat)?, self.tasks, budget, progress, log);
        Some(Encoders::new(input_bytes, budget, check))
    }

    pub fn segment_encoder<'s>(
        &'s self,
        group: &InputGroup,
        encoders: Option<&'s Encoders<'s>>,
    ) -> SegmentEncoder<'s> {
        let (settings, vocabulary) = (&self.setup.settings, self.vocabulary());
        let width = width_of(vocabulary);
        SegmentEncoder::new(DocumentEncoder {
            source: self.source(group.source),
            settings,
            tokenizer: vocabulary.map(|used| used.tokenizer).zip(encoders),
            benchmarks: self.benchmarks_for(group.split),
            counting: self.counting.as_ref(),
            width,
            unit: Unit::new(width, settings),
            needs_tokens: settings.needs_tokens(),
        })
    }

    fn tokenizer_for(&self, is_chat: bool) -> Option<&Tokenizer> {
        let for_chat = self.for_chat.as_ref().filter(|_| is_chat);
        for_chat.or(self.vocabulary().map(|used| used.tokenizer))
    }

    pub(super) fn check_samples(&self, remarks: &Remarks, log: &Log) -> Result<()> {
        let Some(tokenizer) = self.tokenizer_for(false) else { return Ok(()) };
        let threads = self.setup.budget.threads();
        check_put_off(tokenizer, &remarks.put_off, threads).inspect_err(|_| log.folder.spoil())
    }

    /// The bytes of all inputs, unless one is of unknown length.
    pub fn total_bytes(&self) -> Option<u64> {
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
        let phase = self.counting.as_ref().map_or(Phase::Encoding, Counting::phase_of_reading);
        self.setup.progress.begin(phase, total_bytes);
        // The two kinds of text take turns, since the memory has caches for only one tokenizer.
        let Checked { count, put_off } = self.encode(false, total_bytes, collector)?;
        let checked_conversations = self.encode(true, total_bytes, collector)?.count;
        self.load(self.setup.outline.groups.iter(), collector);
        self.sources.iter().for_each(|source| source.reader.report_passed_over());

        // A file may have been edited since its last byte was read. A limit leaves some unread.
        let read =
            self.groups().filter(|(group, ..)| !group.has_limit() && !collector.has_failed());
        let unchanged = read
            .flat_map(|(.., inputs)| inputs)
            .try_for_each(|input| input.stored.check_unchanged())
            .and_then(|()| self.datasets().try_for_each(Dataset::check_unchanged));
        let used = self.vocabulary().filter(|_| self.setup.settings.needs_tokens());
        let remarks = Remarks {
            checked_samples: count + put_off.len() as u64 + checked_conversations,
            put_off,
            slow_engine_reason: used
                .and_then(|used| used.tokenizer.engine.slow_reason())
                .map(Into::into),
            idle_settings: self.idle_settings(|reader, _| reader.idle_settings()),
        };
        match unchanged {
            Ok(()) => Ok(remarks),
            // The work on the other inputs is kept.
            Err(error) => self.check_samples(&remarks, collector.log).and(Err(error)),
        }
    }

    /// Encodes the conversations, or else all other text.
    fn encode(
        &self,
        is_chat: bool,
        total_bytes: Option<u64>,
        collector: &Collector,
    ) -> Result<Checked> {
        let is_wanted = |source: &PreparedSource, inputs: &[Input]| {
            source.chat.is_some() == is_chat && !inputs.is_empty()
        };
        let groups =
            Vec::from_iter(self.groups().filter(|(_, source, inputs)| is_wanted(source, inputs)));
        if groups.is_empty() {
            return Ok(Checked::default());
        }
        // Whatever else is to join the log could move it to disk with its samples unchecked.
        let is_all_plain_text =
            self.sources.iter().all(|source| source.chat.is_none() && source.datasets.is_empty());
        let encoders =
            self.encoders(is_chat, total_bytes, is_all_plain_text.then_some(collector.log));
        for (_, source, _) in &groups {
            source.reader.all_input_bytes.get_or_init(|| total_bytes.unwrap_or(0));
        }
        let segment_encoders = Vec::from_iter(
            groups.iter().map(|(group, ..)| self.segment_encoder(group, encoders.as_ref())),
        );
        let work =
            groups.iter().zip(&segment_encoders).flat_map(|((group, _, inputs), encoder)| {
                group.inputs.clone().zip(inputs.iter().map(|input| Work::Text(encoder, input)))
            });
        schedule::run(&Vec::from_iter(work), collector);
        // After a failed self-check any segment may have wrong ids, so none is kept.
        encoders
            .map_or(Ok(Checked::default()), Encoders::finish)
            .inspect_err(|_| collector.log.folder.spoil())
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
                    benchmarks: self.benchmarks_for(*split),
                    retokenizer: None,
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
