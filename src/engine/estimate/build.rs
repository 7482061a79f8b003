//! Estimates a build from a sample of each input group.

use std::collections::BTreeMap;
use std::ops::Add;
use std::path::Path;
use std::time::Instant;

use super::padding::Packing;
use super::sample::Sampler;
use super::totals::Totals;
use super::{
    Estimate, SAMPLE_TOKENS, all_of, load_sample, of_unknown_length, scaled, write_sample,
    written_tokens,
};
use crate::arrange::ledger::tell_epochs;
use crate::arrange::mix::targets;
use crate::base::progress::{Phase, Progress};
use crate::encode::SegmentSource;
use crate::encode::build::Build;
use crate::engine::forecast::Needs;
use crate::engine::local::{Encoded, arrange_and_write};
use crate::input::{Listing, Task};
use crate::job::{Amount, Job, Outline, Val};
use crate::output::folder::Upload;
use crate::work::Log;
use crate::work::segment::Extent;
use crate::{Config, Result, Split};

/// Where in the inputs text is read. The reference library is too slow for as many.
const PLACES: u64 = 32;
const SLOW_PLACES: u64 = 8;

pub(super) fn of_build(
    config: &Config,
    folder: &Path,
    progress: &Progress,
) -> Result<(Needs, Estimate)> {
    let mut build = Build::new(config, progress)?;
    let uploaded = Upload::open(&config.output, true)?.map(|upload| upload.urls());
    build.list(Listing::new(&config.output, folder, uploaded.unwrap_or_default()))?;
    if let Some(input) = build.inputs.iter().flatten().find(|input| input.size().is_none()) {
        return Err(of_unknown_length(input.name()));
    }
    let (job, groups) = (build.job(), &build.setup.outline.groups);
    job.in_pool(|| {
        let (log, started) = (Log::temporary(folder, build.unit(), &job)?, Instant::now());
        progress.begin(Phase::Sampling, None);
        let samples = (0..groups.len()).map(|group| sample(&build, &log, group));
        let samples = samples.collect::<Result<Vec<_>>>()?;
        let sum =
            |of: fn(&Sample) -> Totals| samples.iter().map(of).fold(Totals::default(), Add::add);
        let (all, read, encoding) = (sum(|one| one.all), sum(|one| one.read), started.elapsed());
        let is_whole = samples.iter().all(|one| one.is_whole) && !job.settings.has_amounts();
        let written = if job.settings.has_amounts() { mixed(&job, &samples)? } else { all };

        let mut encoded = Encoded::default();
        let manifest = if is_whole {
            encoded.remarks.idle_settings = build.idle_settings(|reader, _| reader.idle_settings());
            arrange_and_write(&build, &job, &log, encoded, None)?.manifest
        } else {
            let mut outline = Outline { may_leak: false, ..job.outline.clone() };
            outline.has_val =
                groups.iter().any(|group| group.split == Split::Val) && read.units > 0.0;
            for (group, sample) in outline.groups.iter_mut().zip(&samples) {
                (group.limit, group.source) = (sample.limit, None);
            }
            write_sample(&build, &outline, &log)?
        };
        let time = encoding.div_f64(job.budget.threads() as f64) + (started.elapsed() - encoding);
        if is_whole {
            return Ok(scaled(&job, &manifest, &log, [1.0; 2], all_of(&manifest), time));
        }
        let given = groups.iter().zip(&samples).filter(|(group, _)| group.split == Split::Val);
        let given_val_tokens = given.map(|(_, sample)| sample.all.units).sum();
        let written = written.packed(Packing::of(job.settings))?;
        let tokens = written_tokens(job.settings, written, given_val_tokens);
        let scales = [all, written].map(|totals| totals.units / read.units.max(1.0));
        let amount = Amount { documents: written.documents as u64, tokens };
        let (needs, estimate) = scaled(&job, &manifest, &log, scales, amount, time);
        Ok((needs, Estimate { is_exact: false, dropped: dropped_of(&samples), ..estimate }))
    })
}

fn dropped_of(samples: &[Sample]) -> BTreeMap<String, u64> {
    let mut dropped = BTreeMap::new();
    for (reason, count) in samples.iter().flat_map(|one| one.reasons.iter().zip(one.all.dropped.0))
    {
        *dropped.entry(reason.clone()).or_default() += count.round().max(0.0) as u64;
    }
    dropped.retain(|_, &mut count| count > 0);
    dropped
}

/// The sample of one input group.
struct Sample {
    /// What the job would read of the group, and what the sample has read.
    all: Totals,
    read: Totals,
    /// The log has all of the group's documents up to this limit.
    limit: Amount,
    /// The reasons for which its totals count dropped records.
    reasons: Vec<String>,
    is_whole: bool,
}

fn sample(build: &Build, log: &Log, number: usize) -> Result<Sample> {
    let (job, vocabulary, group) =
        (build.job(), build.vocabulary(), &build.setup.outline.groups[number]);
    let (source, packing) = (build.source(group.source), Packing::of(job.settings));
    let sample = if source.datasets.is_empty() {
        let is_slow = vocabulary.is_some_and(|used| used.tokenizer.engine.slow_reason().is_some());
        let (encoders, extent) = (
            build.encoders(source.chat.is_some(), None, None),
            Extent::of_inputs(group.inputs.clone()),
        );
        let encoder = build.segment_encoder(group, encoders.as_ref());
        let mut sampler = Sampler::new(&encoder, log, &extent, packing, job.progress);
        let tasks = build.inputs[number].iter().map(Task::from).collect();
        let all = sampler.sample(tasks, if is_slow { SLOW_PLACES } else { PLACES })?;
        sampler.finish()?;
        source.reader.report_passed_over();
        let Sampler { read, reasons, is_whole, .. } = sampler;
        Sample { all, read, limit: Amount::UNLIMITED, reasons, is_whole }
    } else {
        let limit = Amount { tokens: SAMPLE_TOKENS / 4, ..Amount::UNLIMITED };
        let mut outline = job.outline.clone();
        outline.groups[number].limit = limit;
        load_sample(job, &outline, log, |collector| {
            build.load([group].into_iter(), collector);
            Ok(())
        })?;
        let mut all = Totals::default();
        for (dataset, _) in source.datasets_with(group.split) {
            let split = Totals::of_split(dataset, group.split, packing)?;
            all = all + split.packed_unless_shuffled(packing)?;
        }
        let share = (limit.tokens as f64 / all.tokens).min(1.0);
        Sample { all, read: all * share, limit, reasons: Vec::new(), is_whole: share == 1.0 }
    };
    let Totals { documents, tokens, .. } = sample.all;
    let shares = [group.limit.documents as f64 / documents, group.limit.tokens as f64 / tokens];
    let all = sample.all * shares.into_iter().fold(1.0, f64::min);
    Ok(Sample { all: all.packed_unless_shuffled(packing)?, ..sample })
}

/// What the sources' weights and epochs make of these samples.
fn mixed(&Job { settings, outline, progress, .. }: &Job, samples: &[Sample]) -> Result<Totals> {
    let all = outline.groups.iter().zip(samples.iter().map(|sample| sample.all));
    let (train, val): (Vec<_>, Vec<_>) = all.partition(|(group, _)| group.split == Split::Train);
    let held = match settings.val {
        Val::Fraction(share) => share,
        Val::Tokens(count) => count as f64 / train.iter().map(|(_, all)| all.units).sum::<f64>(),
    };
    let available = Vec::from_iter(train.iter().map(|(_, all)| (all.units * (1.0 - held)) as u64));
    let targets = targets(settings, &available)?;
    for ((source, &target), &tokens) in settings.sources.iter().zip(&targets).zip(&available) {
        tell_epochs(&source.name, target as f64 / tokens as f64, progress);
    }
    let mut mix = val.into_iter().map(|(_, all)| all).fold(Totals::default(), Add::add);
    for ((_, all), target) in train.into_iter().zip(targets) {
        let used = all * (held + target as f64 / all.units);
        mix = mix + used.packed_unless_shuffled(Packing::of(settings))?;
    }
    Ok(mix)
}
