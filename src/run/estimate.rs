//! `--dry-run`: takes a sample through the whole job, keeps no file, and scales what comes out.

use std::ops::Add;
use std::path::Path;
use std::time::{Duration, Instant};

use super::build::Build;
use super::convert::Convert;
use super::destination::Destination;
use super::encode::SegmentEncoder;
use super::forecast::Needs;
use super::ledger::tell_epochs;
use super::prefix::Collector;
use super::sample::{Sampler, Totals};
use super::supply::Part;
use super::{Job, Work};
use crate::arrange::targets;
use crate::config::{Dedup, Format, Settings, Shuffle, SplitBy, Val};
use crate::error::IoContext;
use crate::format::Cut;
use crate::memory::{Budget, Process};
use crate::progress::{Phase, Progress};
use crate::segment::Amount;
use crate::source::Task;
use crate::store::{TOKENIZER_PATHS, Upload};
use crate::work::Log;
use crate::{Config, Error, Manifest, Result, Split, remote};

/// Where in the inputs text is read. The reference library is too slow for as many.
const PLACES: u64 = 32;
const SLOW_PLACES: u64 = 8;
/// What `convert` reads.
const SAMPLE_TOKENS: u64 = 1 << 24;

pub(crate) struct Estimate {
    pub documents: u64,
    pub tokens: u64,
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
    if config.settings.dedup != Dedup::None && !estimate.is_exact {
        progress.notice("a sample cannot tell how much --dedup leaves out, so none is".into());
    }
    let is_url = remote::scheme(&config.output.to_string_lossy()).is_some();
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
    (sample.sources, sample.total_tokens, sample.dedup) = Default::default();
    sample.shuffle =
        if settings.shuffle.has_documents() { Shuffle::Documents } else { Shuffle::None };
    if settings.format.tokens().is_some_and(|format| format.cut() == Cut::FullChunks) {
        sample.dtype = settings.format.dtype(settings.dtype, vocab_size.unwrap_or(1))?;
        sample.format = Format::Bin;
    }
    Ok(sample)
}

fn of_build(config: &Config, folder: &Path, progress: &Progress) -> Result<(Needs, Estimate)> {
    let mut build = Build::new(config, progress)?;
    let upload = Upload::open(&config.output, true)?;
    let (mut parts, _) = build.list(&config.output, folder, upload.as_ref())?;
    if let Some(input) = parts.iter().flat_map(|part| &part.inputs).find(|one| one.size().is_none())
    {
        return Err(of_unknown_length(input.name()));
    }
    let (job, vocabulary) = (build.job(), build.vocabulary());
    job.in_pool(|| {
        let inputs = parts.last().map_or(0, |last| last.extent.positions.end[0] as usize);
        let (log, started) =
            (Log::temporary(folder, inputs, build.unit(), job.budget, progress)?, Instant::now());
        progress.begin(Phase::Sampling, None);
        let samples = parts.iter().map(|part| sample(&build, &job, &log, part));
        let samples = samples.collect::<Result<Vec<_>>>()?;
        let sum =
            |of: fn(&Sample) -> Totals| samples.iter().map(of).fold(Totals::default(), Add::add);
        let (all, read, encoding) = (sum(|one| one.all), sum(|one| one.read), started.elapsed());
        let is_whole = samples.iter().all(|one| one.is_whole) && !job.settings.has_amounts();
        let written = if job.settings.has_amounts() { mixed(&job, &parts, &samples)? } else { all };

        let manifest = if is_whole {
            build.write(&job, &log, &parts, Vec::new(), None)?.0
        } else {
            // What it would say of its own few files does not hold for the job.
            let (quiet, vocab_size) =
                (Progress::default(), vocabulary.map(|used| used.info.vocab_size));
            let settings = &for_sample(job.settings, vocab_size)?;
            for (part, sample) in parts.iter_mut().zip(&samples) {
                (part.limit, part.source) = (sample.limit, None);
            }
            let has_val = parts.iter().any(|part| part.split == Split::Val) && read.units > 0.0;
            build
                .write(
                    &Job { settings, has_val, progress: &quiet, ..job },
                    &log,
                    &parts,
                    Vec::new(),
                    None,
                )?
                .0
        };
        let time = encoding.div_f64(job.budget.threads() as f64) + (started.elapsed() - encoding);
        if is_whole {
            return Ok(scaled(&manifest, &log, [1.0; 2], time));
        }
        let scales = [all, written].map(|totals| totals.units / read.units.max(1.0));
        let (needs, estimate) = scaled(&manifest, &log, scales, time);
        Ok((needs, Estimate { documents: written.documents as u64, is_exact: false, ..estimate }))
    })
}

/// Of one part.
struct Sample {
    /// What the job would read of it.
    all: Totals,
    read: Totals,
    /// What the log has of it is whole up to this.
    limit: Amount,
    is_whole: bool,
}

fn sample(build: &Build, job: &Job, log: &Log, part: &Part) -> Result<Sample> {
    let (supply, vocabulary) = (build.supply(part.source), build.vocabulary());
    let sample = if supply.datasets.is_empty() {
        let is_slow = vocabulary.is_some_and(|used| used.tokenizer.engine.slow_reason().is_some());
        let encoders = build.encoders(part, None);
        let encoder = SegmentEncoder::new(job, supply, vocabulary, encoders.as_ref());
        let mut sampler = Sampler::new(&encoder, log, &part.extent, job.progress);
        let tasks = part.inputs.iter().map(Task::from).collect();
        let all = sampler.sample(tasks, if is_slow { SLOW_PLACES } else { PLACES })?;
        sampler.finish()?;
        supply.reader.report_passed_over();
        Sample { all, read: sampler.read, limit: Amount::UNLIMITED, is_whole: sampler.is_whole }
    } else {
        let limit = Amount { tokens: SAMPLE_TOKENS / 4, ..Amount::UNLIMITED };
        let collector = Collector::new(log, &part.extent, limit, None, job.progress)?;
        build.load(job, part, &collector).and(collector.finish())?;
        let splits = supply.datasets.iter().filter_map(|dataset| dataset.split(part.split).ok());
        let all = splits.fold(Totals::default(), |sum, split| {
            let (documents, tokens) = (split.documents as f64, split.tokens as f64);
            sum + Totals { documents, tokens, units: tokens }
        });
        let share = (limit.tokens as f64 / all.tokens).min(1.0);
        Sample { all, read: all * share, limit, is_whole: share == 1.0 }
    };
    let Totals { documents, tokens, .. } = sample.all;
    let shares = [part.limit.documents as f64 / documents, part.limit.tokens as f64 / tokens];
    Ok(Sample { all: sample.all * shares.into_iter().fold(1.0, f64::min), ..sample })
}

/// What the sources' weights and epochs make of these.
fn mixed(
    &Job { settings, progress, .. }: &Job,
    parts: &[Part],
    samples: &[Sample],
) -> Result<Totals> {
    let all = parts.iter().zip(samples.iter().map(|sample| sample.all));
    let (train, val): (Vec<_>, Vec<_>) = all.partition(|(part, _)| part.split == Split::Train);
    let held = match settings.val {
        Val::Fraction(share) => share,
        Val::Tokens(count) => count as f64 / train.iter().map(|(_, all)| all.units).sum::<f64>(),
    };
    let available = Vec::from_iter(train.iter().map(|(_, all)| (all.units * (1.0 - held)) as u64));
    let targets = targets(settings, &available)?;
    for ((source, &target), &tokens) in settings.sources.iter().zip(&targets).zip(&available) {
        tell_epochs(&source.name, target as f64 / tokens as f64, progress);
    }
    let used = train.iter().zip(targets);
    let used = used.map(|((_, all), target)| *all * (held + target as f64 / all.units));
    Ok(used.chain(val.into_iter().map(|(_, all)| all)).fold(Totals::default(), Add::add))
}

fn of_convert(config: &Config, folder: &Path, progress: &Progress) -> Result<(Needs, Estimate)> {
    let mut process = Process::now();
    let convert = Convert::new(config, progress)?;
    let budget = Budget::new(config, &mut process)?;
    let (job, quiet, is_whole) =
        (convert.job(&budget), Progress::default(), convert.tokens() <= SAMPLE_TOKENS);
    job.in_pool(|| {
        let (log, started) = (
            Log::temporary(folder, convert.parts.len(), convert.unit()?, job.budget, progress)?,
            Instant::now(),
        );
        if is_whole {
            let (manifest, _) = convert.write(&job, &log, Amount::UNLIMITED, None, None)?;
            return Ok(scaled(&manifest, &log, [1.0; 2], started.elapsed()));
        }
        let settings = &for_sample(job.settings, Some(convert.info.vocab_size))?;
        let job = Job { settings, has_val: false, progress: &quiet, ..job };
        let limit = Amount { tokens: SAMPLE_TOKENS, ..Amount::UNLIMITED };
        let (manifest, _) = convert.write(&job, &log, limit, None, None)?;
        let mut read = 0;
        log.each_done(|_, amount| read += amount.tokens)?;
        let read = Some(manifest.tokens.text + manifest.tokens.frame)
            .filter(|&tokens| tokens > 0)
            .unwrap_or(read);
        let scale = convert.tokens() as f64 / read.max(1) as f64;
        Ok(scaled(&manifest, &log, [scale; 2], started.elapsed()))
    })
}

/// The job reads so many times the sample, and writes so many.
fn scaled(
    sample: &Manifest,
    log: &Log,
    [read, scale]: [f64; 2],
    time: Duration,
) -> (Needs, Estimate) {
    let scaled = |count: u64| (count as f64 * scale).round() as u64;
    let bytes = sample.files().map(|file| {
        if TOKENIZER_PATHS.contains(&&*file.path) { file.bytes } else { scaled(file.bytes) }
    });
    let needs = Needs {
        output: bytes.sum(),
        log: (log.bytes() as f64 * read) as u64,
        documents: scaled(sample.documents.written),
    };
    let estimate = Estimate {
        documents: needs.documents,
        tokens: scaled(sample.tokens.written),
        output_bytes: needs.output,
        work_bytes: needs.work(),
        time: time.mul_f64(read.max((read + scale) / 2.0)),
        sampled: (1.0 / read).min(1.0),
        is_exact: read == 1.0,
    };
    (needs, estimate)
}
