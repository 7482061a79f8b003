//! `--dry-run`: takes a sample through the whole job, keeps no file, and scales what comes out.

mod padding;
mod sample;
mod totals;

use std::collections::BTreeMap;
use std::ops::Add;
use std::path::Path;
use std::time::{Duration, Instant};

use super::Work;
use super::destination::Destination;
use super::forecast::Needs;
use super::local::{Encoded, arrange_and_write};
use crate::arrange::ledger::tell_epochs;
use crate::arrange::mix::targets;
use crate::base::error::IoContext;
use crate::base::progress::{Phase, Progress};
use crate::encode::SegmentSource;
use crate::encode::build::Build;
use crate::encode::collector::Collector;
use crate::encode::convert::Convert;
use crate::input::{Listing, Task};
use crate::job::files::TOKENIZER_PATHS;
use crate::job::{Amount, Dedup, Format, Job, Outline, Settings, Shuffle, SplitBy, Tail, Val};
use crate::output::folder::Upload;
use crate::work::Log;
use crate::work::segment::Extent;
use crate::{Config, Error, Manifest, Result, Split};
use padding::Packing;
use sample::Sampler;
use totals::Totals;

/// Where in the inputs text is read. The reference library is too slow for as many.
const PLACES: u64 = 32;
const SLOW_PLACES: u64 = 8;
/// What `convert` reads.
const SAMPLE_TOKENS: u64 = 1 << 24;

pub(crate) struct Estimate {
    pub documents: u64,
    pub tokens: u64,
    /// The records that are left out, by reason.
    pub dropped: BTreeMap<String, u64>,
    pub output_bytes: u64,
    /// The most that temporary files take.
    pub work_bytes: u64,
    pub time: Duration,
    /// The share of the job that the sample is.
    pub sampled: f64,
    /// Whether the counts are those that the job will have.
    pub is_exact: bool,
}

pub(crate) fn estimate(work: Work, config: &Config, progress: &Progress) -> Result<Estimate> {
    config.check()?;
    Destination::check(config)?;
    if let Some(feed) = config.feeds.first() {
        return Err(of_unknown_length(&feed.name));
    }
    let folder = tempfile::tempdir().context("make a folder there", std::env::temp_dir())?;
    let (needs, estimate) = match work {
        Work::Build => of_build(config, folder.path(), progress),
        Work::Convert => of_convert(config, folder.path(), progress),
    }?;
    let settings = &config.settings;
    for (flag, is_given) in
        [("--dedup", settings.dedup != Dedup::None), ("--after", !settings.after.is_empty())]
    {
        if is_given && !estimate.is_exact {
            progress.notice(format!("a sample cannot tell how much {flag} leaves out, so none is"));
        }
    }
    let is_url = crate::base::url::scheme(&config.output.to_string_lossy()).is_some();
    let work_dir =
        config.work_dir.as_deref().unwrap_or(if is_url { Path::new(".") } else { &config.output });
    needs.warn(if is_url { work_dir } else { &config.output }, work_dir, progress);
    Ok(estimate)
}

fn of_unknown_length(input: &str) -> Error {
    let message = format!("--dry-run cannot tell how long {input} is");
    Error::usage(message, "save it as a file, and give that")
}

/// Settings that give as many bytes for each token, and need no more tokens than a sample has.
fn for_sample(settings: &Settings, vocab_size: Option<u64>) -> Result<Settings> {
    let mut sample = settings.clone();
    (sample.val, sample.val_input, sample.split_by) =
        (Val::Fraction(0.0), Vec::new(), SplitBy::Document);
    sample.reading.loss_mask = settings.has_mask();
    (sample.sources, sample.total_tokens, sample.after) = Default::default();
    (sample.dedup, sample.similarity, sample.val_per_source) = Default::default();
    sample.shuffle =
        if settings.shuffle.has_documents() { Shuffle::Documents } else { Shuffle::None };
    if settings.format.has_full_chunks() {
        sample.dtype = settings.format.dtype(settings.dtype, vocab_size.unwrap_or(1))?;
        sample.format = Format::Bin;
    }
    Ok(sample)
}

fn of_build(config: &Config, folder: &Path, progress: &Progress) -> Result<(Needs, Estimate)> {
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

/// Measures the files of a sample. Its notices would not hold for the job, so it gives none.
fn write_sample(source: &dyn SegmentSource, outline: &Outline, log: &Log) -> Result<Manifest> {
    let settings =
        &for_sample(source.job().settings, source.vocabulary().map(|used| used.info.vocab_size))?;
    let job = Job { settings, outline, progress: &Progress::default(), ..source.job() };
    Ok(arrange_and_write(source, &job, log, Encoded::default(), None)?.manifest)
}

/// Has `load` put tokenized inputs in the log, up to the limits of `outline`.
fn load_sample(
    job: Job,
    outline: &Outline,
    log: &Log,
    load: impl FnOnce(&Collector) -> Result<()>,
) -> Result<()> {
    let job = Job { outline, ..job };
    let collector = Collector::new(log, &job, &|_, _| ())?;
    load(&collector)?;
    collector.finish()?.into_iter().flatten().next().map_or(Ok(()), Err)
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

fn of_convert(config: &Config, folder: &Path, progress: &Progress) -> Result<(Needs, Estimate)> {
    let mut convert = Convert::new(config, progress)?;
    convert.list(Listing::new(&config.output, folder, Default::default()))?;
    let job = convert.job();
    job.in_pool(|| {
        let (log, started) = (Log::temporary(folder, convert.unit(), &job)?, Instant::now());
        if convert.tokens() <= SAMPLE_TOKENS {
            load_sample(job, job.outline, &log, |collector| convert.load(collector).map(drop))?;
            let manifest =
                arrange_and_write(&convert, &job, &log, Encoded::default(), None)?.manifest;
            return Ok(scaled(
                &job,
                &manifest,
                &log,
                [1.0; 2],
                all_of(&manifest),
                started.elapsed(),
            ));
        }
        let mut outline = Outline { has_val: false, ..job.outline.clone() };
        outline.groups.truncate(1);
        outline.groups[0].limit.tokens = SAMPLE_TOKENS;
        load_sample(job, &outline, &log, |collector| convert.load(collector).map(drop))?;
        let manifest = write_sample(&convert, &outline, &log)?;
        let mut read = 0;
        log.each_done(|_, amount| read += amount.tokens)?;
        let read = Some(manifest.tokens.text + manifest.tokens.frame)
            .filter(|&tokens| tokens > 0)
            .unwrap_or(read);
        let growth = convert.growth()?;
        let scale = convert.tokens() as f64 * growth / read.max(1) as f64;
        let time = started.elapsed();
        let (written, given_val_tokens) = converted(&convert)?;
        let written = Totals { units: written.units * growth, ..written };
        let tokens = written_tokens(job.settings, written, given_val_tokens * growth);
        let amount = Amount { documents: written.documents as u64, tokens };
        Ok(scaled(&job, &manifest, &log, [scale; 2], amount, time))
    })
}

/// All that `convert` writes, and the tokens of it that come as validation.
fn converted(convert: &Convert) -> Result<(Totals, f64)> {
    let (settings, keeps_rows) = (convert.job().settings, convert.job().outline.keeps_rows);
    let packing = Packing::of(settings).filter(|_| !keeps_rows);
    let (mut all, mut given_val_tokens) = (Totals::default(), 0.0);
    for (dataset, split, becomes) in convert.splits() {
        let mut part =
            Totals::of_split(dataset, split, packing)?.packed_unless_shuffled(packing)?;
        if keeps_rows {
            part.padding = dataset.split(split)?.tokens as f64 - part.units;
        }
        if becomes == Split::Val {
            given_val_tokens += part.units;
        }
        all = all + part;
    }
    Ok((all.packed(packing)?, given_val_tokens))
}

/// The tokens in the files, once each split ends with a whole row and a whole chunk.
fn written_tokens(settings: &Settings, all: Totals, given_val_tokens: f64) -> u64 {
    if !settings.format.is_tokenized() {
        return 0;
    }
    let val_tokens = match settings.val {
        Val::Fraction(share) => share * all.units,
        Val::Tokens(count) => count as f64,
    };
    let tokens = (all.units + all.padding).round() as u64;
    let val_share = ((val_tokens + given_val_tokens) / all.units.max(1.0)).min(1.0);
    let val = (tokens as f64 * val_share) as u64;
    let chunk = settings.chunk_tokens();
    let whole = |tokens: u64, size: Option<u64>, is_padded: bool| match size {
        Some(size) if is_padded => tokens.next_multiple_of(size),
        Some(size) => tokens / size * size,
        None => tokens,
    };
    let pads_tail = settings.tail == Tail::Pad;
    let pads_rows = pads_tail || Packing::of(settings).is_some();
    let ended = |tokens| whole(whole(tokens, settings.seq_len, pads_rows), chunk, pads_tail);
    ended(tokens - val) + ended(val)
}

fn all_of(manifest: &Manifest) -> Amount {
    Amount { documents: manifest.documents.written, tokens: manifest.tokens.written }
}

/// The job reads `read` times the sample, and keeps `kept` times the sample. That comes to `written`.
fn scaled(
    job: &Job,
    sample: &Manifest,
    log: &Log,
    [read, kept]: [f64; 2],
    written: Amount,
    time: Duration,
) -> (Needs, Estimate) {
    // The job may have longer documents than the sample, or more padding.
    let (Amount { documents, tokens }, in_sample) = (written, all_of(sample));
    let side_scale = documents as f64 / in_sample.documents.max(1) as f64;
    let data_scale = if tokens > 0 { tokens as f64 / in_sample.tokens.max(1) as f64 } else { kept };
    let side_bytes = sample.side_files.iter().map(|file| {
        let is_tokenizer = TOKENIZER_PATHS.contains(&&*file.path);
        file.bytes as f64 * if is_tokenizer { 1.0 } else { side_scale }
    });
    let data_files = sample.splits.values().flat_map(|split| &split.files);
    let data_bytes = data_files.map(|file| file.bytes as f64 * data_scale);
    let needs = Needs {
        output: side_bytes.chain(data_bytes).sum::<f64>().round() as u64,
        log: (log.bytes() as f64 * read) as u64,
        documents,
        dedup: job.settings.dedup,
    };
    let estimate = Estimate {
        documents,
        tokens,
        dropped: if read == 1.0 { sample.documents.dropped.clone() } else { BTreeMap::new() },
        output_bytes: needs.output,
        work_bytes: needs.work(),
        time: time.mul_f64(read.max((read + kept) / 2.0)),
        sampled: (1.0 / read).min(1.0),
        is_exact: read == 1.0,
    };
    (needs, estimate)
}
