//! The encode phase of a build: from its parts to the log.

use super::Build;
use crate::base::progress::Phase;
use crate::encode::collector::Collector;
use crate::encode::load::{self, load};
use crate::encode::schedule;
use crate::encode::segments::{SegmentEncoder, width_of};
use crate::encode::source::Part;
use crate::encode::tokenize::Encoders;
use crate::engine::Job;
use crate::engine::forecast::Forecast;
use crate::input::Input;
use crate::job::TrainOn;
use crate::work::Log;
use crate::work::segment::{Amount, Extent};
use crate::{Dataset, Error, Result, Split};

impl Build<'_> {
    /// For the prepared of this part; `None` for `-t char`.
    pub fn encoders(&self, part: &Part, bytes: Option<u64>) -> Option<Encoders<'_>> {
        let for_chat = self.for_chat.as_ref().filter(|_| self.prepared(part.source).chat.is_some());
        let tokenizer = for_chat.or(self.vocabulary().map(|used| used.tokenizer))?;
        Some(Encoders::new(
            tokenizer,
            bytes,
            self.tasks,
            &self.prepared_sources[0].reader.budget,
            self.progress,
        ))
    }

    /// Puts all parts in the log. Returns the failure of each, which counts unless its limit is met
    /// before it; and how many samples the self-check has compared.
    pub fn fill(
        &self,
        job: &Job,
        log: &Log,
        parts: &[Part],
        forecast: Option<&Forecast>,
    ) -> Result<(Vec<Option<Error>>, u64)> {
        let sizes = parts.iter().flat_map(|part| &part.inputs).map(Input::size);
        let tokens = parts.iter().flat_map(|part| {
            let datasets = self.prepared(part.source).datasets.iter();
            datasets.filter_map(|dataset| Some(dataset.split(part.split).ok()?.tokens))
        });
        let id_bytes = width_of(self.vocabulary()).bytes() as u64;
        let total_bytes = sizes.chain(tokens.map(|tokens| tokens.checked_mul(id_bytes))).sum();
        self.progress.begin(Phase::Encoding, total_bytes);
        let (mut failures, mut checked) = (Vec::new(), 0);
        let is_chat = |part: &Part| self.prepared(part.source).chat.is_some();
        // Caches stay warm from one source to the next.
        for alike in parts.chunk_by(|one, other| is_chat(one) == is_chat(other)) {
            let (encoders, mut checked_here) = (self.encoders(&alike[0], total_bytes), 0);
            for part in alike {
                let collector =
                    Collector::new(log, &part.extent, part.limit, forecast, self.progress)?;
                let prepared = self.prepared(part.source);
                let encoder =
                    SegmentEncoder::new(job, prepared, self.vocabulary(), encoders.as_ref());
                let first = part.extent.positions.start[0] as usize;
                schedule::encode(&encoder, &part.inputs, first, &collector, self.progress);
                if part.split == Split::Train && collector.wants(&part.extent) {
                    prepared
                        .datasets
                        .iter()
                        .try_for_each(|data| data.verify_checksums(self.progress))?;
                }
                self.load(job, part, &collector)?;
                if let Some(encoders) = &encoders {
                    // Any of the work may have wrong ids then.
                    checked_here =
                        encoders.check.finish().inspect_err(|_| log.folder.keep(false))?;
                }
                prepared.reader.report_passed_over();
                failures.push(collector.finish()?);
                // With no limit it is sure to count.
                if failures.last().is_some_and(Option::is_some) && part.limit == Amount::UNLIMITED {
                    return Ok((failures, checked));
                }
            }
            checked += checked_here;
        }
        // A file may have been edited since its last byte was read. A limit leaves some unread.
        let read = parts.iter().filter(|part| part.limit == Amount::UNLIMITED);
        read.flat_map(|part| &part.inputs).try_for_each(|input| input.stored.check_unchanged())?;
        Ok((failures, checked))
    }

    /// Those of a part's datasets that are wanted.
    pub fn load(&self, job: &Job, part: &Part, collector: &Collector) -> Result<()> {
        let (prepared, first) =
            (self.prepared(part.source), part.extent.positions.start[0] as usize);
        for ((at, dataset), number) in prepared.datasets_with(part.split).zip(first..) {
            let (extent, split) = (Extent::of_inputs(number..number + 1), part.split);
            if let Some(used) = self.vocabulary().filter(|_| collector.wants(&extent)) {
                let first_origin = prepared.datasets[..at].iter().map(Dataset::origins_bytes).sum();
                let keeps_mask = prepared.reading.train_on != TrainOn::All;
                let source =
                    load::Source { dataset, split, first_origin, padding_owed: 0, keeps_mask };
                load(job, used.tokenizer, source, &extent, collector)?;
            }
        }
        Ok(())
    }
}
