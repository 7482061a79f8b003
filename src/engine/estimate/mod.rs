//! `--dry-run`: takes a sample through the whole job, keeps no file, and scales what comes out.

mod padding;
mod sample;
mod totals;

use std::ops::Add;
use std::path::Path;
use std::time::{Duration, Instant};

use super::destination::Destination;
use super::forecast::Needs;
use super::{Job, Work};
use crate::arrange::ledger::tell_epochs;
use crate::arrange::targets;
use crate::base::error::IoContext;
use crate::base::progress::{Phase, Progress};
use crate::encode::build::Build;
use crate::encode::collector::Collector;
use crate::encode::convert::Convert;
use crate::encode::segments::SegmentEncoder;
use crate::encode::source::Part;
use crate::input::Task;
use crate::io::memory::Process;
use crate::job::files::TOKENIZER_PATHS;
use crate::job::{Dedup, Format, Settings, Shuffle, SplitBy, Tail, Val};
use crate::output::folder::Upload;
use crate::work::Log;
use crate::work::segment::Amount;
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
    (sample.sources, sample.total_tokens, sample.dedup) = Default::default();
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
            build.check_settings_used(&parts)?;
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
            return Ok(scaled(&manifest, &log, [1.0; 2], all_of(&manifest), time));
        }
        let given = parts.iter().zip(&samples).filter(|(part, _)| part.split == Split::Val);
        let given_val_tokens = given.map(|(_, sample)| sample.all.units).sum();
        let written = written.packed(Packing::of(job.settings))?;
        let tokens = written_tokens(job.settings, written, given_val_tokens);
        let scales = [all, written].map(|totals| totals.units / read.units.max(1.0));
        let amount = Amount { documents: written.documents as u64, tokens };
        let (needs, estimate) = scaled(&manifest, &log, scales, amount, time);
        Ok((needs, Estimate { is_exact: false, ..estimate }))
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
    let (prepared, vocabulary) = (build.prepared(part.source), build.vocabulary());
    let packing = Packing::of(job.settings);
    let sample = if prepared.datasets.is_empty() {
        let is_slow = vocabulary.is_some_and(|used| used.tokenizer.engine.slow_reason().is_some());
        let encoders = build.encoders(part, None);
        let encoder = SegmentEncoder::new(job, prepared, vocabulary, encoders.as_ref());
        let mut sampler = Sampler::new(&encoder, log, &part.extent, packing, job.progress);
        let tasks = part.inputs.iter().map(Task::from).collect();
        let all = sampler.sample(tasks, if is_slow { SLOW_PLACES } else { PLACES })?;
        sampler.finish()?;
        prepared.reader.report_passed_over();
        Sample { all, read: sampler.read, limit: Amount::UNLIMITED, is_whole: sampler.is_whole }
    } else {
        let limit = Amount { tokens: SAMPLE_TOKENS / 4, ..Amount::UNLIMITED };
        let collector = Collector::new(log, &part.extent, limit, None, job.progress)?;
        build.load(job, part, &collector).and(collector.finish())?;
        let mut all = Totals::default();
        for (_, dataset) in prepared.datasets_with(part.split) {
            let split = Totals::of_split(dataset, part.split, packing)?;
            all = all + split.packed_unless_shuffled(packing)?;
        }
        let share = (limit.tokens as f64 / all.tokens).min(1.0);
        Sample { all, read: all * share, limit, is_whole: share == 1.0 }
    };
    let Totals { documents, tokens, .. } = sample.all;
    let shares = [part.limit.documents as f64 / documents, part.limit.tokens as f64 / tokens];
    let all = sample.all * shares.into_iter().fold(1.0, f64::min);
    Ok(Sample { all: all.packed_unless_shuffled(packing)?, ..sample })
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
    let mut mix = val.into_iter().map(|(_, all)| all).fold(Totals::default(), Add::add);
    for ((_, all), target) in train.into_iter().zip(targets) {
        let used = all * (held + target as f64 / all.units);
        mix = mix + used.packed_unless_shuffled(Packing::of(settings))?;
    }
    Ok(mix)
}

fn of_convert(config: &Config, folder: &Path, progress: &Progress) -> Result<(Needs, Estimate)> {
    let mut process = Process::now();
    let convert = Convert::new(config, &mut process, progress)?;
    let budget = config.budget(&mut process)?;
    let (job, quiet, is_whole) =
        (convert.job(&budget), Progress::default(), convert.tokens() <= SAMPLE_TOKENS);
    job.in_pool(|| {
        let (log, started) = (
            Log::temporary(folder, convert.parts.len(), convert.unit()?, job.budget, progress)?,
            Instant::now(),
        );
        if is_whole {
            let (manifest, _) = convert.write(&job, &log, Amount::UNLIMITED, None, None)?;
            return Ok(scaled(&manifest, &log, [1.0; 2], all_of(&manifest), started.elapsed()));
        }
        let asked = job.settings;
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
        let time = started.elapsed();
        let (written, given_val_tokens) = converted(&convert, asked, job.keeps_rows)?;
        let tokens = written_tokens(asked, written, given_val_tokens);
        let amount = Amount { documents: written.documents as u64, tokens };
        Ok(scaled(&manifest, &log, [scale; 2], amount, time))
    })
}

/// All that `convert` writes, and the tokens of it that come as validation.
fn converted(convert: &Convert, settings: &Settings, keeps_rows: bool) -> Result<(Totals, f64)> {
    let packing = Packing::of(settings).filter(|_| !keeps_rows);
    let (mut all, mut given_val_tokens) = (Totals::default(), 0.0);
    for &(number, split, becomes) in &convert.parts {
        let dataset = &convert.datasets[number];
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
    };
    let estimate = Estimate {
        documents,
        tokens,
        output_bytes: needs.output,
        work_bytes: needs.work(),
        time: time.mul_f64(read.max((read + kept) / 2.0)),
        sampled: (1.0 / read).min(1.0),
        is_exact: read == 1.0,
    };
    (needs, estimate)
}
